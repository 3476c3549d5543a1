"""The joint bound's iterated form: each pair chooses where to cut the risks. See `robustsurv.bounds`.

For any cut, ``[earlier risk above it] - [later risk above it]`` is at most a pair's credit, and so is
any mean of these. That splits the count into one term per row, and each can be minimised alone. The rounds
only look for good means: the rows spread themselves over their cheapest cells, and the pairs over the cuts
that have parted their two rows best so far. The bound holds whatever they find.
"""

from dataclasses import dataclass

import numpy as np

from robustsurv.metrics.cells import RiskCells
from robustsurv.outcomes import Array

# How sharply rows and pairs favour their best choice, for each round played. Chosen on validation rows.
_ROW_STEP, _PAIR_STEP = 8.0, 16.0


@dataclass(frozen=True)
class RowGroups:
    """Rows that the ascent cannot tell apart. Their order does not depend on that of the rows.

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
    key = ((2 * stage + (weight > 0)) * count + cells.lowest) * count + cells.highest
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
    weight, early = weight[has_later][:, rows], np.searchsorted(rows, early[has_later])
    cells, pace = groups.cells.of(rows), _ROW_STEP / degree[rows, None]
    barred, half = np.where(cells.within(), 0, np.inf), cells.single / 2

    spread, cost, best = np.zeros(barred.shape), np.zeros(barred.shape), -np.inf
    total, ratio = barred.copy(), np.empty_like(weight)
    for _ in range(rounds):
        spread += _softmin(total + pace * cost)
        as_earlier, as_later = _above(spread, early, half)
        as_earlier, as_later = np.exp(_PAIR_STEP * as_earlier), np.exp(-_PAIR_STEP * as_later)
        np.divide(weight, np.matmul(as_earlier, as_later.T, out=ratio), out=ratio)
        cost = _cell_costs(as_earlier * (ratio @ as_later), as_later * (ratio.T @ as_earlier), early, half)
        total += pace * cost
        best = max(best, (cost + barred).min(1).sum())
    return float(best - counted)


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
