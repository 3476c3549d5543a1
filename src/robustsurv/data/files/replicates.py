"""A table of second readings, read as the first ones were, and paired with them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.columns import numbers
from robustsurv.data.files.new_patients import model_columns, names_a_patient
from robustsurv.data.files.options import ReadingOptions, split_sheet
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.source import Source, read_cells
from robustsurv.data.schema import OTHER_LEVEL, Schema
from robustsurv.data.text import MISSING, at_rows, canonical_level, find_column, matches, quoted
from robustsurv.data.values import PLAIN, Values
from robustsurv.errors import InputError
from robustsurv.wording import counted, listed

# Second readings that are mostly so many times the first, or so many times smaller, are in another unit.
_OTHER_UNIT = 2
# Where more of a column is implausible, the patients differ from the model's, and those values are no slips.
_SLIPS = 0.1
# Rows are in another order if no number's readings have this rank correlation, in at least so many pairs.
_UNRELATED, _ENOUGH_PAIRS = 0.25, 30
_BY_POSITION = "by position"


class NoInputReplicatedError(InputError):
    """The second readings are all of columns that the model does not take."""


@dataclass(frozen=True)
class Replicates:
    """Two readings of some inputs, under the model's names and with its levels.

    Attributes:
        source: Where the second readings came from.
        first, second: The pairs, one for each patient. They are indexed as the table's rows are, unless both
            came from the `source`.
        aligned: The second readings of the table's rows, with its index, and blank where there is none. None
            for a precision study, which has two rows for each patient of its own.
        remarks: Sentences on how the rows were matched, and on what was not used. They name no patient.
    """

    source: Source
    first: pd.DataFrame
    second: pd.DataFrame
    aligned: pd.DataFrame | None
    remarks: list[str]


def read_replicates(
    path: Any,
    table: Source,
    features: pd.DataFrame,
    schema: Schema,
    options: ReadingOptions,
    id_column: str | None = None,
) -> Replicates:
    """Second readings of the patients of a `table`, or a precision study.

    Args:
        path: A file, ``FILE.xlsx:SHEET``, ``FILE.RData:NAME`` or any dataframe.
        features: The rows of the `table` that are used, by their row numbers or positions in it.
        options: Those with which the table was read. All that are about cells hold for both.
        id_column: The table's column that names the patient, if one is known.
    """
    path, sheet = split_sheet(path) if isinstance(path, str) else (path, None)
    try:
        source = Source.of(path, table.keywords)
    except InputError as error:
        raise InputError(f"--replicates: {error}") from None
    source.role = "replicates"
    own = read_cells(table, schema.columns if schema.named else (), options).labelled()
    try:
        cells = read_cells(
            source, schema.columns, ReadingOptions(encoding=options.encoding, sheet=sheet)
        ).labelled()
    except InputError as error:
        message = str(error).replace("with --sheet", f"one by naming it as {source}:SHEET")
        raise InputError(message.replace("--sheet: ", "")) from None
    match = _Match.of(source, cells, table, own, schema.columns, id_column)
    options = _for_its_columns(options, cells.columns, own.columns).model_copy(update={"sheet": sheet})
    reader, remarks = _reader(source, schema, options, match)
    readings = _readings(reader, schema, features, match.column, remarks)
    first, second, aligned = _Pairing(source, table, match, remarks).pairs(
        features[readings.columns], readings
    )
    paired = _paired_columns(source, first, second, remarks)
    first, second, aligned = first[paired], second[paired], None if aligned is None else aligned[paired]
    _check_units(source, first, second, schema)
    if (first.astype(object).eq(second.astype(object)) | first.isna() | second.isna()).all(axis=None):
        remarks.append(f"In {source.name}, every second reading equals the first, so they show no error.")
    if match.by == _BY_POSITION:
        _check_order(source, first, second, schema)
    first, second = (_without_slips(each, schema, remarks, at) for each, at in ((first, 0), (second, 1)))
    return Replicates(source, first, second, aligned, remarks)


@dataclass(frozen=True)
class _Match:
    """What tells whose each row is.

    Attributes:
        column: That of the replicates, if it is one.
        theirs, ours: Each row's patient in the replicates and in the table, where that is known.
        by: In words.
    """

    column: str | None
    theirs: pd.Series | None
    ours: pd.Series | None
    by: str

    @classmethod
    def of(
        cls,
        source: Source,
        cells: pd.DataFrame,
        table: Source,
        own: pd.DataFrame,
        inputs: Collection[str],
        id_column: str | None,
    ) -> "_Match":
        given = matches(id_column, cells.columns) if id_column else []
        plain = [name for name in cells if names_a_patient(name) and not matches(name, inputs)]
        # A "site_id" names no patient, and a "sample_id" is another for each reading.
        keys = {name: _keys(cells[name]) for name in (*given, *plain)}
        plain = [name for name in plain if 3 * keys[name].nunique() >= keys[name].count() > 0]
        shared = {
            name: _keys(own[find_column(name, own.columns, str(table))])
            for name in given or plain
            if matches(name, own.columns)
        }
        if shared:
            name = max(shared, key=lambda name: keys[name][keys[name].isin(shared[name].dropna())].nunique())
            return cls(name, keys[name], shared[name], f'by "{name}"')
        if source.index is not None and table.index is not None and _are_labels(source.index, table.index):
            theirs, ours = (
                _keys(pd.Series(each.index.to_flat_index(), rows.index))  # type: ignore[union-attr]
                for each, rows in ((source, cells), (table, own))
            )
            return cls(None, theirs, ours, "by the index")
        if given or plain:
            name = min(given or plain, key=lambda name: keys[name].nunique())
            if len(cells) != len(own) or keys[name].dropna().duplicated().any():
                return cls(name, keys[name], None, f'by "{name}"')
        ours = pd.Series(np.arange(len(own)), own.index)
        if source.index is not None and len(source.index) == len(own):  # a dataframe, whose empty rows count
            return cls(None, cells.index.to_series(), ours, _BY_POSITION)
        theirs = pd.Series(np.arange(len(cells)), cells.index)
        return cls(None, theirs if len(cells) == len(own) else None, ours, _BY_POSITION)

    def knows(self, row: int) -> bool:
        """Whether a row of the replicates names one of the table's patients."""
        if self.theirs is None or self.ours is None or self.by == _BY_POSITION:
            return False
        return bool(self.ours.eq(self.theirs[row]).any())


