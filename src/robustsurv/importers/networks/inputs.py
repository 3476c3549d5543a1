"""A user's transform from raw rows to a network's inputs, measured as an affine map of encoded columns."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from robustsurv.data.columns import as_frame, has_names, is_numeric, labels, numbers
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.importers.base import encoded, quietly
from robustsurv.importers.checking import ends_of, past_ends, probed_rows
from robustsurv.importers.number_types import in_double, narrow_types, other_in_type
from robustsurv.outcomes import Array

# Leaves room for a transform that computes in float32.
_TOLERANCE = 2e-6
# In standard deviations. A long step measures a slope precisely, and meets any clipping.
_STEP, _MOVES = 64, (0.01, 1, 10, 1e4)
_MOST_CODES, _MOST_VALUES, _MOVED_ROWS = 50, 1000, 128
# An imputer may take one of these for a missing value, although no training row has it.
_USUAL_CODES = (0, -1, -9, -99, -999, -9999, 9, 99, 999, 9999)
_UNSEEN = "a level that no table has"


class RawTable:
    """The training rows `X`, and the `transform` that makes the network's inputs of them.

    Attributes:
        frame: `X`, with text for column names.
        inputs: What the transform makes of it.
        missing_codes: The numbers that it may take for a missing value.
    """

    def __init__(self, X: Any, transform: Any) -> None:
        self.function = getattr(transform, "transform", transform)
        if not callable(self.function):
            raise InputError(
                f"from_torch: transform must be a fitted transformer or a function, not {transform!r}."
            )
        options = transform.get_params() if hasattr(transform, "get_params") else {}
        named = [code for name, code in options.items() if name.endswith("missing_values")]
        self.missing_codes = [*_USUAL_CODES, *(c for c in named if isinstance(c, Real) and pd.notna(c))]
        self.frame, self.named = as_frame(X).reset_index(drop=True), has_names(X)
        self.names = X.columns if isinstance(X, pd.DataFrame) else self.frame.columns
        try:
            self.inputs = self(self.frame)
        except Exception as error:  # the user's code can fail in any way
            raise InputError(f"from_torch: transform fails on X: {error}") from error
        if not np.isfinite(self.inputs).all():
            raise InputError("from_torch: transform leaves missing or infinite values. Impute them in it.")
        alone = self.attempt(self.frame.iloc[-1:])
        if alone is None or not np.allclose(alone, self.inputs[-1:], rtol=1e-4, atol=1e-6):
            raise InputError(
                "from_torch: what transform makes of a row depends on the other rows, as with get_dummies on "
                "text or the table's own mean. Use a fitted OneHotEncoder or StandardScaler."
            )
        # One row without gaps, in which a column at a time is varied.
        self.base = pd.DataFrame(
            {name: column.dropna().iloc[:1].reset_index(drop=True) for name, column in self.frame.items()}
        )

    def __call__(self, frame: pd.DataFrame) -> Array:
        rows = frame.set_axis(self.names, axis=1).copy() if self.named else frame.to_numpy(copy=True)
        found = self.function(rows)
        return np.array(found.toarray() if issparse(found) else found, dtype=float).reshape(len(frame), -1)

    def attempt(self, frame: pd.DataFrame) -> Array | None:
        """The inputs for made-up rows, or None if the transform refuses them."""
        try:
            with quietly():
                found = self(frame)
        except Exception:  # noqa: BLE001 (a refusal can be any error, and is an answer)
            return None
        return found if found.shape[1] == self.inputs.shape[1] and np.isfinite(found).all() else None

    def varying(self, name: str, values: Sequence[Any] | Array | pd.Series) -> Array | None:
        """The inputs for the base row with each of `values` in one column."""
        return self.attempt(self.completed(pd.DataFrame({name: values}).reset_index(drop=True)))

    @cached_property
    def codes(self) -> list[str]:
        """The numeric columns that the transform takes as levels: it treats all other numbers alike."""
        found = []
        for name, column in self.frame.items():
            if not _holds_numbers(column) or not 1 < len(seen := _distinct(column)) <= _MOST_CODES:
                continue
            unseen = (seen[0] - 0.37, 0.63 * seen[0] + 0.37 * seen[1], seen[-1] + 0.37)
            first, *others = (self.varying(name, [value]) for value in unseen)
            if all(np.array_equal(first, other) for other in others) and self._matters(name):  # type: ignore[arg-type]
                found.append(name)
        return found

    @cached_property
    def used(self) -> list[str]:
        """The columns that reach the network. An array keeps all, since it is read by position."""
        used = [name for name in self.frame if not self.named or self._matters(name)]
        if len(used) < self.frame.shape[1]:
            # In a product, a column can be idle in the base row alone.
            without = self.attempt(self.completed(self.frame[used]))
            if not used or without is None or not np.array_equal(without, self.inputs):
                return list(self.frame)
        return used

    def completed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows`, with the base row's values in the columns that they lack."""
        others = self.base.drop(columns=rows.columns).iloc[np.zeros(len(rows), dtype=int)]
        return pd.concat([rows, others.set_axis(rows.index)], axis=1)[self.frame.columns]

    def _matters(self, name: str) -> bool:
        column = self.frame[name]
        values: Any = column.drop_duplicates().iloc[:_MOST_VALUES]
        if _holds_numbers(column) and len(seen := _distinct(column)):
            far = _STEP * (1 + np.abs(seen).max())
            values = [*numbers(values), -far, far]
        found = self.varying(name, values)
        return found is None or bool((found != found[0]).any())


