"""Cox's partial likelihood and Breslow's baseline."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.networks.objective import Objective
from robustsurv.outcomes import Array, Outcomes

Ties = Literal["efron", "breslow"]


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
    denominator = sets.mean_weight * (risk_set.clamp(min=1e-300).log() + shift)
    return (event * (denominator - weight * own.gather(1, order))).sum(1).to(own.dtype)


@dataclass(frozen=True)
class PartialLikelihood(Objective):
    """The network's one output is a log-hazard over a baseline that is left open."""

    ties: Ties = "efron"

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        return partial_nll(output[..., 0], output[..., 0], batch, self.ties)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        return partial_nll(output.lower[..., 0], output.upper[..., 0], batch, self.ties)


def breslow(log_hazard: Array, outcomes: Outcomes, weight: Array) -> tuple[Array, Array]:
    """The distinct event times, and the log of the baseline's cumulative hazard from each of them on."""
    times, group = np.unique(outcomes.time, return_inverse=True)
    events = np.bincount(group, weight * outcomes.event)
    leaving = np.full(len(times), -np.inf)
    with np.errstate(divide="ignore"):
        np.logaddexp.at(leaving, group, np.log(weight) + log_hazard)
    at_risk = np.logaddexp.accumulate(leaving[::-1])[::-1]
    steps = events > 0
    return times[steps], np.logaddexp.accumulate(np.log(events[steps]) - at_risk[steps])
