"""One column as numbers or as levels, under what was decided about it.

The cells of a file and the columns of a dataframe that a model is given both go this way.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import date, timedelta
from functools import cached_property
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd

from robustsurv.data.columns import factorized, label
from robustsurv.data.text import (
    DASHES,
    MISSING,
    NO_NUMBER,
    TRUTH,
    as_number,
    canonical_level,
    code_key,
    fold,
    split_unit,
    tidy,
)
from robustsurv.outcomes import Array

_ATTRIBUTE = "robustsurv.readings"
DAYS = "days"
Kind = Literal["numbers", "dates", "text"]
# With more different numbers than this, a column is a measurement, whatever words stand among them.
FEW_LEVELS = 12
_GROUPED = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b.*|\d{4}-\d\d-\d\dt.*|\d{1,2}[-/. ]?[a-z]{3,9}[-/. ]?\d{2,4}\b.*"
    r"|[a-z]{3,9} \d{1,2}, \d{4}"
)


@dataclass(frozen=True)
class Reading:
    """How a column's cells become values, beyond the spellings that every column shares.

    Attributes:
        missing: Codes for a missing value.
        real: Values that only look like such codes.
        recode: What to read in place of a cell. The key "" stands for an empty one.
        unit: Written beside the numbers, as in "42%".
        decimal: The decimal mark, wherever the cells do not show it.
        lost_in_pandas: Whether `pandas.read_csv` changes the cells in a way that cannot be undone.
    """

    missing: list[str] = field(default_factory=list)
    real: list[str] = field(default_factory=list)
    recode: dict[str, str] = field(default_factory=dict)
    unit: str = ""
    decimal: str | None = None
    lost_in_pandas: bool = False


PLAIN = Reading()


def readings_to_json(readings: Mapping[str, Reading]) -> dict[str, Any]:
    return {name: asdict(reading) for name, reading in readings.items() if reading != PLAIN}


def readings_from_json(content: Mapping[str, Any]) -> dict[str, Reading]:
    return {name: Reading(**fields) for name, fields in content.items()}


def mark_as_read(frame: pd.DataFrame, readings: Mapping[str, Reading]) -> pd.DataFrame:
    """Note on `frame` how it was read, so that a model can learn that, and never applies it twice.

    Only the frame reaches ``model.fit(cohort.features, ...)``, perhaps sliced, so the note goes in its
    attributes. From there on, the model's `Schema` holds the readings.
    """
    frame.attrs.pop(_ATTRIBUTE, None)
    if content := readings_to_json(readings):
        # One string: pandas copies the attributes with each column, and writes them to Parquet as JSON.
        frame.attrs[_ATTRIBUTE] = json.dumps(content)
    return frame


def readings_of(frame: pd.DataFrame) -> dict[str, Reading]:
    return readings_from_json(json.loads(frame.attrs.get(_ATTRIBUTE, "{}")))


def still_to_apply(readings: Mapping[str, Reading], frame: pd.DataFrame) -> dict[str, Reading]:
    """Those of a model's `readings` that `frame` has not been read with already."""
    done = readings_of(frame)
    return {name: reading for name, reading in readings.items() if done.get(name) != reading}


