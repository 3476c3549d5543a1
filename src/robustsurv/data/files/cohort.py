"""From a user's file to checked features, outcomes and patients, in one step that asks all its questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.entry import Entry, ask_about_entry, durations, since
from robustsurv.data.files.event_kinds import ask_about_event_kinds, keep_rows_where
from robustsurv.data.files.events import event_codes
from robustsurv.data.files.follow_up import as_read, check_one_row_per_follow_up, may_compete, read_follow_up
from robustsurv.data.files.kinds import kind_of
from robustsurv.data.files.leaks import find_competitors, find_leaks
from robustsurv.data.files.levels import read_levels, truth_spellings
from robustsurv.data.files.limits import LIMITS
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.questions import Answer, merged
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.reading import mark_as_read
from robustsurv.data.files.roles import (
    IDENTIFIER,
    IN_DOUBT,
    ROW_INDEX,
    patient_column,
    settles_patient,
    why_no_feature,
    withdraw_questions,
)
from robustsurv.data.files.rows import repeated_rows
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import ask_if_codes
from robustsurv.data.files.text import at_rows
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes, names_entry

_OUTCOME = "the outcome"
_PATIENT = "the patient's identifier"
_BY_NAME, _NOT_NAMED = "dropped by name", "not named by --only"
_NUMBERING = (ROW_INDEX, IDENTIFIER, _PATIENT)


@dataclass(frozen=True)
class FileCohort:
    """A file's rows, in its order. Nothing here holds an identifier.

    Attributes:
        features: Floats and categories, with NaN where a value is missing. A model that is fitted on them
            learns how they were read, and reads new rows in the same way.
        outcomes: With `competing_values`, the event is cause 1, and all that competes is cause 2.
        patient: Rows of one patient share a number.
        id_column: The column that `patient` came from.
        dropped: Each column that is no feature, with the reason.
        remarks: Sentences on whatever else was decided.
        rows_left_out: By `drop_incomplete`, `skip_rows`, `where` or `repeats`.
        row_numbers: Each row's number in the file, or its position in the dataframe.
        outcome_columns: By role (`time`, `event`, `start`, `end`, `entry`), as the file spells them.
        spellings: For each category of yes and no, how the file writes those levels.
        cautions: Sentences on what may make the results wrong.
    """

    features: pd.DataFrame
    outcomes: Outcomes
    patient: Array
    id_column: str | None
    dropped: dict[str, str]
    remarks: list[str]
    rows_left_out: int
    row_numbers: Array
    outcome_columns: dict[str, str]
    spellings: dict[str, dict[str, str]]
    cautions: list[str]


def read_cohort(path: Any, *, by: Sequence[str] = (), **options: Any) -> FileCohort:
    """Read a cohort from a file or a dataframe, with the checks and the decisions of ``robustsurv assess``.

    The options are the command's, as keywords. Columns are named as in the file's header.

    - ``event`` names the column of the event, and is required. Follow-up is either the column ``time``, or
      the days between the date columns ``start`` and ``end``, perhaps with a ``date_format``.
    - ``entry`` names the value of ``time`` at which follow-up began, such as the age at entry. The outcomes'
      times then count from there, and the column stays a feature.
    - ``where`` keeps only some rows, as in ``{"etype": 2}``.
    - ``event_values``, ``competing_values`` and ``censor_values`` list the codes of each kind.
      ``competing_event`` names a yes-or-no column of a competing event.
    - ``id`` names the patient's column. ``drop`` lists columns to leave out, ``keep`` doubtful ones to use,
      and ``only`` the only features. ``categories`` and ``numbers`` set columns' types.
    - ``drop_incomplete=True`` leaves out the rows without a valid outcome. ``repeats`` is ``"keep"`` or
      ``"drop"``, for rows that repeat an earlier one. ``skip_rows`` and ``keep_rows`` list row numbers.
    - ``encoding`` is a text file's, and ``sheet`` a workbook's. ``decimal`` gives the decimal mark,
      ``missing`` the codes of a missing value, and ``real`` the values that only look like such codes. Each
      of those three holds for all columns, or for some, as in ``{"age": 999}``. ``recode`` reads cells as
      something else, as in ``{"crp": {"<0.1": 0.05}}``.

    Args:
        path: A CSV, TSV, Parquet or xlsx file, or any dataframe that narwhals reads, such as one of pandas,
            polars or Arrow. A dataframe's rows are numbered by position, from 0. It is never changed.
        by: Columns that will make subgroups. One whose numbers may be codes raises a question.
        options: As listed above.

    Returns:
        A `FileCohort`, whose ``features``, ``outcomes`` and ``patient`` go to a model's ``fit``.

    Raises:
        DoubtError: Where the file can be read in two ways. It lists each doubt, and what settles it.

    Example:
        >>> from robustsurv import read_cohort
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> table.to_csv("cohort.csv", index=False)
        >>> read = read_cohort("cohort.csv", time="years", event="died", drop=["x3"])
        >>> list(read.features)
        ['x0', 'x1', 'x2', 'arm']
        >>> model = Cox().fit(read.features, read.outcomes, groups=read.patient)
    """
    source = Source.of(path)
    with source.wording_errors():
        return _read_cohort(source, CohortOptions.checked(options, "read_cohort"), column_list(by))


def column_list(names: Any) -> list[str]:
    """One column or several, as text."""
    return [str(name) for name in (names if pd.api.types.is_list_like(names) else [names])]


def _read_cohort(source: Source, said: CohortOptions, by: Sequence[str]) -> FileCohort:
    reader = Reader(source, said.outcome_columns, said)
    named = named_columns(reader, said)
    keep_rows_where(reader, said.where)
    rows = read_follow_up(reader, said)
    invalid = f"a missing or negative time, {'no valid entry, ' * bool(said.entry)}or no event code"
    reader.leave_out(reader.cells.index.difference(rows.index), invalid)
    free = [name for name in reader.names if named.get(name, set()) <= {"--only"}]
    id_column = reader.find(said.id, "--id") if said.id else patient_column(reader, free)
    spelt = {role: reader.find(name, _OUTCOME) for role, name in said.outcome_roles.items()}
    features, dropped = _features(reader, said, named, id_column, spelt.get("entry"), rows)
    patient = number_patients(reader, id_column, rows, named)
    copies = find_copies(reader, said, features, rows, dropped)
    rows, features = rows[~copies], features[~copies]
    outcomes = as_read(rows)
    groups = [name for name in (reader.find(each, "--by") for each in by) if name not in spelt.values()]
    for name, numbers in _rough_numbers(reader, [name for name in groups if name != id_column]).items():
        ask_if_codes(reader, said, numbers, is_input=name in features)
    cautions = ask_about_event_kinds(reader, named, features, rows["time"], patient[~copies])
    unused = unused_numbers(reader, dropped, rows)
    entry, from_zero = ask_about_entry(reader, said, named, features, unused, rows["time"])
    rivals = _check_leaks(reader, said, named, features, dropped, rows, entry)
    reader.stop_if_in_doubt()
    if not said.time:
        reader.remarks.append(f'Follow-up is the number of days from "{said.start}" to "{said.end}".')
    if patient[~copies].duplicated().any():
        reader.remarks.append(f'Rows that share "{id_column}" count as one patient, and stay in one split.')
    categories = features.select_dtypes("category")
    spellings = {
        name: own for name in categories if (own := truth_spellings(reader.text(name), features[name]))
    }
    features = mark_as_read(features.reset_index(drop=True), {n: reader.readings[n] for n in features})
    left_out = reader.rows_left_out + int(copies.sum())
    numbered = pd.factorize(patient[~copies])[0]
    return FileCohort(
        features,
        outcomes,
        numbered,
        id_column,
        dropped,
        list(map(source.worded, reader.remarks)),
        left_out,
        rows.index.to_numpy(),
        spelt,
        spellings,
        [*cautions, *from_zero, *censoring_cautions(reader, rivals)],
    )


def censoring_cautions(reader: Reader, competitors: dict[str, int]) -> list[str]:
    """About what `find_competitors` gave."""
    return [
        f'{count:,} of the censored rows have "{name}". If that prevents the event, as a death does, the '
        f"observed risks here are too high: give {reader.source.as_options({'competing_event': name})}."
        for name, count in competitors.items()
    ]


def named_columns(reader: Reader, said: CohortOptions) -> dict[str, set[str]]:
    """The options that name each column."""
    named: dict[str, set[str]] = {}
    for option, names in {
        _OUTCOME: said.outcome_columns,
        "--id": [said.id] if said.id else [],
        "--drop": said.drop,
        "--keep": said.keep,
        "--category": said.categories,
        "--number": said.numbers,
        "--only": said.only,
    }.items():
        for name in names:
            named.setdefault(reader.find(name, option), set()).add(option)
    if sum(_OUTCOME in options for options in named.values()) < len(said.outcome_columns):
        raise InputError(f"{reader.source}: the follow-up and each event must be different columns.")
    for name, options in named.items():
        roles = options - {"--only"} if "--drop" in options else options
        # A column that was given a type can still turn out to be a leak, and be dropped.
        roles = roles - {"--category", "--number"} if "--drop" in options else roles
        if {"--category", "--number"} <= roles or (len(roles) > 1 and roles & {_OUTCOME, "--id", "--drop"}):
            raise InputError(
                f'{reader.source}: column "{name}" cannot be both {" and ".join(sorted(roles))}.'
            )
    return named


def _features(
    reader: Reader,
    said: CohortOptions,
    named: dict[str, set[str]],
    id_column: str | None,
    entry: str | None,
    rows: pd.DataFrame,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The features, and why each other column is none."""
    columns, dropped, known = {}, {}, bool(said.id) or settles_patient(reader, id_column)
    others = [name for name in reader.names if _OUTCOME not in named.get(name, ())]
    lengths = durations(_rough_numbers(reader, others), rows["time"]) if entry else {}
    for name in others:
        role = named.get(name, set())
        if role & {"--id", "--drop"}:
            dropped[name] = _PATIENT if "--id" in role else _BY_NAME
        elif said.only and not role:
            dropped[name] = _NOT_NAMED
        elif name == entry and "--category" not in role and rows["entry"].nunique() > 1:
            columns[name] = rows["entry"]
        elif name in lengths and "--keep" not in role:
            dropped[name] = "the time since entry, which is the outcome"
        elif role <= {"--only"} and (reason := why_no_feature(reader, name, id_column, known)):
            dropped[name] = reason
        else:
            columns[name] = _feature(reader, name, role)
    reader.remarks += [
        f'"{name}" gives the same follow-up, except in {at_rows(wrong)}, where the difference is used.'
        for name, wrong in lengths.items()
        if len(wrong)
    ]
    if not columns:
        reader.stop_if_in_doubt()
        why = "; ".join(f'"{name}": {reason}' for name, reason in list(dropped.items())[:10])
        raise InputError(f"{reader.source}: no column is left to predict from{f' ({why})' if why else ''}.")
    return pd.DataFrame(columns), dropped


