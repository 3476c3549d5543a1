"""Encoded rows, turned back into a table like the one that a user's function was written for."""

from collections.abc import Collection
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from robustsurv.data.columns import as_frame, has_names, labels
from robustsurv.data.preprocessing import GAP, Preprocessor
from robustsurv.errors import InputError, unknown
from robustsurv.importers.number_types import typed
from robustsurv.outcomes import Array


class RawRows:
    """Maps encoded rows to a table of `X`'s kind, with its column order, types and missing values.

    A column of integers becomes one of floats where a value has moved between two of them.

    Args:
        categories: Numeric columns that hold codes, and so change only from one to another.

    Attributes:
        preprocessor: Encodes rows without scaling or imputing anything.
    """

    def __init__(self, X: Any, categories: Collection[str] = ()) -> None:
        frame = as_frame(X).reset_index(drop=True)
        for name in set(map(str, categories)) - set(frame):
            raise InputError(f"categories: {unknown('column', name, frame.columns)}")
        coded = frame.astype(dict.fromkeys(map(str, categories), "category"))
        self.preprocessor = Preprocessor().fit(coded, named=has_names(X)).as_recorded(frame.columns)
        self._names = X.columns if isinstance(X, pd.DataFrame) else frame.columns
        self._types = frame.dtypes
        self._cells = {name: _cells(frame[name], own) for name, own in self.preprocessor.levels_.items()}
        self._library = nw.from_native(X).implementation if has_names(X) else None

    def __call__(self, x: Array) -> Any:
        positions, columns = self.preprocessor.positions, {}
        for name in self.preprocessor.columns_:
            block = x[:, positions[name]]
            if name in self._cells:
                codes = np.where(block[:, 0] == GAP, block.shape[1], block.argmax(axis=1))
                columns[name] = self._cells[name].reindex(codes).reset_index(drop=True)
            else:
                columns[name] = typed(np.where(block[:, 0] == GAP, np.nan, block[:, 0]), self._types[name])
        frame = pd.DataFrame(columns).set_axis(self._names, axis=1)
        if self._library is None:
            return frame.to_numpy(copy=True)
        if self._library.is_pandas():
            return frame
        return nw.from_arrow(nw.from_native(frame), backend=self._library).to_native()


def _cells(column: pd.Series, levels: list[str]) -> pd.Series:
    """A cell of each level, and then a missing one if there is any: None and NaN differ to an encoder."""
    codes = pd.Index(levels, dtype=object).get_indexer(labels(column))
    first = np.unique(np.where(codes < 0, len(levels), codes), return_index=True)[1]
    return column.iloc[first].reset_index(drop=True)