def _keys(cells: pd.Series) -> pd.Series:
    """Identifiers as they are compared. A spreadsheet drops the zeros in front of a number."""
    values = Values(cells, PLAIN)
    typed = (canonical_level(cell) for cell in values.typed)
    keys = [None if key in MISSING else (key.lstrip("0") or "0") if key.isdigit() else key for key in typed]
    return values.series(np.array(keys, dtype=object))


def _are_labels(theirs: pd.Index, ours: pd.Index) -> bool:
    """Whether two indexes name rows alike. One that only counts its rows may have been reset."""
    if theirs.name is None and theirs.equals(pd.RangeIndex(len(theirs))):
        return len(theirs) == len(ours) and not theirs.equals(ours) and bool(theirs.isin(ours).all())
    return bool(theirs.isin(ours).any())


def _for_its_columns(
    options: ReadingOptions, names: Collection[str], others: Collection[str]
) -> ReadingOptions:
    """The table's options, less those about its rows, and about those of its `others` that `names` lack."""

    def applies(entry: str) -> bool:
        named = [entry[:at] for at, letter in enumerate(entry) if letter == "="]
        return any(matches(name, names) for name in named) or not any(matches(n, others) for n in named)

    codes: dict[str, Any] = {
        key: list(filter(applies, getattr(options, key))) for key in ("decimal", "missing", "real")
    }
    return ReadingOptions(
        encoding=options.encoding,
        recode={name: changes for name, changes in options.recode.items() if matches(name, names)},
        **codes,
    )


def _reader(
    source: Source, schema: Schema, options: ReadingOptions, match: _Match
) -> tuple[Reader, list[str]]:
    """--skip-row counts the table's rows. So here an odd row is kept if it has a patient, and else named."""
    reader = Reader(source, schema.columns, options, schema)
    if kept := [row for row in _doubted_rows(reader) if match.knows(row)]:
        options = options.model_copy(update={"keep_rows": kept})
        reader = Reader(source, schema.columns, options, schema)
    left_out = pd.Index(_doubted_rows(reader), name=reader.cells.index.name)
    reader.questions = [question for question in reader.questions if question.column]
    remark = f"{source.name}: left out as units, a header or a summary: {at_rows(left_out)}."
    return reader, [remark] * bool(len(left_out))


def _doubted_rows(reader: Reader) -> list[int]:
    return [row for question in reader.questions for row in question.likeliest.get("skip_rows", ())]


