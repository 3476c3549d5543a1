"""Choosing one of several forecasts for each row, to make D-calibration's histogram most uneven."""

from collections.abc import Iterable

import numpy as np

from robustsurv.forecast import Forecast
from robustsurv.metrics.calibration import BINS, own_time_survival
from robustsurv.outcomes import Array, Outcomes

_ROUNDS = 10


def least_calibrated(test: Outcomes, forecasts: Iterable[Forecast]) -> Array:
    """Each row's choice among the `forecasts`.

    The statistic is convex in the histogram, so it rises when every row at once moves towards the fullest
    bins. That is repeated from a start in each bin, and in all the bins below or above each edge.
    """
    own = np.array([own_time_survival(test, each.survival).reshape(len(test), -1) for each in forecasts])
    # A row is spread evenly from `low` over `width`, as in the metric.
    low = np.where(test.event, own[:, :, 0], 0)
    width, rows = own[:, :, -1] - low, np.arange(len(test))
    edges = np.linspace(0, 1, BINS + 1)
    own_bin = np.searchsorted(edges[1:-1], low, "right")

    def reply(weights: Array) -> Array:
        area = np.append(0, weights.cumsum()) / BINS
        covered = np.interp(low + width, edges, area) - np.interp(low, edges, area)
        return np.divide(covered, width, out=weights[own_bin], where=width > 1e-9).argmax(0)

    def histogram(choice: Array) -> Array:
        start, span = low[choice, rows, None], width[choice, rows, None]
        inner = edges[1:-1]
        below = np.divide((inner - start).clip(0, span), span, out=1.0 * (start < inner), where=span > 0)
        return np.diff(below.sum(0), prepend=0, append=len(rows))

    def settled(weights: Array) -> Array:
        choice = reply(weights)
        for _ in range(_ROUNDS):
            before, choice = choice, reply(histogram(choice))
            if (choice == before).all():
                break
        return choice

    starts = np.vstack([np.eye(BINS), np.tri(BINS)[1:-1], 1 - np.tri(BINS)[:-2]])
    return max(map(settled, starts), key=lambda choice: (histogram(choice) ** 2).sum())
