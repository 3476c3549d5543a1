"""The SAWAR loss together with its gradient, written out. `parametric` holds the definition.

Autograd would record some forty small operations, and pass a dozen times over the array of pairs.
"""

import math
from typing import Any

import torch
from torch import Tensor

from robustsurv.networks.batch import Batch

# The pairs take powers of two, which cost half as much as those of e.
_LOG2_E = math.log2(math.e)
# Survival below exp(-40) is zero to the loss, and smaller numbers only slow the processor down.
_LEAST_EXPONENT = -40 * _LOG2_E


class ClosedForm:
    """The loss of one batch as a function of log-hazards. Nothing here is for autograd to follow.

    `clock` is the baseline's cumulative hazard at each row's time, shape (stack, rows).
    """

    def __init__(self, clock: Tensor, batch: Batch, ranking_weight: float) -> None:
        self.batch, self.exposure = batch, clock * batch.weight
        self.pair_weight = ranking_weight / clock.shape[1]
        if self.pair_weight:
            self.earlier = batch.pairs.earlier
            # log2 S(t_i | x) is this times the hazard at x.
            self.decay = clock.gather(1, self.earlier).mul_(-_LOG2_E)
            self.decay_column = self.decay.unsqueeze(2)

    def gradient(self, output: Tensor) -> Tensor:
        """Of the loss at `output`, shape (stack, rows, 1), without the loss itself."""
        hazard = output.squeeze(2).exp()
        slope = (self.exposure * hazard).sub_(self.batch.event_weight)
        if self.pair_weight:
            self._ranking(hazard, hazard, (slope, slope), None)
        return slope.unsqueeze(2)

    def evaluate(
        self, ends: list[Tensor], differentiate: bool, by_clock: bool
    ) -> tuple[Tensor, list[Tensor], Tensor | None]:
        """The loss at one log-hazard, or its worst between two; its gradient by each; and by the clock."""
        events = self.batch.event_weight
        hazards = [end.exp() for end in ends]
        expected = [self.exposure * hazard for hazard in hazards]
        rows = [term.addcmul(events, end, value=-1) for term, end in zip(expected, ends, strict=True)]
        total = (rows[0] if len(ends) == 1 else torch.maximum(*rows)).sum(1)
        slopes, clock_slope = [term.sub_(events) for term in expected] if differentiate else [], None
        if slopes and len(ends) == 2:
            upper_is_worse = (rows[1] - rows[0]).sign_().lerp_(torch.ones_like(events), 0.5)
            slopes[0].addcmul_(slopes[0], upper_is_worse, value=-1)
            slopes[1].mul_(upper_is_worse)
        if by_clock:
            worst = hazards[0] if len(ends) == 1 else torch.lerp(hazards[0], hazards[1], upper_is_worse)
            clock_slope = worst * self.batch.weight
        if self.pair_weight:
            targets = (slopes[0], slopes[-1]) if slopes else None
            terms = self._ranking(hazards[0], hazards[-1], targets, clock_slope)
            total.add_(terms.sum(1), alpha=self.pair_weight)
        return total, slopes, clock_slope

    def _ranking(
        self, earlier: Tensor, later: Tensor, slopes: tuple[Tensor, Tensor] | None, clock_slope: Tensor | None
    ) -> Tensor:
        """Each event's sum over its pairs, given the rows' hazards as the earlier and as the later one.

        The weighted gradients by both log-hazards are added to `slopes`, and by the clock to `clock_slope`.
        """
        hazard = earlier.gather(1, self.earlier)
        exponent = self.decay * hazard
        own = exponent.exp2()
        other = (self.decay_column * later.unsqueeze(1)).clamp_(min=_LEAST_EXPONENT).exp2_()
        terms = torch.sub((own * _LOG2_E).unsqueeze(2), other, alpha=_LOG2_E).exp2_()
        sums = terms.mul_(self.batch.pairs.weight).sum(2)
        if slopes is None:
            return sums
        own, other, scale = own.mul_(sums), other.mul_(terms), self.pair_weight / _LOG2_E
        if clock_slope is not None:
            by_clock = (other * later.unsqueeze(1)).sum(2).addcmul_(own, hazard, value=-1)
            clock_slope.scatter_add_(1, self.earlier, by_clock.mul_(self.pair_weight))
        slopes[0].scatter_add_(1, self.earlier, own.mul_(exponent).mul_(scale))
        slopes[1].addcmul_(torch.bmm(self.decay_column.mT, other).squeeze(1), later, value=-scale)
        return sums


def closed_form_loss(clock: Tensor, batch: Batch, ranking_weight: float, *ends: Tensor) -> Tensor:
    """The loss at one output, or its largest value between a lower and an upper one. Autograd follows it."""
    if torch.is_grad_enabled():
        return _Loss.apply(clock, batch, ranking_weight, *ends)
    return ClosedForm(clock, batch, ranking_weight).evaluate([end.squeeze(2) for end in ends], False, False)[
        0
    ]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, clock: Tensor, batch: Batch, ranking_weight: float, *ends: Tensor) -> Tensor:
        total, context.slopes, context.clock_slope = ClosedForm(clock, batch, ranking_weight).evaluate(
            [end.squeeze(2) for end in ends], True, context.needs_input_grad[0]
        )
        return total

    @staticmethod
    def backward(context: Any, by_total: Tensor) -> tuple[Tensor | None, ...]:
        by_total = by_total.unsqueeze(1)
        by_clock = None if context.clock_slope is None else context.clock_slope * by_total
        return by_clock, None, None, *((slope * by_total).unsqueeze(2) for slope in context.slopes)
