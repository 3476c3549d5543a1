"""``validate --against``: two models, each read as it would be alone, on the rows that both score."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from robustsurv.assessment.application import Application, Opened, ValidationRequest
from robustsurv.assessment.differences import comparison
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.model_source import checked_cause
from robustsurv.assessment.shared_errors import under_errors
from robustsurv.assessment.stated_errors import naming_options
from robustsurv.assessment.units import LEAP_DAYS, model_unit, unit_factor
from robustsurv.data.files.questions import DoubtError, FileQuestion, as_flag
from robustsurv.data.files.replicates import NoInputReplicatedError
from robustsurv.data.schema import Schema
from robustsurv.data.text import matches
from robustsurv.data.time_units import days_in
from robustsurv.errors import InputError
from robustsurv.uncertainty.uncertainty import Uncertainty, as_uncertainty
from robustsurv.wording import duration

_OWN_OPTIONS = {"cause": "against_cause", "model_time_unit": "against_time_unit"}
_AS_THEY_ARE = (
    "Both models were taken as they are: nothing was fitted or recalibrated on this cohort. The comparison "
    "is fair only if none of these patients helped to build either."
)


class Given(NamedTuple):
    """A model, with the unit of its times and the cause that the user gave for it."""

    opened: Opened
    unit: str | None
    cause: int | None


def compared(own: Given, theirs: Given, request: ValidationRequest, at: float) -> Findings:
    """The first model's findings, with their comparison."""
    first, other = own.opened, theirs.opened
    if first.name == other.name:
        first, other = replace(first, own_name="The first model"), replace(other, own_name="The second model")
    applied = _applied(first, other, request, at, model_unit(first.model, own.unit), own.cause)
    with _about(other, request):
        unit = model_unit(other.model, theirs.unit)
        _check_cause(applied, other, theirs.cause)
        # Its times are read in the unit that the first one's were.
        for_other = replace(request, time_unit=request.time_unit or applied.units.file_unit)
        rival = _applied(other, first, for_other, _horizon(applied, other, unit), unit, theirs.cause)
        _ = rival.risk  # which checks its unit of time
    if (
        not applied.errors.replicates
        and not rival.errors.replicates
        and request.errors["replicates"] is not None
    ):
        raise InputError("--replicates: no column holds second readings of an input of either model.")
    applied = applied.only(rival.X.index, f"{other.name} cannot score them")
    rival = rival.only(applied.X.index, f"{first.name} cannot score them")
    if len(set(rival.patient)) < len(set(applied.patient)):  # only the other knows the column of patients
        applied = replace(applied, cohort=replace(applied.cohort, rows=rival.cohort.rows))

    found = applied.findings(applied.sample, _AS_THEY_ARE)
    result = comparison(applied, applied.sample, other.name, rival.risk)
    flattered = tuple(each.opened.name for each in (applied, rival) if each.was_fitted_here)
    with naming_options(request.source):
        result = under_errors(replace(result, flattered=flattered), applied, rival)
    cautions = [f"{first.name}: {each}" for each in found.cautions if each not in applied.cohort.cautions]
    cautions += [
        f"{other.name}: {each}"
        for each in rival.cautions(result.other_performance)
        if each not in applied.cohort.cautions
    ]
    remarks = [f"{other.name}: {each}" for each in _remarks(rival, found) if each not in found.remarks]
    # The verdict on the gain names the hard limits already, and those of both models.
    repeated = applied.assumed[:1] if result.limited and not flattered else []
    return replace(
        found,
        comparison=result,
        cautions=(*applied.cohort.cautions, *cautions),
        remarks=(*(each for each in found.remarks if each not in repeated), *remarks),
        provenance=applied.provenance(first.provenance("Model") | other.provenance("Other model")),
    )


def _check_cause(applied: Application, other: Opened, given: int | None) -> None:
    """An assessed model's cause 1 is its own event, which need not be a second cause of the first model."""
    if (
        given is None
        and applied.cause not in (None, 1)
        and len(other.model.causes_) > 1
        and checked_cause(other.model, None)
    ):
        seen = f"The first model is scored for its cause {applied.cause}, and this one has several."
        choices = {f"the event is its cause {each}": {"cause": each} for each in other.model.causes_}
        raise DoubtError(applied.request.source, [FileQuestion(None, seen, choices, ranked=False)])


