"""Asking auto_LiRPA. Questions and answers are files, and rules/audit.smk turns one into the other."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robustsurv.benchmark.engine.terminal import say
from robustsurv.benchmark.paths import SCRATCH, WORKFLOW
from robustsurv.checksums import digest, file_checksum
from robustsurv.errors import InputError, RobustSurvError
from robustsurv.outcomes import Array

SCRIPTS = WORKFLOW / "audit"


@dataclass(frozen=True)
class Auditor:
    """Where the auditor lives and works.

    Attributes:
        folder: The folder of the run, with the benchmark's stores.
        environments: Holds one environment for each version of the pinned requirements.
        python: The Python 3.10 that builds a missing environment.
    """

    folder: Path
    environments: Path
    python: str = "python3.10"
    cores: int | None = None

    @property
    def work(self) -> Path:
        return self.folder / SCRATCH / "audit"

    @property
    def environment(self) -> Path:
        return self.environments.resolve() / f"auto-lirpa-{self.key('requirements.txt')}"

    @property
    def is_built(self) -> bool:
        return (self.environment / "installed").exists()

    def key(self, *files: str) -> str:
        """Changes with the content of any of these files of the auditor."""
        return digest([file_checksum(SCRIPTS / name) for name in files])

    def check(self) -> None:
        """Refuse, before any training, a Python that cannot build the environment."""
        if self.is_built:
            return
        version = [self.python, "-c", "import sys; sys.exit(sys.version_info[:2] != (3, 10))"]
        if not shutil.which(self.python) or subprocess.run(version, capture_output=True).returncode:
            raise InputError(
                f'auto_LiRPA 0.3 needs Python 3.10, and "{self.python}" does not start one. '
                "Install it (e.g. `pyenv install 3.10`), and give its path with --python."
            )

    def bounds(self, questions: Iterable[Mapping[str, Array]]) -> list[dict[str, Array]]:
        """What audit/recompute_bounds.py answers to each question."""
        asked, answers = self.work / "bounds/questions", self.work / "bounds/answers"
        shutil.rmtree(asked.parent, ignore_errors=True)
        asked.mkdir(parents=True)
        files: list[str] = []
        for question in questions:
            files.append(f"{len(files)}.npz")
            np.savez(asked / files[-1], allow_pickle=False, **question)
        self.answer([answers])
        found = [dict(np.load(answers / file)) for file in files]
        shutil.rmtree(asked.parent)
        return found

    def answer(self, targets: Sequence[Path]) -> None:
        """Make the files `targets`, which lie under `work`, and the environment first if it is missing."""
        if not self.is_built:
            say(f"Building auto_LiRPA's environment (1.7 GB) in {self.environment}")
        say(f"Asking auto_LiRPA. Its logs are in {(self.work / 'logs').resolve()}")
        request = {
            "targets": [str(path.relative_to(self.work)) for path in targets],
            "environment": str(self.environment),
            "scripts": str(SCRIPTS),
            "python": str(Path(shutil.which(self.python) or self.python).absolute()),
        }
        (self.work / "request.json").write_text(json.dumps(request))
        command = [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "rules/audit.smk")]
        command += ["--profile", "none", "--cores", str(self.cores or "all"), "--scheduler", "greedy"]
        command += ["--nolock", "--rerun-incomplete", "--rerun-triggers", "mtime", "--show-failed-logs"]
        log = self.work / "snakemake.log"
        with log.open("w") as file:
            if subprocess.run(command, cwd=self.work, stdout=file, stderr=file).returncode:
                raise RobustSurvError(f"a step in auto_LiRPA's environment failed. {log.resolve()} says why.")
