"""Uno's concordance, which reweights pairs so that it does not depend on the censoring."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.joint import BUDGETS, joint_bound
from robustsurv.metrics.scoring import Scoring, once_per_scoring, scored_outcomes
from robustsurv.metrics.times import default_horizon, require_follow_up
from robustsurv.outcomes import Outcomes, as_scored, as_times
from robustsurv.survival.censoring import CensoringCurve, EventWeights, censoring_curve
from robustsurv.survival.pairs import WeightedPairs


def uno_concordance(
    y_train: Any,
    y: Any,
    risk: ArrayLike,
    horizon: float | None = None,
    *,
    weights: EventWeights = "scored",
    cause: int | None = None,
) -> float:
    """Harrell's concordance with each pair weighted by ``1 / G(T-)^2`` at its earlier row's time T.

    For a `cause`, an event is also compared with each competing event at an earlier time U, with the weight
    ``1 / (G(T-) G(U-))`` (Wolbers et al., 2014).

    ``G(T-)`` is the chance of being uncensored just before T; see `brier`. The benchmark and ``evaluate``
    count events up to and including the horizon of `brier_times`. The published protocol stops at the
    training rows' horizon, with ``weights="at"``.

    Args:
        y_train: Outcomes of the training rows; see `weights`.
        y: Outcomes of the scored rows.
        risk: Shape (rows,). Higher means an earlier event.
        horizon: Count only pairs with ``T < horizon``. Without one, a few late pairs can dominate.
        weights: By default the censoring curve G is that of the scored rows. ``"before"`` takes it from
            `y_train`. So does ``"at"``, which also weights an event by ``G(T)``, as scikit-survival does.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        A share from 0 to 1. Chance gives 0.5.

    Raises:
        UndefinedError: The horizon lies past the scored rows' follow-up, no pair is comparable before
            it, or G is zero where it is needed.

    Reference: Uno et al. (2011), On the C-statistics for evaluating overall adequacy of risk prediction
    procedures with censored survival data, Statistics in Medicine 30.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import uno_concordance
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> uno_concordance(y, y, [4, 1, 3, 2], horizon=3)
        0.6
    """
    test = scored_outcomes(y, cause, risk=risk)
    curve = censoring_curve(as_scored(y_train, cause), test, weights)
    last = np.inf
    if horizon is not None:
        horizons = as_times(horizon, "horizon")
        if len(horizons) != 1:
            raise InputError(f"horizon must be one time, not {len(horizons)}. Call once for each.")
        last = np.nextafter(horizons[0], -np.inf)
        require_follow_up(test, last, "Uno's concordance")
        if weights != "scored":
            curve.require_follow_up(horizons)
    return _pairs(curve, test, last, weights).concordance(risk)


@once_per_scoring
def weighted_pairs(scoring: Scoring) -> WeightedPairs:
    """For events up to the default horizon."""
    train, test, published = scoring.train, scoring.test, scoring.protocol == "published"
    weights: EventWeights = "at" if published else "scored"
    last = default_horizon(train) if published else default_horizon(train, test)
    return _pairs(censoring_curve(train, test, weights), test, last, weights)


def score(forecast: Forecast, scoring: Scoring) -> float:
    """Uno's concordance of the forecast's risks, up to and including the default horizon."""
    return weighted_pairs(scoring).concordance(forecast.risk)


def worst_case(band: Band, scoring: Scoring) -> float:
    """As for Harrell's concordance, since the weights do not depend on the risks."""
    weighted, ends = weighted_pairs(scoring), (band.low.risk, band.high.risk)
    ((_, pairs),) = weighted.by_fold
    bound = joint_bound(pairs, *ends, BUDGETS[scoring.budget], weighted.weight)
    return weighted.pooled(bound, weighted.with_competitors(*ends))


def _pairs(curve: CensoringCurve, test: Outcomes, last: float, side: EventWeights) -> WeightedPairs:
    """Of the events up to `last`."""
    # An event that is in no pair needs no weight, so it may lie where G is zero.
    latest = test.time == test.time.max()
    paired = Outcomes(test.time, test.event & (~latest | (latest & ~test.event).any()))
    pairs = WeightedPairs(test, curve.event_weights(test if test.competes.any() else paired, last, side))
    if not pairs.total:
        raise UndefinedError(
            "Uno's concordance is undefined: no pair is comparable before the horizon. "
            f"Use a horizon after {test.time[paired.event].min():g}."
        )
    return pairs
