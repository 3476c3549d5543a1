"""Imputing, one-hot encoding and scaling, all learnt from training rows."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from robustsurv.archive import prefixed, under
from robustsurv.data.columns import Factorized, as_frame, factorized, has_names, label, number_table
from robustsurv.data.derived.search import Derived
from robustsurv.data.neighbours import fill_gaps
from robustsurv.data.new_rows import (
    ExtrapolationWarning,
    UnseenCategoryWarning,
    read_columns,
    read_rows,
    unlike_values,
    with_columns,
)
from robustsurv.data.regression import Regression
from robustsurv.data.schema import Ranges, Schema
from robustsurv.data.text import matches
from robustsurv.data.values import Reading
from robustsurv.entries import Imputation
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array

__all__ = ["ExtrapolationWarning", "Preprocessor", "UnseenCategoryWarning"]

CHOICES = {
    "impute": get_args(Imputation),
    "scale": ("standard", "minmax"),
    "levels": ("seen", "declared"),
}
# Stands for a missing value after `as_recorded`. Regions and attacks cannot do sums with NaN.
GAP = 2.0**100
_ARRAYS = ("fill", "offset", "divisor", "deviation", "neighbours")


@dataclass(kw_only=True, repr=False, eq=False)
class Preprocessor(TransformerMixin, BaseEstimator):
    """Turns raw columns into a float64 matrix whose width and meaning never depend on the batch.

    Numeric columns come first, then one column for each level of each categorical column. By default a
    missing category takes the commonest training level. An unseen level belongs to none of the known ones.
    It raises an `ExtrapolationWarning`, and so does a number outside its column's plausible range.

    Text, booleans and pandas categories count as categories. Names and levels are matched as in a file, so
    ``"II "`` is ``"ii"``, and 1 is ``"yes"``. The warning for an unseen level is the subclass
    `UnseenCategoryWarning`.

    Args:
        impute: Fills a missing number by the training ``"mean"`` or ``"median"``, or (``"knn"``) by the mean
            of the five nearest training rows and any that tie with the fifth. The last keeps the training
            numbers, so treat a saved model as patient data. ``"regression"`` gives a missing number its
            expected value, and a missing category its likeliest level, by a ridge regression on the row's
            other columns. It keeps no training row.
        scale: ``"standard"`` standardises every encoded column, and ``"minmax"`` maps it to [0, 1] on the
            training rows.
        levels: ``"declared"`` also gives a column to each unused level of a pandas category.

    Attributes:
        schema_: The `Schema`: which columns are categories, whole numbers or computed from others, and what
            is plausible. Its ``readings``, ``ranges`` and ``derived`` are also `readings_`, `ranges_` and
            `derived_`.

    Example:
        >>> import pandas as pd
        >>> from robustsurv import Preprocessor
        >>> X = pd.DataFrame({"age": [40, None, 60], "sex": ["f", "m", "f"]})
        >>> preprocessor = Preprocessor(scale="minmax").fit(X)
        >>> preprocessor.get_feature_names_out().tolist()
        ['age', 'sex=f', 'sex=m']
        >>> preprocessor.transform(X).tolist()
        [[0.0, 1.0, 0.0], [0.5, 0.0, 1.0], [1.0, 1.0, 0.0]]
    """

    impute: Imputation = "mean"
    scale: Literal["standard", "minmax"] = "standard"
    levels: Literal["seen", "declared"] = "seen"

    def fit(self, X: Any, y: Any = None, *, named: bool = True) -> Self:
        """Learn the columns, their levels, and how to fill and scale them.

        Args:
            X: The training rows: a dataframe, an array or a sparse matrix.
            y: Ignored.
            named: False for a frame that was made from an array, so that later columns match by position.

        Returns:
            The preprocessor itself.
        """
        for option, valid in CHOICES.items():
            if getattr(self, option) not in valid:
                raise InputError(f"Preprocessor: {unknown(option, getattr(self, option), valid)}")
        frame = as_frame(X, copy=False)
        self.schema_ = Schema.of(frame, named=named and has_names(X), unused_levels=self.levels == "declared")
        self.commonest_ = {name: _commonest(frame[name]) for name in self.levels_}
        raw = self.raw_numbers(frame)
        self.fill_ = np.nanmedian(raw, axis=0) if self.impute == "median" else np.nanmean(raw, axis=0)
        # The mean of a constant column can be off by rounding, which scaling would then blow up.
        self.fill_ = self.fill_.clip(*self.schema_.extremes)
        self.neighbours_ = np.array(raw if self.impute == "knn" else raw[:0], order="C")
        self.regression_: Regression | None = None
        encoded = self._unscaled(raw, self._categories(frame))
        constant = np.ptp(encoded, axis=0) == 0
        self.deviation_ = np.where(constant, 1, encoded.std(axis=0))
        if self.scale == "standard":
            self.offset_, self.divisor_ = encoded.mean(axis=0), self.deviation_
        else:
            self.offset_, self.divisor_ = encoded.min(axis=0), np.where(constant, 1, np.ptp(encoded, axis=0))
        if self.impute == "regression":  # last, so that an eps means what it does beside the mean
            self.regression_ = Regression.of(self.with_gaps(frame, self.raw_numbers(frame)))
        return self

    @property
    def imputes_from_row(self) -> bool:
        """Whether an imputed value depends on its row's other columns."""
        return self.impute in ("knn", "regression")

    @property
    def columns_(self) -> list[str]:
        """The raw columns."""
        return self.schema_.columns

    @property
    def named_(self) -> bool:
        """Whether they are matched by name."""
        return self.schema_.named

    @property
    def numeric_(self) -> list[str]:
        """Those that are encoded as one number each."""
        return self.schema_.numbers

    @property
    def levels_(self) -> dict[str, list[str]]:
        """The others, with the levels that are encoded."""
        return self.schema_.levels

    @property
    def readings_(self) -> dict[str, Reading]:
        """The missing codes, recodes and units with which `read_cohort` read the training rows."""
        return self.schema_.readings

    @property
    def ranges_(self) -> Ranges:
        """The values that each numeric column can plausibly take."""
        return self.schema_.ranges

    @property
    def derived_(self) -> list[Derived]:
        """The columns that follow from others, such as a square, a log or a ratio."""
        return self.schema_.derived

    def transform(self, X: Any) -> Array:
        """Encode rows as the training rows were encoded.

        Args:
            X: Raw rows. Columns are matched by name, others are ignored, and a missing one is named in the
                error.

        Returns:
            Shape (rows, encoded columns).
        """
        # As `read`, but on a small table the frame of its categories would take most of the time.
        frame = self._select(X)
        numbers, categories = read_columns(self.schema_, frame)
        raw = self.raw_numbers(with_columns(frame, numbers))
        for found in unlike_values(self.schema_, raw, categories):
            where = f"{found.rows.sum()} of {len(frame)} rows, first at position {found.rows.argmax()}"
            warnings.warn(f'column "{found.column}": {where}: {found.reason}.', found.warning, stacklevel=3)
        return self._scaled(self._unscaled(raw, categories))

    def encode(self, frame: pd.DataFrame) -> Array:
        """`transform` for rows that it has `read` already, without warnings."""
        return self._scaled(self._unscaled(self.raw_numbers(frame), self._categories(frame)))

    def read(self, X: Any, *, copy: bool = True) -> pd.DataFrame:
        """The training columns of `X` as numbers and training levels, however their cells are spelt.

        Without `copy` the result may share its values with `X`, and must only be read.
        """
        return read_rows(self.schema_, self.select(X) if copy else self._select(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the encoded columns.

        Args:
            input_features: Ignored. scikit-learn passes it.

        Returns:
            An array with each number's name, and then ``column=level`` for each level.
        """
        check_is_fitted(self)
        indicators = [f"{name}={level}" for name, levels in self.levels_.items() for level in levels]
        return np.array(self.numeric_ + indicators, dtype=object)

    def select(self, X: Any, *, named: bool = True) -> pd.DataFrame:
        """The training columns of `X`: by name, or by position if either table has no names. See `fit`."""
        return self._select(X, named).copy()

    def _select(self, X: Any, named: bool = True) -> pd.DataFrame:
        """It may share its values with `X`."""
        check_is_fitted(self)
        frame = as_frame(X, copy=False)
        if not (self.named_ and named and has_names(X)):
            if frame.shape[1] != len(self.columns_):
                raise InputError(f"X has {frame.shape[1]} columns, but training had {len(self.columns_)}.")
            return frame.set_axis(self.columns_, axis=1)
        if frame.columns.tolist() == self.columns_:
            return frame
        others = frame.columns.difference(self.columns_)
        found = {name: [name] if name in frame else matches(name, others) for name in self.columns_}
        if missing := [name for name, sources in found.items() if len(sources) != 1]:
            raise InputError(f"X lacks these training columns: {', '.join(map(repr, missing))}.")
        return frame[[sources[0] for sources in found.values()]].set_axis(self.columns_, axis=1)

    def raw_numbers(self, frame: pd.DataFrame) -> Array:
        """The numeric columns in their own units, with NaN where a value is missing."""
        return number_table(frame, self.numeric_)

    @property
    def positions(self) -> dict[str, Array]:
        """The encoded columns of each raw one: a number's own, or one for each level of a category."""
        return self.schema_.positions

    def as_recorded(self, gaps: Collection[str] = ()) -> Self:
        """A copy that scales nothing, so that a model's own thresholds meet the very values of the table.

        Args:
            gaps: Columns that are not imputed either. A missing value is `GAP` in each encoded column.
        """
        other = copy(self)
        other.offset_, other.divisor_ = np.zeros_like(self.offset_), np.ones_like(self.divisor_)
        other.fill_ = np.where(np.isin(self.numeric_, list(gaps)), GAP, self.fill_)
        other.commonest_ = {name: level for name, level in self.commonest_.items() if name not in gaps}
        return other

    def with_divisor(self, divisor: Array) -> Self:
        """A copy that divides each encoded column by `divisor`. An infinite one makes the column 0."""
        other = copy(self)
        other.divisor_ = divisor
        return other

    def with_schema(self, **changes: Any) -> Self:
        """A copy whose schema has these other fields. They must leave the encoding as it is."""
        other = copy(self)
        other.schema_ = replace(self.schema_, **changes)
        return other

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What was learnt, as JSON content and arrays."""
        content, arrays = self.schema_.state()
        content["learnt"]["commonest"] = self.commonest_
        arrays |= prefixed("regression", self.regression_.arrays()) if self.regression_ else {}
        return content | {"options": self.get_params()}, arrays | {n: getattr(self, f"{n}_") for n in _ARRAYS}

    @classmethod
    def from_state(cls, content: dict[str, Any], arrays: dict[str, Array]) -> Self:
        restored = cls(**content["options"])
        restored.commonest_ = content["learnt"]["commonest"]
        for name in _ARRAYS:
            setattr(restored, f"{name}_", arrays[name])
        regression = under("regression", arrays)
        restored.regression_ = Regression(**regression) if regression else None
        if "ranges" not in arrays:
            arrays = arrays | {"ranges": restored._estimated_ranges().stacked()}
        restored.schema_ = Schema.from_state(content, arrays)
        return restored

    def _estimated_ranges(self) -> Ranges:
        """Format 1 kept no ranges, but its scaling and imputing tell something of them."""
        if len(self.neighbours_):
            return Ranges.of(self.neighbours_)
        offset, divisor, deviation = (
            a[: len(self.fill_)] for a in (self.offset_, self.divisor_, self.deviation_)
        )
        if self.scale == "minmax":
            return Ranges.from_moments(self.fill_, deviation, np.array([offset, offset + divisor]))
        return Ranges.from_moments(offset, deviation)

    def _scaled(self, encoded: Array) -> Array:
        """In place, which spares a long table two copies."""
        encoded -= self.offset_
        encoded /= self.divisor_
        return encoded

    def _categories(self, frame: pd.DataFrame) -> dict[str, Factorized]:
        return {name: factorized(frame[name]) for name in self.levels_}

    def _unscaled(self, raw: Array, categories: Mapping[str, Factorized]) -> Array:
        """`raw` holds the numbers, and may itself be the result."""
        if self.levels_ or self.regression_:
            return self.filled(self._with_indicators(raw, categories))
        return self._impute(raw)

    def with_gaps(self, frame: pd.DataFrame, raw: Array) -> Array:
        """The encoded columns before imputing and scaling, with NaN where a value is missing."""
        return self._with_indicators(raw, self._categories(frame))

    def _with_indicators(self, raw: Array, categories: Mapping[str, Factorized]) -> Array:
        return np.hstack([raw, *(_indicators(categories[name], own) for name, own in self.levels_.items())])

    def _usual(self, name: str) -> list[bool] | float:
        if name not in self.commonest_:
            return GAP
        return [level == self.commonest_[name] for level in self.levels_[name]]

    def filled(self, table: Array) -> Array:
        """A table `with_gaps`, with each of those imputed."""
        if not (gaps := np.isnan(table)).any():
            return table
        regression, numbers, filled = self.regression_, len(self.numeric_), table.copy()
        expected = regression.expected(table) if regression else table
        if regression:
            np.copyto(filled, expected.clip(*regression.ends), where=gaps)
        else:
            filled[:, :numbers] = self._impute(table[:, :numbers])
        for name in self.levels_:
            own = self.positions[name]
            if not (rows := gaps[:, own[0]]).any():
                continue
            cells = np.ix_(rows, own)
            # A level that followed the other columns would also move the number that it spells out.
            follows = regression and name not in self.schema_.number_of
            filled[cells] = (
                expected[cells].argmax(1)[:, None] == range(len(own)) if follows else self._usual(name)
            )
        return filled

    def _impute(self, raw: Array) -> Array:
        if not (gaps := np.isnan(raw)).any():
            return raw
        if self.impute == "knn":
            return fill_gaps(raw, self.neighbours_, self.fill_)
        return np.where(gaps, self.fill_, raw)


def _indicators(column: Factorized, levels: list[str]) -> Array:
    """A category's 0/1 columns, with NaN in the rows that have no level."""
    block, missing = column.places(levels)[:, None] == np.arange(len(levels)), column.codes < 0
    return np.where(missing[:, None], np.nan, block) if missing.any() else block


def _commonest(column: pd.Series) -> str:
    """Of several, the first in the alphabet."""
    codes, cells = factorized(column)
    counts = Counter[str]()
    for cell, count in zip(cells, np.bincount(codes[codes >= 0]), strict=True):
        counts[label(cell)] += count
    return max(sorted(counts), key=counts.__getitem__)
