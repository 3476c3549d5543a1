"""The measurement error that was stated for a model, and the model as it applies to a file's rows."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.columns import label
from robustsurv.data.files.text import at_rows, quoted
from robustsurv.data.files.tolerances import Advice, match_threat
from robustsurv.data.new_rows import ignoring_extrapolation, refused
from robustsurv.data.schema import Schema
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import InputError
from robustsurv.importers.equations.importing import from_equation
from robustsurv.importers.equations.model import OTHER_LEVEL, EquationModel, UnlistedLevelsError
from robustsurv.importers.formula_model import FormulaModel, UndefinedNearbyError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.saving import estimator_of
from robustsurv.threat import Threat

# With fewer values, a standard deviation is too often off by half, and a measurement whole by chance.
FEWEST_VALUES = 10


def model_threat(
    path: Path, model: FittedModel, X: pd.DataFrame, changes: Mapping[str, Any]
) -> tuple[FittedModel, Threat, list[str]]:
    """The model to use for the rows `X` of a file, its threat, and sentences on what was assumed.

    The threat is the assessment's, or else the one that the model was given for training. If nobody stated
    one, it allows no error. An equation without rows of its own takes its unlisted levels from `X`.

    Args:
        X: The model's columns, indexed by row number. Rows that the model refuses are ignored.
        changes: Arguments of a `Threat` as a user typed them. Each replaces its part.
    """
    schema, remarks = model.schema_, list[str]()
    typed = match_threat(
        changes, schema.columns, schema.numbers, {}, _advice(model, X), schema.has_categories
    )
    threat = _changed(_stated(model), typed)
    with ignoring_extrapolation():
        if isinstance(model, FormulaModel):
            if isinstance(model, EquationModel) and not model.has_rows:
                try:
                    model.check_levels(X, whole_table=True)
                except UnlistedLevelsError as error:
                    raise error.as_question(path) from None
            X = X[~refused(model.refusals(X), len(X))]
            if isinstance(model, EquationModel) and not model.has_rows and len(X):
                model.check_codes(X, threat)
                threat, remarks = _with_deviations(model, X, threat)
                model = _with_rows(model, X)
            if len(X):
                _check_defined(model, X, threat)
    return model, threat, [describe_threat(threat), *remarks, *_about_flags(model.schema_, threat)]


def _about_flags(schema: Schema, threat: Threat) -> Iterator[str]:
    """An earlier version kept 0/1 columns as numbers, and rows that show one value leave no other way."""
    settled = {*threat.tolerance, *threat.fixed, *schema.two_valued, *schema.category_of}
    ends = zip(schema.numbers, schema.ranges.plausible.T.tolist(), strict=True)
    like_flags = [name for name, own in ends if set(own) <= {0, 1}]
    if threat.category_changes and (names := [name for name in like_flags if name not in settled]):
        yield (
            f"The model holds {quoted(names)} as numbers, so no change of category covers them. Give each a "
            "--tolerance of 1, or fit or import the model again on rows that show both values."
        )


def _stated(model: Any) -> Threat:
    if hasattr(model, "assessment_"):
        return model.assessment_.threat
    own = getattr(estimator_of(model), "threat", None)
    return own if isinstance(own, Threat) else Threat()


def _changed(threat: Threat, changes: Mapping[str, Any]) -> Threat:
    stored = asdict(threat)
    if "tolerance" in changes:
        stored |= {"eps": 0, "fixed": [name for name in threat.fixed if name not in changes["tolerance"]]}
    kept = {name: size for name, size in threat.tolerance.items() if name not in changes.get("fixed", ())}
    stored["tolerance"] = kept
    return Threat(**stored | dict(changes))


def _advice(model: FittedModel, X: pd.DataFrame) -> Advice:
    """Which columns are categories is the model's to say, so no option of the file is a way out."""
    way = "Give a code a --tolerance instead"
    if isinstance(model, EquationModel) and (numbers := model.schema_.numbers):
        flags = [f"{name}: [0, 1]" for name in numbers if X[name].dropna().isin([0, 1]).all()]
        examples = [*(f"{name}: [1, 2, 3]" for name in model.codes), *flags, "COLUMN: [1, 2, 3]"]
        way = f"List all of a column's codes in the equation, as in levels: {{{examples[0]}}}"
    return Advice(
        "is a category in the model, so it has no amount. Let categories be wrong with --category-changes 1",
        f"the model takes every column as a number. {way}",
    )


