"""Decision trees as plain arrays, and the leaves that a box of inputs can reach."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch

from robustsurv.bounds.output import output_bounds, tightest
from robustsurv.bounds.region import Region
from robustsurv.networks.mlp import MLP, Layer
from robustsurv.outcomes import Array

# (node, row) cells that are held at once.
_CELLS_AT_ONCE = 4_000_000
# Ranks are written as powers of 4, and float64 ends at 4 ** 512.
_LEAVES_AT_ONCE = 500


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, tree after tree. Leaves are numbered in the same order.

    A row goes left if its `feature`, rounded to float32 as in scikit-learn, is at most the `threshold`.

    Attributes:
        roots: The first node of each tree.
        children: Shape (nodes, 2): left and right. A leaf is its own child.
    """

    roots: Array
    children: Array
    feature: Array
    threshold: Array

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

    def leaves(self, x: Array) -> Array:
        """The leaf of each row in each tree, shape (trees, rows)."""
        values, offset = _single(x).ravel(), np.arange(len(x)) * x.shape[1]
        node = np.repeat(self.roots[:, None], len(x), axis=1)
        for _ in self.levels:
            right = values.take(offset + self.feature.take(node)) > self.threshold.take(node)
            node = self.children.take(2 * node + right)
        return self.leaves_before.take(node)

    def reachable(self, region: Region) -> "Reach":
        """The leaves that each row's region reaches. Changes of category count by their hull."""
        identity = torch.eye(region.x.shape[2], dtype=torch.float64)[None]
        copy = MLP([Layer(identity, 0 * identity[:, :1])], torch.zeros(1, 0))
        # Rounding is monotone, so the rounded ends hold every rounded input.
        lower, upper = (_single(end.numpy()).T.copy() for end in output_bounds(copy, region, tightest))
        at_once = 8 * max(_CELLS_AT_ONCE // (8 * len(self.children)), 1)
        blocks = [slice(start, start + at_once) for start in range(0, lower.shape[1], at_once)]
        bits = np.hstack([self._descend(lower[:, rows], upper[:, rows]) for rows in blocks])
        return Reach(bits, lower.shape[1], self.leaves_before[np.append(self.roots, -1)])

    def _descend(self, lower: Array, upper: Array) -> Array:
        # A split always leaves training rows on both sides, so no path contradicts itself, and a leaf is
        # reached exactly if each split on its path can be passed.
        reached = np.ones((len(self.children), lower.shape[1]), dtype=bool)
        for nodes in self.levels:
            feature, threshold = self.feature[nodes], self.threshold[nodes, None]
            reached[self.children[nodes, 0]] = reached[nodes] & (lower[feature] <= threshold)
            reached[self.children[nodes, 1]] = reached[nodes] & (upper[feature] > threshold)
        return np.packbits(reached[self.is_leaf], axis=1)


@dataclass(frozen=True)
class Reach:
    """Which leaves each row can end in.

    Attributes:
        bits: Shape (leaves, rows / 8): one bit per leaf and row.
        edges: The first leaf of each tree, and one past the last.
    """

    bits: Array
    rows: int
    edges: Array

    def highest(self, values: Array) -> Array:
        """The mean over trees of the largest reachable value: (leaves, k) to (rows, k)."""
        total = np.zeros((self.rows, values.shape[1]))
        for first, end in pairwise(self.edges):
            total += np.maximum.reduce(list(self._maxima(self.bits[first:end], values[first:end])))
        return total / (len(self.edges) - 1)

    def lowest(self, values: Array) -> Array:
        return 0 - self.highest(-values)

    def _maxima(self, bits: Array, values: Array) -> Iterator[Array]:
        """Masked maxima as a matrix product, which is many times faster than gathering the values.

        A leaf counts 4 ** rank. A sum of those is below twice its largest term, so its exponent names it.
        """
        for start in range(0, len(values), _LEAVES_AT_ONCE):
            part = slice(start, start + _LEAVES_AT_ONCE)
            order = values[part].argsort(axis=0)
            reached = np.unpackbits(bits[part], axis=1, count=self.rows).T.astype(float)
            best = np.frexp(reached @ np.ldexp(2.0, 2 * order.argsort(axis=0)))[1] // 2
            ranked = np.vstack(
                [np.full(values.shape[1], -np.inf), np.take_along_axis(values[part], order, 0)]
            )
            yield ranked.take(best * values.shape[1] + np.arange(values.shape[1]))


def _single(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return x.astype(np.float32)
