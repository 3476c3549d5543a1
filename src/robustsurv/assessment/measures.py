"""What is measured on one sample: its scores with their intervals, and what its figures draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from robustsurv.assessment.sample import FEWEST_EVENTS, FEWEST_PATIENTS, LEVEL, Range, Sample, Score
from robustsurv.errors import UndefinedError
from robustsurv.metrics.decisions import benefit_curve, estimate_benefit, estimate_lead
from robustsurv.metrics.follow_up import (
    Estimate,
    estimate_auc,
    estimate_brier,
    estimate_harrell,
    estimate_scaled_brier,
    estimate_uno,
)
from robustsurv.metrics.recalibration import (
    estimate_ratio,
    estimate_slope,
    from_cloglog,
    is_certain,
    summarise_errors,
)
from robustsurv.outcomes import Array

_SMOOTH: dict[str, tuple[Callable[..., Estimate], Range]] = {
    "concordance": (estimate_harrell, "share"),
    "uno": (estimate_uno, "share"),
    "auc": (estimate_auc, "share"),
    "brier": (estimate_brier, "share"),
    "scaled_brier": (estimate_scaled_brier, "up to 1"),
    "observed_expected": (estimate_ratio, "positive"),
    "calibration_slope": (estimate_slope, "any"),
}
# These compare rows with each other. A fit without a fold of many events predicts few, so a comparison across
# folds would count against the model.
_WITHIN_FOLDS = ("concordance", "uno", "auc", "calibration_slope")
CURVE_ERRORS = ("ici", "e50", "e90")
# These rest on the patients who reach the horizon without the event.
AT_HORIZON = ("auc", "brier", "scaled_brier", "net_benefit")
SCORES = (*_SMOOTH, *CURVE_ERRORS, "net_benefit")
_NO_THRESHOLD = "No threshold was given, and the observed risk cannot serve as one."

# The intervals of ICI, E50 and E90 read this many drawn curves, at this many quantiles of the predictions.
DRAWS = 1000
QUANTILES = 200
CURVE_POINTS = 50
BINS = 50
MOST_RISK_GROUPS = 10
PATIENTS_PER_RISK_GROUP = 50
AXIS_ENDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def scores(sample: Sample, threshold: float | None, seed: int) -> dict[str, Score]:
    """All of `SCORES`, in that order."""
    found = {name: _score(sample, name, threshold) for name in (*_SMOOTH, "net_benefit")}
    try:
        found |= _curve_errors(sample, seed)
    except UndefinedError as error:
        found |= dict.fromkeys(CURVE_ERRORS, Score(note=str(error)))
    if certain := int(is_certain(sample.probability).sum()):
        note = (
            f"The predicted risk is exactly 0 or 1 in {certain:,} of {len(sample.probability):,} rows. The "
            "calibration model takes that as half the lowest hazard of the others, or twice the highest."
        )
        for name in ("calibration_slope", *CURVE_ERRORS):
            found[name] = replace(found[name], note=found[name].note or note)
    return {name: found[name] for name in SCORES}


def point_value(sample: Sample, name: str, threshold: float | None) -> float | None:
    """The value that `scores` gives, without the cost of its interval."""
    try:
        if name in CURVE_ERRORS:
            return float(_error_sizes(sample)[CURVE_ERRORS.index(name)])
        return estimate_score(sample, name, threshold)[0].value
    except UndefinedError:
        return None


def observed_risk(sample: Sample) -> Score:
    try:
        sample.require()
        sample.follow_up.require_horizon()
        return sample.score_at_horizon(sample.follow_up.risk(), "share")
    except UndefinedError as error:
        return Score(note=str(error))


def lead_over_treating_all(sample: Sample, threshold: float | None) -> Score:
    """The difference in net benefit. Both policies meet the same patients, so its interval is paired."""
    try:
        sample.require(FEWEST_EVENTS)
        if threshold is None:
            raise UndefinedError(_NO_THRESHOLD)
        lead = estimate_lead(sample.follow_up, sample.probability, threshold)
    except UndefinedError as error:
        return Score(note=str(error))
    return sample.score_at_horizon(
        lead, "any", least_benefit_error(sample.probability < threshold, threshold)
    )


def least_benefit_error(differing: Array, threshold: float) -> float:
    """Of the gap between two policies, which treat the rows that are marked as `differing` otherwise.

    A few such rows, none with the event, would seem to settle it. So the error is at least what it would be
    if their risk were the threshold, where the two policies are level.
    """
    return float(np.sqrt(differing.sum() * threshold / (1 - threshold)) / len(differing))


def estimate_score(sample: Sample, name: str, threshold: float | None) -> tuple[Estimate, Range]:
    """It is kept with the sample, since a comparison asks for it again."""
    if (name, threshold) not in sample.estimates:
        estimate, values = _estimate(sample, name, threshold)
        sample.estimates[name, threshold] = Estimate(estimate.value, cache(estimate.influence)), values
    return sample.estimates[name, threshold]


def _estimate(sample: Sample, name: str, threshold: float | None) -> tuple[Estimate, Range]:
    # Two events where fifty were expected is a finding, and the ratio's interval holds for few events.
    sample.require(1 if name == "observed_expected" else FEWEST_EVENTS)
    if name in _SMOOTH:
        estimate, values = _SMOOTH[name]
        within = {"fold": sample.fold} if name in _WITHIN_FOLDS else {}
        return estimate(sample.follow_up, sample.probability, **within), values
    if threshold is None:
        raise UndefinedError(_NO_THRESHOLD)
    return estimate_benefit(sample.follow_up, sample.probability, threshold), "any"


def _score(sample: Sample, name: str, threshold: float | None) -> Score:
    try:
        estimate, values = estimate_score(sample, name, threshold)
    except UndefinedError as error:
        return Score(note=str(error))
    if name in AT_HORIZON:
        return sample.score_at_horizon(estimate, values)
    if name != "observed_expected":
        return sample.score(estimate, values)
    return sample.score(estimate, values, _least_ratio_error(sample, estimate.value))


def _least_ratio_error(sample: Sample, ratio: float) -> float:
    """Greenwood's variance vanishes where few or none are seen to escape the event.

    So the interval leaves room for three more such patients, as the rule of three does. That room is kept
    within the Poisson error, since where events are rare it is they that are few.
    """
    events = sample.events_by_patient
    three = 3 * sample.follow_up.weight.max() / sample.patients / sample.probability.mean()
    return float(min(three / sample.quantile, ratio * np.linalg.norm(events) / events.sum()))


def _error_sizes(sample: Sample) -> Array:
    return summarise_errors(sample.curve.observed(sample.probability) - sample.probability)


def _curve_errors(sample: Sample, seed: int) -> dict[str, Score]:
    (drawn,) = drawn_curves([sample], seed)
    table = np.column_stack([_error_sizes(sample), *drawn.interval]).clip(0, 1)
    return {name: Score(*row) for name, row in zip(CURVE_ERRORS, table.tolist(), strict=True)}


@dataclass(frozen=True)
class DrawnCurves:
    """A calibration curve's `error` at `QUANTILES` of the risks, and `DRAWS` of its `noise` there.

    Attributes:
        sizes: The sample's ICI, E50 and E90.
    """

    sizes: Array
    error: Array
    noise: Array

    @cached_property
    def rises(self) -> Array:
        """What each draw adds to the `sizes`, shape (3, draws)."""
        return summarise_errors(self.error + self.noise) - summarise_errors(self.error)[:, None]

    @cached_property
    def interval(self) -> Array:
        """Shape (2, 3). Noise alone makes the sizes positive, so percentiles would never reach a true 0.

        The lower end instead takes off as much as noise can add: the distance of a drawn curve.
        """
        fall = np.quantile(summarise_errors(self.noise), LEVEL, axis=1)
        rise = np.quantile(self.rises, (1 + LEVEL) / 2, axis=1).clip(min=0)
        return np.array([(self.sizes - fall).clip(min=0), self.sizes + rise])


def drawn_curves(samples: Sequence[Sample], seed: int) -> Iterator[DrawnCurves]:
    """The samples hold the same patients, so their curves are drawn together."""
    influences = [each.curve.fit.influence() for each in samples]
    variances, axes = np.linalg.eigh(samples[0].covariance(np.vstack(influences)))
    # The symmetric root does not depend on the signs of the axes, so neither do the draws.
    root = (axes * np.sqrt(variances.clip(min=0))) @ axes.T
    steps = np.random.default_rng(seed).normal(size=(DRAWS, len(root))) @ root
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    for sample, own in zip(samples, np.hsplit(steps, np.cumsum(list(map(len, influences)))), strict=False):
        curve, points = sample.curve, np.quantile(sample.probability, shares, method="inverted_cdf")
        fitted = curve.observed(points)
        drawn = from_cloglog((curve.fit.parameters + own) @ curve.design(points))
        yield DrawnCurves(_error_sizes(sample), fitted - points, drawn - fitted)


@dataclass(frozen=True)
class Calibration:
    """The smooth curve and its pointwise 95% interval. Without one, they are empty and `note` says why."""

    predicted: tuple[float, ...] = ()
    observed: tuple[float, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    note: str | None = None


@dataclass(frozen=True)
class RiskGroup:
    """Rows with similar predictions: the mean of those, and their observed risk."""

    rows: int
    predicted: float
    observed: Score


@dataclass(frozen=True)
class Histogram:
    """Rows by predicted risk. There is one more edge than there are counts."""

    edges: tuple[float, ...] = ()
    counts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Decisions:
    """Net benefit by threshold. `note` says why they are empty, or why `model` is None at some."""

    thresholds: tuple[float, ...] = ()
    model: tuple[float | None, ...] = ()
    treat_all: tuple[float, ...] = ()
    treat_none: tuple[float, ...] = ()
    note: str | None = None


def axis_end(probability: Array, threshold: float | None) -> float:
    """A round risk that no prediction exceeds, so that a rare event's figures are not a few points."""
    return next(end for end in AXIS_ENDS if end >= max(probability.max(), threshold or 0))


