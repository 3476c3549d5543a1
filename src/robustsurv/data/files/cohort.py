"""From a user's table to checked features, outcomes and patients, in one step that asks all its questions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from robustsurv.data.files.cells.checks import LIMITS
from robustsurv.data.files.entry import PossibleEntry, durations, since
from robustsurv.data.files.events import event_codes
from robustsurv.data.files.follow_up import as_read, may_compete, read_follow_up
from robustsurv.data.files.leaks import find_competitors, find_leaks
from robustsurv.data.files.levels import capitalised_levels, read_levels, truth_spellings
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.patients import check_rows
from robustsurv.data.files.questions import Answer, merged
from robustsurv.data.files.reader import CohortReader
from robustsurv.data.files.roles import (
    IN_DOUBT,
    PATIENT,
    patient_column,
    settles_patient,
    why_no_feature,
    withdraw_questions,
)
from robustsurv.data.files.source import Source
from robustsurv.data.files.subgroups import as_subgroups, read_groups
from robustsurv.data.text import at_rows
from robustsurv.data.values import mark_as_read
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes

_BY_NAME, NOT_NAMED = "dropped by name", "not named by --only"


@dataclass(frozen=True)
class FileCohort:
    """A table's rows, in its order. Nothing here holds an identifier.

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
        subgroups: Each column of `by` as a category of labels. A number with many values is cut into thirds.
        capitals: For the other categories, and those of `by`, the levels that the file writes with capitals.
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
    subgroups: pd.DataFrame
    capitals: dict[str, dict[str, str]]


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
    - ``encoding`` is that of the file's text. ``sheet`` names a workbook's sheet, or one of the data frames
      in a file of R. ``decimal`` gives the decimal mark, ``missing`` the codes of a missing value, and
      ``real`` the values that only look like such codes. Each of those three holds for all columns, or for
      some, as in ``{"age": 999}``. ``recode`` reads cells as something else, as in
      ``{"crp": {"<0.1": 0.05}}``.

    **A file** may have a million rows, 25,000 columns, 50 million cells and 500 MB unpacked. Its name may end
    in ``.csv`` or ``.tsv`` (also with ``.gz``), ``.parquet``, ``.xlsx``, ``.dta``, ``.sav``, ``.zsav``,
    ``.sas7bdat``, ``.xpt``, ``.rds``, ``.rda`` or ``.RData``. No code in it runs. You need not tidy up:

    - separators, decimal commas, grouped thousands, or a title above the header;
    - padding and letter case, though levels are stored in lower case, and 0 and 1 as ``no`` and ``yes``;
    - missing values written as ``NA``, ``null``, ``.``, ``?`` and the like, or as ``unknown`` among numbers;
    - one unit beside the numbers, as in ``42%``, which is read as 42, also from a workbook;
    - an event written as true or false, as yes or no, or as ``1:DECEASED``.

    You must mend ragged rows, repeated column names, and a workbook's merged cells, errors and formulas
    without values. A date such as 9999-12-31 is refused, so give that of the last contact.

    **A column** is a number if most of its cells are numbers, and it has more than two values or a tolerance.
    Otherwise it is a category, of up to 500 levels. Identifiers, row indexes, free text, dates, constant
    columns and those with fewer than ten filled cells are left out. A column with a name such as
    ``patient_id`` or ``MRN`` is taken for the patient.

    **A leak** raises a question. That is a column which:

    - follows the time of follow-up, alone or in a sum, as age at last contact does beside age at entry;
    - often equals that time or keeps to one side of it, as the time to relapse does if the outcome is death;
    - is the status that belongs to such a time;
    - marks who had the event, by its values or its gaps, as the cause of death does.

    **A dataframe** passes the checks of the same table in a Parquet file. An index is a column if it has a
    name. A categorical is a category even if it holds numbers, and its unused levels do not count. A duration
    is a number of days, and a 32-bit float is the decimal number that it shows. Two columns of one name are
    refused, and so are lists and records.

    **Files of Stata, SPSS, SAS and R** keep their labels and their missing values:

    - A column in which at least half of the different values have labels is a category of those labels, as a
      factor is, and ``numbers`` takes its codes instead. Labels that are themselves numbers, such as 1 = "0",
      are the values, so export such a column with its labels.
    - In a column of numbers, a label such as 999 = "refused" raises a question. "Unknown" and its like are
      missing, as are Stata's ``.a`` to ``.z``, SAS's ``.A`` to ``.Z``, and SPSS's user-missing values.
    - Every option that names a value takes its code or its label. 1 is the event without a question only
      where the labels agree, as with 1 = "Dead".
    - A model learns the codes and the labels. So it reads an export of either, and a file that numbers the
      same labels differently. A model from a CSV reads the labelled file too.
    - SAS's labels come from ``NAME.sas7bcat`` or ``formats.sas7bcat`` beside the file. Without one, the codes
      are read, and a remark says so.
    - Dates are known by their formats. R's ``Surv`` or matrix column ``y`` gives ``y.time`` and ``y.status``,
      or ``y.1`` and ``y.2``. List columns are left out, and at most 5 million cells may be text.
    - A damaged file is refused where that shows, as with most cuts of an ``.xpt``. Some damage loses rows
      and leaves no trace, so check the number of patients.

    **With delayed entry**, a column that holds the time since entry is left out, and a remark names the rows
    in which it disagrees. A row that ends at its entry stays, with a follow-up of 0. One that ends earlier,
    or has no entry, needs ``drop_incomplete``. Without ``entry``, a column raises a question if it is hardly
    ever above the time, and either has a name such as ``tstart`` or keeps below the time far more often than
    chance explains. No date but ``start`` is examined.

    In ``where``, several values of one column are alternatives, and conditions on several columns must all
    hold.

    Args:
        path: A file of CSV or TSV (also gzipped), Parquet, xlsx, Stata, SPSS, SAS or R, or any dataframe that
            narwhals reads, such as one of pandas, polars or Arrow. A dataframe's rows are numbered by
            position, from 0. It is never changed.
        by: Columns that make the ``subgroups``. One whose numbers may be codes raises a question.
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
        return _read_cohort(CohortReader(source, CohortOptions.checked(options, "read_cohort")), by)


