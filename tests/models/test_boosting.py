"""Boosted trees against LightGBM, autograd, scikit-survival and brute force."""

from itertools import product

import lifelines
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.linear_model.coxph import BreslowEstimator

from robustsurv import Threat
from robustsurv.data.simulation import simulate
from robustsurv.errors import DivergedError
from robustsurv.models import BoostedTrees, boosting
from robustsurv.models.boosting import boost, cut_points, in_cells
from robustsurv.outcomes import Outcomes, as_outcomes
from robustsurv.predictors.base import tensor
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import CoxLoss
from robustsurv.training.partial_likelihood import partial_nll

ALL_ROWS = {"validation_share": 0, "learning_rate": 0.3, "min_samples_leaf": 3}


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_derivatives_are_autograds_with_weights_and_ties(ties):
    generator = np.random.default_rng(0)
    outcomes = Outcomes(generator.integers(0, 8, 30) * 1.0, generator.random(30) < 0.7)
    weight, g = generator.uniform(0.2, 3, 30), generator.normal(size=30)
    batch = Batch(*(tensor(c)[None] for c in (outcomes.time, outcomes.event, weight / weight.mean())))

    def theirs(g):
        return partial_nll(g[None], g[None], batch, ties)[0]

    ours = CoxLoss(outcomes, weight, ties)
    gradient, hessian = ours.derivatives(g)
    assert ours(g) == pytest.approx(theirs(tensor(g)).item(), rel=1e-12)
    assert_allclose(gradient, torch.autograd.functional.jacobian(theirs, tensor(g)), atol=1e-12)
    assert_allclose(hessian, torch.autograd.functional.hessian(theirs, tensor(g)).diag(), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"max_depth": 5, "random_thresholds": True, "scale": "minmax"}])
def test_the_risks_are_lightgbms_also_at_thresholds(monkeypatch, options):
    grown, cohort = [], simulate(600, linear=False)
    monkeypatch.setattr(boosting, "boost", lambda *given: grown.append(boost(*given)) or grown[0])
    model = BoostedTrees(n_estimators=40, **ALL_ROWS, **options).fit(cohort.X, cohort.y)
    x = model.encode(cohort.X).numpy()
    cuts, on = [cut_points(column) for column in x.T], model.state_["threshold"]
    single = on.astype(np.float32)
    edges = [on, single, *(np.nextafter(t, end) for t in (on, single) for end in (-np.inf, np.inf))]
    x = np.vstack([x, np.random.default_rng(0).choice(np.concatenate(edges), (3000, x.shape[1]))])
    theirs = grown[0][0].predict(in_cells(x, cuts), raw_score=True, num_threads=1)
    assert_allclose(model.predictor_.risk(tensor(x)), theirs, atol=1e-12, rtol=0)


def test_the_baseline_is_breslows(X, y):
    y["time"], times = np.ceil(y["time"] * 10) / 10, np.linspace(0.1, 2, 20)
    model = BoostedTrees(n_estimators=10, **ALL_ROWS).fit(X, y)
    risk = model.predict(X)
    curves = BreslowEstimator().fit(risk, y["event"], y["time"]).get_survival_function(risk)
    assert_allclose(model.predict_survival(X, times), [curve(times) for curve in curves], atol=1e-8)


def test_with_a_leaf_per_level_it_ends_at_lifelines_weighted_fit(X, y):
    y["time"], weight = np.ceil(y["time"] * 10) / 10, 1 + np.arange(len(y)) % 3
    X = 1.0 * (X[["x0", "x1"]] > 0)
    table = X.assign(time=y["time"], event=y["event"], weight=weight)
    theirs = lifelines.CoxPHFitter().fit(table, "time", "event", weights_col="weight").params_
    model = BoostedTrees(n_estimators=100, max_depth=1, subsample=1, alpha=0, **ALL_ROWS).fit(X, y, weight)
    risk = model.predict(pd.DataFrame({"x0": [0, 1, 0], "x1": [0, 0, 1]}))
    assert_allclose(risk[1:] - risk[0], theirs, atol=1e-3)


def test_the_trees_up_to_the_best_validation_loss_are_kept(X, y):
    held = simulate(100, "mixture", random_state=1)
    model = BoostedTrees(learning_rate=0.3, patience=7).fit(X, y, validation=(held.X, held.y))
    curve, kept = model.training_curve(), len(model.state_["roots"])
    assert curve.epoch[curve.kept].item() == curve.validation_loss.argmin() + 1 == kept == len(curve) - 7
    loss = CoxLoss(as_outcomes(held.y), np.ones(100), "efron")(model.predict(held.X))
    assert loss == pytest.approx(curve.validation_loss.min(), rel=1e-9)