def _readings(
    reader: Reader, schema: Schema, features: pd.DataFrame, id_column: str | None, remarks: list[str]
) -> pd.DataFrame:
    """The model's columns that the replicates have."""
    source = reader.source
    sources = {name: reader.find(name, "the model") for name in schema.columns if matches(name, reader.names)}
    sources = {name: own for name, own in sources.items() if reader.values(own).filled.any()}
    if not sources:
        raise NoInputReplicatedError(
            f"{source}: no column holds second readings of an input. It has {quoted(reader.names)}, and the "
            f"inputs are {quoted(schema.columns, 30)}. Name each column as its first reading is named."
        )
    readings = model_columns(reader, schema, sources, ask_about_codes=True)
    reader.stop_if_in_doubt()
    for name in (name for name in sources if OTHER_LEVEL not in schema.levels.get(name, [OTHER_LEVEL])):
        known = {*schema.levels[name], *features[name].dropna()}
        if (new := readings[name].notna() & ~readings[name].isin(known)).any():
            raise InputError(
                f'{source}: column "{sources[name]}" has {quoted(readings[name][new].unique())} in '
                f"{at_rows(readings.index[new])}, and its levels are {quoted(schema.levels[name])}. Spell "
                "them so, or see --recode and --missing."
            )
    if ignored := [name for name in reader.names if name not in (*sources.values(), id_column)]:
        remarks.append(f"{source.name}: ignored, as empty or no input: {quoted(ignored, 30)}.")
    return readings


