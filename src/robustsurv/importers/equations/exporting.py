"""`to_equation`: from a fitted Cox or additive model to an equation that can be published."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from robustsurv.bounds.formulas.undefined import FormulaDomain
from robustsurv.data.new_rows import refused
from robustsurv.data.values import mark_as_read
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.base import quietly
from robustsurv.importers.equations.document import Document
from robustsurv.importers.equations.formula_terms import formula_terms
from robustsurv.importers.equations.importing import from_equation
from robustsurv.importers.equations.imputation import written_regression
from robustsurv.importers.equations.incidence import written_incidence
from robustsurv.importers.equations.scores import EquationInputs, scored
from robustsurv.importers.equations.terms import Definitions, Entries, ScoreTerm, roundest, sum_text
from robustsurv.importers.equations.writing import document_text
from robustsurv.models.additive.estimator import AdditiveCox
from robustsurv.models.additive.split_cox import SplitCox
from robustsurv.models.cause_specific import CauseSpecific
from robustsurv.models.cox import Cox
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array, Cause
from robustsurv.predictors.base import RiskScore, tensor
from robustsurv.predictors.formula import FormulaScore

LARGEST_GAP = 0.001
# A risk moves by at most 1/e of a change in the log hazard, so these two together keep it within that gap.
_SCORE_ERROR, _BASELINE_ERROR = 0.0024, 0.0002
# Of two scores together. An incidence's steps in time need the rest of the gap.
_COMPETING_ERROR = 0.0004
# Of either, what rounding the means of missing values may take.
_FILLS_SHARE = 0.15
_TRIES, _FINER = 40, 0.7
# More never fit an equation's limits, and would only take long to fail.
_MOST_TERMS, _MOST_REGRESSED = 500, 90
_PROBES, _FEWEST_PROBES, _PROBED_CELLS, _MOST_ROWS = 2000, 100, 500_000, 20_000
_BY_REGRESSION = (
    "By ridge regression on the patient's other inputs. A missing number takes its expected value\n"
    "under the normal distribution that regression gives, and a missing category its likeliest level."
)


def to_equation(
    model: FittedModel,
    times: ArrayLike,
    X: Any = None,
    *,
    cause: Cause = None,
    name: str = "Equation",
    source: str = "",
    outcome: str | None = None,
    spellings: Mapping[str, Mapping[str, str]] | None = None,
) -> str:
    """A Cox or additive model in full, as the text of a YAML file that `from_equation` reads.

    At each of the `times`, its risk is within 0.001 of the model's for any patient inside its ``ranges``,
    with or without missing values. Numbers are rounded as far as that allows. The text is then read back, and
    compared with the model on up to 2,000 made-up patients and 20,000 rows of `X`.

    Each input has a term in its own units, which is 0 near its mean or at its commonest level. A smooth curve
    is a spline in truncated powers, steps and levels are tables, and strata have a baseline each. The ranges
    are the training rows', widened to round numbers. A mean, a median or a commonest level goes under
    ``if_missing``, and ``impute="regression"`` under ``regression``. Where two causes compete, it gives one's
    incidence as a sum over steps in time.

    That sum has up to 150 steps, and a band takes about 30 ms for each patient. These have no equation:

    - trees, networks and ``impute="knn"``;
    - more than 500 terms or 50,000 bytes. With imputation by regression, 40 columns fit and 75 do not;
    - strata with competing causes, or with a combination of levels that no patient has;
    - a model that the comparison shows to be missed, as when two balanced factors tie in the imputation.

    Three things stay close to recorded values, since the risk depends on them: the cuts of steps, the ends of
    a spline, and the 1st and 99th percentiles at which curves and the imputation clip.

    Args:
        model: A fitted `Cox`, `ClippedCox`, `SplitCox` or `AdditiveCox`, or a `CauseSpecific` of one.
        times: At which the equation answers, in the unit of the training times.
        X: Raw rows to compare on too, such as the training rows. Nothing of them is written.
        cause: Where causes compete, the one whose incidence is written. By default the first.
        name, source, outcome: Words for the equation's readers.
        spellings: By column, the word to write for a level, as in ``{"stage": {"iib": "IIB"}}``.

    Returns:
        The text.

    Raises:
        UnsupportedError: The model is of another kind, imputes from the nearest rows, or cannot be
            reproduced within an equation's limits. The message says which.

    Example:
        >>> from robustsurv import from_equation, to_equation
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> equation = from_equation(to_equation(model, [0.5, 1]))
        >>> gap = equation.predict_survival(cohort.X, [1]) - model.predict_survival(cohort.X, [1])
        >>> print(abs(gap).max() < 0.001)
        True
    """
    predictors = _predictors(model, cause)
    at = np.unique(model.checked_times(times))
    if not (len(at) and at[0] > 0):
        raise InputError("to_equation: give one time or more, each above 0.")
    inputs = EquationInputs(model.preprocessor_, spellings or {})
    scores = [each.score for each in predictors]
    terms = _terms(inputs, scores)
    budget = _SCORE_ERROR if len(scores) == 1 else _COMPETING_ERROR
    lines, texts = _written(inputs, terms, budget * (1 - _FILLS_SHARE))
    grouping = model.domain_.levels if isinstance(model.domain_, FormulaDomain) else ()
    strata = [name for name in grouping if name in inputs.levels]
    content: dict[str, Any]
    if len(scores) == 1:
        baseline = _baseline(predictors[0], inputs, inputs.reference, strata, at)
        content = {"risk": texts[0], "baseline_survival": baseline}
    elif strata:
        raise UnsupportedError("Causes compete within strata, and an equation has no room for a sum in each.")
    else:
        incidence = written_incidence(model.for_cause(cause), inputs, lines, texts, at)
        content = {"probability": incidence, "incidence": True}
    used = {*strata, *(name for term in chain(*terms) for name in term.columns)}
    document = Document(
        name=name,
        source=source,
        outcome=outcome or model.outcome_name or "",
        time_unit=model.time_unit_,
        let=lines.let,
        tables=lines.tables,
        **content,
        **_about_columns(inputs, used, scores, budget * _FILLS_SHARE),
    )
    text = document_text(document)
    rows = [_probes(inputs, chain(*terms))]
    if X is not None:
        rows.append(model.recorded(X).pipe(lambda own: own.iloc[:: len(own) // _MOST_ROWS + 1]))
    _check(text, model, cause, at, rows)
    return text


def _predictors(model: Any, cause: Cause) -> list[Any]:
    """Of the cause's hazard, and then of the one that competes."""
    is_competing = isinstance(model, CauseSpecific)
    if not isinstance(own := model.estimator if is_competing else model, Cox | SplitCox | AdditiveCox):
        raise UnsupportedError(
            f"Only Cox and additive models are written as equations, and this is a {type(own).__name__} "
            "model."
        )
    check_is_fitted(model)
    if model.preprocessor_.impute == "knn":
        raise UnsupportedError(
            "The model fills a gap from the nearest training rows, which an equation must not hold. Fit it "
            'with impute="mean" or "regression".'
        )
    if model.preprocessor_.regression_ and (width := len(model.preprocessor_.divisor_)) > _MOST_REGRESSED:
        raise UnsupportedError(
            f"The model fills a gap by regression on {width:,} numbers and levels, and an equation has "
            'no room for their covariances. With impute="mean" it needs none.'
        )
    if not is_competing:
        return [model.predictor_]
    if cause == "any" or len(model.causes_) > 2:
        raise UnsupportedError("An equation gives the incidence of one cause, against one that competes.")
    return list(model.for_cause(cause).predictor_.predictors)


