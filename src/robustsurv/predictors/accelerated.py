"""Accelerated failure times: survival is a fixed curve of ``z = shape * (log t - location)``."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.formulas.formula import Formula, Step
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LARGEST_LOG, Predictor, make_forecast, tensor
from robustsurv.predictors.formula import formula_outputs

# Every curve has saturated long before this, and a product of two such numbers is still finite.
_FAR = 1e50
_EARLIEST = 1e-100


class Family(NamedTuple):
    """The distribution of z. Its cumulative hazard is convex, which `smallest_rise` relies on."""

    cumulative_hazard: Callable[[Tensor], Tensor]
    log_density: Callable[[Tensor], Tensor]
    median: float


def _exp(z: Tensor) -> Tensor:
    return z.clamp(max=LARGEST_LOG).exp()


def _softplus(z: Tensor) -> Tensor:
    return -torch.nn.functional.logsigmoid(-z)


# A saved model names these.
FAMILIES = {
    "weibull": Family(_exp, lambda z: z - _exp(z), math.log(math.log(2))),
    "lognormal": Family(
        lambda z: -torch.special.log_ndtr(-z), lambda z: -(z * z + math.log(2 * math.pi)) / 2, 0.0
    ),
    "loglogistic": Family(_softplus, lambda z: z - 2 * _softplus(z), 0.0),
}


@dataclass(frozen=True)
class AcceleratedFailure(Predictor):
    """The formula gives the risk (minus the log of the median time), the location and the log-shape."""

    formula: Formula
    family: Family

    has_density = True

    @property
    def ordered_by_risk(self) -> bool:  # type: ignore[override]
        """Whether all rows have one shape."""
        return not self.formula.sources[self.formula.outputs[2]]

    def risk(self, x: Tensor) -> Tensor:
        return formula_outputs(self.formula, x)[:, 0]

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        _, location, log_shape = formula_outputs(self.formula, x).T
        return self._hazard(location, log_shape, times)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        _, location, log_shape = formula_outputs(self.formula, x).T
        return self._nll(location, log_shape, time, event)

    def forecast(self, x: Tensor) -> Forecast:
        return self._forecast(*formula_outputs(self.formula, x).T)

    def band(self, region: Region, bounder: Bounder) -> Band:
        risks = tuple(map(tensor, region_range(self.formula, region)))
        if not self.ordered_by_risk:
            return self._band_of_shapes(region, risks)
        log_shape = formula_outputs(self.formula, region.x[0])[:, 2]
        low, high = (
            self._forecast(risk, -risk - self.family.median / log_shape.exp(), log_shape) for risk in risks
        )
        if self.family is FAMILIES["weibull"]:
            return Band(low, high)  # with one shape, its hazards are proportional

        def smallest_rise(edges: Array) -> Array:
            least = low.cumulative_hazard(edges)
            return least[:, 1:] - least[:, :-1]

        return Band(low, high, smallest_rise)

    def _band_of_shapes(self, region: Region, risks: tuple[Tensor, ...]) -> Band:
        """Location and shape move together, so z is bounded as one formula, at times that are powers of 2.

        Each input's z is a line in log t. So the highest is convex and the lowest concave, and their chords
        bound them in between.
        """
        flattest = _shape(tensor(region_range(self.formula, region, 2).low))[:, None]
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

        return Band(make_forecast(risks[0], least), make_forecast(risks[1], most), smallest_rise)

    def _z_formula(self, log_time: float) -> Formula:
        (_, location, log_shape), count = self.formula.outputs, len(self.formula.steps)
        added = (
            Step("exp", (log_shape,), ()),
            Step("sum", (location,), (log_time, -1.0)),
            Step("product", (count, count + 1), ()),
        )
        return Formula((*self.formula.steps, *added), (count + 2,))

    def _forecast(self, risk: Tensor, location: Tensor, log_shape: Tensor) -> Forecast:
        return make_forecast(
            risk, partial(self._hazard, location, log_shape), partial(self._nll, location, log_shape)
        )

    def _hazard(self, location: Tensor, log_shape: Tensor, times: Tensor) -> Tensor:
        z = _z(location[:, None], log_shape[:, None], times.clamp(min=_EARLIEST).log())
        return self.family.cumulative_hazard(z).where(times > 0, 0)

    def _nll(self, location: Tensor, log_shape: Tensor, time: Tensor, event: Tensor) -> Tensor:
        log_time = time.clamp(min=_EARLIEST).log()
        z = _z(location, log_shape, log_time)
        of_event = log_time - log_shape - self.family.log_density(z)
        return of_event.where(event > 0, self.family.cumulative_hazard(z))


def _shape(log_shape: Tensor) -> Tensor:
    return log_shape.clamp(-math.log(_FAR), math.log(_FAR)).exp()


def _z(location: Tensor, log_shape: Tensor, log_time: Tensor) -> Tensor:
    return _shape(log_shape) * (log_time - location.clamp(-_FAR, _FAR))
