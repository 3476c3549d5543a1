"""What the page shows of a Cox model: a formula's terms and ratios, and the check of proportional hazards."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.cross_validation import SLIGHT_PENALTY, ignoring_separation
from robustsurv.assessment.development import ChiSquared, CoxSummary, FormulaTerm, InputEffect, TermOverTime
from robustsurv.assessment.model_effects import as_curve, as_ratios, per_amount, sensible_amount
from robustsurv.data.splits import Cohort, Split
from robustsurv.errors import RobustSurvError
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cox import Cox
from robustsurv.survival.cox import PER_UNIT
from robustsurv.wording import listed, significant

# By column, the file's word for a level.
Spellings = Mapping[str, Mapping[str, str]]

_LEVEL = 0.95
_MOST_CURVES = 24
# A model without a formula is checked only if it has no more inputs than this.
_MOST_INPUTS = 50
_MOST_GROUPS, _FEWEST_EVENTS = 10, 10


def formula_effects(model: Cox, X: pd.DataFrame, spellings: Spellings) -> tuple[InputEffect, ...]:
    """In the formula's order, and for an input that interacts, at each setting of the others."""
    fit, frame, effects = model.formula_fit_, model.recorded(X), list[InputEffect]()
    for name in fit.inputs:
        for setting in fit.settings(name):
            rows = _finite_only(fit.ratios(name, setting, _LEVEL))
            if list(rows["value"]) == [PER_UNIT]:
                rows = per_amount(rows, sensible_amount(frame[name]))
            drawn = sum(each.curve is not None for each in effects) < _MOST_CURVES
            points = fit.curve(name, setting, _LEVEL) if drawn else None
            curve = None if points is None else as_curve(_finite_only(points))
            given = {other: spellings.get(other, {}).get(value, value) for other, value in setting.items()}
            effects.append(InputEffect(name, True, as_ratios(rows), curve, fit.in_words(given)))
    return tuple(effects)


def cox_fit(model: SurvivalModel, rows: Cohort, spellings: Spellings) -> CoxSummary | None:
    """A plain `Cox` is checked as the formula of all its inputs. Any other model gives None."""
    if type(model) is not Cox or model.defence:
        return None
    if model.formula:
        fit = model.formula_fit_
        terms, strata = tuple(_terms(model, spellings)), tuple(fit.details["strata"])
        return CoxSummary(*_over_time(model, rows), model.formula, terms, strata, tuple(fit.infinite))
    names = [name for name in model.schema_.columns if name not in model.schema_.category_of]
    if len(names) > _MOST_INPUTS or rows.outcomes.event.sum() <= len(model.coef_):
        return None
    formula = " + ".join(f"`{name}`" for name in names)
    try:
        with ignoring_separation():
            unpenalised = Cox(formula=formula, alpha=SLIGHT_PENALTY, ties=model.ties)
            (fitted,) = unpenalised.fit_splits([Split(rows, None, model.preprocessor_)], [0])
    except RobustSurvError:  # as with too many levels, or a name that no formula can hold
        return None
    return CoxSummary(*_over_time(fitted, rows))


def _terms(model: Cox, spellings: Spellings) -> Iterator[FormulaTerm]:
    fit, table = model.formula_fit_, _finite_only(model.summary(_LEVEL))
    labels = [_label(parts, fit, spellings) for parts in fit.parts]
    for name, rows in table.assign(value=labels, reference=False).groupby("term", sort=False):
        test = _test(*rows[["term_chi2", "term_df", "term_p"]].iloc[0])
        knots = tuple(each and significant(each, 3) for each in fit.details["knots"].get(name, ()))
        rows = rows.dropna(subset="value")
        yield FormulaTerm(str(name), test, as_ratios(rows), tuple(map(_number, rows["p"])), knots)


def _label(parts: list[Any], fit: Any, spellings: Spellings) -> str | None:
    """What a coefficient compares, and where. None for a column of a curve, which means nothing alone."""
    if any(isinstance(each.level, int) for each in parts):
        return None

    def spelt(part: Any, level: str | None = None) -> str:
        level = level or fit.details["inputs"][part.column]["reference"]
        return spellings.get(part.column, {}).get(level, level)

    def at_zero(part: Any) -> str:
        if isinstance(part.level, str):
            return f"{part.column} = {spelt(part)}"
        # A spline's columns all vanish at its first knot, unless they are centred.
        at_knot = part.factor in fit.details["knots"] and "constraints" not in part.factor
        return f"{part.factor} is at its first knot" if at_knot else f"{part.factor} = 0"

    # A term that lacks its main effect, as "sex:age" alone does, has a coefficient within each level.
    alike = [
        other for other in fit.parts if [each.factor for each in other] == [each.factor for each in parts]
    ]
    within = [
        each
        for at, each in enumerate(parts)
        if each.level
        and any(other[at].level == fit.details["inputs"][each.column]["reference"] for other in alike)
    ]
    compared = [
        f"{each.column} " * (len(parts) > 1) + f"{spelt(each, each.level)} against {spelt(each)}"
        for each in parts
        if each.level and each not in within
    ]
    own = {each.factor for each in parts}
    wider = (other for other in fit.parts if own < {each.factor for each in other})
    held = dict.fromkeys(at_zero(each) for other in wider for each in other if each.factor not in own)
    where = [*(f"{each.column} = {spelt(each, each.level)}" for each in within), *held]
    return ", ".join([*compared, *([f"where {listed(where)}"] if where else [])])


def _over_time(model: Cox, rows: Cohort) -> tuple[tuple[TermOverTime, ...], ChiSquared]:
    *tests, overall = (_test(*each) for each in model.proportional_hazards().to_numpy())
    residuals = model.schoenfeld_residuals(rows.frame, rows.outcomes)
    fitted = model.summary().groupby("term", sort=False)["coefficient"]
    count = min(len(residuals) // _FEWEST_EVENTS, _MOST_GROUPS)
    # Tied events stay together, or their order in the table would show as a change over time.
    groups = residuals.index.searchsorted(residuals.index) * count // len(residuals)
    sizes = np.bincount(groups)
    shown = sizes[groups] >= _FEWEST_EVENTS / 2 if count > 1 else np.zeros(len(groups), dtype=bool)
    grouped = residuals[shown].groupby(groups[shown])
    times = pd.Series(residuals.index[shown]).groupby(groups[shown]).mean()
    means, margins = grouped.mean(), NormalDist().inv_cdf((1 + _LEVEL) / 2) * grouped.sem()
    terms = (
        TermOverTime(
            str(name),
            test,
            1.0 if len(own) > 1 else float(own.iloc[0]),
            len(own) > 1,
            *(tuple(significant(value, 4) for value in each) for each in (times, means[name], margins[name])),
        )
        for (name, own), test in zip(fitted, tests, strict=True)
    )
    return tuple(terms), overall


def _finite_only(table: pd.DataFrame) -> pd.DataFrame:
    """Where the interval has no end, the ratio is only where the fit happened to stop."""
    return table.assign(hazard_ratio=table["hazard_ratio"].where(np.isfinite(table["high"])))


def _test(statistic: float, df: float, p: float) -> ChiSquared:
    return ChiSquared(_number(statistic), int(df), _number(p))


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
