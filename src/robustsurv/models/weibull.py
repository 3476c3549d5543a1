"""A proportional-hazards network whose hazard may rise or fall with time."""

from dataclasses import dataclass

from sklearn.utils.validation import check_is_fitted

from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, time_scale
from robustsurv.models.options import check_number
from robustsurv.networks.mlp import MLP
from robustsurv.networks.weibull import WeibullLoss, shared_log_shape
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional, WeibullBaseline


@dataclass(kw_only=True, repr=False, eq=False)
class WeibullNet(NetworkModel):
    """``S(t | x) = exp(-t ** shape * exp(g(x)))``, with an MLP for g and one shape for all. Risk is g.

    Args:
        ranking_weight: As in `ExponentialNet`. By default the loss is the likelihood alone.

    See `NetworkModel` for the other options.
    """

    ranking_weight: float = 0.0

    @property
    def shape_(self) -> float:
        """Above 1 the hazard rises with time, and below 1 it falls."""
        check_is_fitted(self)
        return _shape(self.state_)

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "ranking_weight")

    def _objective(self) -> WeibullLoss:
        return WeibullLoss(self.ranking_weight)

    def _predictor(self, state: State) -> Proportional:
        return Proportional(MLP.from_arrays(state), WeibullBaseline(time_scale(state), _shape(state)))


def _shape(state: State) -> float:
    return shared_log_shape(tensor(state["shared"])).exp().item()
