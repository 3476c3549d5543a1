"""A cohort for a fitted model: its columns read as for new patients, and the outcome as for training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.columns import is_numeric
from robustsurv.data.files.cohort import (
    censoring_cautions,
    column_list,
    find_copies,
    named_columns,
    number_patients,
    unused_numbers,
)
from robustsurv.data.files.entry import ask_about_entry
from robustsurv.data.files.event_kinds import ask_about_event_kinds, keep_rows_where
from robustsurv.data.files.events import event_codes
from robustsurv.data.files.follow_up import as_read, read_follow_up
from robustsurv.data.files.kinds import kind_of
from robustsurv.data.files.leaks import find_competitors
from robustsurv.data.files.leaks.endpoints import names_a_death
from robustsurv.data.files.levels import read_levels, truth_spellings
from robustsurv.data.files.new_patients import assessed_id, model_columns, model_sources
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.roles import IDENTIFIER, patient_column, why_no_feature
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import ask_if_codes
from robustsurv.data.files.text import matches, quoted
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import InputError


@dataclass(frozen=True)
class ModelCohort:
    """Every table is indexed by the file's row numbers.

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
        spellings: For each input and each of `by`, how the file writes its levels, if they are yes and no.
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


def read_model_cohort(path: Any, model: Any, said: CohortOptions, by: Sequence[str] = ()) -> ModelCohort:
    """Columns that neither the model nor an option names raise no question on their cells."""
    source = Source.of(path)
    with source.wording_errors():
        return _read_model_cohort(source, model, said, column_list(by))


def _read_model_cohort(source: Source, model: Any, said: CohortOptions, by: Sequence[str]) -> ModelCohort:
    fitted = model.preprocessor_
    reader = Reader(source, said.outcome_columns, said, fitted.readings_)
    left_out = {"They are no patients (--skip-row)": reader.rows_left_out}
    left_out |= keep_rows_where(reader, said.where)
    first_remark = len(reader.remarks)
    named = named_columns(reader, said)
    spelt = {
        role: reader.find(name, f"--{role}".replace("_", "-")) for role, name in said.outcome_roles.items()
    }
    # The entry is known at the start, so it can be an input, or make subgroups.
    outcome = {role: name for role, name in spelt.items() if role != "entry"}
    id_column = reader.find(said.id, "--id") if said.id else assessed_id(reader, model)
    dropped = [name for name, options in named.items() if "--drop" in options]
    sources = model_sources(reader, fitted, [id_column, *outcome.values(), *dropped])
    _check_roles(reader, said, named, sources, outcome)

    rows = read_follow_up(reader, said)
    remarks, incomplete = reader.remarks[first_remark:], reader.cells.index.difference(rows.index)
    invalid = "The time is missing or negative" + ", the entry is not valid" * bool(said.entry)
    left_out[f"{invalid}, or the event is missing"] = len(incomplete)
    reader.leave_out(incomplete, "no outcome")
    others = [name for name in reader.names if name not in (*sources.values(), *outcome.values())]
    id_column = id_column or patient_column(reader, [name for name in others if name not in dropped])
    features = model_columns(reader, fitted, sources)
    taken = dict.fromkeys(outcome.values(), "is part of the outcome") | {id_column: "names the patient"}
    inputs = pd.DataFrame({sources[name]: features[name] for name in sources})
    groups = _subgroup_columns(reader, said, by, named, taken, inputs)
    patient = number_patients(reader, id_column, rows, named)
    unused = _numbering(reader, others, id_column)
    copies = find_copies(reader, said, features, rows, unused)
    left_out["They repeat an earlier row"] = int(copies.sum())
    cautions = ask_about_event_kinds(reader, named, inputs, rows["time"][~copies], patient[~copies])
    made_with, numbers = assessed_outcome(model), unused_numbers(reader, unused, rows)
    cautions += ask_about_entry(reader, said, named, inputs, numbers, rows["time"], made_with)[1]
    # A column with two roles is read twice, and only the first answers allow for its role in the outcome.
    first = {question.seen: question for question in reversed(reader.questions)}
    reader.questions = [question for question in reader.questions if first[question.seen] is question]
    if reader.questions:
        _offer_to_drop_refused(reader, model, features, sources)
    reader.stop_if_in_doubt()

    if patient[~copies].duplicated().any():
        remarks.append(f'Rows that share "{id_column}" count as one patient in the intervals.')
    if said.entry and "entry" not in made_with:
        taken_so = "The model's time is taken to count from entry too."
        same_time = matches(made_with.get("time", ""), [outcome["time"]])
        if same_time and spelt["entry"] in sources.values():
            raise InputError(
                f'--entry: the model was made from "{outcome["time"]}" as it stands, with the input '
                f'"{spelt["entry"]}", so its time does not count from entry. Assess again with --entry.'
            )
        if same_time:
            cautions.append(
                f'{taken_so} It was made from "{outcome["time"]}" without --entry, so check that.'
            )
        else:
            remarks.append(taken_so)
    if not (said.competing or said.censor_values):
        cautions += _about_deaths(reader, others, rows)
    cells = reader.text(outcome["event"]).fillna("")
    return ModelCohort(
        features=features[~copies],
        rows=rows.drop(columns=["start", "entry"], errors="ignore").assign(patient=patient)[~copies],
        by=groups[~copies],
        outcome_columns=spelt,
        event_codes=sorted(set(cells[rows["event"]])),
        censored_codes=event_codes(reader, outcome["event"])[~as_read(rows).ended].nunique(),
        cautions=cautions,
        left_out={reason: count for reason, count in left_out.items() if count},
        remarks=remarks + _recoded(reader, [*outcome.values(), *sources.values()]),
        typed=lambda name: reader.text(sources[name]).fillna(""),
        spellings={name: truth_spellings(reader.text(name), groups[name]) for name in groups}
        | {name: truth_spellings(reader.text(sources[name]), features[name]) for name in fitted.levels_},
    )


