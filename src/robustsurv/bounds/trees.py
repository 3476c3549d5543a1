"""Decision trees as plain arrays, whichever library grew them, and the range of their sum over a region."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robustsurv.blocks import blocks
from robustsurv.bounds.boxes import covering_boxes, padded
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array

# So many (row, tree) pairs descend together, which keeps their arrays in the cache.
_PAIRS_AT_ONCE = 2**15
# Setting aside the pairs that have arrived costs about as much as a step, so it waits for this many.
_STEPS_AT_ONCE = 3


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, tree after tree. Leaves are numbered in the same order.

    A row goes left if its `feature` is at most the `threshold`, in float64. `exact_thresholds` restates the
    other libraries' rules so.

    Attributes:
        roots: The first node of each tree.
        children: Shape (nodes, 2): left and right. A leaf is its own child, and has any valid feature.
        missing_left: Whether a NaN goes left at each node. None for trees that never meet one.
    """

    roots: Array
    children: Array
    feature: Array
    threshold: Array
    missing_left: Array | None = None

    @classmethod
    def of(cls, arrays: Mapping[str, Array], *, single: bool = False, strict: bool = False) -> Self:
        """From arrays under the attributes' names. The options are those of `exact_thresholds`."""
        roots, children, feature = (arrays[name].astype(int) for name in ("roots", "children", "feature"))
        threshold = exact_thresholds(arrays["threshold"], single, strict)
        return cls(roots, children, feature, threshold, arrays.get("missing_left"))

    @cached_property
    def is_leaf(self) -> Array:
        return self.children[:, 0] == np.arange(len(self.children))

    @cached_property
    def leaves_before(self) -> Array:
        """For each node, and one past the last: the number of leaves before it, so a leaf's own number."""
        return np.append(0, self.is_leaf.cumsum())

    @cached_property
    def levels(self) -> list[Array]:
        """The nodes that split, depth by depth."""
        levels, nodes = [], self.roots
        while len(nodes := nodes[~self.is_leaf[nodes]]):
            levels.append(nodes)
            nodes = self.children[nodes].ravel()
        return levels

    @cached_property
    def cuts(self) -> list[Array]:
        """Each feature's distinct thresholds, rising. They cut it into cells, one more than themselves."""
        feature, threshold = self.feature[~self.is_leaf], self.threshold[~self.is_leaf]
        return [np.unique(threshold[feature == column]) for column in range(self.feature.max() + 1)]

    @cached_property
    def cells_before(self) -> Array:
        """Cells are numbered feature after feature. Each feature's first, and one past the last."""
        return np.cumsum([0, *(len(cuts) + 1 for cuts in self.cuts)])

    @cached_property
    def last_left(self) -> Array:
        """For each node that splits, the highest cell that goes left."""
        cell = self.cells_before[self.feature]
        for column, cuts in enumerate(self.cuts):
            own = self.feature == column
            cell[own] += np.searchsorted(cuts, self.threshold[own])
        return cell

    def cells(self, x: Array) -> Array:
        """The cell of each value of the rows `x`, shape (features, rows)."""
        within = [np.searchsorted(cuts, x[:, column]) for column, cuts in enumerate(self.cuts)]
        return self.cells_before[:-1, None] + np.array(within)

    def gaps(self, x: Array) -> Array | None:
        """Where the rows `x` are missing, shape (features, rows). None if they are nowhere."""
        if self.missing_left is None:
            return None
        gaps = np.isnan(x[:, : len(self.cuts)].T)
        return gaps if gaps.any() else None

    def route(self, missing: Array, nodes: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """Whether each side of the `nodes` can be taken, once `missing` values go to their own side."""
        assert self.missing_left is not None
        goes_left = self.missing_left[nodes]
        return np.where(missing, goes_left, left), np.where(missing, ~goes_left, right)

    def leaves(self, x: Array) -> Array:
        """The leaf of each row in each tree, shape (rows, trees)."""
        found = np.empty((len(x), len(self.roots)), dtype=np.int32)
        at_once = max(_PAIRS_AT_ONCE // len(self.roots), 1)
        for start in range(0, len(x), at_once):
            found[start : start + at_once] = self._descend(x[start : start + at_once]).T
        return found

    @cached_property
    def _missing_right(self) -> Array:
        assert self.missing_left is not None
        return ~self.missing_left

    def _descend(self, x: Array) -> Array:
        values, node = x.ravel(), np.repeat(self.roots, len(x))
        offset = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots))
        reached, place = node, None
        missing_right = (
            None if self.missing_left is None or not np.isnan(values).any() else self._missing_right
        )
        for depth in range(0, len(self.levels), _STEPS_AT_ONCE):
            for _ in self.levels[depth : depth + _STEPS_AT_ONCE]:
                value = values.take(offset + self.feature.take(node))
                right = value > self.threshold.take(node)
                if missing_right is not None:
                    right |= np.isnan(value) & missing_right.take(node)
                node = self.children.take(node + node + right)
            if place is None:
                reached = node
            else:
                reached[place] = node
            going = np.flatnonzero(~self.is_leaf.take(node))
            if not len(going):
                break
            node, offset, place = node[going], offset[going], going if place is None else place[going]
        return self.leaves_before.take(reached).reshape(len(self.roots), -1)


