"""What each patient's drawn risks say: their range, their side of a threshold, and what to repeat."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from robustsurv.outcomes import Array
from robustsurv.uncertainty.draws import Draws

# Equal rows can differ in their last bits, and one that is on the threshold counts as above it.
SLACK = 1e-12
# With fewer draws on the other side, a repeat is judged by what it tells of the risk and not of the side.
_FEWEST_ACROSS = 20
_DRAWS_FOR_EACH_SLOPE = 4


class _Control(NamedTuple):
    """For each row, a linear function of the normal scores.

    Attributes:
        values, rising: Its draws, which are standard normal, as they came and sorted.
        explained: The share of the risks' variance that it explains. 0 where it is not to be used.
    """

    values: Array
    rising: Array
    explained: Array


class DrawnRisks:
    """Some rows' drawn `risks`, shape (rows, draws), which came from these independent normal `scores`.

    A control variate sharpens their shares. The linear function of the scores that is closest to a row's
    risks is exactly normal, so its own draws show how far the same draws overfill or underfill a tail.

    Args:
        risks: NaN where the model has no value. Those draws do not count.
        recorded: Each row's risk as it is.
        are_chances: Whether the risks are probabilities, and not scores.
    """

    def __init__(
        self, risks: Array, recorded: Array, scores: Array, threshold: float | None, are_chances: bool
    ) -> None:
        self.risks, self.recorded, self.scores, self.are_chances = risks, recorded, scores, are_chances
        self.cut = np.nan if threshold is None else threshold - SLACK * max(abs(threshold), 1)
        self.valid = ~np.isnan(risks)
        self.counts = np.count_nonzero(self.valid, axis=1)

    @property
    def move(self) -> Array:
        """The mean distance from the recorded risk."""
        return self._share(np.abs(self._changes).sum(axis=1))

    @property
    def crossing(self) -> Array:
        """The chance of the threshold's other side. NaN without one."""
        if np.isnan(self.cut):
            return np.full(len(self.counts), np.nan)
        count, total = np.count_nonzero(self._above, axis=1), self.risks.shape[1]
        share, control = self._share(count), self._control
        if len(rows := np.flatnonzero(control.explained * count * (total - count))):
            own, first_above = share[rows], total - count[rows]
            cut = (control.rising[rows, first_above - 1] + control.rising[rows, first_above]) / 2
            both = np.count_nonzero(self._above[rows] & (control.values[rows] > cut[:, None]), axis=1) / total
            # The correlation of the two sides is the best weight for the correction.
            share[rows] += ((both - own**2) / (own - own**2)).clip(0, 1) * (ndtr(-cut) - own)
        return np.where(self.recorded >= self.cut, 1 - share, share)

    def ends(self, level: float, in_levels: bool) -> tuple[Array, Array]:
        """They leave out equal tails. If the draws are all `in_levels`, one takes what the other leaves."""
        rising, tail, last = np.sort(self.risks, axis=1), (1 - level) / 2, np.maximum(self.counts - 1, 0)
        if not in_levels:
            low, high = (_at(rising, self._place(share).clip(0, last), last) for share in (tail, 1 - tail))
            return low, high
        rows, in_tail = np.arange(len(rising)), (tail * self.counts).astype(int)
        low, high = rising[rows, in_tail], rising[rows, last - in_tail]
        lower = rising[rows, last - 2 * in_tail + np.count_nonzero(rising < low[:, None], axis=1)]
        higher = rising[rows, 2 * in_tail - np.count_nonzero(rising > high[:, None], axis=1)]
        from_above = high - lower >= higher - low
        return np.where(from_above, low, higher), np.where(from_above, lower, high)

    def best_repeat(self, block: Draws) -> tuple[Array, Array]:
        """The input whose second readings, sorted into bins, explain most of the variance; and that share."""
        count = np.count_nonzero(self._above, axis=1)
        in_doubt = np.minimum(count, self.counts - count) >= _FEWEST_ACROSS
        outcome = np.where(in_doubt[:, None], self._above, self._changes)
        outcome = (outcome - (outcome.sum(axis=1) / self.counts.clip(min=1))[:, None]) * self.valid
        variance, shares = np.einsum("ij,ij->i", outcome, outcome), []
        for variable, values in zip(block.variables, block.second, strict=True):
            bins = variable.bins(values)
            width = int(bins.max()) + 1
            bins = (bins + width * np.arange(len(bins))[:, None]).ravel()
            sums = np.bincount(bins, outcome.ravel(), width * len(outcome)).reshape(-1, width)
            sizes = np.bincount(bins, None, sums.size).reshape(sums.shape)
            shares.append((sums**2 / sizes.clip(min=1)).sum(axis=1) / variance.clip(min=1e-300))
        tells = variance > outcome.shape[1] * SLACK**2
        names = np.array([each.name for each in block.variables], dtype=object)[np.argmax(shares, axis=0)]
        return np.where(tells, names, ""), np.where(tells, np.max(shares, axis=0), 0)

    def _share(self, sums: Array) -> Array:
        return sums / np.where(self.counts, self.counts, np.nan)

    @cached_property
    def _changes(self) -> Array:
        changes = self.risks - self.recorded[:, None]
        changes[~np.isfinite(changes)] = 0
        return changes

    @cached_property
    def _above(self) -> Array:
        return self.risks >= self.cut

    def _place(self, share: float) -> Array:
        """Where among each row's sorted draws, counted from 0, its quantile of this `share` lies."""
        control, nominal, score = self._control, share * self.counts - 0.5, ndtri(share)
        rows = np.arange(len(nominal))
        after = np.count_nonzero(control.rising < score, axis=1).clip(1, max(self.risks.shape[1] - 1, 1))
        low, high = control.rising[rows, after - 1], control.rising[rows, after % self.risks.shape[1]]
        own = after - 1 + ((score - low) / (high - low).clip(min=1e-12)).clip(0, 1)
        return nominal + control.explained * (own - nominal)

    @cached_property
    def _control(self) -> _Control:
        scores, target = self.scores, self._changes
        if not 1 < scores.shape[1] <= len(scores) / _DRAWS_FOR_EACH_SLOPE:
            return _Control(target, target, np.zeros(len(target)))
        varies = (self.counts == len(scores)) & (np.ptp(target, axis=1) > SLACK)
        if self.are_chances:  # proportional hazards are linear on this scale
            target = np.log(-np.log1p(-(target + self.recorded[:, None]).clip(1e-12, 1 - 1e-15)))
        target = target - target.mean(axis=1, keepdims=True)
        products, variance = target @ scores, np.einsum("ij,ij->i", target, target)
        slopes = np.linalg.solve(scores.T @ scores, products.T).T
        explained = ((slopes * products).sum(axis=1) / variance.clip(min=1e-300)).clip(0, 1)
        values = slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(min=1e-300) @ scores.T
        return _Control(values, np.sort(values, axis=1), np.where(varies, explained, 0))


def _at(rising: Array, places: Array, last: Array) -> Array:
    """Between two sorted draws; or the nearer one, where ties show that the risk moves in steps."""
    rows, before = np.arange(len(rising)), places.astype(int)
    around = np.array([rising[rows, (before + step).clip(0, last)] for step in (-1, 0, 1, 2)])
    with np.errstate(invalid="ignore"):
        gaps = np.diff(around, axis=0)
        between = around[1] + (places - before) * gaps[1]
    is_smooth = (gaps > SLACK).all(axis=0) & np.isfinite(between)
    return np.where(is_smooth, between, np.where(places - before < 0.5, around[1], around[2]))
