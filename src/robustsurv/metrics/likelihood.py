"""The negative log-likelihood, summed over rows, on time intervals that serve every family alike.

A step curve has no density, so each curve is read at the intervals' edges and its hazard is taken as
constant between them. With ``dH[k]`` the rise of the cumulative hazard over interval k, a row's
negative log-likelihood is ``sum_k exposure[k] * dH[k] - event[k] * log dH[k]``. It has no time unit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.blocks import blocks
from robustsurv.errors import UndefinedError, UnsupportedError
from robustsurv.forecast import Band, Forecast, as_predictions
from robustsurv.metrics.scoring import (
    Scoring,
    as_survival,
    once_per_scoring,
    require_one_kind,
    scored_outcomes,
)
from robustsurv.metrics.times import RecordedSteps, end_of_follow_up
from robustsurv.outcomes import Array, Outcomes, as_scored

INTERVALS = 10
LAST_QUANTILE = 0.95  # too few rows are at risk later for a hazard to be estimated
# A curve that is flat over an event's interval costs -log(SMALLEST_RISE), about 28, instead of infinity.
SMALLEST_RISE = 1e-12


@dataclass(frozen=True)
class Intervals:
    """`edges` has the shape (k + 1,) and starts at 0; `exposure` and `event` have the shape (rows, k).

    `exposure` is the share of each interval that a row was followed for. `event` (bool) marks the interval
    of its event. Rows that outlast the last edge count as censored there.
    """

    edges: Array
    exposure: Array
    event: Array

    def __getitem__(self, rows: slice | Array) -> "Intervals":
        return Intervals(self.edges, self.exposure[rows], self.event[rows])


def time_intervals(train: Outcomes, test: Outcomes) -> Intervals:
    """Place the `test` rows in those of the training intervals that end within their follow-up.

    If it ends within the first, it is the one interval.
    """
    edges, end = interval_edges(train), end_of_follow_up(test)
    if end == 0:
        raise UndefinedError("The likelihood is undefined: every scored row ends at time 0.")
    edges = edges[edges <= end] if end >= edges[1] else np.array([0, end])
    # Counting the whole of an event's step as survived would favour curves with too little hazard.
    steps = RecordedSteps(train)
    middle = (steps.start(test.time).clip(min=0) + test.time) / 2
    time = np.where(test.event & steps.shared(test.time), middle, test.event_time)
    return place(Outcomes(time, test.event), edges)


def interval_edges(train: Outcomes) -> Array:
    """From 0 on, with equal shares of the training events between them."""
    # At the very last time a Kaplan-Meier curve may drop to zero, which no likelihood forgives.
    events = train.time[train.event & (train.time > 0) & (train.time < train.time.max())]
    if len(events) == 0:
        raise UndefinedError("The likelihood is undefined: no training event falls inside the follow-up.")
    levels = LAST_QUANTILE * np.arange(1, INTERVALS + 1) / INTERVALS
    return np.append(0.0, np.unique(np.quantile(events, levels, method="inverted_cdf")))


def place(test: Outcomes, edges: Array) -> Intervals:
    """Each row's exposure and event in the intervals between `edges`."""
    exposure = test.time[:, None] - edges[:-1]
    np.divide(exposure, np.diff(edges), out=exposure).clip(0, 1, out=exposure)
    interval = np.searchsorted(edges[1:], test.time)
    event = test.event[:, None] & (interval[:, None] == np.arange(len(edges) - 1))
    return Intervals(edges, exposure, event)


def nll(y_train: Any, y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike) -> float:
    """The negative log-likelihood of curves whose hazard is constant within time intervals.

    A row adds ``sum_k exposure[k] * dH[k] - event[k] * log dH[k]``, where ``dH[k]`` is the rise of
    ``-log S`` over interval k and ``exposure[k]`` the share of it that the row was followed for. It needs
    no density and has no time unit. It is infinite if a row enters an interval in which its curve is zero.
    Intervals that end after the scored rows' follow-up are left out.

    Step curves have no density, which is why the curves are read at the edges of the intervals of
    `nll_times`. If follow-up ends within the first, it is the one interval. Rows that outlast the last edge
    count as censored there. An event at a time that training events share counts as followed to the middle of
    their step. An event where the curve is flat costs ``-log 1e-12``, about 28. The benchmark's published
    protocol uses the model's own density instead, and so cannot score step curves.

    Args:
        y_train: Outcomes whose events cut the intervals, each of which holds an equal share of them.
        y: Outcomes of the scored rows.
        survival: A function from times to survival of the shape (rows, times), such as
            ``lambda times: model.predict_survival(X, times)``, or its value at ``nll_times(y_train)``.

    Returns:
        The sum over rows. Lower is better.

    Reference: Friedman (1982), Piecewise exponential models for survival data with covariates,
    Annals of Statistics 10.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import nll
        >>> train, test = simulate(200), simulate(200, random_state=1)
        >>> nll(train.y, test.y, test.survival) < nll(train.y, test.y, train.survival)
        True
    """
    train, test = as_scored(y_train), scored_outcomes(y, survival=survival)
    require_one_kind(test, "The likelihood")
    intervals = time_intervals(train, test)
    edges = intervals.edges
    if callable(survival):
        values = as_survival(survival(edges.copy()), (len(test), len(edges)), y)
    else:
        given = interval_edges(train)
        if edges[1] < given[1]:
            raise UndefinedError(
                f"The likelihood is undefined: survival starts at {given[1]:g}, but no scored row is "
                f"followed beyond {edges[1]:g}. Pass the curves as a function of times."
            )
        values = as_survival(survival, (len(test), len(given)))[:, : len(edges)]
    with np.errstate(divide="ignore"):
        cumulative_hazard = -np.log(values)
    return float(interval_nll(cumulative_hazard, intervals).sum())


