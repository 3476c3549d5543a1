"""Accelerated failure times: survival is a fixed curve of ``z = shape * (log t - location)``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.formulas.formula import Formula, FormulaStep
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Linked, Predictor, finite_exp, make_forecast, tensor
from robustsurv.predictors.formula import FormulaScore

# Every curve has saturated long before this, and a product of two such numbers is still finite.
_FAR = 1e50
_EARLIEST = 1e-100


class LogTimeFamily(NamedTuple):
    """The distribution of z. Its cumulative hazard is convex, which the smallest rises rely on."""

    cumulative_hazard: Callable[[Tensor], Tensor]
    log_density: Callable[[Tensor], Tensor]
    median: float

    def hazard(self, location: Tensor, log_shape: Tensor, times: Tensor) -> Tensor:
        """The cumulative hazard, shape (rows, times)."""
        z = _z(location[:, None], log_shape[..., None], times.clamp(min=_EARLIEST).log())
        return self.cumulative_hazard(z).where(times > 0, 0)

    def nll(self, location: Tensor, log_shape: Tensor, time: Tensor, event: Tensor) -> Tensor:
        log_time = time.clamp(min=_EARLIEST).log()
        z = _z(location, log_shape, log_time)
        of_event = log_time - log_shape - self.log_density(z)
        return of_event.where(event > 0, self.cumulative_hazard(z))


def _extreme_log_density(z: Tensor) -> Tensor:
    return z - finite_exp(z)


def _normal_hazard(z: Tensor) -> Tensor:
    return -torch.special.log_ndtr(-z)


def _normal_log_density(z: Tensor) -> Tensor:
    return -(z * z + math.log(2 * math.pi)) / 2


def _softplus(z: Tensor) -> Tensor:
    return -torch.nn.functional.logsigmoid(-z)


def _logistic_log_density(z: Tensor) -> Tensor:
    return z - 2 * _softplus(z)


# A saved model names these. Their functions have names, so that a model can be pickled.
FAMILIES = {
    "weibull": LogTimeFamily(finite_exp, _extreme_log_density, math.log(math.log(2))),
    "lognormal": LogTimeFamily(_normal_hazard, _normal_log_density, 0.0),
    "loglogistic": LogTimeFamily(_softplus, _logistic_log_density, 0.0),
}


@dataclass(frozen=True)
class Accelerated(Linked):
    """All rows have one shape, and the location is minus the score, less the `offset`.

    Attributes:
        has_density: Whether the exact likelihood is offered.
    """

    family: LogTimeFamily
    log_shape: Tensor
    offset: float = 0.0
    has_density: bool = False

    def hazard_at(self, risk: Tensor, times: Tensor) -> Tensor:
        return self.family.hazard(-risk - self.offset, self.log_shape, times)

    def nll_at(self, risk: Tensor, time: Tensor, event: Tensor) -> Tensor:
        return self.family.nll(-risk - self.offset, self.log_shape, time, event)

    def _smallest_rise(self, lowest: Tensor) -> Callable[[Array], Array] | None:
        """The cumulative hazard is convex in z, so between any two times it rises more at a higher risk."""
        if self.family == FAMILIES["weibull"]:  # with one shape, its hazards are proportional
            return None
        return lambda edges: self.hazard_at(lowest, tensor(edges)).diff(dim=1).numpy()


def accelerated(formula: Formula, family: LogTimeFamily) -> Predictor:
    """The formula gives the risk (minus the log of the median time), the location and the log-shape."""
    if formula.sources[formula.outputs[2]]:
        return VaryingShape(FormulaScore(formula), family)
    log_shape = tensor(formula.of_steps(formula.outputs[2:])(np.zeros((1, 0))))[0, 0]
    offset = float(family.median / log_shape.exp())
    return Accelerated(FormulaScore(formula), family, log_shape, offset, has_density=True)


@dataclass(frozen=True)
class VaryingShape(Predictor):
    """Each row has a shape of its own, so curves can cross. The formula is as for `accelerated`."""

    score: FormulaScore
    family: LogTimeFamily

    has_density = True

    def risk(self, x: Tensor) -> Tensor:
        return self.score(x)

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        _, location, log_shape = self.score.outputs(x).T
        return self.family.hazard(location, log_shape, times)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        _, location, log_shape = self.score.outputs(x).T
        return self.family.nll(location, log_shape, time, event)

    def forecast(self, x: Tensor) -> Forecast:
        risk, *own = self.score.outputs(x).T
        return make_forecast(risk, partial(self.family.hazard, *own), partial(self.family.nll, *own))

    def band(self, region: Region, bounder: Bounder) -> Band:
        """Location and shape move together, so z is bounded as one formula, at times that are powers of 2.

        Each input's z is a line in log t. So the highest is convex and the lowest concave, and their chords
        bound them in between.
        """
        risks = self.score.bounds(region, bounder)
        flattest = _shape(tensor(region_range(self.score.formula, region, 2).low))[:, None]
        hazard = self.family.cumulative_hazard

        @cache
        def at_power(power: int) -> Tensor:
            ends = tensor(np.array(region_range(self._z_formula(power * math.log(2)), region)))
            return ends.clamp(-_FAR, _FAR)

        def z(end: int, times: Tensor) -> Tensor:
            powers = times.clamp(_EARLIEST, 1 / _EARLIEST).log2()
            found = flattest.new_empty(len(flattest), len(times))
            for before in powers.floor().unique().int().tolist():
                own = (powers.floor() == before) & (times > 0)
                if own.any():
                    first, last = (at_power(each)[end, :, None] for each in (before, before + 1))
                    share = powers[own] - before
                    found[:, own] = first * (1 - share) + last * share
            return found.where(times > 0, -torch.inf)

        def least(times: Tensor) -> Tensor:
            return hazard(z(0, times))

        def most(times: Tensor) -> Tensor:
            return hazard(z(1, times))

        def smallest_rise(times: Array) -> Array:
            # A convex curve rises least over the shortest step from the lowest start.
            edges = tensor(times)
            start = z(0, edges[:-1])
            rise = hazard(start + flattest * edges.log().diff()) - hazard(start)
            return torch.fmax(rise, least(edges[1:]) - most(edges[:-1])).numpy()

        return Band(make_forecast(risks.lower, least), make_forecast(risks.upper, most), smallest_rise)

    def _z_formula(self, log_time: float) -> Formula:
        formula = self.score.formula
        (_, location, log_shape), count = formula.outputs, len(formula.steps)
        added = (
            FormulaStep("exp", (log_shape,), ()),
            FormulaStep("sum", (location,), (log_time, -1.0)),
            FormulaStep("product", (count, count + 1), ()),
        )
        return Formula((*formula.steps, *added), (count + 2,))


def _shape(log_shape: Tensor) -> Tensor:
    return log_shape.clamp(-math.log(_FAR), math.log(_FAR)).exp()


def _z(location: Tensor, log_shape: Tensor, log_time: Tensor) -> Tensor:
    return _shape(log_shape) * (log_time - location.clamp(-_FAR, _FAR))
