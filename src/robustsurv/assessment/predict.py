"""Survival with its guaranteed band, or with its searched range, for a file of new patients."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.decisions import checked_threshold, sides, survival_range
from robustsurv.assessment.model_threat import model_threat
from robustsurv.attacks.reach import extreme_inputs
from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.text import at_rows
from robustsurv.data.new_rows import ExtrapolationWarning, Refusal, refused
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.importers.equations.model import EquationModel
from robustsurv.importers.function_predictor import FunctionError
from robustsurv.outcomes import Array, as_times
from robustsurv.threat import Threat

_DIGITS = 6
_ROWS_AT_ONCE = 2000
# In the order of `Sides`. They stand beside a survival, which runs the other way.
_PROVED = ("risk provably above", "risk provably below", "risk could cross")
_SEARCHED = ("risk above in search", "risk below in search", "risk crosses in search")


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
    threshold: float | None = None,
) -> Predictions:
    """`threat` changes the model's own, and `reading` adds to how its training rows were read.

    Without `times`, an equation answers at its own, and a model without curves gives its score.
    """
    if "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} has no band for single rows. Predict from Python.")
    threshold = checked_threshold(threshold)
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        patients = read_new_patients(path, model, id_column, ReadingOptions.checked(reading, "predict"))
        features = patients.features
        model, error, remarks = model_threat(model, features, threat)
        refusals = model.refusals(features)
        answered = ~refused(refusals, len(features))
        at = _times(model, features[answered], times, threshold)
        odd, doubts = _unsupported(model, features, at, answered)
        wanted = answered[:, None] & (~odd | extrapolate)
        numbers, rows = np.full((3, *wanted.shape), np.nan), wanted.any(axis=1)
        if rows.any():
            columns = np.flatnonzero(wanted.any(axis=0))
            found = _numbers(model, features[rows], None if at is None else at[columns], error)
            numbers[:, np.flatnonzero(rows)[:, None], columns] = found
    figures = dict(_columns(numbers, at, "bounds" in model.abilities, threshold))
    table = pd.concat([patients.labels.reset_index(drop=True), pd.DataFrame(figures)], axis=1)
    if doubts:
        count = f"{odd.any(axis=1).sum():,} of {len(odd):,} rows"
        doubts.append(
            f"The numbers of {count} rest on no data like them."
            if extrapolate
            else f"{count} lack numbers, since the model saw nothing like them. Check the units and "
            "spellings (see --recode and --missing). To get numbers anyway, add --extrapolate."
        )
    remarks += [*_about(model, at), *patients.remarks, *doubts, *_about_refusals(refusals, features.index)]
    return Predictions(table, remarks, bool(wanted.all()))


def _times(model: Any, rows: pd.DataFrame, times: Sequence[float], threshold: float | None) -> Array | None:
    """The times to answer at, or None for the score."""
    if isinstance(model, EquationModel):
        if not model.times and (len(times) or threshold):
            raise InputError(
                "The equation has no baseline_survival, so it gives a score and no probabilities. "
                "Leave out --at and --threshold, or add a baseline to it."
            )
        if not model.times:
            return None
        times = times if len(times) else model.times
    if len(times):
        return as_times(list(dict.fromkeys(times)), "--at")
    if len(rows) and threshold is None:
        try:
            model.predict_survival(rows.iloc[:1], [model.follow_up_ or 1.0])
        except (UndefinedError, UnsupportedError):
            return None
        except FunctionError:  # it has curves, though not at that time
            pass
    raise InputError("Say at which times to predict, in the model's unit, as in --at 12 60.")


def _unsupported(
    model: Any, features: pd.DataFrame, at: Array | None, answered: Array
) -> tuple[Array, list[str]]:
    """The predictions that no training data support, shape (rows, times), and why."""
    odd, doubts = np.zeros((len(features), 1 if at is None else len(at)), dtype=bool), []
    for found in model.unlike_columns(features):
        if (rows := found.rows & answered).any():
            odd[rows] = True
            doubts.append(f'Column "{found.column}", {at_rows(features.index[rows])}: {found.reason}.')
    if (empty := features.isna().all(axis=1).to_numpy() & answered).any():
        odd[empty] = True
        doubts.append(f"Every value is missing in {at_rows(features.index[empty])}.")
    if at is not None and model.follow_up_ is not None and (late := at > model.follow_up_).any():
        odd[answered] |= late
        doubts.append(f"--at {at[late].min():g}: no training row was followed beyond {model.follow_up_:g}.")
    return odd, doubts


def _numbers(model: Any, features: pd.DataFrame, at: Array | None, error: Threat) -> Array:
    """Survival or the score, then its lowest and its highest, shape (3, rows, times)."""
    parts, predictor = [], model.predictor_
    for first in range(0, len(features), _ROWS_AT_ONCE):
        region = model.region(features.iloc[first : first + _ROWS_AT_ONCE], error)
        recorded = predictor.forecast(region.x[0])
        if at is not None:
            parts.append([recorded.survival(at), *survival_range(model, region, at)])
            continue
        if "bounds" in model.abilities:
            band = model.band(region)
            ends = [band.low, band.high]
        else:
            ends = [*map(predictor.forecast, extreme_inputs(predictor.risk, region, predictor.has_gradients))]
        parts.append([each.risk[:, None] for each in (recorded, *ends)])
    return np.concatenate(parts, axis=1)


def _columns(
    numbers: Array, at: Array | None, certified: bool, threshold: float | None
) -> Iterator[tuple[str, Array]]:
    endings = [""] if at is None else [f"_{np.format_float_positional(time, trim='-')}" for time in at]
    prefix = "" if certified else "searched_"
    for index, ending in enumerate(endings):
        value, low, high = numbers[:, :, index]
        yield ("score" if at is None else "survival") + ending, _rounded(value, np.round)
        # A band is rounded outwards, so that what is printed is still a guarantee.
        yield f"{prefix}low{ending}", _rounded(low, np.floor if certified else np.round)
        yield f"{prefix}high{ending}", _rounded(high, np.ceil if certified else np.round)
        if threshold is not None:
            marks = np.select(sides(1 - high, 1 - low, threshold), _PROVED if certified else _SEARCHED, "")
            yield f"{prefix}side{ending}", np.where(np.isnan(value), "", marks)


def _rounded(values: Array, rounding: Any) -> Array:
    """To no more digits than are printed."""
    whole_digits = np.ceil(np.log10(np.maximum(np.abs(np.nan_to_num(values, posinf=1, neginf=1)), 1)))
    steps = 10.0 ** (_DIGITS - whole_digits)
    return rounding(values * steps) / steps


def _about(model: Any, at: Array | None) -> Iterator[str]:
    if "bounds" not in model.abilities:
        yield (
            f"The model has no certificate: {model.why_uncertified}. So searched_low and searched_high are "
            "what a search reached within the error, and other inputs may go further."
        )
    if at is None:
        yield "The model gives a score and no probabilities. A higher score means an earlier event."
    elif isinstance(model, EquationModel) and model.document.time_unit:
        yield f"Times are in {model.document.time_unit}."


def _about_refusals(refusals: list[Refusal], index: pd.Index) -> Iterator[str]:
    for found in refusals:
        yield f"No answer for {at_rows(index[found.rows])}: {found.reason}."
    if refusals:
        yield (
            f"{refused(refusals, len(index)).sum():,} of {len(index):,} rows lack numbers, since the model "
            "cannot take them. Mend the file, or see --recode."
        )
