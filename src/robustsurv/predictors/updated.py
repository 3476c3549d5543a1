"""The score of an updated model: another model's log cumulative hazard at one time, and any added inputs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Layer
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, Predictor, RiskScore, tensor


@dataclass(frozen=True)
class UpdatedScore(RiskScore):
    """``slope * log H(at) + weights . added - centre``. The slope is above 0, so bounds carry over.

    Attributes:
        own, added: The encoded columns of the `original`, and the others.
        ends: To which the log is clipped, since some models give risks of exactly 0 or 1.
    """

    original: Predictor
    own: Array
    added: Array
    at: Array
    ends: tuple[float, float]
    slope: float
    weights: Tensor
    centre: float

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return self.original.has_gradients

    @property
    def has_bounds(self) -> bool:  # type: ignore[override]
        return self.original.has_bounds

    def __call__(self, x: Tensor) -> Tensor:
        own = x[:, self.own] if len(self.added) else x
        return (
            self._of_hazard(self.original.cumulative_hazard(own, tensor(self.at)))
            + x[:, self.added] @ self.weights
        )

    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        """The changes of category are shared out in every way between the original and the added inputs."""
        own, added = region.columns(self.own) if len(self.added) else region, region.columns(self.added)
        budget = added.switches.budget if added.switches else 0
        layer, lows, highs = (
            Layer(self.weights[None, :, None], torch.zeros(1, 1, 1, dtype=torch.float64)),
            [],
            [],
        )
        for spent in range(min(budget, added.switches.variables - 1) + 1 if added.switches else 1):
            band = self.original.band(own.after_changes(spent), bounder)
            low, high = added.after_changes(budget - spent).affine(layer)
            lows.append(self._of_hazard(tensor(band.low.cumulative_hazard(self.at))) + low[0, :, 0])
            highs.append(self._of_hazard(tensor(band.high.cumulative_hazard(self.at))) + high[0, :, 0])
        return Interval(torch.stack(lows).amin(0), torch.stack(highs).amax(0))

    def _of_hazard(self, hazard: Tensor) -> Tensor:
        finite = hazard[:, 0].clamp(LEAST_SURVIVAL, np.finfo(float).max)
        return self.slope * finite.log().clamp(*self.ends) - self.centre
