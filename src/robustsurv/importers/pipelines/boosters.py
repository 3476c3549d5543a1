"""The trees of an xgboost model, read from the JSON that it saves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from robustsurv.errors import NoBoundsError
from robustsurv.expressions.expression import Expression
from robustsurv.expressions.rounding import SINGLE
from robustsurv.importers.pipelines.inputs import Inputs, Recorded, Value
from robustsurv.importers.pipelines.trees import Nodes, joined
from robustsurv.models.base import State
from robustsurv.predictors.monotone_splits import FAR
from robustsurv.predictors.trees import exact_thresholds


class Splits:
    """Restates each split as a threshold on one of the `features`, which grow as splits need them.

    Args:
        values: What the booster takes.
        categories: For each categorical one, its levels in the order of their codes.
        code: The number that stands for a missing value, beside NaN.
        sparse: Whether the booster is given a sparse matrix, in which 0 is missing as well.
    """

    def __init__(
        self,
        values: Sequence[Value],
        inputs: Inputs,
        categories: Mapping[int, Sequence[Any]],
        code: float,
        sparse: bool,
    ) -> None:
        self.values, self.inputs, self.categories = values, inputs, categories
        self.code, self.sparse = code, sparse
        self.features: list[Expression] = []
        self._places: dict[object, int] = {}
        for index in range(len(values)):
            # So that a Threat can name a column that no tree uses.
            self.of_levels(index, ()) if index in categories else self.of_number(index, False)

    def of_levels(self, index: int, right: tuple[int, ...]) -> int:
        """The place of a feature that is 1 for the codes that go `right`, and 0 for the others."""

        def make() -> Expression:
            table = np.isin(np.arange(len(self.categories[index])), right)[:, None].astype(float)
            return self.inputs.looked_up(self.values[index], self.categories[index], table, None)[0]

        return self._place((index, right), make)

    def of_number(self, index: int, missing_left: bool) -> int:
        """Where a number meets a code for a missing value, it is sent far off to that value's side."""
        if np.isnan(self.code) and not self.sparse:
            return self._place(index, lambda: self.inputs.number(self.values[index]))

        def make() -> Expression:
            value = self.inputs.number(given := self.values[index])
            # A code of 0 is mostly there to make a table sparse, so those zeros may be measurements.
            if isinstance(given, Recorded) and np.nan_to_num(self.code):
                self.inputs.codes.add((given.column, self.code))
            stretches: list[tuple[Any, Any]] = [(np.nextafter(0, -1), 0.0)] if self.sparse else []
            if not np.isnan(self.code):
                code = np.array(np.float32(self.code), dtype=float)
                stretches.append((exact_thresholds(code, True, True), exact_thresholds(code, True)))
            result = value
            for below, last in stretches:
                gone = (value > float(below)) * (value <= float(last))
                result = result + (-10 * FAR if missing_left else 10 * FAR) * gone
            return result

        return self._place((index, missing_left), make)

    def _place(self, key: object, make: Callable[[], Expression]) -> int:
        if key not in self._places:
            self._places[key] = len(self.features)
            self.features.append(make())
        return self._places[key]


def booster_trees(
    learner: Mapping[str, Any], rounds: int | None, splits: Splits
) -> tuple[State, list[Expression]]:
    """The first `rounds` of trees, whose sum is xgboost's margin, and the features that they split on."""
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise NoBoundsError(f'the booster "{booster["name"]}" is not among those that have bounds')
    model = booster.get("gbtree", booster)["model"]
    trees = model["trees"][: None if rounds is None else model["iteration_indptr"][rounds]]
    # Dart's weights lie beside the model up to xgboost 3.2, and inside it in 3.4.
    weights = booster.get("weight_drop") or model.get("weight_drop") or np.ones(len(trees))
    # Both objectives store the start as a time or a hazard ratio. It becomes a tree of one leaf.
    start = np.log(np.float32(learner["learner_model_param"]["base_score"].strip("[]")), dtype=float)
    nodes, values = [Nodes(*np.full((5, 1), -1))], [np.array([start])]
    for tree, weight in zip(trees, weights, strict=False):
        nodes.append(_nodes(tree, splits))
        values.append(weight * nodes[-1].threshold[nodes[-1].left < 0])
    state, features = joined(nodes, splits.features, strict=True)
    # xgboost adds in float32, where each partial sum can be off by half a last place. Dart also adds the
    # start to each tree, and takes it off again.
    largest = np.array([np.abs(each).max() for each in values])
    sizes = largest.cumsum().sum() + 2 * largest.sum() + 1
    sizes += 2 * abs(start) * len(trees) * (booster["name"] == "dart" or "weight_drop" in model)
    return state | {"leaf_value": np.concatenate(values), "rounding": np.array(SINGLE / 2 * sizes)}, features


def _nodes(tree: Mapping[str, Any], splits: Splits) -> Nodes:
    """A leaf's value stands in place of its threshold."""
    left, feature = np.array(tree["left_children"]), np.array(tree["split_indices"])
    threshold = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    stored = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    right = {node: tuple(tree["categories"][start : start + size]) for node, start, size in stored}
    for node in np.flatnonzero(left >= 0):
        index = int(feature[node])
        if tree["split_type"][node]:
            feature[node], threshold[node] = splits.of_levels(index, right.get(node, ())), 0.5
        else:
            feature[node] = splits.of_number(index, bool(tree["default_left"][node]))
    return Nodes(left, np.array(tree["right_children"]), feature, threshold, np.array(tree["default_left"]))
