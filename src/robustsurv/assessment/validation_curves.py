"""What the figures of a validation draw: calibration, the spread of the predictions, and net benefit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robustsurv.assessment.sample import FEWEST_EVENTS, FEWEST_PATIENTS, Sample, Score
from robustsurv.errors import UndefinedError
from robustsurv.metrics.decisions import benefit_curve
from robustsurv.metrics.links import from_cloglog
from robustsurv.outcomes import Array

CURVE_POINTS = 50
BINS = 50
MOST_RISK_GROUPS = 10
PATIENTS_PER_RISK_GROUP = 50
AXIS_ENDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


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
    return tuple(_risk_group(sample[group == number]) for number in np.unique(group))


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


def _risk_group(sample: Sample) -> RiskGroup:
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
