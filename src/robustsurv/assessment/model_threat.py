"""The measurement error that a command assumes, for a model and a file's rows."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.columns import label, numbers
from robustsurv.data.files.text import at_rows, quoted
from robustsurv.data.files.tolerances import DEFAULT_EPS, Advice, match_threat
from robustsurv.data.new_rows import ExtrapolationWarning, refused
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import InputError
from robustsurv.importers.equations.importing import from_equation
from robustsurv.importers.equations.model import OTHER_LEVEL, EquationModel
from robustsurv.importers.formula_model import FormulaModel, UndefinedNearbyError
from robustsurv.importers.searched import SearchedModel
from robustsurv.models.shared.fitted import FittedModel
from robustsurv.outcomes import Array
from robustsurv.threat import Limits, Threat

# With fewer values, a standard deviation is too often off by half.
FEWEST_VALUES = 10


def model_threat(
    model: FittedModel, X: pd.DataFrame, changes: Mapping[str, Any]
) -> tuple[FittedModel, Threat, list[str]]:
    """The model to use for the rows `X`, its threat, and sentences on what was assumed.

    The threat is the assessment's, or else the one that the model was trained against, or else the default.
    An equation without rows of its own takes its levels and standard deviations from `X`.

    Args:
        X: The model's columns, indexed by row number. Rows that the model refuses are ignored.
        changes: Arguments of a `Threat` as a user typed them. Each replaces its part.
    """
    fitted, remarks = model.preprocessor_, list[str]()
    threat = _changed(model, match_threat(changes, fitted.columns_, fitted.numeric_, {}, _advice(model)))
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        X = X[~refused(model.refusals(X), len(X))] if isinstance(model, FormulaModel) else X
        if isinstance(model, EquationModel):
            threat = _with_fixed(threat, model.codes)
            if not model.state_["has_rows"] and len(X):
                threat, remarks = _with_deviations(model, X, threat)
                model = with_rows(model, X)
        given = threat
        if isinstance(model, FormulaModel) and len(X):
            threat = _kept_defined(model, X, threat)
        elif isinstance(model, SearchedModel):
            threat = _kept_positive(model, X, threat)
    for name in (name for name in threat.ranges if name not in given.ranges):
        low, high = threat.ranges[name]
        limits = f"at {low:g} or more" if high is None else f"between {low:g} and {high:g}"
        remarks.append(
            f'"{name}" is kept {limits}, since the model may have no value beyond. '
            "To choose its error, give --tolerance or --range."
        )
    return model, threat, [describe_threat(threat), *remarks]


def with_rows(model: EquationModel, X: pd.DataFrame) -> EquationModel:
    """The equation with the levels and standard deviations of `X`. What is plausible stays as it was."""
    fitted, document = model.preprocessor_, model.document.model_dump()
    rows = _plausible(model, X)
    try:
        found = from_equation(document, rows)
    except InputError as error:  # whoever ran a command never called that function
        raise InputError(str(error).replace("from_equation", model.document.name, 1)) from None
    # A few rows may all have levels that the equation names. They could still change to one that it does not.
    unshown = {
        name: sorted({*levels, *(label(fill) for key, fill in document["if_missing"].items() if key == name)})
        for name, levels in fitted.levels_.items()
        if OTHER_LEVEL in levels and set(found.preprocessor_.levels_[name]) < set(levels)
    }
    if unshown:
        found = from_equation(document | {"levels": document["levels"] | unshown}, rows)
    found.preprocessor_.ranges_ = fitted.ranges_
    return found


def _plausible(model: EquationModel, X: pd.DataFrame) -> pd.DataFrame:
    """One age in days must not widen everyone's error."""
    fitted, rows = model.preprocessor_, model.preprocessor_.read(X)
    raw = fitted.raw_numbers(rows) if fitted.numeric_ else np.zeros((len(rows), 0))
    kept = np.where(fitted.ranges_.implausible(raw), np.nan, raw)
    return rows.assign(**dict(zip(fitted.numeric_, kept.T, strict=True)))


def _advice(model: FittedModel) -> Advice:
    """Which columns are categories is the model's to say, so no option of the file is a way out."""
    way = "Give a code a --tolerance instead"
    if isinstance(model, EquationModel) and (names := model.codes or model.preprocessor_.numeric_):
        way = f"List a column's codes in the equation, as in levels: {{{names[0]}: [1, 2, 3]}}"
    return Advice(
        "is a category in the model, so it has no amount. Let categories be wrong with --category-changes 1",
        f"the model takes every column as a number. {way}",
    )