def nll_times(y_train: Any) -> Array:
    """The times at which `nll` reads each curve: the edges of its intervals, starting at 0.

    There are up to ten intervals, which hold equal shares of the first 95% of the training events.

    Args:
        y_train: Outcomes of the training rows.

    Returns:
        The edges, rising.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import nll_times
        >>> nll_times(simulate(500).y).shape
        (11,)
    """
    return interval_edges(as_scored(y_train))


def interval_nll(cumulative_hazard: Array, intervals: Intervals, event_rise: Array | None = None) -> Array:
    """Each row's loss, shape (rows,), from its cumulative hazard at the edges, shape (rows, edges).

    `event_rise`, shape (rows, intervals), replaces the curve's own rise in the events' term.
    """
    shape = len(intervals.exposure), len(intervals.edges)
    cumulative_hazard = as_predictions(cumulative_hazard, shape, "The cumulative hazard")
    losses = [
        _block_nll(cumulative_hazard[rows], intervals[rows], None if event_rise is None else event_rise[rows])
        for rows in blocks(*shape)
    ]
    return np.concatenate(losses)


def _block_nll(cumulative_hazard: Array, intervals: Intervals, event_rise: Array | None) -> Array:
    # Set infinities aside, since both inf - inf and 0 * inf are NaN.
    infinite = np.isinf(cumulative_hazard)
    finite = np.where(infinite, 0, cumulative_hazard) if infinite.any() else cumulative_hazard
    rise, events = np.maximum(finite[:, 1:] - finite[:, :-1], SMALLEST_RISE), np.flatnonzero(intervals.event)
    event_rise = rise.take(events) if event_rise is None else np.fmax(event_rise.take(events), SMALLEST_RISE)
    loss = np.einsum("ik,ik->i", intervals.exposure, rise)
    loss[events // rise.shape[1]] -= np.log(event_rise)
    if finite is not cumulative_hazard:
        loss[(infinite[:, 1:] & (intervals.exposure + intervals.event > 0)).any(axis=1)] = np.inf
    return loss


@once_per_scoring
def scoring_intervals(scoring: Scoring) -> Intervals:
    """The intervals of a split, and its test rows' places in them."""
    if scoring.protocol == "published":
        return place(scoring.test, interval_edges(scoring.train))
    return time_intervals(scoring.train, scoring.test)


def row_losses(forecast: Forecast, scoring: Scoring) -> Array:
    """Each test row's negative log-likelihood under the protocol, shape (rows,)."""
    require_one_kind(scoring.test, "The likelihood")
    if scoring.protocol != "published":
        intervals = scoring_intervals(scoring)
        return interval_nll(forecast.cumulative_hazard(intervals.edges.copy()), intervals)
    if forecast.density_nll is None:
        raise UnsupportedError(
            "The published likelihood needs a density, and this model's step curves have none. "
            "The default protocol scores every model."
        )
    return as_predictions(forecast.density_nll(scoring.test), (len(scoring.test),), "The likelihood")


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The negative log-likelihood, summed over the test rows."""
    with np.errstate(over="ignore"):
        return float(row_losses(forecast, scoring).sum())


def worst_case(band: Band, scoring: Scoring) -> float:
    """Under proportional hazards a row's loss is convex in its log-hazard, so it is largest at an end.

    Otherwise the exposure term takes the most hazard, and the events' term the smallest rise.
    """
    require_one_kind(scoring.test, "The likelihood")
    if band.smallest_rise is None:
        losses = np.maximum(row_losses(band.low, scoring), row_losses(band.high, scoring))
    elif scoring.protocol == "published":
        raise UnsupportedError("The published likelihood is certified only under proportional hazards.")
    else:
        intervals = scoring_intervals(scoring)
        most = band.high.cumulative_hazard(intervals.edges.copy())
        # The exposure term counts from the first edge, where an imported curve may already have hazard.
        most = np.hstack([band.low.cumulative_hazard(intervals.edges[:1].copy()), most[:, 1:]])
        losses = interval_nll(most, intervals, band.smallest_rise(intervals.edges.copy()))
    with np.errstate(over="ignore"):
        return float(losses.sum())
