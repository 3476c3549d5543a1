"""One signed gradient step on the SAWAR loss of the whole test set, with a ranking weight of 1."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.ascent import RowValue, input_gradient
from robustsurv.attacks.trial import Scores, Trial
from robustsurv.blocks import NETWORK_CELLS
from robustsurv.bounds.network import by_rows, device_blocks
from robustsurv.bounds.region import Region
from robustsurv.devices import moved
from robustsurv.metrics.times import reading_times
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor


def fgsm(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """One signed gradient step on the likelihood plus the ranking term, over the whole test set."""
    for points in fgsm_points(trial, regions):
        yield trial.scores(trial.predictor.forecast(points))


def fgsm_points(trial: Trial, regions: Sequence[Region]) -> Iterator[Tensor]:
    """The attacked rows in each region. The gradient is taken at the clean rows, so one serves all."""
    gradient = loss_gradient(trial, regions[0].x[0])[None]
    return (region.ascend(region.x, gradient, 2)[0] for region in regions)


def loss_gradient(trial: Trial, x: Tensor) -> Tensor:
    """Of the likelihood that the protocol scores by, plus ``exp(S(t_i | x_i) - S(t_i | x_j))`` over pairs.

    Both terms need only a model's curves, so every family meets the same attack. Once rows times
    distinct event times exceeds 20 million, ``t_i`` is the nearest of at least 200 quantiles of them.
    """
    test, x = trial.scoring.test, x.to(trial.predictor.device)
    gradient = by_rows(lambda rows: _gradient(trial.likelihood_loss(rows), x[rows]), len(x), device=x.device)
    if test.event.any():
        gradient = gradient + ranking_gradient(trial, x, reading_times(test.time[test.event], len(x)))
    # A row whose hazard overflows is as wrong as it can be already, and stays where it is.
    return gradient.nan_to_num(nan=0).cpu()


def ranking_gradient(trial: Trial, x: Tensor, grid: Array) -> Tensor:
    """The ranking term's gradient, with each event at the nearest time of the rising `grid`.

    At one time, the sum over pairs is a product of two sums over rows. A first pass finds those sums,
    after which each block of rows has its gradient on its own.
    """
    test = trial.scoring.test
    after = np.searchsorted(grid, test.time).clip(max=len(grid) - 1)
    before = (after - 1).clip(min=0)
    nearest = torch.from_numpy(np.where(test.time - grid[before] < grid[after] - test.time, before, after))
    nearest, times, time, event = moved(
        [nearest, *map(tensor, (grid, test.event_time, test.event))], x.device
    )

    def sums(rows: slice, inputs: Tensor) -> Tensor:
        """Shape (2, times): over the events at each time, and over the rows followed beyond it."""
        survival = torch.exp(-trial.predictor.rough_hazard(inputs, times))
        own = survival.gather(1, nearest[rows, None])[:, 0].exp() * event[rows]
        later = (torch.exp(-survival) * (time[rows, None] > times)).sum(0)
        return torch.stack([torch.zeros_like(times).index_add(0, nearest[rows], own), later])

    cells_each = max(2 * len(grid), NETWORK_CELLS)
    parts = (sums(rows, x[rows]) for rows in device_blocks(len(x), cells_each, x.device))
    partners = sum(parts, times.new_zeros(2, 1)).flip(0)

    def gradient(rows: slice) -> Tensor:
        return _gradient(lambda inputs: partners * sums(rows, inputs), x[rows])

    return by_rows(gradient, len(x), cells_each, x.device)


def _gradient(loss: RowValue, x: Tensor) -> Tensor:
    """Zero, and no error, for a model that reads its inputs only through comparisons."""
    return input_gradient(lambda inputs: loss(inputs).sum() + 0 * inputs.sum(), x)
