"""Survival with its guaranteed band, for a file of new patients."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.table import Table
from robustsurv.data.files.text import matches
from robustsurv.data.files.tolerances import DEFAULT_EPS, match_threat
from robustsurv.data.preprocessing import UnseenCategoryWarning
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import UnsupportedError
from robustsurv.outcomes import as_times
from robustsurv.threat import Threat

_STEPS = 1e6
_ROWS_AT_ONCE = 2000


def predict_file(
    model: Any,
    path: Path,
    times: Sequence[float],
    *,
    id_column: str | None,
    threat: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> tuple[pd.DataFrame, list[str]]:
    """One row for each of the file's, and sentences on what was assumed.

    `threat` and `reading` change what the model's assessment used.
    """
    if "bounds" not in model.abilities or "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} has no band for single rows. Predict from Python.")
    at = as_times(list(dict.fromkeys(times)), "--at")
    assessment, preprocessor = getattr(model, "assessment_", {}), model.preprocessor_
    error = _threat(model, match_threat(threat, preprocessor.columns_, preprocessor.numeric_, {}))
    table = Table(path, preprocessor.columns_ if preprocessor.named_ else (), _options(assessment, reading))
    for name in reading.get("recode", ()):
        table.find(name, "--recode")
    if id_column is None and assessment.get("id") and matches(assessment["id"], table.names):
        id_column = assessment["id"]
    patients = read_new_patients(table, preprocessor, id_column)
    parts = []
    with warnings.catch_warnings(
        action="ignore", category=UnseenCategoryWarning
    ):  # the remarks name the rows
        for first in range(0, len(patients.features), _ROWS_AT_ONCE):
            rows = patients.features.iloc[first : first + _ROWS_AT_ONCE]
            parts.append([model.predict_survival(rows, at), *model.survival_bounds(rows, at, error)])
    survival, low, high = np.concatenate(parts, axis=1) * _STEPS
    # The band is rounded outwards, so that what is printed is still a guarantee.
    columns = {"survival": survival.round(), "low": np.floor(low), "high": np.ceil(high)}
    figures = {
        f"{name}_{np.format_float_positional(time, trim='-')}": values[:, index] / _STEPS
        for index, time in enumerate(at)
        for name, values in columns.items()
    }
    result = pd.concat([patients.labels.reset_index(drop=True), pd.DataFrame(figures)], axis=1)
    remarks = [describe_threat(error), *patients.remarks]
    if at.max() > (longest := assessment.get("longest_follow_up", np.inf)):
        remarks.append(
            f"Nobody was followed beyond {longest:g}, so survival at {at.max():g} rests on no data."
        )
    return result, remarks


def _threat(model: Any, changes: Mapping[str, Any]) -> Threat:
    """The assessment's threat, or else the one that the model was trained against, or else the default."""
    if hasattr(model, "assessment_"):
        stored = model.assessment_["threat"]
    else:
        stored = asdict(getattr(model, "threat", None) or Threat(eps=DEFAULT_EPS, category_changes=0))
    if "tolerance" in changes:
        stored = stored | {
            "eps": 0,
            "fixed": [name for name in stored["fixed"] if name not in changes["tolerance"]],
        }
    kept = {name: size for name, size in stored["tolerance"].items() if name not in changes.get("fixed", ())}
    return Threat(**stored | {"tolerance": kept} | dict(changes))


def _options(assessment: Mapping[str, Any], reading: Mapping[str, Any]) -> ReadingOptions:
    """What counted as missing or was recoded in training still does."""
    recode = {name: dict(changes) for name, changes in assessment.get("recode", {}).items()}
    for name, changes in reading.get("recode", {}).items():
        recode.setdefault(next(iter(matches(name, recode)), name), {}).update(changes)
    missing = [*assessment.get("missing", ()), *reading.get("missing", ())]
    return ReadingOptions(**{**reading, "missing": missing, "recode": recode})
