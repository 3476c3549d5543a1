import tracemalloc
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sksurv import ensemble

from robustsurv import Threat
from robustsurv.bounds import forests
from robustsurv.bounds.output import tightest
from robustsurv.data.simulation import simulate
from robustsurv.models import RandomSurvivalForest
from robustsurv.models.forest import coarsen
from robustsurv.outcomes import as_outcomes
from robustsurv.survival.risk_sets import kaplan_meier, step

OPTIONS = {"n_estimators": 6, "min_samples_leaf": 4, "random_state": 3}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("points", [1000, 16])
def test_the_curves_are_scikit_survivals(X, y, points, weighted):
    weight = np.tile([0.5, 1.5], len(y) // 2) if weighted else None
    model = RandomSurvivalForest(**OPTIONS, time_points=points).fit(X, y, weight)
    given = y if points > len(y) else coarsen(as_outcomes(y), points).structured()
    theirs = ensemble.RandomSurvivalForest(**OPTIONS).fit(model.encode(X).numpy(), given, weight)
    new = simulate(100, random_state=5).X
    curves = theirs.predict_survival_function(model.encode(new).numpy(), return_array=True)
    assert_allclose(model.predict_survival(new, theirs.unique_times_), curves, atol=1e-12)


def test_inputs_on_a_threshold_go_where_scikit_survival_sends_them(X, y):
    model = RandomSurvivalForest(**OPTIONS, time_points=1000).fit(X, y)
    theirs = ensemble.RandomSurvivalForest(**OPTIONS).fit(model.encode(X).numpy(), y)
    thresholds = np.append(model.state_["threshold"], model.predictor_.trees.threshold)
    x = np.random.default_rng(0).choice(np.outer(thresholds, [1 - 1e-9, 1, 1 + 1e-9]).ravel(), (2000, 6))
    ours = model.predictor_.forecast(torch.from_numpy(x)).survival(theirs.unique_times_)
    assert_allclose(ours, theirs.predict_survival_function(x, return_array=True), atol=1e-12)


def test_the_time_grid_barely_moves_a_curve():
    outcomes = as_outcomes(simulate(5000).y)
    grid, coarse = kaplan_meier(coarsen(outcomes, 128))
    assert len(grid) == 128
    assert_allclose(coarse[:-1], step(*kaplan_meier(outcomes), grid[:-1], before=1), atol=0.001)


def test_risk_is_minus_the_restricted_mean(X, y):
    model = RandomSurvivalForest(**OPTIONS).fit(X, y)
    times = np.linspace(0, model.state_["horizon"], 5000)
    assert_allclose(model.predict(X), -model.predict_survival(X, times).mean(1), atol=3e-4)


def test_one_trees_band_is_exact(X, y):
    X, times = X[["x0", "x2"]], [0.2, 1]
    model = RandomSurvivalForest(**OPTIONS | {"n_estimators": 1}).fit(X, y)
    region, trees = model.region(X[:20], Threat(eps=0.4)), model.predictor_.trees
    band = model.predictor_.band(region, tightest)
    cuts = np.append(trees.threshold - 1e-5, trees.threshold + 1e-5)
    for row, (lower, upper) in enumerate(zip(*(end[0].numpy() for end in region.box), strict=True)):
        axes = [np.unique(cuts.clip(*ends)) for ends in zip(lower, upper, strict=True)]
        real = model.predictor_.forecast(torch.tensor(list(product(*axes))))
        assert (band.low.risk[row], band.high.risk[row]) == (real.risk.min(), real.risk.max())
        assert_array_equal(band.low.survival(times)[row], real.survival(times).max(0))
        assert_array_equal(band.high.survival(times)[row], real.survival(times).min(0))


@pytest.mark.parametrize(("pairs", "kept"), [(8, 0), (16, 3000), (48, 10**6)])
def test_extremes_do_not_depend_on_the_blocks(monkeypatch, pairs, kept):
    monkeypatch.setattr(forests, "_PAIRS_PER_BLOCK", pairs)
    monkeypatch.setattr(forests, "_KEPT_LEAVES", kept)
    generator, edges = np.random.default_rng(0), np.array([0, 1300, 1301, 1400])
    values = generator.normal(size=(1400, 3))
    reached = generator.random((1400, 21)) < np.geomspace(1e-4, 1, 21)
    reached[[700, 1300, 1350]] = True
    found = forests.ReachedLeaves(np.packbits(reached, axis=1), 21, edges)
    masked = np.split(np.where(reached[:, :, None], values[:, None], np.nan), edges[1:-1])
    assert_array_equal(found.highest(values), sum(np.nanmax(tree, axis=0) for tree in masked) / 3)
    assert_array_equal(found.lowest(values), sum(np.nanmin(tree, axis=0) for tree in masked) / 3)


def test_rounding_takes_no_prediction_of_many_trees_across_its_bound(X, y):
    model, times = RandomSurvivalForest(n_estimators=40).fit(X, y), np.linspace(0, 3, 9)
    for end in model.survival_bounds(X, times, Threat()):
        assert_array_equal(end, model.predict_survival(X, times))


def test_memory_does_not_grow_with_the_distinct_times(tmp_path):
    cohort = simulate(5000)
    model = RandomSurvivalForest(n_estimators=10).fit(cohort.X[:50], cohort.y[:50])  # imports first
    tracemalloc.start()
    model.fit(cohort.X, cohort.y).survival_bounds(cohort.X, [0.5, 1], Threat(eps=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    model.save(tmp_path / "forest")
    # A curve on every distinct time would take 60 MB for these leaves alone.
    assert peak < 30e6 and len(model.predictor_.times) <= 128
    assert (tmp_path / "forest").stat().st_size < 1e6
