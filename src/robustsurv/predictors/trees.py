"""Decision trees as plain arrays, whichever library grew them, and the boxes in which they are bounded."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robustsurv.bounds.boxes import changes_by_field, widened
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array
from robustsurv.predictors.padding import padded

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

    def route(self, gone: Array, nodes: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """Whether each side of the `nodes` can be taken, once the values that are `gone` go their own way."""
        assert self.missing_left is not None
        return np.where(gone, self.missing_left[nodes], left), np.where(
            gone, ~self.missing_left[nodes], right
        )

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


def enclosing_box(region: Region) -> tuple[Array, Array]:
    """The lowest and highest value of each column in each row's region, both (rows, columns)."""
    x = region.x[0].numpy()
    lower, upper = (end[0].numpy() for end in region.box)
    changes = [change for field in changes_by_field(region) for change in field]
    return padded(x, *widened(lower, upper, changes))