class Values:
    """A column under a `Reading`. Each array has an entry per distinct cell, and `codes` gives each row's.

    Attributes:
        typed: The cells as they came. The last stands for those that are None or NaN.
        cells: The same after recoding, with durations in days.
        recoded: Which of them the reading's `recode` names.
        plain: The value of each cell that Python reads as a number, which most are; NaN for the others.
    """

    def __init__(self, column: pd.Series, reading: Reading) -> None:
        self.name, self.index, self.reading = str(column.name), column.index, reading
        self.declared_category = isinstance(column.dtype, pd.CategoricalDtype)
        codes, distinct = factorized(column)
        self.typed = np.fromiter([*distinct, ""], dtype=object)
        self.codes = np.where(codes < 0, len(distinct), codes)
        self.counts = np.bincount(self.codes, minlength=len(self.typed))
        self.cells = self.typed
        self.durations = len(distinct) > 0 and isinstance(self.typed[0], timedelta)
        if self.durations:
            self.cells = _each(lambda c: c / timedelta(1) if isinstance(c, timedelta) else c, self.cells)
        self.recoded = np.zeros(len(self.cells), dtype=bool)
        if reading.recode:
            changes = {_recode_key(old): new for old, new in reading.recode.items()}
            new = _each(lambda cell: changes.get(_recode_key(cell)), self.cells)
            self.recoded = pd.notna(new)
            self.cells = np.where(self.recoded, new, self.cells)
        if column.dtype.kind in "iuf" and not reading.recode:
            numbers = np.array([*distinct, np.nan], dtype=float)
            self.plain = np.where(np.isfinite(numbers), numbers, np.nan)
        else:
            self.plain = _plain_numbers(self.cells)

    def rows(self, chosen: Array) -> pd.Index:
        """The rows that hold any of the chosen cells."""
        return self.index[chosen[self.codes]]

    def spelt(self, chosen: Array) -> list[str]:
        """The chosen cells as they were typed, commonest first."""
        order = np.flatnonzero(chosen & (self.counts > 0))
        return list(dict.fromkeys(map(tidy, self.typed[order[np.argsort(-self.counts[order], stable=True)]])))

    @cached_property
    def words(self) -> Array:
        """The folded text of each cell that is no plain number, and None for those that are."""
        words = np.full(len(self.cells), None, dtype=object)
        words[np.isnan(self.plain)] = _each(fold, self.cells[np.isnan(self.plain)])
        return words

    def among(self, codes: Sequence[str]) -> Array:
        """Whether each cell spells one of `codes`."""
        if not codes:
            return np.zeros(len(self.cells), dtype=bool)
        keys = set(map(code_key, codes))
        numbers = np.isin(self.plain, [key for key in keys if isinstance(key, float)])
        return numbers | self.where(lambda word: code_key(word) in keys)

    @cached_property
    def gaps(self) -> Array:
        """Whether each cell is missing. Beside a level such as "2+", a "-" is the negative one."""
        usual = self.where(MISSING.__contains__)
        signs = self.where(lambda word: word.endswith("+") or word in ("pos", "positive"))
        if 2 * self.counts[signs].sum() > self.counts[~usual].sum():
            has_negative = self.where(lambda word: word.startswith("neg")).any()
            usual = usual if has_negative else usual & ~self.where(DASHES.__contains__)
        return (usual | self.among(self.reading.missing)) & ~self.among(self.reading.real)

    @cached_property
    def unstated_gaps(self) -> Array:
        """The cells that are missing by their spelling alone, and not because the user said so."""
        return self.gaps & ~self.among(self.reading.missing)

    @cached_property
    def filled(self) -> Array:
        """The cells that occur and are not missing."""
        return ~self.gaps & (self.counts > 0)

    @cached_property
    def stated(self) -> Array:
        """The filled cells, less those such as "not done" that say that there is no number."""
        return self.filled & ~self.where(lambda word: word.strip("[]") in NO_NUMBER)

    @cached_property
    def amounts(self) -> tuple[Array, Array]:
        """Each word as an amount and a unit."""
        amounts, units = self.words.copy(), np.full(len(self.cells), "", dtype=object)
        for position in np.flatnonzero(np.isnan(self.plain) & self.stated):
            if not isinstance(self.cells[position], date):
                amounts[position], units[position] = split_unit(self.words[position])
        return amounts, units

    def under(self, mark: str) -> Array:
        """Each cell's amount under a decimal mark, whatever its unit; NaN where it has none."""
        return self._under[mark]

    @cached_property
    def _under(self) -> dict[str, Array]:
        under = {".": self.plain.copy(), ",": self.plain.copy()}
        for position in np.flatnonzero(np.isnan(self.plain) & self.stated):
            for mark, numbers in under.items():
                numbers[position] = as_number(self.amounts[0][position], mark)
        pointed = np.array([isinstance(cell, str) and "." in cell for cell in self.cells.tolist()])
        pointed &= ~np.isnan(self.plain)
        under[","][pointed] = np.nan
        # Beside a decimal comma, a point can only group thousands.
        grouping = pointed & (np.abs(self.plain) >= 1) & (np.abs(self.plain) < 1000)
        grouping[grouping] = [bool(_GROUPED.fullmatch(cell)) for cell in self.cells[grouping].tolist()]
        under[","][grouping] = np.round(1000 * self.plain[grouping])
        for mark, other in (".,", ",."):  # whoever recodes a cell as 0.05 says nothing of the file's mark
            under[mark] = np.where(self.recoded & np.isnan(under[mark]), under[other], under[mark])
        return {mark: np.where(self.stated, numbers, np.nan) for mark, numbers in under.items()}

    @cached_property
    def either(self) -> Array:
        """Each cell's amount, with any mark that could be a decimal one taken for that."""
        point, comma = self.under("."), self.under(",")
        return np.where(np.isnan(point) | (np.abs(comma) < np.abs(point)), comma, point)

    @cached_property
    def numeric(self) -> Array:
        """The cells that hold an amount under either mark."""
        return ~np.isnan(self.either)

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that some cell proves: "1,5" needs a comma, but "1,500" proves nothing."""
        return {mark for mark, other in (".,", ",.") if (self.numeric & np.isnan(self.under(other))).any()}

    @cached_property
    def two_way(self) -> Array:
        """The cells whose value depends on the decimal mark."""
        return self.numeric & (self.under(".") != self.under(","))

    def settled_mark(self) -> str | None:
        """The decimal mark, if it makes no difference, or the cells or the reading settle it."""
        if len(self.marks) == 1:
            return next(iter(self.marks))
        return self.reading.decimal if self.two_way.any() else "."

    @cached_property
    def all_plain(self) -> bool:
        """Whether there are numbers, and no cell with a word. Most columns of a wide table are so."""
        return bool(self.stated.any() and not np.isnan(self.plain[self.stated]).any())

    @cached_property
    def kind(self) -> Kind:
        """What most of a column's cells are. A number may carry the column's commonest unit."""
        if self.declared_category:
            return "text"
        if self.all_plain:
            return "numbers"
        counts, units = self.counts * self.stated, self.amounts[1]
        numbers = self.numeric & (units == "")
        truth = self.where(TRUTH.__contains__) & self.stated
        if truth.any() and np.isin(self.plain[self.stated & ~truth], (0, 1)).all():
            return "text"  # yes and no, in part written as 1 and 0
        with_unit = self.numeric & (units == self.commonest_unit)
        # A few amounts beside words, as in "5 mg" and "placebo" or "3a" and "3b", are levels.
        if with_unit.sum() > (FEW_LEVELS if (self.stated & ~numbers & ~with_unit).any() else 2):
            numbers = numbers | with_unit
        limits = self.where(lambda word: word[:1] in ("<", ">", "≤", "≥")) & (numbers.sum() > 2)
        if 2 * counts[numbers | limits].sum() > counts.sum():
            return "numbers"
        words = np.flatnonzero(self.stated & ~numbers)
        dates = [cell for cell in words if _looks_like_date(self.cells[cell], self.words[cell])]
        if 2 * counts[dates].sum() > counts.sum():
            return "dates"
        many = self.numeric.sum() > max(FEW_LEVELS, self.stated.sum() / 2)
        return "numbers" if many and len(set(units)) <= 4 else "text"

    @cached_property
    def commonest_unit(self) -> str:
        if self.all_plain:
            return ""
        units = self.amounts[1]
        written = self.numeric & (units != "")
        names, position = np.unique(units[written], return_inverse=True)
        return str(names[np.bincount(position, self.counts[written]).argmax()]) if written.any() else ""

    def numbers(self, mark: str) -> tuple[Array, Array]:
        """Each cell's number, and whether it is neither a number in the column's unit nor missing."""
        units = self.amounts[1]
        # Where some cells prove each mark, and the user has vouched for that, both are decimal marks.
        mixed = len(self.marks) == 2 and self.reading.decimal
        amounts = self.either if mixed else self.under(mark)
        numbers = np.where((units == "") | (units == self.reading.unit), amounts, np.nan)
        if (known := numbers[(units != "") & ~np.isnan(numbers)]).size > 2:
            # 0.42 beside "42%" is on another scale, but 40 is not.
            apart = (numbers < known.min() / 3) | (numbers > 3 * known.max())
            numbers[apart & (units == "") & (numbers != 0) & ~self.recoded] = np.nan
        return numbers, self.stated & np.isnan(numbers)

    def levels(self) -> Array:
        """Each cell as a lower-case level, or None. 0/1, true/false and y/n all become "no" and "yes"."""
        levels = _each(canonical_level, self.cells)
        levels[~self.filled] = None
        return _each(TRUTH.get, levels) if TRUTH.keys() >= set(levels[self.filled]) else levels

    def known_levels(self, known: Sequence[str]) -> Array:
        """Each cell as the known level that it spells, if any: exactly, or else as a file might."""
        truth = all(canonical_level(level) in TRUTH for level in known)

        def key(cell: object) -> object:
            return TRUTH.get(canonical_level(cell)) if truth else code_key(cell)

        keys = [key(level) for level in known]
        spelt = dict(zip(keys, known, strict=True)) if len(set(keys)) == len(keys) else {}
        coded, exact = self.among(self.reading.missing) & self.gaps, set(known)

        def level(position: int) -> str | None:
            cell = self.cells[position]
            if coded[position] or (position == len(self.cells) - 1 and cell == ""):
                return None
            if (text := label(cell)) in exact:
                return text
            if (canonical := canonical_level(cell)) in exact and not spelt:
                return canonical
            return spelt.get(key(cell), None if self.gaps[position] else text)

        return _each(level, np.arange(len(self.cells)))

    def series(self, per_cell: Array) -> pd.Series:
        return pd.Series(per_cell[self.codes], self.index, name=self.name)

    def where(self, test: Callable[[str], bool]) -> Array:
        """The cells that are no plain number, and whose folded text passes a test."""
        chosen = np.isnan(self.plain)
        chosen[chosen] = list(map(test, self.words[chosen]))
        return chosen


def _each(function: Callable[[Any], Any], cells: Array) -> Array:
    return np.fromiter(map(function, cells), dtype=object, count=len(cells))


def _recode_key(cell: object) -> object:
    """Recoding tells "AA" from "aa", but not 1.0 from 1 or TRUE from True, which pandas would merge."""
    key = code_key(cell)
    return key if isinstance(key, float) or key in ("true", "false") else tidy(cell)


def _plain_numbers(cells: Array) -> Array:
    def number(cell: Any) -> float:
        if "_" not in cell if isinstance(cell, str) else isinstance(cell, Number) and type(cell) is not bool:
            try:
                return float(cell)
            except ValueError:
                pass
        return np.nan

    def at_once() -> Array | None:
        """Where each cell is the text of a number, or empty."""
        with suppress(TypeError, ValueError):
            return (
                None if "_" in "".join(cells.tolist()) else np.where(cells == "", "nan", cells).astype(float)
            )
        return None

    if (numbers := at_once()) is None:
        numbers = np.fromiter(map(number, cells), dtype=float, count=len(cells))
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _looks_like_date(cell: object, folded: str | None) -> bool:
    return isinstance(cell, date) or _DATE.fullmatch(folded or "") is not None
