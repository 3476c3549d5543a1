"""The leaves that each row's region reaches, and the extremes of their values."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from scipy.sparse import csr_array

from robustsurv.outcomes import Array
from robustsurv.predictors.trees import Trees

# Maps values per leaf, shape (leaves, k), to their mean over trees, shape (rows, k).
Pool = Callable[[Array], Array]

# A block of rows has about this many (leaf, row) cells.
_CELLS_AT_ONCE = 2**19
# Reached leaves are kept as a list up to this number. The rest is read from its bits at every use.
_KEPT_LEAVES = 2**23


@dataclass(frozen=True)
class Reach:
    """Which leaves each row can end in.

    Attributes:
        bits: Shape (rows / 8, leaves): one bit per row and leaf.
        edges: The first leaf of each tree, and one past the last.
    """

    bits: Array
    rows: int
    edges: Array

    @classmethod
    def of(cls, trees: Trees, lower: Array, upper: Array) -> Self:
        """Of the boxes between `lower` and `upper`, both of the shape (rows, columns)."""
        at_once = 8 * max(4 * _CELLS_AT_ONCE // len(trees.children), 1)
        parts = [slice(start, start + at_once) for start in range(0, len(lower), at_once)]
        bits = np.vstack([_descend(trees, lower[rows], upper[rows]) for rows in parts])
        return cls(bits, len(lower), trees.leaves_before[np.append(trees.roots, -1)])

    def highest(self, values: Array) -> Array:
        """The mean over trees of the largest reachable value: (leaves, k) to (rows, k)."""
        return self._extreme(values, "amax")

    def lowest(self, values: Array) -> Array:
        """The same for the smallest."""
        return self._extreme(values, "amin")

    def _extreme(self, values: Array, which: Literal["amax", "amin"]) -> Array:
        table, trees = torch.from_numpy(np.ascontiguousarray(values)), len(self.edges) - 1
        means = []
        for index, block in enumerate(self._blocks):
            starts, leaves = self._kept[index] if index < len(self._kept) else self._listed(block)
            extremes = torch.sparse.mm(_marking(starts, leaves, len(values)), table, which).numpy()
            means.append(tree_mean(np.arange(len(extremes), dtype=np.int32).reshape(-1, trees))(extremes))
        return np.vstack(means)

    @cached_property
    def _blocks(self) -> list[slice]:
        at_once = max(_CELLS_AT_ONCE // (8 * self.bits.shape[1]), 1)
        return [slice(start, start + at_once) for start in range(0, len(self.bits), at_once)]

    @cached_property
    def _kept(self) -> list[tuple[Array, Array]]:
        kept, size = [], 0
        for block in self._blocks:
            if (size := size + int(np.bitwise_count(self.bits[block]).sum())) > _KEPT_LEAVES:
                break
            kept.append(self._listed(block))
        return kept

    def _listed(self, block: slice) -> tuple[Array, Array]:
        """Where each (row, tree) starts among the reached leaves, and those, row after row."""
        reached = np.unpackbits(self.bits[block], axis=0)[: self.rows - 8 * block.start].view(bool)
        rows, leaves = reached.shape
        found = np.flatnonzero(reached).astype(np.int32)
        starts = np.searchsorted(found, (leaves * np.arange(rows)[:, None] + self.edges[:-1]).ravel())
        return np.append(starts, len(found)).astype(np.int32), found % np.int32(leaves)


def tree_mean(leaves: Array) -> Pool:
    """The mean over the `leaves` of each row, shape (rows, trees).

    Predictions and bounds both add tree after tree here, so rounding cannot take one across the other.
    """
    rows, trees = leaves.shape
    starts = np.arange(0, leaves.size + 1, trees, dtype=leaves.dtype)
    parts = np.ones(leaves.size), leaves.ravel(), starts
    return lambda values: csr_array(parts, shape=(rows, len(values))) @ values / trees


def _marking(starts: Array, leaves: Array, width: int) -> torch.Tensor:
    """A sparse matrix of ones, with which torch takes many maxima much faster than NumPy gathers them."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that such matrices are in beta
        return torch.sparse_csr_tensor(
            torch.from_numpy(starts),
            torch.from_numpy(leaves),
            torch.ones(len(leaves), dtype=torch.float64),
            (len(starts) - 1, width),
            check_invariants=False,
        )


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
    for nodes in trees.levels:
        arrived, cell = reached.take(nodes, axis=0), trees.last_left[nodes]
        for side, passed in enumerate(passes):
            reached[trees.children[nodes, side]] = arrived & passed.take(cell, axis=0)
    return np.ascontiguousarray(reached[trees.is_leaf].T)
