"""The plan as Snakemake sees it: every job, with its real input files.

Snakemake reruns a job whose output is missing or older than an input. Here keys and checksums decide. So
the times of finished files are put in order, and a job with damaged or outdated files gets one more input,
which is always new.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from robustsurv.benchmark.engine.publishing import Publication
from robustsurv.benchmark.engine.store import files_under
from robustsurv.benchmark.job import Job, read_receipt
from robustsurv.benchmark.paths import RECORDED, SCRATCH, SUMMARIES, UNRECORDED
from robustsurv.benchmark.plan import Plan
from robustsurv.errors import RobustSurvError
from robustsurv.pages.own_files import APART

OUT_OF_DATE = SCRATCH / "out-of-date"

InputFunction = Callable[[Any], list[str]]


class JobGraph:
    """On a cluster's node it checks no files: the submitting process has decided what runs."""

    def __init__(self, plan: Plan, goal: str, publishes: bool = True) -> None:
        self.plan, self.wanted = plan, plan.goal(goal)
        self.jobs = {job.key: job for job in plan.jobs}
        destinations = plan.destinations if publishes else {}
        self.publications = {job: Publication(job, folder) for job, folder in destinations.items()}
        self.finished: set[Job[Any]] = set()
        self.outdated: set[Job[Any]] = set()
        self.published: set[Job[Any]] = set()
        self.files_checked = False

    def check_files(self) -> None:
        """Check every file against its checksum."""
        self.finished, self.outdated = set(), set()
        read = cache(read_receipt)
        for job in self.plan.jobs:
            if job.is_outdated(read) or not self.outdated.isdisjoint(job.inputs):
                self.outdated.add(job)
            elif job.is_done(read):
                self.finished.add(job)
        self.published = {
            job for job, each in self.publications.items() if job in self.finished and each.is_done()
        }
        self.files_checked = True

    @property
    def pending(self) -> list[Job[Any]]:
        """The jobs of the goal that are missing or damaged."""
        return [job for job in self.wanted if job not in self.finished]

    @property
    def remakes_inputs(self) -> bool:
        """Whether a finished job's input is to be made again, which outdates it if the bytes differ."""
        return any(source not in self.finished for job in self.finished for source in job.inputs)

    @property
    def unpublished(self) -> list[Publication]:
        waiting = self.publications.keys() - self.published
        return [self.publications[job] for job in self.wanted if job in waiting]

    def order_times(self) -> None:
        """Touch the files that a copy or a checkout has left older than their inputs, or in the future."""
        newest: dict[Job[Any], int] = {}
        for job in self.plan.jobs:
            after = max((newest[source] for source in self._sources(job)), default=0)
            newest[job] = _touch_if_before(files_under(job.folder), after)
        for job, publication in self.publications.items():
            _touch_if_before(
                [file for place in publication.places for file in files_under(place)], newest[job]
            )
        OUT_OF_DATE.parent.mkdir(parents=True, exist_ok=True)
        time.sleep(0.02)  # a file's time is coarser than the clock
        OUT_OF_DATE.write_text(f"{time.time()}\n")  # Snakemake overlooks a newer file with the same content

    def targets(self) -> list[str]:
        """The goal's published files, and the receipts of the jobs that lead to none."""
        read = {source for job in self.wanted for source in self._sources(job)}
        return [
            self.main_file(job) if job in self.publications else str(job.receipt)
            for job in self.wanted
            if job in self.publications or job not in read
        ]

    def job(self, wildcards: Any) -> Job[Any]:
        try:
            return self.jobs[wildcards.key]
        except KeyError:
            raise RobustSurvError(
                f"no job has the key {wildcards.key}: parameters, code or libraries differ from those that "
                "it was planned with."
            ) from None

    def priority(self, wildcards: Any) -> float:
        """The longest work starts first, so that no core waits for it at the end.

        A training job and the jobs that read its models count as one. That keeps few jobs ready at a time,
        and Snakemake looks at the files of all of those whenever it chooses one.
        """
        job, costs = self.job(wildcards), self._chain_costs
        return sum(costs.values()) if job.rule in ("download", "split") else costs[_chain_head(job)]

    @cached_property
    def _chain_costs(self) -> dict[Job[Any], float]:
        costs: dict[Job[Any], float] = defaultdict(float)
        for job in self.plan.jobs:
            costs[_chain_head(job)] += job.cost
        return costs

    def summary(self, rule: str, wildcards: Any = None) -> Job[Any]:
        """The one job of a summary's rule, or the study that the wildcards name."""
        name = getattr(wildcards, "study", "summary")
        for job in self.publications:
            if (job.rule, job.name) == (rule, name):
                return job
        way_out = f'list "{name}" under studies' if rule == "study" else f"set {rule}: true"
        raise RobustSurvError(f"the parameters do not ask for this file. To get it, {way_out}.")

    def upstream(self, rule: str, file: str) -> InputFunction:
        """That file of each job of `rule` that a job reads. ``{first}`` stands for the block's first seed."""
        return lambda wildcards: [
            str(source.folder / (file.format(first=source.spec.seeds[0]) if "{first}" in file else file))
            for source in self._sources(self.job(wildcards))
            if source.rule == rule
        ]

    def if_damaged(self, wildcards: Any) -> list[str]:
        job = self.job(wildcards)
        if wildcards.store != job.folder.parts[1]:
            raise _misplaced(job)
        damaged = self.files_checked and job not in self.finished and files_under(job.folder)
        return [str(OUT_OF_DATE)] if damaged else []

    def stored(self, rule: str) -> InputFunction:
        """What a publishing rule copies from."""

        def files(wildcards: Any) -> list[str]:
            job = self.summary(rule, wildcards)
            outdated = self.files_checked and job not in self.published
            outdated = outdated and any(map(os.path.lexists, self.publications[job].places))
            return [str(job.folder / self.publications[job].main), *[str(OUT_OF_DATE)] * outdated]

        return files

    def own_file(self, wildcards: Any) -> list[str]:
        """The user's table that a job reads. Its content is in the key, so its time must not count."""
        from snakemake.io import ancient

        # Snakemake would take braces in its name for wildcards.
        return [ancient(str(file)) for file in self.job(wildcards).given.values() if "{" not in str(file)]

    def other_files(self) -> str:
        """A pattern for the files that no rule names, since only their job knows how many there are."""
        folders = "|".join([APART, *(name for summary in SUMMARIES.values() for name in summary.folders)])
        published = rf"{re.escape(self.plan.results.as_posix())}/(?:{folders}|studies/[^/]+)"
        return rf"(?:{published}|(?:data|results)/(?:{RECORDED}|{UNRECORDED})/.+\.[0-9a-f]+)/.+"

    def maker(self, wildcards: Any) -> list[str]:
        """The declared output of the job that also writes the file `wildcards.file`."""
        file = Path(wildcards.file)
        for job, home, declared in filter(None, map(self._writers.get, file.parents)):
            if job not in self.finished or file.relative_to(home).as_posix() in job.files():
                return [declared]
        # Snakemake comes here too when a job's own rule has refused the store that was asked for.
        for job in self.plan.jobs:
            if file.parts[2 : len(job.folder.parts)] == job.folder.parts[2:] and not file.is_relative_to(
                job.folder
            ):
                raise _misplaced(job)
        raise RobustSurvError(f"no job of these parameters writes {file}.")

    @cached_property
    def _writers(self) -> dict[Path, tuple[Job[Any], Path, str]]:
        """For each folder that a job fills: the job, where its receipt's names start, and its output."""
        stored = {job.folder: (job, job.folder, str(job.receipt)) for job in self.plan.jobs}
        return stored | {
            place: (job, publication.folder, self.main_file(job))
            for job, publication in self.publications.items()
            for place in publication.places
        }

    def main_file(self, job: Job[Any]) -> str:
        return str(self.publications[job].folder / self.publications[job].main)

    def _sources(self, job: Job[Any]) -> Iterable[Job[Any]]:
        """A finished job does not wait for an input that is being mended, and should get the same bytes."""
        return (source for source in job.inputs if source in self.finished or job not in self.finished)


def _chain_head(job: Job[Any]) -> Job[Any]:
    return job.inputs[-1] if job.rule in ("sweep", "faults", "describe") else job


def _touch_if_before(files: list[Path], moment: int) -> int:
    """Gives the newest of the files' times."""
    times = [file.lstat().st_mtime_ns for file in files]
    if times and (min(times) < moment or max(times) > time.time_ns()):
        for file in files:
            with suppress(OSError):  # a folder that may only be read
                os.utime(file, follow_symlinks=False)
        times = [file.lstat().st_mtime_ns for file in files]
    return max(times, default=0)


def _misplaced(job: Job[Any]) -> RobustSurvError:
    return RobustSurvError(f"the files of {job.rule} {job.name} belong in {job.folder}.")
