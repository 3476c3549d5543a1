"""Tables whose numbers are not float64."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.bounds.boxes import as_decimals
from robustsurv.bounds.formulas.expression import SINGLE
from robustsurv.bounds.region import Region
from robustsurv.data.columns import numbers
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import NoBoundsError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_SINGLE_DIGITS = 6


def plain_type(dtype: Any) -> Any:
    """NumPy's type behind a nullable or an Arrow one."""
    return getattr(dtype, "numpy_dtype", dtype)


def is_single(dtype: Any) -> bool:
    return bool(dtype.kind == "f" and plain_type(dtype) == np.float32)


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
        limits = np.iinfo(plain_type(dtype))
        if not ((known == known.round()) & (limits.min <= known) & (known <= limits.max)).all():
            return column
    return column.astype(dtype) if dtype.kind in "iuf" else column


@np.errstate(over="ignore")
def next_in_type(values: Array, dtype: Any, upwards: Array) -> Array:
    """The nearest number of the type at or above each value, or at or below it. All are float64."""
    if dtype.kind in "iu":
        limits = np.iinfo(plain_type(dtype))
        return np.where(upwards, np.ceil(values), np.floor(values)).clip(limits.min, limits.max)
    kind = plain_type(dtype)
    near, outwards = values.astype(kind), np.where(upwards, np.inf, -np.inf).astype(kind)
    near = np.where(np.where(upwards, near < values, near > values), np.nextafter(near, outwards), near)
    return near.clip(np.finfo(kind).min, np.finfo(kind).max).astype(float)


def single_columns(frame: pd.DataFrame, preprocessor: Preprocessor) -> State:
    """What `with_rounded_ends` needs to find in a model's state."""
    return {
        "is_single": np.array([is_single(frame[name].dtype) for name in preprocessor.numeric_], dtype=bool)
    }


@np.errstate(all="ignore")
def with_rounded_ends(region: Region, threat: Threat, model: SurvivalModel) -> Region:
    """A float32 column's tolerance ends where a user takes it to end, whichever way that is worked out.

    The value may be the decimal that it stands for, and the tolerance or its share may be a float32 too.
    """
    below, above = region.below.clone(), region.above.clone()
    for j in np.flatnonzero(model.state_.get("is_single", ())):
        x, name = region.x[..., j].numpy(), model.preprocessor_.numeric_[j]
        for reach, sign, limit in zip(
            (below, above), (-1, 1), threat.ranges.get(name, (None, None)), strict=True
        ):
            size = reach[..., j].numpy()
            end, single = x + sign * size, x.astype(np.float32)
            decimal = as_decimals(x, end, _SINGLE_DIGITS)
            ends = [np.where(abs(decimal - end) <= SINGLE * abs(x), decimal, end)]
            ends.append(single + (sign * size).astype(np.float32))
            if name in threat.tolerance and threat.allowance(name)[1]:
                ends.append(single * (end / x).astype(np.float32))
            furthest = np.fmax.reduce([sign * (each - x) for each in ends])
            furthest = furthest if limit is None else np.minimum(furthest, sign * (limit - x))
            np.maximum(size, furthest, out=size, where=(size > 0) & np.isfinite(furthest))
    return replace(region, below=below, above=above)
