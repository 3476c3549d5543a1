"""What flows between a pipeline's steps, and what its imputers and encoders make of each raw column.

Those two kinds of step take text as well as numbers.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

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


def simple_imputer(step: Any, values: list[Value], inputs: Inputs, singles: Array) -> list[Value]:
    """`singles` says which of its outputs are float32."""
    fills = step.statistics_.astype(np.float32).astype(float) if singles.all() else step.statistics_
    imputed = [
        inputs.imputed(value, step.missing_values, fill)
        for value, fill in zip(values, fills, strict=True)
        if not pd.isna(fill)  # a column that had no value is dropped
    ]
    return [*imputed, *(missing_indicator(step.indicator_, values, inputs) if step.add_indicator else ())]


def missing_indicator(step: Any, values: list[Value], inputs: Inputs) -> list[Expression]:
    return [inputs.holds(values[index], step.missing_values) for index in step.features_]


def one_hot(step: Any, values: list[Value], inputs: Inputs) -> list[Expression]:
    widths = []
    for index, categories in enumerate(step.categories_):
        # The attribute exists only if some option can make a level infrequent.
        rare = getattr(step, "infrequent_categories_", [None] * len(values))[index]
        dropped = step.drop_idx_ is not None and step.drop_idx_[index] is not None
        widths.append(len(categories) - (0 if rare is None else len(rare) - 1) - dropped)
    return _tabulated(step, values, inputs, widths)


def coded(step: Any, values: list[Value], inputs: Inputs) -> list[Expression]:
    """An ordinal or a target encoder."""
    width = len(step.classes_) if getattr(step, "target_type_", "") == "multiclass" else 1
    return _tabulated(step, values, inputs, [width] * len(values))


def survival_one_hot(step: Any, values: list[Value], inputs: Inputs) -> list[Value]:
    """scikit-survival's leaves numbers in their places, and drops each category's first level."""
    found: list[Value] = []
    for name, value in zip(step.feature_names_in_, values, strict=True):
        if name not in step.categories_:
            found.append(value)
        elif len(categories := list(step.categories_[name])) > 1:
            found += inputs.looked_up(value, categories, np.eye(len(categories))[:, 1:], None)
        elif not step.allow_drop:
            found.append(value)
    return found


def _tabulated(step: Any, values: list[Value], inputs: Inputs, widths: list[int]) -> list[Expression]:
    """The encoder is asked what it makes of each level, so none of its options needs restating."""
    longest = max(map(len, step.categories_))
    table = asked(step, [np.resize(categories, longest) for categories in step.categories_])
    refuses = getattr(step, "handle_unknown", "") == "error"
    unknown = None if refuses else asked(step, list(map(_unknown_level, step.categories_)))[0]
    if table.shape[1] != sum(widths):
        raise NoBoundsError(f"{type(step).__name__} gives other columns than its levels suggest")
    found: list[Expression] = []
    for value, categories, width in zip(values, step.categories_, widths, strict=True):
        own = slice(len(found), len(found) + width)
        other = None if unknown is None else unknown[own]
        found += inputs.looked_up(value, categories.tolist(), table[: len(categories), own], other)
    return found


def _unknown_level(categories: Array) -> Array:
    """One value that is none of the `categories`."""
    known = [each for each in categories if not pd.isna(each)]
    if known and not any(isinstance(each, str) for each in known):
        return np.array([2 * abs(float(max(known))) + 2], dtype=object if categories.dtype == bool else float)
    return np.array(["?" + max(map(str, known), key=len, default="")], dtype=object)


def asked(step: Any, columns: list[Array]) -> Array:
    """What a transformer makes of these columns."""
    names = getattr(step, "feature_names_in_", range(len(columns)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a level is unknown
        result = step.transform(pd.DataFrame(dict(zip(names, columns, strict=True))))
    return np.asarray(result.toarray() if issparse(result) else result, dtype=float)
