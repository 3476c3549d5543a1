"""The jobs that score and describe trained models."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from robustsurv.benchmark.specs.base import Dependencies, MethodSpec
from robustsurv.threat import Threat


class Choice(BaseModel, frozen=True):
    """An attack or a metric. `source` is its registered name, or ``module:name``."""

    name: str
    source: str
    options: dict[str, Any] = {}


class TrainedSpec(MethodSpec):
    """A job on the `models` of a training job. Each `eps` multiplies the `threat`."""

    models: Path
    rows: Literal["test", "validation"]
    threat: Threat
    eps: list[float]


class SweepSpec(TrainedSpec):
    """Concordance is certified with the full budget at the `eps` nearest to `headline_eps`, and to 0.1."""

    rule = "sweep"

    attacks: list[Choice]
    metrics: list[Choice]
    protocol: Literal["default", "published"]
    exact_seconds: float | None
    headline_eps: float

    @property
    def dependencies(self) -> Dependencies:
        named = (
            *self.method_code,
            *(("attack", attack.source) for attack in self.attacks),
            *(("metric", metric.source) for metric in self.metrics),
        )
        solver = () if self.exact_seconds else ("robustsurv.bounds.exact",)
        return Dependencies("sweep", named, (*self.unused, *solver))


class DescribeSpec(TrainedSpec):
    rule = "describe"

    training_eps: float

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.method}"

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("describe", self.method_code, self.unused)
