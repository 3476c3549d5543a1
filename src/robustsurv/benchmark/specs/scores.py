"""The jobs that score and describe trained models."""

from pathlib import Path
from typing import Literal

from robustsurv.benchmark.specs.base import ON_DEVICE, Dependencies, MethodSpec
from robustsurv.methods.definition import Named
from robustsurv.threat import Threat


class TrainedSpec(MethodSpec):
    """A job on the `models` of a training job. Each `eps` multiplies the `threat`."""

    models: Path
    rows: Literal["test", "validation"]
    threat: Threat
    eps: list[float]


class SweepSpec(TrainedSpec):
    """Concordance is certified with the full budget at the `eps` nearest to `headline_eps`, and to 0.1."""

    rule = "sweep"

    attacks: list[Named]
    metrics: list[Named]
    protocol: Literal["default", "published"]
    exact_seconds: float | None
    headline_eps: float
    device: str = "cpu"

    @property
    def dependencies(self) -> Dependencies:
        named = (
            *self.model_code,
            *(("attack", attack.source) for attack in self.attacks),
            *(("metric", metric.source) for metric in self.metrics),
        )
        solver = () if self.exact_seconds else ("robustsurv.bounds.exact",)
        unused = (name for name in self.unused if name != ON_DEVICE or self.device == "cpu")
        return Dependencies("sweep", named, (*unused, *solver))


class DescribeSpec(TrainedSpec):
    rule = "describe"

    training_eps: float

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.method}"

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("describe", self.model_code, self.unused)
