"""The values that a numeric column can plausibly take, judged by the training rows."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np

from robustsurv.data.files.spelling import NINES
from robustsurv.outcomes import Array

# A column sits elsewhere only if at least this many of its values, and this share, were never reached.
_FEWEST_BEYOND, _SHARE_BEYOND = 3, 0.1


@dataclass(frozen=True)
class Ranges:
    """Three nested intervals for each column, each of the shape (2, columns).

    Attributes:
        usual: Holds nine in ten training values, zeros aside.
        seen: Holds all of those.
        plausible: Leaves room for the tails that training did not happen to reach.
    """

    usual: Array
    seen: Array
    plausible: Array

    @classmethod
    def of(cls, raw: Array) -> "Ranges":
        """From training values of the shape (rows, columns), with NaN where one is missing."""
        if not raw.shape[1]:
            return cls(*np.zeros((3, 2, 0)))
        ends = np.array([np.nanmin(raw, axis=0), np.nanmax(raw, axis=0)])
        # A few rows show less of a tail than many do.
        reach = 1 + 50 / (~np.isnan(raw)).sum(axis=0)
        tails = _with_tails(ends, np.nanmean(raw, axis=0).clip(*ends), reach)
        # Two values are codes, as for sex, and a third is another coding rather than a tail.
        coded = ((raw == ends[0]) | (raw == ends[1]) | np.isnan(raw)).all(axis=0)
        # 0 is the same in every unit, so it says nothing of where a column lies.
        telling = np.where((raw == 0) & (ends != 0).any(axis=0), np.nan, raw)
        lowest, low, high, highest = _quantiles(telling, [0, 0.05, 0.95, 1])
        return cls(np.array([low, high]), np.array([lowest, highest]), np.where(coded, ends, tails))

    @classmethod
    def from_moments(cls, mean: Array, deviation: Array, ends: Array | None = None) -> "Ranges":
        """For a model of format 1, which kept no more than these."""
        # Most of an amount whose mean exceeds its deviation lies above a tenth of that mean.
        floor = np.where(mean > deviation, mean / 10, -np.inf)
        # A column may be mostly 0. Its other values then lie near its mean square over its mean.
        sparse = (mean > 0) & (mean <= deviation)
        ceiling = 2 * np.divide(mean**2 + deviation**2, mean, out=np.full_like(mean, -np.inf), where=sparse)
        usual, seen = (
            np.array([np.maximum(mean - n * deviation, floor), np.maximum(mean + n * deviation, ceiling)])
            for n in (2, 3)
        )
        if ends is not None:
            return cls(
                usual.clip(*ends), np.array([np.maximum(ends[0], seen[0]), ends[1]]), _with_tails(ends, mean)
            )
        # Such an amount has no long lower tail either. Any column may have a long upper one.
        below = np.select([mean > 3 * deviation, mean > deviation], [6, 4], 20)
        return cls(usual, seen, np.array([mean - below * deviation, mean + 20 * deviation]))

    def stacked(self) -> Array:
        """Shape (3, 2, columns). ``Ranges(*stacked)`` undoes it."""
        return np.array(astuple(self))

    def with_zeros(self) -> Array:
        """The training values' ends, as far as these ranges show them. For a model that kept no others."""
        return np.array([np.where(self.plausible[0] == 0, 0, self.seen[0]), self.seen[1]])

    def unlike(self, raw: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each column that has `implausible` values or lies `elsewhere`, with the rows of both."""
        lowest, highest = np.fmin.reduce(raw, initial=np.inf), np.fmax.reduce(raw, initial=-np.inf)
        below, above = (np.count_nonzero(side, axis=0) for side in (raw < self.seen[0], raw > self.seen[1]))
        # Most columns are cleared by their ends, and by how few of their values are new.
        doubtful = (lowest < self.plausible[0]) | (highest > self.plausible[1])
        doubtful |= highest > np.maximum(min(NINES) - 1, 1.5 * np.abs(self.seen[1]))
        filled = np.count_nonzero((raw != 0) & ~np.isnan(raw), axis=0)
        doubtful |= np.maximum(below, above) >= np.maximum(_FEWEST_BEYOND, _SHARE_BEYOND * filled)
        own, raw = Ranges(*self.stacked()[..., doubtful]), raw[:, doubtful]
        for j, *rows in zip(
            np.flatnonzero(doubtful), own.implausible(raw).T, own.elsewhere(raw).T, strict=True
        ):
            if np.any(rows):
                yield j, *rows

    def implausible(self, raw: Array) -> Array:
        """Whether each value is outside its column's plausible range, shape (rows, columns)."""
        slack = 1e-6 * np.abs(self.plausible).max(axis=0, initial=0)  # for values that went through float32
        low, high = self.plausible
        # An amount that comes close to 0 may be 0.
        below = (raw < low - slack) & ~((raw == 0) & (low < self.usual[1] / 20) & (low < self.seen[0]))
        nines = np.isin(raw, NINES) & (raw > 1.5 * np.abs(self.seen[1]))
        return below | nines | (raw > high + slack)

    def elsewhere(self, raw: Array) -> Array:
        """The values, zeros aside, of each column that lies to one side of the training values as a whole."""
        raw = np.where(raw == 0, np.nan, raw)
        filled = (~np.isnan(raw)).sum(axis=0)
        enough = np.maximum(_FEWEST_BEYOND, _SHARE_BEYOND * filled)
        sides = [(raw < self.usual[0], raw < self.seen[0]), (raw > self.usual[1], raw > self.seen[1])]
        low, high = ((2 * odd.sum(axis=0) > filled) & (new.sum(axis=0) >= enough) for odd, new in sides)
        return (low | high) & ~np.isnan(raw)


def _quantiles(raw: Array, shares: list[float]) -> Array:
    """`np.nanquantile` of each column. That goes one by one, and this takes all with as many values."""
    rising, counts = np.sort(raw, axis=0), (~np.isnan(raw)).sum(axis=0)
    quantiles = np.full((len(shares), raw.shape[1]), np.nan)
    for count in np.unique(counts[counts > 0]):
        quantiles[:, counts == count] = np.quantile(rising[:count, counts == count], shares, axis=0)
    return quantiles


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _with_tails(seen: Array, mean: Array, reach: float | Array = 1.0) -> Array:
    """Each end goes twice as far again from the mean. An amount, which is never negative, falls by ratios."""
    lowest, highest = seen
    low, high = lowest - 2 * reach * (mean - lowest), highest + 2 * reach * (highest - mean)
    amount = (lowest >= 0) & (mean > 0)
    return np.array([np.where(amount, lowest * (lowest / mean) ** reach, low), high])
