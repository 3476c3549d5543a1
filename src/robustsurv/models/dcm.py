"""Deep Cox Mixtures (Nagpal et al., 2021), fitted by expectation-maximisation.

The network's outputs are K gates, then K log-hazards. The shared parameters are the K `Baselines`: Breslow's,
with their steps spread over pieces of time, so that they have a density.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.mixtures import log_mixture, lowest_log_mixture, mixture_risk_bounds, ranking_times
from robustsurv.bounds.network import Network
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.mixture import MixtureModel
from robustsurv.models.network import ShrunkNetwork, time_scale
from robustsurv.models.options import check_number
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.mixture import Mixture
from robustsurv.survival.batch import Batch
from robustsurv.training.distributions import DISTRIBUTIONS
from robustsurv.training.objective import Objective, Start

PIECES = 24
_LEAST_EVENTS_PER_PIECE = 8
# Each piece of each baseline gets this share of an event at the baseline's mean level, so none is ever 0.
_PRIOR_EVENTS = 0.5
# ``-exp(z)`` for the log cumulative hazard z, kept finite where that would overflow.
log_survival = DISTRIBUTIONS["weibull"].log_survival
EM_STEPS_PER_EPOCH = 2


class Baselines(NamedTuple):
    """Several baseline hazards that are constant on the same pieces of time. The last piece never ends.

    Attributes:
        starts: Shape (stack, pieces), rising from 0. Unused pieces come first, and have no length.
        log_rates: Shape (stack, pieces, baselines).
    """

    starts: Tensor
    log_rates: Tensor

    @classmethod
    def initial(cls, outcomes: Outcomes, weight: Array, count: int) -> "Baselines":
        """A stack of one: `count` copies of the pooled hazard, on pieces with equal shares of events."""
        times, weights = outcomes.time[outcomes.event], weight[outcomes.event]
        pieces = int(np.clip(len(times) // _LEAST_EVENTS_PER_PIECE, 1, PIECES))
        cuts = np.quantile(times, np.arange(1, pieces) / pieces, weights=weights, method="inverted_cdf")
        cuts = np.unique(cuts[cuts < times.max()])
        starts = torch.from_numpy(np.pad(cuts, (PIECES - len(cuts), 0)))[None]
        rows = Batch(*(torch.from_numpy(c * 1.0)[None] for c in (outcomes.time, outcomes.event, weight)))
        flat = cls(starts, starts.new_zeros(1, PIECES, count))
        ones = starts.new_ones(1, len(outcomes), count)
        return flat.refitted(rows, ones, ones, smoothing=0)

    @classmethod
    def of(cls, shared: Tensor) -> "Baselines":
        """Read a network's shared parameters, as constants: `refitted` trains them, not gradients."""
        table = shared.detach().unflatten(1, (PIECES, -1))
        return cls(table[..., 0].contiguous(), table[..., 1:])

    def flat(self) -> Tensor:
        """The shared parameters that `of` reads, shape (stack, n)."""
        return torch.cat([self.starts[..., None], self.log_rates], -1).flatten(1)

    def exposure(self, time: Tensor) -> Tensor:
        """How much of each time, shape (stack, rows), lies in each piece: (stack, rows, pieces)."""
        lengths = pad(self.starts.diff(), (0, 1), value=torch.inf)
        return torch.minimum((time[..., None] - self.starts[:, None]).relu(), lengths[:, None])

    def piece(self, time: Tensor) -> Tensor:
        """The piece that each positive time falls in. A piece holds its end."""
        return torch.searchsorted(self.starts, time.contiguous()) - 1

    def log_cumulative(self, time: Tensor) -> Tensor:
        """``log H0``, shape (stack, rows, baselines)."""
        return torch.bmm(self.exposure(time), self.log_rates.exp()).log()

    def log_hazard(self, time: Tensor) -> Tensor:
        """``log h0``, shape (stack, rows, baselines)."""
        return self.log_rates.take_along_dim(self.piece(time)[..., None], dim=1)

    def refitted(self, rows: Batch, share: Tensor, hazard: Tensor, smoothing: float) -> "Baselines":
        """The M step: events over time at risk, in each piece.

        Args:
            share: How far each row belongs to each baseline, shape (stack, rows, baselines).
            hazard: Its relative hazard there, in the same shape.
            smoothing: The width, in pieces, of a Gaussian kernel. What is smoothed is each baseline's
                ratio to the pooled hazard, so a sharp change that all of them share survives.
        """
        position = torch.arange(PIECES, device=share.device)
        weight = rows.weight[..., None] * share
        inside = (self.piece(rows.time)[..., None] == position) * rows.event[..., None]
        events, at_risk = inside.mT @ weight, self.exposure(rows.time).mT @ (weight * hazard)
        pooled = (events.sum(2, True) + 1e-12) / (at_risk.sum(2, True) + 1e-12)
        expected = pooled * at_risk
        level = (events.sum(1, True) + _PRIOR_EVENTS) / (expected.sum(1, True) + _PRIOR_EVENTS)
        kernel = torch.exp(-(((position[:, None] - position) / max(smoothing, 1e-3)) ** 2) / 2).to(events)
        ratio = (kernel @ events + _PRIOR_EVENTS) / (kernel @ expected + _PRIOR_EVENTS / level)
        return Baselines(self.starts, (pooled * ratio).log())


