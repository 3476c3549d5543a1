"""One run of the workflow, from the Snakefile's first line to its last job."""

import json
import os
import shutil
import signal
import socket
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from robustsurv.benchmark.engine import costs, launch, privacy, terminal
from robustsurv.benchmark.engine.graph import JobGraph
from robustsurv.benchmark.engine.publishing import (
    Publication,
    publish_together,
    summary_places,
    withdraw,
    withdraw_page_files,
)
from robustsurv.benchmark.engine.store import locked
from robustsurv.benchmark.engine.terminal import JobError, Progress, say
from robustsurv.benchmark.job import Job, read_receipt
from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import PAGE_NAMES, RESULTS, SUMMARIES, WORK
from robustsurv.benchmark.plan import GOALS, Plan, make_plan
from robustsurv.checksums import digest
from robustsurv.errors import InputError, RobustSurvError, unknown
from robustsurv.sections import overlay

_SUBMITTED = ("train", "sweep", "faults", "recommend", "study")


class RunRequest(BaseModel):
    """The parameters, with what to make of them.

    Attributes:
        results: Where the summaries go, within the folder of the run.
        project: The folder in which the command was given, which holds the plug-ins and the profiles.
        publishes: Whether Snakemake fills `results`. If not, it leaves that folder's summaries as they are.
        against: A file of another run's scores, among which the summaries set these.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    parameters: dict[str, Any]
    results: Path
    goal: str
    project: Path
    publishes: bool = True
    against: Path | None = None

    @classmethod
    def of(
        cls,
        parameters: Mapping[str, Any],
        results: Path,
        goal: str = "benchmark",
        against: Path | None = None,
    ) -> Self:
        """In the project's folder, to which the paths among the parameters are relative."""
        if goal not in GOALS:
            raise InputError(unknown("goal", goal, GOALS))
        checked = validate(parameters).model_dump(exclude_unset=True)
        return cls(parameters=checked, results=results, goal=goal, project=Path.cwd(), against=against)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """What Snakemake's `config` asks for.

        That is either ``request=FILE`` from the ``robustsurv`` command, or else changes to params.yaml,
        with ``preset=NAME`` and ``goal=studies`` allowed among them.
        """
        if "request" in config:
            return cls.model_validate_json(Path(config["request"]).read_bytes())
        changes = json.loads(json.dumps(config))
        preset, goal = changes.pop("preset", None), changes.pop("goal", "benchmark")
        return cls.of(
            overlay(read_parameters(Path(), preset), changes), results_folder(preset, changes), goal
        )

    def plan(self) -> Plan:
        """In the folder of the run."""
        return make_plan(validate(self.parameters), self.results, self.project, self.against)


def results_folder(preset: str | None, changes: Any) -> Path:
    """Only the unmodified params.yaml writes to ``results/`` itself."""
    name = "-".join(filter(None, [preset, f"set-{digest(changes)[:6]}" if changes else None]))
    return RESULTS / name