def _with_rows(model: EquationModel, X: pd.DataFrame) -> EquationModel:
    """The equation with the levels, relations and standard deviations of `X`.

    A file of new patients is no training table, so it says nothing of what is plausible or possible.
    """
    own, document, rows = model.schema_, model.document.model_dump(), _plausible(model, X)
    fills = {name: label(fill) for name, fill in document["if_missing"].items()}
    # A few rows may all have levels that the equation names. They could still change to one that it does not.
    for name, levels in own.levels.items():
        if OTHER_LEVEL in levels:
            named = set(levels) - {OTHER_LEVEL}
            others = (set(rows[name].dropna()) - named) or {OTHER_LEVEL}
            document["levels"][name] = sorted(named | others | {fills.get(name, min(named))})
    try:
        found = from_equation(document, rows)
    except InputError as error:  # whoever ran a command never called that function
        raise InputError(str(error).replace("from_equation", model.document.name, 1)) from None
    whole = [
        name for name in found.schema_.whole if name in model.codes or rows[name].count() >= FEWEST_VALUES
    ]
    flags = {name: ends for name, ends in found.schema_.two_valued.items() if ends == (0, 1)}
    found.preprocessor_ = found.preprocessor_.with_schema(
        ranges=own.ranges, extremes=own.extremes, two_valued=flags, coupled=own.coupled, whole=whole
    )
    return found


def _plausible(model: EquationModel, X: pd.DataFrame) -> pd.DataFrame:
    """One age in days must not widen everyone's error."""
    fitted, rows = model.preprocessor_, model.preprocessor_.read(X)
    raw = fitted.raw_numbers(rows)
    kept = np.where(fitted.ranges_.implausible(raw), np.nan, raw)
    return rows.assign(**dict(zip(fitted.numeric_, kept.T, strict=True)))


def _with_deviations(model: EquationModel, X: pd.DataFrame, threat: Threat) -> tuple[Threat, list[str]]:
    """Make sure that the rows give `eps` a unit. A column of one value has a standard deviation of 0."""
    moved = [name for name in model.schema_.numbers if name not in (*threat.tolerance, *threat.fixed)]
    if not (threat.eps and moved):
        return threat, []
    rows = _plausible(model, X)
    if few := [name for name in moved if X[name].notna().any() and rows[name].count() < FEWEST_VALUES]:
        raise InputError(
            f"Threat: eps is in standard deviations, an equation has none of its own, and the file has fewer "
            f"than {FEWEST_VALUES} usable values of {quoted(few)}. Give tolerances instead."
        )
    remark = (
        f"The standard deviations are those of this file's {len(X):,} usable rows. "
        "For an error that does not depend on the file, give tolerances."
    )
    constant = [name for name in moved if rows[name].nunique() < 2]
    return replace(threat, fixed=(*threat.fixed, *constant)), [remark]


def _check_defined(model: FormulaModel, X: pd.DataFrame, threat: Threat) -> None:
    """As `region` does, but with the file's row numbers and the command's options."""
    try:
        model.region(X, threat)
    except UndefinedNearbyError as error:
        found = error.found
        name = next((name for name in found.columns if name in threat.tolerance), found.columns[0])
        raise InputError(
            f"With this error, in {at_rows(X.index[found.rows])}, {found.reason}. Give a small share of the "
            f"value, as in --tolerance {name}=10%, or the valid values with --range {name}=LOW:HIGH."
        ) from None
