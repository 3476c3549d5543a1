"""Uno's concordance, which reweights pairs so that it does not depend on the censoring."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.censoring import CensoringCurve, EventWeights, censoring_curve
from robustsurv.metrics.checks import scored_outcomes
from robustsurv.metrics.horizons import default_horizon, require_follow_up
from robustsurv.metrics.joint import BUDGETS, joint_bound
from robustsurv.metrics.memo import once_per_scoring
from robustsurv.metrics.pairs import Pairs, scoring_pairs
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times


def uno_concordance(
    y_train: Any, y: Any, risk: ArrayLike, horizon: float | None = None, *, weights: EventWeights = "scored"
) -> float:
    """Harrell's concordance with each pair weighted by ``1 / G(T-)^2`` at its earlier row's time T.

    Args:
        y_train: Outcomes of the training rows; see `weights`.
        y: Outcomes of the scored rows.
        risk: Shape (rows,). Higher means an earlier event.
        horizon: Count only pairs with ``T < horizon``. Without one, a few late pairs can dominate.
        weights: By default the censoring curve G is that of the scored rows. ``"before"`` takes it from
            `y_train`. So does ``"at"``, which also weights an event by ``G(T)``, as scikit-survival does.

    Raises:
        UndefinedError: The horizon lies past the scored rows' follow-up, no pair is comparable before
            it, or G is zero where it is needed.

    Reference: Uno et al. (2011), On the C-statistics for evaluating overall adequacy of risk prediction
    procedures with censored survival data, Statistics in Medicine 30.
    """
    test = scored_outcomes(y, risk=risk)
    curve = censoring_curve(as_outcomes(y_train), test, weights)
    last = np.inf
    if horizon is not None:
        horizons = as_times(horizon, "horizon")
        if len(horizons) != 1:
            raise InputError(f"horizon must be one time, not {len(horizons)}. Call once for each.")
        last = np.nextafter(horizons[0], -np.inf)
        require_follow_up(test, last, "Uno's concordance")
        if weights != "scored":
            curve.require_follow_up(horizons)
    pairs = Pairs(test)
    return pairs.count(risk).concordance(_weights(curve, test, pairs, last, weights))


@once_per_scoring
def pair_weights(scoring: Scoring) -> Array:
    """The weight of each test row's pairs, shape (rows,), for events up to the default horizon."""
    train, test, published = scoring.train, scoring.test, scoring.protocol == "published"
    weights: EventWeights = "at" if published else "scored"
    last = default_horizon(train) if published else default_horizon(train, test)
    weight = _weights(censoring_curve(train, test, weights), test, scoring_pairs(scoring), last, weights)
    weight.flags.writeable = False
    return weight


def score(forecast: Forecast, scoring: Scoring) -> float:
    """Uno's concordance of the forecast's risks, up to and including the default horizon."""
    return scoring_pairs(scoring).count(forecast.risk).concordance(pair_weights(scoring))


def worst_case(band: Band, scoring: Scoring) -> float:
    """As for Harrell's concordance, since the weights do not depend on the risks."""
    budget = BUDGETS[scoring.budget]
    return joint_bound(scoring_pairs(scoring), band.low.risk, band.high.risk, budget, pair_weights(scoring))


def _weights(curve: CensoringCurve, test: Outcomes, pairs: Pairs, last: float, side: EventWeights) -> Array:
    # An event that is in no pair needs no weight, so it may lie where G is zero.
    paired = Outcomes(test.time, pairs.comparable > 0)
    weight = curve.event_weights(paired, last, side) ** 2
    if not weight.any():
        raise UndefinedError(
            "Uno's concordance is undefined: no pair is comparable before the horizon. "
            f"Use a horizon after {test.time[paired.event].min():g}."
        )
    return weight
