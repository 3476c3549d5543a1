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
    """One arm's step curve, as `survival_curves` gives it.

    Attributes:
        times: From 0 to the arm's last follow-up.
        survival: The curve's height from each of `times` on.
        low, high: Its pointwise band.
        follow_up: The times of the arm's patients, rising.

    Example:
        >>> from robustsurv.analysis import survival_curves
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> _, drug = survival_curves(cohort.y, cohort.treated, n_resamples=20)
        >>> print(drug.at_risk([0])[0] == cohort.treated.sum())
        True
    """

    times: Array
    survival: Array
    low: Array
    high: Array
    follow_up: Array

    def at_risk(self, times: ArrayLike) -> Array:
        """The number of patients, unweighted, who are still followed at each time.

        Args:
            times: In any order.

        Returns:
            Counts, shape (times,).
        """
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
    """Each arm's Kaplan-Meier curve, as it is or weighted, with a pointwise bootstrap band.

    Weights and intervals follow the rules of `treatment_effect`.

    Args:
        y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per patient.
        treated: 1 or True for the treated, and 0 or False for controls.
        propensity: Each patient's chance of treatment, taken as known.
        n_resamples: How often the cohort is drawn again, with replacement.
        random_state: Seeds everything that is random.
        covariates: Instead of `propensity`: baseline columns, from which a logistic model of the treatment is
            fitted to the cohort and to every resample.
        level: The interval's coverage.

    Returns:
        An `ArmCurve` for the controls, and one for the treated.

    Example:
        >>> from robustsurv.analysis import survival_curves
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> control, drug = survival_curves(cohort.y, cohort.treated, covariates=cohort.X, n_resamples=20)
        >>> print(control.survival[0], drug.survival[0])
        1.0 1.0
    """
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
