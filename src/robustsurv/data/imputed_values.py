"""How imputed values follow a row's other columns when those move."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.outcomes import Array

# Well above the rounding error of a value that is imputed anew.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class ImputedValues:
    """Of rows that the preprocessor has read, and of which some have gaps."""

    preprocessor: Preprocessor
    frame: pd.DataFrame

    @classmethod
    def of(cls, preprocessor: Preprocessor, frame: pd.DataFrame) -> Self | None:
        """None if no value of these rows follows the others."""
        return (
            cls(preprocessor, frame)
            if preprocessor.imputes_from_row and frame.isna().any(axis=None)
            else None
        )

    @cached_property
    def incomplete(self) -> Array:
        """Whether each row has a gap."""
        return np.count_nonzero(np.isnan(self._table), axis=1) > 0

    def refilled(self, moved: Array, rows: Array | None = None) -> Array:
        """Encoded rows whose recorded values have `moved`, with each gap imputed from those.

        Args:
            rows: The place of each in the `frame`. By default they are all of its rows.
        """
        fitted, rows = self.preprocessor, np.arange(len(moved)) if rows is None else rows
        own = self.incomplete[rows]
        x, table, moved = moved[own], self._table[rows[own]], moved.copy()
        gaps = np.isnan(table)
        with np.errstate(invalid="ignore", over="ignore"):  # a column that a model ignores has no finite unit
            still = gaps | (x == (table - fitted.offset_) / fitted.divisor_)
            table = np.where(still, table, x * fitted.divisor_ + fitted.offset_)
        moved[own] = np.where(gaps, (fitted.filled(table) - fitted.offset_) / fitted.divisor_, x)
        return moved

    def by_regression(self, below: Array, above: Array) -> tuple[Array, Array]:
        """How far they can fall and rise, if the others can by so much. All are in their own units.

        The column of a level that can become the likeliest rises by 1, and that of the likeliest falls by 1.
        """
        fitted, regression = self.preprocessor, self.preprocessor.regression_
        assert regression is not None
        expected, (falls, rises) = (
            regression.expected(self._table),
            regression.moves(self._table, below, above),
        )
        slack = _ROUNDING * (falls + rises > 0) * (regression.deviation + np.abs(expected))
        low, high = expected - falls - slack, expected + rises + slack
        lowest, now, highest = (each.clip(*regression.ends) for each in (low, expected, high))
        falls, rises = now - lowest, highest - now
        for name in fitted.levels_:
            own = fitted.positions[name]
            taken = expected[:, own].argmax(1)[:, None] == np.arange(len(own))
            follows = (low[:, own] < high[:, own]).any(1, keepdims=True) & (
                name not in fitted.schema_.number_of
            )
            rises[:, own] = follows & ~taken & (high[:, own] >= low[:, own].max(1, keepdims=True))
            falls[:, own] = taken & rises[:, own].any(1, keepdims=True)
        return falls, rises

    @cached_property
    def _table(self) -> Array:
        return self.preprocessor.with_gaps(self.frame, self.preprocessor.raw_numbers(self.frame))
