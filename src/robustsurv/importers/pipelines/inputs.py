"""What flows between a pipeline's steps, and what the steps make of each raw column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.bounds.formulas.expression import (
    Expression,
    constant,
    equal,
    filled,
    level,
    missing,
    number,
    single,
    total,
)
from robustsurv.data.columns import label, labels
from robustsurv.errors import NoBoundsError
from robustsurv.importers.number_types import is_single
from robustsurv.outcomes import Array


@dataclass(frozen=True)
class Recorded:
    """A raw column, imputed at most. The next step decides whether it is a number or a category.

    Attributes:
        gap: What a missing cell holds by now. scikit-learn tells None from NaN.
        codes: The values that an imputer has replaced, each with its replacement.
    """

    column: str
    gap: Any = np.nan
    codes: Mapping[Any, Any] = field(default_factory=dict)


Value = Recorded | Expression


@dataclass
class Inputs:
    """The training rows, and what has been found out about their columns.

    Attributes:
        taken: The columns that reach a step, whatever weight they get in the end.
        levels: Those that are categories, with the levels that the original knows.
        closed: Those of them for which the original has no answer at another level.
        codes: Pairs of a column and a value, such as -99 or "?", that stands for a missing value in it.
    """

    frame: pd.DataFrame
    taken: set[str] = field(default_factory=set)
    levels: dict[str, set[str]] = field(default_factory=dict)
    closed: set[str] = field(default_factory=set)
    codes: set[tuple[str, Any]] = field(default_factory=set)

    def recorded(self, column: str) -> Recorded:
        cells = self.frame[column]
        gaps = cells[cells.isna()]
        return Recorded(column, gaps.iloc[0] if len(gaps) and self._is_text(column) else np.nan)

    def number(self, value: Value) -> Expression:
        if isinstance(value, Expression):
            return value
        self.taken.add(value.column)
        result = number(value.column)
        result = single(result) if is_single(self.frame[value.column].dtype) else result
        for code, fill in value.codes.items():
            result = _replaced(result, code, fill)
            self.codes.add((value.column, float(code)))
        return result if pd.isna(value.gap) else filled(result, value.gap)

    def imputed(self, value: Value, code: Any, fill: Any) -> Value:
        """With `fill` wherever it holds the `code`, which may be NaN."""
        if isinstance(value, Expression):
            return filled(value, fill) if pd.isna(code) else _replaced(value, code, fill)
        codes = {old: fill if _matches(new, code) else new for old, new in value.codes.items()}
        codes = codes if pd.isna(code) else {code: fill} | codes
        return replace(value, gap=fill if _matches(value.gap, code) else value.gap, codes=codes)

    def holds(self, value: Value, code: Any) -> Expression:
        """1 where it holds the `code`, which may be NaN."""
        if isinstance(value, Recorded) and self._is_text(value.column):
            known = [each for each in self.frame[value.column].dropna().unique() if not _matches(each, code)]
            table = np.append(np.zeros(len(known)), 1)[:, None]
            (result,) = self.looked_up(value, [*known, code], table, np.zeros(1))
            return result if _matches(value.gap, code) or not pd.isna(value.gap) else constant(0)
        return missing(self.number(value)) if pd.isna(code) else _is_code(self.number(value), code)

    def looked_up(
        self, value: Value, categories: Sequence[Any], table: Array, unknown: Array | None
    ) -> list[Expression]:
        """An expression for each column of a `table` that has a row for each of the `categories`.

        Args:
            categories: One of them may be NaN or None, for a missing value.
            unknown: The row for any other value. None if the original refuses that.
        """
        rows = {key: row for key, row in zip(categories, table, strict=True) if not pd.isna(key)}
        other = np.full(table.shape[1], np.nan) if unknown is None else unknown
        gap = next((row for key, row in zip(categories, table, strict=True) if pd.isna(key)), other)
        if isinstance(value, Recorded):
            gap = gap if pd.isna(value.gap) else rows.get(value.gap, other)
            rows |= {code: rows.get(fill, other) for code, fill in value.codes.items()}
            self.codes |= {(value.column, code) for code in value.codes}
            self._note_category(value.column, set(map(label, rows)), bool(np.isnan(other).any()))
            indicators = [level(value.column, key) for key in rows]
        elif unknown is not None and np.isnan(unknown).any():
            raise NoBoundsError("an encoder turns the unknown values of a computed column into NaN")
        else:
            indicators = [equal(value, float(key)) for key in rows]
        known = np.reshape(list(rows.values()), (len(rows), table.shape[1]))
        if not rows or np.isnan(known).any():
            raise NoBoundsError("an encoder knows no level of a column, or turns one into NaN")
        return [_weighted(indicators, *each) for each in zip(known.T, np.nan_to_num(other), gap, strict=True)]

    def _note_category(self, column: str, known: set[str], closed: bool) -> None:
        self.taken.add(column)
        self.levels[column] = self.levels.get(column, set()) | known
        if closed:
            self.closed.add(column)
            if strange := set(labels(self.frame[column].dropna())) - known:
                raise NoBoundsError(f'an encoder has no value for the level "{min(strange)}" of "{column}"')

    def _is_text(self, column: str) -> bool:
        cells = self.frame[column]
        return cells.dtype.kind == "O" and any(isinstance(each, str) for each in cells.unique())


def _matches(cell: Any, code: Any) -> bool:
    """As scikit-learn looks for missing values: NaN does not match None, and pandas' NA matches both."""
    if pd.isna(cell) or pd.isna(code):
        return bool(pd.isna(cell) and pd.isna(code)) and (code is pd.NA or (cell is None) == (code is None))
    return bool(cell == code)


def _replaced(value: Expression, code: float, fill: float) -> Expression:
    is_code = _is_code(value, code)
    return value * (1 - is_code) + float(fill) * is_code


def _is_code(value: Expression, code: float) -> Expression:
    return equal(value, single(constant(code)) if value.operation == "single" else float(code))


def _weighted(indicators: Sequence[Expression], values: Array, other: float, gap: float) -> Expression:
    used = np.flatnonzero(values != other).tolist()
    # One term stays in any case, so that a missing value is passed on.
    result = (
        total([indicators[each] for each in used], values[used] - other, other)
        if len(used)
        else missing(indicators[0]) * indicators[0] + other
    )
    return result if np.isnan(gap) else filled(result, gap)
