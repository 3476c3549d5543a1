"""The Brier score at one horizon, and how much of it a model saves."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate, FollowUp, read_predictions
from robustsurv.outcomes import Array


def scaled_brier(y: Any, probability: ArrayLike, at: float, *, cause: int | None = None) -> float:
    """The share of the Brier score that the model saves, against predicting the observed risk for everyone.

    It is ``1 - brier / (F * (1 - F))``, where F is the observed risk by `at`: Kaplan-Meier's, or for a
    `cause` Aalen-Johansen's. The censoring weights are those of the scored rows.

    Args:
        y: Outcomes of the scored rows. An event at exactly `at` counts, and a row that is censored at exactly
            `at` is free of the event.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        1 for perfect predictions, 0 for predicting F for everyone, and less for a model that does worse than
        that.

    Raises:
        UndefinedError: Nobody has the event by `at`, or nobody reaches it without the event.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import scaled_brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> round(scaled_brier(y, [0.8, 0.8, 0.2, 0.2], at=2), 2)
        0.84
    """
    return estimate_scaled_brier(*read_predictions(y, probability, at, cause)).value


def estimate_brier(follow_up: FollowUp, probability: Array) -> Estimate:
    follow_up.require_horizon()
    return follow_up.mean((follow_up.event - probability) ** 2)


def estimate_scaled_brier(follow_up: FollowUp, probability: Array) -> Estimate:
    error, risk = estimate_brier(follow_up, probability), follow_up.risk()
    follow_up.require_events()
    if not follow_up.spared.any():
        raise UndefinedError("Nobody reaches the horizon without the event, so there is nothing to predict.")
    null = risk.value * (1 - risk.value)
    ratio = error.value / null
    return Estimate(
        1 - ratio, lambda: (ratio * (1 - 2 * risk.value) * risk.influence() - error.influence()) / null
    )
