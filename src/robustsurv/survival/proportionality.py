"""Whether the hazard ratios of a fitted Cox model stay the same over time (Grambsch and Therneau, 1994)."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import pinvh

from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.risk_sets import kaplan_meier, step

# For each event, in columns of unit spread. Less is what an infinite coefficient leaves.
_NO_INFORMATION = 1e-8


def score_tests(
    loss: CoxLoss, outcomes: Outcomes, design: Array, coefficients: Array, groups: Sequence[Array]
) -> Array:
    """For each group of the design's columns, the score test of their products with time.

    Time is the share who have had the event before, by Kaplan and Meier. The columns should have unit spread.

    Returns:
        Chi-squared and its degrees of freedom, shape (groups, 2).
    """
    log_hazard, least = design @ coefficients, _NO_INFORMATION * loss.events
    before = np.nextafter(outcomes.time[loss.event_rows], -np.inf)
    time = 1 - step(*kaplan_meier(outcomes), before, 1)
    plain, mixed, timed = (loss.hessian(log_hazard, design, time**power) for power in range(3))
    residuals, explained = loss.schoenfeld(log_hazard, design), mixed @ pinvh(plain, atol=least)
    score, variance = time @ residuals - explained @ residuals.sum(axis=0), timed - explained @ mixed
    found = []
    for own in groups:
        inverse, rank = pinvh(variance[np.ix_(own, own)], atol=least, return_rank=True)
        found.append([score[own] @ inverse @ score[own], rank])
    return np.array(found)


def scaled_residuals(loss: CoxLoss, design: Array, coefficients: Array) -> Array:
    """Each event's estimate of the coefficients at its time, in the order of the `event_rows`."""
    spread = np.where(np.ptp(design, axis=0) > 0, design.std(axis=0), 1)
    log_hazard, standard = design @ coefficients, (design - design.mean(axis=0)) / spread
    variance = pinvh(loss.hessian(log_hazard, standard), atol=_NO_INFORMATION * loss.events)
    return coefficients + len(loss.event_rows) * loss.schoenfeld(log_hazard, standard) @ variance / spread
