"""Imputing, one-hot encoding and scaling, all learnt from training rows."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.columns import as_frame, has_names, is_numeric, labels, numbers, refuse_numbers_as_text
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array

CHOICES = {
    "impute": ("mean", "median", "knn"),
    "scale": ("standard", "minmax"),
    "levels": ("seen", "declared"),
}
_ARRAYS = ("fill", "offset", "divisor", "deviation", "neighbours")


class UnseenCategoryWarning(UserWarning):
    """A category level that the training rows did not have."""


@dataclass(kw_only=True, repr=False, eq=False)
class Preprocessor(TransformerMixin, BaseEstimator):
    """Turns raw columns into a float64 matrix whose width and meaning never depend on the batch.

    Numeric columns come first, then one column for each level of each categorical column. A missing
    category takes the commonest training level. An unseen level belongs to none of the known ones,
    and raises an `UnseenCategoryWarning`.

    Args:
        impute: Fills a missing number by the training mean or median, or (``"knn"``) by the mean of
            the five nearest training rows. The last keeps the training numbers, also in a saved model.
        scale: Every encoded column is standardised, or mapped to [0, 1] on the training rows.
        levels: ``"declared"`` also gives a column to each unused level of a pandas category.
    """

    impute: Literal["mean", "median", "knn"] = "mean"
    scale: Literal["standard", "minmax"] = "standard"
    levels: Literal["seen", "declared"] = "seen"

    def fit(self, X: Any, y: Any = None) -> Self:
        for option, valid in CHOICES.items():
            if getattr(self, option) not in valid:
                raise InputError(f"Preprocessor: {unknown(option, getattr(self, option), valid)}")
        frame = as_frame(X)
        if frame.shape[1] == 0:
            raise InputError("X has no columns. For a curve without features, give it one constant column.")
        self.columns_: list[str] = list(frame.columns)
        self.named_ = has_names(X)
        self.numeric_ = [name for name in self.columns_ if is_numeric(frame[name])]
        self.levels_: dict[str, list[str]] = {}
        self.commonest_: dict[str, str] = {}
        for name in self.columns_:
            if frame[name].isna().all():
                raise InputError(f'X: column "{name}" has no value in the training rows. Drop it.')
            if name not in self.numeric_:
                self._learn_levels(frame[name])
        raw = self.raw_numbers(frame)
        self.twins_ = self._find_twins(frame, raw)
        self.fill_ = np.nanmedian(raw, axis=0) if self.impute == "median" else np.nanmean(raw, axis=0)
        # The mean of a constant column can be off by rounding, which scaling would then blow up.
        self.fill_ = self.fill_.clip(np.nanmin(raw, axis=0), np.nanmax(raw, axis=0))
        self.neighbours_ = raw if self.impute == "knn" else raw[:0]
        encoded = self._encode(frame)
        constant = np.ptp(encoded, axis=0) == 0
        self.deviation_ = np.where(constant, 1, encoded.std(axis=0))
        if self.scale == "standard":
            self.offset_, self.divisor_ = encoded.mean(axis=0), self.deviation_
        else:
            self.offset_, self.divisor_ = encoded.min(axis=0), np.where(constant, 1, np.ptp(encoded, axis=0))
        return self

    def transform(self, X: Any) -> Array:
        """Shape (rows, encoded columns). Columns are matched by name, and others are ignored."""
        return (self._encode(self.select(X)) - self.offset_) / self.divisor_

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        indicators = [f"{name}={level}" for name, levels in self.levels_.items() for level in levels]
        return np.array(self.numeric_ + indicators, dtype=object)

    def select(self, X: Any) -> pd.DataFrame:
        """The training columns of `X`: by name, or by position if either table has no names."""
        check_is_fitted(self)
        frame = as_frame(X)
        if not (self.named_ and has_names(X)):
            if frame.shape[1] != len(self.columns_):
                raise InputError(f"X has {frame.shape[1]} columns, but training had {len(self.columns_)}.")
            return frame.set_axis(self.columns_, axis=1)
        missing = [name for name in self.columns_ if name not in frame]
        if missing:
            raise InputError(f"X lacks these training columns: {', '.join(map(repr, missing))}.")
        return frame[self.columns_]

    def raw_numbers(self, frame: pd.DataFrame) -> Array:
        """The numeric columns in their own units, with NaN where a value is missing."""
        return np.array([numbers(frame[name]) for name in self.numeric_]).reshape(-1, len(frame)).T

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What was learnt, as JSON content and arrays."""
        learnt = ("columns", "named", "numeric", "levels", "commonest", "twins")
        content = {"options": self.get_params(), "learnt": {n: getattr(self, f"{n}_") for n in learnt}}
        return content, {name: getattr(self, f"{name}_") for name in _ARRAYS}

    @classmethod
    def from_state(cls, content: dict[str, Any], arrays: dict[str, Array]) -> Self:
        restored = cls(**content["options"])
        for name, value in {**content["learnt"], **arrays}.items():
            setattr(restored, f"{name}_", value)
        return restored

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
        twins: dict[str, str] = {}
        for name in self.levels_:
            spelt = pd.to_numeric(labels(frame[name]), errors="coerce").astype(float)
            for number, values in zip(self.numeric_, raw.T, strict=True):
                same = np.array_equal(spelt, values, equal_nan=True)
                if same and np.nanmin(values) < np.nanmax(values) and number not in twins.values():
                    twins[name] = number
                    break
        return twins

    def _encode(self, frame: pd.DataFrame) -> Array:
        blocks = [self._impute(self.raw_numbers(frame))]
        for name, levels in self.levels_.items():
            given = np.where(frame[name].isna(), self.commonest_[name], labels(frame[name]))
            if set(levels) <= {"False", "True"}:  # an array holds a boolean column as 0 and 1
                given = np.where(given == "1", "True", np.where(given == "0", "False", given))
            position = pd.Index(levels, dtype=object).get_indexer(given)
            if (position < 0).any():
                unseen = ", ".join(map(repr, sorted(set(given[position < 0]))[:5]))
                message = f'column "{name}": {(position < 0).sum()} rows have levels not seen in training'
                warnings.warn(f"{message} ({unseen}).", UnseenCategoryWarning, stacklevel=3)
            blocks.append(position[:, None] == np.arange(len(levels)))
        return np.hstack(blocks, dtype=float)

    def _impute(self, raw: Array) -> Array:
        if self.impute != "knn" or not np.isnan(raw).any():
            return np.where(np.isnan(raw), self.fill_, raw)
        from sklearn.impute import KNNImputer

        # Distances are taken in standard deviations, so that no unit outweighs the others.
        spread = np.nanstd(self.neighbours_, axis=0)
        spread[np.nanmin(self.neighbours_, axis=0) == np.nanmax(self.neighbours_, axis=0)] = 1
        imputer = KNNImputer().fit((self.neighbours_ - self.fill_) / spread)
        filled = imputer.transform((raw - self.fill_) / spread) * spread + self.fill_
        return np.where(np.isnan(raw), filled, raw)
