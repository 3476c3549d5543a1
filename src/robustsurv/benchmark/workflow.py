"""Starting Snakemake from the command line."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import chdir, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from robustsurv.benchmark import privacy, terminal, unrecorded
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import digest
from robustsurv.benchmark.lock import locked
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.paths import SCRATCH, WORKFLOW
from robustsurv.benchmark.run import Run
from robustsurv.errors import InputError, unknown


def run_workflow(
    parameters: Mapping[str, Any],
    folder: Path,
    tables: Path,
    *,
    goal: str = "benchmark",
    profile: str | None = None,
    cores: int | None = None,
    dry_run: bool = False,
    on_start: Callable[[], None] | None = None,
) -> int:
    """Bring `goal` up to date in `folder`, with its summaries in `folder / tables`; give the exit status.

    `on_start` is called under the folder's lock, once every check has passed and before any result changes.
    It is called when nothing is missing too, but never for a dry run or a refused one.
    """
    on_start = on_start or (lambda: None)
    request = _request(parameters, tables, goal)
    options = _profile_options(profile) + (["--cores", str(cores)] if cores else [])
    if dry_run:
        with nullcontext(folder) if folder.exists() else TemporaryDirectory() as place, chdir(place):
            Run(request).begin(dry_run=True)
        return 0
    privacy.hide_cohorts(validate(parameters))
    with locked(folder):
        with chdir(folder):
            unrecorded.restore()
        if not pending_jobs(parameters, folder, tables, goal):  # Snakemake takes seconds to find the same
            on_start()
            terminal.announce([])
            return 0
        request_file = SCRATCH / f"request-{digest(request)}.json"
        (folder / request_file).write_text(json.dumps(request))
    return _snakemake(folder, [*options, "--config", f"request={request_file}"], on_start)


def pending_jobs(parameters: Mapping[str, Any], folder: Path, tables: Path, goal: str) -> list[Job]:
    """The jobs that `run_workflow` would run."""
    request = _request(parameters, tables, goal)  # first, since users' paths are relative to their folder
    with chdir(folder):
        return Run(request).pending


def show_to_dvc(parameters: Mapping[str, Any], folder: Path, tables: Path) -> None:
    """Let DVC record the benchmark's jobs, whichever run made them."""
    request = _request(parameters, tables, "benchmark")
    with locked(folder), chdir(folder):
        unrecorded.release(job.folder for job in Run(request).wanted)


def _snakemake(folder: Path, options: list[str], on_start: Callable[[], None]) -> int:
    """The last checks are Snakemake's. It says over a socket that they have passed, and awaits the answer."""
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", "robustsurv.benchmark.driver", str(os.getpid())]
    command += ["--snakefile", str(WORKFLOW / "Snakefile"), *options, f"channel={theirs.fileno()}"]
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


def _request(parameters: Mapping[str, Any], tables: Path, goal: str) -> dict[str, Any]:
    checked = validate(parameters).model_dump(mode="json", exclude_unset=True)
    return {"parameters": checked, "tables": tables.as_posix(), "goal": goal}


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
    """Snakemake starts in another folder. It must import this copy of the package, and nothing from there."""
    environment = {**os.environ, "PYTHONSAFEPATH": "1", "ROBUSTSURV_PROJECT": str(Path.cwd())}
    environment.pop("SNAKEMAKE_PROFILE", None)
    if paths := [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]:
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).resolve()) for path in paths)
    return environment
