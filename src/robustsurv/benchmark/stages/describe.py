"""What the figures show of one method's first model: averages over rows on a fixed grid, never a row."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import CensoredData, ecdf, norm

from robustsurv.benchmark.specs.scores import DescribeSpec
from robustsurv.benchmark.stages.blocks import SeedSplit
from robustsurv.bounds.crown import crown
from robustsurv.errors import UndefinedError, UnsupportedError
from robustsurv.metrics.follow_up import FollowUp
from robustsurv.models.base import SurvivalModel
from robustsurv.outcomes import Array, Outcomes
from robustsurv.threat import Threat
from robustsurv.wording import significant

GRID_STEPS = 40
BAND_ROWS = 256
COLUMN_ROWS = 64
MOST_COLUMNS = 200
RISK_GROUPS = 5
SMALLEST_GROUP = 10
_SURVIVALS = ("estimate", "low", "high", "mean", "spread", "predicted", "max_hazard")


def describe(spec: DescribeSpec, fitted: SurvivalModel, member: SeedSplit) -> dict[str, Any]:
    """Its curves are of survival; or, where causes compete, of the event's incidence."""
    cohort = member.scored(spec.rows)
    model = fitted.for_cause(cohort.outcomes.cause)
    times = time_grid(member.split.train.outcomes)
    place = {"dataset": spec.dataset, "method": spec.method, "seed": member.seed, "rows": len(cohort)}
    try:
        survival = model.predict_survival(cohort.frame, times)
    except UnsupportedError as error:
        return place | {"no_curves": str(error)}
    description = place | {
        "times": times.tolist(),
        "kaplan_meier": observed_survival(cohort.outcomes, times),
        "mean": _listed(survival.mean(axis=0)),
        "spread": [_listed(end) for end in np.quantile(survival, (0.05, 0.95), axis=0)],
        "calibration": {
            "time": times[GRID_STEPS // 2],
            "groups": calibration(cohort.outcomes, survival[:, GRID_STEPS // 2], times[GRID_STEPS // 2]),
        },
    }
    if "bounds" in model.abilities:
        description |= under_error(model, cohort.frame, times, spec)
    return description if cohort.outcomes.competing is None else _as_incidences(description)


def _as_incidences(described: Any, key: str = "") -> Any:
    """A description with 1 less each of its survivals. The ends of a range change places."""
    if isinstance(described, dict) and key != "columns":
        ends = {"low": "high", "high": "low"}
        return {ends.get(name, name): _as_incidences(value, name) for name, value in described.items()}
    if isinstance(described, list):
        return [_as_incidences(each, key) for each in described]
    return round(1 - described, 4) if key in _SURVIVALS and described is not None else described


def time_grid(train: Outcomes) -> Array:
    """Equal steps over most of the follow-up. The end is rounded, so that it is nobody's own time."""
    end = np.quantile(train.time[train.time > 0], 0.95)
    return np.linspace(0, significant(end, 2), GRID_STEPS + 1)


def observed_survival(outcomes: Outcomes, times: Array) -> dict[str, list[float | None]]:
    """Kaplan-Meier with its 95% log-log interval. None where it is undefined, as after the follow-up."""
    if outcomes.competing is not None:
        return _observed_without_event(outcomes, times)
    curve = ecdf(CensoredData.right_censored(outcomes.time, ~outcomes.event)).sf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # no interval at 0 and 1
        interval = curve.confidence_interval(method="log-log")
    estimate = curve.evaluate(times)
    known = (times <= outcomes.time.max()) | (estimate == 0)
    inside = known & (estimate > 0) & (estimate < 1)
    return {
        "estimate": _listed(np.where(known, estimate, np.nan)),
        "low": _listed(np.where(inside, interval.low.evaluate(times), np.nan)),
        "high": _listed(np.where(inside, interval.high.evaluate(times), np.nan)),
    }


def _observed_without_event(outcomes: Outcomes, times: Array) -> dict[str, list[float | None]]:
    """1 less the Aalen-Johansen estimate, with an interval of the same kind."""
    found = np.full((3, len(times)), np.nan)
    for column, time in enumerate(times):
        with suppress(UndefinedError):
            risk = FollowUp(outcomes, time).risk()
            found[0, column] = survival = 1 - risk.value
            if 0 < survival < 1:
                reach = norm.ppf(0.975) * np.linalg.norm(risk.influence()) / (survival * np.log(survival))
                found[1:, column] = survival ** np.exp([-reach, reach])
    return dict(zip(("estimate", "low", "high"), map(_listed, found), strict=True))


def calibration(outcomes: Outcomes, predicted: Array, time: float) -> list[dict[str, Any]]:
    """Predicted and observed survival at `time`, by quantile of the prediction. Ties share a group."""
    count = int(np.clip(len(predicted) // SMALLEST_GROUP, 1, RISK_GROUPS))
    predicted = predicted.round(10)  # equal rows can differ in their last bits
    cuts: list[float] = []
    for cut in np.quantile(predicted, np.arange(1, count) / count):
        below = (predicted <= cut) & (predicted > (cuts[-1] if cuts else -1))
        if min(below.sum(), (predicted > cut).sum()) >= SMALLEST_GROUP:
            cuts.append(cut)
    group = np.searchsorted(cuts, predicted)
    return [
        {"rows": int(rows.sum()), "predicted": round(float(predicted[rows].mean()), 4)}
        | {name: value for name, (value,) in observed_survival(outcomes[rows], np.array([time])).items()}
        for rows in (group == index for index in range(len(cuts) + 1))
    ]


def column_widths(model: Any, frame: pd.DataFrame, times: Array, threat: Threat) -> dict[str, float] | None:
    """The mean width of the guaranteed band when one column alone moves; None if too many can move."""
    preprocessor = model.preprocessor_
    free = [name for name in preprocessor.columns_ if name not in threat.fixed]
    if threat.eps == 0:
        moving = {*threat.tolerance, *preprocessor.levels_, *preprocessor.schema_.two_valued}
        free = [name for name in free if name in moving]
    if len(free) > MOST_COLUMNS:
        return None
    # A variable that is stored both as a number and as a category is fixed if either column is.
    twins = {name: pair for pair in preprocessor.schema_.number_of.items() for name in pair}
    positions, region, widths = preprocessor.positions, model.region(frame, threat), {}
    for names in dict.fromkeys(twins.get(name, (name,)) for name in free):
        if region.imputed:  # a gap moves with the row's other columns
            alone = model.region(frame, threat.only(names, preprocessor.columns_))
        else:
            alone = region.only(np.concatenate([positions[name] for name in names]))
        if alone.moves.any():
            band = model.band(alone)
            width = band.low.survival(times) - band.high.survival(times)
            widths[" and ".join(names)] = round(float(width.mean()), 5)
    return widths


def under_error(model: Any, frame: pd.DataFrame, times: Array, spec: DescribeSpec) -> dict[str, Any]:
    """The mean band at a few radii, and its width for each column alone."""
    unit, headline = spec.threat, spec.training_eps
    risk = model.predict(frame)
    sample, few = (frame.iloc[_across(risk, count)] for count in (BAND_ROWS, COLUMN_ROWS))
    bands = []
    radii = _few_radii(spec.eps, headline)
    for eps, region in zip(radii, model.regions(sample, list(map(unit.scaled, radii))), strict=True):
        band, worst = model.band(region), model.band(region, crown).high.survival(times)
        low, high = band.high.survival(times), band.low.survival(times)
        curves = {"low": low, "high": high, "max_hazard": worst}
        bands.append(
            {"eps": eps, "width": round(float((high - low)[:, 1:].mean()), 5)}
            | {name: _listed(curve.mean(axis=0)) for name, curve in curves.items()}
        )
    widths = column_widths(model, few, times[1:], unit.scaled(headline))
    return {
        "eps": headline,
        "bands": bands,
        "band_rows": len(sample),
        "columns": widths,
        "column_rows": len(few),
    }


def _across(risk: Array, count: int) -> Array:
    """At most `count` rows at even steps of risk, which stand for all rows better than a random draw."""
    count = min(count, len(risk))
    return np.argsort(risk, kind="stable")[((np.arange(count) + 0.5) * len(risk) / count).astype(int)]


def _few_radii(radii: list[float], headline: float) -> list[float]:
    """The headline eps, and those of the sweep nearest to a fifth, a half and twice of it."""
    positive = [eps for eps in radii if eps > 0]
    middle = headline or max(positive, default=0) / 2
    nearest = {
        min(positive, key=lambda eps: abs(eps - share * middle), default=headline) for share in (0.2, 0.5, 2)
    }
    return sorted({headline, *nearest} - {0})


def _listed(values: Array) -> list[float | None]:
    return [None if np.isnan(value) else round(value, 4) for value in values.tolist()]
