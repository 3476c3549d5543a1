"""The progress line. It watches for receipts, so it works the same locally and on a cluster."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.running.terminal import say

_FORMAT = "{desc} ({percentage:.0f}% of the work) in {elapsed}"
_SECONDS_BETWEEN_LINES = 15


class Progress(threading.Thread):
    """One line that a terminal redraws. A file or a pipe gets a new line now and then."""

    def __init__(self, jobs: Sequence[Job[Any]]) -> None:
        super().__init__(daemon=True)
        self.jobs, self.stopped = jobs, threading.Event()

    def run(self) -> None:
        live = sys.stderr.isatty()
        total = sum(job.cost for job in self.jobs)
        with tqdm(total=total, bar_format=_FORMAT, smoothing=0, delay=1 if live else float("inf")) as meter:
            over = False
            while not over:
                over = self.stopped.wait(1 if live else _SECONDS_BETWEEN_LINES)
                finished = [job for job in self.jobs if job.receipt.exists()]
                work = sum(job.cost for job in finished)
                meter.desc = f"{len(finished)} of {len(self.jobs)} jobs done"
                # The first, small jobs say little about the rest.
                meter.bar_format = _FORMAT + ", about {remaining} left" * (0.02 < work / total < 1)
                meter.update(work - meter.n)
                if not live:
                    say(str(meter))

    def stop(self) -> None:
        self.stopped.set()
        self.join()
