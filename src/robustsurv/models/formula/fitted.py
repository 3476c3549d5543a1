"""Fitting a formula by partial likelihood, and what can be read from the fit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import pinvh
from scipy.special import chdtrc
from sklearn.base import clone

from robustsurv.archive import array_text, text_array
from robustsurv.bounds.formulas.expression import columns_of
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.undefined import FormulaDomain
from robustsurv.bounds.strata import Strata
from robustsurv.data.columns import is_numeric, labels
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.text import quoted
from robustsurv.data.timescale import with_positive_times
from robustsurv.data.values import mark_as_read
from robustsurv.errors import DivergedError, InputError
from robustsurv.models.base import State
from robustsurv.models.formula.design import Design, NamePart, matched
from robustsurv.models.formula.terms import Terms
from robustsurv.models.semiparametric import step_baseline
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.formula import FormulaScore
from robustsurv.predictors.proportional import Proportional
from robustsurv.predictors.stratified import Stratified
from robustsurv.survival.cox import PER_UNIT, CoxLoss, Ties, hazard_ratios
from robustsurv.survival.proportionality import scaled_residuals, score_tests
from robustsurv.survival.risk_sets import breslow, step
from robustsurv.survival.solver import Newton
from robustsurv.survival.variance import sandwich_patients
from robustsurv.wording import significant

OVERALL = "GLOBAL"
_MOST_STRATA = 1000
# The gradient per event at which a fit stops, and beyond which it has failed.
_GRADIENT, _FAILED = 1e-9, 1e-5
# At a peak, Newton's next step is next to nothing. Towards an infinite coefficient it never shortens.
_ENDLESS_STEP = 1e-3
# A column of unit spread is aliased if the earlier ones leave less of it than this.
_ALIASED = 1e-7
_PERCENTILES, _CURVE_ENDS, _CURVE_POINTS, _FEW_VALUES = (5, 25, 50, 75, 95), (1, 99), 60, 6
_MOST_SETTINGS = 12
# Percentiles keep so many digits of their spread. In full, one can be a patient's own value.
_DIGITS = 2

# The values of the columns with which one column interacts.
Setting = Mapping[str, float | str]


@dataclass(frozen=True)
class FormulaFit:
    """A fitted formula, read from its `state` alone.

    That holds the log-hazard as "formula" and the design matrix as "design", both as a `Formula` of the
    encoded columns. With "strata", which are as in `Strata`, the baseline has a column for each.
    """

    state: State
    preprocessor: Preprocessor

    @staticmethod
    def check(formula: Any) -> None:
        """Refuse what is no allowed formula, whatever the rows."""
        Terms.of(formula)

    @staticmethod
    def preprocessor_for(formula: str, cohort: Cohort, like: Preprocessor) -> Preprocessor:
        """It takes the formula's columns and scales nothing. It is `like`, or one with its options."""
        terms = matched(formula, list(cohort.frame))
        # An array's columns match by position, so all of them stay.
        names = [name for name in cohort.frame if name in terms.columns or not cohort.named]
        if hasattr(like, "schema_") and like.columns_ == names and like.levels_.keys() >= {*terms.categories}:
            return like.as_recorded()
        frame = cohort.frame[names].copy()
        for name in (name for name in terms.categories if is_numeric(frame[name])):
            frame[name] = pd.Categorical(labels(frame[name]))
        return clone(like).fit(frame, named=cohort.named).as_recorded()

    @classmethod
    def of(cls, formula: str, split: Split, alpha: float, ties: Ties) -> Self:
        """The penalty `alpha` acts on standardised columns. Without one, aliased columns are refused."""
        rows, x, preprocessor = split.train, split.x, split.preprocessor
        design = Design(formula, preprocessor, rows.frame, x)
        strata = _strata(design.terms.strata, preprocessor, x)
        stratum = strata.of(x) if strata else np.zeros(len(x), dtype=int)
        columns = design.columns
        matrix = columns(x)
        if not matrix.size:
            raise InputError("formula: each of its categories has one level in the training rows.")
        means = pd.DataFrame(matrix).groupby(stratum).transform("mean").to_numpy()
        spread = np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), np.inf)
        standard = (matrix - means) / spread
        if not alpha:
            _check_rank(standard, design)
        loss = CoxLoss(rows.outcomes, rows.weight, ties, stratum)
        fit = Newton(loss, standard, np.full(len(spread), float(alpha)))
        if not fit.converge(_GRADIENT) and not np.abs(fit.gradient).max() < _FAILED * loss.events:
            raise DivergedError("Cox did not converge. Simplify the formula, or look for a far value.")
        covariance = fit.covariance(sandwich_patients(rows.patient, rows.weight))(np.arange(len(spread)))
        coefficients, details = fit.coefficients / spread, _details(design)
        risk = design.weighted(coefficients, -float(matrix.mean(axis=0) @ coefficients))
        groups = [*_groups(details).values(), np.arange(len(spread))]
        state = {
            "formula": risk.as_array(),
            "design": columns.as_array(),
            "details": text_array(json.dumps(details)),
            "alpha": np.array(alpha, dtype=float),
            "coefficients": coefficients,
            "covariance": covariance / np.outer(spread, spread),
            "infinite": _infinite(fit),
            "proportionality": score_tests(loss, rows.outcomes, standard, fit.coefficients, groups),
            **_baselines(risk(x)[:, 0], rows, stratum if strata else None),
        }
        return cls(state | ({"strata": strata.levels} if strata else {}), preprocessor)

    @cached_property
    def details(self) -> dict[str, Any]:
        """The "coefficients", the "strata", the splines' "knots", and how to show the "inputs"."""
        return json.loads(array_text(self.state["details"]))

    @cached_property
    def domain(self) -> FormulaDomain:
        names, positions = self.details["strata"], self.preprocessor.positions
        strata = Strata([positions[name] for name in names], self.state["strata"]) if names else None
        levels = {name: self.preprocessor.levels_[name] for name in names}
        return FormulaDomain(Formula.from_array(self.state["design"]), strata, levels)

    @property
    def predictor(self) -> Predictor:
        score, baseline = FormulaScore(Formula.from_array(self.state["formula"])), step_baseline(self.state)
        strata = self.domain.strata
        return Stratified(score, baseline, strata) if strata else Proportional(score, baseline)

    @property
    def parts(self) -> list[list[NamePart]]:
        """Of each coefficient's name."""
        return [[NamePart(*each) for each in parts] for _, parts in self.details["coefficients"]]

    @property
    def infinite(self) -> list[str]:
        """The coefficients along which the likelihood rises for ever."""
        return [_name(parts) for parts, own in zip(self.parts, self.state["infinite"], strict=True) if own]

    def summary(self, level: float) -> pd.DataFrame:
        coefficients, covariance = self.state["coefficients"], self.state["covariance"]
        errors = self._errors(np.eye(len(coefficients)))
        z, joint = coefficients / errors, np.empty((2, len(coefficients)))
        for own in _groups(self.details).values():
            finite = own[np.isfinite(errors[own])]
            correlation = covariance[np.ix_(finite, finite)] / np.outer(errors[finite], errors[finite])
            chi2 = z[own] @ pinvh(correlation) @ z[own] if len(finite) == len(own) else np.nan
            joint[0, own], joint[1, own] = chi2, len(own)
        table = {
            "term": [term for term, _ in self.details["coefficients"]],
            "coefficient": coefficients,
            "standard_error": errors,
            **hazard_ratios(coefficients, errors, level),
            "p": np.where(np.isfinite(errors), chdtrc(1, z**2), np.nan),
            "term_chi2": joint[0],
            "term_df": joint[1].astype(int),
            "term_p": chdtrc(joint[1], joint[0]),
        }
        return pd.DataFrame(table, pd.Index(map(_name, self.parts), name="name"))

    def proportional_hazards(self) -> pd.DataFrame:
        chi2, df = self.state["proportionality"].T
        table = {"chi2": chi2, "df": df.astype(int), "p": np.where(df > 0, chdtrc(df, chi2), np.nan)}
        return pd.DataFrame(table, pd.Index([*_groups(self.details), OVERALL], name="term"))

    def schoenfeld_residuals(self, x: Array, rows: Cohort, ties: Ties) -> pd.DataFrame:
        """A term of several columns stands as its part of the log-hazard."""
        matrix, fitted, groups = self.domain.formula(x), self.state["coefficients"], _groups(self.details)
        terms = [matrix[:, own] @ (fitted[own] if len(own) > 1 else [1]) for own in groups.values()]
        coefficients = np.array([1 if len(own) > 1 else fitted[own[0]] for own in groups.values()])
        strata = self.domain.strata
        loss = CoxLoss(rows.outcomes, rows.weight, ties, strata.of(x) if strata else None)
        residuals = scaled_residuals(loss, np.column_stack(terms), coefficients)
        times = pd.Index(rows.outcomes.time[loss.event_rows], name="time")
        return pd.DataFrame(residuals, times, list(groups)).sort_index(kind="stable")

    def effects(self, level: float) -> pd.DataFrame:
        tables = [
            self.ratios(name, setting, level).assign(given=self.in_words(setting))
            for name in self.inputs
            for setting in self.settings(name)
        ]
        return pd.concat(tables, ignore_index=True)

    @property
    def inputs(self) -> list[str]:
        """The raw columns that have hazard ratios. Those that make strata have none."""
        return [name for name in self.details["inputs"] if name not in self.details["strata"]]

    def settings(self, name: str) -> list[Setting]:
        """The others' values at which a column's ratios are shown. Of too many, only the references."""
        inputs = self.details["inputs"]
        others = {other: inputs[other]["settings"] for other in inputs[name]["interacts_with"]}
        if prod(map(len, others.values())) > _MOST_SETTINGS:
            others = {other: [inputs[other]["reference"]] for other in others}
        return [dict(zip(others, values, strict=True)) for values in product(*others.values())]

    @staticmethod
    def in_words(setting: Setting) -> str:
        return ", ".join(f"{name} = {_written(value)}" for name, value in setting.items())

    def ratios(self, name: str, setting: Setting, level: float) -> pd.DataFrame:
        """One column's rows of `effects`."""
        own = self.details["inputs"][name]
        values = [own["reference"] + 1] if own["linear"] else own["values"]
        shown = [PER_UNIT] if own["linear"] else list(map(_written, values))
        table = {"column": name, "value": shown, **self._against_reference(name, values, setting, level)}
        return pd.DataFrame(table | {"reference": [each == own["reference"] for each in values]})

    def curve(self, name: str, setting: Setting, level: float) -> pd.DataFrame | None:
        """A number's ratios against its median, from its 1st to its 99th percentile. None for a line."""
        own = self.details["inputs"][name]
        if own["linear"] or not own["ends"]:
            return None
        # Half of them follow the percentiles, since the curve of a skewed amount bends where most values lie.
        known = [own["ends"][0], *own["values"], own["ends"][1]]
        shares = np.linspace(0, len(known) - 1, _CURVE_POINTS // 2)
        even = np.linspace(known[0], known[-1], _CURVE_POINTS // 2)
        values = np.unique([*known, *even, *np.interp(shares, range(len(known)), known)])
        return pd.DataFrame({"value": values, **self._against_reference(name, values, setting, level)})

    def _against_reference(self, name: str, values: Any, setting: Setting, level: float) -> dict[str, Array]:
        learnt = self.preprocessor
        usual = {other: own["reference"] for other, own in self.details["inputs"].items()}
        rows = pd.DataFrame({**usual, **setting, name: [*values, usual[name]]}).reindex(
            columns=learnt.columns_
        )
        matrix = self.domain.formula(learnt.encode(mark_as_read(rows, learnt.readings_)))
        changes = matrix[:-1] - matrix[-1]
        return hazard_ratios(changes @ self.state["coefficients"], self._errors(changes), level)

    def _errors(self, contrasts: Array) -> Array:
        """One that bears on an infinite coefficient is infinite."""
        errors = np.sqrt(((contrasts @ self.state["covariance"]) * contrasts).sum(axis=1).clip(min=0))
        return np.where(contrasts[:, self.state["infinite"]].any(axis=1), np.inf, errors)


def _written(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _name(parts: Sequence[NamePart]) -> str:
    return ":".join(each.factor + ("" if each.level is None else f"[{each.level}]") for each in parts)


def _groups(details: Mapping[str, Any]) -> dict[str, Array]:
    """The places of each term's coefficients."""
    terms = np.array([term for term, _ in details["coefficients"]], dtype=object)
    return {term: np.flatnonzero(terms == term) for term in dict.fromkeys(terms)}


def _strata(names: list[str], preprocessor: Preprocessor, x: Array) -> Strata | None:
    if not names:
        return None
    indicators = [preprocessor.positions[name] for name in names]
    if (count := prod(map(len, indicators))) > _MOST_STRATA:
        raise InputError(
            f"formula: {quoted(names)} can make {count:,} strata, and the limit is {_MOST_STRATA:,}. "
            "Merge their levels."
        )
    return Strata(
        indicators, np.unique(np.column_stack([x[:, own].argmax(axis=1) for own in indicators]), axis=0)
    )


def _check_rank(standard: Array, design: Design) -> None:
    """Refuse the first column that follows from the earlier ones and the strata."""
    coefficients = design.coefficients
    for block in design.blocks:
        if not any(term == block.term for term, _ in coefficients):
            raise InputError(f'formula: "{block.term}" has one level in the training rows. Leave it out.')
    if len(standard) <= len(coefficients):
        raise InputError(f"formula: {len(standard)} rows are too few for {len(coefficients)} coefficients.")
    triangle = np.asarray(np.linalg.qr(standard / np.sqrt(len(standard)), mode="r"))
    for place in np.flatnonzero(np.abs(triangle.diagonal()) < _ALIASED):
        weights = np.linalg.solve(triangle[:place, :place], triangle[:place, place])
        others = [
            _name(coefficients[each][1]) for each in np.flatnonzero(np.abs(weights) > np.sqrt(_ALIASED))
        ]
        within = " of a stratum" if design.terms.strata else ""
        cause = f"follows from {quoted(others)}" if others else f"is the same in all training rows{within}"
        raise InputError(
            f'formula: "{_name(coefficients[place][1])}" is aliased: it {cause}, so it has no coefficient of '
            "its own. Leave a term out, or merge levels that no row combines."
        )


def _infinite(fit: Newton) -> Array:
    """Also those of which no risk set tells anything, as when a level's rows leave before any event."""
    ignored = 1 - np.diag(fit.solve(fit.hessian + np.diag(fit.precision)))
    return np.maximum(np.abs(fit.target - fit.coefficients), ignored) > _ENDLESS_STEP


def _baselines(log_hazard: Array, rows: Cohort, stratum: Array | None) -> State:
    """Breslow's in each stratum, at the event times of all."""
    outcomes = with_positive_times(rows.outcomes)
    times, baseline = breslow(log_hazard, outcomes, rows.weight)
    if stratum is not None:
        each = (stratum == place for place in range(stratum.max() + 1))
        curves = (breslow(log_hazard[own], outcomes[own], rows.weight[own]) for own in each)
        baseline = np.column_stack([step(*curve, times, -np.inf) for curve in curves])
    return {"baseline_times": times, "baseline_log_hazard": baseline}


def _details(design: Design) -> dict[str, Any]:
    return {
        "coefficients": design.coefficients,
        "strata": design.terms.strata,
        "knots": design.knots,
        "inputs": dict(_inputs(design)),
    }


def _inputs(design: Design) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each raw column, the values at which its ratios are shown, and those of the others' ratios."""
    factors, names = design.terms.factors, design.terms.columns
    together = [
        columns_of(value for place in term for value in factors[place].values) for term in design.terms.terms
    ]
    for name in names:
        others = {other for own in together if name in own for other in own} - {name}
        found = {
            "interacts_with": [other for other in names if other in others],
            "linear": False,
            "ends": None,
        }
        if name in design.levels:
            levels = design.levels[name]
            yield name, found | {"values": levels, "settings": levels, "reference": levels[0]}
            continue
        own = [each for each in factors if name in columns_of(each.values)]
        found["linear"] = (
            len(own) == 1 and own[0].column == name and own[0].transform in (None, "center", "scale")
        )
        recorded = design.recorded[name].dropna().to_numpy(float)
        if len(values := np.unique(recorded).tolist()) <= _FEW_VALUES:
            yield name, found | {"values": values, "settings": values, "reference": values[0]}
            continue
        exact = np.percentile(recorded, [*_PERCENTILES, *_CURVE_ENDS], method="inverted_cdf")
        *at, low, high = _rounded(exact, np.ptp(exact[1:4]) or np.ptp(recorded))
        shown = {"values": sorted(set(at)), "settings": sorted(set(at[1:-1])), "reference": at[2]}
        yield name, found | shown | {"ends": (low, high)}


def _rounded(values: Array, spread: float) -> list[float]:
    """A value that would become 0 keeps its first digits, since a log has none there."""
    decimals = _DIGITS - 1 - int(np.floor(np.log10(spread)))
    return [round(each, decimals) or significant(each, _DIGITS) for each in values.tolist()]
