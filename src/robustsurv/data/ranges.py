"""The values that a numeric column can plausibly take, judged by the training rows."""

from dataclasses import astuple, dataclass

import numpy as np

from robustsurv.outcomes import Array

# A column sits elsewhere only if at least this many of its values, and this share, were never reached.
_FEWEST_BEYOND, _SHARE_BEYOND = 3, 0.1


@dataclass(frozen=True)
class Ranges:
    """Three nested intervals for each column, each of the shape (2, columns).

    Attributes:
        usual: Holds nine in ten training values.
        seen: Holds them all.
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
        seen = np.array([np.nanmin(raw, axis=0), np.nanmax(raw, axis=0)])
        # Two values are codes, as for sex, and a third is another coding rather than a tail.
        coded = ((raw == seen[0]) | (raw == seen[1]) | np.isnan(raw)).all(axis=0)
        # A few rows show less of a tail than many do.
        reach = 1 + 50 / (~np.isnan(raw)).sum(axis=0)
        plausible = np.where(coded, seen, _with_tails(seen, np.nanmean(raw, axis=0).clip(*seen), reach))
        return cls(np.nanquantile(raw, [0.05, 0.95], axis=0), seen, plausible)

    @classmethod
    def from_moments(cls, mean: Array, deviation: Array, seen: Array | None = None) -> "Ranges":
        """For a model of format 1, which kept no more than these."""

        def within(below: float | Array, above: float) -> Array:
            return np.array([mean - below * deviation, mean + above * deviation])

        if seen is not None:
            return cls(within(2, 2).clip(*seen), seen, _with_tails(seen, mean))
        # A column that stays well above 0 has no long lower tail. Any column may have a long upper one.
        positive = mean > 3 * deviation
        return cls(within(2, 2), within(3, 3), within(np.where(positive, 6, 20), 20))

    def stacked(self) -> Array:
        """Shape (3, 2, columns). ``Ranges(*stacked)`` undoes it."""
        return np.array(astuple(self))

    def implausible(self, raw: Array) -> Array:
        """Whether each value is outside its column's plausible range, shape (rows, columns)."""
        slack = 1e-6 * np.abs(self.plausible).max(axis=0, initial=0)  # for values that went through float32
        return (raw < self.plausible[0] - slack) | (raw > self.plausible[1] + slack)

    def elsewhere(self, raw: Array) -> Array:
        """Whether each column as a whole lies to one side of the training values, as in other units."""
        filled = (~np.isnan(raw)).sum(axis=0)
        enough = np.maximum(_FEWEST_BEYOND, _SHARE_BEYOND * filled)
        sides = [(raw < self.usual[0], raw < self.seen[0]), (raw > self.usual[1], raw > self.seen[1])]
        low, high = ((2 * odd.sum(axis=0) > filled) & (new.sum(axis=0) >= enough) for odd, new in sides)
        return low | high


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _with_tails(seen: Array, mean: Array, reach: float | Array = 1.0) -> Array:
    """Each end goes twice as far again from the mean. An amount, which is never negative, goes by ratios."""
    lowest, highest = seen
    low, high = lowest - 2 * reach * (mean - lowest), highest + 2 * reach * (highest - mean)
    amount = (lowest >= 0) & (mean > 0)
    by_ratio = lowest * (lowest / mean) ** reach
    low = np.where(amount, np.where(by_ratio < mean / 25, 0, by_ratio), low)
    return np.array([low, np.where(amount, np.maximum(high, highest * (highest / mean)), high)])
