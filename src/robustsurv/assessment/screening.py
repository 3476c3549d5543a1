"""The rows of a cohort that a model has no answer for, or saw nothing like."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robustsurv.data.files.model_cohort import ModelCohort
from robustsurv.data.files.questions import Answer, DoubtError, FileQuestion
from robustsurv.data.files.source import Source
from robustsurv.data.new_rows import refused
from robustsurv.data.text import at_rows, quoted
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array

_MOST_CELLS = 5


@dataclass(frozen=True)
class Screened:
    """Which rows are `kept`, how many are `left_out` by reason, and which were `extrapolated` to."""

    kept: Array
    left_out: dict[str, int]
    extrapolated: Array


@dataclass(frozen=True)
class _Fault:
    """`detail` may quote a cell, and is for the terminal. `reason` does not, and is for the page."""

    columns: list[str]
    rows: Array
    detail: str
    reason: str
    answered: bool


def screen_rows(
    source: Source, model: FittedModel, cohort: ModelCohort, *, drop_refused: bool, extrapolate: bool
) -> Screened:
    """A row that is left out counts once, under its first reason.

    Raises:
        DoubtError: Lists every fault that the two options do not settle.
    """
    faults = list(_faults(model, cohort))
    unsettled = [fault for fault in faults if not (fault.answered and extrapolate)]
    if unsettled and not drop_refused:
        raise DoubtError(source, [_question(model, cohort, fault) for fault in unsettled])
    kept, left_out = np.ones(len(cohort.rows), dtype=bool), dict[str, int]()
    for fault in unsettled:
        if count := int((fault.rows & kept).sum()):
            left_out[fault.reason] = left_out.get(fault.reason, 0) + count
        kept &= ~fault.rows
    odd = np.any([np.zeros_like(kept), *(fault.rows for fault in faults)], axis=0)
    return Screened(kept, left_out, odd & kept)


def _faults(model: FittedModel, cohort: ModelCohort) -> Iterator[_Fault]:
    X, fitted = cohort.features, model.preprocessor_
    refusals = model.refusals(X)
    for found in refusals:
        gaps = X[found.columns][found.rows].isna().any(axis=1).all()
        cause = f"without {quoted(found.columns)}" if gaps else f"for their {quoted(found.columns)}"
        yield _Fault(found.columns, found.rows, found.reason, f"The model has no answer {cause}", False)
    answered = ~refused(refusals, len(X))
    for each in model.unlike_columns(X):
        if (rows := each.rows & answered).any():
            name, detail = each.column, each.reason
            what = "has a level that is new to the model" if name in fitted.levels_ else "is implausible"
            yield _Fault([name], rows, f'column "{name}": {detail}', f'"{name}" {what}', True)
    if (empty := X.isna().all(axis=1).to_numpy() & answered).any():
        yield _Fault([], empty, "every input of the model is missing", "Every input is missing", True)


def _question(model: FittedModel, cohort: ModelCohort, fault: _Fault) -> FileQuestion:
    rows, choices = cohort.features.index[fault.rows], dict[str, Answer]()
    lead = "The model saw nothing like" if fault.answered else "The model has no answer for"
    seen = f"{lead} {len(rows):,} of {len(fault.rows):,} rows ({at_rows(rows)}): {fault.detail}."
    name = fault.columns[0] if len(fault.columns) == 1 else None
    if name is not None:
        typed = cohort.typed(name)
        source, cells = str(typed.name), typed[rows].value_counts().index.tolist()
        is_level, gaps = name in model.preprocessor_.levels_, cohort.features[name][rows].isna().all()
        if not gaps and not fault.answered:
            seen += f" The file has {quoted(cells)}."
        if is_level or len(cells) <= _MOST_CELLS:
            new = "LEVEL" if is_level else "NUMBER"
            meaning = "the cell stands for a known value" if gaps else "the model spells that otherwise"
            meaning = meaning if is_level or gaps else "you know the right number"
            choices[meaning] = {"recode": {source: dict.fromkeys(cells[:_MOST_CELLS], new)}}
        else:
            seen += " If the column is in another unit than the model's, convert it in the file."
        if not gaps and len(cells) <= _MOST_CELLS:
            choices["that is a code for a missing value"] = {"missing": [f"{source}={c}" for c in cells]}
    if fault.answered:
        choices["the values are right, and the model is to be judged on them"] = {"extrapolate": True}
    choices["such rows are to be left out, and counted in the report"] = {"drop_refused": True}
    return FileQuestion(name, seen, choices, ranked=False)
