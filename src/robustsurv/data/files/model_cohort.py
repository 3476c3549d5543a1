"""A cohort for a fitted model: its columns read as for new patients, and the outcome as for training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.files.cohort import censoring_cautions
from robustsurv.data.files.events import event_codes
from robustsurv.data.files.follow_up import as_read, read_follow_up
from robustsurv.data.files.leaks import find_competitors
from robustsurv.data.files.leaks.endpoints import names_a_death
from robustsurv.data.files.levels import capitalised_levels, truth_spellings
from robustsurv.data.files.new_patients import assessed_id, model_columns, model_sources
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.patients import check_rows
from robustsurv.data.files.reader import OUTCOME, CohortReader
from robustsurv.data.files.roles import IDENTIFIER, patient_column, why_no_feature
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import read_groups
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.text import matches, quoted
from robustsurv.errors import InputError

_FROM_ENTRY = "The model's time is taken to count from entry too."


@dataclass(frozen=True)
class ModelCohort:
    """Every table is indexed by a file's row numbers, or a dataframe's positions.

    Attributes:
        rows: `time` in the file's unit and from any entry, `event`, any that `competes`, and a number for
            the `patient`.
        by: The columns that make subgroups, as numbers or as levels.
        outcome_columns: By role (`time`, `event`, `start`, `end`, `entry`), as the file spells them.
        event_codes: The cells that mean the event.
        censored_codes: How many different codes the censored rows have.
        cautions: Sentences on what may make the results wrong.
        left_out: How many rows of the file are not here, by reason.
        remarks: Sentences on how the file was read. They name no row.
        typed: Gives the cells of one of the model's columns as they were typed.
        spellings: For each input and each of `by`, how the file writes its levels.
    """

    features: pd.DataFrame
    rows: pd.DataFrame
    by: pd.DataFrame
    outcome_columns: dict[str, str]
    event_codes: list[str]
    censored_codes: int
    cautions: list[str]
    left_out: dict[str, int]
    remarks: list[str]
    typed: Callable[[str], pd.Series]
    spellings: dict[str, dict[str, str]]


def read_model_cohort(path: Any, model: Any, options: CohortOptions, by: Sequence[str] = ()) -> ModelCohort:
    """Of a path, a dataframe or a `Source`. Only the model's columns and named ones raise a question."""
    source = Source.of(path)
    with source.wording_errors():
        return _read_model_cohort(CohortReader(source, options, model.schema_), model, by)


def _read_model_cohort(reader: CohortReader, model: Any, by: Sequence[str]) -> ModelCohort:
    options, schema = reader.options, model.schema_
    # The entry is known at the start, so it can be an input, or make subgroups.
    outcome = [name for role, name in reader.outcome_columns.items() if role != "entry"]
    id_column = reader.find(options.id, "--id") if options.id else assessed_id(reader, model)
    dropped = [name for name in reader.named if reader.is_named(name, "--drop")]
    sources = model_sources(reader, schema, [id_column, *outcome, *dropped])
    taken = set(sources.values())
    _check_roles(reader, sources)

    first_remark = len(reader.remarks)
    rows = read_follow_up(reader)
    remarks, incomplete = reader.remarks[first_remark:], reader.cells.index.difference(rows.index)
    reader.leave_out(incomplete, "no outcome")
    others = [name for name in reader.beside_outcome if name not in taken]
    id_column = id_column or patient_column(reader, [name for name in others if name not in dropped])
    features = model_columns(reader, schema, sources)
    inputs = features.set_axis(list(sources.values()), axis=1)
    groups = read_groups(reader, by, inputs, id_column, fitted=True)
    made_with = AssessmentRecord.of(model).outcome
    checked = check_rows(reader, rows, inputs, _numbering(reader, others, id_column), id_column, made_with)
    if reader.questions:
        _offer_to_drop_refused(reader, model, features, sources)
    reader.stop_if_in_doubt()

    kept, cautions = checked.kept, checked.cautions
    if checked.patient.duplicated().any():
        remarks.append(f'Rows that share "{id_column}" count as one patient in the intervals.')
    if options.entry and "entry" not in made_with:
        if caution := _check_entry(reader, made_with, taken):
            cautions.append(caution)
        else:
            remarks.append(_FROM_ENTRY)
    if not (options.competing or options.censor_values):
        cautions += _about_deaths(reader, others, rows)
    invalid = "The time is missing or negative" + ", the entry is not valid" * bool(options.entry)
    left_out = reader.left_out | {
        f"{invalid}, or the event is missing": len(incomplete),
        "They repeat an earlier row": int((~kept).sum()),
    }
    event = reader.outcome_columns["event"]
    return ModelCohort(
        features=features[kept],
        rows=rows[kept].drop(columns=["start", "entry"], errors="ignore").assign(patient=checked.patient),
        by=groups[kept],
        outcome_columns=reader.outcome_columns,
        event_codes=sorted(set(reader.text(event).fillna("")[rows["event"]])),
        censored_codes=event_codes(reader, event)[~as_read(rows).ended].nunique(),
        cautions=cautions,
        left_out={reason: count for reason, count in left_out.items() if count},
        remarks=remarks + _recoded(reader, [*outcome, *sources.values()]),
        typed=lambda name: reader.text(sources[name]).fillna(""),
        spellings={name: _spellings(reader.text(name), groups[name]) for name in groups}
        | {name: _spellings(reader.text(sources[name]), features[name]) for name in schema.levels},
    )


