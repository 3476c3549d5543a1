"""Weibull and log-normal distributions, written in ``z = shape * (log t - location)``."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from robustsurv.outcomes import Array, Outcomes

# On tied times an unbounded shape would let one component collapse to a spike of infinite density.
_LARGEST_LOG_SHAPE = 2.5


@dataclass(frozen=True)
class Distribution:
    """The log-survival and the log-density of z. The density's one peak is at z = 0."""

    log_survival: Callable[[Tensor], Tensor]
    log_density: Callable[[Tensor], Tensor]

    def log_likelihood(self, z: Tensor, log_shape: Tensor, log_time: Tensor, event: Tensor) -> Tensor:
        """The log-density of the time for an event, and its log-survival otherwise."""
        return torch.lerp(self.log_survival(z), self.log_density(z) + log_shape - log_time, event)


def _weibull_log_survival(z: Tensor) -> Tensor:
    if z.is_cpu and (not z.numel() or z.detach().amax() <= 30):  # a GPU would wait for the answer
        return -z.exp()
    # Past z = 30 survival is exp(-1e13). Going on as a line keeps float32 finite and the gradient alive.
    return z.clamp(max=30).exp() * (29 - z).clamp(max=-1)


def _weibull_log_density(z: Tensor) -> Tensor:
    return z + _weibull_log_survival(z)


def _normal_log_survival(z: Tensor) -> Tensor:
    return torch.special.log_ndtr(-z)


def _normal_log_density(z: Tensor) -> Tensor:
    return -(z * z + math.log(2 * math.pi)) / 2


DISTRIBUTIONS = {
    "weibull": Distribution(_weibull_log_survival, _weibull_log_density),
    "lognormal": Distribution(_normal_log_survival, _normal_log_density),
}


def log_shape(output: Tensor) -> Tensor:
    return _LARGEST_LOG_SHAPE * torch.tanh(output / _LARGEST_LOG_SHAPE)


def residual(location: Tensor, shape: Tensor, log_time: Tensor) -> Tensor:
    """``z``, from the network's raw location and shape outputs."""
    return log_shape(shape).exp() * (log_time - location)


def fit_marginal(distribution: Distribution, outcomes: Outcomes, weight: Array) -> Array:
    """The raw location and shape of the one distribution that fits best without covariates."""
    log_time, event = torch.from_numpy(np.log(outcomes.time)), torch.from_numpy(outcomes.event * 1.0)

    def marginal(values: Array) -> tuple[float, Array]:
        parameters = torch.tensor(values, requires_grad=True)
        location, shape = parameters
        z = residual(location, shape, log_time)
        rows = distribution.log_likelihood(z, log_shape(shape), log_time, event)
        loss = -(torch.from_numpy(weight) * rows).mean()
        return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()

    return minimize(marginal, np.zeros(2), jac=True, bounds=[(-20, 20), (-4, 4)]).x