def calibration(sample: Sample) -> Calibration:
    """From the 1st to the 99th percentile of the predictions, beyond which few rows hold the curve."""
    try:
        curve = sample.curve
    except UndefinedError as error:
        return Calibration(note=str(error))
    first, last = np.quantile(sample.probability, (0.01, 0.99))
    points = np.unique(np.linspace(first, last, CURVE_POINTS))
    design = curve.design(points)
    variance = (design * (sample.covariance(curve.fit.influence()) @ design)).sum(0)
    centre, reach = curve.fit.parameters @ design, sample.quantile * np.sqrt(variance.clip(min=0))
    observed, low, high = (_listed(from_cloglog(centre + side * reach)) for side in (0, -1, 1))
    return Calibration(_listed(points), observed, low, high)


def risk_groups(sample: Sample) -> tuple[RiskGroup, ...]:
    """Up to ten groups of about equal size, by rising risk. Equal predictions stay together."""
    if sample.patients < FEWEST_PATIENTS:
        return ()
    count = min(max(sample.patients // PATIENTS_PER_RISK_GROUP, 1), MOST_RISK_GROUPS)
    _, level, sizes = np.unique(sample.probability, return_inverse=True, return_counts=True)
    group = ((sizes.cumsum() - sizes / 2) * count // len(level))[level]
    return tuple(risk_group(sample[group == number]) for number in np.unique(group))


def histogram(sample: Sample, end: float) -> Histogram:
    if sample.patients < FEWEST_PATIENTS:
        return Histogram()
    counts, edges = np.histogram(sample.probability, _steps(end, BINS))
    return Histogram(_listed(edges), _listed(counts))


def decisions(sample: Sample, end: float, threshold: float | None) -> Decisions:
    """At 99 equal steps below `end`, and at the threshold."""
    grid = np.union1d(_steps(end, 100)[1:-1], [] if threshold is None else [threshold])
    try:
        sample.require(FEWEST_EVENTS)
        curve = benefit_curve(sample.follow_up, sample.probability, grid)
    except UndefinedError as error:
        return Decisions(note=str(error))
    model = tuple(None if np.isnan(value) else value for value in curve.model.tolist())
    gaps = "At some thresholds, nobody who would be treated is followed to the horizon."
    note = gaps if None in model else None
    return Decisions(_listed(grid), model, _listed(curve.treat_all), _listed(curve.treat_none), note)


def risk_group(sample: Sample) -> RiskGroup:
    try:
        sample.require()
        observed = sample.score_at_horizon(sample.follow_up.risk(), "share")
    except UndefinedError as error:
        observed = Score(note=str(error))
    return RiskGroup(len(sample.probability), float(sample.probability.mean()), observed)


def _steps(end: float, count: int) -> Array:
    # Rounded, so that a step equals the same threshold or prediction as a user would type it.
    return np.linspace(0, end, count + 1).round(12)


def _listed(values: Array) -> tuple[Any, ...]:
    return tuple(values.tolist())
