"""The scores of a validation, with or without their intervals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robustsurv.assessment.sample import FEWEST_EVENTS, LEVEL, Range, Sample, Score
from robustsurv.errors import UndefinedError
from robustsurv.metrics.accuracy import estimate_brier, estimate_scaled_brier
from robustsurv.metrics.decisions import estimate_benefit, estimate_lead
from robustsurv.metrics.discrimination import estimate_auc, estimate_harrell, estimate_uno
from robustsurv.metrics.follow_up import Estimate
from robustsurv.metrics.links import from_cloglog
from robustsurv.metrics.recalibration import (
    estimate_ratio,
    estimate_slope,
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
_CURVE_ERRORS = ("ici", "e50", "e90")
SCORES = (*_SMOOTH, *_CURVE_ERRORS, "net_benefit")
_NO_THRESHOLD = "No threshold was given, and the observed risk cannot serve as one."

# The intervals of ICI, E50 and E90 read this many drawn curves, at this many quantiles of the predictions.
DRAWS = 1000
QUANTILES = 200


def scores(sample: Sample, threshold: float | None, seed: int) -> dict[str, Score]:
    """All of `SCORES`, in that order."""
    found = {name: _score(sample, name, threshold) for name in (*_SMOOTH, "net_benefit")}
    try:
        found |= _curve_errors(sample, seed)
    except UndefinedError as error:
        found |= dict.fromkeys(_CURVE_ERRORS, Score(note=str(error)))
    if certain := int(is_certain(sample.probability).sum()):
        note = (
            f"The predicted risk is exactly 0 or 1 in {certain:,} of {len(sample.probability):,} rows. The "
            "calibration model takes that as half the lowest hazard of the others, or twice the highest."
        )
        for name in ("calibration_slope", *_CURVE_ERRORS):
            found[name] = replace(found[name], note=found[name].note or note)
    return {name: found[name] for name in SCORES}


def point_value(sample: Sample, name: str, threshold: float | None) -> float | None:
    """The value that `scores` gives, without the cost of its interval."""
    try:
        if name in _CURVE_ERRORS:
            return float(_error_sizes(sample)[_CURVE_ERRORS.index(name)])
        return _estimate(sample, name, threshold)[0].value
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
    # A few spared rows, none with the event, would seem to settle it. So the error is at least what it would
    # be if their risk were the threshold, where the two policies are level.
    spared = np.count_nonzero(sample.probability < threshold)
    least_error = np.sqrt(spared * threshold / (1 - threshold)) / len(sample.probability)
    return sample.score_at_horizon(lead, "any", least_error)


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
        estimate, values = _estimate(sample, name, threshold)
    except UndefinedError as error:
        return Score(note=str(error))
    if name in ("auc", "brier", "scaled_brier", "net_benefit"):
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
    """From curves that are drawn about the fitted one.

    Noise alone makes these errors positive, so a percentile interval would never reach a true 0. The lower
    end instead takes off as much as noise can add: the distance from a drawn curve to the fitted one.
    """
    curve, values = sample.curve, _error_sizes(sample)
    variances, axes = np.linalg.eigh(sample.covariance(curve.fit.influence()))
    # The symmetric root does not depend on the signs of the axes, so neither do the draws.
    root = (axes * np.sqrt(variances.clip(min=0))) @ axes.T
    parameters = curve.fit.parameters + np.random.default_rng(seed).normal(size=(DRAWS, len(root))) @ root
    points = np.quantile(sample.probability, (np.arange(QUANTILES) + 0.5) / QUANTILES, method="inverted_cdf")
    drawn, fitted = from_cloglog(parameters @ curve.design(points)), curve.observed(points)
    noise = np.quantile(summarise_errors(drawn - fitted), LEVEL, axis=1)
    rises = summarise_errors(drawn - points) - summarise_errors(fitted - points)[:, None]
    rise = np.quantile(rises, (1 + LEVEL) / 2, axis=1).clip(min=0)
    table = np.column_stack([values, values - noise, values + rise]).clip(0, 1)
    return {name: Score(*row) for name, row in zip(_CURVE_ERRORS, table.tolist(), strict=True)}
