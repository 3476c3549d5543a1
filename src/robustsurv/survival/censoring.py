"""The censoring curve ``G(t) = P(censored after t)``, and the inverse-probability weights from it."""

from typing import Literal, get_args

import numpy as np

from robustsurv.errors import InputError, UndefinedError, unknown
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.risk_sets import RiskSets, step

# Whose censoring curve weights the scored rows, and where an event reads it: their own just before the
# event, or that of the training rows just "before" or "at" it.
EventWeights = Literal["scored", "before", "at"]


class CensoringCurve:
    """The reverse Kaplan-Meier estimate of G, which is flat after the last row.

    At a shared time, events come first, so they are not at risk of being censored then. A competing
    event is an event here, since it leaves nothing unknown.

    Attributes:
        times: The distinct follow-up times, ascending.
        values: G at each of them, after its censorings.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self._sets, self._ended = RiskSets(outcomes.time), outcomes.ended
        self._censored = self._sets.ending(~self._ended)
        self._at_risk = self._sets.at_risk() - self._sets.ending(self._ended)
        self.times = self._sets.times
        self.values = np.cumprod(1 - self._censored / np.maximum(self._at_risk, 1))

    def at(self, times: Array) -> Array:
        """``G(t)``."""
        return step(self.times, self.values, times, before=1.0)

    def before(self, times: Array) -> Array:
        """``G(t-)``, the chance that an event at t is seen."""
        return np.append(1.0, self.values)[np.searchsorted(self.times, times, side="left")]

    def require_follow_up(self, horizons: Array) -> None:
        """Raise `UndefinedError`, with the usable range, if G is zero at one of the horizons."""
        self._refuse_zeros(self.at(horizons), horizons, "The horizon")

    def survivor_weights(self, horizons: Array) -> Array:
        """``1 / G(t)``, the weight of a row still followed after t. Shape (horizons,)."""
        self.require_follow_up(horizons)
        return 1 / self.at(horizons)

    def event_weights(self, outcomes: Outcomes, horizon: float, weights: EventWeights = "scored") -> Array:
        """``1 / G(T-)``, or ``1 / G(T)``, for events of any cause up to `horizon`, else 0. Shape (rows,)."""
        counted = outcomes.ended & (outcomes.time <= horizon)
        times = outcomes.time[counted]
        uncensored = self.at(times) if weights == "at" else self.before(times)
        self._refuse_zeros(uncensored, times, "The event at")
        weight = np.zeros(len(outcomes))
        weight[counted] = 1 / uncensored
        return weight

    def influence(self, slopes: Array) -> Array:
        """Each row's influence on a value by way of G, given its derivatives by the rows' log weights."""
        sets, later = self._sets, self._at_risk - self._censored
        # A censoring raises the weight of every row that is followed for longer.
        rise = np.append(sets.at_risk(slopes)[1:], 0) / np.maximum(later, 1)
        expected = rise * self._censored / np.maximum(self._at_risk, 1)
        return np.where(self._ended, expected[sets.last], rise[sets.last]) - sets.held_in(expected)

    def _refuse_zeros(self, uncensored: Array, times: Array, what: str) -> None:
        if not uncensored.all():
            raise UndefinedError(
                f"{what} {times[uncensored == 0].min():g} cannot be weighted: the censoring curve of the "
                f"training rows reaches zero at {self.times[-1]:g}. "
                f"Use a horizon in the range [0, {self.times[-1]:g})."
            )


def censoring_curve(train: Outcomes, test: Outcomes, weights: EventWeights) -> CensoringCurve:
    """The curve that `weights` asks for. Another cohort's is right only if both were censored alike."""
    if weights not in get_args(EventWeights):
        raise InputError(f"weights: {unknown('choice', weights, get_args(EventWeights))}")
    return CensoringCurve(test if weights == "scored" else train)
