"""How the training rows' values are spread, without any one row. It tells how surprising a reading is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from robustsurv.outcomes import Array

# Sorted values are cut at so many equal steps of their normal score, which gives the tails small groups.
_GROUPS, _REACH, _SMALLEST_GROUP = 44, 3.3, 5
_FEWEST_ROWS, _MOST_ROWS, _MOST_CORRELATED = 20, 50_000, 100
# A correlation within so many standard errors of 0 is taken as 0.
_CLEAR = 3
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False)
class Marginal:
    """One column's distribution, as `counts` of rows at rising `values`. A category's count from 0."""

    values: Array
    counts: Array

    @property
    def has_few_values(self) -> bool:
        return len(self.values) < _FEW_VALUES

    @cached_property
    def shares(self) -> Array:
        return self.counts / self.counts.sum()

    @cached_property
    def scores(self) -> Array:
        """The normal score of each value, with the mean 0 and, unless there is just one, the variance 1."""
        scores = ndtri((self.shares.cumsum() - self.shares / 2).clip(1e-6, 1 - 1e-6))
        scores -= self.shares @ scores
        return scores / (np.sqrt(self.shares @ scores**2) or 1)

    def score(self, values: Array) -> Array:
        """The normal score of any values. Beyond the outermost groups it goes on, but not far."""
        return np.interp(values, *self.continued)

    @cached_property
    def continued(self) -> tuple[Array, Array]:
        """The values and their scores, with one more at each end, along the line from two scores inward."""
        values, scores = self.values, self.scores
        if self.has_few_values:
            return values, scores
        inner = np.clip(scores[[0, -1]] + [2, -2], scores[0], scores[-1])
        beyond = 2 * values[[0, -1]] - np.interp(inner, scores, values)
        further = 2 * scores[[0, -1]] - inner
        return np.r_[beyond[0], values, beyond[1]], np.r_[further[0], scores, further[1]]

    def shares_of(self, levels: Array) -> Array:
        """The share of rows at each of these rising values, if the column has no others."""
        return np.array([self.shares @ np.interp(self.values, levels, own) for own in np.eye(len(levels))])


@dataclass(frozen=True, eq=False)
class Population:
    """Smoothed quantiles of each number, counts of each category's levels, and the columns' correlations.

    Attributes:
        numbers: The numeric columns, with the count of values that each had in `present`.
        means: Shape (groups, numbers). Each is the mean of at least five neighbouring values, or else 0.
        level_counts: For each category, in the order of its levels.
        correlation: Of the normal scores of the numbers and then the categories. Empty beyond 100 columns.
    """

    numbers: list[str]
    present: Array
    means: Array
    level_counts: dict[str, list[int]]
    correlation: Array

    @classmethod
    def of(
        cls, numbers: Sequence[str], raw: Array, codes: Mapping[str, Array], sizes: Mapping[str, int]
    ) -> Self | None:
        """Of a table's rows, or None if they are too few.

        Args:
            numbers, raw: The names and values of the numbers, shape (rows, numbers), with NaN for gaps.
            codes, sizes: For each category, the place of each row's level or -1, and how many levels it has.
        """
        if (rows := len(raw)) < _FEWEST_ROWS:
            return None
        counts = {n: np.bincount(own[own >= 0], minlength=sizes[n]).tolist() for n, own in codes.items()}
        some = np.random.default_rng(0).choice(rows, _MOST_ROWS, False) if rows > _MOST_ROWS else slice(None)
        raw = raw[some]
        present, means = (~np.isnan(raw)).sum(axis=0), np.zeros((_GROUPS, len(numbers)))
        rising = np.sort(raw, axis=0)
        for count in np.unique(present[present >= _FEWEST_ROWS]).tolist():
            cuts, columns = _cuts(count), np.flatnonzero(present == count)
            own = rising[:count, columns]
            found = np.add.reduceat(own, cuts[:-1], axis=0) / np.diff(cuts)[:, None]
            # Without rounding error, the mean of equal values is that value.
            means[: len(found), columns] = found.clip(own[cuts[:-1]], own[cuts[1:] - 1])
        apart = cls(list(numbers), present, means, counts, np.zeros((0, 0), np.float32))
        if len(apart.columns) > _MOST_CORRELATED:
            return apart
        values = [*raw.T, *(np.where(own[some] < 0, np.nan, own[some]) for own in codes.values())]
        scores = [
            marginal.score(own) if (marginal := apart.marginal(name)) else np.zeros(len(own))
            for name, own in zip(apart.columns, values, strict=True)
        ]
        return cls(list(numbers), present, means, counts, _clear(np.array(scores).T).astype(np.float32))

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each with its place in the `correlation`."""
        return {name: place for place, name in enumerate([*self.numbers, *self.level_counts])}

    def marginal(self, name: str) -> Marginal | None:
        """None if too few rows had a value."""
        if name in self.level_counts:
            counts = np.array(self.level_counts[name], dtype=float)
            return Marginal(np.arange(float(len(counts))), counts) if counts.sum() >= _FEWEST_ROWS else None
        if (count := int(self.present[self.columns[name]])) < _FEWEST_ROWS:
            return None
        sizes = np.diff(_cuts(count))
        values, place = np.unique(self.means[: len(sizes), self.columns[name]], return_inverse=True)
        return Marginal(values, np.bincount(place, sizes))

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """As JSON content and arrays."""
        content = {"numbers": self.numbers, "level_counts": self.level_counts}
        return content, {name: getattr(self, name) for name in ("present", "means", "correlation")}


def pairwise_correlation(scores: Array) -> tuple[Array, Array]:
    """Of centred columns with NaN for gaps: each two's correlation, and the rows that have both."""
    known, filled = 1.0 * ~np.isnan(scores), np.nan_to_num(scores)
    squares = (filled**2).T @ known
    correlation = filled.T @ filled / np.sqrt(squares * squares.T).clip(min=1e-12)
    np.fill_diagonal(correlation, 1)
    return correlation, known.T @ known


def nearest_covariance(matrix: Array, least: float) -> Array:
    """A symmetric `matrix` with its diagonal kept, and its correlations' eigenvalues raised to `least`."""
    size = np.sqrt(np.diag(matrix))
    values, vectors = np.linalg.eigh(matrix / np.outer(size, size))
    if not len(values) or values[0] >= least:
        return matrix
    mended = (vectors * values.clip(min=least)) @ vectors.T
    size = size / np.sqrt(np.diag(mended))
    return mended * np.outer(size, size)


def _clear(scores: Array) -> Array:
    correlation, pairs = pairwise_correlation(scores)
    return np.where(np.abs(correlation) * np.sqrt(pairs) < _CLEAR, np.eye(len(pairs)), correlation)


@lru_cache(maxsize=64)
def _cuts(count: int) -> Array:
    """Where the groups of so many sorted values begin, and then their end. The two tails are cut alike."""
    lower = [0]
    for cut in np.rint(count * ndtr(np.linspace(-_REACH, 0, _GROUPS // 2 + 1)[1:-1])).astype(int).tolist():
        if lower[-1] + _SMALLEST_GROUP <= cut <= count // 2 - _SMALLEST_GROUP:
            lower.append(cut)
    return np.array([*lower, count // 2, *(count - cut for cut in reversed(lower))])
