"""Training the risk intervals of comparable pairs apart."""

import torch
from torch import Tensor

from robustsurv.bounds.ibp import ibp
from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    output = ibp(step.network, step.region)
    risk = step.objective.risk_bounds(output, step.network.shared, step.batch)
    pairs = step.batch.pairs
    overlap = risk.upper[:, None, :] - risk.lower.gather(1, pairs.earlier)[:, :, None]
    return (
        step.worst_loss(output)
        + (pairs.weight * torch.sigmoid(overlap / 0.1)).sum((1, 2)) / risk.upper.shape[1]
    )


separation = Defence(robust_loss)
