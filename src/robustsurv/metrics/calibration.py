"""D-calibration: if the curves are right, survival at each row's own event time is uniform on [0, 1]."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.scoring import Scoring, as_survival, require_one_kind, scored_outcomes
from robustsurv.metrics.times import RecordedSteps, group_positions, read_columns, reading_times
from robustsurv.outcomes import Array, Outcomes, as_scored

BINS = 10
# A bootstrap resample of exact times seldom holds one row more often than this.
_MOST_COPIES = 8


@dataclass(frozen=True)
class CalibrationTest:
    """`histogram` holds the rows in each bin of survival, from the bin at 0 to the bin at 1."""

    histogram: Array
    statistic: float
    p_value: float


def d_calibration(y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, *, bins: int = BINS) -> float:
    """Pearson's chi-square statistic of ``S_i(T_i)`` against equal bins. Lower is better.

    An event falls in the bin of its survival. One that shares its time with another is spread evenly over
    its curve's fall since the event time before. A row censored at survival s is spread evenly over [0, s].

    If the curves are right, each row's survival at its own time is uniform on [0, 1]. Where times are
    recorded in steps, a censored row's s is read at its step's start. The benchmark's published protocol
    reads every row at its own time, and spreads no event.

    For a miscalibrated model the statistic grows with the number of rows, so compare it within one test set.
    Kaplan-Meier is well calibrated without ranking anyone, so read this score beside a concordance.

    Args:
        y: Outcomes of the scored rows.
        survival: A function from times to survival of the shape (rows, times), or what `own_time_survival`
            reads from it.
        bins: The number of equal bins on [0, 1].

    Returns:
        The statistic, 0 or more.

    Reference: Haider et al. (2020), Effective ways to build and evaluate individual survival
    distributions, Journal of Machine Learning Research 21.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import d_calibration
        >>> cohort = simulate(500)
        >>> too_hopeful = d_calibration(cohort.y, lambda times: cohort.survival(times) ** 0.5)
        >>> d_calibration(cohort.y, cohort.survival) < too_hopeful
        True
    """
    return _chi_square(_read_shares(y, survival, bins).sum(axis=0))


def d_calibration_test(
    y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, *, bins: int = BINS
) -> CalibrationTest:
    """`d_calibration` with its histogram and its p-value.

    Rows that are spread over several bins make the histogram vary less than counts would. The p-value
    allows for that, by a scaled chi-square distribution with the statistic's own mean and variance. With
    no such rows it is Pearson's, on ``bins - 1`` degrees of freedom.

    Reference: Satterthwaite (1946), An approximate distribution of estimates of variance components,
    Biometrics Bulletin 2.

    True curves are rejected about 5% of the time at the 5% level, also with coarse times or with four rows in
    five censored.

    Args:
        y: Outcomes of the scored rows.
        survival: A function from times to survival of the shape (rows, times), or what `own_time_survival`
            reads from it.
        bins: The number of equal bins on [0, 1].

    Returns:
        An object with the ``statistic``, the ``p_value``, and the ``histogram`` of rows from the bin at 0 to
        the bin at 1.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import d_calibration_test
        >>> cohort = simulate(500)
        >>> d_calibration_test(cohort.y, lambda times: cohort.survival(times) ** 0.5).p_value < 0.01
        True
    """
    # Imported here because SciPy is slow to load, and nothing else in the metrics needs it.
    from scipy.special import chdtrc

    shares = _read_shares(y, survival, bins)
    histogram, rows = shares.sum(axis=0), len(shares)
    statistic = _chi_square(histogram)
    # The covariance of one count in equal bins, less the part that spreading takes away.
    hidden = (np.diag(histogram) - shares.T @ shares) / rows
    covariance = np.eye(bins) - 1 / bins - bins * hidden
    mean, half_variance = np.trace(covariance), (covariance**2).sum()
    if np.isclose(mean, 0):
        raise UndefinedError("D-calibration cannot be tested: every row is spread over all bins alike.")
    p_value = chdtrc(mean**2 / half_variance, statistic * mean / half_variance)
    return CalibrationTest(histogram, statistic, float(p_value))


def own_time_survival(y: Any, survival: Callable[[Array], ArrayLike]) -> Array:
    """What `d_calibration` needs of a function of times that gives the shape (rows, times).

    That is ``S_i(T_i)``, shape (rows,), if no two events share a time. Otherwise the shape is (rows, 2):
    survival at the end and at the start of the step in which the row's time was recorded.

    Once rows times distinct times exceeds 20 million, it interpolates between quantiles of the times.

    Args:
        y: Outcomes of the scored rows.
        survival: A function from times to survival of the shape (rows, times).

    Returns:
        An array that `d_calibration` takes in place of the function, and that `bootstrap` can resample.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import own_time_survival
        >>> cohort = simulate(200)
        >>> own_time_survival(cohort.y, cohort.survival).shape
        (200,)
    """
    test = as_scored(y)
    steps = RecordedSteps(test)
    spread, start = test.event & steps.shared(test.time), steps.start(test.time)
    if not spread.any():
        return _survival_at(survival, test.time, y)
    # An event of a row censored within a step would have been recorded only at the step's end.
    end = np.where(steps.inside(test.time), start, test.time)
    times = np.column_stack([end, np.where(spread, start, end)])
    return np.where(times < 0, 1, _survival_at(survival, times.clip(min=0), y))


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The chi-square statistic of the forecast's curves, on ten bins. The published one spreads no event."""
    published = scoring.protocol == "published"
    return d_calibration(scoring.test, scored_survival(forecast, scoring) if published else forecast.survival)