@dataclass(frozen=True)
class TreeSum:
    """Each row's sum of the `leaf_value` that it reaches in each tree."""

    trees: Trees
    leaf_value: Array

    def __call__(self, x: Array) -> Array:
        """Maps (rows, columns) to (rows,)."""
        parts = blocks(len(x), len(self.trees.roots))
        return np.concatenate([self.values.take(self.trees.leaves(x[rows])).sum(axis=1) for rows in parts])

    def over(self, region: Region) -> tuple[Array, Array]:
        """The widest `bounds` over boxes that cover the region, for trees that split on encoded columns."""
        x = region.x[0].numpy()
        boxes = covering_boxes(region, range(x.shape[1]))
        return widest(len(x), ((rows, *self.bounds(*padded(x[rows], *ends))) for rows, *ends in boxes))

    def bounds(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Limits of the sum over each row's box. The ends have the shape (rows, columns).

        Both ends of a missing value are NaN. In a box, each tree is led by the feature of its first split
        that can go both ways. The tree is bounded by a step function of that feature alone: where a split on
        another one can go both ways, it takes the extreme of the leaves that can be reached from there. The
        trees that a feature leads are added before the extreme over that feature is taken. So the limits are
        exact where no tree is left with two features to decide, and never wider than the sum of each tree's
        extremes.
        """
        first, last = self.trees.cells(lower), self.trees.cells(upper)
        parts = blocks(len(lower), len(self.trees.children) // 2)
        low, high = np.hstack(
            [self._bounds(first[:, rows], last[:, rows], self.trees.gaps(lower[rows])) for rows in parts]
        )
        return low, high

    @cached_property
    def values(self) -> Array:
        """The leaves' values, to so few bits that every sum of them is exact, in whichever order.

        So no rounding crosses a bound, and two rows that tie keep their tie in it. A value changes by less
        than 1e-15 of the largest sum.
        """
        largest = np.maximum.reduceat(np.abs(self.leaf_value), self.trees.leaves_before[self.trees.roots])
        bits = 51 - np.frexp(largest.sum())[1]
        return np.ldexp(np.ldexp(self.leaf_value, bits).round(), -bits)

    def _bounds(self, first: Array, last: Array, gaps: Array | None) -> Array:
        """From the cells in which the boxes begin and end, shape (features, rows), to (2, rows)."""
        edges, rows = self.trees.cells_before, first.shape[1]
        row, node, start, end = map(np.concatenate, zip(*self._pieces(first, last, gaps), strict=True))
        feature = np.repeat(np.arange(len(first)), np.diff(edges))
        cell, led = np.arange(edges[-1])[:, None], start >= 0
        inside = (first[feature] <= cell) & (cell <= last[feature])
        rises, falls, size = (
            start[led] * rows + row[led],
            (end[led] + 1) * rows + row[led],
            inside.size + rows,
        )
        limits = []
        for sign in (-1, 1):
            value = self._highest(sign * self.values, first, last, gaps)[node, row]
            steps = np.bincount(rises, value[led], size) - np.bincount(falls, value[led], size)
            curves = np.where(inside, steps.reshape(-1, rows)[:-1].cumsum(axis=0), -np.inf)
            settled = np.bincount(row[~led], value[~led], rows)
            limits.append(sign * (settled + np.maximum.reduceat(curves, edges[:-1]).sum(axis=0)))
        return np.array(limits)

    def _pieces(
        self, first: Array, last: Array, gaps: Array | None
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """The steps of each tree's function: a row, a node, and the first and last cell that lead there.

        Those cells are -1 if no split of the tree can go both ways.
        """
        trees, rows = self.trees, first.shape[1]
        row, node = np.tile(np.arange(rows), len(trees.roots)), np.repeat(trees.roots, rows)
        leader = start = end = np.full(len(node), -1)
        while len(node):
            feature, cut = trees.feature[node], trees.last_left[node]
            own, place = feature == leader, feature * rows + row
            low, high = np.where(own, start, first.take(place)), np.where(own, end, last.take(place))
            left, right = low <= cut, high > cut
            if gaps is not None:
                left, right = trees.route(gaps.take(place), node, left, right)
            fork = left & right
            done = trees.is_leaf[node] | (fork & ~own & (leader >= 0))
            yield row[done], node[done], start[done], end[done]
            leader = np.where(fork, feature, leader)
            left, right = np.flatnonzero(left & ~done), np.flatnonzero(right & ~done)
            start = np.append(np.where(fork, low, start)[left], np.where(fork, cut + 1, start)[right])
            end = np.append(np.where(fork, cut, end)[left], np.where(fork, high, end)[right])
            node = np.append(trees.children[node[left], 0], trees.children[node[right], 1])
            going = np.append(left, right)
            row, leader = row[going], leader[going]

    def _highest(self, values: Array, first: Array, last: Array, gaps: Array | None) -> Array:
        """The largest of the leaves' `values` that each box reaches from each node, shape (nodes, rows)."""
        trees = self.trees
        highest = np.empty((len(trees.children), first.shape[1]))
        highest[trees.is_leaf] = values[:, None]
        for nodes in reversed(trees.levels):
            feature, cut = trees.feature[nodes], trees.last_left[nodes, None]
            left, right = (highest[trees.children[nodes, side]] for side in (0, 1))
            sides = first[feature] <= cut, last[feature] > cut
            if gaps is not None:
                sides = trees.route(gaps[feature], nodes[:, None], *sides)
            highest[nodes] = np.maximum(np.where(sides[0], left, right), np.where(sides[1], right, left))
        return highest


def exact_thresholds(threshold: Array, single: bool = False, strict: bool = False) -> Array:
    """The largest float64 input that goes left at each threshold.

    Args:
        single: The library rounds inputs to float32 first, as scikit-learn and xgboost do.
        strict: It goes left below the threshold, as xgboost does, and not also at it.
    """
    threshold = np.asarray(threshold, dtype=float)
    if strict:
        threshold = np.nextafter(threshold, -np.inf)
    if not single:
        return threshold
    with np.errstate(over="ignore"):
        last = threshold.astype(np.float32)
        last = np.where(last > threshold, np.nextafter(last, np.float32(-np.inf)), last)
        # Rounding treats infinity as the next power of two.
        ends = (end.astype(float).clip(-(2.0**128), 2.0**128) for end in (last, np.nextafter(last, np.inf)))
        middle = np.where(last == np.inf, np.inf, sum(ends) / 2)
        return np.where(middle.astype(np.float32) > last, np.nextafter(middle, -np.inf), middle)


def widest(count: int, ranges: Iterable[tuple[Array, Array, Array]]) -> tuple[Array, Array]:
    """The outermost ends for each of `count` rows, from ranges that each give some rows and their ends."""
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for rows, least, most in ranges:
        low[rows], high[rows] = np.minimum(low[rows], least), np.maximum(high[rows], most)
    return low, high
