"""The SAWAR loss of a parametric proportional-hazards network: likelihood plus a ranking term."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.networks.objective import Objective

# Survival below exp(-40) is zero to the loss, and smaller numbers only slow the processor down.
_LARGEST_HAZARD = 40.0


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
    return (own.exp() * _LaterRows.apply(clock, later.exp(), pairs.weight)).sum(1)


class _LaterRows(torch.autograd.Function):
    """``sum_j weight[i, j] * exp(-exp(-clock[i] * hazard[j]))``.

    Autograd would keep six arrays of the size of `weight` and pass over each twice. This keeps one.
    """

    @staticmethod
    def forward(context: Any, clock: Tensor, hazard: Tensor, weight: Tensor) -> Tensor:
        survival = (-clock[:, :, None] * hazard[:, None, :]).clamp_(min=-_LARGEST_HAZARD).exp_()
        terms = survival.neg().exp_().mul_(weight)
        context.save_for_backward(clock, hazard, survival.mul_(terms))
        return terms.sum(2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:  # type: ignore[override]
        clock, hazard, slope = context.saved_tensors
        by_clock = gradient * (slope * hazard[:, None, :]).sum(2) if context.needs_input_grad[0] else None
        return by_clock, (slope * (gradient * clock)[:, :, None]).sum(1), None


@dataclass(frozen=True)
class ExponentialLoss(Objective):
    """The network's one output is a constant log-hazard. The ranking term has the weight 1 / batch size."""

    ranking_weight: float = 1.0

    def clock(self, shared: Tensor, batch: Batch) -> tuple[Tensor, Tensor | float]:
        """The baseline's cumulative hazard, and its log-hazard, at each row's time."""
        return batch.time, 0.0

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        g = output.squeeze(-1)
        clock, baseline = self.clock(shared, batch)
        return self._total(nll(g, clock, batch.event), Interval(g, g), clock, baseline, batch)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        g = Interval(output.lower.squeeze(-1), output.upper.squeeze(-1))
        clock, baseline = self.clock(shared, batch)
        return self._total(worst_nll(g, clock, batch.event), g, clock, baseline, batch)

    def _total(
        self, rows: Tensor, g: Interval, clock: Tensor, baseline: Tensor | float, batch: Batch
    ) -> Tensor:
        total = (batch.weight * (rows - batch.event * baseline)).sum(1)
        if self.ranking_weight == 0:
            return total
        return total + self.ranking_weight / batch.time.shape[1] * ranking(g.lower, g.upper, clock, batch)
