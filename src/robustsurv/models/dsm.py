"""Deep Survival Machines (Nagpal, Li and Dubrawski, 2021): a mixture of Weibull or log-normal distributions.

The network's outputs are K gates, K locations and K shapes, in that order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.mixtures import log_mixture, lowest_log_mixture, mixture_risk_bounds, ranking_times
from robustsurv.bounds.network import Network
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.mixture import MixtureModel
from robustsurv.models.network import time_scale
from robustsurv.models.options import check_choice, check_number
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.mixture import Mixture
from robustsurv.survival.batch import Batch
from robustsurv.training.distributions import DISTRIBUTIONS, Distribution, fit_marginal, log_shape, residual
from robustsurv.training.objective import Objective, Start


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


@dataclass(kw_only=True, repr=False, eq=False)
class DeepSurvivalMachines(MixtureModel):
    """A mixture of Weibull or log-normal distributions (Nagpal, Li and Dubrawski, 2021).

    One MLP gives the gates and each component's shape and scale, as offsets from a fit without
    covariates. Risk is minus the restricted mean survival time.

    A *gate* is a patient's probability of belonging to a component. The restricted mean is taken as a share
    of the time by which 90% of the training events have happened. Shapes stay between 0.08 and 12, so that no
    component collapses onto a tied time.

    Args:
        distribution: The components' family: ``"weibull"`` or ``"lognormal"``.
        loss: ``"likelihood"``, or its ``"lower_bound"`` by Jensen's inequality.
        discount: The weight of a censored row beside an event's. Below 1 it biases survival downwards.

    See `MixtureModel` and `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepSurvivalMachines
        >>> cohort = simulate(200, "mixture")
        >>> model = DeepSurvivalMachines(components=2, distribution="lognormal", epochs=3)
        >>> model.fit(cohort.X, cohort.y).predict_survival(cohort.X, [0.5, 1]).shape
        (200, 2)
    """

    hidden: Sequence[int] = (200,)
    weight_decay: float = 0.5
    distribution: Literal["weibull", "lognormal"] = "weibull"
    loss: Literal["likelihood", "lower_bound"] = "likelihood"
    discount: float = 1.0

    def check_options(self) -> None:
        super().check_options()
        check_choice(self, "distribution", DISTRIBUTIONS)
        check_choice(self, "loss", ("likelihood", "lower_bound"))
        check_number(self, "discount", most=1)

    def _objective(self) -> SurvivalMachinesLoss:
        distribution = DISTRIBUTIONS[self.distribution]
        return SurvivalMachinesLoss(distribution, self.components, self.loss == "lower_bound", self.discount)

    def _link(self, network: Network, state: State) -> SurvivalMachines:
        distribution = DISTRIBUTIONS[self.distribution]
        return SurvivalMachines(
            network, self.components, float(state["horizon"]), distribution, time_scale(state)
        )