def _spellings(typed: pd.Series, levels: pd.Series) -> dict[str, str]:
    return truth_spellings(typed, levels) or capitalised_levels(typed, levels)


def _check_roles(reader: CohortReader, sources: dict[str, str]) -> None:
    for name in sources.values():
        if reader.is_named(name, OUTCOME):
            raise InputError(
                f'{reader.source}: "{name}" is an input of the model, so it cannot be the outcome.'
            )
        is_dropped = reader.is_named(name, "--drop")
        if is_dropped or (reader.options.only and name not in reader.named):
            raise InputError(
                f'{reader.source}: the model needs "{name}", which {"--drop" if is_dropped else "--only"} '
                "leaves out. Remove that option: columns that the model does not take are ignored anyway."
            )


def _check_entry(reader: CohortReader, made_with: dict[str, str], inputs: set[str]) -> str | None:
    """For a model that knows of no entry: an error or a caution, if it was made from this very time."""
    time, entry = reader.outcome_columns["time"], reader.outcome_columns["entry"]
    if not matches(made_with.get("time", ""), [time]):
        return None
    if entry in inputs:
        raise InputError(
            f'--entry: the model was made from "{time}" as it stands, with the input "{entry}", so its time '
            "does not count from entry. Assess again with --entry."
        )
    return f'{_FROM_ENTRY} It was made from "{time}" without --entry, so check that.'


def _about_deaths(reader: CohortReader, others: list[str], rows: pd.DataFrame) -> list[str]:
    deaths = {name: event_codes(reader, name) for name in others if names_a_death(name)}
    marks = pd.DataFrame({name: 1.0 * codes.eq("1") for name, codes in deaths.items()}, rows.index)
    return censoring_cautions(reader, find_competitors(marks, as_read(rows))) if deaths else []


def _offer_to_drop_refused(
    reader: CohortReader, model: Any, features: pd.DataFrame, sources: dict[str, str]
) -> None:
    """Where the model has no answer for a missing input, an answer that makes one also leaves its row out."""
    with ignoring_extrapolation():
        blank = model.refusals(features[:1].mask(np.ones((1, len(sources)), dtype=bool)))
    needed = {sources[found.columns[0]] for found in blank if len(found.columns) == 1}
    for at, question in enumerate(reader.questions):
        if question.column in needed:
            choices = {
                meaning: {**answer, "drop_refused": True} if "missing" in answer else answer
                for meaning, answer in question.choices.items()
            }
            reader.questions[at] = replace(question, choices=choices)


def _numbering(reader: CohortReader, others: list[str], id_column: str | None) -> dict[str, str]:
    """Why each unused column is no feature. A row's own number must not hide that it repeats another."""
    questions, reasons = list(reader.questions), dict.fromkeys(others, "")
    for name in others:
        if name == id_column:
            reasons[name] = IDENTIFIER
        elif reader.values(name).counts.max() == 1:
            reasons[name] = why_no_feature(reader, name, id_column, True) or ""
    reader.questions = questions
    return reasons


def _recoded(reader: CohortReader, names: list[str]) -> list[str]:
    """A recode can fill a gap, so the reader of the results is told how often one applied."""
    remarks = []
    for values in (reader.values(name) for name in names if reader.readings[name].recode):
        changed = values.cells != values.typed
        if count := values.counts[changed].sum():
            remarks.append(
                f'"{values.name}": {count:,} cells were recoded ({quoted(values.spelt(changed))}).'
            )
    return remarks
