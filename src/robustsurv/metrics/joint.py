"""A certificate of concordance that gives each row one risk in all its pairs. See `robustsurv.bounds`.

Each row's interval of risks becomes a run of cells, on one grid that all rows share. In the cheap form,
`gain_by_halves`, each row of a pair answers for half of it.

In the iterated form, `gain_by_ascent`, each pair chooses where to cut the risks. For any cut,
``[earlier risk above it] - [later risk above it]`` is at most a pair's credit, and so is any mean of these.
That splits the count into one term per row, and each can be minimised alone. The rounds only look for good
means: the rows spread themselves over their cheapest cells, and the pairs over the cuts that have parted
their two rows best so far. The bound holds whatever they find.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.blocks import blocks
from robustsurv.forecast import as_predictions
from robustsurv.outcomes import Array
from robustsurv.survival.pairs import Pairs

# Tried in turn until the rows' groups fit the budget: the stages of time, and what divides the cells.
_COARSER = ((None, 1), (64, 1), (32, 2), (16, 2), (16, 4), (8, 4), (8, 8))
# With many rows, the cells shrink until rows times cells is this, but not below the fewest.
_TABLE, _FEWEST_CELLS = 2**23, 32
# How sharply rows and pairs favour their best choice, for each round played. Chosen on validation rows.
_ROW_STEP, _PAIR_STEP = 8.0, 16.0
# Fewer rows than this make a matrix product inefficient.
_TILE_ROWS = 48


class JointBudget(NamedTuple):
    """The work that a joint bound may do. It is never a time, so the result is the same on every run.

    Attributes:
        cells: How many quantiles cut the risks.
        rounds: Of the ascent, at most 40, or its exponentials overflow. With 0, only the halves are counted.
        pairs: The most pairs of groups of rows that the ascent holds.
    """

    cells: int
    rounds: int
    pairs: int


BUDGETS = {
    "full": JointBudget(cells=128, rounds=6, pairs=4_000_000),
    "quick": JointBudget(cells=48, rounds=3, pairs=1_000_000),
}


def joint_bound(
    pairs: Pairs, lower: ArrayLike, upper: ArrayLike, budget: JointBudget, weight: Array | None = None
) -> float:
    """A concordance that no risks between `lower` and `upper` fall below. It is at least the pairwise one.

    Args:
        pairs: The comparable pairs.
        lower, upper: Each row's bounds, shape (rows,). They may be equal, or infinite.
        budget: How much work to spend.
        weight: Of the pairs in which each row is the earlier member, shape (rows,). By default 1.
    """
    ends = [as_predictions(end, pairs.order.shape, "risk") for end in (lower, upper)]
    # Rounding can swap the ends of an interval that has next to no width.
    low, high = np.minimum(*ends), np.maximum(*ends)
    counts = pairs.count(low, high)
    # Either nothing moves, or all rows share a stretch in which they can take the very worst order.
    if (low == high).all() or low.max() < high.min():
        return counts.concordance(weight)
    partners = pairs.comparable[pairs.order]
    ordered = (partners > 0) * (1.0 if weight is None else weight[pairs.order])
    gain = _gain(low[pairs.order], high[pairs.order], partners, ordered, budget)
    # No sum has more terms than rows and cells together, nor exceeds rows times weights.
    gain -= 16 * np.finfo(float).eps * (len(low) + 2 * budget.cells) * len(low) * ordered.sum()
    if weight is None:
        # The true count is a multiple of a half.
        return counts.concordance(further=max(math.ceil(2 * gain), 0) / 2)
    # The last digits of a matrix product differ between processors.
    step = 2.0**-24 * (ordered * partners).sum()
    return counts.concordance(weight, further=max(math.floor(gain / step), 0) * step)


def _gain(lower: Array, upper: Array, partners: Array, weight: Array, budget: JointBudget) -> float:
    """The better of the two forms, for rows from the latest to the earliest."""
    count = min(budget.cells, max(_TABLE // len(lower), _FEWEST_CELLS))
    grids = {count: risk_cells(lower, upper, count)}
    gain = gain_by_halves(grids[count], partners, weight)
    for stages, divisor in _COARSER if budget.rounds else ():
        fewer = min(count, max(budget.cells // divisor, 1))
        if fewer not in grids:
            grids[fewer] = risk_cells(lower, upper, fewer)
        groups = group_rows(grids[fewer], partners, weight, stages)
        if groups.pairs <= budget.pairs:
            return max(gain, gain_by_ascent(groups, budget.rounds))
    return gain


@dataclass(frozen=True)
class RiskCells:
    """A risk in a later cell is strictly higher. Two risks in one cell may be in either order, or tie.

    Attributes:
        lowest, highest: The cells of each row's lower and upper bound, shape (rows,).
        single: Shape (cells,). Whether the cell holds one value only, so that all risks in it tie.
    """

    lowest: Array
    highest: Array
    single: Array

    def within(self, rows: slice | Array = slice(None)) -> Array:
        """Whether each of these rows can lie in each cell, shape (rows, cells)."""
        cell = np.arange(len(self.single))
        return (self.lowest[rows, None] <= cell) & (cell <= self.highest[rows, None])

    def of(self, rows: Array) -> "RiskCells":
        """Some of the rows, on the same grid."""
        return RiskCells(self.lowest[rows], self.highest[rows], self.single)


def risk_cells(lower: Array, upper: Array, count: int) -> RiskCells:
    """Cut at `count` quantiles of the bounds. Only their order matters, so they may be infinite.

    A value that holds a whole quantile's share of the bounds, such as a model's plateau, gets a cell to
    itself. So there are at most ``2 * count + 1`` cells.
    """
    ends = np.sort(np.concatenate((lower, upper)))
    cuts = np.unique(ends[np.arange(count) * len(ends) // count])
    repeats = np.searchsorted(ends, cuts, "right") - np.searchsorted(ends, cuts, "left")
    alone = cuts[repeats * count >= len(ends)]

    def cell(risk: Array) -> Array:
        # The first cut is the least bound, so no cell lies before it.
        return np.searchsorted(cuts[1:], risk, "right") + np.searchsorted(alone, risk, "left")

    single = np.zeros(len(cuts) + len(alone), dtype=bool)
    single[cell(alone)] = True
    return RiskCells(cell(lower), cell(upper), single)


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


@dataclass(frozen=True)
class RowGroups:
    """Rows that the ascent cannot tell apart. They stand in the order of their cells' middles.

    Attributes:
        cells: One row of each group.
        size: How many rows each has.
        stage: Falls with time. Group i is the earlier member against group j if ``stage[j] < stage[i]``.
        weight: Of those pairs, the least among its rows. It is 0 for censored rows.
    """

    cells: RiskCells
    size: Array
    stage: Array
    weight: Array

    @property
    def pairs(self) -> int:
        """The pairs of groups that the ascent holds. Its tables of cells count as two pairs a cell."""
        return (int(np.count_nonzero(self.weight)) + 2 * len(self.cells.single)) * len(self.size)


def group_rows(cells: RiskCells, partners: Array, weight: Array, stages: int | None) -> RowGroups:
    """Merge rows with the same cells and the same partners. The arguments are as for `gain_by_halves`.

    With `stages`, time is cut into at most so many, and pairs within one are left out. More rows then merge.
    """
    # A stage starts where some events' partners end, so rows that share a time are never split.
    edges = partners[weight > 0]
    if stages is not None:
        edges = edges[np.arange(stages) * len(edges) // stages]
    edges, count = np.unique(edges), len(cells.single)
    stage = np.searchsorted(edges, np.arange(len(partners)), "right")
    place = (cells.lowest + cells.highest) * count + cells.lowest
    key = (place * (len(edges) + 1) + stage) * 2 + (weight > 0)
    _, first, group, size = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
    least = weight[first]
    np.minimum.at(least, group, weight)
    return RowGroups(cells.of(first), size, stage[first], least)


def gain_by_ascent(groups: RowGroups, rounds: int) -> float:
    """Credit that any risks earn beyond the pairwise count, after so many rounds. It may be negative.

    A pair's mean weighs the cut t by ``exp(a[i, t] - b[j, t])``. That is a product of one factor per row,
    so a round is three matrix products, and nothing is stored for a pair but its weight.
    """
    early = np.flatnonzero(groups.weight)
    weight, counted = _undecided(groups, early)
    degree = weight.sum(0)
    degree[early] += weight.sum(1)
    if not degree.any():
        return 0.0
    # The rest only takes the rows that have an undecided pair.
    rows, has_later = np.flatnonzero(degree), weight.any(1)
    tiles, early = _tiles(weight[has_later], rows), np.searchsorted(rows, early[has_later])
    cells, pace = groups.cells.of(rows), _ROW_STEP / degree[rows, None]
    barred, half = np.where(cells.within(), 0, np.inf), cells.single / 2

    spread, cost, best = np.zeros(barred.shape), np.zeros(barred.shape), -np.inf
    total = barred.copy()
    for _ in range(rounds):
        spread += _softmin(total + pace * cost)
        as_earlier, as_later = _above(spread, early, half)
        as_earlier, as_later = np.exp(_PAIR_STEP * as_earlier), np.exp(-_PAIR_STEP * as_later)
        by_earlier, by_later = np.empty_like(as_earlier), np.zeros_like(as_later)
        for some, partners, tile in tiles:
            ratio = as_earlier[some] @ as_later[partners].T
            np.divide(tile, ratio, out=ratio)
            by_earlier[some] = ratio @ as_later[partners]
            by_later[partners] += ratio.T @ as_earlier[some]
        cost = _cell_costs(as_earlier * by_earlier, as_later * by_later, early, half)
        total += pace * cost
        best = max(best, (cost + barred).min(1).sum())
    return float(best - counted)


def _tiles(weight: Array, columns: Array) -> list[tuple[slice, slice, Array]]:
    """These `columns` of the weight, as runs of rows with the run of columns outside which they are 0.

    A pair is undecided only where its rows' cells meet, so the weight lies along the diagonal.
    """
    tiles, count = [], max(len(weight) // _TILE_ROWS, 1)
    for start, stop in pairwise(k * len(weight) // count for k in range(count + 1)):
        held = np.flatnonzero(weight[start:stop].any(0).take(columns))
        partners = slice(held[0], held[-1] + 1)
        tiles.append((slice(start, stop), partners, weight[start:stop].take(columns[partners], axis=1)))
    return tiles


def _undecided(groups: RowGroups, early: Array) -> tuple[Array, float]:
    """The weight of the pairs to work on, shape (early, groups), and the credit that they have already."""
    lowest, highest = groups.cells.lowest.astype(np.int16), groups.cells.highest.astype(np.int16)
    single, moves = groups.cells.single, lowest < highest
    comparable = groups.stage < groups.stage[early, None]
    # Where the worst ends share a wider cell, the pairwise count may be anything, so it is left alone.
    touching = (np.where(single[lowest], lowest, -1)[early, None] == highest) & comparable
    touching &= moves[early, None] | moves
    # A pair whose earlier row can at best share such a cell has nothing to gain.
    open_ = (lowest[early, None] < highest) & ((highest + single[highest])[early, None] > lowest)
    weight = np.outer((groups.weight * groups.size)[early], groups.size)
    weight *= (open_ & comparable) | touching
    return weight, weight.sum(where=touching) / 2


def _softmin(cost: Array) -> Array:
    # The floor keeps exp off its slow path. The bound holds for any spread, even one in barred cells.
    chance = np.exp((cost.min(1, keepdims=True) - cost).clip(min=-50))
    return chance / chance.sum(1, keepdims=True)


def _above(spread: Array, early: Array, half: Array) -> tuple[Array, Array]:
    """How much of each row's `spread` is above each cut, as the earlier and as the later member.

    Cut t lies just below cell t, and the last one above all cells. A cell of one value next to the cut counts
    a half: the one below it for an earlier row, and the one above it for a later row.
    """
    as_later = np.zeros((len(spread), len(half) + 1))
    as_later[:, -2::-1] = spread[:, ::-1].cumsum(1)
    as_earlier = as_later[early]
    if half.any():
        as_earlier[:, 1:] += half * spread[early]
        as_later[:, :-1] -= half * spread
    return as_earlier, as_later


def _cell_costs(as_earlier: Array, as_later: Array, early: Array, half: Array) -> Array:
    """Each row's term in each cell, from the weight that its pairs give to each cut in its two roles."""
    net = -as_later[:, :-1]
    net[early] += as_earlier[:, :-1]
    cost = net.cumsum(1)
    if half.any():
        cost += half * as_later[:, :-1]
        cost[early] += half * as_earlier[:, 1:]
    return cost
