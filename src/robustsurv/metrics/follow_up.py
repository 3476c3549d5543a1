"""Follow-up cut at one horizon: the concordances, AUC and Brier score by then, with each row's influence.

With a `fold` for each row, only the pairs within a fold count. Where causes compete, the two
concordances are those of Wolbers et al. (2009, 2014).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import as_predictions
from robustsurv.metrics.scoring import ROUNDING, scored_outcomes
from robustsurv.outcomes import Array, Outcomes, as_times
from robustsurv.survival.censoring import CensoringCurve
from robustsurv.survival.pairs import NO_PAIRS_IN_FOLDS, PairSums, WeightedPairs, fold_rows, outranking

# A time this close to the horizon, relative to it, is the horizon: a change of unit rounds the last digits.
SAME_TIME = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A value, and a function that gives its derivative by each row's weight, of the shape (rows,).

    The derivatives add up to 0. Summed within each patient, their squares add up to the value's variance:
    the infinitesimal jackknife. They cost more than the value, so they are worked out only when asked for.
    """

    value: float
    influence: Callable[[], Array]


class FollowUp:
    """Outcomes up to the horizon `at`.

    An event at exactly `at` is an event. A row that is censored at exactly `at` was free of the event
    throughout, like one that is followed for longer. In `outcomes`, all of these are censored just after it.

    Attributes:
        event: Who had the event by the horizon, shape (rows,).
        event_free: Who is known to have reached the horizon without it, or any that competes.
        without_event: Those, and any whose competing event came first: all who are known not to have had it.
    """

    def __init__(self, outcomes: Outcomes, at: float) -> None:
        time = np.where(np.abs(outcomes.time - at) <= SAME_TIME * at, at, outcomes.time)
        cut = replace(outcomes, time=time).cut(at)
        self.at, self.event = at, cut.event
        self.event_free = ~cut.ended & (time >= at)
        self.without_event = self.event_free | cut.competes
        self.outcomes = replace(cut, time=np.where(self.event_free, np.nextafter(at, np.inf), time))

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, rows: Array) -> "FollowUp":
        return FollowUp(self.outcomes[rows], self.at)

    @property
    def last(self) -> float:
        return float(self.outcomes.time.max())

    def require_horizon(self) -> None:
        """Raise `UndefinedError` unless some row reaches the horizon, or no row is censored."""
        if self.last < self.at and not self.outcomes.ended.all():
            raise UndefinedError(
                f"Nobody is followed to the horizon, {self.at:g}, so the risk by then is unknown. "
                "Use an earlier horizon."
            )

    def require_events(self) -> None:
        if not self.event.any():
            raise UndefinedError(f"Nobody has the event by the horizon, {self.at:g}.")

    @cached_property
    def weight(self) -> Array:
        """``1 / G(T-)`` for rows whose state at the horizon is known, and 0 for the others."""
        weight = self._censoring.event_weights(self.outcomes, self.at)
        if self.event_free.any():
            weight[self.event_free] = self._censoring.survivor_weights(np.array([self.at]))
        return weight

    def through_weights(self, slopes: Array) -> Array:
        """Each row's influence on a value by way of G, given its derivatives by the logs of `weight`."""
        return self._censoring.influence(slopes)

    @cached_property
    def _censoring(self) -> CensoringCurve:
        return CensoringCurve(self.outcomes)

    def mean(self, values: Array) -> Estimate:
        """The mean that `values` would have without censoring. Rows censored early are not read."""
        parts = self.weight * values / len(self)
        return Estimate(float(parts.sum()), lambda: parts - parts.mean() + self.through_weights(parts))

    def risk(self) -> Estimate:
        """The Kaplan-Meier or Aalen-Johansen risk by the horizon, which is the weighted share of events."""
        if not self.outcomes.ended[self.outcomes.time == self.last].all():
            self.require_horizon()
        elif not self.without_event.any():
            return Estimate(1.0, lambda: np.zeros(len(self)))
        return self.mean(self.event)


def read_predictions(
    y: Any, probability: ArrayLike, at: float, cause: int | None = None
) -> tuple[FollowUp, Array]:
    """Check the arguments that all measures at one horizon take."""
    outcomes, horizons = scored_outcomes(y, cause, probability=probability), as_times(at, "at")
    if len(horizons) != 1 or horizons[0] == 0:
        raise InputError(f"at must be one time after 0, not {at!r}.")
    values = as_predictions(probability, (len(outcomes),), "probability")
    if values.min() < -ROUNDING or values.max() > 1 + ROUNDING:
        raise InputError(
            f"probability runs from {values.min():g} to {values.max():g}, outside [0, 1]. Pass the "
            "probability of the event by the horizon, such as 1 - model.predict_survival(X, [at])[:, 0]."
        )
    follow_up = FollowUp(outcomes, float(horizons[0]))
    return follow_up, values.clip(0, 1)


def estimate_harrell(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    return _concordance(follow_up, risk, fold, weighted=False)


def estimate_uno(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    follow_up.require_horizon()
    return _concordance(follow_up, risk, fold, weighted=True)


def _concordance(follow_up: FollowUp, risk: Array, fold: Array | None, weighted: bool) -> Estimate:
    pairs = WeightedPairs(follow_up.outcomes, follow_up.weight if weighted else None, fold)
    as_earlier, competitors = pairs.as_earlier(risk), pairs.with_competitors(risk, risk)
    value = pairs.pooled(as_earlier.share, competitors)

    def influence() -> Array:
        earlier, others, total = as_earlier.surplus(value), np.zeros(len(risk)), pairs.total
        if competitors is not None:
            others, total = competitors.surplus(value), total + competitors.weight[follow_up.event].sum()
        through_weights = follow_up.through_weights(2 * earlier + others) if weighted else 0
        return (earlier + pairs.as_later(risk).surplus(value) + others + through_weights) / total

    return Estimate(value, influence)


def estimate_auc(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    follow_up.require_horizon()
    case, control = follow_up.event, follow_up.without_event
    if not control.any():
        raise UndefinedError("Nobody reaches the horizon without the event, so there is nobody to compare.")
    follow_up.require_events()

    def sums(own: Array, others: Array, signed: Array) -> PairSums:
        found = np.zeros((2, len(risk)))
        for rows in fold_rows(fold):
            places = np.arange(len(risk))[rows][own[rows]]
            found[:, places] = outranking(signed[rows], follow_up.weight[rows], own[rows], others[rows])
        return PairSums(*found)

    cases = sums(case, control, risk)
    if not (total := cases.weight.sum()):
        raise UndefinedError(NO_PAIRS_IN_FOLDS)

    def influence() -> Array:
        surplus = (cases.surplus(cases.share) + sums(control, case, -risk).surplus(cases.share)) / total
        return surplus + follow_up.through_weights(surplus)

    return Estimate(cases.share, influence)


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
    if not follow_up.without_event.any():
        raise UndefinedError("Nobody reaches the horizon without the event, so there is nothing to predict.")
    null = risk.value * (1 - risk.value)
    ratio = error.value / null
    return Estimate(
        1 - ratio, lambda: (ratio * (1 - 2 * risk.value) * risk.influence() - error.influence()) / null
    )
