"""Starting Snakemake from the command line."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from robustsurv.benchmark.engine import privacy
from robustsurv.benchmark.engine.publishing import write_report_placeholders
from robustsurv.benchmark.engine.session import RunRequest, Session
from robustsurv.benchmark.engine.store import hand_to_dvc, locked
from robustsurv.benchmark.engine.terminal import announce, say
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import keep_parsed
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.paths import SCRATCH, WORKFLOW, python_environment
from robustsurv.checksums import digest
from robustsurv.errors import InputError, RobustSurvError, unknown

_QUIET = ("rules", "progress", "host", "reason")


def run_workflow(
    parameters: Mapping[str, Any],
    folder: Path,
    results: Path,
    *,
    goal: str = "benchmark",
    profile: str | None = None,
    cores: int | None = None,
    dry_run: bool = False,
    on_start: Callable[[], None] | None = None,
    at_end: Mapping[str, str] | None = None,
    against: Path | None = None,
) -> int:
    """Bring `goal` up to date in `folder`, with its summaries in `folder / results`; give the exit status.

    `on_start` is called under the folder's lock, once every check has passed and before any result changes.
    It is called when nothing is missing too, but never for a dry run or a refused one.

    With `at_end`, the earlier summaries stay until every job has succeeded. They are then replaced as one
    set, with these texts, by their files' names in `folder`.

    `against` is the absolute path of a file of another run's scores, among which the summaries set these.
    """
    on_start = on_start or (lambda: None)
    request = RunRequest.of(parameters, results, goal, against)
    options = _profile_options(profile) + (["--cores", str(cores)] if cores else [])
    if dry_run:
        with nullcontext(folder) if folder.exists() else TemporaryDirectory() as place, chdir(place):
            session = Session(request, lock=False)
            session.check_options()
            session.announce(session.graph.pending, named=True)
        return 0
    privacy.hide_cohorts(validate(parameters))
    with locked(folder):
        with chdir(folder):
            session = Session(request, lock=False)
            keep_parsed()
        if not session.graph.pending:  # Snakemake takes seconds to find the same
            on_start()
            announce([])
            with chdir(folder):
                if copied := dict.fromkeys(each.job.rule for each in session.publish_all(at_end)):
                    say(f"Copied from the store: {', '.join(copied)}.")
                if goal == "benchmark":
                    session.write_costs()
            return 0
        text = request.model_copy(update={"publishes": at_end is None}).model_dump_json()
        request_file = SCRATCH / f"request-{digest(text)}.json"
        (folder / request_file).write_text(text, encoding="utf-8")
    options += ["--config", f"request={request_file}"]
    status = _snakemake(folder, options, on_start)
    if status == 0 and session.graph.remakes_inputs:
        with chdir(folder):
            session.graph.check_files()
        if session.graph.pending:
            status = _snakemake(folder, options, lambda: None)
    if status == 0 and at_end is not None:
        with locked(folder), chdir(folder):
            session.graph.check_files()
            if session.graph.pending:
                raise RobustSurvError("a file or the code changed after this run was planned. Run it again.")
            session.publish_all(at_end)
    if status == 0 and goal == "benchmark":
        with chdir(folder):
            session.write_costs()
    return status


def pending_jobs(parameters: Mapping[str, Any], folder: Path, results: Path) -> list[Job[Any]]:
    """The jobs of the benchmark that `run_workflow` would run."""
    request = RunRequest.of(parameters, results)
    with chdir(folder):
        return Session(request, lock=False).graph.pending


def record_with_dvc(
    parameters: Mapping[str, Any], folder: Path, results: Path, against: Path | None = None
) -> None:
    """Let DVC record the finished benchmark's jobs, whichever run made them."""
    request = RunRequest.of(parameters, results, against=against)
    with locked(folder), chdir(folder):
        hand_to_dvc(request.plan().benchmark)
        write_report_placeholders(results)


def _snakemake(folder: Path, options: list[str], on_start: Callable[[], None]) -> int:
    """The last checks are Snakemake's. It says over a socket that they have passed, and awaits the answer."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", "robustsurv.benchmark.engine.driver", str(os.getpid())]
    command += [
        "--snakefile",
        str(WORKFLOW / "Snakefile"),
        "--quiet",
        *_QUIET,
        *options,
        f"channel={theirs.fileno()}",
    ]
    with theirs:
        snakemake = subprocess.Popen(command, cwd=folder, env=_environment(), pass_fds=[theirs.fileno()])
    try:
        with ours, suppress(KeyboardInterrupt):
            if ours.recv(1):
                on_start()
                ours.send(b".")
    finally:
        while snakemake.returncode is None:
            with suppress(KeyboardInterrupt):  # Snakemake gets it too, and has cluster jobs to cancel
                snakemake.wait()
    return snakemake.returncode if snakemake.returncode >= 0 else 128 - snakemake.returncode


def _profile_options(name: str | None) -> list[str]:
    """A profile is named by ``--profile`` or, since `dvc repro` takes no options, by SNAKEMAKE_PROFILE."""
    default = ["--workflow-profile", str(WORKFLOW / "profiles/default")]
    name = name or os.environ.get("SNAKEMAKE_PROFILE") or "default"
    profiles = {
        file.parent.name: file.parent
        for root in (WORKFLOW, Path.cwd())
        for file in sorted(root.glob("profiles/*/*.yaml"))
    }
    if name in profiles:
        return [*default, "--profile", str(profiles[name])]
    if any(Path(name).glob("*.yaml")):
        return [*default, "--profile", str(Path(name).resolve())]
    raise InputError(f"--profile: {unknown('profile', name, profiles)}")


def _environment() -> dict[str, str]:
    """Snakemake starts in another folder, and is told its profile by an option."""
    return {name: value for name, value in python_environment().items() if name != "SNAKEMAKE_PROFILE"}
