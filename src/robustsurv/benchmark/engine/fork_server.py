"""The first module that the fork server imports. It keeps the garbage collector off what is loaded next.

The libraries make many objects that all stay in use. Searching them would slow the server's start and its
end, and a fork that searched them would copy every page that they lie on.
"""

import atexit
import gc
import os
from functools import partial

os.register_at_fork(before=gc.freeze, after_in_child=partial(gc.set_threshold, *gc.get_threshold()))
atexit.register(gc.freeze)
gc.set_threshold(1_000_000)
