"""The SAWAR loss of a parametric proportional-hazards network: likelihood plus a ranking term.

`nll`, `worst_nll` and `ranking` define it. Training computes the same with `closed_form`, which is faster.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.networks.batch import Batch
from robustsurv.networks.closed_form import SawarForm, closed_form_loss
from robustsurv.networks.interval import Interval
from robustsurv.networks.objective import Objective


def nll(log_hazard: Tensor, clock: Tensor, event: Tensor) -> Tensor:
    """``clock * exp(g) - event * g``. For the exponential distribution, `clock` is the time."""
    return clock * log_hazard.exp() - event * log_hazard


def worst_nll(log_hazard: Interval, clock: Tensor, event: Tensor) -> Tensor:
    """The largest `nll` over the interval. It is convex in ``g``, so its maximum lies at an end."""
    return torch.maximum(nll(log_hazard.lower, clock, event), nll(log_hazard.upper, clock, event))


def ranking(earlier: Tensor, later: Tensor, clock: Tensor, batch: Batch) -> Tensor:
    """The sum over comparable pairs (i, j) of ``exp(S(t_i | x_i) - S(t_i | x_j))``, shape (stack,).

    `earlier` and `later` are each row's log-hazard as i and as j. The sum falls with the first and
    rises with the second, so the lower and the upper bounds give its worst case.
    """
    pairs = batch.pairs
    clock = clock.gather(1, pairs.earlier)
    own = torch.exp(-clock * earlier.gather(1, pairs.earlier).exp())
    other = torch.exp(-clock[:, :, None] * later.exp()[:, None])
    return (pairs.weight * torch.exp(own[:, :, None] - other)).sum((1, 2))


@dataclass(frozen=True)
class ExponentialLoss(Objective):
    """The network's one output is a constant log-hazard. The ranking term has the weight 1 / batch size."""

    ranking_weight: float = 1.0

    has_clock = True

    def clock(self, shared: Tensor, batch: Batch) -> tuple[Tensor, Tensor | float]:
        return batch.time, 0.0

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        return self._total(shared, batch, output)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        return self._total(shared, batch, *output)

    def closed_form(self, shared: Tensor, batch: Batch) -> SawarForm | None:
        if not self._has_losses_of(ExponentialLoss):
            return None
        return SawarForm(self.clock(shared, batch)[0], batch, self.ranking_weight)

    def _total(self, shared: Tensor, batch: Batch, *ends: Tensor) -> Tensor:
        clock, baseline = self.clock(shared, batch)
        total = closed_form_loss(clock, batch, self.ranking_weight, *ends)
        return total - (batch.event_weight * baseline).sum(1) if isinstance(baseline, Tensor) else total
