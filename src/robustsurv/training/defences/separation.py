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
PAIR_WEIGHT = 4.0
BOUND_WEIGHT = 0.3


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
    """The loss's interval bound joins in: while all intervals still overlap, the sigmoid has no gradient."""
    output, batch = ibp(step.network, step.region), step.batch
    share = uncertified_share(step.objective.risk_bounds(output, step.network.shared, batch), batch)
    return PAIR_WEIGHT * (batch.event * batch.weight).sum(1) * share + BOUND_WEIGHT * step.worst_loss(output)


# Most weights have to travel all the way to zero, which takes the usual rate too long.
separation = Defence(robust_loss, weight=0.25, learning_rate=0.01)
