"""``validate --against``: two models, each read as it would be alone, on the rows that both score."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from robustsurv.assessment.application import Application, Opened, Request
from robustsurv.assessment.differences import comparison
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.shared_errors import under_errors
from robustsurv.assessment.stated_errors import naming_options
from robustsurv.assessment.units import model_unit, unit_factor
from robustsurv.data.files.questions import DoubtError
from robustsurv.data.files.replicates import NoInputReplicatedError
from robustsurv.data.schema import Schema
from robustsurv.data.text import matches
from robustsurv.data.time_units import days_in
from robustsurv.errors import InputError
from robustsurv.uncertainty.uncertainty import Uncertainty, as_uncertainty
from robustsurv.wording import duration

_AS_THEY_ARE = (
    "Both models were taken as they are: nothing was fitted or recalibrated on this cohort. The comparison "
    "is fair only if none of these patients helped to build either."
)


def compared(
    first: Opened, other: Opened, request: Request, at: float, unit: str | None, cause: int | None
) -> Findings:
    """The `first` model's findings, with their comparison. `unit` and `cause` serve each that needs them."""
    if first.name == other.name:
        first, other = replace(first, name="The first model"), replace(other, name="The second model")
    own_unit = model_unit(
        first.model, None if first.model.time_unit_ and not other.model.time_unit_ else unit
    )
    own_cause = cause if first.model.causes_ or not other.model.causes_ else None
    applied = _applied(first, other, request, at, own_unit, own_cause)
    with _about(other):
        other_unit = model_unit(other.model, None if other.model.time_unit_ else unit)
        other_at = _horizon(applied, other_unit)
        # Its times are read in the unit that the first one's were.
        for_other = replace(request, time_unit=request.time_unit or applied.units.file_unit)
        rival = _applied(
            other, first, for_other, other_at, other_unit, cause if other.model.causes_ else None
        )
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

    found = applied.findings(applied.performance(applied.risk), _AS_THEY_ARE)
    with _about(other):
        result = comparison(applied, applied.risk, other.name, rival.risk)
    with naming_options(request.source):
        result = under_errors(result, applied, rival)
    cautions = [f"{first.name}: {each}" for each in found.cautions if each not in applied.cohort.cautions]
    cautions += [
        f"{other.name}: {each}"
        for each in rival.cautions(result.other_performance)
        if each not in applied.cohort.cautions
    ]
    remarks = [f"{other.name}: {each}" for each in _remarks(rival, at) if each not in found.remarks]
    return replace(
        found,
        comparison=result,
        cautions=(*applied.cohort.cautions, *cautions),
        remarks=(*found.remarks, *remarks),
        provenance=applied.provenance(first.provenance("Model") | other.provenance("Other model")),
    )


def _horizon(applied: Application, unit: str | None) -> float:
    """In the other model's `unit`, which is the file's if it has none."""
    own, unit = applied.units.model_unit, unit or applied.units.file_unit
    if unit and not own:
        raise InputError(
            f"Its times are in {unit}, and nothing says what the first model's and the file's are in. Give "
            "--time-unit, and --model-time-unit if the first model's differs from the file's."
        )
    if own and unit and own.lower() != unit.lower() and not (days_in(own) and days_in(unit)):
        raise InputError(f"Its times are in {unit}, which cannot be converted to the first model's {own}.")
    return applied.at * unit_factor(own, unit)


def _remarks(rival: Application, at: float) -> Iterator[str]:
    if outcome := rival.used.outcome_name:
        yield f"Its own outcome is {outcome}."
    if rival.at != at:
        yield f"Its risks are those by {duration(rival.at, rival.units.model_unit)}."
    yield from (*rival.cohort.remarks, *rival.about_times)


def _applied(
    opened: Opened, other: Opened, request: Request, at: float, unit: str | None, cause: int | None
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
def _about(other: Opened) -> Iterator[None]:
    """Inside this, errors and questions say that they are about the other model."""
    try:
        yield
    except DoubtError as error:
        error.questions = [
            replace(each, seen=f"For {other.name} (--against): {each.seen}") for each in error.questions
        ]
        raise
    except InputError as error:
        raise InputError(f"--against {other.name}: {error.for_command_line()}") from error.__cause__
