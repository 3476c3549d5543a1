"""Survival, incidences or a score for a file of new patients, and how far their errors can move each.

A row's identifier is the column that ``--id`` names, or else the assessment's, or else one with a name such
as ``id`` or ``MRN`` that is no input. Without any, it is the row's number in the file.

With no error stated, the error that crosses the threshold is searched for in 31 steps to each side, and then
by bisection. A whole number moves by whole steps. An input that is derived or fixed gets no such column.
"""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from robustsurv.assessment.decisions import Margins, RowRisks, score_range, sides, survival_range
from robustsurv.assessment.likely_predictions import LikelyPredictions, likely_predictions
from robustsurv.assessment.model_source import checked_cause
from robustsurv.assessment.model_threat import model_threat
from robustsurv.assessment.stated_errors import naming_options, stated_errors
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.blanks import blank_span, spanning_rows
from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.source import Source
from robustsurv.data.imputed_values import ImputedValues
from robustsurv.data.new_rows import Refusal, ignoring_extrapolation, refused
from robustsurv.data.text import at_rows, quoted
from robustsurv.errors import FunctionError, InputError, UndefinedError, UnsupportedError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.patient_bands import over_blanks
from robustsurv.outcomes import Array, as_threshold, as_times
from robustsurv.threat import Threat
from robustsurv.uncertainty.drawn_risks import SLACK

_ROWS_AT_ONCE = 2000
_DIGITS = 6
# A band's end that is so close to a printed number is that number, less the rounding of floating point.
_LAST_BITS = 1e-14
_PROVED = ("provably above", "provably below", "could cross")
_LIKELY = ("likely above", "likely below", "could cross")
_UNPROVED = ("above over training range", "below over training range", "could cross")
_RECORDED = ("above", "below", "could cross")
_SEARCHED = ("above in search", "below in search", "crosses in search")


@dataclass(frozen=True)
class Predictions:
    """A row for each of the file's, sentences on what was assumed, and whether every cell has its number."""

    table: pd.DataFrame
    remarks: list[str]
    complete: bool


@dataclass(frozen=True)
class _Rows:
    """The rows that get some number, each read once: as in the file, as the model knows them, and encoded.

    Attributes:
        wanted: Which cells get one, for all rows of the file, shape (rows, times).
    """

    wanted: Array
    features: pd.DataFrame
    known: pd.DataFrame
    x: Tensor

    @classmethod
    def of(cls, model: FittedModel, features: pd.DataFrame, wanted: Array) -> Self:
        if not (used := wanted.any(axis=1)).any():
            return cls(wanted, features[used], features[used], torch.empty(0, 0))
        return cls(wanted, features[used], model.recorded(features[used]), model.encode(features[used]))

    @cached_property
    def places(self) -> Array:
        """Their positions in the file."""
        return np.flatnonzero(self.wanted.any(axis=1))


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
    points: bool = False,
    **random_errors: Any,
) -> Predictions:
    """`threat` changes the model's own, and `reading` adds to how its training rows were read.

    Without `times`, an equation answers at its own, and a model without curves gives its score. A model of
    competing causes gives incidences: of `cause`, or of the event that it was assessed for, or of all.
    If no error is stated, nothing is proved, and a `threshold` gives the error in each input that crosses it.

    Args:
        points: Whether to give the score although the model has probabilities. A score's `threshold` is in
            points, and any other is a probability.
        random_errors: `uncertainty`, `replicates`, `reference` and `box`, on top of the model's own.
    """
    if "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} has no band for single rows. Predict from Python.")
    cause, source, opened = checked_cause(model, cause), Source.of(path), model
    options = ReadingOptions.checked(reading, "predict")
    with ignoring_extrapolation(), naming_options(source):
        patients = read_new_patients(source, model, id_column, options)
        features = patients.features
        stated = stated_errors(
            source, features, model, limits=threat, reading=options, id_column=id_column, **random_errors
        )
        model, error, remarks = model_threat(source, model, features, stated.changes)
        refusals = model.refusals(features)
        answered = ~refused(refusals, len(features))
        at = _times(model, features[answered], times, points)
        threshold = _threshold(model, threshold, at)
        odd, doubts = _unsupported(model, features, at, answered)
        wanted = answered[:, None] & (~odd | extrapolate)
        shown: Sequence[Any] = (model.causes_ or (None,)) if cause is None else (cause,)
        likely = None
        if stated.uncertainty is not None:
            likely = likely_predictions(opened, features, wanted, at, shown, stated.uncertainty, threshold)
            # Unless a limit was stated too, the first sentence says that no error was.
            remarks = [*stated.remarks, *likely.remarks, *remarks[not error.allows_error :]]
        model = opened if error.level else model
        rows = _Rows.of(model, features, wanted)
        figures = _figures(model, rows, at, shown, error, threshold, likely)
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
        *(() if likely or _has_limits(error) else _about_no_error(model, at, threshold)),
        *_about(model, at, cause, error, threshold),
        *patients.remarks,
        *_about_blanks(model, rows.known, error, likely is not None),
        *doubts,
        *_about_refusals(refusals, features.index),
    ]
    return Predictions(table, remarks, bool(wanted.all()) and (likely is None or likely.complete))


