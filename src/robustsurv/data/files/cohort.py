"""From a user's file to checked features, outcomes and patients."""

import shlex
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.follow_up import check_one_row_per_follow_up, read_follow_up
from robustsurv.data.files.leaks import find_leaks
from robustsurv.data.files.limits import LIMITS
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.roles import patient_column, why_no_feature
from robustsurv.data.files.table import Table
from robustsurv.data.files.text import at_rows, quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes


@dataclass(frozen=True)
class FileCohort:
    """A file's rows, in its order. Nothing here holds an identifier.

    Attributes:
        features: Floats and categories, with NaN where a value is missing.
        patient: Rows of one patient share a number.
        id_column: The column that `patient` came from.
        dropped: Each column that is no feature, with the reason.
        remarks: Sentences on whatever else was decided.
        rows_left_out: By `drop_incomplete`.
    """

    features: pd.DataFrame
    outcomes: Outcomes
    patient: Array
    id_column: str | None
    dropped: dict[str, str]
    remarks: list[str]
    rows_left_out: int


def read_cohort(path: str | PathLike[str], **options: Any) -> FileCohort:
    """Read a CSV, TSV, Parquet or xlsx file. `options` are those of `CohortOptions`."""
    said = CohortOptions(**options)
    table = Table(path, said.outcome_columns, said)
    rows = read_follow_up(table, said)
    named = _named_columns(table, said)
    dropped, columns = {}, {}
    remarks: list[str] = []
    for name in table.names:
        role = named.get(name, set())
        if role & {"--id", "--drop"}:
            dropped[name] = "the patient's identifier" if "--id" in role else "dropped by name"
        elif not role and (reason := why_no_feature(table, name)):
            dropped[name] = reason
        elif "the outcome" not in role:
            columns[name] = _feature(table, name, role, remarks)[rows.index]
    if not columns:
        why = "; ".join(f'"{name}": {reason}' for name, reason in list(dropped.items())[:10])
        raise InputError(f"{path}: no column is left to predict from{f' ({why})' if why else ''}.")
    features = pd.DataFrame(columns)
    id_column = table.find(said.id, "--id") if said.id else patient_column(table, dropped)
    patient = _patients(table, id_column, rows, named)
    outcomes = Outcomes(rows["time"].to_numpy(float), rows["event"].to_numpy(bool))
    leaks = find_leaks(features, outcomes)
    _refuse_leaks(path, {name: why for name, why in leaks.items() if "--keep" not in named.get(name, ())})
    remarks += [f'"{name}" was kept by name, although {why}.' for name, why in leaks.items()]
    if not said.time:
        remarks.append(f'Follow-up is the number of days from "{said.start}" to "{said.end}".')
    if said.event_values:
        remarks.append(f"The event is {quoted(said.event_values)}. Every other code counts as censored.")
    if left_out := len(table.cells) - len(rows):
        remarks.append(f"Rows left out for a missing or negative time, or no event code: {left_out}.")
    if patient.max() + 1 < len(patient):
        remarks.append(f'Rows that share "{id_column}" count as one patient, and stay in one split.')
    return FileCohort(
        features.reset_index(drop=True), outcomes, patient, id_column, dropped, remarks, left_out
    )


def _named_columns(table: Table, said: CohortOptions) -> dict[str, set[str]]:
    """The options that name each column."""
    named: dict[str, set[str]] = {}
    for name in said.recode:
        table.find(name, "--recode")
    for option, names in {
        "the outcome": said.outcome_columns,
        "--id": [said.id] if said.id else [],
        "--drop": said.drop,
        "--keep": said.keep,
        "--category": said.categories,
        "--number": said.numbers,
    }.items():
        for name in names:
            named.setdefault(table.find(name, option), set()).add(option)
    if sum("the outcome" in options for options in named.values()) < len(said.outcome_columns):
        raise InputError(f"{table.path}: the follow-up and the event must be different columns.")
    for name, options in named.items():
        if len(options - {"--keep"}) > 1 or (
            "--keep" in options and options & {"the outcome", "--id", "--drop"}
        ):
            raise InputError(f'{table.path}: column "{name}" cannot be both {" and ".join(sorted(options))}.')
    return named


def _feature(table: Table, name: str, role: set[str], remarks: list[str]) -> pd.Series:
    if "--number" in role:
        return table.numbers(name)
    if "--category" not in role and table.kind(name) == "numbers":
        numbers = table.measurements(name)
        # Two numbers are codes, as for sex: no patient is a tenth of the way from one to the other.
        if numbers.nunique() > 2:
            return numbers
    levels = table.levels(name)
    if (count := levels.nunique()) > LIMITS["levels"]:
        raise InputError(
            f'{table.path}: column "{name}" has {count:,} levels, and the limit is {LIMITS["levels"]}. '
            f"Group them, or use --drop {shlex.quote(name)}."
        )
    spellings = table.text(name)[levels.notna()].nunique()
    if spellings > count:
        remarks.append(f'"{name}" has {spellings} spellings of {count} levels, such as by letter case.')
    return levels.astype("category")


def _patients(table: Table, id_column: str | None, rows: pd.DataFrame, named: dict[str, set[str]]) -> Array:
    if id_column is None:
        return np.arange(len(rows))
    # Not `values`: an identifier may be "NA" or 999.
    ids = table.text(id_column)[rows.index].str.lower()
    if ids.isna().any() and "--id" in named.get(id_column, ()):
        raise InputError(
            f'{table.path}: column "{id_column}" is empty in {at_rows(ids.index[ids.isna()])}. '
            "Give every row its patient."
        )
    ids = ids.where(ids.notna(), ids.index.to_series())
    patient = pd.Series(pd.factorize(ids)[0], rows.index, name=id_column)
    if patient.duplicated().any():
        others = [name for name in table.names if "the outcome" not in named.get(name, ())]
        numbers = {
            name: table.numbers_or_nan(name)[rows.index] for name in others if table.kind(name) == "numbers"
        }
        check_one_row_per_follow_up(table, rows, patient, pd.DataFrame(numbers))
    return patient.to_numpy()


def _refuse_leaks(path: str | PathLike[str], leaks: dict[str, str]) -> None:
    if leaks:
        lines = [f'  "{name}": {why}' for name, why in leaks.items()]
        drop = " ".join(f"--drop {shlex.quote(name)}" for name in leaks)
        raise InputError(
            "\n".join([f"{path}: these columns seem to give the outcome away.", *lines])
            + f"\nLeave them out with {drop}. If one is known when follow-up starts, --keep it."
        )
