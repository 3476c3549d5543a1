"""How far the scored rows' follow-up reaches, and the default horizon and grid within it."""

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.metrics.steps import Steps
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.censoring import CensoringCurve

GRID_POINTS = 100
FOLLOW_UP_QUANTILE = 0.9
# Keeps every weight within the default horizon at or below 10.
SMALLEST_UNCENSORED = 0.1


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
    horizon, steps = default_horizon(train, test), Steps(test)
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
