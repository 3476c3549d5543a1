"""The first module that the fork server imports. It spares each job two costs.

The libraries make many objects that all stay in use. If the garbage collector searched them, that would slow
the server's start and its end, and a fork would copy every page that they lie on.

A job's guard asks for the libraries' versions. Reading them takes a third of a short job, so the server
reads them, and a job does so again only if something was installed since.
"""

import atexit
import gc
import os
import sys
import time
from functools import partial
from pathlib import Path

from robustsurv.benchmark.keys import library_version, required_by

os.register_at_fork(before=gc.freeze, after_in_child=partial(gc.set_threshold, *gc.get_threshold()))
atexit.register(gc.freeze)
gc.set_threshold(1_000_000)


def _forget_versions(folders: list[Path], read_at: float) -> None:
    if any(not folder.exists() or folder.stat().st_mtime >= read_at for folder in folders):
        library_version.cache_clear()


# A file's time is coarser than the clock.
_installed = [folder for folder in map(Path, sys.path) if folder.is_dir()], time.time() - 1
os.register_at_fork(after_in_child=partial(_forget_versions, *_installed))
for _name in required_by("robustsurv"):
    library_version(_name)