def _read_cohort(reader: CohortReader, by: Sequence[str]) -> FileCohort:
    options, worded = reader.options, reader.source.worded
    rows = read_follow_up(reader)
    invalid = f"a missing or negative time, {'no valid entry, ' * bool(options.entry)}or no event code"
    reader.leave_out(reader.cells.index.difference(rows.index), invalid)
    free = [name for name in reader.names if reader.named.get(name, set()) <= {"--only"}]
    id_column = reader.find(options.id, "--id") if options.id else patient_column(reader, free)
    features, dropped = _features(reader, id_column, rows)
    groups = read_groups(reader, by, features, id_column, fitted=False)
    checked = check_rows(reader, rows, features, dropped, id_column)
    rows, features, groups = rows[checked.kept], features[checked.kept], groups[checked.kept]
    rivals = _check_leaks(reader, features, dropped, rows, checked.entry)
    reader.stop_if_in_doubt()

    if not options.time:
        reader.remarks.append(f'Follow-up is the number of days from "{options.start}" to "{options.end}".')
    if checked.patient.duplicated().any():
        reader.remarks.append(f'Rows that share "{id_column}" count as one patient, and stay in one split.')
    as_typed = {
        name: groups[name].cat.rename_categories(own) for name, own in _spellings(reader, groups).items()
    }
    subgroups = pd.DataFrame(
        {name: as_subgroups(as_typed.get(name, groups[name])) for name in groups}, rows.index
    )
    return FileCohort(
        features=mark_as_read(features.reset_index(drop=True), reader.readings_for(features)),
        outcomes=as_read(rows),
        patient=pd.factorize(checked.patient)[0],
        id_column=id_column,
        dropped={name: worded(reason) for name, reason in dropped.items()},
        remarks=list(map(worded, reader.remarks)),
        rows_left_out=reader.rows_left_out + int((~checked.kept).sum()),
        row_numbers=rows.index.to_numpy(),
        outcome_columns=reader.outcome_columns,
        spellings=_spellings(reader, features),
        cautions=[*checked.cautions, *censoring_cautions(reader, rivals)],
        subgroups=subgroups.reset_index(drop=True),
        capitals=_spellings(reader, groups, capitalised_levels)
        | _spellings(reader, features, capitalised_levels),
    )


