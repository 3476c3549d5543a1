"""Choosing one of several forecasts for each row, to make D-calibration's histogram most uneven."""

from collections.abc import Iterable

import numpy as np

from robustsurv.forecast import Forecast
from robustsurv.metrics.calibration import BINS, bin_shares, row_stretches, scored_survival
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array

_ROUNDS = 10


def least_calibrated(scoring: Scoring, forecasts: Iterable[Forecast]) -> Array:
    """Each row's choice among the `forecasts`.

    The statistic is convex in the histogram, so it rises when every row at once moves towards the fullest
    bins. That is repeated from a start in each bin, and in all the bins below or above each edge.
    """
    own = np.array([scored_survival(each, scoring) for each in forecasts])
    low, width = row_stretches(scoring.test, own[:, :, 0], own[:, :, 1])
    rows, edges = np.arange(len(scoring.test)), np.arange(BINS + 1) / BINS
    own_bin = np.searchsorted(edges[1:-1], low, "right")

    def reply(weights: Array) -> Array:
        area = np.append(0, weights.cumsum()) / BINS
        covered = np.interp(low + width, edges, area) - np.interp(low, edges, area)
        return np.divide(covered, width, out=weights[own_bin], where=width > 1e-9).argmax(0)

    def histogram(choice: Array) -> Array:
        return bin_shares(low[choice, rows], width[choice, rows], BINS).sum(0)

    def settled(weights: Array) -> Array:
        choice = reply(weights)
        for _ in range(_ROUNDS):
            before, choice = choice, reply(histogram(choice))
            if (choice == before).all():
                break
        return choice

    starts = np.vstack([np.eye(BINS), np.tri(BINS)[1:-1], 1 - np.tri(BINS)[:-2]])
    return max(map(settled, starts), key=lambda choice: (histogram(choice) ** 2).sum())
