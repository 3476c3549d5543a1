"""The cumulative/dynamic area under the ROC curve, at given times and averaged over them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Forecast, as_predictions
from robustsurv.metrics.scoring import Scoring, scored_outcomes
from robustsurv.metrics.times import default_grid, default_horizon, equal_steps
from robustsurv.outcomes import Array, Outcomes, as_scored, as_times
from robustsurv.survival.censoring import EventWeights, censoring_curve
from robustsurv.survival.pairs import outranking
from robustsurv.survival.risk_sets import cumulative_incidence, step


def auc(
    y_train: Any,
    y: Any,
    risk: ArrayLike,
    times: ArrayLike,
    *,
    weights: EventWeights = "scored",
    cause: int | None = None,
) -> Array:
    """The chance that a row with an event by time t outranks one followed beyond t. One score per time.

    Each event is weighted by ``1 / G(T-)``, and exact ties count a half. For a `cause`, the rows with a
    competing event by t are among those to be outranked, also weighted by ``1 / G(T-)``.

    G is the censoring curve of `brier`. This score has no certificate.

    Args:
        y_train: Outcomes of the training rows; see `weights`.
        y: Outcomes of the scored rows.
        risk: Shape (rows,), or (rows, times) if it changes with time, as ``1 - survival`` does.
        times: In any order, repeats allowed. The scores come in the same order.
        weights: By default the censoring curve G is that of the scored rows. ``"before"`` takes it from
            `y_train`. So does ``"at"``, which also weights an event by ``G(T)``, as scikit-survival does.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        Shape (times,). Chance gives 0.5.

    Raises:
        UndefinedError: At one of the times G is zero, no event has come yet, or no row is left.

    Reference: Uno et al. (2007), Evaluating prediction rules for t-year survivors with censored
    regression models, Journal of the American Statistical Association 102.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import auc
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> auc(y, y, [4, 1, 3, 2], [1, 2])
        array([1. , 0.5])
    """
    test, horizons = scored_outcomes(y, cause, risk=risk), as_times(times)
    curve = censoring_curve(as_scored(y_train, cause), test, weights)
    if len(horizons) == 0:
        raise InputError("times is empty. Give at least one horizon.")
    first, end = _scorable_range(test)
    outside = (horizons < first) | (horizons >= end)
    if outside.any():
        raise UndefinedError(
            f"The AUC is undefined at {horizons[outside][0]:g}: it needs an event by then and a row "
            f"followed for longer. Use a horizon in the range [{first:g}, {end:g})."
        )
    shape = (len(test),) if np.ndim(risk) < 2 else (len(test), len(horizons))
    table = as_predictions(risk, shape, "risk").reshape(len(test), -1)
    columns = np.broadcast_to(table, (len(test), len(horizons))).T
    weight = curve.event_weights(test, horizons.max(), weights)
    parts = zip(columns, horizons, curve.survivor_weights(horizons), strict=True)
    return np.array([_area(test, weight, *part) for part in parts])


def mean_auc(
    y_train: Any,
    y: Any,
    risk: ArrayLike,
    times: ArrayLike,
    *,
    weights: EventWeights = "scored",
    cause: int | None = None,
) -> float:
    """The mean of `auc`, each time weighted by the rise of `y`'s observed risk since the one before.

    The benchmark's ``auc`` scores the cumulative hazard at those of `brier_times` that have an earlier test
    event and a later test row. The published protocol takes 100 equal steps to the training rows' horizon,
    with ``weights="at"``.

    Args:
        y_train: Outcomes of the training rows; see `weights`.
        y: Outcomes of the scored rows.
        risk: Shape (rows,), or (rows, times) if it changes with time.
        times: In any order, repeats allowed.
        weights: By default the censoring curve G is that of the scored rows. ``"before"`` takes it from
            `y_train`. So does ``"at"``, which also weights an event by ``G(T)``, as scikit-survival does.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        One score from 0 to 1.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import mean_auc
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> round(mean_auc(y, y, [4, 1, 3, 2], [1, 2]), 2)
        0.75
    """
    areas = auc(y_train, y, risk, times, weights=weights, cause=cause)
    distinct, group, repeats = np.unique(as_times(times), return_inverse=True, return_counts=True)
    rises = np.diff(step(*cumulative_incidence(as_scored(y, cause)), distinct, before=0.0), prepend=0.0)
    return float(np.average(areas, weights=(rises / repeats)[group]))


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The mean AUC of the cumulative hazard, over those times of the default grid that can be scored."""
    train, test, published = scoring.train, scoring.test, scoring.protocol == "published"
    grid = equal_steps(default_horizon(train)) if published else default_grid(train, test)
    first, end = _scorable_range(test)
    times = grid[(grid >= first) & (grid < end)]
    if len(times) == 0:
        raise UndefinedError(
            f"The AUC is undefined: the test rows can be scored in the range [{first:g}, {end:g}), "
            f"which holds no time of the grid from {grid[0]:g} to {grid[-1]:g}. Score more rows."
        )
    weights: EventWeights = "at" if published else "scored"
    return mean_auc(train, test, forecast.cumulative_hazard(times), times, weights=weights)


def _scorable_range(test: Outcomes) -> tuple[float, float]:
    """From the first event up to, but not including, the last time."""
    first, end = test.time[test.event].min(initial=np.inf), test.time.max()
    if first >= end:
        raise UndefinedError("The AUC is undefined: no scored row outlasts an event. Score more rows.")
    return first, end


def _area(test: Outcomes, ended_weight: Array, risk: Array, horizon: float, survivor_weight: float) -> float:
    followed = test.time > horizon
    cases, controls = test.event & ~followed, followed | test.competes
    # Relative to those who are followed, whose sums then stay exact.
    weight = np.where(followed, 1, ended_weight / survivor_weight)
    return outranking(risk, weight, cases, controls).share
