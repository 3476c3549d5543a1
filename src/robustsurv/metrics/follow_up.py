"""Follow-up cut at one horizon, which the measures of a predicted probability share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics.checks import ROUNDING, as_predictions, scored_outcomes
from robustsurv.outcomes import Array, Outcomes, as_times
from robustsurv.survival.censoring import CensoringCurve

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
        spared: Who is known not to have had it by then: those, and any whose competing event came first.
    """

    def __init__(self, outcomes: Outcomes, at: float) -> None:
        time = np.where(np.abs(outcomes.time - at) <= SAME_TIME * at, at, outcomes.time)
        cut = replace(outcomes, time=time).cut(at)
        self.at, self.event = at, cut.event
        self.event_free = ~cut.ended & (time >= at)
        self.spared = self.event_free | cut.competes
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
        return (self.event | self.spared) / CensoringCurve(self.outcomes).before(self.outcomes.time)

    def through_weights(self, slopes: Array) -> Array:
        """Each row's influence on a value by way of G, given its derivatives by the logs of `weight`."""
        _, step, leaving = np.unique(self.outcomes.time, return_inverse=True, return_counts=True)
        ended = self.outcomes.ended
        censored, later = np.bincount(step, ~ended), len(self) - leaving.cumsum()
        # A censoring raises the weight of every row that is followed for longer.
        rise = (slopes.sum() - np.bincount(step, slopes).cumsum()) / np.maximum(later, 1)
        expected = rise * censored / np.maximum(later + censored, 1)
        return np.where(ended, expected[step], rise[step]) - expected.cumsum()[step]

    def mean(self, values: Array) -> Estimate:
        """The mean that `values` would have without censoring. Rows censored early are not read."""
        parts = self.weight * values / len(self)
        return Estimate(float(parts.sum()), lambda: parts - parts.mean() + self.through_weights(parts))

    def risk(self) -> Estimate:
        """The Kaplan-Meier or Aalen-Johansen risk by the horizon, which is the weighted share of events."""
        if not self.outcomes.ended[self.outcomes.time == self.last].all():
            self.require_horizon()
        elif not self.spared.any():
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
