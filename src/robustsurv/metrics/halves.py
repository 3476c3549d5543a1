"""The joint bound's cheap form: each row of a pair answers for half of it. See `robustsurv.bounds`."""

from collections.abc import Iterator

import numpy as np

from robustsurv.blocks import blocks
from robustsurv.metrics.cells import RiskCells
from robustsurv.outcomes import Array


def gain_by_halves(cells: RiskCells, partners: Array, weight: Array) -> float:
    """Credit that any risks earn beyond the pairwise count, in O(rows * cells) and in blocks of rows.

    A row that sits low loses its pairs with later rows, but wins those with earlier ones, and the other
    way round. Wherever it sits, it takes half of what it wins even against its partners' worst ends.

    Args:
        cells: The rows, from the latest to the earliest.
        partners: Row i is the earlier member against the first ``partners[i]`` rows.
        weight: Of those pairs, shape (rows,). It is 0 for a row without partners.
    """
    count, position = len(cells.single), np.arange(len(partners))
    parts, early = blocks(len(partners), 4 * count), np.flatnonzero(partners)
    # A row within one cell takes nothing, which leaves its partner the whole.
    share = np.where(cells.lowest == cells.highest, 1, 0.5)
    joins = np.searchsorted(np.maximum.accumulate(partners), position, "right")
    later_tops = _running_histograms(joins, cells.highest, share, parts, count)
    # Earlier rows leave as the position grows, so they are counted down from all of them.
    bottom, load = cells.lowest[early], (share * weight)[early]
    all_bottoms = np.bincount(bottom, load, count)
    left = _running_histograms(partners[early], bottom, load, parts, count)
    gain = 0.0
    for part, tops, gone in zip(parts, later_tops, left, strict=True):
        rising = _further(tops, cells.single, cells.lowest[part]) * weight[part, None]
        falling = _further((all_bottoms - gone)[:, ::-1], cells.single[::-1], count - 1 - cells.highest[part])
        gain += (rising + falling[:, ::-1]).min(1, where=cells.within(part), initial=np.inf).sum()
    return float(gain)


def _further(partners: Array, single: Array, start: Array) -> Array:
    """For each row and cell, the least credit there, less the most that the cell `start` can have given.

    `partners` has the shape (rows, cells), and counts the partners whose worst end lies in each cell.
    """
    up_to, rows = partners.cumsum(1), np.arange(len(start))
    counted = up_to[rows, start] - partners[rows, start] * single[start] / 2
    up_to -= partners * (1 - single / 2)
    up_to -= counted[:, None]
    return up_to.clip(min=0, out=up_to)


def _running_histograms(
    joins: Array, cell: Array, load: Array, parts: list[slice], count: int
) -> Iterator[Array]:
    """For each part, the load by position and cell. Item k counts from ``joins[k]``, which rise."""
    before = np.zeros(count)
    for part in parts:
        new, size = slice(*np.searchsorted(joins, (part.start, part.stop))), part.stop - part.start
        table = np.bincount((joins[new] - part.start) * count + cell[new], load[new], size * count)
        table = table.reshape(size, count).cumsum(0) + before
        before = table[-1]
        yield table