def _feature(reader: Reader, name: str, role: set[str]) -> pd.Series:
    if "--number" in role:
        return read_numbers(reader, name)
    if "--category" not in role and kind_of(reader.values(name)) == "numbers":
        numbers = read_numbers(reader, name, feature=True)
        # Two numbers are codes, as for sex: no patient is a tenth of the way from one to the other.
        if numbers.nunique() > 2 or any(question.column == name for question in reader.questions):
            return numbers
    levels = read_levels(reader, name)
    if (count := levels.nunique()) > LIMITS["levels"]:
        seen = f"has {count:,} levels, and the limit is {LIMITS['levels']}. Group them in the file."
        reader.ask(name, seen, {"it is not needed": {"drop": [name]}})
    return levels


def number_patients(
    reader: Reader, id_column: str | None, rows: pd.DataFrame, named: dict[str, set[str]]
) -> pd.Series:
    """A number for each row's patient."""
    if id_column is None:
        return pd.Series(np.arange(len(rows)), rows.index)
    # As typed: an identifier may be "NA" or 999.
    ids, values = reader.text(id_column).str.lower(), reader.values(id_column)
    if ids.isna().any() and "--id" in named.get(id_column, ()):
        raise InputError(
            f'{reader.source}: column "{id_column}" is empty in {at_rows(ids.index[ids.isna()])}. '
            "Give every row its patient."
        )
    if "--id" not in named.get(id_column, ()) and values.counts[values.gaps].max() > 1:
        ids = ids.mask(values.series(values.gaps))
    ids = ids.where(ids.notna(), ids.index.to_series())
    patient = pd.Series(pd.factorize(ids)[0], rows.index, name=id_column)
    if patient.duplicated().any():
        numbers = _rough_numbers(
            reader, [name for name in reader.names if _OUTCOME not in named.get(name, ())]
        )
        check_one_row_per_follow_up(reader, rows, patient, numbers)
    return patient


