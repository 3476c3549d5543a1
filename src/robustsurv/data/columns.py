"""Reading the columns of `X` as numbers and as category levels."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from robustsurv.errors import InputError
from robustsurv.outcomes import Array

_MOST_NUMBERED_LEVELS = 20
# So many columns are read sooner one by one than pandas selects them.
_FEW_COLUMNS = 8


def has_names(X: Any) -> bool:
    """Whether `X` is a dataframe, of pandas or any other library, rather than an array."""
    return isinstance(X, pd.DataFrame) or isinstance(
        nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def as_frame(X: Any, *, copy: bool = True) -> pd.DataFrame:
    """`X` in pandas, with text for column names. An array's columns are called "0", "1" and so on.

    Without `copy` it may be the caller's own table, and must only be read.
    """
    if has_names(X):
        X = X if isinstance(X, pd.DataFrame) else nw.from_native(X).lazy().collect().to_pandas()
    else:
        X = X.toarray() if hasattr(X, "toarray") else X
        if np.ndim(X) != 2:
            raise InputError(f"X must be a table of rows and columns, not of the shape {np.shape(X)}.")
        X = pd.DataFrame(X)
    frame = X if X.columns.inferred_type == "string" and not copy else X.rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f'X has two columns called "{frame.columns[frame.columns.duplicated()][0]}".')
    if len(frame) == 0:
        raise InputError("X has no rows.")
    return frame


def is_numeric(column: pd.Series) -> bool:
    """Numbers are numeric. Text, booleans and pandas categories are categorical."""
    if column.dtype.kind in "mM":
        raise InputError(f'X: column "{column.name}" holds dates or durations. Convert it to a number.')
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "decimal")
    if isinstance(column.dtype, pd.ArrowDtype):
        return nw.from_native(column, series_only=True).dtype.is_numeric()
    return column.dtype.kind in "iuf"


def has_plain_numbers(frame: pd.DataFrame) -> Array:
    """Whether each column is numpy's integers or floats. Those can be read together, which is far quicker."""
    return np.array(list(map(_is_plain, frame.dtypes)), bool)


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def numeric_columns(frame: pd.DataFrame) -> list[str]:
    plain = zip(frame.columns, has_plain_numbers(frame), strict=True)
    return [name for name, is_plain in plain if is_plain or is_numeric(frame[name])]


def numbers(column: pd.Series) -> Array:
    """A column as float64, with NaN where it is missing."""
    if _is_plain(column.dtype):
        values = np.array(column.to_numpy(), dtype=float)
        bad = np.isinf(values)
    else:
        given = column if column.dtype.kind in "iuf" else column.astype(object).where(column.notna())
        values = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan, copy=True)
        bad = ~np.isfinite(values) & column.notna().to_numpy()
    if bad.any():
        raise InputError(
            f'X: column "{column.name}" must hold finite numbers, but {bad.sum()} rows do not '
            f"(first at position {bad.argmax()}: {column.iloc[bad.argmax()]!r})."
        )
    # R's NA is a signalling NaN, which makes `np.nanmin` and `np.nanmax` skip the values before it.
    values[np.isnan(values)] = np.nan
    return values


def number_table(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    """The `numbers` of these columns, shape (rows, names)."""
    if len(names) > _FEW_COLUMNS:
        chosen = frame if frame.columns.tolist() == names else frame[list(names)]
        if has_plain_numbers(chosen).all():
            table = np.array(chosen.to_numpy(dtype=float), order="F")
            if np.isfinite(table).all():
                return table
            if not np.isinf(table).any():
                table[np.isnan(table)] = np.nan  # as in `numbers`
                return table
    return np.array([numbers(frame[name]) for name in names]).reshape(-1, len(frame)).T


class Factorized(NamedTuple):
    """A column as each row's code, or -1 for a gap, and each code's cell."""

    codes: Array
    cells: list[Any]

    def places(self, levels: list[str]) -> Array:
        """The place of each row's cell among the `levels`. It is -1 for a gap, and for any other level."""
        place = {level: at for at, level in enumerate(levels)}
        return np.array([*(place.get(label(cell), -1) for cell in self.cells), -1])[self.codes]


def factorized(column: pd.Series) -> Factorized:
    """`pd.factorize`, but quicker."""
    if isinstance(values := column.array, pd.Categorical):
        own, declared = values.codes, values.categories.tolist()
        seen = pd.unique(own[own >= 0])
        codes = np.full(len(declared) + 1, -1)
        codes[seen] = np.arange(len(seen))
        return Factorized(codes[own], [declared[code] for code in seen])
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "Oiufb"
    codes, cells = pd.factorize(column.to_numpy() if is_plain else column)
    return Factorized(codes, cells.tolist())


def labels(column: pd.Series) -> Array:
    """A column as text, with None where it is missing. 1 and 1.0 are the same level."""
    codes, levels = factorized(column)
    return np.array([*map(label, levels), None], dtype=object)[codes]


def refuse_numbers_as_text(name: str, levels: Array) -> None:
    """One cell such as ">89" turns a column of ages into text, which must not become a hundred levels."""
    words = levels[np.isnan(pd.to_numeric(levels, errors="coerce").astype(float))]
    if len(levels) - len(words) > _MOST_NUMBERED_LEVELS:
        example = f" Text such as {words[0]!r} is among them." if len(words) else ""
        raise InputError(
            f'X: column "{name}" is text, but holds {len(levels) - len(words)} different numbers.{example} '
            'Convert it to numbers, or, if they are codes, with astype("category").'
        )


def label(level: object) -> str:
    if type(level) is str:
        return level
    # pandas turns whole numbers into floats as soon as one value of the column is missing.
    if isinstance(level, Real) and not isinstance(level, bool) and float(level).is_integer():
        return str(int(float(level)))
    return str(level)
