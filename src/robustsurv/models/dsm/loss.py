"""The loss of Deep Survival Machines (Nagpal, Li and Dubrawski, 2021).

The network's outputs are K gates, K locations and K shapes, in that order.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.networks.batch import Batch
from robustsurv.networks.distributions import Distribution, fit_marginal, log_shape, residual
from robustsurv.networks.gates import log_mixture, lowest_log_mixture, mixture_risk_bounds, ranking_times
from robustsurv.networks.interval import Interval
from robustsurv.networks.objective import Objective, Start
from robustsurv.outcomes import Array, Outcomes


def residual_bounds(location: Interval, shape: Interval, log_time: Tensor) -> Interval:
    shapes = Interval(log_shape(shape.lower).exp(), log_shape(shape.upper).exp())
    return shapes.times(Interval(log_time - location.upper, log_time - location.lower))


@dataclass(frozen=True)
class SurvivalMachinesLoss(Objective):
    """Minus the mixture's log-likelihood, or (`lower_bound`) minus Jensen's lower bound of it.

    Censored rows count `discount` times as much as events.
    """

    distribution: Distribution
    components: int
    lower_bound: bool
    discount: float

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        """Components spread around the one distribution that fits best without covariates."""
        location, shape = fit_marginal(self.distribution, outcomes, weight)
        spread = (torch.arange(self.components) - (self.components - 1) / 2) * 2 / self.components
        spread = spread / log_shape(torch.tensor(shape)).exp()
        return Start(torch.cat([0 * spread, location + spread, shape + 0 * spread]), torch.zeros(0))

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        gates, location, shape = output.chunk(3, dim=-1)
        each = self._each(residual(location, shape, batch.log_time[..., None]), shape, batch)
        rows = (gates.softmax(-1) * each).sum(-1) if self.lower_bound else log_mixture(gates, each)
        return self._total(rows, batch)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        gates, location, shape = map(Interval, output.lower.chunk(3, dim=-1), output.upper.chunk(3, dim=-1))
        z = residual_bounds(location, shape, batch.log_time[..., None])
        # Survival falls with z and the density has one peak, so both are least at an end.
        each = torch.minimum(self._each(z.lower, shape.lower, batch), self._each(z.upper, shape.lower, batch))
        rows = each.amin(-1) if self.lower_bound else lowest_log_mixture(gates, each)
        return self._total(rows, batch)

    def risk_bounds(self, output: Interval, shared: Tensor, batch: Batch) -> Interval:
        lower, upper = (end[:, :, None].chunk(3, dim=-1) for end in output)
        gates, location, shape = map(Interval, lower, upper)
        z = residual_bounds(location, shape, ranking_times(batch).log()[:, None, :, None])
        curves = Interval(self.distribution.log_survival(z.upper), self.distribution.log_survival(z.lower))
        return mixture_risk_bounds(Interval(gates.lower[:, :, 0], gates.upper[:, :, 0]), curves)

    def _each(self, z: Tensor, shape: Tensor, batch: Batch) -> Tensor:
        return self.distribution.log_likelihood(
            z, log_shape(shape), batch.log_time[..., None], batch.event[..., None]
        )

    def _total(self, rows: Tensor, batch: Batch) -> Tensor:
        return -(batch.weight * (self.discount + (1 - self.discount) * batch.event) * rows).sum(1)
