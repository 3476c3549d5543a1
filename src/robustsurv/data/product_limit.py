"""The Kaplan-Meier and Aalen-Johansen estimators, and the reading of step curves."""

import numpy as np

from robustsurv.outcomes import Array, Outcomes


def kaplan_meier(outcomes: Outcomes, weight: Array | None = None) -> tuple[Array, Array]:
    """The distinct event times, and the estimated survival from each of them on."""
    weight = np.ones(len(outcomes)) if weight is None else weight
    times, group = np.unique(outcomes.time, return_inverse=True)
    events = np.bincount(group, weight * outcomes.event)
    at_risk = np.bincount(group, weight)[::-1].cumsum()[::-1]
    steps = events > 0
    return times[steps], np.cumprod(1 - events[steps] / at_risk[steps])


def cumulative_incidence(outcomes: Outcomes) -> tuple[Array, Array]:
    """The distinct event times, and the estimated share that has had the event by each (Aalen-Johansen).

    If nothing competes, that is 1 less the Kaplan-Meier estimate.
    """
    times, group, leaving = np.unique(outcomes.time, return_inverse=True, return_counts=True)
    events, at_risk = np.bincount(group, outcomes.event), leaving[::-1].cumsum()[::-1]
    before = np.append(1, np.cumprod(1 - np.bincount(group, outcomes.ended) / at_risk)[:-1])
    return times[events > 0], np.cumsum(before * events / at_risk)[events > 0]


def step(knots: Array, values: Array, times: Array, before: float) -> Array:
    """Read a right-continuous step curve that is `before` until the first knot and flat after the last."""
    return np.append(before, values)[np.searchsorted(knots, times, side="right")]
