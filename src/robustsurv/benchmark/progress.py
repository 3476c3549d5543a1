"""The progress line. It watches for receipts, so it works the same locally and on a cluster."""

import threading
import time
from collections.abc import Sequence

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.terminal import say

_SECONDS_BETWEEN_LINES = 15


class Progress(threading.Thread):
    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__(daemon=True)
        self.jobs, self.began, self.stopped = jobs, time.monotonic(), threading.Event()

    def run(self) -> None:
        while self.jobs and not self.stopped.wait(_SECONDS_BETWEEN_LINES):
            say(self.line())

    def line(self) -> str:
        finished = [job for job in self.jobs if job.receipt.exists()]
        share = sum(job.cost for job in finished) / sum(job.cost for job in self.jobs)
        elapsed = time.monotonic() - self.began
        line = (
            f"{len(finished)} of {len(self.jobs)} jobs done ({share:.0%} of the work) in {duration(elapsed)}"
        )
        return f"{line}, about {duration(elapsed * (1 - share) / share)} left" if 0.02 < share < 1 else line

    def stop(self) -> None:
        self.stopped.set()
        if self.jobs:
            say(self.line())


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
