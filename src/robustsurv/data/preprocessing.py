"""Imputing, one-hot encoding and scaling, all learnt from training rows."""

import warnings
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.columns import as_frame, has_names, is_numeric, labels, numbers, refuse_numbers_as_text
from robustsurv.data.derived.pairs import Derived, find_derived
from robustsurv.data.files.reading import Reading, from_json, readings_of, to_json
from robustsurv.data.files.text import matches
from robustsurv.data.neighbours import fill_gaps
from robustsurv.data.new_rows import ExtrapolationWarning, UnseenCategoryWarning, read_rows, unlike_training
from robustsurv.data.ranges import Ranges
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array

__all__ = ["ExtrapolationWarning", "Preprocessor", "UnseenCategoryWarning"]

CHOICES = {
    "impute": ("mean", "median", "knn"),
    "scale": ("standard", "minmax"),
    "levels": ("seen", "declared"),
}
# Stands for a missing value after `as_recorded`. Regions and attacks cannot do sums with NaN.
GAP = 2.0**100
_ARRAYS = ("fill", "offset", "divisor", "deviation", "neighbours")


@dataclass(kw_only=True, repr=False, eq=False)
class Preprocessor(TransformerMixin, BaseEstimator):
    """Turns raw columns into a float64 matrix whose width and meaning never depend on the batch.

    Numeric columns come first, then one column for each level of each categorical column. A missing
    category takes the commonest training level. An unseen level belongs to none of the known ones.
    It raises an `ExtrapolationWarning`, and so does a number outside its column's plausible range.

    Text, booleans and pandas categories count as categories. Names and levels are matched as in a file, so
    ``"II "`` is ``"ii"``, and 1 is ``"yes"``. The warning for an unseen level is the subclass
    `UnseenCategoryWarning`.

    Args:
        impute: Fills a missing number by the training ``"mean"`` or ``"median"``, or (``"knn"``) by the mean
            of the five nearest training rows and any that tie with the fifth. The last keeps the training
            numbers, so treat a saved model as patient data.
        scale: ``"standard"`` standardises every encoded column, and ``"minmax"`` maps it to [0, 1] on the
            training rows.
        levels: ``"declared"`` also gives a column to each unused level of a pandas category.

    Attributes:
        readings_: The missing codes, recodes and units with which `read_cohort` read the training rows.
        ranges_: The values that each numeric column can plausibly take.
        derived_: The columns that follow from a numeric one, such as its square, its log or its band.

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

    impute: Literal["mean", "median", "knn"] = "mean"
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
        frame = as_frame(X)
        if frame.shape[1] == 0:
            raise InputError("X has no columns. For a curve without features, give it one constant column.")
        self.columns_: list[str] = list(frame.columns)
        self.named_ = named and has_names(X)
        self.numeric_ = [name for name in self.columns_ if is_numeric(frame[name])]
        self.levels_: dict[str, list[str]] = {}
        self.commonest_: dict[str, str] = {}
        for name in self.columns_:
            if frame[name].isna().all():
                raise InputError(f'X: column "{name}" has no value in the training rows. Drop it.')
            if name not in self.numeric_:
                self._learn_levels(frame[name])
        raw = self.raw_numbers(frame)
        self.readings_: dict[str, Reading] = {n: r for n, r in readings_of(frame).items() if n in frame}
        self.ranges_ = Ranges.of(raw)
        self.twins_ = self._find_twins(frame, raw)
        codes = {name: pd.factorize(frame[name])[0] for name in self.levels_}
        self.derived_ = find_derived(self.numeric_, raw, codes, self.twins_)
        self.fill_ = np.nanmedian(raw, axis=0) if self.impute == "median" else np.nanmean(raw, axis=0)
        # The mean of a constant column can be off by rounding, which scaling would then blow up.
        self.fill_ = self.fill_.clip(np.nanmin(raw, axis=0), np.nanmax(raw, axis=0))
        self.neighbours_ = np.ascontiguousarray(raw if self.impute == "knn" else raw[:0])
        encoded = self._encode(frame)
        constant = np.ptp(encoded, axis=0) == 0
        self.deviation_ = np.where(constant, 1, encoded.std(axis=0))
        if self.scale == "standard":
            self.offset_, self.divisor_ = encoded.mean(axis=0), self.deviation_
        else:
            self.offset_, self.divisor_ = encoded.min(axis=0), np.where(constant, 1, np.ptp(encoded, axis=0))
        return self

    def transform(self, X: Any) -> Array:
        """Encode rows as the training rows were encoded.

        Args:
            X: Raw rows. Columns are matched by name, others are ignored, and a missing one is named in the
                error.

        Returns:
            Shape (rows, encoded columns).
        """
        frame = self.read(X)
        for found in unlike_training(self, frame):
            where = f"{found.rows.sum()} of {len(frame)} rows, first at position {found.rows.argmax()}"
            warnings.warn(f'column "{found.column}": {where}: {found.reason}.', found.warning, stacklevel=3)
        return (self._encode(frame) - self.offset_) / self.divisor_

    def read(self, X: Any) -> pd.DataFrame:
        """The training columns of `X` as numbers and training levels, however their cells are spelt."""
        return read_rows(self, self.select(X))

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
        check_is_fitted(self)
        frame = as_frame(X)
        if not (self.named_ and named and has_names(X)):
            if frame.shape[1] != len(self.columns_):
                raise InputError(f"X has {frame.shape[1]} columns, but training had {len(self.columns_)}.")
            return frame.set_axis(self.columns_, axis=1)
        others = frame.columns.difference(self.columns_)
        found = {name: [name] if name in frame else matches(name, others) for name in self.columns_}
        if missing := [name for name, sources in found.items() if len(sources) != 1]:
            raise InputError(f"X lacks these training columns: {', '.join(map(repr, missing))}.")
        return frame[[sources[0] for sources in found.values()]].set_axis(self.columns_, axis=1)

    def raw_numbers(self, frame: pd.DataFrame) -> Array:
        """The numeric columns in their own units, with NaN where a value is missing."""
        return np.array([numbers(frame[name]) for name in self.numeric_]).reshape(-1, len(frame)).T

    @property
    def positions(self) -> dict[str, Array]:
        """The encoded columns of each raw one: a number's own, or one for each level of a category."""
        sizes = {**dict.fromkeys(self.numeric_, 1), **{name: len(own) for name, own in self.levels_.items()}}
        ends = np.cumsum(list(sizes.values()))
        return {
            name: np.arange(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)
        }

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

    def with_readings(self, readings: Mapping[str, Reading]) -> Self:
        """A copy that reads these columns' cells so."""
        other = copy(self)
        other.readings_ = {**self.readings_, **readings}
        return other

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What was learnt, as JSON content and arrays."""
        learnt = ("columns", "named", "numeric", "levels", "commonest", "twins", "derived")
        content = {"options": self.get_params(), "learnt": {n: getattr(self, f"{n}_") for n in learnt}}
        arrays = {name: getattr(self, f"{name}_") for name in _ARRAYS}
        return content | {"readings": to_json(self.readings_)}, arrays | {"ranges": self.ranges_.stacked()}

    @classmethod
    def from_state(cls, content: dict[str, Any], arrays: dict[str, Array]) -> Self:
        restored = cls(**content["options"])
        for name, value in {**content["learnt"], **arrays}.items():
            setattr(restored, f"{name}_", value)
        restored.derived_ = [Derived(*pair) for pair in content["learnt"].get("derived", ())]
        restored.readings_ = from_json(content.get("readings", {}))
        restored.ranges_ = Ranges(*arrays["ranges"]) if "ranges" in arrays else restored._derived_ranges()
        return restored

    def _derived_ranges(self) -> Ranges:
        """Format 1 kept no ranges, but its scaling and imputing tell something of them."""
        if len(self.neighbours_):
            return Ranges.of(self.neighbours_)
        offset, divisor, deviation = (
            a[: len(self.numeric_)] for a in (self.offset_, self.divisor_, self.deviation_)
        )
        if self.scale == "minmax":
            return Ranges.from_moments(self.fill_, deviation, np.array([offset, offset + divisor]))
        return Ranges.from_moments(offset, deviation)

    def _learn_levels(self, column: pd.Series) -> None:
        seen, counts = np.unique(labels(column.dropna()), return_counts=True)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            refuse_numbers_as_text(column.name, seen)
        self.commonest_[column.name] = seen[counts.argmax()]
        if self.levels == "declared" and isinstance(column.dtype, pd.CategoricalDtype):
            seen = labels(column.cat.categories.to_series())
        self.levels_[column.name] = sorted(set(seen))

    def _find_twins(self, frame: pd.DataFrame, raw: Array) -> dict[str, str]:
        """Each categorical column whose levels spell out a numeric column, with that column."""

        def key(values: Array) -> bytes:  # NaN and zero have several spellings in bits
            return np.where(np.isnan(values), np.nan, values + 0.0).tobytes()

        unclaimed: dict[bytes, list[str]] = {}
        for number, values in zip(self.numeric_, raw.T, strict=True):
            if np.nanmin(values) < np.nanmax(values):
                unclaimed.setdefault(key(values), []).append(number)
        twins: dict[str, str] = {}
        for name in self.levels_:
            if same := unclaimed.get(key(pd.to_numeric(labels(frame[name]), errors="coerce").astype(float))):
                twins[name] = same.pop(0)
        return twins

    def _encode(self, frame: pd.DataFrame) -> Array:
        blocks = [self._impute(self.raw_numbers(frame))]
        for name, levels in self.levels_.items():
            missing = frame[name].isna().to_numpy()
            given = np.where(missing, self.commonest_.get(name, ""), labels(frame[name]))
            block = pd.Index(levels, dtype=object).get_indexer(given)[:, None] == np.arange(len(levels))
            blocks.append(block if name in self.commonest_ else np.where(missing[:, None], GAP, block))
        return np.hstack(blocks, dtype=float)

    def _impute(self, raw: Array) -> Array:
        if self.impute == "knn" and np.isnan(raw).any():
            return fill_gaps(raw, self.neighbours_, self.fill_)
        return np.where(np.isnan(raw), self.fill_, raw)
