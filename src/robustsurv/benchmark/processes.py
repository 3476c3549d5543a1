"""Work in forked processes."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

# In a fork of `in_forks`.
_TASKS: list[Callable[[], Any]] = []


def in_forks(tasks: Sequence[Callable[[], Any]], cores: int) -> Iterator[Any]:
    """Each task's result, in order. A fork inherits the tasks, so only their results are pickled."""
    if cores == 1:
        yield from (task() for task in tasks)
        return
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), _inherit, (tasks,)) as pool:
        yield from pool.map(_run, range(len(tasks)))


def _inherit(tasks: Sequence[Callable[[], Any]]) -> None:
    _TASKS[:] = tasks
    end_with_parent()


def _run(index: int) -> Any:
    return _TASKS[index]()


def end_with_parent() -> None:
    """A killed run must leave no job behind to race the next run."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
