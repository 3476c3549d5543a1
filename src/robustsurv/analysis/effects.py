"""Marginal treatment effects on a censored outcome, and each arm's curve, with bootstrap intervals."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.analysis.arms import Arms
from robustsurv.analysis.effect_measures import MEASURES, EffectMeasure, resampled
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array, as_times, check_level


@dataclass(frozen=True)
class Effect:
    """Treated minus control, or treated over control for the hazard ratio.

    Attributes:
        label: The measure in words.
        estimate: The effect in the cohort itself.
        low, high: The percentile interval. An end that follow-up cannot place is infinite.
        control, treated: The measure in each arm. NaN for the hazard ratio.
        null: The value that means no effect.
        level: The interval's coverage.
        adjusted: Whether the arms were weighted.
        n_undefined: How many resamples gave no finite estimate.
        resamples: The effect in each resample. NaN where it has none.

    Example:
        >>> from robustsurv.analysis import treatment_effect
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> effect = treatment_effect(cohort.y, cohort.treated, "hazard_ratio", n_resamples=20)
        >>> effect.null, effect.adjusted, effect.resamples.shape
        (1.0, False, (20,))
    """

    label: str
    estimate: float
    low: float
    high: float
    control: float
    treated: float
    null: float
    level: float
    adjusted: bool
    n_undefined: int
    resamples: Array = field(repr=False, compare=False)

    def __str__(self) -> str:
        return (
            f"{self.label}, {'adjusted' if self.adjusted else 'unadjusted'}: {self.estimate:.3g} "
            f"({100 * self.level:g}% interval {self.low:.3g} to {self.high:.3g})"
        )


def treatment_effect(
    y: Any,
    treated: ArrayLike,
    measure: str = "rmst",
    horizon: float | None = None,
    propensity: ArrayLike | None = None,
    n_resamples: int = 500,
    random_state: int | np.random.Generator | None = 0,
    *,
    covariates: Any = None,
    risk: float = 0.5,
    level: float = 0.95,
) -> Effect:
    """Compare the arms as they are, or as if the whole cohort had had each treatment.

    **Measures.** RMST is the area under an arm's Kaplan-Meier curve up to the horizon. Risk and survival at
    the horizon include the events at it. The hazard ratio is from a Cox fit of the arm alone, with Efron's
    ties.

    **Adjustment.** With a propensity p, the treated weigh ``1 / p`` and controls ``1 / (1 - p)``. The weights
    are neither stabilised nor clipped. If a given p was itself estimated, the interval tends to be too wide.
    Covariates are imputed and one-hot encoded once, and enter linearly, so add logarithms, squares or
    products as columns. The result is causal only if the covariates were known before the treatment was
    chosen, and cover every common cause of treatment and outcome. Censoring must be unrelated to the outcome
    within each arm. Weights that leave an arm under a tenth of its size raise an `OverlapWarning`.

    **The interval** holds the central `level` of the resamples, and does not depend on the order of the rows.
    It widens where resamples cannot show the uncertainty:

    - A resample may lack every patient of an arm who was followed to the horizon. That curve could then stay
      flat or fall to 0, and each end of the interval takes the worse case. ``resamples`` holds the flat one.
    - An arm without an event by the horizon has survival 1 in every resample. With a warning, the interval
      lets it fall to the exact binomial (Clopper-Pearson) bound for no event among the patients followed that
      long.
    - A resample without a finite value is never dropped. It counts as infinite on its side, or against both
      ends if it has no side. A warning reports such resamples, and once they fill a tail, that end is
      infinite, or 0 for a ratio.

    Args:
        y: A scikit-survival structured array, or a DataFrame with `time` and `event`. One row per patient.
        treated: 1 or True for the treated, 0 or False for controls.
        measure: ``"rmst"`` up to `horizon`; ``"risk"`` or ``"survival"`` at it; ``"time_at_risk"``, the first
            time at which `risk` is reached; or ``"hazard_ratio"``, always over all follow-up.
        horizon: In the unit of `y`, and within both arms' follow-up.
        propensity: Each patient's chance of treatment, taken as known.
        n_resamples: How often the cohort is drawn again, with replacement.
        random_state: Seeds everything that is random.
        covariates: Instead of `propensity`: baseline columns, from which a logistic model of the treatment is
            fitted to the cohort and to every resample.
        risk: The probability of the event for ``"time_at_risk"``.
        level: The interval's coverage.

    Returns:
        An `Effect`, with its ``estimate`` and the interval from ``low`` to ``high``.

    Raises:
        InputError: There is one arm only, or a given propensity is not between 0 and 1, or a fitted one lies
            within 1e-5 of either. The message then names the column.
        UndefinedError: An arm has no events, is not followed to the horizon, or never reaches the risk. The
            message gives the latest usable horizon or the highest usable risk.

    Example:
        >>> from robustsurv.analysis import treatment_effect
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(1000)
        >>> y, treated = cohort.y, cohort.treated
        >>> plain = treatment_effect(y, treated, "rmst", 365, n_resamples=20)
        >>> adjusted = treatment_effect(y, treated, "rmst", 365, covariates=cohort.X, n_resamples=20)
        >>> plain.estimate < adjusted.estimate  # sicker patients were treated more often
        True
    """
    _check_bootstrap(n_resamples, level)
    measures = _measures([measure], horizon, risk)
    arms = Arms(y, treated, propensity, covariates)
    return _effects(arms, measures, n_resamples, level, random_state)[measure]


def treatment_effects(
    y: Any,
    treated: ArrayLike,
    measures: Sequence[str] = ("hazard_ratio", "rmst", "risk"),
    horizon: float | None = None,
    propensity: ArrayLike | None = None,
    n_resamples: int = 500,
    random_state: int | np.random.Generator | None = 0,
    *,
    covariates: Any = None,
    risk: float = 0.5,
    level: float = 0.95,
) -> dict[str, Effect]:
    """`treatment_effect` for several measures, which share the resamples and their propensity fits.

    Args:
        y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per patient.
        treated: 1 or True for the treated, and 0 or False for controls.
        measures: Any of the measures of `treatment_effect`.
        horizon: In the unit of `y`, and within both arms' follow-up.
        propensity: Each patient's chance of treatment, taken as known.
        n_resamples: How often the cohort is drawn again, with replacement.
        random_state: Seeds everything that is random.
        covariates: Instead of `propensity`: baseline columns, from which a logistic model of the treatment is
            fitted to the cohort and to every resample.
        risk: The probability of the event for ``"time_at_risk"``.
        level: The interval's coverage.

    Returns:
        An `Effect` for each measure, by its name.

    Example:
        >>> from robustsurv.analysis import treatment_effects
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> list(treatment_effects(cohort.y, cohort.treated, horizon=365, n_resamples=20))
        ['hazard_ratio', 'rmst', 'risk']
    """
    _check_bootstrap(n_resamples, level)
    chosen = _measures([measures] if isinstance(measures, str) else measures, horizon, risk)
    return _effects(Arms(y, treated, propensity, covariates), chosen, n_resamples, level, random_state)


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
    _check_bootstrap(n_resamples, level)
    arms = Arms(y, treated, propensity, covariates)
    cohort, blocks = resampled(arms, n_resamples, random_state)
    steps = cohort.events[..., 0] > 0
    # Past a resample's follow-up, its curve lies anywhere from its last height down to 0.
    ends = np.dstack([[(b.survival * (b.at_risk > 0))[steps], b.survival[steps]] for b in blocks])
    (lowest, _), (_, highest) = percentile_interval(ends, level, 0, 1)
    rows = np.stack([cohort.survival[steps][:, 0], lowest, highest])
    curves = []
    for arm, own in enumerate(np.split(rows, [steps[0].sum()], axis=1)):
        times = np.concatenate([[0], cohort.totals.times[steps[arm]], [arms.last_time(arm)]])
        survival, low, high = np.column_stack([np.ones(3), own, own[:, -1]])
        curves.append(ArmCurve(times, survival, low, high, arms.outcomes.time[arms.treated == arm]))
    return curves[0], curves[1]


def _check_bootstrap(n_resamples: int, level: float) -> None:
    if not (isinstance(n_resamples, Integral) and n_resamples >= 2):
        raise InputError(f"n_resamples must be a whole number, 2 or more, not {n_resamples!r}.")
    check_level(level)


def percentile_interval(resamples: Array, level: float, least: float, most: float) -> tuple[Array, Array]:
    """Over the last axis. A NaN counts against both ends, since to drop it would narrow the interval."""
    missing = np.isnan(resamples)
    return (
        np.quantile(np.where(missing, least, resamples), (1 - level) / 2, axis=-1, method="lower"),
        np.quantile(np.where(missing, most, resamples), (1 + level) / 2, axis=-1, method="higher"),
    )


def _measures(names: Sequence[str], horizon: float | None, risk: float) -> dict[str, EffectMeasure]:
    for name in names:
        if not isinstance(name, str) or name not in MEASURES:
            raise InputError(unknown("measure", name, MEASURES))
    return {name: MEASURES[name](horizon, risk) for name in names}


def _effects(
    arms: Arms, measures: dict[str, EffectMeasure], n_resamples: int, level: float, random_state: Any
) -> dict[str, Effect]:
    cohort, blocks = resampled(arms, n_resamples, random_state)
    for measure in measures.values():
        measure.check(arms, cohort)
    values = np.dstack([[each.spread(block, arms, level) for each in measures.values()] for block in blocks])
    effects = {}
    for (name, measure), (resamples, least, most) in zip(measures.items(), values, strict=True):
        (low, _), (_, high) = percentile_interval(np.stack([least, most]), level, measure.least, np.inf)
        control, treated = measure.by_arm(cohort)[:, 0].tolist()
        effects[name] = effect = Effect(
            label=measure.label.format(horizon=measure.horizon, risk=measure.risk),
            estimate=measure.effect(cohort).item(),
            low=float(low),
            high=float(high),
            control=control,
            treated=treated,
            null=measure.null,
            level=level,
            adjusted=arms.adjusted,
            n_undefined=int((~np.isfinite(resamples) | (resamples == measure.least)).sum()),
            resamples=resamples,
        )
        if effect.n_undefined:
            warnings.warn(
                f"{effect.label} has no finite value in {effect.n_undefined} of {n_resamples} resamples, for "
                "want of events. They count as extreme, so the interval widens and may be infinite.",
                RuntimeWarning,
                stacklevel=3,
            )
    return effects
