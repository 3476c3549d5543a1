"""One signed gradient step on the SAWAR loss of the whole test set, with a ranking weight of 1."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.search import input_gradient
from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.metrics.intervals import SMALLEST_RISE
from robustsurv.metrics.likelihood import scoring_intervals
from robustsurv.predictors.base import tensor

# The ranking term is summed in parts of this many (row, time) cells, to bound the memory.
_CELLS_AT_ONCE = 500_000


def fgsm(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    for points in fgsm_points(trial, regions):
        yield trial.scores(trial.predictor.forecast(points))


def fgsm_points(trial: Trial, regions: Sequence[Region]) -> Iterator[Tensor]:
    """The attacked rows in each region. The gradient is taken at the clean rows, so one serves all."""
    gradient = loss_gradient(trial, regions[0].x[0])[None]
    for region in regions:
        yield region.ascend(region.x, gradient, 2)[0]


def loss_gradient(trial: Trial, x: Tensor) -> Tensor:
    """Of the likelihood that the protocol scores by, plus ``exp(S(t_i | x_i) - S(t_i | x_j))`` over pairs.

    Both terms need only a model's curves, so every family meets the same attack.
    """
    test = trial.scoring.test
    gradient = input_gradient(partial(likelihood_loss, trial), x)
    times = np.unique(test.time[test.event])
    at_once = max(_CELLS_AT_ONCE // len(x), 1)
    for start in range(0, len(times), at_once):
        gradient += input_gradient(partial(_ranking, trial, tensor(times[start : start + at_once])), x)
    # A row whose hazard overflows is as wrong as it can be already, and stays where it is.
    return gradient.nan_to_num(nan=0)


def likelihood_loss(trial: Trial, x: Tensor) -> Tensor:
    """Each row's negative log-likelihood under the protocol, as a differentiable function."""
    scoring = trial.scoring
    if scoring.protocol == "published" and trial.predictor.has_density:
        return trial.predictor.density_nll(x, tensor(scoring.test.time), tensor(scoring.test.event))
    intervals = scoring_intervals(scoring)
    rise = trial.predictor.cumulative_hazard(x, tensor(intervals.edges)).diff(dim=1)
    terms = tensor(intervals.exposure) * rise - tensor(intervals.event) * rise.clamp(min=SMALLEST_RISE).log()
    return terms.sum(1)


def _ranking(trial: Trial, times: Tensor, x: Tensor) -> Tensor:
    """The pairs whose event is at one of `times`. At each, the sum is a product of two sums over rows."""
    time, event = (tensor(column)[:, None] for column in (trial.scoring.test.time, trial.scoring.test.event))
    survival = torch.exp(-trial.predictor.cumulative_hazard(x, times))
    return (survival.exp() * event * (time == times)).sum(0) * (torch.exp(-survival) * (time > times)).sum(0)
