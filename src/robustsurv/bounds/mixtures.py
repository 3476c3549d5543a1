"""Softmax mixtures, and their exact range when the gates and the components move independently."""

import math

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.survival.batch import Batch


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


def ranking_times(batch: Batch) -> Tensor:
    """Three times across the batch's events, shape (stack, 3): a cheap grid for a restricted mean."""
    weight = batch.weight * batch.event + 1e-6 * batch.weight
    mean = ((weight * batch.time).sum(1, True) + 1e-12) / (weight.sum(1, True) + 1e-12)
    return mean * mean.new_tensor([1 / 3, 1, 5 / 3])


def mixture_risk_bounds(gates: Interval, log_survival: Interval) -> Interval:
    """Bounds of ``log(-log(mean survival))``: the restricted mean's order, on the scale of a log-hazard.

    `log_survival` has the shape (stack, rows, times, components).
    """
    lower, upper = (end.logsumexp(2) - math.log(end.shape[2]) for end in log_survival)
    ends = highest_log_mixture(gates, upper), lowest_log_mixture(gates, lower)
    return Interval(*map(log_hazard_scale, ends))


def log_hazard_scale(log_survival: Tensor) -> Tensor:
    """``log(-log S)``, kept finite where survival is 1."""
    return (1e-5 + (-log_survival).relu()).log()
