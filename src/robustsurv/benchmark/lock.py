"""One run per folder, and none that outlives the command that started it."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from robustsurv.benchmark.paths import SCRATCH
from robustsurv.errors import RobustSurvError


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder. The operating system frees this lock even after ``kill -9``."""
    lock = FileLock(folder / SCRATCH / "lock", thread_local=False)
    try:
        lock.acquire(timeout=1)  # a run that was just killed needs a moment to let go
    except Timeout:
        raise RobustSurvError(
            f"another run is working in {folder.resolve()}. Wait for it, or give this one its own --dir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def end_with(parent: int) -> None:
    """Exit once the process `parent` is gone. An unseen orphan would keep the folder locked."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
