"""Cox's partial likelihood in torch, for a stack of networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import Ties
from robustsurv.training.objective import ClosedForm, Objective

_LEAST_RISK = 1e-300


def partial_nll(
    own: Tensor, at_risk: Tensor, batch: Batch, ties: Ties = "efron", *, in_logs: bool = False
) -> Tensor:
    """Minus the weighted log partial likelihood, summed over events, shape (stack,). O(n log n).

    `own` and `at_risk`, shape (stack, rows), are each row's log-hazard as an event and as a member of
    a risk set. The loss falls with the first and rises with the second.

    The l-th of d tied events (from 0) has the risk set less l / d of the tied events under Efron's
    rule, and the whole risk set under Breslow's. Tied events share their mean weight, as in R's coxph.

    `in_logs` is slower, and needs positive weights, but stays exact where log-hazards lie so far apart that
    their exponentials share no scale.
    """
    sets = batch.risk_sets
    order, weight, event = sets.order, sets.weight, sets.event
    log_hazard = at_risk.gather(1, order).double()
    if in_logs:  # each risk set is its own unit
        shift = (log_hazard + weight.log()).logcumsumexp(1).gather(1, sets.end - 1)
    else:
        shift = at_risk.detach().amax(1, keepdim=True).double()
    hazard = weight * torch.exp(log_hazard - shift)
    risk_set = torch.ones_like(hazard) if in_logs else sets.at_risk(hazard)
    if ties == "efron":
        risk_set = risk_set - sets.passed * sets.tied(event * hazard)
    denominator = sets.mean_weight * (risk_set.clamp(min=_LEAST_RISK).log() + shift)
    return (event * (denominator - weight * own.gather(1, order))).sum(1).to(own.dtype)


class _PartialForm(ClosedForm):
    """`partial_nll`, whose two log-hazards are the first and the last of the ends."""

    def __init__(self, batch: Batch, ties: Ties) -> None:
        self.sets, self.efron = batch.risk_sets, ties == "efron"
        self.events, self.terms = batch.event_weight.unsqueeze(1), self.sets.event * self.sets.mean_weight

    def evaluate(self, ends: Sequence[Tensor], differentiate: bool) -> tuple[Tensor, list[Tensor]]:
        sets, shift = self.sets, ends[-1].amax(2).double()
        hazard = (ends[-1].squeeze(1).gather(1, sets.order) - shift).exp_().mul_(sets.weight)
        risk_set, of_events = sets.at_risk(hazard), sets.event * hazard
        if self.efron:
            risk_set.addcmul_(sets.passed, sets.tied(of_events), value=-1)
        denominators = risk_set.clamp_(min=_LEAST_RISK).log().add_(shift).mul_(self.terms).sum(1)
        total = (denominators - (self.events.double() * ends[0]).sum((1, 2))).to(self.events.dtype)
        if not differentiate:
            return total, []
        share = self.terms / risk_set
        expected = hazard.mul_(sets.up_to(share))
        if self.efron:
            expected.addcmul_(of_events, sets.tied(share.mul_(sets.passed), backwards=True), value=-1)
        by_risk = torch.empty_like(expected).scatter_(1, sets.order, expected).unsqueeze(1).to(total.dtype)
        return total, [by_risk.sub_(self.events)] if len(ends) == 1 else [-self.events, by_risk]


@dataclass(frozen=True)
class PartialLikelihood(Objective):
    """The network's one output is a log-hazard over a baseline that is left open."""

    ties: Ties = "efron"

    proportional_hazards = True

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        return partial_nll(output[..., 0], output[..., 0], batch, self.ties)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        return partial_nll(output.lower[..., 0], output.upper[..., 0], batch, self.ties)

    def closed_form(self, shared: Tensor, batch: Batch) -> ClosedForm | None:
        return _PartialForm(batch, self.ties) if self._has_losses_of(PartialLikelihood) else None
