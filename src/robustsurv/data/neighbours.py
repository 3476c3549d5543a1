"""Filling a gap from the nearest training rows, and how far that can move when the row's numbers do."""

from collections.abc import Iterator

import numpy as np

from robustsurv.outcomes import Array

NEIGHBOURS = 5
# Rows as near as the last neighbour count too, so that rounding never chooses among them.
_TIE = 1e-6
_PAIRS_AT_ONCE = 2_000_000


def fill_gaps(raw: Array, training: Array, mean: Array) -> Array:
    """`raw` with each NaN replaced by the mean of that column in the nearest rows of `training`."""
    filled = np.where(np.isnan(raw), mean, raw)
    for row, column, values, distance, _ in _donors(raw, training, mean, np.zeros_like(raw)):
        filled[row, column] = values[distance <= _cutoff(distance) + _TIE].mean()
    return filled


def fill_range(raw: Array, training: Array, mean: Array, reach: Array) -> tuple[Array, Array]:
    """How far each filled value can fall and rise, if the row's other numbers move by up to `reach`."""
    below, above = np.zeros_like(raw), np.zeros_like(raw)
    for row, column, values, distance, slack in _donors(raw, training, mean, reach):
        if slack.any():
            now = values[distance <= _cutoff(distance) + _TIE].mean()
            # By the triangle inequality, no distance changes by more than its slack.
            sure = distance + slack <= _cutoff(distance - slack)
            maybe = ~sure & (distance - slack <= _cutoff(distance + slack) + 2 * _TIE)
            below[row, column] = now - _least_mean(values[sure], values[maybe], len(values))
            above[row, column] = -_least_mean(-values[sure], -values[maybe], len(values)) - now
    return below.clip(0), above.clip(0)


def _cutoff(distance: Array) -> float:
    last = min(NEIGHBOURS, len(distance)) - 1
    return np.partition(distance, last)[last]


def _least_mean(sure: Array, maybe: Array, donors: int) -> float:
    """The least mean of all of `sure` and any of `maybe`, among sets that are large enough."""
    sums = sure.sum() + np.append(0, np.sort(maybe).cumsum())
    sizes = len(sure) + np.arange(len(sums))
    enough = sizes >= min(NEIGHBOURS, donors)
    return (sums[enough] / sizes[enough]).min()


def _donors(
    raw: Array, training: Array, mean: Array, reach: Array
) -> Iterator[tuple[int, int, Array, Array, Array]]:
    """For each gap: its place, and the training rows' values there, distances, and slack in those.

    A distance is the root mean square difference, in standard deviations, over the columns that both have.
    """
    has, spread = ~np.isnan(training), np.ones(training.shape[1])
    varies = np.fmin.reduce(training) < np.fmax.reduce(training)
    spread[varies] = np.nanstd(training[:, varies], axis=0)
    theirs = np.nan_to_num((training - mean) / spread)
    gaps = np.flatnonzero(np.isnan(raw).any(axis=1))
    for rows in np.array_split(gaps, 1 + len(gaps) * len(training) // _PAIRS_AT_ONCE):
        known = (~np.isnan(raw[rows])).astype(float)
        ours = np.nan_to_num((raw[rows] - mean) / spread)
        moves = known * np.minimum(reach[rows] / spread, 1e100)
        shared = known @ has.T
        squares = ours**2 @ has.T - 2 * ours @ theirs.T + known @ theirs.T**2
        distance, slack = (np.sqrt(s.clip(0) / shared.clip(1)) for s in (squares, moves**2 @ has.T))
        for position, column in np.argwhere(known == 0):
            donors = has[:, column] & (shared[position] > 0)
            if donors.any():
                values = training[donors, column]
                yield rows[position], column, values, distance[position, donors], slack[position, donors]
