"""What one run is asked for."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from robustsurv.benchmark.parameters import overlay, read_parameters, validate
from robustsurv.benchmark.paths import RESULTS
from robustsurv.benchmark.plan import GOALS, Plan, make_plan
from robustsurv.checksums import digest
from robustsurv.errors import InputError, unknown


class Request(BaseModel):
    """The parameters, with what to make of them.

    Attributes:
        results: Where the summaries go, within the folder of the run.
        project: The folder in which the command was given, which holds the plug-ins and the profiles.
        publishes: Whether Snakemake fills `results`. If not, it leaves that folder's summaries as they are.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    parameters: dict[str, Any]
    results: Path
    goal: str
    project: Path
    publishes: bool = True

    @classmethod
    def of(cls, parameters: Mapping[str, Any], results: Path, goal: str = "benchmark") -> Self:
        """In the project's folder, to which the paths among the parameters are relative."""
        if goal not in GOALS:
            raise InputError(unknown("goal", goal, GOALS))
        checked = validate(parameters).model_dump(exclude_unset=True)
        return cls(parameters=checked, results=results, goal=goal, project=Path.cwd())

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
        return make_plan(validate(self.parameters), self.results, self.project)


def results_folder(preset: str | None, changes: Any) -> Path:
    """Only the unmodified params.yaml writes to ``results/`` itself."""
    name = "-".join(filter(None, [preset, f"set-{digest(changes)[:6]}" if changes else None]))
    return RESULTS / name
