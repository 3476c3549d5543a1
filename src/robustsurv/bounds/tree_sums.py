"""A sum of trees, as boosting makes, and its range over a region."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustsurv.blocks import blocks
from robustsurv.bounds.boxes import covering_boxes, padded
from robustsurv.bounds.region import Region
from robustsurv.bounds.trees import Trees
from robustsurv.outcomes import Array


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


def widest(count: int, ranges: Iterable[tuple[Array, Array, Array]]) -> tuple[Array, Array]:
    """The outermost ends for each of `count` rows, from ranges that each give some rows and their ends."""
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for rows, least, most in ranges:
        low[rows], high[rows] = np.minimum(low[rows], least), np.maximum(high[rows], most)
    return low, high
