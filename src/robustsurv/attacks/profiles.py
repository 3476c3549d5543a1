"""How the risk runs along each column, pooled over the rows, to tell a search where to look.

A step function can peak on a stretch too short for any one row's few tries to hit. The rows share that
work here. A profile is exact for an additive model, up to its grid, and a guess for any other.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from robustsurv.attacks.ascent import RowValue
from robustsurv.bounds.categories import Terms
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array
from robustsurv.predictors.base import RISK_DECIMALS

# The grid has quantiles of the recorded values, where a fitted model has its steps, and equal steps.
_QUANTILES, _EQUAL_STEPS = 64, 32
_MOST_ROWS, _ROWS_PER_STEP = 512, 2


@dataclass(frozen=True)
class Profile:
    """The `height` of a value, up to a constant, on the rising `grid` of one column."""

    grid: Array
    height: Array

    def __neg__(self) -> "Profile":
        return Profile(self.grid, -self.height)

    def highest(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Where each interval's highest local maximum lies, or NaN; and the highest of that and the ends.

        Of two equal ends it takes the one that the trend favours, which may lead off a plateau.
        """
        tops, best = self._peaks
        peak = best[tops.searchsorted(low), tops.searchsorted(high, "right")]
        first, second = (high, low) if self.height[-1] > self.height[0] else (low, high)
        at_first, at_second, at_peak = np.interp([first, second, peak], self.grid, self.height)
        end = np.where(at_second > at_first, second, first)
        return peak, np.where(at_peak > np.maximum(at_first, at_second), peak, end)

    @cached_property
    def _peaks(self) -> tuple[Array, Array]:
        """The places of the local maxima, and at [i, j] that of the highest of ``places[i:j]``."""
        rise = np.diff(self.height)
        changes = np.flatnonzero(rise)
        tops = changes[:-1][(rise[changes[:-1]] > 0) & (rise[changes[1:]] < 0)] + 1
        order = self.height[tops].argsort(kind="stable")
        ranks = np.triu(np.tile(np.append(0, order.argsort() + 1), (len(tops) + 1, 1)), 1)
        return self.grid[tops], np.append(np.nan, self.grid[tops[order]])[
            np.maximum.accumulate(ranks, axis=1)
        ]


# For each column, the profile upside down and as it is.
Sides = Mapping[int, tuple[Profile, Profile]]


def both_sides(profiles: Mapping[int, Profile]) -> Sides:
    return {column: (-profile, profile) for column, profile in profiles.items()}


def guessed_ends(sides: Sides, points: Array, low: Array, high: Array) -> tuple[Array, dict[int, Array]]:
    """The `points` moved to where the profiles are lowest and highest, and each column's local peaks.

    Each row comes twice in the `points` and in their limits: first for its lowest value, then its highest.
    """
    guess, peaks, count = points.copy(), {}, len(points) // 2
    for column, both in sides.items():
        start, end = low[:count, column], high[:count, column]
        peaks[column], tops = np.hstack([side.highest(start, end) for side in both])
        guess[:, column] = np.where(np.tile(start < end, 2), tops, guess[:, column])
    return guess, peaks


def column_profiles(
    value: RowValue, region: Region, generator: np.random.Generator, terms: Terms | None = None
) -> dict[int, Profile]:
    """The profile of each column that moves.

    Each step of a grid is measured on rows that may take both of its ends, so that the model is asked
    only about inputs inside the threat. A value that has `terms` needs no row.
    """
    rows = generator.permutation(region.x.shape[1])[:_MOST_ROWS]
    x, low, high = (each[0].numpy()[rows] for each in (region.x, *region.box))
    profiles = {}
    for column in np.flatnonzero((low < high).any(0)).tolist():
        moves = low[:, column] < high[:, column]
        recorded, least, most = np.sort(x[moves, column]), low[moves, column], high[moves, column]
        shares = np.linspace(0, 1, _EQUAL_STEPS + 1)
        quantiles = recorded[np.linspace(0, len(recorded) - 1, _QUANTILES + 1).astype(int)]
        grid = np.union1d(quantiles, (1 - shares) * least.min() + shares * most.max())
        able = (least <= grid[:-1, None]) & (grid[1:, None] <= most)
        drawn = (able * generator.random(able.shape)).argsort(1)[:, -_ROWS_PER_STEP:]
        step, which = np.take_along_axis(able, drawn, 1).nonzero()
        if len(step) == 0:
            continue
        ends = np.append(grid[step], grid[step + 1])
        if terms is None:
            points = np.tile(x[np.flatnonzero(moves)[drawn[step, which]]], (2, 1))
            points[:, column] = ends
            before, after = value(torch.from_numpy(points)).chunk(2)
        else:
            before, after = terms(slice(column, column + 1), torch.from_numpy(ends)[:, None])[:, 0].chunk(2)
        rise = (after - before).round(decimals=RISK_DECIMALS).nan_to_num(0, 0, 0).numpy()
        mean_rise = np.bincount(step + 1, rise / np.bincount(step)[step], len(grid))
        profiles[column] = Profile(grid, mean_rise.cumsum())
    return profiles
