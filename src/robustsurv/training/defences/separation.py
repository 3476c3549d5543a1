"""Training the risk intervals of comparable pairs apart: a smooth count of the pairs left uncertified.

A bound on the likelihood rewards narrow intervals, which a flat model has too. A pair is certified only
if its intervals are narrow *beside the gap between them*, and this loss asks for exactly that.
"""

import torch
from torch import Tensor

from robustsurv.bounds.ibp import ibp
from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.training.step import Defence, Step

# All chosen on validation rows of the ten default datasets.
SOFTNESS = 0.2
FULL_WEIGHT = 1.5
NEAR_SHARE, NEAR_WEIGHT = 0.2, 8.0
BOUND_WEIGHT = 0.8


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
    scale, pairs = SOFTNESS * (variance + 1e-6).sqrt(), batch.pairs
    overlap = (risk.upper / scale)[:, None, :] - (risk.lower / scale).gather(1, pairs.earlier)[:, :, None]
    return (pairs.weight * torch.sigmoid(overlap)).sum((1, 2)) / pairs.weight.sum((1, 2)).clamp(min=1e-9)


def robust_loss(step: Step) -> Tensor:
    """Pairs are counted under the full threat and under a small part of it.

    The full threat alone would drop every feature too weak to separate pairs there, at the cost of
    smaller errors' certificates. The loss's interval bound joins in because the sigmoid has no
    gradient while all intervals still overlap.
    """
    network, batch = step.network, step.batch
    full = ibp(network, step.region)
    near = ibp(network, step.region.scaled(step.region.x.new_full((1, 1, 1), NEAR_SHARE)))
    shares = [
        uncertified_share(step.objective.risk_bounds(o, network.shared, batch), batch) for o in (full, near)
    ]
    pairs = FULL_WEIGHT * shares[0] + NEAR_WEIGHT * shares[1]
    return (batch.event * batch.weight).sum(1) * pairs + BOUND_WEIGHT * step.worst_loss(full)


# Most weights have to travel all the way to zero, which takes the usual rate too long.
separation = Defence(robust_loss, weight=0.25, learning_rate=0.01)
