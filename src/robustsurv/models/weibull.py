"""A proportional-hazards network whose hazard may rise or fall with time."""

from dataclasses import dataclass

import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from robustsurv.bounds.network import Network
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, time_scale
from robustsurv.models.options import check_number
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import NetworkScore, Proportional, WeibullBaseline
from robustsurv.survival.batch import Batch
from robustsurv.training.distributions import DISTRIBUTIONS, fit_marginal, log_shape
from robustsurv.training.objective import Start
from robustsurv.training.parametric import ExponentialLoss

# Adam moves a parameter by about the learning rate a step. An output has hundreds of parameters and the
# shape has one, so without this it would still be on its way when the network starts to overfit.
_SHAPE_GAIN = 8.0


def shared_log_shape(shared: Tensor) -> Tensor:
    """The log of the Weibull shape, from the one shared parameter."""
    return log_shape(_SHAPE_GAIN * shared)


@dataclass(frozen=True)
class WeibullLoss(ExponentialLoss):
    """The exponential loss with ``time ** shape`` as the baseline. All rows share the shape."""

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        location, shape = torch.from_numpy(fit_marginal(DISTRIBUTIONS["weibull"], outcomes, weight))[:, None]
        return Start(-location * log_shape(shape).exp(), shape / _SHAPE_GAIN)

    def baseline(self, shared: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        shape = shared_log_shape(shared)
        log_cumulative = shape.exp() * batch.log_time
        return log_cumulative.exp(), shape + log_cumulative - batch.log_time


@dataclass(kw_only=True, repr=False, eq=False)
class WeibullNet(NetworkModel):
    """A proportional-hazards network whose hazard may rise or fall with time.

    ``S(t | x) = exp(-t ** shape * exp(g(x)))``, with an MLP for g and one shape for all. Risk is g.

    Args:
        ranking_weight: As in `ExponentialNet`. By default the loss is the likelihood alone.

    See `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import WeibullNet
        >>> cohort = simulate(200, "weibull")  # whose hazard rises with time
        >>> WeibullNet(hidden=(16,), epochs=3).fit(cohort.X, cohort.y).shape_ > 1
        True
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

    def _link(self, network: Network, state: State) -> Proportional:
        return Proportional(NetworkScore(network), WeibullBaseline(time_scale(state), _shape(state)))


def _shape(state: State) -> float:
    return shared_log_shape(tensor(state["shared"])).exp().item()