def _rough_numbers(reader: Reader, names: list[str]) -> pd.DataFrame:
    """Those of the columns that hold numbers, read without a question, since they are no features."""
    columns = (values for values in map(reader.values, names) if kind_of(values) == "numbers")
    numbers = {each.name: each.series(each.under(each.settled_mark() or ".")) for each in columns}
    return pd.DataFrame(numbers, reader.cells.index)


def unused_numbers(reader: Reader, dropped: dict[str, str], rows: pd.DataFrame) -> pd.DataFrame:
    """Sorted by time, a row's number stays below it, as an entry does. So only a name speaks for such."""
    names = [name for name, why in dropped.items() if why not in _NUMBERING or names_entry(name)]
    return _rough_numbers(reader, names).loc[rows.index]


def _check_leaks(
    reader: Reader,
    said: CohortOptions,
    named: dict[str, set[str]],
    features: pd.DataFrame,
    dropped: dict[str, str],
    rows: pd.DataFrame,
    entry: Entry | None,
) -> dict[str, int]:
    """Ask about the leaks, as they will be if a likely `entry` is one. Gives what `find_competitors` does."""
    # A time that was left out still shows which status column goes with it.
    left_out = _rough_numbers(reader, [name for name in dropped if dropped[name] in (_BY_NAME, _NOT_NAMED)])
    # An answer can make an input of a doubtful column, and should not lead to one more question.
    labels = {each.column for each in reader.questions if any("id" in how for how in each.choices.values())}
    doubtful = [name for name in dropped if dropped[name] == IN_DOUBT and name not in labels]
    levels = {each.name: each.series(each.levels()) for each in map(reader.values, doubtful)}
    suspects = features.join(
        [left_out, pd.DataFrame(levels | dict(_rough_numbers(reader, doubtful)), rows.index)]
    )
    if entry and entry.likely:
        rows = rows.assign(entry=entry.values, time=since(entry.values, rows["time"]))
        rows = rows[rows["time"] >= 0]
        suspects = suspects.loc[rows.index]
    outcomes = as_read(rows)
    leaks = find_leaks(suspects, outcomes, rows["entry"].to_numpy() if "entry" in rows else None)
    settled = [entry.name, *entry.durations] if entry else []
    for name in [*settled, *([reader.find(said.entry, "--entry")] if said.entry else [])]:
        leaks.pop(name, None)
    rivals = {} if said.competing or said.censor_values else find_competitors(suspects[list(leaks)], outcomes)
    rivals = {name: count for name, count in rivals.items() if may_compete(reader, name)}
    _ask_about_leaks(
        reader, {name: why for name, why in leaks.items() if name not in left_out}, named, rivals
    )
    return rivals


