"""Starting Snakemake from the command line."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustsurv.benchmark.keys import digest
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.paths import SCRATCH, WORKFLOW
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
) -> int:
    """Bring `goal` up to date in `folder`, with its summaries in `folder / tables`. Returns the exit status."""
    checked = validate(parameters).model_dump(mode="json", exclude_unset=True)
    request = {"parameters": checked, "tables": tables.as_posix(), "goal": goal}
    request_file = SCRATCH / f"request-{digest(request)}.json"
    command = [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile")]
    command += ["--workflow-profile", str(WORKFLOW / "profiles/default")]
    command += ["--profile", str(_find_profile(profile))] if profile not in (None, "default") else []
    command += ["--cores", str(cores)] if cores else []
    command += ["--dry-run"] if dry_run else []
    (folder / SCRATCH).mkdir(parents=True, exist_ok=True)
    (folder / request_file).write_text(json.dumps(request))
    return subprocess.run(
        [*command, "--config", f"request={request_file}"], cwd=folder, env=_environment()
    ).returncode


def _find_profile(name: str | None) -> Path:
    profiles = {
        p.parent.name: p.parent for root in (WORKFLOW, Path.cwd()) for p in root.glob("profiles/*/*.yaml")
    }
    if name not in profiles:
        raise InputError(f"--profile: {unknown('profile', name, profiles)}")
    return profiles[name]


def _environment() -> dict[str, str]:
    """Snakemake starts in another folder, and must still import this copy of the package."""
    paths = [str(Path(path).resolve()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)} if paths else dict(os.environ)
