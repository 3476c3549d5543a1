"""Weibull and log-normal distributions, written in ``z = shape * (log t - location)``."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Distribution:
    """The log-survival and the log-density of z. The density's one peak is at z = 0."""

    log_survival: Callable[[Tensor], Tensor]
    log_density: Callable[[Tensor], Tensor]

    def log_likelihood(self, z: Tensor, log_shape: Tensor, log_time: Tensor, event: Tensor) -> Tensor:
        """The log-density of the time for an event, and its log-survival otherwise."""
        return torch.lerp(self.log_survival(z), self.log_density(z) + log_shape - log_time, event)


def _weibull_log_survival(z: Tensor) -> Tensor:
    # Past z = 30 survival is exp(-1e13). Going on as a line keeps float32 finite and the gradient alive.
    return -z.clamp(max=30).exp() * (1 + (z - 30).relu())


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
