"""The processes of a run: their environment, and that none outlives the command that started it."""

import os
import socket
import threading
import time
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


def await_consent(channel: int) -> None:
    """Tell the command that started this process that the run is about to begin. Exit unless it answers."""
    with socket.socket(fileno=channel) as command:
        command.send(b".")
        if not command.recv(1):
            os._exit(2)


def end_with(parent: int) -> None:
    """Exit once the process `parent` is gone. An unseen orphan would keep the folder locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
