"""A file's columns as numbers, levels or text."""

import shlex
from collections import Counter
from collections.abc import Callable, Collection
from datetime import date
from functools import cached_property
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from robustsurv.data.files.cells import read_cells
from robustsurv.data.files.dates import looks_like_date
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.spelling import (
    MISSING,
    NO_NUMBER,
    TRUTH,
    as_number,
    canonical_level,
    decimal_marks,
    is_decorated,
    is_number,
)
from robustsurv.data.files.text import at_rows, find_column, fold, matches, quoted, tidy
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

Kind = Literal["numbers", "dates", "text"]
# With more values than this, "12 mg" and "15 mg" are measurements rather than arms of a trial.
FEW_LEVELS = 12


class Table:
    """The cells of a file, read column by column. Every Series is indexed by the file's row numbers."""

    def __init__(self, path: str | PathLike[str], expected: Collection[str], options: ReadingOptions) -> None:
        self.path, self.options = Path(path), options
        cells = read_cells(self.path, expected, options)
        self.cells, self.separator = cells.frame, cells.separator
        self.names = dict.fromkeys(self.cells.columns)
        self._recode = {
            column: {tidy(old): new for old, new in changes.items()}
            for name, changes in options.recode.items()
            for column in matches(name, self.names)
        }
        self._missing = MISSING | set(map(fold, options.missing))
        self._missing_numbers = {as_number(fold(text), ".") for text in options.missing}
        self._values: dict[str, pd.Series] = {}
        self._plain: dict[str, pd.Series | None] = {}

    def find(self, name: str, option: str) -> str:
        return find_column(name, self.names, f"{self.path}: {option}")

    def values(self, name: str, signs: bool = False) -> pd.Series:
        """Folded text, or the numbers and dates of a typed file, with None where a value is missing.

        With `signs`, or beside a "+", a "-" is a level.
        """
        if signs or name not in self._values:
            recode, missing = self._recode.get(name, {}), self._missing
            if signs or self.cells[name].isin(["+", "+ "]).any():
                missing = missing - {"-"}

            def value(cell: Any) -> Any:
                cell = recode.get(tidy(cell), cell) if recode else cell
                if isinstance(cell, bool) or not isinstance(cell, Number | date):
                    cell = fold(cell)
                coded = self._missing_numbers and as_number(cell, ".") in self._missing_numbers
                return None if coded or cell in missing else cell

            self._values[name] = _mapped(self.cells[name], value)
        return self._values[name]

    def text(self, name: str) -> pd.Series:
        """The cells as they were typed, without padding."""
        return _mapped(self.cells[name], lambda cell: tidy(cell) or None)

    def plain_numbers(self, name: str) -> pd.Series | None:
        """A column that NumPy can read at once and without doubt, as most are; otherwise None."""
        if name not in self._plain:
            usual = name not in self._recode and self.options.decimal != ","
            numbers = _as_floats(self.cells[name], self._missing) if usual else None
            if numbers is not None:
                numbers[np.isin(numbers, list(self._missing_numbers))] = np.nan
                numbers = pd.Series(numbers, self.cells.index, name=name)
            self._plain[name] = numbers
        return self._plain[name]

    def kind(self, name: str) -> Kind:
        """What most of a column's values are."""
        if isinstance(self.cells[name].dtype, pd.CategoricalDtype):
            return "text"
        if self.plain_numbers(name) is not None:
            return "numbers"
        counts = Counter(cell for cell in self.values(name).dropna() if cell not in NO_NUMBER)

        def mostly(test: Callable[[object], bool]) -> bool:
            return 2 * sum(count for cell, count in counts.items() if test(cell)) > counts.total()

        if mostly(is_number) or (
            len(counts) > FEW_LEVELS and mostly(lambda c: is_number(c) or is_decorated(c))
        ):
            return "numbers"
        return "dates" if mostly(looks_like_date) else "text"

    def numbers(self, name: str, other_ways: str = "") -> pd.Series:
        """A column as float64. Any cell that is neither a number nor missing is refused."""
        if (plain := self.plain_numbers(name)) is not None:
            return plain
        values = self.values(name)
        values = values.where(~values.isin(NO_NUMBER), None)
        mark = self._decimal_mark(name, values)
        numbers = _mapped(values, lambda cell: as_number(cell, mark)).astype(float)
        if (bad := numbers.isna() & values.notna()).any():
            cells = self.text(name)[bad]
            first = shlex.quote(cells.iloc[0][:40])
            raise InputError(
                f'{self.path}: column "{name}" should hold numbers, but has {quoted(cells.unique())} in '
                f"{at_rows(cells.index)}. Give a value with --recode {shlex.quote(name)} {first} NUMBER, "
                f"or use --missing={first}{other_ways}."
            )
        return numbers

    def numbers_or_nan(self, name: str) -> pd.Series:
        """A rough reading that refuses nothing, for a column that may be no feature."""
        if (plain := self.plain_numbers(name)) is not None:
            return plain
        values = self.values(name)
        mark = "," if "," in decimal_marks(values.unique()) else "."
        return _mapped(values, lambda cell: as_number(cell, mark)).astype(float)

    def measurements(self, name: str) -> pd.Series:
        """`numbers`, for a column that could also be a category or be left out."""
        return self.numbers(name, f", --category {shlex.quote(name)} or --drop {shlex.quote(name)}")

    def levels(self, name: str) -> pd.Series:
        """A column as lower-case levels. 0/1, true/false and y/n all become "no" and "yes"."""
        levels = _mapped(self.values(name), canonical_level)
        return _mapped(levels, TRUTH.get) if levels.dropna().isin(TRUTH).all() else levels

    def _decimal_mark(self, name: str, values: pd.Series) -> str:
        if self.options.decimal:
            return self.options.decimal
        cells = [cell for cell in values.unique() if isinstance(cell, str) and ("." in cell or "," in cell)]
        cells = [cell for cell in cells if is_number(cell)]
        marks = decimal_marks(cells) or (self._marks if cells else {"."})
        if not marks and self.separator == "," and not any("," in cell for cell in cells):
            marks = {"."}
        if len(marks) == 1:
            return next(iter(marks))
        doubtful = values[values.isin([cell for cell in cells if "," in cell] or cells)]
        raise InputError(
            f'{self.path}: column "{name}" has {quoted(doubtful.unique(), 3)} in {at_rows(doubtful.index)}, '
            "and the file does not settle whether its decimal mark is a point or a comma. "
            "Say --decimal . or --decimal ,"
        )

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the file's columns of numbers prove."""
        columns = (
            self.cells[name].iloc[:1000].map(_stripped) for name in self.names if self.kind(name) == "numbers"
        )
        return set().union(*map(decimal_marks, columns))


