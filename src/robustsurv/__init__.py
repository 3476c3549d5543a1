"""How far a survival model can be trusted when its inputs are slightly wrong.

Here and in the subpackages, the names in `__init__.pyi` load on first use. So the command line and the
planner start without torch or pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
