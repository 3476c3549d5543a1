"""The SAWAR loss of a parametric proportional-hazards network: likelihood plus a ranking term.

`nll`, `worst_nll` and `ranking` define it. Training computes the same with `SawarForm`, whose gradient is
written out: autograd would record some forty small operations, and pass a dozen times over the pairs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.survival.batch import Batch
from robustsurv.training.objective import ClosedForm, Objective

# The pairs take powers of two, which cost half as much as those of e.
_LOG2_E = math.log2(math.e)
# Survival below exp(-40) is zero to the loss, and smaller numbers only slow the processor down.
_LEAST_EXPONENT = -40 * _LOG2_E
# A chord over a narrower interval of log-hazards would have a slope made of rounding.
NARROWEST_CHORD = 1e-6


def nll(log_hazard: Tensor, cumulative: Tensor, event: Tensor) -> Tensor:
    """``cumulative * exp(g) - event * g``. For the exponential distribution, `cumulative` is the time."""
    return cumulative * log_hazard.exp() - event * log_hazard


def worst_nll(log_hazard: Interval, cumulative: Tensor, event: Tensor) -> Tensor:
    """The largest `nll` over the interval. It is convex in ``g``, so its maximum lies at an end."""
    return torch.maximum(nll(log_hazard.lower, cumulative, event), nll(log_hazard.upper, cumulative, event))


def ranking(earlier: Tensor, later: Tensor, cumulative: Tensor, batch: Batch) -> Tensor:
    """The sum over comparable pairs (i, j) of ``exp(S(t_i | x_i) - S(t_i | x_j))``, shape (stack,).

    `earlier` and `later` are each row's log-hazard as i and as j. The sum falls with the first and
    rises with the second, so the lower and the upper bounds give its worst case.
    """
    pairs = batch.pairs
    cumulative = cumulative.gather(1, pairs.earlier)
    own = torch.exp(-cumulative * earlier.gather(1, pairs.earlier).exp())
    other = torch.exp(-cumulative[:, :, None] * later.exp()[:, None])
    return (pairs.weight * torch.exp(own[:, :, None] - other)).sum((1, 2))


class SawarForm(ClosedForm):
    """`cumulative` is the baseline's cumulative hazard at each row's time, shape (stack, rows)."""

    def __init__(self, cumulative: Tensor, batch: Batch, ranking_weight: float) -> None:
        self.batch, self.exposure = batch, (cumulative * batch.weight).unsqueeze(1)
        self.events = batch.event_weight.unsqueeze(1)
        self.pair_weight = ranking_weight / cumulative.shape[1]
        if self.pair_weight:
            self.pairs, self.earlier = batch.pairs.weight, batch.pairs.earlier.unsqueeze(1)
            # log2 S(t_i | x) is this times the hazard at x.
            self.decay = cumulative.unsqueeze(1).gather(2, self.earlier).mul_(-_LOG2_E)
            # A Python number would be made a tensor at each use.
            self.log2_e, self.scale = (
                cumulative.new_full((), n) for n in (_LOG2_E, self.pair_weight / _LOG2_E)
            )
            self.decay_column = self.decay.mT

    def gradient(self, output: Tensor) -> Tensor:
        hazard = output.exp()
        slope = (self.exposure * hazard).sub_(self.events)
        if self.pair_weight:
            self._ranking(hazard, hazard, [slope], None)
        return slope

    def evaluate(
        self, ends: Sequence[Tensor], differentiate: bool, by_cumulative: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The gradient by `cumulative` is written to `by_cumulative`, if that is given."""
        hazards = [end.exp() for end in ends]
        rows, slopes = self._likelihood(ends, hazards, differentiate)
        if slopes and len(ends) == 2:
            # A half where they tie, as autograd shares out the gradient of a maximum.
            upper_is_worse = (rows[1] - rows[0]).sign_().lerp_(torch.ones_like(self.events), 0.5)
            slopes[0].addcmul_(slopes[0], upper_is_worse, value=-1)
            slopes[1].mul_(upper_is_worse)
        if by_cumulative is not None:
            worst = hazards[0] if len(ends) == 1 else torch.lerp(hazards[0], hazards[1], upper_is_worse)
            torch.mul(worst, self.batch.weight.unsqueeze(1), out=by_cumulative)
        likelihood = rows[0] if len(ends) == 1 else torch.maximum(*rows)
        return self._total(likelihood, hazards, slopes, by_cumulative), slopes

    def chord(self, ends: Sequence[Tensor], differentiate: bool) -> tuple[Tensor, list[Tensor]]:
        """As `evaluate` on the first two `ends`, taking the likelihood's chord over the other two."""
        hazards, (lower, upper, first, last) = [end.exp() for end in ends], ends
        (start, end), slopes = self._likelihood(ends[2:], hazards[2:], differentiate)
        width = (last - first).clamp_(min=NARROWEST_CHORD)
        slope = end.sub_(start).div_(width)
        reach = torch.where(slope > 0, upper, lower).sub_(first)
        if slopes:
            along, by_upper = reach / width, slope.relu()
            by_first, by_last = slopes[0].sub_(slope), slopes[1].sub_(slope).mul_(along)
            slopes = [slope - by_upper, by_upper, by_first.addcmul_(by_first, along, value=-1), by_last]
        return self._total(start.addcmul_(slope, reach), hazards[:2], slopes[:2], None), slopes

    def _likelihood(
        self, ends: Sequence[Tensor], hazards: Sequence[Tensor], differentiate: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each row's weighted `nll` at each end, and its slope there."""
        expected = [self.exposure * hazard for hazard in hazards]
        rows = [term.addcmul(self.events, end, value=-1) for term, end in zip(expected, ends, strict=True)]
        return rows, [term.sub_(self.events) for term in expected] if differentiate else []

    def _total(
        self,
        likelihood: Tensor,
        hazards: Sequence[Tensor],
        slopes: Sequence[Tensor],
        by_cumulative: Tensor | None,
    ) -> Tensor:
        total = likelihood.sum((1, 2))
        if self.pair_weight:
            terms = self._ranking(hazards[0], hazards[-1], slopes, by_cumulative)
            total.add_(terms.sum((1, 2)), alpha=self.pair_weight)
        return total

    def _ranking(
        self, earlier: Tensor, later: Tensor, slopes: Sequence[Tensor], by_cumulative: Tensor | None
    ) -> Tensor:
        """Each event's sum over its pairs, given the rows' hazards as the earlier and as the later one.

        The weighted gradients by both log-hazards are added to the first and the last of any `slopes`.
        """
        hazard = earlier.gather(2, self.earlier)
        exponent = self.decay * hazard
        own = exponent.exp2()
        other = (self.decay_column * later).clamp_(min=_LEAST_EXPONENT).exp2_()
        terms = torch.sub((own * self.log2_e).mT, other, alpha=_LOG2_E).exp2_()
        sums = terms.mul_(self.pairs).sum(2).unsqueeze(1)
        if not slopes:
            return sums
        own, other = own.mul_(sums), other.mul_(terms)
        if by_cumulative is not None:
            each = (other * later).sum(2).unsqueeze(1).addcmul_(own, hazard, value=-1)
            by_cumulative.scatter_add_(2, self.earlier, each.mul_(self.pair_weight))
        slopes[0].scatter_add_(2, self.earlier, own.mul_(exponent).mul_(self.scale))
        slopes[-1].addcmul_(torch.bmm(self.decay, other), later, value=-self.pair_weight / _LOG2_E)
        return sums


def closed_form_loss(cumulative: Tensor, batch: Batch, ranking_weight: float, *ends: Tensor) -> Tensor:
    """The loss at one output, or its largest value between a lower and an upper one. Autograd follows it."""
    if torch.is_grad_enabled():
        return _Loss.apply(cumulative, batch, ranking_weight, *ends)
    return SawarForm(cumulative, batch, ranking_weight).evaluate([end.mT for end in ends], False)[0]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, cumulative: Tensor, batch: Batch, ranking_weight: float, *ends: Tensor
    ) -> Tensor:
        context.by_cumulative = (
            torch.empty_like(cumulative).unsqueeze(1) if context.needs_input_grad[0] else None
        )
        form = SawarForm(cumulative, batch, ranking_weight)
        total, context.slopes = form.evaluate([end.mT for end in ends], True, context.by_cumulative)
        return total

    @staticmethod
    def backward(context: Any, by_total: Tensor) -> tuple[Tensor | None, ...]:
        by_total = by_total.view(-1, 1, 1)
        by_cumulative = (
            None if context.by_cumulative is None else (context.by_cumulative * by_total).squeeze(1)
        )
        return by_cumulative, None, None, *((slope * by_total).mT for slope in context.slopes)


@dataclass(frozen=True)
class ExponentialLoss(Objective):
    """The network's one output is a constant log-hazard. The ranking term has the weight 1 / batch size."""

    ranking_weight: float = 1.0

    has_baseline = True

    def baseline(self, shared: Tensor, batch: Batch) -> tuple[Tensor, Tensor | float]:
        return batch.time, 0.0

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        return self._total(shared, batch, output)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        return self._total(shared, batch, *output)

    def closed_form(self, shared: Tensor, batch: Batch) -> SawarForm | None:
        if not self._has_losses_of(ExponentialLoss):
            return None
        return SawarForm(self.baseline(shared, batch)[0], batch, self.ranking_weight)

    def _total(self, shared: Tensor, batch: Batch, *ends: Tensor) -> Tensor:
        cumulative, log_rate = self.baseline(shared, batch)
        total = closed_form_loss(cumulative, batch, self.ranking_weight, *ends)
        return total - (batch.event_weight * log_rate).sum(1) if isinstance(log_rate, Tensor) else total
