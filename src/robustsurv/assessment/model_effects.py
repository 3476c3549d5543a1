"""A saved model's hazard ratios, for a reader: per a sensible amount, and the telling ones first.

A model without a table of its own is shown by its partial dependence.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from robustsurv.assessment.development import Curve, Form, InputEffect, Ratio
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import DivergedError
from robustsurv.models.additive.estimator import AdditiveCox
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cox import Cox
from robustsurv.outcomes import Outcomes
from robustsurv.survival.cox import PER_UNIT
from robustsurv.wording import significant

# With more inputs than this, only so many lead, and the page folds the rest away.
LEADING = 12
_FIGURES = ["hazard_ratio", "low", "high"]
_CURVE_POINTS = 60
_FEW_VALUES = 6
_MOST_DECIMALS = 15
# Enough to make a full set of levels fit, and too little to show in a ratio.
_SLIGHT_PENALTY = 0.1
_PERCENTILES = (5, 25, 50, 75, 95)
_PATIENTS = 100
# A curve may be 1 or 0 at the horizon, and its logarithm must stay finite.
_HAZARDS = 1e-12, 1e12


def model_effects(
    model: SurvivalModel, table: pd.DataFrame, X: pd.DataFrame
) -> tuple[Form, tuple[InputEffect, ...]]:
    """`table` is that of `Assessed.effects`, and `X` the rows of the fit."""
    form, frame, effects = _form(model), model.preprocessor_.read(X), []
    numbers = set(model.preprocessor_.numeric_)
    parts = {str(name): rows for name, rows in table.groupby("column", sort=False)}
    for name, rows in parts.items():
        if name in numbers and list(rows["value"]) == [PER_UNIT]:
            rows = per_amount(rows, sensible_amount(frame[name]))
        elif name in numbers:
            rows = _at_every_value(model, frame, name, rows) if form == "smooth" else rows
            rows = rows.assign(value=short_labels(rows["value"]))
        effects.append(InputEffect(name, False, as_ratios(rows), None))
    effects.sort(key=_clearness, reverse=True)
    for place, effect in enumerate(effects[:LEADING]):
        drawn = effect.column in numbers and len(effect.ratios) > 1
        curve = _curve(model, form, effect.column, parts[effect.column]) if drawn else None
        effects[place] = replace(effect, leading=True, curve=curve)
    return form, tuple(effects)


def as_ratios(rows: pd.DataFrame) -> tuple[Ratio, ...]:
    """Of a table like that of `effects`."""
    return tuple(
        Ratio(str(label), _finite(value), _finite(low), _finite(high), bool(reference))
        for label, value, low, high, reference in rows[["value", *_FIGURES, "reference"]].to_numpy()
    )


def shrinkage(model: SurvivalModel, X: pd.DataFrame, y: Outcomes) -> float | None:
    """For a Cox model, 1 less the slope of its scores on those of a fit with next to no penalty."""
    if not isinstance(model, Cox):
        return None
    if model.alpha_ <= _SLIGHT_PENALTY:
        return 0.0
    try:
        plain = clone(model).set_params(alpha=_SLIGHT_PENALTY).fit(X, y).predict(X)
    except DivergedError:
        return None
    return float(np.clip(1 - np.polyfit(plain, model.predict(X), 1)[0], 0, 1))


def sensible_amount(column: pd.Series) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on, up or down, that the middle half of the values spans.

    A number with few values, such as a stage, goes by its smallest step.
    """
    values = column.dropna().to_numpy(float)
    if 1 < len(distinct := np.unique(values)) <= _FEW_VALUES:
        return significant(np.diff(distinct).min(), 6)
    spread = float(np.ptp(np.quantile(values, [0.25, 0.75])) or values.std()) or 1
    power = math.floor(math.log10(spread))
    amounts = (float(f"{digit}e{power + shift}") for digit in (1, 2, 5) for shift in (0, 1))
    amount = max(each for each in amounts if each <= spread * (1 + 1e-9))
    return max(amount, 1) if (values == values.round()).all() else amount


def short_labels(labels: pd.Series) -> list[str]:
    """Numbers to the few decimals that their spread needs. In full, a percentile is one patient's value."""
    values = pd.to_numeric(labels, errors="coerce").to_numpy(float)
    if not np.ptp(values) > 0:  # ranges in words, or one value
        return list(labels)
    decimals = max(2 - math.floor(math.log10(np.ptp(values))), 0)
    while len(np.unique(values.round(decimals))) < len(np.unique(values)) and decimals < _MOST_DECIMALS:
        decimals += 1
    return [f"{value + 0:.10g}" for value in values.round(decimals)]


def _form(model: SurvivalModel) -> Form:
    if hasattr(model, "effect_curve"):
        return "steps" if getattr(model, "defence", None) == "separation" else "smooth"
    return "linear" if hasattr(model, "effects") else "average"


def per_amount(rows: pd.DataFrame, amount: float) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        return rows.assign(value=f"per {amount:g}", **{name: rows[name] ** amount for name in _FIGURES})