def _terms(inputs: EquationInputs, scores: Sequence[RiskScore]) -> list[list[ScoreTerm]]:
    """Of each score."""
    if not all(np.isfinite(scored(each, inputs.reference)) for each in scores):
        raise UnsupportedError("The model's formula has no value for a patient with typical inputs.")
    found = (
        formula_terms(each.formula, inputs) if isinstance(each, FormulaScore) else inputs.terms(each)
        for each in scores
    )
    terms = [list(islice(own, _MOST_TERMS + 1)) for own in found]
    if not (count := sum(map(len, terms))):
        raise UnsupportedError("The model uses no input, so it gives everyone the same risk.")
    if count > _MOST_TERMS:
        raise UnsupportedError(
            f"The model has over {_MOST_TERMS} terms, and an equation has no room for so many."
        )
    return terms


@np.errstate(divide="ignore", invalid="ignore")
def _written(
    inputs: EquationInputs, terms: Sequence[Sequence[ScoreTerm]], budget: float
) -> tuple[Definitions, list[str]]:
    """Each score's text, as round as can be while the largest errors of all terms add up to the `budget`."""
    for allowed in 2 * budget / sum(map(len, terms)) * _FINER ** np.arange(_TRIES):
        lines = Definitions(frozenset(inputs.fitted.columns_))
        scores = [
            [term.written(lines, ending, allowed) for term in own]
            for own, ending in zip(terms, ("term", "competing_term"), strict=False)
        ]
        if sum(each.error for each in chain(*scores)) <= budget:
            return lines, [sum_text((1, each.text) for each in own) for own in scores]
    raise UnsupportedError(f"No rounding of the model's terms keeps every risk within {LARGEST_GAP}.")


