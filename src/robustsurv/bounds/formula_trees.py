"""Trees that split on the outputs of a formula, so that tolerances stay in the raw columns.

Splits on rising or falling features of one column are restated as splits on that column. Bounds then see that
a dose and its log move as one, also across trees.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robustsurv.blocks import blocks
from robustsurv.bounds.boxes import covering_boxes
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import ZERO, Span
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.formulas.search import last_before
from robustsurv.bounds.region import Region
from robustsurv.bounds.tree_sums import TreeSum, widest
from robustsurv.outcomes import Array

# Beyond every measurement, and within what a step curve can tell apart.
FAR = 1e29
# A square rises only from 0 on, and a log only above it.
_FLOORS = (-FAR, 0.0, 1 / FAR)


@dataclass(frozen=True)
class FormulaFeatures:
    """What a forest splits on: the outputs of the `formula`."""

    formula: Formula

    def __call__(self, x: Array) -> Array:
        return self.formula(x)

    def boxes(self, region: Region) -> Iterator[tuple[Array, Array, Array]]:
        """Some rows with a box of features each, which together cover the region. The first has all rows."""
        for variant in self.formula.variants:
            yield from _feature_boxes(variant, region)


@dataclass(frozen=True)
class FormulaTreeSum:
    """A sum of trees on the outputs of the `formula`.

    Attributes:
        additive: The same sum as one formula, if each tree follows from one column. Its bounds see that the
            features of a column move together.
        rounding: How far the original's own sum can lie from the exact one. A row that can move is padded.
    """

    formula: Formula
    total: TreeSum
    additive: Formula | None
    rounding: float = 0.0

    def __call__(self, x: Array) -> Array:
        return self.total(self.formula(x))

    def over(self, region: Region) -> tuple[Array, Array]:
        """Limits of the sum over each row's region."""
        low, high = widest(region.x.shape[1], self._ranges(region))
        if self.additive is not None:
            # Every step holds several arrays over all the pieces that a row's box is cut into.
            for block in blocks(len(low), len(self.additive.steps)):
                least, most = region_range(self.additive, region.rows(block))
                low[block], high[block] = np.fmax(low[block], least), np.fmin(high[block], most)
        padding = self.rounding * region.moves[0].numpy()
        return low - padding, high + padding

    def _ranges(self, region: Region) -> Iterator[tuple[Array, Array, Array]]:
        for variant in self._variants:
            for rows, lower, upper in _feature_boxes(variant.formula, region):
                holds = variant.holds(lower, upper)
                for total, own in ((variant.total, holds), (self.total, ~holds)):
                    if own.any():
                        yield rows[own], *total.bounds(lower[own], upper[own])

    @cached_property
    def _variants(self) -> list["_Restated"]:
        return [_restated(variant, self.total) for variant in self.formula.variants]


def _feature_boxes(formula: Formula, region: Region) -> Iterator[tuple[Array, Array, Array]]:
    for rows, lower, upper in covering_boxes(region, formula.columns):
        yield rows, *formula.enclose(lower, upper)


class _Restated(NamedTuple):
    """The `formula` gives the old features, and then some columns.

    The `total` is the old one wherever each of those lies between its `floor` and `FAR`, or is missing.
    """

    formula: Formula
    total: TreeSum
    floor: Array

    def holds(self, lower: Array, upper: Array) -> Array:
        """For each box of the formula's outputs."""
        own = slice(lower.shape[1] - len(self.floor), None)
        return np.logical_not(((lower[:, own] < self.floor) | (upper[:, own] > FAR)).any(axis=1))


def _restated(formula: Formula, total: TreeSum) -> _Restated:
    old, floors = total.trees, dict[int, float]()
    feature, threshold, children = old.feature.copy(), old.threshold.copy(), old.children.copy()
    missing_left = np.zeros(len(feature), bool) if old.missing_left is None else old.missing_left.copy()
    uses = Counter(formula.sources[output] for output in formula.outputs)
    for index, output in enumerate(formula.outputs):
        if len(source := formula.sources[output]) != 1 or uses[source] == 1:
            continue
        part = formula.of_steps([output])
        if part.is_blurred or not (found := _direction(part)):
            continue
        (floor, rises), (column,) = found, source
        floors[column] = max(floors.get(column, floor), floor)
        nodes = np.flatnonzero(~old.is_leaf & (old.feature == index))
        gap = _values(part, np.array([np.nan]))
        gap_left = np.where(np.isnan(gap), missing_left[nodes], gap <= old.threshold[nodes])
        feature[nodes] = len(formula.outputs) + list(floors).index(column)
        threshold[nodes] = _last_before(part, old.threshold[nodes], floor, rises)
        missing_left[nodes], children[nodes] = gap_left == rises, children[nodes, :: 1 if rises else -1]
    places = {step.constants[0]: at for at, step in enumerate(formula.steps) if step.operation == "column"}
    trees = replace(old, feature=feature, threshold=threshold, children=children, missing_left=missing_left)
    return _Restated(
        Formula(formula.steps, (*formula.outputs, *(places[column] for column in floors))),
        TreeSum(trees, total.leaf_value),
        np.array(list(floors.values())),
    )


def _direction(part: Formula) -> tuple[float, bool] | None:
    """From where on a feature provably never falls, or never rises; and whether it is the first."""
    (column,), (output,) = part.columns, part.outputs
    for floor in _FLOORS:
        spans = part.spans({column: Span(np.array([floor]), np.array([FAR]))})
        slope = part.slopes(spans, [column])[output].get(column, ZERO)
        if np.isfinite(spans[output]).all() and np.all((slope.low >= 0) | (slope.high <= 0)):
            return floor, bool(np.all(slope.low >= 0))
    return None


def _last_before(part: Formula, thresholds: Array, floor: float, rises: bool) -> Array:
    """The largest value of the column at which the feature has not yet crossed each threshold."""
    before, after = np.full((2, len(thresholds)), np.nextafter([[floor], [FAR]], [[-np.inf], [np.inf]]))
    return last_before(lambda column: (_values(part, column) > thresholds) == rises, before, after)


def _values(part: Formula, column: Array) -> Array:
    return part.values({part.columns[0]: column})[part.outputs[0]]
