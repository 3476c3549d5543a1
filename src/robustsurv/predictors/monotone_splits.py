"""Splits on rising or falling features of one column, restated as splits on that column.

Bounds then see that a dose and its log move as one, also across trees.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import ZERO, Span
from robustsurv.bounds.formulas.ranges import last_before
from robustsurv.outcomes import Array
from robustsurv.predictors.tree_sum import TreeSum

# Beyond every measurement, and within what a step curve can tell apart.
FAR = 1e29
# A square rises only from 0 on, and a log only above it.
_FLOORS = (-FAR, 0.0, 1 / FAR)


class Restated(NamedTuple):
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


def restated(formula: Formula, total: TreeSum) -> Restated:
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
    return Restated(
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