@dataclass(frozen=True)
class _Pairing:
    """Pairs rows by a `match`, and adds to the `remarks` whatever it leaves out."""

    source: Source
    table: Source
    match: _Match
    remarks: list[str]

    def pairs(
        self, features: pd.DataFrame, readings: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
        """The `first`, `second` and `aligned` of `Replicates`."""
        if self.match.theirs is None:
            raise self._unmatched(len(readings))
        theirs, ours = self.match.theirs[readings.index], self.match.ours
        if ours is not None and theirs.duplicated().any() and np.array_equal(theirs, ours):
            # The table has several rows for a patient, and so have the replicates, in the same order.
            theirs, ours = (pd.Series(np.arange(len(each)), each.index) for each in (theirs, ours))
        self._leave_out(theirs.isna(), "naming no patient")
        theirs = theirs.dropna()
        readings = readings.loc[theirs.index]
        copies = pd.concat([theirs, readings], axis=1, ignore_index=True).duplicated()
        sizes = theirs.value_counts()
        if (again := theirs.duplicated() & ~copies).any():
            if sizes.max() > 2 or 2 * (sizes == 2).sum() <= len(sizes):
                rows = theirs.index[theirs == theirs[again].iloc[0]]
                raise InputError(
                    f"{self.source}: {(sizes > 1).sum():,} of {len(sizes):,} patients have several rows, "
                    f"{self.match.by}, such as {at_rows(rows)}. Keep one second reading of each patient. "
                    "Or, for a precision study of its own, give two rows for every patient."
                )
            return *self._of_a_study(readings, theirs), None
        self._leave_out(copies, "repeating an earlier row")
        if ours is None:
            raise self._unmatched(len(readings))
        return self._of_the_table(features, readings[~copies], ours, theirs[~copies])

    def _of_a_study(self, readings: pd.DataFrame, patient: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
        self._leave_out(~patient.duplicated(keep=False), "being their patient's only row")
        later = patient[patient.duplicated()]
        earlier = patient[~patient.duplicated()]
        first = readings.loc[earlier.index[pd.Index(earlier).get_indexer(later)]]
        self.remarks.append(
            f"{self.source.name} has two rows for each of {counted(len(later), 'patient')}, "
            f"{self.match.by}, so it is taken as a precision study of its own. The upper row is the first "
            "reading."
        )
        return first.reset_index(drop=True), readings.loc[later.index].reset_index(drop=True)

    def _of_the_table(
        self, features: pd.DataFrame, readings: pd.DataFrame, ours: pd.Series, theirs: pd.Series
    ) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
        used = ours[features.index]
        if not (found := used.isin(theirs)).any():
            raise InputError(
                f"{self.source}: {self.match.by}, none of its patients is among those of {self.table}. It "
                f"has {quoted(theirs, 3)}, and they are {quoted(used.dropna(), 3)}. Name them alike, or "
                "see --id."
            )
        self._leave_out(~theirs.isin(ours), f"naming a patient who is not in {self.table.name}")
        self._leave_out(theirs.isin(ours) & ~theirs.isin(used), "naming a patient whose own row is left out")
        first, patient = features[found], used[found]
        copies = pd.concat([patient, first], axis=1, ignore_index=True).duplicated()
        if (again := patient.duplicated() & ~copies).any():
            raise InputError(
                f"{self.table}: {at_rows(patient.index[patient == patient[again].iloc[0]])} are of one "
                f"patient, {self.match.by}, and differ. So it is unclear which of them {self.source} reads "
                "again. Give both tables a column that names each row, with --id, or the same rows in the "
                "same order."
            )
        second = readings.loc[theirs.index[pd.Index(theirs).get_indexer(patient)]].set_axis(first.index)
        blind = ", since no column names the patient in both. Check that the order is the same"
        self.remarks.append(
            f"{self.source.name} has second readings of {found.sum():,} of the {len(found):,} rows, matched "
            f"{self.match.by}{blind * (self.match.by == _BY_POSITION)}."
        )
        return first[~copies], second[~copies], second.reindex(features.index)

    def _leave_out(self, rows: pd.Series, why: str) -> None:
        if rows.any():
            self.remarks.append(f"{self.source.name}: not used, for {why}: {at_rows(rows.index[rows])}.")

    def _unmatched(self, rows: int) -> InputError:
        ours = self.match.ours
        why = (
            f'{self.table} lacks its column "{self.match.column}"'
            if ours is None
            else f"no column names the patient in both, and it has {rows:,} rows for their {len(ours):,}, "
            "not counting empty ones"
        )
        return InputError(
            f"{self.source}: its rows cannot be matched with those of {self.table}, since {why}. Give both "
            "the same column of identifiers, and name it with --id."
        )


def _paired_columns(
    source: Source, first: pd.DataFrame, second: pd.DataFrame, remarks: list[str]
) -> list[str]:
    """Those that some patient has both readings of. A study may give a patient's age in only one row."""
    pairs = (first.notna() & second.notna()).sum()
    if not pairs.any():
        raise InputError(
            f"{source}: no patient has both readings of {quoted(pairs.index, 30)}. Fill in both, or state "
            "the errors with --uncertainty."
        )
    if (pairs == 0).any():
        remarks.append(
            f"{source.name}: ignored, as no patient has both readings: {quoted(pairs.index[pairs == 0], 30)}."
        )
    if fewer := [f'"{name}" ({count:,})' for name, count in pairs.items() if 0 < count < len(first)]:
        remarks.append(
            f"{source.name}: a pair with a missing reading is not used, which leaves fewer than "
            f"{len(first):,} for {listed(fewer, 30)}."
        )
    return list(pairs.index[pairs > 0])


def _check_units(source: Source, first: pd.DataFrame, second: pd.DataFrame, schema: Schema) -> None:
    for name in (name for name in schema.numbers if name in first):
        before, after = numbers(first[name]), numbers(second[name])
        both = (before > 0) & (after > 0)
        if not both.any():
            continue
        low, middle, high = np.quantile(after[both] / before[both], [0.25, 0.5, 0.75])
        if low > _OTHER_UNIT or high < 1 / _OTHER_UNIT:
            raise InputError(
                f'{source}: the second readings of "{name}" are typically {middle:.3g} times the first. Give '
                "both in one unit."
            )


def _check_order(source: Source, first: pd.DataFrame, second: pd.DataFrame, schema: Schema) -> None:
    """Readings of different patients are unrelated, and would pass for an error as large as the spread."""
    pairs = (
        pd.DataFrame({0: numbers(first[n]), 1: numbers(second[n])}) for n in schema.numbers if n in first
    )
    related = pd.Series([each.corr("spearman", _ENOUGH_PAIRS).iloc[0, 1] for each in pairs], dtype=float)
    if related.max() < _UNRELATED:
        raise InputError(
            f"{source}: matched by position, its readings are unrelated to the first ones, so its rows seem "
            "to be in another order. Give both tables the same column of identifiers, and name it with --id."
        )


def _without_slips(readings: pd.DataFrame, schema: Schema, remarks: list[str], which: int) -> pd.DataFrame:
    """A value that the model would not take, such as an age in days, tells nothing of a laboratory."""
    raw = np.array(
        [numbers(readings[n]) if n in readings else [np.nan] * len(readings) for n in schema.numbers]
    )
    odd = schema.ranges.implausible(raw.reshape(len(schema.numbers), len(readings)).T)
    for name, rows in zip(schema.numbers, odd.T, strict=True):
        if 0 < rows.sum() <= _SLIPS * len(rows):
            readings = readings.assign(**{name: readings[name].mask(rows)})
            slips = counted(int(rows.sum()), f"implausible {('first', 'second')[which]} reading")
            remarks.append(f'"{name}" has {slips}, from which no error is learnt.')
    return readings
