"""An accelerated failure time model whose location is a sum of trees."""

from dataclasses import dataclass

from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.accelerated import FAMILIES
from robustsurv.predictors.base import Predictor, make_forecast, tensor
from robustsurv.predictors.formula_trees import TreeScore

# xgboost's names for the distribution of Z, and those of T.
NOISES = {"normal": "lognormal", "logistic": "loglogistic", "extreme": "weibull"}


@dataclass(frozen=True)
class AcceleratedTrees(Predictor):
    """``log T = -risk + scale * Z``, where the `score` is the risk and Z is one of the `NOISES`."""

    score: TreeScore
    noise: str
    scale: float

    has_gradients = False
    ordered_by_risk = True

    def risk(self, x: Tensor) -> Tensor:
        return self.score(x)

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self.hazard_at(self.risk(x), times)

    def forecast(self, x: Tensor) -> Forecast:
        return self._at_risk(self.risk(x))

    def band(self, region: Region, bounder: Bounder) -> Band:
        """The cumulative hazard is convex in z, so between any two times it rises more at a higher risk."""
        low, high = self.score.bounds(region)

        def smallest_rise(edges: Array) -> Array:
            return self.hazard_at(low, tensor(edges)).diff(dim=1).numpy()

        is_proportional = self.noise == "extreme"
        return Band(self._at_risk(low), self._at_risk(high), None if is_proportional else smallest_rise)

    def hazard_at(self, risk: Tensor, times: Tensor) -> Tensor:
        return accelerated_hazard(self.noise, self.scale, risk, times)

    def _at_risk(self, risk: Tensor) -> Forecast:
        return make_forecast(risk, lambda times: self.hazard_at(risk, times))


def accelerated_hazard(noise: str, scale: float, risk: Tensor, times: Tensor) -> Tensor:
    """The cumulative hazard, shape (rows, times)."""
    return FAMILIES[NOISES[noise]].cumulative_hazard((times.log() + risk[:, None]) / scale)