def test_the_seed_decides_the_trees(X, y):
    first, again, other = (
        BoostedTrees(random_state=s).fit(X, y).predict(X) for s in (2**32 - 1, 2**32 - 1, 1)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_no_threshold_lies_beside_a_recorded_value(X, y, scale):
    counts = X.drop(columns="arm").round().clip(-1, 1)
    model = BoostedTrees(n_estimators=20, scale=scale, **ALL_ROWS).fit(counts, y)
    band = model.band(model.region(counts, Threat(tolerance=dict.fromkeys(counts, 0.49))))
    assert np.ptp(band.low.risk) > 0
    assert_array_equal([band.low.risk, band.high.risk], [model.predict(counts)] * 2)


@pytest.mark.parametrize(
    "options", [{"n_estimators": 1, "max_depth": 5}, {"n_estimators": 30, "max_depth": 1}]
)
def test_the_band_of_one_tree_and_of_stumps_is_exact(X, y, options):
    X = X[["x0", "x2"]]
    model = BoostedTrees(**ALL_ROWS, **options, max_features=1).fit(X, y)
    region, on = model.region(X[:20], Threat(eps=0.6)), model.state_["threshold"]
    band = model.band(region)
    for row, (lower, upper) in enumerate(zip(*(end[0].numpy() for end in region.box), strict=True)):
        axes = [np.unique(np.append(on, [-9, 9]).clip(*ends)) for ends in zip(lower, upper, strict=True)]
        real = model.predictor_.forecast(torch.tensor(list(product(*axes)))).risk
        assert (band.low.risk[row], band.high.risk[row]) == (real.min(), real.max())


@pytest.mark.parametrize("budget", [1, 2, 5])
def test_changes_of_category_are_exact_until_they_are_too_many(X, y, budget, monkeypatch):
    grade = X.x1.round().clip(-1, 1).astype(int)
    X = X.assign(x1=grade, grade=grade.astype(str), site=pd.qcut(X.x0, 3, list("abc")).astype(str))
    X = X.drop(columns="x0")
    model = BoostedTrees(n_estimators=30, max_depth=3, **ALL_ROWS).fit(X, y)
    fields, real = ["arm", "grade", "site"], []
    for levels in product(*(X[name].unique() for name in fields)):
        other = X.assign(**dict(zip(fields, levels, strict=True)), x1=float(levels[1]))
        real.append(
            np.where((other[fields] != X[fields]).sum(axis=1) <= budget, model.predict(other), np.nan)
        )
    region = model.region(X, Threat(category_changes=budget))
    band = model.band(region)
    assert_array_equal([band.low.risk, band.high.risk], [np.nanmin(real, axis=0), np.nanmax(real, axis=0)])
    monkeypatch.setattr("robustsurv.bounds.boxes._MOST_COMBINATIONS", 3)
    hull = model.band(region)
    assert (hull.low.risk <= band.low.risk).all() and (band.high.risk <= hull.high.risk).all()


def test_a_row_that_cannot_move_keeps_its_risk_among_rows_that_do(X, y):
    model = BoostedTrees(n_estimators=60, max_depth=4, **ALL_ROWS).fit(X, y)
    still = np.arange(len(X)) % 2 == 0
    band = model.band(model.region(X, Threat(eps=0.5), scale=1.0 * ~still))
    assert_array_equal([band.low.risk[still], band.high.risk[still]], [model.predict(X)[still]] * 2)
    assert (band.low.risk < band.high.risk)[~still].all()


@pytest.mark.parametrize("rows", [2, 12, 160])
def test_rows_without_a_split_get_one_curve(X, y, rows):
    y["event"][:2] = True
    X = X[:rows] if rows < 160 else X.assign(x0=1, x1=1, x2=1, x3=1, arm="a")
    model = BoostedTrees().fit(X, y[:rows])
    band = model.band(model.region(X, Threat(eps=1)))
    assert not np.any([model.predict(X), band.low.risk, band.high.risk])


def test_a_tiny_share_of_few_rows_is_never_an_empty_sample(X, y):
    assert BoostedTrees(subsample=0.01, **ALL_ROWS, n_estimators=20).fit(X[:40], y[:40]).score(X, y) > 0.55


def test_steps_without_any_restraint_are_finite_or_named(X, y):
    model = BoostedTrees(validation_share=0, learning_rate=1, alpha=0, min_samples_leaf=1, max_depth=6)
    try:
        assert np.isfinite(model.fit(X.assign(x0=y["time"]), y).predict_survival(X, [0.5])).all()
    except DivergedError as error:
        assert "learning_rate" in str(error)
