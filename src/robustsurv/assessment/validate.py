"""A fitted model's risks against the outcomes of a cohort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.error_effects import error_effects
from robustsurv.assessment.findings import (
    Findings,
    describe_columns,
    error_source,
    median_follow_up,
    name_competing,
    name_outcome,
    with_shown_levels,
)
from robustsurv.assessment.likely_effects import likely_effects
from robustsurv.assessment.model_source import checked_cause, open_model
from robustsurv.assessment.model_threat import model_threat, threat_changes
from robustsurv.assessment.page.folder import VALIDATION, check_report_folder, write_report
from robustsurv.assessment.performance import Performance, performance
from robustsurv.assessment.sample import FEWEST_PATIENTS
from robustsurv.assessment.site_scenarios import Scored
from robustsurv.assessment.stated_errors import naming_options, stated_errors
from robustsurv.assessment.units import TimeUnits, check_horizon, model_unit
from robustsurv.checksums import file_checksum
from robustsurv.data.files.follow_up import as_read
from robustsurv.data.files.model_cohort import ModelCohort, read_model_cohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.questions import Answer, DoubtError, FileQuestion
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import as_subgroups
from robustsurv.data.new_rows import ignoring_extrapolation, refused
from robustsurv.data.text import at_rows, quoted
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array, Outcomes, as_threshold
from robustsurv.threat import Limits, Threat
from robustsurv.uncertainty.errors import Reference
from robustsurv.uncertainty.uncertainty import Uncertainty

_ROWS_AT_ONCE = 10_000
# A ratio of the observed to the predicted hazard, either way.
_FAR_OFF = 3
_MOST_CELLS = 5
_AS_IT_IS = (
    "The model was taken as it is: nothing was fitted or recalibrated on this cohort. This is an external "
    "validation only if none of these patients helped to build it."
)


def validate(
    model: FittedModel | str | PathLike[str],
    path: Any,
    *,
    at: float,
    threshold: float | None = None,
    cause: int | None = None,
    by: str | Sequence[str] = (),
    uncertainty: Uncertainty | Mapping[str, Any] | None = None,
    replicates: Any = None,
    reference: Reference = None,
    box: float | None = None,
    tolerance: Mapping[str, float | str] | None = None,
    ranges: Mapping[str, Limits] | None = None,
    fixed: str | Sequence[str] | None = None,
    category_changes: int | None = None,
    threat: Threat | Mapping[str, Any] | None = None,
    time_unit: str | None = None,
    model_time_unit: str | None = None,
    drop_refused: bool = False,
    extrapolate: bool = False,
    cohort_name: str | None = None,
    outcome_name: str | None = None,
    directory: str | PathLike[str] | None = None,
    **options: Any,
) -> Findings:
    """Compare a model's risks with a cohort's outcomes, as ``robustsurv validate`` does.

    Args:
        model: A fitted model, or what the command takes as MODEL.
        path: A dataframe, such as one of pandas, polars or Arrow, or the path of a CSV, TSV, Parquet or xlsx
            file. Both get the same checks and questions. A dataframe is never changed.
        at: The horizon, in the model's unit. With `entry`, it counts from there, as the model's time must.
        threshold: The probability of the event by then from which one would act.
        cause: Which of a `CauseSpecific` model's causes the cohort's event is, if the codes do not show it.
        by: Columns that make subgroups. A number with many values is cut into thirds.
        uncertainty: Random errors, as an `Uncertainty` or its dictionary. Each replaces the model's own.
        replicates: A dataframe or a file of second readings, to learn the errors from and to check them by.
        reference: ``"first"`` or ``"second"``, if that one of the two readings is the true value.
        box: A level such as 0.95. The threat is then the box that holds a patient's random errors so often.
        tolerance, ranges, fixed, category_changes: Errors with hard limits, as a `Threat` takes them. Each
            replaces its part of `threat`, or else of what was stated for the model.
        threat: The whole measurement error, or some arguments of a `Threat` that change the model's own.
        time_unit: Of the cohort's times, if it is not the model's.
        model_time_unit: For a model that does not state its own.
        drop_refused: Leave out the rows that the model has no answer for, or saw nothing like.
        extrapolate: Score the rows that it saw nothing like.
        cohort_name, outcome_name: For the report. By default, the file's name, and the outcome that the model
            names, or else the column.
        directory: A folder for the two files of `write_validation`. By default nothing is written.
        options: As for `read_cohort`: `time`, `event`, and whatever else says how to read the table.

    Returns:
        `Findings`, which print as a summary. Their ``performance`` holds the scores, and ``as_json()`` gives
        everything as plain values.

    Raises:
        DoubtError: The table can be read in more than one way. The message gives the keywords that decide.

    Example:
        >>> from robustsurv import from_equation, validate
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> model = from_equation({"risk": "0.8 * x0 - 0.5 * x1", "baseline_survival": {1: 0.3}})
        >>> findings = validate(model, table, time="years", event="died", at=1, tolerance={"x0": 0.1})
        >>> findings.performance.scores["concordance"].low > 0.5
        True
    """
    source = Source.of(path, keywords=True)
    with source.wording_errors(), ignoring_extrapolation():
        if directory is not None:
            check_report_folder(Path(directory), VALIDATION)
        reading = CohortOptions.checked(options, "validate")
        threshold = None if threshold is None else as_threshold(threshold, "--threshold")
        changes = threat_changes(
            threat, tolerance=tolerance, ranges=ranges, fixed=fixed, category_changes=category_changes
        )
        original, model_file = _fitted_model(model)
        unit = model_unit(original, model_time_unit)
        check_horizon(original, at, unit, time_unit)

        cohort = read_model_cohort(source, original, reading, by)
        cause = _model_cause(source, original, cohort, reading, cause)
        units = TimeUnits.of(source, cohort.outcome_columns, unit, time_unit)
        errors = stated_errors(
            source,
            cohort.features,
            original,
            uncertainty=uncertainty,
            replicates=replicates,
            reference=reference,
            box=box,
            limits=changes,
            reading=reading,
            id_column=reading.id,
        )
        changes = errors.changes
        # An equation learns its levels from the rows, so it can judge them only after this.
        used, error, assumed = model_threat(source, original, cohort.features, changes)
        screened = screen_rows(source, used, cohort, drop_refused=drop_refused, extrapolate=extrapolate)
        X, rows = cohort.features[screened.kept], cohort.rows[screened.kept]
        left_out = cohort.left_out | screened.left_out
        _check_count(source, rows, left_out)
        if screened.left_out:
            used, error, assumed = model_threat(source, original, X, changes)

        name, used = _model_name(used, model_file), used.for_cause(cause)
        y, about_times = units.outcomes(as_read(rows), at)
        risk = _risk(used, X, at)
        units.check_size(used, y, risk, at)
        groups = {label: as_subgroups(column[screened.kept]) for label, column in cohort.by.items()}
        measured = performance(y, risk, at, threshold=threshold, patient=rows["patient"], groups=groups)
        effects, likely = error_effects(used, X, y, error, at, threshold), None
        if errors.uncertainty:
            # The model as it was opened, since nothing in these rows may tell of error-free values.
            opened = original.for_cause(cause)
            scored = Scored(y, risk, at, measured.threshold, rows["patient"].to_numpy(), [opened])
            with naming_options(source):
                likely = likely_effects(opened, X, errors, scored, threshold)

    columns = cohort.outcome_columns
    event = name_outcome(columns["event"], cohort.event_codes)
    own = used.outcome_name if cause in (None, 1) else None
    # Nothing shows that the cohort's event is the model's, so the reader is told.
    taken = [f"{event} is taken to be the model's outcome: {own}."] * bool(own and not outcome_name)
    taken += [f"{event} is compared with the model's cause {cause}."] * bool(cause and not own)
    found = Findings(
        cohort=cohort_name or source.name,
        model=name,
        outcome=outcome_name or own or event,
        competing=name_competing(columns, reading.competing_values) if reading.competing else None,
        entry=columns.get("entry"),
        time_unit=units.model_unit,
        median_follow_up=median_follow_up(y),
        predictions=_AS_IT_IS,
        columns=describe_columns(used, X),
        left_out=left_out,
        performance=measured,
        error_effects=effects,
        likely=likely,
        threat=error,
        error_source=error_source(error, bool(changes.keys() & {"tolerance", "eps", "category_changes"})),
        cautions=(
            *_cause_cautions(original, cohort, reading),
            *_cautions(used, X, y, screened.extrapolated),
            *_slips(measured, event),
        ),
        remarks=(
            *taken,
            *cohort.remarks,
            *about_times,
            *errors.remarks,
            *(assumed if error.allows_error or not likely else assumed[1:]),
        ),
        provenance=_provenance(used, model_file, source, reading),
    )
    found = with_shown_levels(found, cohort.spellings)
    if directory is not None:
        write_report(found, Path(directory))
    return found


def _fitted_model(given: Any) -> tuple[FittedModel, Path | None]:
    """A model that can be validated, and where it was opened from."""
    model, file = (open_model(given), Path(given)) if isinstance(given, str | PathLike) else (given, None)
    if not isinstance(model, FittedModel) or not hasattr(model, "predictor_"):
        raise InputError(
            f"validate: this {type(model).__name__} is no fitted model. Fit one of robustsurv.models, or "
            "import yours, as with robustsurv.from_function."
        )
    if "sequences" in model.abilities:
        raise UnsupportedError(f"{type(model).__name__} takes visits, and validate takes one row at a time.")
    if model.delayed_entry:
        raise InputError(
            "validate: the model was fitted with delayed entry, so its clock does not start at entry: its "
            "risks run from time 0, before anyone was followed. The observed risks here run from entry, and "
            "--entry does not change the model's. Fit it again on the time since entry, without entry_col "
            "and with the entry value as an input. Then validate that model with --entry."
        )
    return model, file


def _check_count(source: Source, rows: pd.DataFrame, left_out: Mapping[str, int]) -> None:
    if (patients := rows["patient"].nunique()) < FEWEST_PATIENTS:
        reasons = "".join(f" {reason}: {count:,} left out." for reason, count in left_out.items())
        raise InputError(
            f"{source}: {patients} patients can be scored, and {FEWEST_PATIENTS} are needed.{reasons}"
        )


def _risk(model: FittedModel, X: pd.DataFrame, at: float) -> Array:
    parts = (X.iloc[first : first + _ROWS_AT_ONCE] for first in range(0, len(X), _ROWS_AT_ONCE))
    try:
        return 1 - np.concatenate([model.predict_survival(part, [at])[:, 0] for part in parts])
    except (UndefinedError, UnsupportedError) as error:
        raise InputError(
            f"The model gives no risk by --at {at:g}, so it cannot be validated. {error}"
        ) from error


def _cautions(model: FittedModel, X: pd.DataFrame, y: Outcomes, extrapolated: int) -> Iterator[str]:
    fitted = model.preprocessor_
    # A network is fitted on a part of its rows, so their extremes can be narrower. Its follow-up is of all.
    if model.follow_up_ == y.time.max() and (y.time == model.follow_up_).sum() == 1 and fitted.numeric_:
        raw = fitted.raw_numbers(fitted.read(X))
        if all((raw == ends).any(axis=0).all() for ends in fitted.ranges_.seen):
            yield "The model seems to have been fitted on some or all of these patients, which flatters it."
    if extrapolated:
        yield f"{extrapolated:,} of {len(X):,} rows are unlike those the model saw, but were scored."


def _slips(measured: Performance, event: str) -> Iterator[str]:
    """A model is seldom this wrong by itself."""
    observed, expected = measured.observed_risk, 1 - (measured.predicted_risk or 0)
    # A hazard that is some times another raises the survival to that power.
    too_low = 1 - (observed.low or 0) < expected**_FAR_OFF
    too_high = (1 - (observed.high or 1)) ** _FAR_OFF > expected
    if too_low or too_high or (measured.scores["concordance"].high or 1) < 0.5:
        yield (
            f"The model is so far off that the cause may be a slip. Check that {event} means the event, that "
            "times and inputs are in the model's units, and that the model is entered as it was made."
        )


def _model_name(model: FittedModel, model_file: Path | None) -> str:
    if model.title:
        return model.title
    # Every assessment calls its file "model".
    if hasattr(model, "assessment_") and (model_file is None or model_file.name == "model"):
        return "The assessed model"
    return model_file.name if model_file else type(model).__name__


def _provenance(
    model: FittedModel, model_file: Path | None, source: Source, reading: CohortOptions
) -> dict[str, str]:
    """Names without their folders, which can tell more than the reader is meant to know."""
    file = model_file
    if file and not file.is_file():  # FILE.py:NAME
        file = Path(str(file).rpartition(":")[0])
    entries = {
        "Model": model.provenance,
        "Model file": file and f"{file.name}, SHA-256 {file_checksum(file)}",
        "Cohort file" if source.path else "Cohort": f"{source.name}, SHA-256 {source.checksum}",
        "Read with": source.as_options(reading.model_dump(exclude_defaults=True)),
        "Software": f"robustsurv {version('robustsurv')}",
    }
    return {label: str(text) for label, text in entries.items() if text}


def _model_cause(
    source: Source, model: FittedModel, cohort: ModelCohort, reading: CohortOptions, given: int | None
) -> int | None:
    """None for a model of one kind of event. Otherwise the file's codes serve if they are the model's."""
    cause, column = checked_cause(model, given), cohort.outcome_columns["event"]
    if len(model.causes_) > 1 and not (reading.competing or reading.censor_values):
        raise InputError(
            f"{source}: the model gives incidences under competing events, but nothing in the file is said "
            "to compete. If such events were censored, the model's risks would look too low. Name them "
            "with --competing-value CODE, or with --competing-event COL. If nobody had one, say so with "
            f'--censor-value and the code that "{column}" has in the censored rows.'
        )
    if cause is not None or not model.causes_:
        return cause
    own, codes = set(map(str, model.causes_)), cohort.event_codes
    if len(codes) == 1 and not reading.competing_event and {*codes, *reading.competing_values} == own:
        return int(codes[0])
    if len(own) == 1:
        return model.causes_[0]
    event = name_outcome(column, codes)
    seen = f"The model has {len(own)} causes, and the file's codes do not show which of them {event} is."
    choices = {f"it is the model's cause {each}": {"cause": each} for each in model.causes_}
    raise DoubtError(source, [FileQuestion(None, seen, choices, ranked=False)])


def _cause_cautions(model: FittedModel, cohort: ModelCohort, reading: CohortOptions) -> Iterator[str]:
    if reading.competing and not model.causes_:
        yield (
            "The model has one kind of event, and its risks are read as incidences. That is right for a "
            "Fine-Gray model. One that was fitted with the competing events censored overstates them."
        )
    elif len(model.causes_) > 1 and (not reading.competing or cohort.censored_codes > 1):
        yield (
            "The model allows for competing events. If any of the censored rows had one, the observed risks "
            "are too high."
        )
    yield from cohort.cautions


@dataclass(frozen=True)
class Screened:
    """Which rows are `kept`, how many are `left_out` by reason, and how many kept ones are `extrapolated`."""

    kept: Array
    left_out: dict[str, int]
    extrapolated: int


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
    return Screened(kept, left_out, int((odd & kept).sum()))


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
