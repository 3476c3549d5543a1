"""Survival or incidences with a guaranteed band, or with a searched range, for a file of new patients."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.decisions import checked_threshold, survival_range
from robustsurv.assessment.model_causes import checked_cause
from robustsurv.assessment.model_threat import model_threat
from robustsurv.assessment.predicted_columns import Columns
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
    threshold: float | None = None,
    cause: int | None = None,
) -> Predictions:
    """`threat` changes the model's own, and `reading` adds to how its training rows were read.

    Without `times`, an equation answers at its own, and a model without curves gives its score. A model of
    competing causes gives incidences: of `cause`, or of the event that it was assessed for, or of all.
    """
    if "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} has no band for single rows. Predict from Python.")
    threshold, cause = checked_threshold(threshold), checked_cause(model, cause)
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        patients = read_new_patients(path, model, id_column, ReadingOptions.checked(reading, "predict"))
        features = patients.features
        model, error, remarks = model_threat(model, features, threat)
        refusals = model.refusals(features)
        answered = ~refused(refusals, len(features))
        at = _times(model, features[answered], times, threshold)
        odd, doubts = _unsupported(model, features, at, answered)
        wanted = answered[:, None] & (~odd | extrapolate)
        columns = Columns(at, "bounds" in model.abilities, threshold)
        if model.causes_:
            shown = model.causes_ if cause is None else (cause,)
            by_cause = {k: _wanted(model.for_cause(k), features, at, wanted, error) for k in shown}
            figures = dict(columns.of_causes(by_cause, _wanted(model, features, at, wanted, None)[0]))
        else:
            figures = dict(columns.of_one_event(_wanted(model, features, at, wanted, error)))
    table = pd.concat([patients.labels.reset_index(drop=True), pd.DataFrame(figures)], axis=1)
    if doubts:
        count = f"{odd.any(axis=1).sum():,} of {len(odd):,} rows"
        doubts.append(
            f"The numbers of {count} rest on no data like them."
            if extrapolate
            else f"{count} lack numbers, since the model saw nothing like them. Check the units and "
            "spellings (see --recode and --missing). To get numbers anyway, add --extrapolate."
        )
    remarks += [
        *_about(model, at, cause),
        *patients.remarks,
        *doubts,
        *_about_refusals(refusals, features.index),
    ]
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


def _wanted(
    model: Any, features: pd.DataFrame, at: Array | None, wanted: Array, error: Threat | None
) -> Array:
    """`_numbers` for the rows and times that have a `wanted` cell, and NaN for the others."""
    numbers, rows = np.full((3, *wanted.shape), np.nan), wanted.any(axis=1)
    if rows.any():
        columns = np.flatnonzero(wanted.any(axis=0))
        found = _numbers(model, features[rows], None if at is None else at[columns], error)
        numbers[:, np.flatnonzero(rows)[:, None], columns] = found
    return numbers


def _numbers(model: Any, features: pd.DataFrame, at: Array | None, error: Threat | None) -> Array:
    """Survival or the score, then its lowest and its highest under any `error`, shape (3, rows, times)."""
    parts, predictor = [], model.predictor_
    for first in range(0, len(features), _ROWS_AT_ONCE):
        rows = features.iloc[first : first + _ROWS_AT_ONCE]
        if error is None:
            parts.append([model.predict_survival(rows, at)] * 3)
            continue
        region = model.region(rows, error)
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


def _about(model: Any, at: Array | None, cause: int | None) -> Iterator[str]:
    if model.causes_:
        event = "each cause" if cause is None else f"cause {cause}"
        if cause is not None and not model.has_own_codes:
            own = getattr(model, "assessment_", {}).get("outcome_name") or "the event"
            event = own if cause == 1 else "the competing event"
        yield (
            f"Causes compete, so these are cumulative incidences: the probability of {event} by each time, "
            "with its lowest and highest value within the error. event_free is the probability of no event "
            "of any cause."
        )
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
