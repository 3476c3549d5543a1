"""The leaves of deep trees on few features, found by intersecting sets and without a descent.

For each cell of each feature, a mask has a bit for every leaf that the cell allows. What is left of a row's
masks together is one bit in each tree.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robustsurv.data.blocks import blocks
from robustsurv.outcomes import Array
from robustsurv.predictors.trees import Trees

_MOST_WORDS = 2**22
# One step of a descent takes about as long as intersecting this many words.
_WORDS_PER_STEP = 8


@dataclass(frozen=True)
class LeafMasks:
    """`masks` has the shape (cells, words). A word holds leaves of one tree, from its `first_leaf` on."""

    trees: Trees
    masks: Array
    first_leaf: Array

    @classmethod
    def of(cls, trees: Trees) -> Self | None:
        """None where descending is quicker, or the masks would be too large."""
        starts = trees.leaves_before[trees.roots]
        sizes = np.diff(starts, append=trees.leaves_before[-1])
        within = np.arange(sizes.sum()) - starts.repeat(sizes)
        first_leaf, cells = np.flatnonzero(within % 64 == 0), trees.cells_before[-1]
        work = len(trees.cuts) * len(first_leaf)
        if cells * len(first_leaf) > _MOST_WORDS or work > _WORDS_PER_STEP * np.log2(sizes).sum():
            return None
        word, bit = np.cumsum(within % 64 == 0) - 1, np.uint64(1) << (within % 64).astype(np.uint64)
        first, end = _leaf_cells(trees)
        masks = np.zeros((cells + 1, len(first_leaf)), dtype=np.uint64)
        # A leaf's bit is switched on at its first cell, and off after its last.
        for edge in (first, np.maximum(end, first)):
            np.bitwise_xor.at(masks, (edge, word[:, None]), bit[:, None])
        return cls(trees, np.bitwise_xor.accumulate(masks), first_leaf.astype(np.int32))

    def leaves(self, x: Array) -> Array:
        """As `Trees.leaves`, for rows without a missing value."""
        cells, found = self.trees.cells(x), np.empty((len(x), len(self.trees.roots)), dtype=np.int32)
        for rows in blocks(len(x), 8 * len(self.first_leaf)):
            left = self.masks.take(cells[0, rows], axis=0)
            for own in cells[1:, rows]:
                left &= self.masks.take(own, axis=0)
            leaves = self.first_leaf + np.bitwise_count(left - np.uint64(1))
            found[rows] = leaves.ravel().compress(left.ravel() != 0).reshape(found[rows].shape)
        return found


def _leaf_cells(trees: Trees) -> tuple[Array, Array]:
    """For each leaf and feature, the first cell that leads there, and one past the last."""
    first, end = (
        np.tile(edge, (len(trees.children), 1)) for edge in (trees.cells_before[:-1], trees.cells_before[1:])
    )
    for nodes in trees.levels:
        (left, right), feature, cut = (
            trees.children[nodes].T,
            trees.feature[nodes],
            trees.last_left[nodes] + 1,
        )
        for edge in (first, end):
            edge[left] = edge[right] = edge[nodes]
        end[left, feature] = np.minimum(end[nodes, feature], cut)
        first[right, feature] = np.maximum(first[nodes, feature], cut)
    return first[trees.is_leaf], end[trees.is_leaf]