def scored_survival(forecast: Forecast, scoring: Scoring) -> Array:
    """`own_time_survival` under the scoring's protocol, always in the shape (rows, 2)."""
    test = scoring.test
    if scoring.protocol == "published":
        own = _survival_at(forecast.survival, test.time, test)
    else:
        own = own_time_survival(test, forecast.survival)
    return own if own.ndim == 2 else np.column_stack([own, own])


def _survival_at(survival: Callable[[Array], ArrayLike], times: Array, y: Any) -> Array:
    """Each row's survival at its own `times`, which have the shape (rows,) or (rows, k)."""
    rows, flat = len(times), times.ravel()
    row = np.arange(rows).repeat(len(flat) // rows)
    grid = reading_times(flat, rows)
    columns = read_columns(lambda at: as_survival(survival(at), (rows, len(at)), y), grid, rows)
    right = np.searchsorted(grid, flat)
    back = (grid[right] - flat) / np.diff(grid, prepend=-np.inf)[right]
    own, previous = np.empty(len(flat)), np.ones(rows)
    for column, members in zip(columns, group_positions(right, len(grid)), strict=True):
        here = column[row[members]]
        own[members] = here + back[members] * (previous[row[members]] - here)
        previous = column
    return own.reshape(times.shape)


def _read_shares(y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, bins: int) -> Array:
    """Each row's share in each bin, shape (rows, bins)."""
    if not isinstance(bins, int | np.integer) or bins < 2:
        raise InputError(f"bins must be a whole number of at least 2, not {bins!r}.")
    test = scored_outcomes(y, survival=survival)
    require_one_kind(test, "D-calibration")
    if not test.event.any():
        # Curves that stay at 1 would otherwise look perfectly calibrated.
        raise UndefinedError("D-calibration is undefined: no scored row has an event. Score more rows.")
    own = own_time_survival(y, survival) if callable(survival) else survival
    if np.ndim(own) == 2:
        end, start = as_survival(own, (len(test), 2)).T
    else:
        end = start = as_survival(own, (len(test),))
        _require_fine_times(test)
    return bin_shares(*row_stretches(test, end, start), bins)


def row_stretches(test: Outcomes, end: Array, start: Array) -> tuple[Array, Array]:
    """The lowest survival and the width over which each row is spread, from `own_time_survival`'s columns."""
    low = np.where(test.event, end, 0)
    return low, start - low


def bin_shares(low: Array, width: Array, bins: int) -> Array:
    """The share of each of the `row_stretches` in each bin, shape (rows, bins)."""
    low, width, edges = low[:, None], width[:, None], np.arange(1, bins) / bins
    below = np.divide((edges - low).clip(0, width), width, out=1.0 * (low < edges), where=width > 0)
    return np.diff(below, prepend=0, append=1)


def _require_fine_times(test: Outcomes) -> None:
    """Unspread, d events at one time add about ``2.5 d^2 / rows`` to the statistic."""
    steps = RecordedSteps(test)
    most = steps.events.argmax()
    if steps.events[most] > max(_MOST_COPIES, np.sqrt(len(test)) / 2):
        raise InputError(
            f"survival has one value per row, but {steps.events[most]} events share the time "
            f"{steps.times[most]:g}, and must be spread over their step. Pass the curves as a function of "
            "times, or own_time_survival(y, function)."
        )


def _chi_square(histogram: Array) -> float:
    expected = histogram.mean()
    return float(((histogram - expected) ** 2).sum() / expected)
