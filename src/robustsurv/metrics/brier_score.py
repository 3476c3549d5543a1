"""The Brier score with censoring weights, of survival or of a cause's incidence, and its mean over time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.blocks import BLOCK_CELLS, blocks
from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.scoring import (
    Scoring,
    as_probabilities,
    as_survival,
    once_per_scoring,
    scored_outcomes,
)
from robustsurv.metrics.times import default_grid, end_of_follow_up, require_follow_up
from robustsurv.outcomes import Array, Outcomes, as_cause, as_scored, as_times
from robustsurv.survival.censoring import EventWeights, censoring_curve
from robustsurv.survival.risk_sets import cumulative_incidence, step

PUBLISHED_GRID_POINTS = 1000
# The published grid stops this fraction short of the last test time, which scikit-survival refuses.
PUBLISHED_MARGIN = 1e-9
# Up to this many (row, time) weights are kept between scores. More are worked out again, block by block.
KEPT_CELLS = 4_000_000
# Arithmetic along a shorter axis than this is slower than taking one time after another.
_FEWEST_TIMES = 16


@dataclass(frozen=True)
class BrierTerms:
    """The integrated score as ``sum(weight * (alive - survival) ** 2)``, with survival read at `times`.

    Attributes:
        follow_up: Each row's time.
        event: Whether that ended in the event. After a competing one, a row stays free of it.
        survivor_weights, event_weights: The censoring weights, of the shapes (times,) and (rows,).
        shares: Each time's part in the trapezoid rule, divided by the number of rows.
    """

    times: Array
    follow_up: Array
    event: Array
    survivor_weights: Array
    event_weights: Array
    shares: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.follow_up), len(self.times)

    @cached_property
    def alive(self) -> Array:
        """Who has not had the event, shape (rows, times), as is `weight`. On many rows, take a `part`."""
        return np.where(self.event, self.follow_up, np.inf)[:, None] > self.times

    @cached_property
    def weight(self) -> Array:
        followed = self.follow_up[:, None] > self.times
        return np.where(followed, self.survivor_weights, self.event_weights[:, None]) * self.shares

    def part(self, rows: slice | Array = slice(None), times: slice = slice(None)) -> "BrierTerms":
        return BrierTerms(
            self.times[times],
            self.follow_up[rows],
            self.event[rows],
            self.survivor_weights[times],
            self.event_weights[rows],
            self.shares[times],
        )

    def row_losses(self, survival: Array) -> Array:
        """Each row's part of the score, shape (rows,). They add up to it."""
        error = as_survival(survival, self.shape) - self.alive
        return np.einsum("it,it,it->i", self.weight, error, error)

    def read_losses(self, survival: Callable[["BrierTerms"], Array]) -> Array:
        """`row_losses` without a (rows, times) array: `survival` is asked for one part after another."""
        parts: Iterable[BrierTerms] = self._kept if np.prod(self.shape) <= KEPT_CELLS else self._by_time()
        return sum((part.row_losses(survival(part)) for part in parts), np.zeros(len(self.follow_up)))

    @cached_property
    def _kept(self) -> list["BrierTerms"]:
        return list(self._by_time())

    def _by_time(self) -> Iterator["BrierTerms"]:
        rows, times = self.shape
        cells_each = rows if rows * _FEWEST_TIMES <= BLOCK_CELLS else BLOCK_CELLS
        return (self.part(times=block) for block in blocks(times, cells_each))


