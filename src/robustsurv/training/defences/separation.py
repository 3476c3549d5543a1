"""Training the risk intervals of comparable pairs apart: a smooth count of the pairs left uncertified.

A bound on the likelihood rewards narrow intervals, which a flat model has too. A pair is certified only
if its intervals are narrow *beside the gap between them*, and this loss asks for exactly that.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.intervals import Interval
from robustsurv.survival.batch import Batch
from robustsurv.training.objective import ClosedForm
from robustsurv.training.step import Defence, Step

# All chosen on validation rows of the ten default datasets.
SOFTNESS = 0.2
FULL_WEIGHT = 1.5
NEAR_SHARE, NEAR_WEIGHT = 0.2, 8.0
BOUND_WEIGHT = 0.8

_LEAST_VARIANCE = 1e-6


def uncertified_share(risk: Interval, batch: Batch) -> Tensor:
    """The mean over comparable pairs (i, j) of ``sigmoid((upper_j - lower_i) / scale)``, shape (stack,).

    The scale follows the spread of the batch's risks. So stretching all risks gains nothing, and the
    likelihood is left to keep them calibrated.
    """
    middle, share = (
        (risk.lower + risk.upper) / 2,
        batch.weight / batch.weight.sum(1, keepdim=True).clamp(min=1e-9),
    )
    variance = (share * (middle - (share * middle).sum(1, keepdim=True)) ** 2).sum(1, keepdim=True)
    scale, pairs = SOFTNESS * (variance + _LEAST_VARIANCE).sqrt(), batch.pairs
    overlap = (risk.upper / scale)[:, None, :] - (risk.lower / scale).gather(1, pairs.earlier)[:, :, None]
    return (pairs.weight * torch.sigmoid(overlap)).sum((1, 2)) / pairs.weight.sum((1, 2)).clamp(min=1e-9)


def separation_loss(step: Step, full: Interval, near: Interval) -> Tensor:
    """From the outputs' bounds under the full threat and under the small part of it."""
    shared, batch = step.network.shared, step.batch
    risks = (Interval(*step.objective.risk_bounds(output, shared, batch)) for output in (full, near))
    shares = [uncertified_share(risk, batch) for risk in risks]
    pairs = FULL_WEIGHT * shares[0] + NEAR_WEIGHT * shares[1]
    return batch.event_weight.sum(1) * pairs + BOUND_WEIGHT * step.worst_loss(full)


def written_out(
    form: ClosedForm, batch: Batch, ends: Sequence[Tensor], differentiate: bool
) -> tuple[Tensor, list[Tensor]]:
    """`separation_loss` with its gradient. The `ends` hold the rows of `full` and then those of `near`."""
    pairs, (lower, upper) = batch.pairs, (end.view(len(end), 2, -1) for end in ends)
    bound, by_bound = form.evaluate([lower[:, :1], upper[:, :1]], differentiate)
    share = (batch.weight / batch.weight.sum(1, keepdim=True).clamp(min=1e-9)).unsqueeze(1)
    middle = lower.lerp(upper, 0.5)
    mean = (share * middle).sum(2, keepdim=True)
    deviation = share * middle.sub_(mean)
    variance = (deviation * middle).sum(2, keepdim=True).add_(_LEAST_VARIANCE)
    scale, earlier = variance.sqrt().mul_(SOFTNESS), pairs.earlier.unsqueeze(1).expand(-1, 2, -1)
    low, high = (lower - mean).div_(scale), (upper - mean).div_(scale)
    overlap = (high.unsqueeze(2) - low.gather(2, earlier).unsqueeze(3)).sigmoid_()
    counted = overlap * pairs.weight.unsqueeze(1)
    each = batch.event_weight.sum(1) / pairs.weight.sum(2).sum(1).clamp(min=1e-9)
    weight = torch.stack([each * FULL_WEIGHT, each * NEAR_WEIGHT], 1)
    total = (counted.sum(3).sum(2) * weight).sum(1).add_(bound, alpha=BOUND_WEIGHT)
    if not differentiate:
        return total, []
    slope = counted.addcmul_(counted, overlap, value=-1)
    by_low, by_high = torch.zeros_like(low).scatter_add_(2, earlier, slope.sum(3).neg_()), slope.sum(2)
    # Each end also moves the scale, through the variance of the middles.
    stretch = (by_low * low).addcmul_(by_high, high).sum(2, keepdim=True).mul_(scale / variance)
    slopes = [by_end.addcmul_(deviation, stretch, value=-0.5) for by_end in (by_low, by_high)]
    for by_end, more in zip(slopes, by_bound, strict=True):
        by_end.mul_(weight.unsqueeze(2) / scale)[:, :1].add_(more, alpha=BOUND_WEIGHT)
    return total, [by_end.view_as(ends[0]) for by_end in slopes]


def robust_loss(step: Step) -> Tensor:
    """Pairs are counted under the full threat and under a small part of it.

    The full threat alone would drop every feature too weak to separate pairs there, at the cost of
    smaller errors' certificates. The loss's interval bound joins in because the sigmoid has no
    gradient while all intervals still overlap.
    """
    network, batch, region = step.network, step.batch, step.region
    smaller = region.scaled(region.x.new_full((1, 1, 1), NEAR_SHARE))
    if form := step.losses.form_on(region):
        _ = batch.pairs  # made here, so that autograd can use them too
        return step.losses.bound([region, smaller], partial(written_out, form, batch), ibp=True)
    return separation_loss(step, ibp(network, region), ibp(network, smaller))


# Most weights have to travel all the way to zero, which takes the usual rate too long.
separation = Defence(robust_loss, weight=0.25, learning_rate=0.01)