def _spellings(
    reader: CohortReader,
    table: pd.DataFrame,
    find: Callable[[pd.Series, pd.Series], dict[str, str]] = truth_spellings,
) -> dict[str, dict[str, str]]:
    categories = table.select_dtypes("category")
    return {name: own for name in categories if (own := find(reader.text(name), table[name]))}


def censoring_cautions(reader: CohortReader, competitors: dict[str, int]) -> list[str]:
    """About what `find_competitors` gave."""
    return [
        f'{count:,} of the censored rows have "{name}". If that prevents the event, as a death does, the '
        f"observed risks here are too high: give {reader.source.as_options({'competing_event': name})}."
        for name, count in competitors.items()
    ]


def _features(
    reader: CohortReader, id_column: str | None, rows: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The features, and why each other column is none."""
    columns, dropped, known = {}, {}, bool(reader.options.id) or settles_patient(reader, id_column)
    entry = reader.outcome_columns.get("entry")
    lengths = durations(reader.rough_numbers(reader.beside_outcome), rows["time"]) if entry else {}
    for name in reader.beside_outcome:
        role = reader.named.get(name, set())
        if role & {"--id", "--drop"}:
            dropped[name] = PATIENT if "--id" in role else _BY_NAME
        elif reader.options.only and not role:
            dropped[name] = NOT_NAMED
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


def _feature(reader: CohortReader, name: str, role: set[str]) -> pd.Series:
    if "--number" in role:
        return read_numbers(reader, name)
    if "--category" not in role and reader.values(name).kind == "numbers":
        numbers = read_numbers(reader, name, feature=True)
        # Two numbers are codes, as for sex: no patient is a tenth of the way from one to the other.
        if numbers.nunique() > 2 or any(question.column == name for question in reader.questions):
            return numbers
    levels = read_levels(reader, name)
    if (count := levels.nunique()) > LIMITS["levels"]:
        seen = f"has {count:,} levels, and the limit is {LIMITS['levels']}. Group them in the file."
        reader.ask(name, seen, {"it is not needed": {"drop": [name]}})
    return levels


def _check_leaks(
    reader: CohortReader,
    features: pd.DataFrame,
    dropped: dict[str, str],
    rows: pd.DataFrame,
    entry: PossibleEntry | None,
) -> dict[str, int]:
    """Ask about the leaks, as they will be if a likely `entry` is one. Gives what `find_competitors` does."""
    # A time that was left out still shows which status column goes with it.
    left_out = reader.rough_numbers(name for name in dropped if dropped[name] in (_BY_NAME, NOT_NAMED))
    # An answer can make an input of a doubtful column, and should not lead to one more question.
    labels = {each.column for each in reader.questions if any("id" in how for how in each.choices.values())}
    doubtful = [name for name in dropped if dropped[name] == IN_DOUBT and name not in labels]
    levels = {each.name: each.series(each.levels()) for each in map(reader.values, doubtful)}
    suspects = features.join(
        [left_out, pd.DataFrame(levels | dict(reader.rough_numbers(doubtful)), rows.index)]
    )
    if entry and entry.likely:
        rows = rows.assign(entry=entry.values, time=since(entry.values, rows["time"]))
        rows = rows[rows["time"] >= 0]
        suspects = suspects.loc[rows.index]
    outcomes = as_read(rows)
    leaks = find_leaks(suspects, outcomes, rows["entry"].to_numpy() if "entry" in rows else None)
    settled = [entry.name, *entry.durations] if entry else []
    for name in [*settled, reader.outcome_columns.get("entry", "")]:
        leaks.pop(name, None)
    is_stated = reader.options.competing or reader.options.censor_values
    rivals = {} if is_stated else find_competitors(suspects[list(leaks)], outcomes)
    rivals = {name: count for name, count in rivals.items() if may_compete(reader, name)}
    _ask_about_leaks(reader, {name: why for name, why in leaks.items() if name not in left_out}, rivals)
    return rivals


def _ask_about_leaks(reader: CohortReader, leaks: dict[str, str], rivals: dict[str, int]) -> None:
    for name, why in leaks.items():
        if reader.is_named(name, "--keep"):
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
