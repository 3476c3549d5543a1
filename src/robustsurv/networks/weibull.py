"""The loss of a proportional-hazards network over a Weibull baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.networks.batch import Batch
from robustsurv.networks.distributions import DISTRIBUTIONS
from robustsurv.networks.objective import Start
from robustsurv.networks.parametric import ExponentialLoss
from robustsurv.networks.survival_machines import fit_marginal, log_shape
from robustsurv.outcomes import Array, Outcomes

# Adam moves a parameter by about the learning rate a step. An output has hundreds of parameters and the
# shape has one, so without this it would still be on its way when the network starts to overfit.
_SHAPE_GAIN = 8.0


def shared_log_shape(shared: Tensor) -> Tensor:
    """The log of the Weibull shape, from the one shared parameter."""
    return log_shape(_SHAPE_GAIN * shared)


@dataclass(frozen=True)
class WeibullLoss(ExponentialLoss):
    """The exponential loss on the clock ``time ** shape``. All rows share the shape."""

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        location, shape = torch.from_numpy(fit_marginal(DISTRIBUTIONS["weibull"], outcomes, weight))[:, None]
        return Start(-location * log_shape(shape).exp(), shape / _SHAPE_GAIN)

    def clock(self, shared: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        shape = shared_log_shape(shared)
        log_clock = shape.exp() * batch.log_time
        return log_clock.exp(), shape + log_clock - batch.log_time
