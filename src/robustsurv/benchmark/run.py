"""One run of the workflow, as the Snakefile sees it: which jobs are missing, and how to run one."""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from robustsurv.benchmark import launch
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import digest
from robustsurv.benchmark.parameters import overlay, read_parameters, validate, validated
from robustsurv.benchmark.paths import RESULTS, SCRATCH
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.progress import Progress
from robustsurv.errors import InputError, RobustSurvError
from robustsurv.registry import STUDIES


def tables_folder(preset: str | None, changes: Any) -> Path:
    """Only the unmodified params.yaml writes to ``results/`` itself."""
    name = "-".join(filter(None, [preset, f"set-{digest(changes)[:6]}" if changes else None]))
    return RESULTS / name


def hold_lock(folder: Path) -> FileLock:
    """One run per folder. The operating system frees this lock even after ``kill -9``."""
    lock = FileLock(folder / SCRATCH / "lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RobustSurvError(
            f"another run is working in {folder.resolve()}. Wait for it, or give this one its own --dir."
        ) from None
    return lock


class Run:
    """Plans from Snakemake's `config`.

    That is either ``request=FILE`` from the command line, or else changes to params.yaml, with
    ``preset=NAME`` and ``goal=studies`` allowed among them.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        if "request" in config:
            request = json.loads(Path(config["request"]).read_bytes())
            given, tables, self.goal = request["parameters"], Path(request["tables"]), request["goal"]
        else:
            changes = json.loads(json.dumps(config))
            preset, self.goal = changes.pop("preset", None), changes.pop("goal", "benchmark")
            given, tables = overlay(read_parameters(Path(), preset), changes), tables_folder(preset, changes)
        self.parameters = validate(given)
        self.plan = make_plan(self.parameters, tables)
        self.jobs = {(j.rule, f"{j.name}.{j.key}"): j for j in (*self.plan.benchmark, *self.plan.studies)}
        self.progress: Progress | None = None

    @cached_property
    def pending(self) -> list[Job]:
        """The jobs of the goal that are missing or damaged."""
        return [job for job in getattr(self.plan, self.goal) if not job.is_done()]

    def begin(self, dry_run: bool) -> None:
        """In the main process: take the folder, refuse bad options, and let go of damaged results."""
        if not dry_run:
            self.lock = hold_lock(Path())
            shutil.rmtree(SCRATCH / "work", ignore_errors=True)
        self._check_options()
        for job in self.pending:
            if job.receipt.exists():
                if job.destination is None:
                    _say(f"{job.rule} {job.name} has a missing or damaged file, and will run again.")
                if not dry_run:
                    job.receipt.unlink()
        counts = ", ".join(f"{count} {rule}" for rule, count in Counter(j.rule for j in self.pending).items())
        _say(
            f"{len(self.pending)} jobs to run: {counts}."
            if counts
            else "0 jobs to run: everything is up to date."
        )
        launch.prepare(self.pending)

    def targets(self) -> list[str]:
        """Only what is missing: Snakemake never sees a finished job, so timestamps cannot mislead it."""
        return [str(job.receipt) for job in self.pending]

    def job(self, rule: str, wildcards: Any) -> Job:
        return self.jobs[rule, wildcards.job]

    def inputs(self, rule: str) -> Any:
        """The input function of a rule."""
        return lambda wildcards: [
            str(source.receipt)
            for source in self.job(rule, wildcards).inputs.values()
            if not source.receipt.exists()
        ]

    def execute(self, rule: str, wildcards: Any) -> None:
        job = self.job(rule, wildcards)
        if not hasattr(self, "lock"):  # on a cluster node, where `begin` has not run
            launch.prepare([job])
        if not launch.launch(job):
            raise RobustSurvError(f"{job.rule} {job.name} failed: {_last_words(job)}")

    def started(self) -> None:
        self.progress = Progress(self.pending)
        self.progress.start()

    def finished(self) -> None:
        """Name every job that failed, and write the summaries with those cells marked as missing."""
        if self.progress:
            self.progress.stop()
        unfinished = {job: None for job in self.pending if not job.receipt.exists()}
        failed = [
            job for job in unfinished if not any(source in unfinished for source in job.inputs.values())
        ]
        blocked = [job for job in unfinished if job not in failed]
        for job in blocked:
            if job.destination and launch.launch(job, without=unfinished):
                _say(f"Wrote the {job.rule} in {job.destination}, with the unfinished cells marked.")
                del unfinished[job]
        if failed:
            _say(f"\n{len(failed)} jobs did not finish, and {len(blocked)} more waited for them:")
        for job in failed:
            _say(f"  {job.rule} {job.name}: {_last_words(job)}\n    log: {job.log.resolve()}")

    def _check_options(self) -> None:
        """Only a model or a study knows its own options, so they are imported just when one is set."""
        plain = {"device", "defence", "threat"}
        for job in self.pending:
            own = job.parameters
            if job.rule == "study":
                validated(STUDIES[job.name].load("Options"), own["options"], "studies", job.name)
            elif job.rule == "train" and (own["options"].keys() - plain or "grid" in own):
                try:
                    import_module("robustsurv.benchmark.stages.train").check_method(own)
                except InputError as error:
                    raise InputError(f"parameters of {job.name.rpartition('/')[0]}: {error}") from None


def _last_words(job: Job) -> str:
    lines = job.log.read_text(errors="replace").strip().splitlines() if job.log.exists() else []
    return lines[-1].removeprefix("error: ") if len(lines) > 1 else "it was stopped before it could say why"


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
