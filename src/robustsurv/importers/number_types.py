"""Tables whose numbers are not float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.columns import numbers
from robustsurv.errors import NoBoundsError
from robustsurv.outcomes import Array


def is_single(dtype: Any) -> bool:
    return bool(dtype.kind == "f" and _plain_type(dtype) == np.float32)


def in_double(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """With these columns as float64."""
    columns = {name: numbers(column) if name in names else column for name, column in frame.items()}
    return pd.DataFrame(columns, frame.index)


def narrow_types(frame: pd.DataFrame, names: Sequence[str]) -> str:
    """The types of these columns other than float64, in words. Empty if there is none."""
    types = {str(own) for own in frame.dtypes[list(names)] if own.kind in "iuf" and own != np.float64}
    return " and ".join(sorted(types))


def other_in_type(types: str, place: str = "") -> NoBoundsError:
    """Such as where a small integer's square overflows."""
    return NoBoundsError(
        f"it gives other answers for {types} columns than for the same values in float64{place}. Convert "
        "them with astype(float), and fit it again"
    )


def typed(values: Array, dtype: Any) -> pd.Series:
    """In the column's own type, if that can hold them."""
    column = pd.Series(values)
    if dtype.kind in "iu":
        known = values if isinstance(dtype, np.dtype) else values[~np.isnan(values)]
        limits = np.iinfo(_plain_type(dtype))
        if not ((known == known.round()) & (limits.min <= known) & (known <= limits.max)).all():
            return column
    return column.astype(dtype) if dtype.kind in "iuf" else column


@np.errstate(over="ignore")
def next_in_type(values: Array, dtype: Any, upwards: Array) -> Array:
    """The nearest number of the type at or above each value, or at or below it. All are float64."""
    if dtype.kind in "iu":
        limits = np.iinfo(_plain_type(dtype))
        return np.where(upwards, np.ceil(values), np.floor(values)).clip(limits.min, limits.max)
    kind = _plain_type(dtype)
    near, outwards = values.astype(kind), np.where(upwards, np.inf, -np.inf).astype(kind)
    near = np.where(np.where(upwards, near < values, near > values), np.nextafter(near, outwards), near)
    return near.clip(np.finfo(kind).min, np.finfo(kind).max).astype(float)


def _plain_type(dtype: Any) -> Any:
    """NumPy's type behind a nullable or an Arrow one."""
    return getattr(dtype, "numpy_dtype", dtype)