def assessed_outcome(model: Any) -> dict[str, Any]:
    """The outcome's columns by role, where the model was assessed. It is empty for any other model."""
    return AssessmentRecord.of(model).outcome


def _about_deaths(reader: Reader, others: list[str], rows: pd.DataFrame) -> list[str]:
    deaths = {name: event_codes(reader, name) for name in others if names_a_death(name)}
    marks = pd.DataFrame({name: 1.0 * codes.eq("1") for name, codes in deaths.items()}, rows.index)
    return censoring_cautions(reader, find_competitors(marks, as_read(rows))) if deaths else []


def _check_roles(
    reader: Reader,
    said: CohortOptions,
    named: dict[str, set[str]],
    sources: dict[str, str],
    outcome: dict[str, str],
) -> None:
    for name in sources.values():
        options = named.get(name, set())
        if name in outcome.values():
            raise InputError(
                f'{reader.source}: "{name}" is an input of the model, so it cannot be the outcome.'
            )
        if "--drop" in options or (said.only and not options):
            raise InputError(
                f'{reader.source}: the model needs "{name}", which {"--only" if not options else "--drop"} '
                "leaves out. Remove that option: columns that the model does not take are ignored anyway."
            )


def _offer_to_drop_refused(
    reader: Reader, model: Any, features: pd.DataFrame, sources: dict[str, str]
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


def _subgroup_columns(
    reader: Reader,
    said: CohortOptions,
    by: Sequence[str],
    named: dict[str, set[str]],
    taken: dict[str | None, str],
    inputs: pd.DataFrame,
) -> pd.DataFrame:
    columns = {}
    for name in (reader.find(each, "--by") for each in by):
        options = named.get(name, set())
        if name in taken:
            raise InputError(f'--by: "{name}" {taken[name]}. Name groups that are known at the start.')
        if "--category" in options:
            columns[name] = read_levels(reader, name)
        elif name in inputs:
            columns[name] = inputs[name]
        elif "--number" in options or kind_of(reader.values(name)) == "numbers":
            columns[name] = read_numbers(reader, name)
        else:
            columns[name] = read_levels(reader, name)
        if is_numeric(columns[name]):
            ask_if_codes(reader, said, columns[name].rename(name), fitted=True)
    return pd.DataFrame(columns, reader.cells.index)


def _numbering(reader: Reader, others: list[str], id_column: str | None) -> dict[str, str]:
    """Why each unused column is no feature. A row's own number must not hide that it repeats another."""
    questions, reasons = list(reader.questions), dict.fromkeys(others, "")
    for name in others:
        if name == id_column:
            reasons[name] = IDENTIFIER
        elif reader.values(name).counts.max() == 1:
            reasons[name] = why_no_feature(reader, name, id_column, True) or ""
    reader.questions = questions
    return reasons


def _recoded(reader: Reader, names: list[str]) -> list[str]:
    """A recode can fill a gap, so the reader of the results is told how often one applied."""
    remarks = []
    for values in (reader.values(name) for name in names if reader.readings[name].recode):
        changed = values.cells != values.typed
        if count := values.counts[changed].sum():
            remarks.append(
                f'"{values.name}": {count:,} cells were recoded ({quoted(values.spelt(changed))}).'
            )
    return remarks
