"""SAWAR with the likelihood bound that its authors' code takes, in closed form. The `paper` preset uses it.

auto_LiRPA replaces ``exp`` by its chord over the log-hazard's *interval* bounds, and then maximises that
line by CROWN-IBP. The result is looser than `sawar`'s, and so a stronger penalty at the same weight.
"""

import torch
from torch import Tensor

from robustsurv.bounds.crown import crown_ibp, crown_ibp_and_ibp
from robustsurv.bounds.intervals import Interval
from robustsurv.training.parametric import NARROWEST_CHORD, SawarForm, nll, worst_nll
from robustsurv.training.step import Defence, Step


def chord_nll(inner: Interval, outer: Interval, cumulative: Tensor, event: Tensor) -> Tensor:
    """The largest value over `inner` of the likelihood's chord over `outer`. Both hold the log-hazard."""
    start, end = nll(outer.lower, cumulative, event), nll(outer.upper, cumulative, event)
    slope = (end - start) / (outer.upper - outer.lower).clamp(min=NARROWEST_CHORD)
    return start + torch.maximum(slope * (inner.lower - outer.lower), slope * (inner.upper - outer.lower))


def robust_loss(step: Step) -> Tensor:
    """The loss's CROWN-IBP bound, with the likelihood replaced by its chord.

    Other losses than the exponential and Weibull networks' have no such chord, and train as by `sawar`.
    """
    network, batch = step.network, step.batch
    if not step.objective.has_baseline:
        return step.bound_loss(crown_ibp)
    if isinstance(form := step.losses.form_on(step.region), SawarForm):
        return step.losses.bound([step.region], form.chord, crown=True, ibp=True)
    bounds = crown_ibp_and_ibp(network, step.region)
    bound = step.worst_loss(bounds[0])
    inner, outer = (Interval(*(end[..., 0] for end in ends)) for ends in bounds)
    cumulative, _ = step.objective.baseline(network.shared, batch)
    slack = chord_nll(inner, outer, cumulative, batch.event) - worst_nll(inner, cumulative, batch.event)
    return bound + (batch.weight * slack).sum(1)


sawar_chord = Defence(robust_loss)
