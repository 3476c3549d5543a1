"""Choosing the entry of a grid by scores of the validation rows."""

from typing import Literal

from pydantic import BaseModel

from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.benchmark.specs.scores import Choice
from robustsurv.benchmark.specs.tune import TuneSpec
from robustsurv.threat import Threat


class Criterion(BaseModel, frozen=True):
    """A term of `select`, with its code and options. A clean score has no `attack`, and the `eps` 0."""

    label: str
    attack: Choice | None
    eps: float
    metric: Choice
    weight: float


class SelectSpec(TuneSpec):
    """Each criterion's eps multiplies the `threat`."""

    criteria: list[Criterion]
    threat: Threat
    protocol: Literal["default", "published"]

    @property
    def dependencies(self) -> Dependencies:
        named = (
            *self.method_code,
            *(("attack", each.attack.source) for each in self.criteria if each.attack),
            *(("metric", each.metric.source) for each in self.criteria),
        )
        return Dependencies("tune_on_validation", named, self.unused)