def cox_log_likelihood(log_hazard: Tensor, baselines: Baselines, batch: Batch) -> Tensor:
    """Each row's log-likelihood in each component. It and `log_hazard` are (stack, rows, components)."""
    survival = log_survival(log_hazard + baselines.log_cumulative(batch.time))
    return survival + batch.event[..., None] * (log_hazard + baselines.log_hazard(batch.time))


@dataclass(frozen=True)
class CoxMixturesLoss(Objective):
    """Minus the mixture's log-likelihood.

    Its gradient is that of EM's expected loss under the present posterior, so each batch is an E step and
    a partial M step for the network. `refresh` is the M step for the baselines.
    """

    components: int
    smoothing: float

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        """Components from low to high hazard, since EM cannot part equal ones."""
        starts, log_rates = Baselines.initial(outcomes, weight, self.components)
        spread = (torch.arange(self.components) - (self.components - 1) / 2) * 3 / self.components
        return Start(torch.zeros(2 * self.components), Baselines(starts, log_rates + spread).flat()[0])

    def refresh(self, output: Callable[[], Tensor], shared: Tensor, rows: Batch) -> None:
        gates, log_hazard = output().double().chunk(2, dim=-1)
        rows = Batch(rows.time.double(), rows.event.double(), rows.weight.double())
        baselines, hazard = Baselines.of(shared.double()), log_hazard.clamp(-30, 30).exp()
        for _ in range(EM_STEPS_PER_EPOCH):
            posterior = (gates + cox_log_likelihood(log_hazard, baselines, rows)).softmax(-1)
            baselines = baselines.refitted(rows, posterior, hazard, self.smoothing)
        shared.copy_(baselines.flat())

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        gates, log_hazard = output.chunk(2, dim=-1)
        each = cox_log_likelihood(log_hazard, Baselines.of(shared), batch)
        return -(batch.weight * log_mixture(gates, each)).sum(1)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        gates, log_hazard = map(Interval, output.lower.chunk(2, dim=-1), output.upper.chunk(2, dim=-1))
        # A component's log-likelihood is concave in its log-hazard, so it is least at an end.
        each = torch.minimum(*(cox_log_likelihood(end, Baselines.of(shared), batch) for end in log_hazard))
        return -(batch.weight * lowest_log_mixture(gates, each)).sum(1)

    def risk_bounds(self, output: Interval, shared: Tensor, batch: Batch) -> Interval:
        gates, log_hazard = map(Interval, output.lower.chunk(2, dim=-1), output.upper.chunk(2, dim=-1))
        baselines = Baselines.of(shared).log_cumulative(ranking_times(batch))[:, None]
        highest, lowest = (log_survival(end[:, :, None] + baselines) for end in log_hazard)
        return mixture_risk_bounds(gates, Interval(lowest, highest))


@dataclass(frozen=True)
class CoxMixtures(Mixture):
    """Component k has the cumulative hazard ``H0_k(t) exp(g_k(x))``."""

    baselines: Baselines
    scale: TimeScale

    has_density = True

    def log_survival(self, output: Tensor, times: Tensor) -> Tensor:
        return log_survival(output[:, None] + self.baselines.log_cumulative(times[None] / self.scale.unit))

    def log_survival_bounds(self, output: Interval, times: Tensor) -> Interval:
        return Interval(self.log_survival(output.upper, times), self.log_survival(output.lower, times))

    def smallest_rise(self, output: Interval, edges: Tensor) -> Tensor:
        return -self.log_survival(output.lower, edges).diff(dim=1)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        gates, output = self.outputs(x)
        time = time.where(time > 0, self.scale.earliest) / self.scale.unit
        rows = Batch(time[None], event[None], torch.ones_like(time)[None])
        each = cox_log_likelihood(output[None], self.baselines, rows)[0]
        return event * math.log(self.scale.unit) - log_mixture(gates, each)


@dataclass(kw_only=True, repr=False, eq=False)
class DeepCoxMixtures(ShrunkNetwork, MixtureModel):
    """A mixture of Cox models, each with a baseline of its own (Nagpal et al., 2021), fitted by EM.

    One MLP gives the gates and each component's log-hazard. Risk is minus the restricted mean survival time.

    Survival is the sum over components k of ``gate_k exp(-H0_k(t) exp(g_k(x)))``. In expectation-maximisation
    (EM), each batch takes a gradient step under the present posterior, and each epoch refits the baselines. A
    baseline hazard is constant on up to 24 pieces of time with equal shares of the events, about eight or
    more each. After the last event, each component keeps the hazard of its last piece.

    Args:
        smoothing: The width, in pieces, of the kernel that smooths each baseline's ratio to the pooled
            hazard.

    See `MixtureModel`, `ShrunkNetwork` and `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepCoxMixtures
        >>> cohort = simulate(200, "mixture")
        >>> model = DeepCoxMixtures(components=2, epochs=3).fit(cohort.X, cohort.y)
        >>> model.predict_survival(cohort.X, [0.5, 1]).shape
        (200, 2)
    """

    shrinkage: float = 2.0
    smoothing: float = 2.0

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "smoothing")

    def _objective(self) -> CoxMixturesLoss:
        return CoxMixturesLoss(self.components, self.smoothing)

    def _link(self, network: Network, state: State) -> CoxMixtures:
        return CoxMixtures(
            network, self.components, float(state["horizon"]), Baselines.of(network.shared), time_scale(state)
        )
