"""One file per command. Each has `add_parser`, and imports what is slow only when it runs."""

import gc
import sys
from importlib import import_module


def load_libraries() -> None:
    """Import what every model needs, out of the garbage collector's sight.

    These libraries make many objects that all stay in use. Searching them for garbage, while they load and
    again as Python exits, would take a third of a short command's time.
    """
    if "torch" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        for name in ("torch", "pandas", "sklearn.base"):
            import_module(name)
        gc.freeze()
    finally:
        gc.enable()
