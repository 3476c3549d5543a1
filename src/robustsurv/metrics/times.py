"""The times at which curves are read: within follow-up, on a default grid, or at their own."""

from collections.abc import Callable, Iterator

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.censoring import CensoringCurve

GRID_POINTS = 100
FOLLOW_UP_QUANTILE = 0.9
# Keeps every weight within the default horizon at or below 10.
SMALLEST_UNCENSORED = 0.1
# Rows times distinct times. Above this the curves are read on a grid, so that the work is linear in rows.
EXACT_VALUES = 20_000_000
FEWEST_GRID_POINTS = 200
# Values asked of a curve in one call: 16 MB in float64.
BLOCK_VALUES = 2_000_000


class RecordedSteps:
    """The steps in which times were recorded: the distinct event `times`, with the `events` at each.

    Events share a time where times are rounded, or are found at visits. Such an event is known only to have
    come after the event time before it, and by its own. An event alone at its time is taken as exact.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self.times, self.events = np.unique(outcomes.time[outcomes.event], return_counts=True)

    def shared(self, times: Array) -> Array:
        """Whether several events came at each of `times`."""
        return np.isin(times, self.times[self.events > 1])

    def start(self, times: Array) -> Array:
        """The last event time before each of `times`, or minus infinity."""
        return np.append(-np.inf, self.times)[np.searchsorted(self.times, times)]

    def inside(self, times: Array) -> Array:
        """Whether each of `times` lies strictly within a step that ends in several events."""
        following = np.append(self.times, np.inf)[np.searchsorted(self.times, times)]
        return self.shared(following) & (times < following)


def end_of_follow_up(test: Outcomes) -> float:
    """The time after which the rows say nothing. Without censoring, every row's state is known for ever."""
    return np.inf if test.ended.all() else float(test.time.max())


def require_follow_up(test: Outcomes, horizon: float, score: str) -> None:
    """Raise `UndefinedError` unless the rows show who is free of the event at `horizon`."""
    end = end_of_follow_up(test)
    if horizon > end or (horizon == end and not test.ended[test.time == end].all()):
        raise UndefinedError(
            f"{score} is undefined at {horizon:g}: no scored row is followed beyond {end:g}. Use times in "
            f"the range [0, {end:g}), such as brier_times(y_train, y)."
        )


def default_horizon(*cohorts: Outcomes) -> float:
    """The earliest of the cohorts' own horizons.

    That of a cohort is its latest time up to the 90th percentile of follow-up at which G is at least 0.1.
    The percentile alone is not enough: where most rows are censored on a study's closing day, it is
    that day, and G is zero there.
    """
    horizon = min(map(_own_horizon, cohorts))
    if horizon == 0:
        raise UndefinedError(
            "There is no default horizon: nearly all training rows, or scored rows, end at time 0 or are "
            "censored at the first time after it. Check the time and event columns."
        )
    return horizon


def default_grid(train: Outcomes, test: Outcomes) -> Array:
    """Equal steps up to the default horizon, or the scored rows' event times where those are coarser.

    Between two coarse times nobody is seen to have an event, so a true smooth curve would look too low.
    """
    horizon, steps = default_horizon(train, test), RecordedSteps(test)
    early = (steps.times > 0) & (steps.times <= horizon)
    recorded, events = np.union1d(steps.times[early], horizon), steps.events[early]
    coarse = len(recorded) < GRID_POINTS and events[events > 1].sum() > events.sum() / 2
    return recorded if coarse else equal_steps(horizon)


def equal_steps(horizon: float) -> Array:
    """Time 0 is left out."""
    return np.linspace(horizon / GRID_POINTS, horizon, GRID_POINTS)


def _own_horizon(outcomes: Outcomes) -> float:
    curve = CensoringCurve(outcomes)
    early = curve.times <= np.quantile(outcomes.time, FOLLOW_UP_QUANTILE)
    return float(curve.times[early & (curve.values >= SMALLEST_UNCENSORED)].max(initial=0))


def reading_times(times: Array, rows: int) -> Array:
    """The distinct `times`, or evenly spaced quantiles of them, first and last included, if too many."""
    distinct = np.unique(times)
    points = max(EXACT_VALUES // rows, FEWEST_GRID_POINTS)
    if len(distinct) <= points:
        return distinct
    return np.unique(np.quantile(times, np.linspace(0, 1, points), method="inverted_cdf"))


def read_columns(curves: Callable[[Array], Array], times: Array, rows: int) -> Iterator[Array]:
    """Yield the columns of ``curves(times)``, each of the shape (rows,), holding one block at a time."""
    width = max(BLOCK_VALUES // rows, 1)
    for first in range(0, len(times), width):
        yield from curves(times[first : first + width].copy()).T


def group_positions(group: Array, groups: int) -> list[Array]:
    """For each k below `groups`, the positions at which `group` is k."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group, minlength=groups).cumsum()[:-1])
