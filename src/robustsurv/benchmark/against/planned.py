"""A run that has not started: its parameters as results would record them, and its jobs, run on the spot.

That is for the few small jobs that a check needs. They leave nothing in the stores.
"""

import runpy
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas as pd

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.parameters import Parameters, validate
from robustsurv.benchmark.paths import RESULTS, WORKFLOW, import_folders
from robustsurv.benchmark.plan import Plan, make_plan
from robustsurv.benchmark.stages.tables import collect, data_checksums
from robustsurv.benchmark.summary.results import COLUMNS, Results


@dataclass(frozen=True)
class Planned:
    """`project` holds the plug-ins."""

    parameters: Parameters
    project: Path

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """In the project's folder."""
        return cls(validate({**parameters, "report": False, "recommend": False, "studies": {}}), Path.cwd())

    @cached_property
    def results(self) -> Results:
        """Without any score."""
        with self._plan() as plan:
            return Results(pd.DataFrame(columns=COLUMNS), plan.summariser.provenance())

    def checksums(self) -> dict[str, Any]:
        """Of the tables and the splits, as provenance.json records them."""
        with self._plan() as plan:
            for job in plan.scored:
                if job.rule in ("download", "split"):
                    _run(job)
            return data_checksums(job.folder for job in plan.scored if job.rule == "split")

    def measure(self) -> Results:
        """Train and score."""
        usual = sys.path.copy()
        sys.path[:0] = import_folders(self.project)
        try:
            with self._plan() as plan:
                for job in plan.scored:
                    _run(job)
                return collect(plan.summaries[0].spec)
        finally:
            sys.path[:] = usual

    @contextmanager
    def _plan(self) -> Iterator[Plan]:
        with TemporaryDirectory() as scratch, chdir(scratch):
            yield make_plan(self.parameters, RESULTS, self.project)


def _run(job: Job[Any]) -> None:
    job.folder.mkdir(parents=True)
    script = WORKFLOW / "workflow_scripts" / f"{job.spec.dependencies.script}.py"
    with warnings.catch_warnings(action="ignore"), redirect_stdout(None):  # a run has the job's log for these
        runpy.run_path(str(script))["run"](job.spec, job.folder)