def _at_every_value(model: SurvivalModel, frame: pd.DataFrame, name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """A smooth curve is tabulated at percentiles, which can pass over a rare one of a grade's few values.

    Such a value's standard error is interpolated along the curve. Beyond the curve's ends it has none.
    """
    values, known = np.unique(frame[name].dropna().to_numpy(float)), rows["value"].to_numpy(float)
    if len(values) > _FEW_VALUES:
        return rows
    patients = frame.iloc[[0] * (len(values) + 1)].reset_index(drop=True)
    patients[name] = [*values, known[rows["reference"].to_numpy(bool)][0]]
    with ignoring_extrapolation():
        scores = model.predict(patients)
    curve, ratio = cast(AdditiveCox, model).effect_curve(name), np.exp(scores[:-1] - scores[-1])
    reach = np.interp(values, curve["value"], np.log(curve["high"] / curve["hazard_ratio"]), np.nan, np.nan)
    every = pd.DataFrame({"value": values, "hazard_ratio": ratio, "reference": False})
    every = every.assign(low=ratio / np.exp(reach), high=ratio * np.exp(reach))
    lacking = every[~np.isclose(values[:, None], known, atol=0).any(axis=1)]
    return pd.concat([rows.assign(value=known), lacking]).sort_values("value")


def _clearness(effect: InputEffect) -> tuple[float, float]:
    """How far from 1 an interval stays, and then how far a ratio lies, on the log scale."""

    def distances(ratio: Ratio) -> tuple[float, float]:
        value = ratio.value or 1
        low, high = (math.log(end or value) for end in (ratio.low, ratio.high))
        return max(low, -high, 0), abs(math.log(value))

    return max(map(distances, effect.ratios))


def _curve(model: SurvivalModel, form: Form, name: str, rows: pd.DataFrame) -> Curve | None:
    if own := getattr(model, "effect_curve", None):
        points = own(name)
        if form == "steps":
            ratio = points["hazard_ratio"]
            points = points[(ratio != ratio.shift(1)) | (ratio != ratio.shift(-1))]
        else:
            # Densest at the low end, where the curve of a skewed amount bends most.
            kept = np.linspace(0, 1, _CURVE_POINTS) ** 1.5 * (len(points) - 1)
            points = points.iloc[np.unique(kept.round().astype(int))]
    else:
        points = rows.assign(value=pd.to_numeric(rows["value"], errors="coerce"))
    return as_curve(points)


def as_curve(points: pd.DataFrame) -> Curve | None:
    def rounded(column: str) -> tuple[float, ...]:
        values = points[column].to_numpy(float)
        usable = np.isfinite(values).all() and (column == "value" or (values > 0).all())
        return tuple(significant(value, 6) for value in values) if usable else ()

    at, ratio, low, high = map(rounded, ["value", *_FIGURES])
    return Curve(at, ratio, *((low, high) if low and high else ((), ()))) if at and ratio else None


def _finite(ratio: float) -> float | None:
    return float(ratio) if 0 < ratio < math.inf else None


def partial_dependence(model: SurvivalModel, X: pd.DataFrame, horizon: float) -> pd.DataFrame:
    """A table like that of `AdditiveCox.effects`, without intervals (Friedman, 2001).

    Each row sets one column to one value for a sample of the patients `X`. Its `hazard_ratio` is the
    geometric mean of their cumulative hazards at the `horizon`, against that at the column's median or
    commonest level. Where columns interact, one patient's own ratio can be far from it. A number is set to
    five percentiles, or to all of its values if they are as few as a grade's.
    """
    learnt = model.preprocessor_
    frame = learnt.read(X)
    sample, parts = frame.sample(min(_PATIENTS, len(frame)), random_state=0), {}
    for name in learnt.columns_:
        if name in learnt.levels_:
            values, reference = np.array(learnt.levels_[name], dtype=object), learnt.commonest_[name]
            labels = list(values)
        else:
            at = np.percentile(frame[name].dropna(), _PERCENTILES, method="inverted_cdf")
            every, reference = np.unique(frame[name].dropna()), at[_PERCENTILES.index(50)]
            values = every if len(every) <= _FEW_VALUES else np.unique(at)
            labels = [f"{value:.7g}" for value in values]
        rows = pd.concat([sample] * len(values), ignore_index=True)
        rows[name] = values.repeat(len(sample))
        with ignoring_extrapolation():
            hazard = model.forecast(rows).cumulative_hazard(np.array([horizon]))
        mean = np.log(hazard.clip(*_HAZARDS)).reshape(len(values), -1).mean(1)
        ratios = {"hazard_ratio": np.exp(mean - mean[values == reference]), "low": np.nan, "high": np.nan}
        parts[name] = pd.DataFrame({"value": labels, **ratios, "reference": values == reference})
    return pd.concat(parts, names=["column"]).reset_index(0).reset_index(drop=True)
