"""The environment of a Python process that we start."""

import os
from pathlib import Path


def python_environment(*first: Path) -> dict[str, str]:
    """Ours, such that the process imports the same code in any folder, and nothing from that folder.

    The `first` folders go before those of PYTHONPATH.
    """
    environment = {**os.environ, "PYTHONSAFEPATH": "1"}
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if paths := [*first, *map(Path, given)]:
        environment["PYTHONPATH"] = os.pathsep.join(str(path.resolve()) for path in paths)
    return environment
