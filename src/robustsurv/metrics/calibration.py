"""D-calibration: if the curves are right, survival at each row's own event time is uniform on [0, 1]."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.checks import as_survival
from robustsurv.metrics.reading import group_positions, read_columns, reading_times
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array, as_outcomes

BINS = 10


@dataclass(frozen=True)
class CalibrationTest:
    """`histogram` holds the rows in each bin of survival, from the bin at 0 to the bin at 1."""

    histogram: Array
    statistic: float
    p_value: float


def d_calibration(y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, *, bins: int = BINS) -> float:
    """Pearson's chi-square statistic of ``S_i(T_i)`` against equal bins. Lower is better.

    An event falls in the bin of its survival. A row censored at survival s is spread evenly over [0, s].

    Args:
        y: Outcomes of the scored rows.
        survival: Each row's survival at its own time, shape (rows,), or a function from times to
            survival of the shape (rows, times), which `own_time_survival` then reads.
        bins: The number of equal bins on [0, 1].

    Reference: Haider et al. (2020), Effective ways to build and evaluate individual survival
    distributions, Journal of Machine Learning Research 21.
    """
    return _chi_square(_histogram(y, survival, bins))


def d_calibration_test(
    y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, *, bins: int = BINS
) -> CalibrationTest:
    """`d_calibration` with its histogram and its p-value on ``bins - 1`` degrees of freedom.

    Censored rows flatten the histogram, so under heavy censoring the test rejects too seldom.
    """
    # Imported here because SciPy is slow to load, and nothing else in the metrics needs it.
    from scipy.special import chdtrc

    histogram = _histogram(y, survival, bins)
    statistic = _chi_square(histogram)
    return CalibrationTest(histogram, statistic, float(chdtrc(bins - 1, statistic)))


def own_time_survival(y: Any, survival: Callable[[Array], ArrayLike]) -> Array:
    """``S_i(T_i)``, shape (rows,), from a function of times that gives the shape (rows, times).

    Once rows times distinct times exceeds 20 million, it interpolates between quantiles of the times.
    """
    time = as_outcomes(y).time
    rows = len(time)
    grid = reading_times(time, rows)
    columns = read_columns(lambda at: as_survival(survival(at), (rows, len(at))), grid, rows)
    right = np.searchsorted(grid, time)
    widths = np.diff(grid, prepend=-np.inf)
    back = (grid[right] - time) / widths[right]
    own, previous = np.empty(rows), np.ones(rows)
    for column, members in zip(columns, group_positions(right, len(grid)), strict=True):
        own[members] = column[members] + back[members] * (previous[members] - column[members])
        previous = column
    return own


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The chi-square statistic of the forecast's curves, on ten bins."""
    return d_calibration(scoring.test, forecast.survival)


def _histogram(y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, bins: int) -> Array:
    if not isinstance(bins, int | np.integer) or bins < 2:
        raise InputError(f"bins must be a whole number of at least 2, not {bins!r}.")
    test = as_outcomes(y)
    if not test.event.any():
        # Curves that stay at 1 would otherwise look perfectly calibrated.
        raise UndefinedError("D-calibration is undefined: no scored row has an event. Score more rows.")
    own = own_time_survival(test, survival) if callable(survival) else as_survival(survival, (len(test),))
    events = np.bincount(np.minimum(own[test.event] * bins, bins - 1).astype(int), minlength=bins)
    censored = own[~test.event]
    below_edges = [(edge / np.maximum(censored, edge)).sum() for edge in np.arange(1, bins + 1) / bins]
    return events + np.diff(below_edges, prepend=0)


def _chi_square(histogram: Array) -> float:
    expected = histogram.mean()
    return float(((histogram - expected) ** 2).sum() / expected)