def _has_limits(error: Threat) -> bool:
    """Whether a band was asked for. A box allows no error where nearly all patients have none."""
    return error.allows_error or error.level is not None


def _times(model: Any, rows: pd.DataFrame, times: Sequence[float], points: bool) -> Array | None:
    """The times to answer at, or None for the score."""
    if model.risk_times == [] and len(times):
        raise InputError(
            "The equation has no baseline_survival, so it gives a score and no probabilities. "
            "Leave out --at, or add a baseline to it."
        )
    if points and len(times):
        raise InputError("--points gives the score, which is the same at all times. Leave it out, or --at.")
    if points and model.causes_:
        raise InputError("--points: where causes compete, no one score decides. Give --at and a probability.")
    if points or model.risk_times == []:
        return None
    times = times if len(times) else model.risk_times or ()
    if len(times):
        return as_times(list(dict.fromkeys(times)), "--at")
    if len(rows):
        try:
            model.predict_survival(rows.iloc[:1], [model.follow_up_ or 1.0])
        except (UndefinedError, UnsupportedError):
            return None
        except FunctionError:  # it has curves, though not at that time
            pass
    raise InputError("Say at which times to predict, in the model's unit, as in --at 12 60.")


def _threshold(model: Any, given: float | None, at: Array | None) -> float | None:
    """A probability of the event by the times `at`, or points if those are None."""
    if given is None:
        return None
    if at is None:
        if not math.isfinite(given):
            raise InputError(f"--threshold is a number of points, such as 15, not {given:g}.")
        return given
    try:
        return as_threshold(given, "--threshold")
    except InputError as error:
        raise InputError(f"{error}{' For a score, add --points.' * bool(model.risk_times)}") from None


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


def _figures(
    model: Any,
    rows: _Rows,
    at: Array | None,
    causes: Sequence[Any],
    error: Threat,
    threshold: float | None,
    likely: LikelyPredictions | None,
) -> dict[str, Array]:
    """The table's columns of numbers and marks, for the `causes` that are shown."""
    # Random errors alone give no band, and they draw a missing value where a band would span it.
    band = None if likely and not _has_limits(error) else error
    spans = pd.DataFrame({"missing": "", "covered": True}, range(len(rows.wanted)))
    if (blank := rows.known.isna().any(axis=1).to_numpy()).any():
        if band is None:
            gaps = rows.known[blank].isna()
            spans.loc[rows.places[blank], "missing"] = [
                "; ".join(gaps.columns[own]) for own in gaps.to_numpy()
            ]
        else:
            found = model.missing_spans(rows.features[blank], band)
            spans.loc[rows.places[blank]] = found.set_axis(rows.places[blank])
    columns = _PrintedColumns(at, "bounds" in model.abilities, threshold, band, spans, likely)
    by_cause = {cause: _numbers(model.for_cause(cause), rows, at, band) for cause in causes}
    if model.causes_:
        figures = dict(
            columns.of_causes(by_cause, _numbers(model, rows, at, None)[0] if model.competing else None)
        )
    else:
        figures = dict(columns.of_one_event(by_cause[None]))
    if threshold is not None and not (likely or _has_limits(error)):
        for (index, time), cause in product(enumerate([None] if at is None else at), causes):
            some, ending = rows.wanted[rows.places, index], columns.ending(index, cause, len(causes))
            imputed = ImputedValues.of(model.preprocessor_, rows.known[some])
            risks = RowRisks(model.for_cause(cause), rows.x.numpy()[some], time, imputed=imputed)
            margins = Margins(risks, rows.known[some], error, columns.cut)
            for name, cells in _margins(margins, rows.wanted[:, index]):
                figures[f"{name}_to_cross{ending}"] = cells
    if spans["missing"].any():
        figures["missing"] = spans["missing"].to_numpy()
    return figures