def _baseline(
    predictor: Any, inputs: EquationInputs, row: Array, strata: list[str], times: Array
) -> dict[Any, Any]:
    """At the reference's score, by the levels of the `strata`. The encoded `row` has those of any others."""
    if strata:
        name, *others = strata
        groups = zip(inputs.levels[name], inputs.varied(name, row)[:, 0], strict=True)
        return {name: {level: _baseline(predictor, inputs, own, others, times) for level, own in groups}}
    hazards = predictor.cumulative_hazard(tensor(row[None]), tensor(times))[0].numpy()
    if np.isnan(hazards).any():
        raise UnsupportedError(
            "Training lacked a combination of the strata's levels, and an equation needs a baseline for each."
        )
    hazards = hazards * np.exp(scored(predictor.score, inputs.reference) - scored(predictor.score, row))
    survival = list(map(roundest, np.exp(-hazards), _BASELINE_ERROR * hazards * np.exp(-hazards)))
    if not survival[-1]:
        raise UnsupportedError(f"A typical patient's survival at {times[-1]:g} is too small to write down.")
    return dict(zip(times.tolist(), survival, strict=True))


def _about_columns(
    inputs: EquationInputs, used: set[str], scores: Sequence[RiskScore], allowed: float
) -> dict[str, Any]:
    """The keys that say what the columns hold, and how their gaps are filled."""
    fitted = inputs.fitted
    levels, ranges = (
        {name: own for name, own in each.items() if name in used or fitted.regression_}
        for each in (inputs.levels, inputs.ranges)
    )
    readings = {name: own for name, own in fitted.readings_.items() if name in levels or name in ranges}
    found: dict[str, Any] = {"levels": levels, "ranges": ranges, "readings": readings}
    found["learnt_ranges"] = bool(ranges)
    if not fitted.regression_:
        fills = {name: fill for name, fill in inputs.fills(scores, allowed).items() if name in ranges}
        words = [f"number takes the training {fitted.impute}"] * bool(ranges)
        words += ["category takes the commonest level"] * bool(levels)
        return found | {
            "imputation": f"A missing {', and a missing '.join(words)}.",
            "if_missing": fills | {name: inputs.commonest(name) for name in levels},
        }
    names = {int(fitted.positions[name][0]): name for name in ranges}
    for name, own in levels.items():
        names |= {int(j): f"{name}={level}" for j, level in zip(fitted.positions[name], own, strict=True)}
    usual = {name: inputs.commonest(name) for name in fitted.schema_.number_of}
    return found | {
        "imputation": _BY_REGRESSION + "\nA category under if_missing takes that level." * bool(usual),
        "if_missing": usual,
        "regression": written_regression(fitted, names),
    }


def _probes(inputs: EquationInputs, terms: Iterable[ScoreTerm]) -> pd.DataFrame:
    """Patients from the typical to the extreme, on the ends and the cuts, and with gaps in any pattern."""
    fitted, rng = inputs.fitted, np.random.default_rng(0)
    count = min(_PROBES, _PROBED_CELLS // len(fitted.columns_) + _FEWEST_PROBES)
    # Where most columns are far out, the risk is 0 or 1 and hides any error.
    unusual, missing = rng.random((2, count)) ** 2
    missing[::2] = 0
    cuts = {term.column: term.cuts for term in terms if isinstance(term, Entries)}
    columns: dict[str, Array] = {}
    for name, centre in zip(fitted.numeric_, inputs.centres, strict=True):
        low, high = inputs.ranges.get(name, (centre, centre))
        special = rng.choice([low, high, *cuts.get(name, ())], count)
        values = np.where(rng.random(count) < 0.5, special, rng.uniform(low, high, count))
        values = np.where(rng.random(count) < unusual, values, centre)
        columns[name] = np.where(rng.random(count) < missing, np.nan, values)
    for name, levels in fitted.levels_.items():
        columns[name] = rng.choice(np.array(levels, dtype=object), count)
        columns[name][rng.random(count) < missing] = None
    return mark_as_read(pd.DataFrame(columns)[fitted.columns_], fitted.readings_)


@quietly()
def _check(text: str, model: FittedModel, cause: Cause, times: Array, tables: Iterable[pd.DataFrame]) -> None:
    try:
        equation = from_equation(text)
        answered, own = [X[~refused(model.refusals(X), len(X))] for X in tables], model.for_cause(cause)
        gaps = [equation.predict_survival(X, times) - own.predict_survival(X, times) for X in answered]
    except InputError as error:
        reason = str(error).removeprefix("from_equation: ")
        raise UnsupportedError(f"The model does not fit the form of an equation: {reason}") from None
    if not (gap := np.abs(np.concatenate(gaps)).max()) <= LARGEST_GAP:
        raise UnsupportedError(
            f"Its equation would miss a patient's risk by {gap:.2g}, and only {LARGEST_GAP} is allowed."
        )
