"""The Brier score with inverse-probability-of-censoring weights, and its integral over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.censoring import CensoringCurve, EventWeights, default_grid
from robustsurv.metrics.checks import as_survival
from robustsurv.metrics.memo import once_per_scoring
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times

PUBLISHED_GRID_POINTS = 1000
# The published grid stops this fraction short of the last test time, which scikit-survival refuses.
PUBLISHED_MARGIN = 1e-9


@dataclass(frozen=True)
class BrierTerms:
    """The integrated score as ``sum(weight * (alive - survival) ** 2)``, with survival read at `times`.

    `weight` and `alive` (bool) have the shape (rows, times). `weight` holds the censoring weights, the
    trapezoid rule and the mean over rows. All three arrays are read-only.
    """

    times: Array
    weight: Array
    alive: Array

    def row_losses(self, survival: Array) -> Array:
        """Each row's part of the score, shape (rows,). They add up to it."""
        error = as_survival(survival, self.weight.shape) - self.alive
        return np.einsum("it,it,it->i", self.weight, error, error)


def brier(
    y_train: Any, y: Any, survival: ArrayLike, times: ArrayLike, *, weights: EventWeights = "before"
) -> Array:
    """The weighted mean squared error of the survival probabilities, one score per time.

    At time t a row adds ``S(t)^2 / G(T-)`` if its event came at ``T <= t``, ``(1 - S(t))^2 / G(t)`` if
    it is followed beyond t, and nothing if it was censored by then.

    Args:
        y_train: Outcomes from which the censoring curve G is estimated.
        y: Outcomes of the scored rows.
        survival: Shape (rows, times).
        times: In any order, repeats allowed. The scores come in the same order.
        weights: ``"at"`` weights an event by ``1 / G(T)``, as scikit-survival does.

    Raises:
        UndefinedError: G is zero at one of the times, or every scored row is censored by then.

    Reference: Graf et al. (1999), Assessment and comparison of prognostic classification schemes for
    survival data, Statistics in Medicine 18.
    """
    weight, alive = _weights(as_outcomes(y_train), as_outcomes(y), as_times(times), weights)
    error = as_survival(survival, weight.shape) - alive
    return np.einsum("it,it,it->t", weight, error, error) / len(error)


def integrated_brier(
    y_train: Any, y: Any, survival: ArrayLike, times: ArrayLike, *, weights: EventWeights = "before"
) -> float:
    """The mean of `brier` from the first time to the last, by the trapezoid rule.

    The arguments are those of `brier`. `brier_times` gives the benchmark's grid.
    """
    shares = _trapezoid_shares(as_times(times))
    return float(shares @ brier(y_train, y, survival, times, weights=weights))


def brier_times(y_train: Any) -> Array:
    """The default grid: 100 equal steps up to a horizon at which no censoring weight exceeds 10."""
    return default_grid(as_outcomes(y_train))


@once_per_scoring
def brier_terms(scoring: Scoring) -> BrierTerms:
    """The grid, weights and targets of a split, under its protocol."""
    train, test = scoring.train, scoring.test
    if scoring.protocol == "published":
        first, last = test.time.min(), test.time.max() * (1 - PUBLISHED_MARGIN)
        if last <= first:
            raise UndefinedError(f"The integrated Brier score is undefined: all test times are {first:g}.")
        times = np.linspace(first, last, PUBLISHED_GRID_POINTS)
        both = Outcomes(np.append(train.time, test.time), np.append(train.event, test.event))
        weight, alive = _weights(both, test, times, "at")
    else:
        times = default_grid(train)
        weight, alive = _weights(train, test, times, "before")
    weight *= _trapezoid_shares(times) / len(test)
    for shared in (times, weight, alive):
        shared.flags.writeable = False
    return BrierTerms(times, weight, alive)


def row_losses(forecast: Forecast, scoring: Scoring) -> Array:
    """Each test row's part of the integrated score, shape (rows,)."""
    terms = brier_terms(scoring)
    return terms.row_losses(forecast.survival(terms.times.copy()))


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The integrated Brier score on the protocol's grid."""
    return float(row_losses(forecast, scoring).sum())


def worst_case(band: Band, scoring: Scoring) -> float:
    """Each row at each time takes the end of its band that lies farther from what happened."""
    terms = brier_terms(scoring)
    lowest, highest = (end.survival(terms.times.copy()) for end in (band.high, band.low))
    return float(terms.row_losses(np.where(terms.alive, lowest, highest)).sum())


def _weights(train: Outcomes, test: Outcomes, times: Array, weights: EventWeights) -> tuple[Array, Array]:
    """Each row's censoring weight at each time, and whether it is known to be alive then."""
    if len(times) == 0:
        raise InputError("times is empty. Give at least one horizon.")
    curve = CensoringCurve(train)
    survivors = curve.survivor_weights(times)
    events = curve.event_weights(test, times.max(), weights)
    # With no weight on any row, every model would score a perfect 0.
    if not events.any() and times.max() >= test.time.max():
        raise UndefinedError(
            f"The Brier score is undefined at {times.max():g}: every scored row is censored by then. "
            f"Use a horizon in the range [0, {test.time.max():g})."
        )
    alive = test.time[:, None] > times
    return np.where(alive, survivors, events[:, None]), alive


def _trapezoid_shares(times: Array) -> Array:
    """Each time's weight in a mean by the trapezoid rule. Repeats of a time split its weight."""
    distinct, group, repeats = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        raise InputError("times must hold two different values to integrate over. For one time, use brier.")
    halves = np.diff(distinct) / (2 * (distinct[-1] - distinct[0]))
    return ((np.append(halves, 0) + np.append(0, halves)) / repeats)[group]
