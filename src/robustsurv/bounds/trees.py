"""Decision trees as plain arrays, whichever library grew them, and the leaves that rows end in."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from robustsurv.blocks import blocks
from robustsurv.outcomes import Array

# So many (row, tree) pairs descend together, which keeps their arrays in the cache.
_PAIRS_AT_ONCE = 2**15
# Setting aside the pairs that have arrived costs about as much as a step, so it waits for this many.
_STEPS_AT_ONCE = 3
_MOST_WORDS, _JOINT_CELLS = 2**22, 256
# One step of a descent takes about as long as intersecting this many bytes of masks.
_BYTES_PER_STEP = 64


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
        if self._masks is not None and not np.isnan(x).any():
            return self._masks.leaves(x)
        found = np.empty((len(x), len(self.roots)), dtype=np.intp)
        at_once = max(_PAIRS_AT_ONCE // len(self.roots), 1)
        for start in range(0, len(x), at_once):
            found[start : start + at_once] = self._descend(x[start : start + at_once]).T
        return found

    @cached_property
    def _masks(self) -> "LeafMasks | None":
        return LeafMasks.of(self)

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
class LeafMasks:
    """Finds the leaves of trees on few features by intersecting sets, and without a descent.

    For each cell of each feature, a mask has a bit for every leaf that the cell allows. What is left of a
    row's masks together is one bit in each tree. Features with few cells share a table of joint cells.

    Attributes:
        tables: Some features with their cuts, and the masks of their joint cells, shape (cells, words).
        first_leaf: Of each word. A word holds leaves of one tree.
    """

    tables: list[tuple[dict[int, Array], Array]]
    first_leaf: Array
    trees: int

    @classmethod
    def of(cls, trees: Trees) -> Self | None:
        """None where descending is quicker, or the masks would be too large."""
        starts = trees.leaves_before[trees.roots]
        sizes = np.diff(starts, append=trees.leaves_before[-1])
        kind = np.min_scalar_type(2 ** min(int(sizes.max()), 64) - 1)
        bit = (np.arange(sizes.sum()) - starts.repeat(sizes)) % (8 * kind.itemsize)
        first_leaf, used = np.flatnonzero(bit == 0), np.unique(trees.feature[~trees.is_leaf])
        if not 0 < len(used) * len(bit) <= _MOST_WORDS:
            return None
        groups, edges = _joined({column: trees.cuts[column] for column in used.tolist()}), trees.cells_before
        work = len(groups) * len(first_leaf) * kind.itemsize
        if edges[-1] * len(first_leaf) > _MOST_WORDS or work > _BYTES_PER_STEP * np.log2(sizes).sum():
            return None
        word, bit = np.cumsum(bit == 0) - 1, kind.type(1) << bit.astype(kind)
        first, end = _leaf_cells(trees, used)
        masks = np.zeros((edges[-1] + 1, len(first_leaf)), dtype=kind)
        # A leaf's bit is switched on at its first cell, and off after its last.
        for edge in (first, np.maximum(end, first)):
            np.bitwise_xor.at(masks, (edge, word[:, None]), bit[:, None])
        masks = np.bitwise_xor.accumulate(masks, dtype=kind)

        def table(columns: Iterable[int]) -> Array:
            own = (masks[edges[column] : edges[column + 1]] for column in columns)
            return reduce(lambda a, b: (a[:, None] & b).reshape(-1, len(first_leaf)), own)

        return cls([(group, table(group)) for group in groups], first_leaf, len(trees.roots))

    def leaves(self, x: Array) -> Array:
        """As `Trees.leaves`, for rows without a missing value."""
        cells = [_joint_cells(group, x) for group, _ in self.tables]
        found = np.empty((len(x), self.trees), dtype=np.intp)
        for rows in blocks(len(x), 8 * len(self.first_leaf)):
            allowed = (
                masks.take(own[rows], axis=0) for own, (_, masks) in zip(cells, self.tables, strict=True)
            )
            left = reduce(operator.iand, allowed)
            if len(self.first_leaf) == self.trees:
                np.add(self.first_leaf, np.bitwise_count(left - 1), out=found[rows])
            else:
                held = np.flatnonzero(left != 0).reshape(-1, self.trees)
                word = held - len(self.first_leaf) * np.arange(len(held))[:, None]
                np.add(self.first_leaf.take(word), np.bitwise_count(left.take(held) - 1), out=found[rows])
        return found


def _joined(cuts: Mapping[int, Array]) -> list[dict[int, Array]]:
    """The features in groups. One of several features has at most `_JOINT_CELLS` joint cells."""
    groups: list[dict[int, Array]] = []
    cells = _JOINT_CELLS
    for column, own in sorted(cuts.items(), key=lambda item: len(item[1])):
        if (cells := cells * (len(own) + 1)) > _JOINT_CELLS:
            groups.append({})
            cells = len(own) + 1
        groups[-1][column] = own
    return groups


def _joint_cells(cuts: Mapping[int, Array], x: Array) -> Array:
    cell: Any = 0
    for column, own in cuts.items():
        within = own.searchsorted(x[:, column]) if len(own) > 1 else x[:, column] > own
        cell = cell * (len(own) + 1) + within
    return cell


def _leaf_cells(trees: Trees, features: Array) -> tuple[Array, Array]:
    """For each leaf and each of the `features`, the first cell that leads there, and one past the last."""
    first, end = (np.tile(trees.cells_before[features + side], (len(trees.children), 1)) for side in (0, 1))
    for nodes in trees.levels:
        left, right = trees.children[nodes].T
        feature, cut = features.searchsorted(trees.feature[nodes]), trees.last_left[nodes] + 1
        for edge in (first, end):
            edge[left] = edge[right] = edge[nodes]
        end[left, feature] = np.minimum(end[nodes, feature], cut)
        first[right, feature] = np.maximum(first[nodes, feature], cut)
    return first[trees.is_leaf], end[trees.is_leaf]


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