def _numbers(model: Any, rows: _Rows, at: Array | None, error: Threat | None) -> Array:
    """Survival or the score, then its lowest and its highest under any `error`, shape (3, rows, times).

    It is NaN for the rows and the times that have no wanted cell.
    """
    numbers, columns = np.full((3, *rows.wanted.shape), np.nan), np.flatnonzero(rows.wanted.any(axis=0))
    for first in range(0, len(rows.places), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        recorded, features = model.predictor_.forecast(rows.x[part]), rows.features.iloc[part]
        value = recorded.risk if at is None else recorded.survival(at[columns])
        band = value, value
        if error is not None:
            ends = score_range(model) if at is None else survival_range(model, at[columns])
            if error.allows_error:
                band = ends(model.region(features, error))
            if spanning_rows(rows.known.iloc[part], model.schema_, error).any():
                band = over_blanks(model, features, error, ends, band)
        numbers[:, rows.places[part, None], columns] = np.reshape([value, *band], (3, len(features), -1))
    return numbers


def _margins(margins: Margins, rows: Array) -> Iterator[tuple[str, Array]]:
    """For each input, a cell for every row of the file. Only the marked `rows` are those of `margins`."""
    for name in margins.columns:
        is_category = margins.model.schema_.is_category(name)
        cells = np.full(len(rows), "", dtype=object) if is_category else np.full(len(rows), np.nan)
        if rows.any() and is_category:
            found = margins.of_category(name)
            patterns, pattern = np.unique(found.to_numpy(), axis=0, return_inverse=True)
            cells[rows] = np.array([" or ".join(found.columns[marks]) for marks in patterns])[pattern.ravel()]
        elif rows.any():
            cells[rows] = margins.of_number(name)
        yield name, cells


def _about_no_error(model: Any, at: Array | None, threshold: float | None) -> Iterator[str]:
    yield "So nothing is proved. For a band, state your errors with --tolerance or --category-changes."
    if threshold is None:
        yield "With --threshold, it says how large an error in each input would change a decision."
        return
    yield (
        "Each to_cross column gives the smallest error in that input alone, or the other levels, that a "
        f"search found to take the {'score' if at is None else 'risk'} across the threshold. It is empty if "
        "it found none among plausible values."
    )
    if linked := sorted(model.schema_.linked):
        yield f"{quoted(linked)} follow from each other, so none can be wrong alone."


def _about(
    model: Any, at: Array | None, cause: int | None, error: Threat, threshold: float | None
) -> Iterator[str]:
    if error.level and not error.allows_error:
        yield f"At least {100 * error.level:g}% of patients have no error at all, so the box allows none."
    if error.level and "bounds" in model.abilities:
        measure = "score" if at is None else "incidence" if model.causes_ else "survival"
        yield (
            f"likely_band_low and likely_band_high hold the {measure} for all errors within that box. Errors "
            "can leave it, so the band is likely and not certain."
        )
    if entry := AssessmentRecord.of(model).outcome.get("entry"):
        yield f'Times count from each patient\'s entry, which is their "{entry}".'
    if model.causes_:
        event = "each cause" if cause is None else f"cause {cause}"
        if cause is None and len(model.causes_) == 1:
            event = model.outcome_name or "the event"
        elif cause is not None and not model.has_own_codes:
            own = AssessmentRecord.of(model).outcome_name or "the event"
            event = own if cause == 1 else "the competing event"
        free = " event_free is the probability of no event of any cause."
        yield (
            f"Causes compete, so these are cumulative incidences: the probability of {event} by each time, "
            f"with any band around it.{free * model.competing}"
        )
    if "bounds" not in model.abilities and error.allows_error:
        yield (
            f"The model has no certificate: {model.why_uncertified}. So searched_low and searched_high are "
            "what a search reached within the error, and other inputs may go further."
        )
    if at is None:
        kind = (
            "The threshold is in points."
            if threshold is not None
            else "The model gives a score and no probabilities."
        )
        yield f"{kind} A higher score means an earlier event."
    elif model.risk_times and model.time_unit_:
        yield f"Times are in {model.time_unit_}."


def _about_blanks(model: Any, known: pd.DataFrame, error: Threat, are_drawn: bool) -> Iterator[str]:
    blank, cover = known.isna(), "band" if "bounds" in model.abilities else "search"
    for name in blank.columns[blank.any()]:
        span, treatment = blank_span(name, model.schema_, error), model.when_missing(name)
        clauses = ["the likely figures count it as uncertain"] * are_drawn
        clauses += [f"the {cover} spans {span}"] * (_has_limits(error) or not are_drawn)
        proves = error.allows_error and not error.level and cover == "band"
        advice = (
            f" That proves nothing, unless you state its range: --range {shlex.quote(f'{name}=LOW:HIGH')}."
        )
        yield (
            f'Column "{name}" is missing in {at_rows(known.index[blank[name]])}. {treatment[0].upper()}'
            f"{treatment[1:]}, and {', and '.join(clauses)}.{advice * (proves and not span.complete)}"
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
class _PrintedColumns:
    """For the times `at`, or for a score if that is None.

    The `numbers` that the methods take are a survival or a score, then its lowest and its highest, of the
    shape (3, rows, times). For a cause, that survival is 1 less its incidence.

    Attributes:
        band: The threat, or None for no band at all. If it has no limits, only a row with a missing value
            has one.
        spans: The rows' `missing_spans`.
    """

    at: Array | None
    certified: bool
    threshold: float | None
    band: Threat | None
    spans: pd.DataFrame
    likely: LikelyPredictions | None

    @property
    def cut(self) -> float | None:
        """What tells the sides apart. Points that reach the threshold but for their last bit are on it."""
        if self.threshold is None or (self.at is not None and self.band is not None):
            return self.threshold
        return self.threshold - SLACK * max(abs(self.threshold), 1)

    def of_one_event(self, numbers: Array) -> Iterator[tuple[str, Array]]:
        for index, ending in enumerate(self._endings):
            value, low, high = numbers[:, :, index]
            yield from self._with_band("score" if self.at is None else "survival", ending, value, low, high)
            if self.likely and self.at is not None:
                yield f"risk{ending}", _rounded(1 - value, np.round)
            yield from self._side(ending, *((low, high) if self.at is None else (1 - high, 1 - low)))
            yield from self._likely(None, index, ending)

    def of_causes(self, by_cause: Mapping[int, Array], overall: Array | None) -> Iterator[tuple[str, Array]]:
        """`overall` is any survival, shape (rows, times). A single cause's code is left out of the names."""
        for index, time in enumerate(self._endings):
            for cause, numbers in by_cause.items():
                ending = self.ending(index, cause, len(by_cause))
                value, high, low = 1 - numbers[:, :, index]
                yield from self._with_band("incidence", ending, value, low, high)
                yield from self._side(ending, low, high)
                yield from self._likely(cause, index, ending)
            if overall is None:
                continue
            if len(by_cause) == 1:
                yield f"competing{time}", _rounded((1 - value - overall[:, index]).clip(min=0), np.round)
            yield f"event_free{time}", _rounded(overall[:, index], np.round)

    def ending(self, index: int, cause: int | None, causes: int) -> str:
        """Of the names of the columns for one of the times, and one of so many `causes`."""
        return self._endings[index] if causes == 1 else f"_{cause}{self._endings[index]}"

    @property
    def _endings(self) -> list[str]:
        return [""] if self.at is None else [f"_{np.format_float_positional(t, trim='-')}" for t in self.at]

    def _with_band(self, name: str, ending: str, *numbers: Array) -> Iterator[tuple[str, Array]]:
        value, low, high = numbers
        yield name + ending, _rounded(value, np.round)
        if self.band is None:
            return
        if not _has_limits(self.band):
            low, high = np.where(self.spans["missing"].to_numpy() != "", [low, high], np.nan)
        prefix = "searched_" if not self.certified else "likely_band_" if self.band.level else ""
        # A band is rounded outwards, so that what is printed still holds it.
        yield f"{prefix}low{ending}", _rounded(low, np.floor if self.certified else np.round)
        yield f"{prefix}high{ending}", _rounded(high, np.ceil if self.certified else np.round)

    def _side(self, ending: str, least: Array, most: Array) -> Iterator[tuple[str, Array]]:
        if self.cut is None:
            return
        found, prefix = sides(least, most, self.cut), ""

        def marked(words: Sequence[str]) -> Array:
            # A mark names what it is about, since a survival beside it runs the other way.
            return np.select(
                found, [f"{'score' if self.at is None else 'risk'} {each}" for each in words], ""
            )

        if self.band is None or not _has_limits(self.band):
            marks = marked(_RECORDED)
        elif self.certified:
            covered = marked(_LIKELY if self.band.level else _PROVED)
            marks = np.where(self.spans["covered"], covered, marked(_UNPROVED))
        else:
            marks, prefix = marked(_SEARCHED), "searched_"
        yield f"{prefix}side{ending}", np.where(np.isnan(least), "", marks)

    def _likely(self, cause: int | None, index: int, ending: str) -> Iterator[tuple[str, Array]]:
        for name, cells in self.likely.by_cause[cause].items() if self.likely else ():
            yield (
                name + ending,
                cells[:, index] if cells.dtype == object else _rounded(cells[:, index], np.round),
            )


def _rounded(values: Array, rounding: Any) -> Array:
    """To no more digits than are printed. A table's 0.7 stays 0.7, whichever way it is rounded."""
    whole_digits = np.ceil(np.log10(np.maximum(np.abs(np.nan_to_num(values, posinf=1, neginf=1)), 1)))
    steps = 10.0 ** (_DIGITS - whole_digits)
    nearest = np.round(values * steps) / steps
    is_printed = np.isclose(values, nearest, rtol=_LAST_BITS, atol=_LAST_BITS) & (nearest != 0)
    return np.where(is_printed, nearest, rounding(values * steps) / steps)