def _ask_about_leaks(
    reader: Reader, leaks: dict[str, str], named: dict[str, set[str]], rivals: dict[str, int]
) -> None:
    for name, why in leaks.items():
        if "--keep" in named.get(name, ()):
            reader.remarks.append(f'"{name}" was kept by name, although {why}.')
        else:
            kept, cells = withdraw_questions(reader, name)
            choices: dict[str, Answer] = {
                "it is known only later": {"drop": [name]},
                f"it is known at the start{kept}": merged([{"keep": [name]}, cells]),
            }
            seen = f"seems to give the outcome away: {why}."
            if name in rivals:
                seen += f" {rivals[name]:,} of the censored rows have it."
                competes: dict[str, Any] = {"competing_event": name}
                if event_codes(reader, name).isna().any():
                    competes["drop_incomplete"] = True
                choices = {"it prevents the event, as a death does": competes} | choices
            reader.ask(name, seen, choices)


def find_copies(
    reader: Reader, said: CohortOptions, features: pd.DataFrame, rows: pd.DataFrame, dropped: dict[str, str]
) -> pd.Series:
    """The rows to leave out because they repeat an earlier one in all but a number of their own."""
    others = {name: reader.text(name) for name in dropped}
    own = [name for name, cells in others.items() if dropped[name] in _NUMBERING and cells.is_unique]
    compared = [features, rows, *(cells for name, cells in others.items() if name not in own)]
    identified = any(dropped[name] != ROW_INDEX for name in own)
    copies, doubtful = repeated_rows(pd.concat(compared, axis=1, ignore_index=True), rows["time"], identified)
    if said.repeats == "keep" or not (doubtful or said.repeats):
        return copies & False
    seen = f"{copies.sum():,} of {len(copies):,} rows repeat an earlier one"
    seen += f" ({at_rows(rows.index[copies])})."
    if said.repeats is None:
        choices = {
            "they were entered twice": {"repeats": "drop"},
            "they are other patients": {"repeats": "keep"},
        }
        reader.ask(None, seen, choices)
    elif copies.any():
        reader.remarks.append(f"{seen} They are left out.")
    return copies
