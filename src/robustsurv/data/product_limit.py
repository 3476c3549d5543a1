"""The Kaplan-Meier estimator, and the reading of step curves."""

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


def step(knots: Array, values: Array, times: Array, before: float) -> Array:
    """Read a right-continuous step curve that is `before` until the first knot and flat after the last."""
    return np.append(before, values)[np.searchsorted(knots, times, side="right")]