def brier(
    y_train: Any, y: Any, survival: ArrayLike, times: ArrayLike, *, weights: EventWeights = "scored"
) -> Array:
    """The weighted mean squared error of the survival probabilities, one score per time.

    At time t a row adds ``S(t)^2 / G(T-)`` if its event came at ``T <= t``, ``(1 - S(t))^2 / G(t)`` if
    it is followed beyond t, and nothing if it was censored by then.

    The *censoring curve* ``G(t)`` is the reverse Kaplan-Meier estimate of the chance of being uncensored
    after t, and ``G(T-)`` is its value just before T. Dividing by it makes up for the censored rows, if
    censoring is independent of both the event and the features. The training rows' curve is right only where
    both cohorts were censored alike.

    No score reads a curve past the last scored time, unless no scored row is censored. Curves describe the
    times as recorded, so ``S(3)`` is the chance of no event recorded at 3 or earlier. To score curves of
    exact times on rounded ones, first move each time to the end of its step: add 1 to completed months, and a
    half to the nearest month.

    Args:
        y_train: Outcomes of the training rows; see `weights`.
        y: Outcomes of the scored rows.
        survival: Shape (rows, times).
        times: In any order, repeats allowed. The scores come in the same order.
        weights: By default the censoring curve G is that of the scored rows. ``"before"`` takes it from
            `y_train`. So does ``"at"``, which also weights an event by ``G(T)``, as scikit-survival does.

    Returns:
        The mean over rows at each time, shape (times,). Lower is better.

    Raises:
        UndefinedError: One of the times lies past the scored rows' follow-up, or G is zero there.

    Reference: Graf et al. (1999), Assessment and comparison of prognostic classification schemes for
    survival data, Statistics in Medicine 18.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> brier(y, y, np.full((4, 2), 0.5), [1, 2])
        array([0.25, 0.25])
    """
    terms = _terms(as_scored(y_train), scored_outcomes(y, survival=survival), as_times(times), weights)
    survival, scores = as_survival(survival, terms.shape), np.zeros(len(terms.times))
    for rows in blocks(*terms.shape):
        part = terms.part(rows)
        error = survival[rows] - part.alive
        scores += np.einsum("it,it,it->t", part.weight, error, error)
    return scores


def integrated_brier(
    y_train: Any, y: Any, survival: ArrayLike, times: ArrayLike, *, weights: EventWeights = "scored"
) -> float:
    """The mean of `brier` from the first time to the last, by the trapezoid rule.

    The benchmark's ``ibs`` uses the grid of `brier_times`. The published protocol takes scikit-survival's
    score on 1,000 points across the test times, with G from the training and test rows.

    Args:
        y_train: Outcomes of the training rows; see `weights`.
        y: Outcomes of the scored rows.
        survival: Shape (rows, times).
        times: At least two different ones, in any order.
        weights: By default the censoring curve G is that of the scored rows. ``"before"`` takes it from
            `y_train`. So does ``"at"``, which also weights an event by ``G(T)``, as scikit-survival does.

    Returns:
        One score. Lower is better.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import integrated_brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> integrated_brier(y, y, np.full((4, 2), 0.5), [1, 2])
        0.25
    """
    if len(np.unique(as_times(times))) < 2:
        raise InputError("times must hold two different values to integrate over. For one time, use brier.")
    shares = _trapezoid_shares(as_times(times))
    return float(shares @ brier(y_train, y, survival, times, weights=weights))


def brier_times(y_train: Any, y: Any = None, *, cause: int | None = None) -> Array:
    """The default grid: 100 equal steps up to a horizon that both cohorts' follow-up supports.

    A cohort's *horizon* is its latest time that is at most the 90th percentile of its follow-up and has
    ``G >= 0.1``, so no censoring weight up to it exceeds 10. The grid ends at the earlier of the two cohorts'
    horizons, so models that are scored on one split share it. Where most scored events share their time and
    the grid would be finer than their steps, it is their times up to the horizon, and the horizon itself.

    Args:
        y_train: Outcomes of the training rows.
        y: Outcomes of the scored rows. Leave it out only to score the rows of `y_train` themselves.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        The times, rising.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import brier_times
        >>> brier_times(simulate(200).y, simulate(100, random_state=1).y).shape
        (100,)
    """
    return default_grid(as_scored(y_train, cause), as_scored(y_train if y is None else y, cause))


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
        terms = _terms(both, test, times, "at")
    else:
        terms = _terms(train, test, default_grid(train, test), "scored")
    terms.times.flags.writeable = False
    return replace(terms, shares=terms.shares * _trapezoid_shares(terms.times))


def row_losses(forecast: Forecast, scoring: Scoring) -> Array:
    """Each test row's part of the integrated score, shape (rows,)."""
    return brier_terms(scoring).read_losses(lambda part: forecast.survival(part.times.copy()))


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The integrated Brier score on the protocol's grid."""
    return float(row_losses(forecast, scoring).sum())


def worst_case(band: Band, scoring: Scoring) -> float:
    """Each row at each time takes the end of its band that lies farther from what happened."""

    def farther(part: BrierTerms) -> Array:
        least, most = (end.survival(part.times.copy()) for end in (band.high, band.low))
        return np.where(part.alive, least, most)

    return float(brier_terms(scoring).read_losses(farther).sum())


