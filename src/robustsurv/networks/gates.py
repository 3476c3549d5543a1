"""Softmax mixtures, and their exact range when the gates and the components move independently."""

import torch
from torch import Tensor

from robustsurv.networks.interval import Interval


def log_mixture(gates: Tensor, log_values: Tensor) -> Tensor:
    """``log sum_k softmax(gates)[k] * exp(log_values[k])`` over the last axis."""
    return torch.logsumexp(gates.log_softmax(-1) + log_values, dim=-1)


def lowest_log_mixture(gates: Interval, log_values: Tensor) -> Tensor:
    """The smallest `log_mixture` over all gates in the interval.

    Raising a gate lowers the mixture exactly when its component lies below the mixture. So at the
    minimum the components up to some value have their upper gates, and the rest their lower.
    """
    candidates = [
        log_mixture(torch.where(log_values <= threshold, gates.upper, gates.lower), log_values)
        for threshold in log_values.split(1, dim=-1)
    ]
    return torch.stack(candidates).amin(0)


def highest_log_mixture(gates: Interval, log_values: Tensor) -> Tensor:
    """The largest `log_mixture` over all gates in the interval, by the mirrored argument."""
    candidates = [
        log_mixture(torch.where(log_values >= threshold, gates.upper, gates.lower), log_values)
        for threshold in log_values.split(1, dim=-1)
    ]
    return torch.stack(candidates).amax(0)
