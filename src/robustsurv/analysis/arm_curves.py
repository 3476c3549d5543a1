"""Each arm's Kaplan-Meier curve, unadjusted or weighted, with a bootstrap band."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.analysis.arms import Arms
from robustsurv.analysis.effects import check_bootstrap, percentile_interval
from robustsurv.analysis.risk_sets import Resamples, RiskSets
from robustsurv.outcomes import Array, as_times


@dataclass(frozen=True)
class ArmCurve:
    """A step curve: `survival` and its pointwise band hold from each of `times` on.

    `times` run from 0 to the arm's last follow-up. `follow_up` holds its patients' times, rising.
    """

    times: Array
    survival: Array
    low: Array
    high: Array
    follow_up: Array

    def at_risk(self, times: ArrayLike) -> Array:
        """The number of patients, unweighted, who are still followed at each time."""
        return len(self.follow_up) - np.searchsorted(self.follow_up, as_times(times))


def survival_curves(
    y: Any,
    treated: ArrayLike,
    propensity: ArrayLike | None = None,
    n_resamples: int = 500,
    random_state: int | np.random.Generator | None = 0,
    *,
    covariates: Any = None,
    level: float = 0.95,
) -> tuple[ArmCurve, ArmCurve]:
    """The controls' curve and the treated's. The arguments are those of `treatment_effect`."""
    check_bootstrap(n_resamples, level)
    arms = Arms(y, treated, propensity, covariates)
    sets = RiskSets(arms.outcomes, arms.treated)
    cohort = Resamples(sets, np.ones((1, len(arms.weight))), arms.weight[None])
    steps = cohort.events[..., 0] > 0
    blocks = (Resamples(sets, *drawn) for drawn in arms.resamples(n_resamples, random_state))
    # Past a resample's follow-up, its curve lies anywhere from its last height down to 0.
    ends = np.dstack([[(b.survival * (b.at_risk > 0))[steps], b.survival[steps]] for b in blocks])
    (lowest, _), (_, highest) = percentile_interval(ends, level, 0, 1)
    rows = np.stack([cohort.survival[steps][:, 0], lowest, highest])
    curves = []
    for arm, own in enumerate(np.split(rows, [steps[0].sum()], axis=1)):
        times = np.concatenate([[0], sets.times[steps[arm]], [arms.last_time(arm)]])
        survival, low, high = np.column_stack([np.ones(3), own, own[:, -1]])
        curves.append(ArmCurve(times, survival, low, high, arms.outcomes.time[arms.treated == arm]))
    return curves[0], curves[1]
