"""The loss of Deep Cox Mixtures (Nagpal et al., 2021), and its fit by expectation-maximisation.

The network's outputs are K gates, then K log-hazards. The shared parameters are the K `Baselines`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.models.dcm.baselines import Baselines
from robustsurv.networks.batch import Batch
from robustsurv.networks.distributions import DISTRIBUTIONS
from robustsurv.networks.gates import log_mixture, lowest_log_mixture, mixture_risk_bounds, ranking_times
from robustsurv.networks.interval import Interval
from robustsurv.networks.objective import Objective, Start
from robustsurv.outcomes import Array, Outcomes

# ``-exp(z)`` for the log cumulative hazard z, kept finite where that would overflow.
log_survival = DISTRIBUTIONS["weibull"].log_survival

EM_STEPS_PER_EPOCH = 2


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
