"""A copy of the checkout whose code and parameters a test may edit, driven by the real commands."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(sys.executable).parent
PATIENCE = 1800  # seconds, so that a hang fails the test
TINY = {
    "datasets": ["stagec", "retinopathy"],
    "methods": ["baseline", "cox"],
    "seeds": 5,
    "attacks": ["fgsm"],
    "eps": [0, 0.5],
    "metrics": ["concordance", "ibs"],
    "training": {"epochs": 2},
    "report": False,
}
_SOURCES = """
    .dvc/.gitignore .dvc/config .dvc/plots .dvcignore .gitignore LICENSE Makefile README.md Snakefile audit
    dvc.yaml params.yaml presets profiles pyproject.toml requirements.lock rules src workflow_scripts
"""


def copy_checkout(target):
    (target / ".dvc").mkdir(parents=True)
    for name in _SOURCES.split():
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, target / name)


class Project:
    def __init__(self, folder, programs=PROGRAMS):
        self.folder, self.programs = folder, programs
        dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "SNAKEMAKE_", "DVC_", "GIT_", "MAKE")
        self.environment = {name: text for name, text in os.environ.items() if not name.startswith(dropped)}
        self.environment |= {
            "PATH": os.pathsep.join(map(str, (programs, PROGRAMS, os.environ["PATH"]))),
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(folder.parent / "dvc-state"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "Test"),
            **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "test@example.org"),
        }

    def __truediv__(self, path):
        return self.folder / path

    def copy(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True)
        return Project(folder)

    def start(self, *command, **options):
        """dvc.yaml has to find the project's own code by itself, so DVC and make get no PYTHONPATH."""
        own = {"PYTHONPATH": "src"} if command[0] in ("robustsurv", "snakemake") else {}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.environment | own, **streams, **options)

    def run(self, *command, status=0, **options):
        """What the command printed."""
        process = self.start(*command, **options)
        output = process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == status, output
        return output

    def jobs_of(self, *command, **options):
        """The jobs that a command starts, as their logs show. What it printed is left in `said`."""
        shutil.rmtree(self / "logs", ignore_errors=True)
        self.said = self.run(*command, **options)
        logs = (log.relative_to(self / "logs") for log in self.folder.glob("logs/*/**/*.log"))
        return {str(log.with_suffix("").with_suffix("")) for log in logs}

    def benchmark(self, *arguments, **options):
        return self.jobs_of("robustsurv", "benchmark", "--cores", "1", *arguments, **options)

    def commit(self):
        self.run("git", "add", ".")
        self.run("git", "commit", "--quiet", "--message", "Run")

    def change(self, **parameters):
        path = self / "params.yaml"
        path.write_text(json.dumps(json.loads(path.read_text()) | parameters))

    def append(self, module, code):
        with (self / "src/robustsurv" / module).open("a") as file:
            file.write(f"\n{code}\n")

    def one(self, pattern):
        (path,) = self.folder.glob(pattern)
        return path

    def scores(self):
        scores = pd.read_parquet(self / "results/metrics.parquet")
        return scores.set_index(["dataset", "method", "seed", "attack", "eps", "metric"]).sort_index()

    def files(self, *folders):
        """The checksum of every file in these folders: by default, all that a run must reproduce.

        A job has the same name whether or not DVC has recorded it.
        """
        paths = (path for name in folders or ("data", "results") for path in (self / name).rglob("*"))
        return {
            str(path.relative_to(self.folder)).replace("/unrecorded/", "/store/"): hashlib.sha256(
                path.read_bytes()
            ).hexdigest()
            for path in paths
            if path.is_file() and path.name != "cost.csv"
        }

    def summaries(self):
        return {name: value for name, value in self.files("results").items() if "/store/" not in name}

    def clear(self):
        for name in ("data", "results"):
            shutil.rmtree(self / name)


def cells(rules, datasets=TINY["datasets"], methods=TINY["methods"], seeds="0-4"):
    """The names of some jobs, and the summary that follows them."""
    names = {f"{r}/{d}/{m}/{seeds}" for r in rules.split() for d in datasets for m in methods}
    return names | {"tables/summary"}
