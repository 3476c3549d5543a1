"""A fitted mixture of Weibull or log-normal distributions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.data.timescale import TimeScale
from robustsurv.models.dsm.loss import residual_bounds
from robustsurv.networks.distributions import Distribution, log_shape, residual
from robustsurv.networks.gates import log_mixture
from robustsurv.networks.interval import Interval
from robustsurv.predictors.mixture import Mixture


@dataclass(frozen=True)
class SurvivalMachines(Mixture):
    distribution: Distribution
    scale: TimeScale

    has_density = True

    def log_survival(self, output: Tensor, times: Tensor) -> Tensor:
        location, shape = output[:, None].chunk(2, dim=-1)
        return self.distribution.log_survival(residual(location, shape, self._log_time(times)))

    def log_survival_bounds(self, output: Interval, times: Tensor) -> Interval:
        z = residual_bounds(*_parameters(output), self._log_time(times))
        return Interval(self.distribution.log_survival(z.upper), self.distribution.log_survival(z.lower))

    def smallest_rise(self, output: Interval, edges: Tensor) -> Tensor:
        """In z, both distributions' hazards rise. So the least rise ends lowest and is the shortest."""
        location, shape = _parameters(output)
        log_time = self._log_time(edges)
        end = residual_bounds(location, shape, log_time[1:]).lower
        start = end - log_shape(shape.lower).exp() * log_time.diff(dim=0)
        return self.distribution.log_survival(start) - self.distribution.log_survival(end)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        gates, output = self.outputs(x)
        location, shape = output.chunk(2, dim=-1)
        time = time.where(time > 0, self.scale.earliest)
        z = residual(location, shape, self._log_time(time))
        each = self.distribution.log_likelihood(z, log_shape(shape), time.log()[:, None], event[:, None])
        return -log_mixture(gates, each)

    def _log_time(self, times: Tensor) -> Tensor:
        # Time 0 stays finite, so that its gradient is 0 rather than NaN.
        return torch.log(times / self.scale.unit).clamp(min=-1e8)[:, None]


def _parameters(output: Interval) -> tuple[Interval, Interval]:
    location, shape = map(Interval, output.lower[:, None].chunk(2, -1), output.upper[:, None].chunk(2, -1))
    return location, shape
