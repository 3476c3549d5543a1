"""The leaves of a forest that each row's region reaches, and their extreme values."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch

from robustsurv.bounds.boxes import changes_by_category, padded, widened
from robustsurv.bounds.region import Region
from robustsurv.bounds.trees import Trees
from robustsurv.outcomes import Array

# A block has about this many (tree, row) pairs, of few trees, whose values then stay in the cache.
_PAIRS_PER_BLOCK = 4096
# (node, row) cells that descend at once.
_CELLS_AT_ONCE = 2**24
# Reached leaves are kept as lists up to this number. The others are read from their bits at every use.
_KEPT_LEAVES = 2**22


class EncodedFeatures:
    """What trees split on that were grown on the encoded columns themselves."""

    def __call__(self, x: Array) -> Array:
        return x

    def boxes(self, region: Region) -> Iterator[tuple[Array, Array, Array]]:
        """One box for all rows, from the lowest to the highest value of each column in the region."""
        x = region.x[0].numpy()
        lower, upper = (end[0].numpy() for end in region.box)
        changes = [change for changes in changes_by_category(region) for change in changes]
        yield np.arange(len(x)), *padded(x, *widened(lower, upper, changes))


@dataclass(frozen=True)
class ReachedLeaves:
    """Which leaves each row can end in.

    Attributes:
        bits: Shape (leaves, rows / 8): one bit per leaf and row.
        edges: The first leaf of each tree, and one past the last.
    """

    bits: Array
    rows: int
    edges: Array

    @classmethod
    def of(cls, trees: Trees, boxes: Iterator[tuple[Array, Array, Array]]) -> Self:
        """From any of the boxes. Each has some rows and their two ends, and the first has all rows."""
        _, lower, upper = next(boxes)
        bits = _reached(trees, lower, upper)
        for rows, *ends in boxes:
            # The other rows keep a box that has been counted already.
            lower[rows], upper[rows] = ends
            bits |= _reached(trees, lower, upper)
        return cls(bits, len(lower), trees.leaves_before[np.append(trees.roots, -1)])

    def highest(self, values: Array) -> Array:
        """The mean over trees of the largest reachable value: (leaves, k) to (rows, k)."""
        return self._extreme(values, "amax")

    def lowest(self, values: Array) -> Array:
        """The same for the smallest."""
        return self._extreme(values, "amin")

    def _extreme(self, values: Array, which: Literal["amax", "amin"]) -> Array:
        """torch's sparse product can take extremes in place of sums, far faster than NumPy gathers them."""
        table, total = torch.from_numpy(np.ascontiguousarray(values)), np.zeros((self.rows, values.shape[1]))
        for index, (rows, edges) in enumerate(self._blocks):
            reached = self._kept[index] if index < len(self._kept) else self._matrix(rows, edges)
            extremes = torch.sparse.mm(reached, table, which).numpy()
            # Tree after tree, as a prediction adds them, so that rounding cannot take it across a bound.
            for of_tree in extremes.reshape(len(edges) - 1, *total[rows].shape):
                total[rows] += of_tree
        return total / (len(self.edges) - 1)

    @cached_property
    def _blocks(self) -> list[tuple[slice, Array]]:
        """Some rows, and the `edges` of some trees."""
        trees = max(_PAIRS_PER_BLOCK // self.rows, 1)
        return [
            (slice(row, min(row + _PAIRS_PER_BLOCK, self.rows)), self.edges[tree : tree + trees + 1])
            for row in range(0, self.rows, _PAIRS_PER_BLOCK)
            for tree in range(0, len(self.edges) - 1, trees)
        ]

    @cached_property
    def _kept(self) -> list[torch.Tensor]:
        kept, size = [], 0
        for rows, edges in self._blocks:
            kept.append(self._matrix(rows, edges))
            if (size := size + len(kept[-1].values())) > _KEPT_LEAVES:
                break
        return kept

    def _matrix(self, rows: slice, edges: Array) -> torch.Tensor:
        """Shape (trees * rows, leaves), with a 1 for each leaf that is reached."""
        counts, leaves = [np.zeros(1, dtype=np.int32)], []
        for first, end in pairwise(edges.tolist()):
            bits = self.bits[first:end, rows.start // 8 : (rows.stop + 7) // 8]
            reached = np.unpackbits(bits, axis=1, count=rows.stop - rows.start)
            counts.append(reached.sum(axis=0, dtype=np.int32))
            leaves.append(np.flatnonzero(reached.view(bool).T).astype(np.int32) % (end - first) + first)
        starts = torch.from_numpy(np.concatenate(counts).cumsum(dtype=np.int32))
        ones, shape = torch.ones(int(starts[-1]), dtype=torch.float64), (len(starts) - 1, len(self.bits))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # that this layout is in beta
            columns = torch.from_numpy(np.concatenate(leaves))
            return torch.sparse_csr_tensor(starts, columns, ones, shape, check_invariants=False)


def _reached(trees: Trees, lower: Array, upper: Array) -> Array:
    at_once = 8 * max(_CELLS_AT_ONCE // (8 * len(trees.children)), 1)
    parts = [slice(start, start + at_once) for start in range(0, len(lower), at_once)]
    return np.hstack([_descend(trees, lower[rows], upper[rows]) for rows in parts])


def _descend(trees: Trees, lower: Array, upper: Array) -> Array:
    # A split always leaves training rows on both sides, so no path contradicts itself, and a leaf is
    # reached exactly if each split on its path can be passed.
    left, right = [], []
    for column, cuts in enumerate(trees.cuts):
        ends = np.append(cuts, np.inf)[:, None]
        left.append(np.packbits(np.ascontiguousarray(lower[:, column]) <= ends, axis=1))
        right.append(np.packbits(np.ascontiguousarray(upper[:, column]) > ends, axis=1))
    passes = np.vstack(left), np.vstack(right)
    reached = np.full((len(trees.children), passes[0].shape[1]), 255, dtype=np.uint8)
    # NaN has passed no comparison above.
    gaps = None if (missing := trees.gaps(lower)) is None else np.packbits(missing, axis=1)
    for nodes in trees.levels:
        arrived, cell = reached.take(nodes, axis=0), trees.last_left[nodes]
        for side, passed in enumerate(passes):
            taken = passed.take(cell, axis=0)
            if gaps is not None and trees.missing_left is not None:
                own = np.flatnonzero(trees.missing_left[nodes] != side)
                taken[own] |= gaps[trees.feature[nodes[own]]]
            reached[trees.children[nodes, side]] = arrived & taken
    return reached[trees.is_leaf]