def read_table(path: str | PathLike[str], expected: Collection[str] = (), **options: Any) -> pd.DataFrame:
    """A CSV, TSV, Parquet or xlsx file as a clean DataFrame.

    Numbers are floats, anything else is a category of lower-case text, and missing values are NaN.

    Args:
        expected: Columns that the file must have. They locate the header, and keep this spelling.
        options: Those of `ReadingOptions`.
    """
    table = Table(path, expected, ReadingOptions(**options))
    for name in table.options.recode:
        table.find(name, "recode")
    spelling = {table.find(name, "the header"): name for name in expected}
    columns = {
        spelling.get(name, name): table.numbers(name)
        if table.kind(name) == "numbers"
        else table.levels(name).astype("category")
        for name in table.names
    }
    return pd.DataFrame(columns).reset_index(drop=True)


def _as_floats(column: pd.Series, missing: Collection[str]) -> Array | None:
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(float, na_value=np.nan, copy=True)
    elif column.dtype == object:
        cells = column.to_numpy()
        text = [cell for cell in cells if isinstance(cell, str)]
        joined = "".join(text)
        if "_" in joined or ("." in joined and decimal_marks(map(_stripped, text[:20])) != {"."}):
            return None
        try:
            numbers = np.where(column.isin({*missing, "NA", "N/A"}), np.nan, cells).astype(float)
        except (TypeError, ValueError):
            return None
    else:
        return None
    return None if np.isinf(numbers).any() or np.isnan(numbers).all() else numbers


def _stripped(cell: object) -> object:
    return tidy(cell).lower() if isinstance(cell, str) else cell


def _mapped(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """Apply `function` once to each distinct value. What is missing becomes None."""
    codes, distinct = pd.factorize(column)
    results = np.array([*map(function, distinct.tolist()), None], dtype=object)
    return pd.Series(results[codes], column.index, name=column.name, dtype=object)
