"""What a run tells the user: its jobs, its progress and its failures. Snakemake's chatter goes to a file."""

import logging
import sys
import textwrap
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import SNAKEMAKE_LOG
from robustsurv.errors import RobustSurvError
from robustsurv.wording import counted, listed

_SNAKEMAKE = logging.getLogger("snakemake.logging")
# The Slurm plugin's warnings that ask nothing of the user.
_HARMLESS = (
    "No SLURM account given",
    "No account was given",
    "Unable to guess SLURM account",
    "Proceeding without account validation",
    "may cause 'squeue' to miss",
)
_FORMAT = "{desc} ({percentage:.0f}% of the work) in {elapsed}"
_LOGGED_STEPS = 4


class JobError(RobustSurvError):
    """Tells Snakemake that a job failed. The user hears of it once, at the end."""


_SAID_AT_THE_END = (
    JobError.__name__,
    "Exiting because a job execution failed",
    "At least one job did not complete successfully",
    "--keep-incomplete mode is set",
)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def by_rule(jobs: Sequence[Job[Any]]) -> str:
    return ", ".join(f"{number} {rule}" for rule, number in Counter(job.rule for job in jobs).items())


def announce(jobs: Sequence[Job[Any]], named: bool = False) -> None:
    """Say how many jobs will run, and if `named`, which."""
    say(f"{counted(len(jobs), 'job')} to run: {by_rule(jobs) or 'everything is up to date'}.")
    for rule in dict.fromkeys(job.rule for job in jobs if named):
        names = " ".join(job.name for job in jobs if job.rule == rule)
        lines = textwrap.fill(names, 97, break_on_hyphens=False, break_long_words=False)
        say(f"  {rule:10} {textwrap.indent(lines, ' ' * 13).lstrip()}")


def name_failures(failed: Sequence[Job[Any]], waiting: int) -> None:
    others = f", and {waiting} more could not run" if waiting else ""
    say(f"\n{counted(len(failed), 'job')} failed{others}:")
    for job in failed:
        log = job.log if job.log.exists() else SNAKEMAKE_LOG
        say(f"  {job.rule} {job.name}: {cause(job)}\n    log: {log.resolve()}")
    say("Finished jobs are kept. The next run does only what is missing.")


def cause(job: Job[Any]) -> str:
    """The error that ended a job: our own message whole, or the last line of a traceback."""
    if not job.log.exists():
        return "it was never started."
    text = job.log.read_text(errors="replace").strip()
    _, found, message = text.rpartition("\nerror: ")
    if found:
        return " ".join(message.splitlines())
    if "Traceback (most recent call last):" in text:
        return text.splitlines()[-1]
    return f"it was stopped before it could say why. See also {SNAKEMAKE_LOG}."


def silence_snakemake() -> None:
    """From now on the terminal shows only Snakemake's own warnings and errors, unless it is --verbose."""
    _SNAKEMAKE.addFilter(_divert)


def _divert(record: logging.LogRecord) -> bool:
    message = ". ".join(filter(None, [record.getMessage(), getattr(record, "rule_msg", None)]))
    SNAKEMAKE_LOG.parent.mkdir(exist_ok=True)
    with SNAKEMAKE_LOG.open("a", encoding="utf-8") as log:
        print(time.strftime("%F %T"), message, file=log)
    news = record.levelno >= logging.WARNING and not any(
        text in message for text in _SAID_AT_THE_END + _HARMLESS
    )
    return news or _SNAKEMAKE.isEnabledFor(logging.DEBUG)


class Progress(threading.Thread):
    """One line that a terminal redraws. A file or a pipe gets one at each quarter of the work.

    It watches for receipts, so it works the same locally and on a cluster.

    Attributes:
        requeued: The numbers of the Slurm jobs that wait to start again, as after their node has failed.
    """

    def __init__(self, jobs: Sequence[Job[Any]]) -> None:
        super().__init__(daemon=True)
        self.jobs, self.stopped = jobs, threading.Event()
        self.requeued: list[str] = []

    def run(self) -> None:
        live = sys.stderr.isatty()
        total = sum(job.cost for job in self.jobs)
        with tqdm(total=total, bar_format=_FORMAT, smoothing=0, delay=1 if live else float("inf")) as meter:
            over, logged = False, (0, self.requeued)
            while not over:
                over = self.stopped.wait(1 if live else 5)
                finished = [job for job in self.jobs if job.receipt.exists()]
                work = sum(job.cost for job in finished)
                meter.desc = f"{len(finished)} of {len(self.jobs)} jobs done"
                meter.bar_format = _FORMAT + self._outlook(work / total)
                meter.update(work - meter.n)
                state = int(_LOGGED_STEPS * work / total), self.requeued
                if not live and (over or (state != logged and work < total)):
                    say(str(meter))
                logged = state

    def _outlook(self, done: float) -> str:
        if numbers := self.requeued:
            return f", waiting for requeued Slurm job{'s' * (len(numbers) > 1)} {listed(numbers, 2)}"
        # The first, small jobs say little about the rest.
        return ", about {remaining} left" * (0.02 < done < 1)

    def stop(self) -> None:
        self.stopped.set()
        self.join()
