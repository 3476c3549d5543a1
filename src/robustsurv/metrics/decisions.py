"""Net benefit: what acting on a model's predictions gains, at the threshold that a clinician chooses."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate, FollowUp, read_predictions
from robustsurv.outcomes import Array, as_threshold, as_thresholds


@dataclass(frozen=True)
class DecisionCurve:
    """The net benefit of three policies. Each array has the shape (thresholds,).

    `model` is NaN at a threshold where `net_benefit` is undefined.
    """

    thresholds: Array
    model: Array
    treat_all: Array
    treat_none: Array


def net_benefit(
    y: Any, probability: ArrayLike, at: float, threshold: float, *, cause: int | None = None
) -> float:
    """True positives per row, less false positives weighted by the odds of the threshold.

    Rows with ``probability >= threshold`` are treated. With their share P and their Kaplan-Meier risk F by
    `at`, the net benefit is ``P * (F - (1 - F) * threshold / (1 - threshold))``. For a `cause`,
    F is Aalen-Johansen's.

    Args:
        y: Outcomes of the scored rows. An event at exactly `at` counts.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon.
        threshold: The risk from which one would treat, above 0 and below 1.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        The net benefit. Treating nobody gives 0, and perfect predictions give the cohort's observed risk.

    Raises:
        UndefinedError: Nobody is followed to `at`, or the last treated row is censored before it.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import net_benefit
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> round(net_benefit(y, [0.9, 0.8, 0.7, 0.1], at=2, threshold=0.5), 2)
        0.25
    """
    return estimate_benefit(*read_predictions(y, probability, at, cause), as_threshold(threshold)).value


def decision_curve(
    y: Any,
    probability: ArrayLike,
    at: float,
    thresholds: ArrayLike | None = None,
    *,
    cause: int | None = None,
) -> DecisionCurve:
    """`net_benefit` at each threshold, beside that of treating everyone and of treating nobody.

    Args:
        y: Outcomes of the scored rows.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon. An event at exactly this time counts.
        thresholds: In any order. By default 0.01, 0.02, ..., 0.99.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        An object with the arrays ``thresholds``, ``model``, ``treat_all`` and ``treat_none``. ``model`` is
        NaN where the last treated row is censored before `at`.

    Raises:
        UndefinedError: Nobody is followed to `at`.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import decision_curve
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> curve = decision_curve(y, [0.9, 0.8, 0.7, 0.1], at=2, thresholds=[0.5, 0.75])
        >>> curve.model.round(2), curve.treat_all.round(2)
        (array([0.25, 0.5 ]), array([ 0., -1.]))
    """
    grid = np.arange(1, 100) / 100 if thresholds is None else as_thresholds(thresholds)
    return benefit_curve(*read_predictions(y, probability, at, cause), grid)


def estimate_benefit(follow_up: FollowUp, probability: Array, threshold: float) -> Estimate:
    follow_up.require_horizon()
    treated = probability >= threshold
    if not treated.any():
        return Estimate(0.0, lambda: np.zeros(len(treated)))
    try:
        risk = follow_up[treated].risk()
    except UndefinedError as error:
        raise UndefinedError(
            f"Nobody with a predicted risk of {threshold:.3g} or more is followed to the horizon, so their "
            "risk by then is unknown."
        ) from error
    share, gain = float(treated.mean()), (risk.value - threshold) / (1 - threshold)

    def influence() -> Array:
        slopes = gain * (treated - share) / len(treated)
        slopes[treated] += share * risk.influence() / (1 - threshold)
        return slopes

    return Estimate(share * gain, influence)


def estimate_lead(follow_up: FollowUp, probability: Array, threshold: float) -> Estimate:
    """The model's net benefit less that of treating everyone, on the same rows."""
    model, everyone = (
        estimate_benefit(follow_up, risk, threshold) for risk in (probability, np.ones(len(probability)))
    )
    return Estimate(model.value - everyone.value, lambda: model.influence() - everyone.influence())


def benefit_curve(follow_up: FollowUp, probability: Array, thresholds: Array) -> DecisionCurve:
    follow_up.require_horizon()
    # Each threshold's Kaplan-Meier curve sorts its rows, which is quick once they are in order.
    order = follow_up.outcomes.time.argsort()
    follow_up, probability = follow_up[order], probability[order]
    model = np.full(len(thresholds), np.nan)
    for place, threshold in enumerate(thresholds):
        with suppress(UndefinedError):
            model[place] = estimate_benefit(follow_up, probability, threshold).value
    treat_all = (follow_up.risk().value - thresholds) / (1 - thresholds)
    return DecisionCurve(thresholds, model, treat_all, np.zeros(len(thresholds)))