def affine_inputs(table: RawTable) -> tuple[Preprocessor, Array, Array]:
    """A preprocessor of the used columns, and the weight and bias from its output to the network's inputs.

    It imputes as the transform does.

    Raises:
        NoBoundsError: The transform is no such map, on the training rows or on moved ones.
    """
    fitted = Preprocessor().fit(
        table.frame[table.used].astype(dict.fromkeys(table.codes, "category")), named=table.named
    )
    effects, imputed = [], []
    for name in fitted.positions:
        gap = table.varying(name, table.base[name].mask([True]))
        effects.append((_slope if name in fitted.numeric_ else _levels)(table, fitted, name, gap))
        imputed += [name] * (gap is not None)
    weight, recorded = np.vstack(effects), fitted.as_recorded()
    bias = table(table.base)[0] - encoded(recorded, table.base[recorded.columns_])[0] @ weight
    gaps = table.frame.iloc[:_MOVED_ROWS].copy()
    for offset, name in enumerate(imputed):
        gaps[name] = gaps[name].mask((gaps.index + offset) % 3 == 0)
    coded = table.base.iloc[[0] * len(table.missing_codes)].reset_index(drop=True)
    coded = coded.assign(**dict.fromkeys(fitted.numeric_, np.array(table.missing_codes, dtype=float)))
    wide = in_double(table.frame, fitted.numeric_)
    ends = list(past_ends(ends_of(wide, fitted.numeric_), len(wide)))
    beyond, own = ([probed_rows(each, fitted.numeric_, ends)] if ends else [] for each in (wide, table.frame))
    far = [moved(table.frame, fitted, size) for size in _MOVES]
    # Those in float64 come first, so what fails only later does so for its number type.
    for frame in (wide, *beyond, coded, *far, table.frame, *own, gaps):
        x, found = encoded(recorded, frame[recorded.columns_]), table.attempt(frame)
        if found is None and frame is gaps:
            continue
        if found is None:
            raise NoBoundsError("the transform refuses moved values, or gives them no finite result")
        if (wrong := np.abs(x @ weight + bias - found) > _TOLERANCE * _size(x, weight, bias)).any():
            if frame is not gaps and (types := narrow_types(frame, fitted.numeric_)):
                raise other_in_type(types)
            raise _not_affine(f"the network's input {wrong.any(axis=0).argmax()}")
    return fitted, fitted.divisor_[:, None] * weight, bias + fitted.offset_ @ weight


def moved(frame: pd.DataFrame, fitted: Preprocessor, size: float) -> pd.DataFrame:
    """Some rows, with their numbers moved by about `size` standard deviations and their levels shuffled."""
    random = np.random.default_rng(0)
    rows = frame.iloc[random.integers(len(frame), size=_MOVED_ROWS)].reset_index(drop=True)
    columns = dict(rows.items())
    for name, deviation in zip(fitted.numeric_, fitted.deviation_, strict=False):
        columns[name] = numbers(rows[name]) + size * deviation * random.normal(size=len(rows))
    for name in fitted.levels_:
        columns[name] = rows[name].iloc[random.permutation(len(rows))].reset_index(drop=True)
    return pd.DataFrame(columns)


def _slope(table: RawTable, fitted: Preprocessor, name: str, gap: Array | None) -> Array:
    """What a unit of a number adds to the inputs. `gap`, those for a missing one, sets the fill."""
    j = fitted.numeric_.index(name)
    start, step = fitted.offset_[j], _STEP * fitted.deviation_[j]
    found = table.varying(name, [start, start + step, start - step])
    if found is None or (np.abs(found[1] + found[2] - 2 * found[0]) > 1e-3 * np.abs(found).sum(axis=0)).any():
        raise _not_affine(f'column "{name}"')
    slope = (found[1] - found[2]) / (2 * step)
    if gap is not None and slope.any():
        fitted.fill_[j] = start + (gap[0] - found[0]) @ slope / (slope @ slope)
    return slope[None]


def _levels(table: RawTable, fitted: Preprocessor, name: str, gap: Array | None) -> Array:
    """What each level adds to the inputs of a row that has none. `gap` sets the level of a missing one."""
    column, levels = table.frame[name], fitted.levels_[name]
    spelt = list(labels(column))
    found = table.varying(name, column.iloc[[spelt.index(level) for level in levels]])
    if found is None:
        raise _not_affine(f'column "{name}"')
    if gap is not None:
        same = np.flatnonzero((found == gap).all(axis=1))
        # No level is called "", so a missing value then has none.
        fitted.commonest_[name] = levels[same[0]] if len(same) else ""
        if not len(same):
            return found - gap
    new_level = _distinct(column)[-1] + 0.37 if name in table.codes else _UNSEEN
    unseen = table.varying(name, [new_level])
    return found - (fitted.offset_[fitted.positions[name]] @ found if unseen is None else unseen)


def _size(x: Array, weight: Array, bias: Array) -> Array:
    """Of the terms that are summed, to which rounding errors are in proportion."""
    return (np.abs(x) + np.abs(x).mean(axis=0)) @ np.abs(weight) + np.abs(bias)


def _not_affine(place: str) -> NoBoundsError:
    return NoBoundsError(
        f"the transform does more to {place} than to scale, shift, one-hot encode or fill with a constant"
    )


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind not in "mM" and is_numeric(column)


def _distinct(column: pd.Series) -> Array:
    return np.unique(numbers(column.dropna()))