def _changed(model: Any, changes: Mapping[str, Any]) -> Threat:
    if hasattr(model, "assessment_"):
        stored = model.assessment_["threat"]
    else:
        stored = asdict(getattr(model, "threat", None) or Threat(eps=DEFAULT_EPS))
    if "tolerance" in changes:
        stored = stored | {
            "eps": 0,
            "fixed": [name for name in stored["fixed"] if name not in changes["tolerance"]],
        }
    kept = {name: size for name, size in stored["tolerance"].items() if name not in changes.get("fixed", ())}
    return Threat(**stored | {"tolerance": kept} | dict(changes))


def _by_eps(threat: Threat, names: list[str]) -> list[str]:
    """Those of the numeric columns that `eps` moves."""
    return [name for name in names if threat.eps and name not in (*threat.tolerance, *threat.fixed)]


def _with_fixed(threat: Threat, names: list[str]) -> Threat:
    return replace(threat, fixed=(*threat.fixed, *_by_eps(threat, names)))


def _with_deviations(model: EquationModel, X: pd.DataFrame, threat: Threat) -> tuple[Threat, list[str]]:
    """Make sure that the rows give `eps` a unit. A column of one value has a standard deviation of 0."""
    if not (moved := _by_eps(threat, model.preprocessor_.numeric_)):
        return threat, []
    rows = _plausible(model, X)
    if few := [name for name in moved if X[name].notna().any() and rows[name].count() < FEWEST_VALUES]:
        raise InputError(
            f"Say how wrong the columns may be, as in --tolerance {few[0]}=10%. The default error is in "
            f"standard deviations, an equation has none of its own, and the file has fewer than "
            f"{FEWEST_VALUES} usable values of {quoted(few)}."
        )
    remark = (
        f"The standard deviations are those of this file's {len(X):,} usable rows. "
        "For an error that does not depend on the file, give --tolerance."
    )
    return _with_fixed(threat, [name for name in moved if rows[name].nunique() < 2]), [remark]


def _kept_defined(model: FormulaModel, X: pd.DataFrame, threat: Threat) -> Threat:
    """Nobody chose `eps` for a column under a log, so it gives way. A tolerance that was named does not."""
    rows = model.preprocessor_.read(X)
    free = [name for name in _by_eps(threat, model.preprocessor_.numeric_) if name not in threat.ranges]
    ranges = {name: _narrowing(model, name, numbers(rows[name])) for name in free}
    while True:
        try:
            model.region(X, threat)
            return threat
        except UndefinedNearbyError as error:
            found = error.found
        names = [name for name in found.columns if name in ranges]
        if not names or any(name in threat.tolerance for name in found.columns):
            name = next((name for name in found.columns if name in threat.tolerance), found.columns[0])
            raise InputError(
                f"With this error, in {at_rows(X.index[found.rows])}, {found.reason}. Give a small "
                f"share of the value, as in --tolerance {name}=10%, or the valid values with "
                f"--range {name}=LOW:HIGH."
            )
        for name in names:
            others = {key: ends for key, ends in threat.ranges.items() if key != name}
            if (limits := next(ranges[name], None)) is None:
                del ranges[name]
                threat = _with_fixed(replace(threat, ranges=others), [name])
            else:
                threat = replace(threat, ranges=others | {name: limits})


def _narrowing(model: FittedModel, name: str, values: Array) -> Iterator[Limits]:
    """Ever narrower ranges of a column that hold all of its recorded values."""
    if len(values := values[~np.isnan(values)]):
        if values.min() >= 0:
            yield 0.0, None
        if values.min() > 0:
            yield _floor(model, name, values), None
        yield float(values.min()), float(values.max())


def _floor(model: FittedModel, name: str, values: Array) -> float:
    """Half of the smallest value in training, or in the file if that is smaller."""
    trained = model.preprocessor_.ranges_.seen[0, model.preprocessor_.numeric_.index(name)]
    return float(values.min(initial=trained if trained > 0 else np.inf) / 2)


def _kept_positive(model: FittedModel, X: pd.DataFrame, threat: Threat) -> Threat:
    """A function may take the log of any amount, and nothing shows of which."""
    fitted, ranges = model.preprocessor_, dict(threat.ranges)
    rows = fitted.read(X)
    for name in _by_eps(threat, fitted.numeric_):
        j, values = fitted.numeric_.index(name), numbers(rows[name])
        values = values[values >= 0]
        if fitted.ranges_.seen[0, j] > 0 and (values <= threat.eps * fitted.deviation_[j]).any():
            ranges.setdefault(name, (_floor(model, name, values), None))
    return replace(threat, ranges=ranges)
