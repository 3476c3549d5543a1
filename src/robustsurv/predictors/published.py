"""The predictors of equations, which answer only at the few times that were published."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.errors import UndefinedError
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LARGEST_LOG, LEAST_SURVIVAL, Predictor, make_forecast, tensor
from robustsurv.predictors.formula import FiniteScore

_PROBABILITY_DECIMALS = 12
# More than a probability loses on its way to a hazard and back.
_ROUND_TRIP = 1e-15


@dataclass(frozen=True)
class PublishedBaseline:
    """Survival at a score of 0, at the `times` that were published. Nothing is guessed between them."""

    times: Tensor
    survival: Tensor

    def log_cumulative(self, times: Tensor) -> Tensor:
        survival = pad(self.survival, (1, 0), value=1.0)[_places(self.times, times, "a baseline survival")]
        return torch.log(0 - torch.log(survival))


@dataclass(frozen=True)
class AtTimes(Predictor):
    """A formula whose first output is the risk, and which has one more for each of the `times`.

    Each is bounded on its own, so a column may move both the score and its way to a probability.

    Attributes:
        hazard: Maps those outputs to cumulative hazards, and never falls as they rise.
    """

    formula: Formula
    times: Tensor
    hazard: Callable[[Tensor], Tensor]

    def risk(self, x: Tensor) -> Tensor:
        return self._outputs(x)[:, 0]

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self._hazards(self._outputs(x).T.__getitem__, times)

    def rough_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        """A table is flat within each band. A trace of the score leads a search on to the next."""
        outputs = self._outputs(x)
        return self._hazards(outputs.T.__getitem__, times) + 1e-9 * (outputs[:, :1].asinh() + LARGEST_LOG)

    def forecast(self, x: Tensor) -> Forecast:
        return self._forecast(self._outputs(x).T.__getitem__)

    def band(self, region: Region, bounder: Bounder) -> Band:
        ends = cache(partial(region_range, self.formula, region))
        low = self._forecast(lambda output: tensor(ends(output).low))
        high = self._forecast(lambda output: tensor(ends(output).high))

        def smallest_rise(edges: Array) -> Array:
            return (low.cumulative_hazard(edges[1:]) - high.cumulative_hazard(edges[:-1])).clip(0)

        return Band(low, high, smallest_rise)

    def _outputs(self, x: Tensor) -> Tensor:
        return FiniteScore(self.formula).outputs(x)

    def _forecast(self, output: Callable[[int], Tensor]) -> Forecast:
        return make_forecast(output(0), partial(self._hazards, output))

    def _hazards(self, output: Callable[[int], Tensor], times: Tensor) -> Tensor:
        """`output` gives one of the formula's outputs for all rows, so that only those are worked out."""
        places = _places(self.times, times, "a probability").tolist()
        columns = [self.hazard(output(place)) if place else torch.zeros_like(output(0)) for place in places]
        return torch.stack(columns, dim=1) if columns else output(0)[:, None][:, :0]


def hazard_of_probability(probability: Tensor) -> Tensor:
    """A table's 10% must not come back as 9.999...%, which is on the other side of a threshold of 10%."""
    if not probability.requires_grad:
        probability = probability.clamp(0, 1).round(decimals=_PROBABILITY_DECIMALS)
        probability = probability + _ROUND_TRIP * probability.sign()
    return 0 - (1 - probability).clamp(LEAST_SURVIVAL, 1).log()


def _places(published: Tensor, times: Tensor, what: str) -> Tensor:
    """Which of the `published` times each of the `times` is, counted from 1. Time 0 has the place 0."""
    if not len(published):
        raise UndefinedError(
            "The equation has no baseline_survival, so it gives a score and no probabilities. "
            "predict gives the score, and risk_bounds its band."
        )
    same = np.isclose(times.detach().numpy()[:, None], [0, *published.tolist()], rtol=1e-9, atol=0)
    if not (found := same.any(axis=1)).all():
        listed = ", ".join(f"{time:g}" for time in published.tolist())
        raise UndefinedError(
            f"The equation has {what} only at {listed}, so it cannot answer at {times[found.argmin()]:g}."
        )
    return torch.from_numpy(same.argmax(axis=1))
