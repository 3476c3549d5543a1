"""Survival or incidences with a guaranteed band, or with a searched range, for a file of new patients."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.decisions import Margins, sides, survival_range
from robustsurv.assessment.model_source import checked_cause
from robustsurv.assessment.model_threat import model_threat
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.attacks.ranges import extreme_inputs
from robustsurv.bounds.output import tightest
from robustsurv.bounds.region import Region
from robustsurv.data.blanks import blank_span
from robustsurv.data.files.model_cohort import assessed_outcome
from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.text import at_rows, quoted
from robustsurv.data.new_rows import Refusal, ignoring_extrapolation, refused
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.importers.equations.model import EquationModel
from robustsurv.importers.outside import FunctionError
from robustsurv.models.patient_bands import Ends, over_blanks, risk_ends
from robustsurv.outcomes import Array, as_threshold, as_times
from robustsurv.threat import Threat

_ROWS_AT_ONCE = 2000
_DIGITS = 6
# They may stand beside a survival, which runs the other way.
_PROVED = ("risk provably above", "risk provably below", "risk could cross")
_UNPROVED = ("risk above over training range", "risk below over training range", "risk could cross")
_RECORDED = ("risk above", "risk below", "risk could cross")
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
    cause: int | None = None,
) -> Predictions:
    """`threat` changes the model's own, and `reading` adds to how its training rows were read.

    Without `times`, an equation answers at its own, and a model without curves gives its score. A model of
    competing causes gives incidences: of `cause`, or of the event that it was assessed for, or of all.
    If no error is stated, nothing is proved, and a `threshold` gives the error in each input that crosses it.
    """
    if "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} has no band for single rows. Predict from Python.")
    threshold, cause = (
        None if threshold is None else as_threshold(threshold, "--threshold"),
        checked_cause(model, cause),
    )
    with ignoring_extrapolation():
        patients = read_new_patients(path, model, id_column, ReadingOptions.checked(reading, "predict"))
        features = patients.features
        model, error, remarks = model_threat(path, model, features, threat)
        refusals = model.refusals(features)
        answered = ~refused(refusals, len(features))
        at = _times(model, features[answered], times, threshold)
        odd, doubts = _unsupported(model, features, at, answered)
        wanted = answered[:, None] & (~odd | extrapolate)
        spans = model.missing_spans(features, error)
        spans["missing"] = spans["missing"].where(wanted.any(axis=1), "")
        columns = Columns(at, "bounds" in model.abilities, threshold, error.allows_error, spans)
        shown: Sequence[Any] = (model.causes_ or (None,)) if cause is None else (cause,)
        by_cause = {k: _wanted(model.for_cause(k), features, at, wanted, error) for k in shown}
        if model.causes_:
            figures = dict(columns.of_causes(by_cause, _wanted(model, features, at, wanted, None)[0]))
        else:
            figures = dict(columns.of_one_event(by_cause[None]))
        if at is not None and threshold is not None and not error.allows_error:
            for (index, time), k in product(enumerate(at), shown):
                rows, ending = wanted[:, index], columns.ending(index, k, len(shown))
                margins = Margins(model.for_cause(k), features[rows], error, time, threshold)
                figures |= {f"{name}_to_cross{ending}": cells for name, cells in _margins(margins, rows)}
        if spans["missing"].any():
            figures["missing"] = spans["missing"].to_numpy()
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
        *_about(model, at, cause, error, threshold),
        *patients.remarks,
        *_about_blanks(model, features[wanted.any(axis=1)], error),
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
    parts = []
    for first in range(0, len(features), _ROWS_AT_ONCE):
        rows = features.iloc[first : first + _ROWS_AT_ONCE]
        if error is None:
            parts.append([model.predict_survival(rows, at)] * 3)
            continue
        recorded = model.forecast(rows)
        value = recorded.risk if at is None else recorded.survival(at)
        ends = _score_range(model) if at is None else survival_range(model, at)
        within = ends(model.region(rows, error)) if error.allows_error else (value, value)
        parts.append(
            [each.reshape(len(rows), -1) for each in (value, *over_blanks(model, rows, error, ends, within))]
        )
    return np.concatenate(parts, axis=1)


def _score_range(model: Any) -> Ends:
    if "bounds" in model.abilities:
        return risk_ends(model, tightest)

    def searched(region: Region) -> tuple[Array, Array]:
        predictor = model.predictor_
        lowest, highest = extreme_inputs(predictor.risk, region, predictor.has_gradients)
        return predictor.forecast(lowest).risk, predictor.forecast(highest).risk

    return searched


def _margins(margins: Margins, rows: Array) -> Iterator[tuple[str, Array]]:
    """For each input, a cell for every row of the file. Only the marked `rows` are those of `margins`."""
    for name in margins.columns:
        is_category = margins.is_category(name)
        cells = np.full(len(rows), "", dtype=object) if is_category else np.full(len(rows), np.nan)
        if rows.any() and is_category:
            found = margins.of_category(name)
            cells[rows] = [" or ".join(found.columns[marks]) for marks in found.to_numpy()]
        elif rows.any():
            cells[rows] = margins.of_number(name)
        yield name, cells


def _about(
    model: Any, at: Array | None, cause: int | None, error: Threat, threshold: float | None
) -> Iterator[str]:
    if not error.allows_error:
        yield "So nothing is proved. For a band, state your errors with --tolerance or --category-changes."
        if threshold is None:
            yield "With --threshold, it says how large an error in each input would change a decision."
        else:
            yield (
                "Each to_cross column gives the smallest error in that input alone, or the other levels, "
                "that a search found to take the risk across the threshold. It is empty if it found none "
                "among plausible values."
            )
        if threshold is not None and (linked := sorted(model.schema_.linked)):
            yield f"{quoted(linked)} follow from each other, so none can be wrong alone."
    if entry := assessed_outcome(model).get("entry"):
        yield f'Times count from each patient\'s entry, which is their "{entry}".'
    if model.causes_:
        event = "each cause" if cause is None else f"cause {cause}"
        if cause is not None and not model.has_own_codes:
            own = AssessmentRecord.of(model).outcome_name or "the event"
            event = own if cause == 1 else "the competing event"
        yield (
            f"Causes compete, so these are cumulative incidences: the probability of {event} by each time, "
            "with any band around it. event_free is the probability of no event of any cause."
        )
    if "bounds" not in model.abilities and error.allows_error:
        yield (
            f"The model has no certificate: {model.why_uncertified}. So searched_low and searched_high are "
            "what a search reached within the error, and other inputs may go further."
        )
    if at is None:
        yield "The model gives a score and no probabilities. A higher score means an earlier event."
    elif isinstance(model, EquationModel) and model.document.time_unit:
        yield f"Times are in {model.document.time_unit}."


def _about_blanks(model: Any, rows: pd.DataFrame, error: Threat) -> Iterator[str]:
    if rows.empty:
        return
    blank, cover = model.recorded(rows).isna(), "band" if "bounds" in model.abilities else "search"
    for name in blank.columns[blank.any()]:
        span, treatment = blank_span(name, model.schema_, error), model.when_missing(name)
        proves = error.allows_error and cover == "band"
        way = f" That proves nothing, unless you state its range: --range {shlex.quote(f'{name}=LOW:HIGH')}."
        yield (
            f'Column "{name}" is missing in {at_rows(rows.index[blank[name]])}. {treatment[0].upper()}'
            f"{treatment[1:]}, and the {cover} spans {span}.{way * (proves and not span.complete)}"
        )


def _about_refusals(refusals: list[Refusal], index: pd.Index) -> Iterator[str]:
    for found in refusals:
        yield f"No answer for {at_rows(index[found.rows])}: {found.reason}."
    if refusals:
        yield (
            f"{refused(refusals, len(index)).sum():,} of {len(index):,} rows lack numbers, since the model "
            "cannot take them. Mend the file, or see --recode."
        )


@dataclass(frozen=True)
class Columns:
    """For the times `at`, or for a score if that is None.

    The `numbers` that the methods take are a survival or a score, then its lowest and its highest, of the
    shape (3, rows, times). For a cause, that survival is 1 less its incidence.

    Attributes:
        stated: Whether any error was stated. If not, only a row with a missing value has a band.
        spans: The rows' `missing_spans`.
    """

    at: Array | None
    certified: bool
    threshold: float | None
    stated: bool
    spans: pd.DataFrame

    def of_one_event(self, numbers: Array) -> Iterator[tuple[str, Array]]:
        for index, ending in enumerate(self._endings):
            value, low, high = numbers[:, :, index]
            yield from self._with_band("score" if self.at is None else "survival", ending, value, low, high)
            yield from self._side(ending, 1 - high, 1 - low)

    def of_causes(self, by_cause: Mapping[int, Array], overall: Array) -> Iterator[tuple[str, Array]]:
        """`overall` is survival, shape (rows, times). A single cause's code is left out of the names."""
        for index, time in enumerate(self._endings):
            for cause, numbers in by_cause.items():
                ending = self.ending(index, cause, len(by_cause))
                value, high, low = 1 - numbers[:, :, index]
                yield from self._with_band("incidence", ending, value, low, high)
                yield from self._side(ending, low, high)
            if len(by_cause) == 1:
                yield f"competing{time}", _rounded((1 - value - overall[:, index]).clip(min=0), np.round)
            yield f"event_free{time}", _rounded(overall[:, index], np.round)

    def ending(self, index: int, cause: int | None, causes: int) -> str:
        """Of the names of the columns for one of the times, and one of so many `causes`."""
        return self._endings[index] if causes == 1 else f"_{cause}{self._endings[index]}"

    @property
    def _endings(self) -> list[str]:
        return [""] if self.at is None else [f"_{np.format_float_positional(t, trim='-')}" for t in self.at]

    @property
    def _prefix(self) -> str:
        return "" if self.certified else "searched_"

    def _with_band(self, name: str, ending: str, *numbers: Array) -> Iterator[tuple[str, Array]]:
        value, low, high = numbers
        yield name + ending, _rounded(value, np.round)
        if not self.stated:
            low, high = np.where(self.spans["missing"].to_numpy() != "", [low, high], np.nan)
        # A band is rounded outwards, so that what is printed is still a guarantee.
        yield f"{self._prefix}low{ending}", _rounded(low, np.floor if self.certified else np.round)
        yield f"{self._prefix}high{ending}", _rounded(high, np.ceil if self.certified else np.round)

    def _side(self, ending: str, least: Array, most: Array) -> Iterator[tuple[str, Array]]:
        if self.threshold is None:
            return
        found, prefix = sides(least, most, self.threshold), self._prefix
        if not self.stated:
            marks, prefix = np.select(found, _RECORDED, ""), ""
        elif self.certified:
            marks = np.where(self.spans["covered"], *(np.select(found, w, "") for w in (_PROVED, _UNPROVED)))
        else:
            marks = np.select(found, _SEARCHED, "")
        yield f"{prefix}side{ending}", np.where(np.isnan(least), "", marks)


def _rounded(values: Array, rounding: Any) -> Array:
    """To no more digits than are printed."""
    whole_digits = np.ceil(np.log10(np.maximum(np.abs(np.nan_to_num(values, posinf=1, neginf=1)), 1)))
    steps = 10.0 ** (_DIGITS - whole_digits)
    return rounding(values * steps) / steps
