"""The tree arrays under each library's rule, and the bounds of a sum of trees against brute force."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor

from robustsurv.bounds.tree_sums import TreeSum
from robustsurv.bounds.trees import LeafMasks, Trees, exact_thresholds

CUTS = np.arange(5.0)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_an_exact_threshold_is_the_last_input_that_goes_left(precision, strict):
    generator = np.random.default_rng(0)
    given = generator.normal(size=500) * 10.0 ** generator.integers(-46, 38, 500)
    largest = float(np.finfo(np.float32).max)
    given = np.concatenate([given, given.astype(np.float32), [0, 1, -1, 0.5, largest, -largest, 1e300]])
    last = exact_thresholds(given, precision is np.float32, strict)
    goes_left = np.less if strict else np.less_equal
    with np.errstate(over="ignore"):
        assert goes_left(last.astype(precision), given).all()
        assert not goes_left(np.nextafter(last, np.inf).astype(precision), given).any()


def test_scikit_learns_boosted_trees_fit_the_same_arrays():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(200, 3))
    theirs = GradientBoostingRegressor(n_estimators=8, max_depth=7, init="zero", random_state=0)
    trees = [each.tree_ for each in theirs.fit(x, x.prod(axis=1)).estimators_[:, 0]]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    pairs = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    shift = np.repeat(roots, [tree.node_count for tree in trees])[:, None]
    feature, threshold, value = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in ("feature", "threshold", "value")
    )
    children = np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs + shift)
    arrays = {"roots": roots, "children": children, "feature": feature.clip(0), "threshold": threshold}
    ours = TreeSum(Trees.of(arrays, single=True), 0.1 * value[feature < 0])
    edges = ours.trees.threshold
    new = generator.choice(np.concatenate([threshold, edges, np.nextafter(edges, np.inf)]), (5000, 3))
    assert_allclose(ours(new), theirs.predict(new), atol=1e-12, rtol=0)


def random_trees(seed, features, depth=4):
    """One tree for each list of `features`. Paths may contradict themselves, and a tree may be one leaf."""
    generator, nodes = np.random.default_rng(seed), []

    def add(depth, own):
        index = len(nodes)
        nodes.append([index, index, generator.choice(own), generator.choice(CUTS)])
        if depth and generator.random() < 0.85:
            nodes[index][:2] = add(depth - 1, own), add(depth - 1, own)
        return index

    roots = np.array([add(depth, own) for own in features])
    table = np.array(nodes)
    trees = Trees(roots, table[:, :2].astype(int), table[:, 2].astype(int), table[:, 3])
    return TreeSum(trees, generator.normal(size=trees.is_leaf.sum()))


@pytest.mark.parametrize("depth", [2, 4, 5, 6, 9])
@pytest.mark.parametrize("joint", [1, 256])
def test_masks_find_the_leaves_that_a_descent_does(depth, joint, monkeypatch):
    monkeypatch.setattr("robustsurv.bounds.trees._BYTES_PER_STEP", 800)
    monkeypatch.setattr("robustsurv.bounds.trees._JOINT_CELLS", joint)
    trees = random_trees(depth, [[0, 1, 3]] * 8, depth=depth).trees
    masks, x = LeafMasks.of(trees), np.array(list(product(np.arange(-1, 10) / 2, repeat=3)))[:, [0, 1, 1, 2]]
    assert (len(masks.first_leaf) > 8) == (depth == 9)
    assert_array_equal(masks.leaves(x), trees._descend(x).T)
    assert masks.leaves(x[:0]).shape == (0, 8)


def boxes(seed):
    """Their ends lie on the thresholds and between them."""
    return np.sort(np.random.default_rng(seed).integers(-1, 10, (2, 40, 3)) / 2, axis=0)


def true_range(function, lower, upper):
    grid = np.array(list(product(np.arange(-1, 10) / 2, repeat=3)))
    inside = ((lower[:, None] <= grid) & (grid <= upper[:, None])).all(axis=2)
    values = np.where(inside, function(grid), np.nan)
    return np.nanmin(values, axis=1), np.nanmax(values, axis=1)


@pytest.mark.parametrize("seed", range(10))
def test_the_bounds_hold_every_input_and_beat_each_trees_extremes(seed):
    function, (lower, upper) = random_trees(seed, [[0, 1, 2]] * 8), boxes(seed)
    (low, high), (least, most) = function.bounds(lower, upper), true_range(function, lower, upper)
    assert (low <= least).all() and (most <= high).all()
    trees = function.trees
    tree = np.searchsorted(trees.roots, np.flatnonzero(trees.is_leaf), side="right") - 1
    alone = [TreeSum(trees, function.leaf_value * (tree == k)).bounds(lower, upper) for k in range(8)]
    widest = np.sum(alone, axis=0)
    assert (widest[0] <= low + 1e-12).all() and (high <= widest[1] + 1e-12).all()
    assert (high - low).mean() < (widest[1] - widest[0]).mean()


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_are_exact_where_each_tree_has_one_feature_to_decide(seed):
    additive, (lower, upper) = random_trees(seed, [[0], [1], [2]] * 4), boxes(seed)
    assert_array_equal(additive.bounds(lower, upper), true_range(additive, lower, upper))
    deep = random_trees(seed, [[0, 1, 2]] * 8)
    upper[:, 1:] = lower[:, 1:]
    assert_array_equal(deep.bounds(lower, upper), true_range(deep, lower, upper))
    assert_array_equal(deep.bounds(lower, lower), [deep(lower)] * 2)
