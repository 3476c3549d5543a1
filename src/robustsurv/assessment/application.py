"""A fitted model applied to a cohort: its rows, risks and errors, and the findings that they give."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Self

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
from robustsurv.assessment.performance import Performance, read_sample, sample_performance
from robustsurv.assessment.sample import FEWEST_PATIENTS, Sample
from robustsurv.assessment.screening import screen_rows
from robustsurv.assessment.settings import ERROR_OPTIONS, RANDOM_ERRORS
from robustsurv.assessment.site_scenarios import Scored
from robustsurv.assessment.stated_errors import StatedErrors, naming_options, stated_errors
from robustsurv.assessment.units import TimeUnits, check_horizon
from robustsurv.checksums import file_checksum
from robustsurv.data.files.follow_up import as_read
from robustsurv.data.files.model_cohort import ModelCohort, read_model_cohort
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.questions import DoubtError, FileQuestion
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import as_subgroups
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array, Outcomes, as_threshold
from robustsurv.predictors.base import hazards_at
from robustsurv.threat import Threat

_ROWS_AT_ONCE = 10_000
# A ratio of the observed to the predicted hazard, either way.
_FAR_OFF = 3


@dataclass(frozen=True, kw_only=True)
class ValidationRequest:
    """The options of `validate` that say what to make of the table. `errors` are those of `stated_errors`."""

    source: Source
    reading: CohortOptions
    errors: Mapping[str, Any]
    threshold: float | None = None
    by: str | Sequence[str] = ()
    time_unit: str | None = None
    drop_refused: bool = False
    extrapolate: bool = False
    cohort_name: str | None = None
    outcome_name: str | None = None

    @classmethod
    def of(cls, table: Any, place: str, options: Mapping[str, Any]) -> Self:
        """From the keywords of the function `place`. All others say how to read the `table`."""
        source, options = Source.of(table, keywords=True), dict(options)
        own = {each.name: options.pop(each.name) for each in fields(cls)[3:] if each.name in options}
        errors = {name: options.pop(name, None) for name in (*RANDOM_ERRORS, "box")}
        with source.wording_errors():
            parts = {name: options.pop(name, None) for name in ERROR_OPTIONS}
            errors["limits"] = threat_changes(options.pop("threat", None), **parts)
            if own.get("threshold") is not None:
                own["threshold"] = as_threshold(own["threshold"], "--threshold")
            return cls(source=source, reading=CohortOptions.checked(options, place), errors=errors, **own)


@dataclass(frozen=True)
class Opened:
    """A model that can be validated, with any `file` that it was opened from."""

    model: FittedModel
    file: Path | None
    own_name: str | None

    @classmethod
    def of(cls, given: Any, place: str, name: str | None = None) -> Self:
        if isinstance(given, cls):
            return given
        model, file = (open_model(given), Path(given)) if isinstance(given, str | PathLike) else (given, None)
        if not isinstance(model, FittedModel) or not hasattr(model, "predictor_"):
            raise InputError(
                f"{place}: this {type(model).__name__} is no fitted model. Fit one of robustsurv.models, or "
                "import yours, as with robustsurv.from_function."
            )
        if "sequences" in model.abilities:
            raise UnsupportedError(
                f"{type(model).__name__} takes visits, and {place} takes one row at a time."
            )
        if model.delayed_entry:
            raise InputError(
                f"{place}: the model was fitted with delayed entry, so its clock does not start at entry: "
                "its risks run from time 0, before anyone was followed. The observed risks here run from "
                "entry, and --entry does not change the model's. Fit it again on the time since entry, "
                "without entry_col and with the entry value as an input. Then validate that model with "
                "--entry."
            )
        return cls(model, file, name or _model_name(model, file))

    @property
    def name(self) -> str:
        """For a report."""
        return self.own_name or "The assessed model"

    @property
    def code_or_file(self) -> Path | None:
        """For ``FILE.py:NAME``, that file."""
        is_code = self.file and not self.file.is_file()
        return Path(str(self.file).rpartition(":")[0]) if is_code else self.file

    def provenance(self, label: str) -> dict[str, str | None]:
        """Names without their folders, which can tell more than the reader is meant to know."""
        file = self.code_or_file
        return {
            label: self.model.provenance,
            f"{label} file": f"{file.name}, SHA-256 {file_checksum(file)}" if file else None,
        }


@dataclass(frozen=True)
class Application:
    """A model with the rows of a cohort that it can score.

    Attributes:
        cohort: Without the rows that were left out.
        at: The horizon, in the model's unit.
        used: The model for these rows. An equation has learnt its levels from them.
        assumed: Sentences on the `threat`.
        extrapolated: Marks the rows that the model saw nothing like.
    """

    opened: Opened
    request: ValidationRequest
    cohort: ModelCohort
    cause: int | None
    units: TimeUnits
    at: float
    errors: StatedErrors
    used: FittedModel
    threat: Threat
    assumed: list[str]
    extrapolated: Array

    @classmethod
    def of(
        cls, opened: Opened, request: ValidationRequest, at: float, unit: str | None, cause: int | None
    ) -> Self:
        """Reads the table. `unit` is that of the model's times, if it is known."""
        source, reading, model = request.source, request.reading, opened.model
        check_horizon(model, at, unit, request.time_unit)
        cohort = read_model_cohort(source, model, reading, request.by)
        cause = _model_cause(source, model, cohort, reading, cause)
        units = TimeUnits.of(source, cohort.outcome_columns, unit, request.time_unit)
        return cls.on(opened, request, cohort, cause, units, at)

    @classmethod
    def on(
        cls,
        opened: Opened,
        request: ValidationRequest,
        cohort: ModelCohort,
        cause: int | None,
        units: TimeUnits,
        at: float,
    ) -> Self:
        """For a table that was read already."""
        source, reading, X = request.source, request.reading, cohort.features
        errors = stated_errors(
            source, X, opened.model, **request.errors, reading=reading, id_column=reading.id
        )
        # An equation learns its levels from the rows, so it can judge them only after this.
        used, threat, assumed = model_threat(source, opened.model, X, errors.changes)
        screened = screen_rows(
            source, used, cohort, drop_refused=request.drop_refused, extrapolate=request.extrapolate
        )
        used = used.for_cause(cause)
        whole = cls(
            opened, request, cohort, cause, units, at, errors, used, threat, assumed, screened.extrapolated
        )
        return whole._keeping(screened.kept, screened.left_out)

    def only(self, rows: pd.Index, reason: str) -> Self:
        """Leaves out the others than these, by their index, and counts them under this `reason`."""
        kept = self.X.index.isin(rows)
        return self if kept.all() else self._keeping(kept, {reason: int((~kept).sum())})

    def _keeping(self, kept: Array, left_out: dict[str, int]) -> Self:
        source, whole = self.request.source, self.cohort
        tables = {name: getattr(whole, name)[kept] for name in ("features", "rows", "by")}
        cohort = replace(whole, **tables, left_out=whole.left_out | left_out)
        if (patients := cohort.rows["patient"].nunique()) < FEWEST_PATIENTS:
            reasons = "".join(f" {reason}: {count:,} left out." for reason, count in cohort.left_out.items())
            raise InputError(
                f"{source}: {patients} patients can be scored, and {FEWEST_PATIENTS} are needed.{reasons}"
            )
        if not left_out:
            return self
        used, threat, assumed = model_threat(source, self.opened.model, cohort.features, self.errors.changes)
        return replace(
            self,
            cohort=cohort,
            used=used.for_cause(self.cause),
            threat=threat,
            assumed=assumed,
            extrapolated=self.extrapolated[kept],
        )

    @property
    def X(self) -> pd.DataFrame:
        return self.cohort.features

    @property
    def y(self) -> Outcomes:
        """In the model's unit."""
        return self._outcomes[0]

    @property
    def patient(self) -> Array:
        return self.cohort.rows["patient"].to_numpy()

    @cached_property
    def groups(self) -> dict[str, pd.Series]:
        return {str(label): as_subgroups(column) for label, column in self.cohort.by.items()}

    @cached_property
    def risk(self) -> Array:
        """Each row's probability of the event by the horizon."""
        y, risk = self.y, 1 - np.exp(-self.hazard)
        self.units.check_size(self.used, y, risk, self.at)
        return risk

    @cached_property
    def hazard(self) -> Array:
        """The cumulative hazard by the horizon."""
        X, model, times = self.X, self.used, np.array([float(self.at)])
        parts = (X.iloc[first : first + _ROWS_AT_ONCE] for first in range(0, len(X), _ROWS_AT_ONCE))
        try:
            hazards = [hazards_at(model.predictor_, model.encode(part), times) for part in parts]
            return np.vstack(hazards)[:, 0]
        except (UndefinedError, UnsupportedError) as error:
            raise InputError(
                f"The model gives no risk by --at {self.at:g}, so it cannot be validated. {error}"
            ) from error

    @cached_property
    def _outcomes(self) -> tuple[Outcomes, list[str]]:
        return self.units.outcomes(as_read(self.cohort.rows), self.at)

    @cached_property
    def sample(self) -> Sample:
        return read_sample(self.y, self.risk, self.at, self.patient, None)

    @cached_property
    def was_fitted_here(self) -> bool:
        """Whether the model seems to have been fitted or updated on these patients."""
        if self.y.checksum in self.opened.model.fitted_on:
            return True
        fitted, last = self.used.preprocessor_, self.used.follow_up_
        # A network is fitted on a part of its rows, whose extremes can be narrower. Its follow-up is of all.
        if not (last == self.y.time.max() and (self.y.time == last).sum() == 1 and fitted.numeric_):
            return False
        raw = fitted.raw_numbers(fitted.read(self.X))
        return all((raw == ends).any(axis=0).all() for ends in fitted.ranges_.seen)

    def findings(self, sample: Sample, predictions: str) -> Findings:
        """With the scores of the `sample`, and sentences on how its `predictions` came about."""
        measured = sample_performance(sample, self.request.threshold, self.groups, self.y)
        request, cohort, errors, threshold = self.request, self.cohort, self.errors, self.request.threshold
        source, reading, columns = request.source, request.reading, cohort.outcome_columns
        effects, likely = error_effects(self.used, self.X, self.y, self.threat, self.at, threshold), None
        if errors.uncertainty:
            # The model as it was opened, since nothing in these rows may tell of error-free values.
            opened = self.opened.model.for_cause(self.cause)
            scored = Scored(self.y, self.risk, self.at, measured.threshold, self.patient, [opened])
            with naming_options(source):
                likely = likely_effects(opened, self.X, errors, scored, threshold)
        event, own = self._event, self.used.outcome_name if self.cause in (None, 1) else None
        # Nothing shows that the cohort's event is the model's, so the reader is told.
        taken = [f"{event} is taken to be the model's outcome: {own}."] * bool(
            own and not request.outcome_name
        )
        taken += [f"{event} is compared with the model's cause {self.cause}."] * bool(self.cause and not own)
        given = bool(errors.changes.keys() & {"tolerance", "eps", "category_changes"})
        found = Findings(
            cohort=request.cohort_name or source.name,
            model=self.opened.name,
            outcome=request.outcome_name or own or event,
            competing=name_competing(columns, reading.competing_values) if reading.competing else None,
            entry=columns.get("entry"),
            time_unit=self.units.model_unit,
            median_follow_up=median_follow_up(self.y),
            predictions=predictions,
            columns=describe_columns(self.used, self.X),
            left_out=cohort.left_out,
            performance=measured,
            error_effects=effects,
            likely=likely,
            threat=self.threat,
            error_source=error_source(self.threat, given),
            cautions=tuple(self.cautions(measured)),
            remarks=(
                *taken,
                *cohort.remarks,
                *self.about_times,
                *errors.remarks,
                *(self.assumed if self.threat.allows_error or not likely else self.assumed[1:]),
            ),
            provenance=self.provenance(self.opened.provenance("Model")),
        )
        return with_shown_levels(found, cohort.spellings)

    @property
    def about_times(self) -> list[str]:
        return self._outcomes[1]

    def provenance(self, models: Mapping[str, str | None]) -> dict[str, str]:
        source = self.request.source
        entries = {
            **models,
            "Cohort file" if source.path else "Cohort": f"{source.name}, SHA-256 {source.checksum}",
            "Read with": source.as_options(self.request.reading.model_dump(exclude_defaults=True)),
            "Software": f"robustsurv {version('robustsurv')}",
        }
        return {label: str(text) for label, text in entries.items() if text}

    def cautions(self, measured: Performance) -> Iterator[str]:
        if self.request.reading.competing and not self.opened.model.causes_:
            yield (
                "The model has one kind of event, and its risks are read as incidences. That is right for a "
                "Fine-Gray model. One that was fitted with the competing events censored overstates them."
            )
        yield from self.cautions_on_rows(measured)

    def cautions_on_rows(self, measured: Performance) -> Iterator[str]:
        """Those that hold for an update of the model too."""
        if self.opened.model.gives_incidence and (
            not self.request.reading.competing or self.cohort.censored_codes > 1
        ):
            yield (
                "The model allows for competing events. If any of the censored rows had one, the observed "
                "risks are too high."
            )
        yield from self.cohort.cautions
        if self.was_fitted_here:
            yield "The model seems to have been fitted on some or all of these patients, which flatters it."
        if count := self.extrapolated.sum():
            yield f"{count:,} of {len(self.X):,} rows are unlike those the model saw, but were scored."
        yield from _slips(measured, self._event)

    @property
    def _event(self) -> str:
        return name_outcome(self.cohort.outcome_columns["event"], self.cohort.event_codes)


def _model_name(model: FittedModel, model_file: Path | None) -> str | None:
    """None for an assessed model that has no name of its own."""
    if model.title:
        return model.title
    # Every assessment calls its file "model".
    if hasattr(model, "assessment_") and (model_file is None or model_file.name == "model"):
        return None
    return model_file.name if model_file else type(model).__name__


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


def _model_cause(
    source: Source, model: FittedModel, cohort: ModelCohort, reading: CohortOptions, given: int | None
) -> int | None:
    """None for a model of one kind of event. Otherwise the file's codes serve if they are the model's."""
    cause, column = checked_cause(model, given), cohort.outcome_columns["event"]
    if model.gives_incidence and not (reading.competing or reading.censor_values):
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
