"""One run of the workflow, as the Snakefile sees it: which jobs are missing, and how to run one."""

import json
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from robustsurv.benchmark import launch, ownership, privacy, terminal, unrecorded
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import digest
from robustsurv.benchmark.lock import await_consent, locked
from robustsurv.benchmark.parameters import overlay, read_parameters, validate, validated
from robustsurv.benchmark.paths import RESULTS, SCRATCH, SUMMARIES
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.progress import Progress
from robustsurv.benchmark.terminal import JobError, say
from robustsurv.errors import InputError, RobustSurvError, unknown
from robustsurv.registry import STUDIES

# Options that the planner sets itself, from keys that are already checked.
_PLAIN_OPTIONS = {"device", "defence", "threat"}


def tables_folder(preset: str | None, changes: Any) -> Path:
    """Only the unmodified params.yaml writes to ``results/`` itself."""
    name = "-".join(filter(None, [preset, f"set-{digest(changes)[:6]}" if changes else None]))
    return RESULTS / name


def read_request(config: Mapping[str, Any]) -> dict[str, Any]:
    """What Snakemake's `config` asks for.

    That is either ``request=FILE`` from the command line, or else changes to params.yaml, with
    ``preset=NAME`` and ``goal=studies`` allowed among them.
    """
    if "request" in config:
        return json.loads(Path(config["request"]).read_bytes())
    changes = json.loads(json.dumps(config))
    preset, goal = changes.pop("preset", None), changes.pop("goal", "benchmark")
    parameters = overlay(read_parameters(Path(), preset), changes)
    return {"parameters": parameters, "tables": tables_folder(preset, changes), "goal": goal}


class Run:
    """The plan for a request, in the current folder."""

    def __init__(self, request: Mapping[str, Any]) -> None:
        self.parameters, self.tables = validate(request["parameters"]), Path(request["tables"])
        self.plan = make_plan(self.parameters, self.tables)
        goals, self.goal = vars(self.plan), request["goal"]
        if self.goal not in goals:
            raise InputError(unknown("goal", self.goal, goals))
        self.wanted: list[Job] = goals[self.goal]
        self.jobs = {(job.rule, f"{job.name}.{job.key}"): job for job in self.wanted}
        self._held: ExitStack | None = None
        self._interrupted = False

    @cached_property
    def pending(self) -> list[Job]:
        """The jobs of the goal that are missing or damaged."""
        return [job for job in self.wanted if not job.is_done()]

    def begin(self, dry_run: bool) -> None:
        """In the main process: take the folder, refuse bad options, and let go of damaged results."""
        if not dry_run:
            self._held = ExitStack()
            self._held.enter_context(locked(Path()))
            shutil.rmtree(SCRATCH / "work", ignore_errors=True)
            unrecorded.restore()
            ownership.remember_receipts()
        launch.prepare(self.pending)
        if unchecked := [(job.rule, job.name, job.parameters) for job in self.pending if _has_options(job)]:
            launch.call(_check_options, unchecked)
        for job in self.pending:
            if job.receipt.exists():
                if job.destination is None:
                    say(f"{job.rule} {job.name} has a missing or damaged file, and will run again.")
                if not dry_run:
                    job.receipt.unlink()
        terminal.announce(self.pending, listed=dry_run)

    def targets(self) -> list[str]:
        """Only what is missing: Snakemake never sees a finished job, so timestamps cannot mislead it."""
        return [str(job.receipt) for job in self.pending]

    def job(self, rule: str, wildcards: Any) -> Job:
        try:
            return self.jobs[rule, wildcards.job]
        except KeyError:
            raise RobustSurvError(
                f"{rule} {wildcards.job} is not in the plan: parameters, code or libraries differ from "
                "those that the run started with. Run it again."
            ) from None

    def inputs(self, rule: str) -> Any:
        """The input function of a rule."""
        return lambda wildcards: [
            str(source.receipt)
            for source in self.job(rule, wildcards).inputs.values()
            if not source.receipt.exists()
        ]

    def execute(self, rule: str, wildcards: Any) -> None:
        job = self.job(rule, wildcards)
        if self._held is None:  # on a cluster node, where `begin` has not run
            launch.prepare([job])
        if not launch.launch(job):
            raise JobError(f"{job.rule} {job.name} failed: {terminal.cause(job)}")

    def started(self, channel: int | None) -> None:
        """Every check has passed. `channel` leads to the ``robustsurv`` command, if that started the run."""
        if channel is not None:
            await_consent(channel)
        else:
            privacy.hide_cohorts(self.parameters)
        terminal.hush_snakemake()
        signal.signal(signal.SIGINT, self._interrupt)
        for job in self.pending:
            job.log.unlink(missing_ok=True)  # or an old error could pass as this run's
        privacy.hide_work(self.parameters, self.tables)
        unrecorded.hide([job.folder for job in self.pending])
        self._withdraw_stale_summaries()
        for job in self.pending:
            if job.rule == "study" and job.given:
                privacy.untrack(job.output)
        self._progress = Progress(self.pending)
        self._progress.start()

    def succeeded(self) -> None:
        self._progress.stop()
        unrecorded.make_spares()

    def failed(self) -> None:
        """Name every job that failed, and write the summaries with those cells marked as missing."""
        self._progress.stop()
        unrecorded.make_spares()
        if self._interrupted:
            say("Interrupted. Finished jobs are kept, and the next run does only what is missing.")
            return
        unfinished = {job for job in self.pending if not job.receipt.exists()}
        waiting = [job for job in self.pending if job in unfinished and unfinished & {*job.inputs.values()}]
        failed = [job for job in self.pending if job in unfinished and job not in waiting]
        for job in [job for job in waiting if job.destination]:
            if any(source.destination and source in unfinished for source in job.inputs.values()):
                continue
            waiting.remove(job)
            if launch.launch(job, without=unfinished):
                say(f"Wrote the {job.rule} in {job.destination}, with the unfinished cells marked.")
                unfinished.remove(job)
            else:
                failed.append(job)
        if failed:
            terminal.name_failures(failed, len(waiting))

    def _interrupt(self, *_: Any) -> None:
        self._interrupted = True
        launch.stop_all()
        raise KeyboardInterrupt

    def _withdraw_stale_summaries(self) -> None:
        """However this run ends, no summary of other parameters or code is left to pass as its own."""
        stale = {job.rule for job in self.pending} & SUMMARIES.keys()
        if "tables" in stale:  # what an earlier run built on them goes too, if this plan will not renew it
            dropped = SUMMARIES.keys() - {job.rule for job in self.wanted}
            ownership.remove_written(self.tables / name for rule in dropped for name in SUMMARIES[rule])
        places = [self.tables / name for rule in stale for name in SUMMARIES[rule]]
        places += [job.output for job in self.pending if job.rule == "study"]
        if refuge := ownership.vacate(places):
            say(f"Files that no run wrote lay where its results go. They are now in {refuge.resolve()}")


def _has_options(job: Job) -> bool:
    own = job.parameters
    return job.rule == "study" or (
        job.rule == "train" and bool(own["options"].keys() - _PLAIN_OPTIONS or "grid" in own)
    )


def _check_options(jobs: Sequence[tuple[str, str, Mapping[str, Any]]]) -> None:
    """Only a model or a study knows its own options, so they are imported just when one is set."""
    for rule, name, own in jobs:
        if rule == "study":
            validated(STUDIES[name].load("Options"), own["options"], "studies", name)
            continue
        try:
            import_module("robustsurv.benchmark.stages.train").check_method(own)
        except InputError as error:
            raise InputError(f"parameters of {name.rpartition('/')[0]}: {error}") from None