def _horizon(applied: Application, other: Opened, unit: str | None) -> float:
    """In the `other` model's `unit`."""
    own, of_file = applied.units.model_unit, applied.units.file_unit
    if unit is None and own != of_file:
        seen = f"It states no unit of time. The first model's is {own}, and the file's is {of_file}."
        choices = {f"its times are in {each}": {"model_time_unit": each} for each in (own, of_file)}
        raise DoubtError(applied.request.source, [FileQuestion(None, seen, choices, ranked=False)])
    if unit and not own:
        raise InputError(f"Its times are in {unit}, and the file's have no known unit. Give --time-unit.")
    if own and unit and own.lower() != unit.lower() and not (days_in(own) and days_in(unit)):
        raise InputError(f"Its times are in {unit}, which cannot be converted to the first model's {own}.")
    at = applied.at * unit_factor(own, unit)
    return next((time for time in other.model.risk_times or () if abs(time - at) <= LEAP_DAYS * at), at)


def _remarks(rival: Application, found: Findings) -> Iterator[str]:
    if rival.cause:
        yield f"The event is taken to be its cause {rival.cause}."
    if rival.cause in (None, 1) and (outcome := rival.used.outcome_name) not in (None, "", found.outcome):
        yield f"Its own outcome is {outcome}."
    if rival.at != found.performance.at:
        yield f"Its risks are those by {duration(rival.at, rival.units.model_unit)}."
    yield from (*rival.cohort.remarks, *rival.about_times)


def _applied(
    opened: Opened, other: Opened, request: ValidationRequest, at: float, unit: str | None, cause: int | None
) -> Application:
    errors = _without_others(request.errors, opened.model.schema_, other.model.schema_)
    try:
        return Application.of(opened, replace(request, errors=errors), at, unit, cause)
    except NoInputReplicatedError:
        errors |= {"uncertainty": errors["uncertainty"] or {}, "replicates": None, "reference": None}
        return Application.of(opened, replace(request, errors=errors), at, unit, cause)


def _without_others(errors: Mapping[str, Any], own: Schema, other: Schema) -> dict[str, Any]:
    """The options on errors, less what only the `other` model takes. An unknown name stays, to be refused."""

    def kept(given: Any, ours: Collection[str], theirs: Collection[str]) -> Any:
        names = [name for name in given if matches(str(name), ours) or not matches(str(name), theirs)]
        return {name: given[name] for name in names} if isinstance(given, Mapping) else names

    limits, lab = dict(errors["limits"]), errors["uncertainty"]
    for key in limits.keys() & {"tolerance", "ranges"}:
        limits[key] = kept(limits[key], own.numbers, other.numbers)
    for key in (key for key in ("fixed", "categories") if limits.get(key)):
        limits[key] = kept(limits[key], own.columns, other.columns)
    if limits.get("category_changes") and other.has_categories and not own.has_categories:
        limits["category_changes"] = 0
    if lab is not None:
        lab = as_uncertainty(lab)
        lab = lab.only(kept(lab.errors, own.columns, other.columns))
        lab = Uncertainty(lab.errors, lab.correlations, kept(lab.ranges, own.numbers, other.numbers))
    return {**errors, "limits": limits, "uncertainty": lab}


@contextmanager
def _about(other: Opened, request: ValidationRequest) -> Iterator[None]:
    """Inside this, errors and questions say that they are about the other model, and name its options."""

    def reworded(text: str) -> str:
        for option, own in _OWN_OPTIONS.items():
            text = text.replace(as_flag(option), as_flag(own))
        return text

    def asked(question: FileQuestion) -> FileQuestion:
        choices = {
            meaning: {_OWN_OPTIONS.get(key, key): value for key, value in answer.items()}
            for meaning, answer in question.choices.items()
        }
        return replace(question, seen=f"For {other.name} (--against): {question.seen}", choices=choices)

    try:
        yield
    except DoubtError as error:
        raise DoubtError(request.source, list(map(asked, error.questions))) from None
    except InputError as error:
        raise InputError(f"--against {other.name}: {reworded(error.for_command_line())}") from error.__cause__
