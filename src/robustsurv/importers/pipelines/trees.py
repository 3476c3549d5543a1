"""Another library's trees as arrays, and a sum of them as curves of single columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robustsurv.bounds.formula_trees import FAR
from robustsurv.bounds.formulas.expression import Expression, columns_of, constant, filled, steps, total
from robustsurv.bounds.tree_sums import TreeSum
from robustsurv.bounds.trees import Trees, exact_thresholds
from robustsurv.models.base import State
from robustsurv.outcomes import Array

# Trees that split on several features of one column are written out split by split. So many splits take
# about 5 ms a row to bound, and the time grows faster than their number.
_MOST_SPLITS = 300


class Nodes(NamedTuple):
    """One tree, with its root first. A leaf's `left` is negative."""

    left: Array
    right: Array
    feature: Array
    threshold: Array
    missing_left: Array


def joined(
    trees: Sequence[Nodes], features: Sequence[Expression], *, strict: bool = False
) -> tuple[State, list[Expression]]:
    """The arrays of `Trees`, and the `features` that they split on. The library compares in float32."""
    sizes = [len(tree.left) for tree in trees]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    splits = nodes.left >= 0
    children = np.column_stack([nodes.left, nodes.right]) + np.repeat(roots, sizes)[:, None]
    used, feature = np.unique(nodes.feature[splits]), np.zeros(len(splits), dtype=np.int32)
    feature[splits] = np.searchsorted(used, nodes.feature[splits])
    state = {
        "roots": roots,
        "children": np.where(splits[:, None], children, np.arange(len(splits))[:, None]).astype(np.int32),
        "feature": feature,
        "threshold": exact_thresholds(np.where(splits, nodes.threshold, 0), single=True, strict=strict),
        "missing_left": nodes.missing_left.astype(bool),
    }
    # The thresholds already allow for a last rounding to float32.
    unrounded = [each.arguments[0] if each.operation == "single" else each for each in features]
    return state, [unrounded[index] for index in used] or [constant(0)]


def additive_form(state: State, features: Sequence[Expression]) -> Expression | None:
    """A sum of trees as one expression, if each tree splits on one feature, or on those of one column."""
    whole = TreeSum(Trees.of(state), state["leaf_value"])
    trees, columns = whole.trees, [set(columns_of([each])) for each in features]
    mixed, written, values = [], 0, whole.values.copy()
    for root, end in zip(trees.roots, [*trees.roots[1:], len(trees.children)], strict=True):
        used = np.unique(trees.feature[root:end][~trees.is_leaf[root:end]])
        if len(used) > 1:
            written += (end - root) // 2
            if written > _MOST_SPLITS or len(set().union(*(columns[each] for each in used))) > 1:
                return None
            mixed.append(root)
            values[trees.leaves_before[root] : trees.leaves_before[end]] = 0

    def simple(rows: Array) -> Array:
        return values[trees.leaves(rows)].sum(axis=1)

    terms = [_branches(whole, features, root) for root in mixed]
    offset = simple(np.zeros((1, len(features))))[0]
    for index, cuts in enumerate(trees.cuts):
        cuts = cuts[np.abs(cuts) < FAR]
        # One value from each cell of this feature, and a missing one.
        rows = np.zeros((len(cuts) + 2, len(features)))
        rows[:, index] = [*cuts, FAR, np.nan]
        *heights, gap = simple(rows) - offset
        terms.append(filled(steps(features[index], np.nextafter(cuts, np.inf), heights), gap))
    return total(terms, np.ones(len(terms)), offset)


def _branches(whole: TreeSum, features: Sequence[Expression], node: int) -> Expression:
    trees = whole.trees
    if trees.is_leaf[node]:
        return constant(whole.values[trees.leaves_before[node]])
    assert trees.missing_left is not None
    left, right = (_branches(whole, features, child) for child in trees.children[node])
    goes_left = filled(
        features[trees.feature[node]] <= float(trees.threshold[node]), trees.missing_left[node]
    )
    return goes_left * left + (1 - goes_left) * right