def aalen_johansen(y: Any, times: ArrayLike, *, cause: int) -> Array:
    """The observed share of rows that have had `cause` by each time, shape (times,).

    Args:
        y: Outcomes whose `event` holds 0 for a censored row, and otherwise the code of its cause.
        times: In any order.
        cause: The code of the event.

    Returns:
        The cumulative incidence at each time, in the order given.

    Raises:
        UndefinedError: One of the times lies past the rows' follow-up.

    Reference: Aalen and Johansen (1978), An empirical transition matrix for non-homogeneous Markov chains
    based on censored observations, Scandinavian Journal of Statistics 5.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import aalen_johansen
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
        >>> aalen_johansen(y, [1, 2, 3], cause=1).round(2)
        array([0.25, 0.25, 0.5 ])
    """
    outcomes, times = as_scored(y, as_cause(cause)), as_times(times)
    if (times > (end := end_of_follow_up(outcomes))).any():
        raise UndefinedError(
            f"The incidence at {times.max():g} is unknown: no row is followed beyond {end:g}."
        )
    return step(*cumulative_incidence(outcomes), times, before=0.0)


def incidence_brier(y: Any, incidence: ArrayLike, times: ArrayLike, *, cause: int) -> Array:
    """The weighted mean squared error of a cause's predicted incidences F, one score per time.

    At time t a row adds ``(1 - F(t))^2 / G(T-)`` if it had this cause at ``T <= t``, ``F(t)^2 / G(T-)`` if
    it had another, ``F(t)^2 / G(t)`` if it is followed beyond t, and nothing if it was censored by then.
    The censoring curve G is that of these rows.

    Args:
        y: As for `aalen_johansen`.
        incidence: Shape (rows, times), such as ``model.predict_incidence(X, times, cause)``.
        times, cause: As for `aalen_johansen`.

    Returns:
        Shape (times,). Lower is better.

    Raises:
        UndefinedError: One of the times lies past the rows' follow-up.

    Reference: van Geloven et al. (2022), Validation of prediction models in the presence of competing
    risks, BMJ 377.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import incidence_brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
        >>> incidence_brier(y, np.full((4, 2), 0.5), [1, 3], cause=1)
        array([0.25, 0.25])
    """
    return brier(*_as_survival(y, incidence, times, cause), times)


def integrated_incidence_brier(y: Any, incidence: ArrayLike, times: ArrayLike, *, cause: int) -> float:
    """The mean of `incidence_brier` from the first time to the last, by the trapezoid rule.

    Args:
        y: Outcomes whose `event` holds 0 for a censored row, and otherwise the code of its cause.
        incidence: Shape (rows, times), such as ``model.predict_incidence(X, times, cause)``.
        times: At least two different ones. `brier_times` gives the benchmark's grid.
        cause: The code of the event.

    Returns:
        One score. Lower is better.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import integrated_incidence_brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
        >>> integrated_incidence_brier(y, np.full((4, 2), 0.5), [1, 3], cause=1)
        0.25
    """
    return integrated_brier(*_as_survival(y, incidence, times, cause), times)


def _as_survival(
    y: Any, incidence: ArrayLike, times: ArrayLike, cause: int
) -> tuple[Outcomes, Outcomes, Array]:
    test = scored_outcomes(y, as_cause(cause), incidence=incidence)
    shape, source = (len(test), len(as_times(times))), "model.predict_incidence(X, times, cause)"
    return test, test, 1 - as_probabilities(incidence, shape, "incidence", source)


def _terms(train: Outcomes, test: Outcomes, times: Array, weights: EventWeights) -> BrierTerms:
    """With every time counting in full."""
    if len(times) == 0:
        raise InputError("times is empty. Give at least one horizon.")
    curve = censoring_curve(train, test, weights)
    require_follow_up(test, times.max(), "The Brier score")
    survivors = curve.survivor_weights(times)
    events = curve.event_weights(test, times.max(), weights)
    return BrierTerms(times, test.time, test.event, survivors, events, np.full(len(times), 1 / len(test)))


def _trapezoid_shares(times: Array) -> Array:
    """Each time's weight in a mean by the trapezoid rule. Repeats of a time split its weight."""
    distinct, group, repeats = np.unique(times, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return 1 / repeats[group]
    halves = np.diff(distinct) / (2 * (distinct[-1] - distinct[0]))
    return ((np.append(halves, 0) + np.append(0, halves)) / repeats)[group]