class Session:
    """The plan for a request, in the current folder.

    Args:
        main: False in the Snakemake that a cluster's node runs, which only starts the jobs that it is sent.
        lock: Whether to take the folder. A dry run does not, nor a caller that holds it already.
    """

    def __init__(self, request: RunRequest, main: bool = True, lock: bool = True) -> None:
        self.request, self._held = request, ExitStack()
        self._busy: RobustSurvError | None = None
        self._progress: Progress | None = None
        self._interrupted = False
        self.jobs: list[Job[Any]] = []
        self.publishing: list[Job[Any]] = []
        if main and lock:
            try:
                self._held.enter_context(locked(Path()))
            except RobustSurvError as error:  # a graph or a summary can still be shown
                self._busy = error
        self.graph = JobGraph(request.plan(), request.goal, request.publishes)
        if main:
            self.graph.check_files()

    def check_options(self) -> None:
        """Refuse bad options before any job starts."""
        launch.prepare(self.graph.pending or self.graph.plan.jobs)
        if unchecked := [job for job in self.graph.pending if job.spec.has_own_options]:
            launch.check_options(unchecked)

    def announce(self, jobs: list[Job[Any]], named: bool = False) -> None:
        for job in jobs:
            if job in self.graph.outdated:
                if self.graph.outdated.isdisjoint(job.inputs):
                    say(f"A file that {job.rule} {job.name} read has changed, so it will run again.")
            elif job not in self.graph.finished and job.receipt.exists():
                say(f"{job.rule} {job.name} has a missing or damaged file, and will run again.")
        terminal.announce(jobs, named)

    def started(self, scheduled: Iterable[Any], channel: int | None) -> None:
        """Every check has passed, and Snakemake is about to run the `scheduled` jobs of its own.

        `channel` leads to the ``robustsurv`` command, if that started the run.
        """
        if self._busy:
            raise self._busy
        graph, parameters = self.graph, self.graph.plan.parameters
        self.jobs, self.publishing = self._ours(scheduled)
        renewed = {graph.publications[job].folder for job in self.publishing}
        if any(not renewed.isdisjoint(job.given.values()) for job in self.jobs):
            raise RobustSurvError(
                "the report shows the studies as they are now, and this run would replace one. "
                "Ask for the studies first, and for the report in a second call."
            )
        if channel is not None:
            _await_command(channel)
            self.announce(self.jobs)
        else:
            privacy.hide_cohorts(parameters)
        signal.signal(signal.SIGINT, self._interrupt)
        launch.prepare(self.jobs)
        shutil.rmtree(WORK, ignore_errors=True)
        privacy.hide_work(parameters, self.request.results)
        # However this run ends, no summary of other parameters or code is left to pass as its own.
        self._withdraw_outdated([graph.publications[job] for job in self.publishing])
        for job in self.publishing:
            withdraw(graph.publications[job].places)
        for job in self.jobs:
            job.log.unlink(missing_ok=True)  # or an old error could pass as this run's
            if job not in graph.finished:
                job.receipt.unlink(missing_ok=True)
        if channel is not None and self.jobs:
            self._progress = Progress(self.jobs)
            self._progress.start()

    def show_requeued(self, numbers: list[str]) -> None:
        """These Slurm jobs wait to start again."""
        if self._progress:
            self._progress.requeued = numbers

    def execute(self, wildcards: Any, cores: int = 1) -> None:
        job = self.graph.job(wildcards)
        if not self.graph.files_checked:
            launch.prepare([job])
        if not launch.launch(job, cores):
            raise JobError(f"{job.rule} {job.name} failed: {terminal.cause(job)}")

    def publish(self, rule: str, wildcards: Any) -> None:
        """Hours may have passed since its places were emptied, so a user's file can lie there again."""
        self.graph.publications[self.graph.summary(rule, wildcards)].publish()

    def publish_all(self, texts: Mapping[str, str] | None = None) -> list[Publication]:
        """Once no job has to run: what is not yet published, as one set with the files of these `texts`."""
        if publications := self.graph.unpublished:
            privacy.hide_work(self.graph.plan.parameters, self.request.results)
        if publications or texts:
            publish_together(
                [each.copy for each in publications], texts, lambda: self._withdraw_outdated(publications)
            )
        return publications

    def write_costs(self) -> None:
        """Once the benchmark is done."""
        parameters = self.graph.plan.parameters
        trained = (job.folder for job in self.graph.plan.scored if job.rule == "train")
        models = len(parameters.datasets) * parameters.seeds
        costs.write_costs(
            costs.training_costs(parameters.methods, models, trained, Path()), self.request.results
        )

    def succeeded(self) -> None:
        self._stop_progress()
        read = cache(read_receipt)
        if self._progress is None and any(job.is_outdated(read) for job in self.graph.finished):
            say("A job gave other bytes than before, so what follows it is out of date. Run again.")

    def failed(self) -> None:
        """Name every job that failed, and write the summaries with those cells marked as missing."""
        if self._interrupted:
            self._stop_progress()
            say("Interrupted. Finished jobs are kept, and the next run does only what is missing.")
            return
        for job in self.jobs:  # to Snakemake, every job of a failed group has failed
            if job.rule not in _SUBMITTED and not job.log.exists() and _can_run(job):
                launch.launch(job)
        self._stop_progress()
        unfinished = [job for job in self.jobs if not job.receipt.exists()]
        failed = [job for job in unfinished if _can_run(job)]
        waiting = {(job.rule, job.name) for job in unfinished if job not in failed}
        wanted = {job.rule for job in self.publishing} - {job.rule for job in failed}
        for rule in (rule for rule in SUMMARIES if rule in wanted):
            for job in self.graph.plan.summaries_without([*unfinished, *failed]):
                if job.rule == rule and _can_run(job):
                    waiting.discard((job.rule, job.name))
                    failed += [] if self._write_summary(job) else [job]
        if failed:
            terminal.name_failures(failed, len(waiting))

    def _withdraw_outdated(self, publications: list[Publication]) -> None:
        """Withdraw what these outdate and do not replace."""
        renewed = {publication.job.rule for publication in publications}
        if "tables" in renewed:
            costs.withdraw_costs(self.request.results)
        if renewed & {"tables", "recommend"}:  # what an earlier run built on them goes too
            current = {job.rule for job in self.graph.published}
            pages, results = self.graph.plan.parameters.pages, self.request.results
            withdraw_page_files(results)
            for rule in SUMMARIES.keys() - renewed - current:
                withdraw(summary_places(rule, results, pages.get(rule)), set_aside=False)
            withdraw([results / name for name in PAGE_NAMES if name not in pages.values()], set_aside=False)
        for publication in publications:
            if publication.job.rule == "study" and publication.job.given:
                privacy.untrack(publication.folder)

    def _write_summary(self, job: Job[Any]) -> bool:
        if not (job.is_done() or launch.launch(job)):
            return False
        Publication(job, self.request.results).publish()
        if job.key not in self.graph.jobs:
            say(f"Wrote the {job.rule} in {self.request.results}, with the unfinished cells marked.")
        return True

    def _ours(self, scheduled: Iterable[Any]) -> tuple[list[Job[Any]], list[Job[Any]]]:
        """The jobs that will run, and those that will be published."""
        outputs = {Path(file) for job in scheduled for file in job.output}
        graph = self.graph
        return (
            [job for job in graph.plan.jobs if job.receipt in outputs],
            [job for job in graph.publications if Path(graph.main_file(job)) in outputs],
        )

    def _stop_progress(self) -> None:
        if self._progress:
            self._progress.stop()

    def _interrupt(self, *_: Any) -> None:
        self._interrupted = True
        launch.stop_all()
        raise KeyboardInterrupt


def _await_command(channel: int) -> None:
    """Tell the command that started this process that the run is about to begin. Exit unless it answers."""
    with socket.socket(fileno=channel) as command:
        command.send(b".")
        if not command.recv(1):
            os._exit(2)


def _can_run(job: Job[Any]) -> bool:
    return all(source.receipt.exists() for source in job.inputs)
