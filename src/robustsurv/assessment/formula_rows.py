"""A formula's checks on the rows of a file, from which an equation without rows of its own also learns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from robustsurv.bounds.formulas.undefined import UndefinedNearbyError
from robustsurv.data.columns import label
from robustsurv.data.files.source import Source
from robustsurv.data.new_rows import refused
from robustsurv.data.schema import OTHER_LEVEL
from robustsurv.data.text import at_rows, quoted
from robustsurv.errors import InputError
from robustsurv.importers.equations.importing import from_equation
from robustsurv.importers.equations.model import EquationModel, UnlistedLevelsError
from robustsurv.models.fitted import FittedModel
from robustsurv.threat import Threat

# With fewer values, a standard deviation is too often off by half, and a measurement whole by chance.
_FEWEST_VALUES = 10


def formula_for_rows(
    source: Source | Path, model: FittedModel, X: pd.DataFrame, threat: Threat
) -> tuple[FittedModel, Threat, list[str]]:
    """The model and the threat to use for the rows `X`, and sentences on what was assumed."""
    remarks: list[str] = []
    answered = X[~refused(model.refusals(X), len(X))]
    if isinstance(model, EquationModel) and not model.has_rows:
        try:
            model.check_levels(X, whole_table=True)
        except UnlistedLevelsError as error:
            raise error.as_question(source) from None
        if len(answered):
            model.check_codes(answered, threat)
            threat, remarks = _with_deviations(model, answered, threat)
            model = _with_rows(model, answered)
    if len(answered):
        check_defined(model, answered, threat)
    return model, threat, remarks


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
        name for name in found.schema_.whole if name in model.codes or rows[name].count() >= _FEWEST_VALUES
    ]
    flags = {name: ends for name, ends in found.schema_.two_valued.items() if ends == (0, 1)}
    found.preprocessor_ = found.preprocessor_.with_schema(
        ranges=own.ranges,
        extremes=own.extremes,
        two_valued=flags,
        coupled=own.coupled,
        whole=whole,
        population=None,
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
    if few := [name for name in moved if X[name].notna().any() and rows[name].count() < _FEWEST_VALUES]:
        raise InputError(
            f"Threat: eps is in standard deviations, an equation has none of its own, and the file has fewer "
            f"than {_FEWEST_VALUES} usable values of {quoted(few)}. Give tolerances instead."
        )
    remark = (
        f"The standard deviations are those of this file's {len(X):,} usable rows. "
        "For an error that does not depend on the file, give tolerances."
    )
    constant = [name for name in moved if rows[name].nunique() < 2]
    return replace(threat, fixed=(*threat.fixed, *constant)), [remark]


def check_defined(model: FittedModel, X: pd.DataFrame, threat: Threat) -> None:
    """As `region` does, but with the file's row numbers and the command's options."""
    try:
        model.region(X, threat)
    except UndefinedNearbyError as error:
        found = error.found
        name = next((name for name in found.columns if name in threat.tolerance), found.columns[0])
        share = f"--uncertainty {name}=cv:5%" if threat.level else f"--tolerance {name}=10%"
        raise InputError(
            f"With this error, in {at_rows(X.index[found.rows])}, {found.reason}. Give a small share of the "
            f"value, as in {share}, or the valid values with --range {name}=LOW:HIGH."
        ) from None
