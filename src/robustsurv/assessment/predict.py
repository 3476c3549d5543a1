"""Survival with its guaranteed band, for a file of new patients."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.text import at_rows
from robustsurv.data.files.tolerances import DEFAULT_EPS, match_threat
from robustsurv.data.new_rows import ExtrapolationWarning, unlike_training
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import UnsupportedError
from robustsurv.outcomes import Array, as_times
from robustsurv.threat import Threat

_STEPS = 1e6
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Predictions:
    """A row for each of the file's, sentences on what was assumed, and whether every cell has its number."""

    table: pd.DataFrame
    remarks: list[str]
    complete: bool


def predict_file(
    model: Any,
    path: Path,
    times: Sequence[float],
    *,
    id_column: str | None,
    threat: Mapping[str, Any],
    reading: Mapping[str, Any],
    extrapolate: bool = False,
) -> Predictions:
    """`threat` changes the model's own, and `reading` adds to how its training rows were read."""
    if "bounds" not in model.abilities or "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} has no band for single rows. Predict from Python.")
    at, preprocessor = as_times(list(dict.fromkeys(times)), "--at"), model.preprocessor_
    error = _threat(model, match_threat(threat, preprocessor.columns_, preprocessor.numeric_, {}))
    patients = read_new_patients(path, model, id_column, ReadingOptions(**reading))
    odd, doubts = _unsupported(model, patients.features, at)
    survival, low, high = np.where(
        odd & (not extrapolate), np.nan, _bands(model, patients.features, at, error)
    )
    # The band is rounded outwards, so that what is printed is still a guarantee.
    columns = {"survival": survival.round(), "low": np.floor(low), "high": np.ceil(high)}
    figures = {
        f"{name}_{np.format_float_positional(time, trim='-')}": values[:, index] / _STEPS
        for index, time in enumerate(at)
        for name, values in columns.items()
    }
    table = pd.concat([patients.labels.reset_index(drop=True), pd.DataFrame(figures)], axis=1)
    if doubts:
        count = f"{odd.any(axis=1).sum():,} of {len(odd):,} rows"
        doubts.append(
            f"The numbers of {count} rest on no data like them."
            if extrapolate
            else f"{count} lack numbers, since the model saw nothing like them. Check the units and "
            "spellings (see --recode and --missing). To get numbers anyway, add --extrapolate."
        )
    return Predictions(table, [describe_threat(error), *patients.remarks, *doubts], extrapolate or not doubts)


def _unsupported(model: Any, features: pd.DataFrame, at: Array) -> tuple[Array, list[str]]:
    """The predictions that no training data support, shape (rows, times), and why."""
    odd, doubts = np.zeros((len(features), len(at)), dtype=bool), []
    for found in unlike_training(model.preprocessor_, features):
        odd[found.rows] = True
        doubts.append(f'Column "{found.column}", {at_rows(features.index[found.rows])}: {found.reason}.')
    if (empty := features.isna().all(axis=1).to_numpy()).any():
        odd[empty] = True
        doubts.append(f"Every value is missing in {at_rows(features.index[empty])}.")
    if model.follow_up_ is not None and (late := at > model.follow_up_).any():
        odd[:, late] = True
        doubts.append(f"--at {at[late].min():g}: no training row was followed beyond {model.follow_up_:g}.")
    return odd, doubts


def _bands(model: Any, features: pd.DataFrame, at: Array, error: Threat) -> Array:
    """Survival and the ends of its band in millionths, shape (3, rows, times)."""
    parts = []
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        for first in range(0, len(features), _ROWS_AT_ONCE):
            rows = features.iloc[first : first + _ROWS_AT_ONCE]
            parts.append([model.predict_survival(rows, at), *model.survival_bounds(rows, at, error)])
    return np.concatenate(parts, axis=1) * _STEPS


def _threat(model: Any, changes: Mapping[str, Any]) -> Threat:
    """The assessment's threat, or else the one that the model was trained against, or else the default."""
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
