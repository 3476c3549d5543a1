"""The models against other packages, closed forms and simulated truth."""

import lifelines
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator

from robustsurv import Threat
from robustsurv.data.simulation import KINDS, simulate
from robustsurv.models import Cox, KaplanMeier
from robustsurv.models.dcm import Baselines
from robustsurv.outcomes import as_outcomes
from robustsurv.registry import MODELS
from robustsurv.survival.batch import Batch
from robustsurv.training.partial_likelihood import partial_nll

TIMES = np.linspace(0.1, 2, 20)


@pytest.fixture
def tied(y):
    y["time"] = np.ceil(y["time"] * 10) / 10
    return y


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_is_scikit_survivals(X, tied, ties):
    model = Cox(alpha=0.5, ties=ties).fit(X, tied)
    x = model.preprocessor_.transform(X)
    theirs = CoxPHSurvivalAnalysis(alpha=0.5, ties=ties, tol=1e-14).fit(x, tied)
    assert_allclose(model.predict(X), theirs.predict(x), atol=1e-5)
    curves = theirs.predict_survival_function(x, return_array=True)
    assert_allclose(model.predict_survival(X, theirs.unique_times_), curves, atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_cox_coefficients_are_lifelines(X, tied, weighted):
    X = X.drop(columns="arm") * [1, 10, 100, 0.1]
    weight = 1 + weighted * (np.arange(len(X)) % 3)
    table = X.assign(time=tied["time"], event=tied["event"], weight=weight)
    theirs = lifelines.CoxPHFitter().fit(table, "time", "event", weights_col="weight")
    assert_allclose(Cox(alpha=0).fit(X, tied, weight).coef_, theirs.params_, rtol=1e-3)


def test_cox_bounds_are_exact(X, y):
    model = Cox().fit(X, y)
    sign = np.sign(model.coef_[:2])
    low, high = model.survival_bounds(X, TIMES, Threat(tolerance={"x0": 0.1, "x1": 0.3}))
    for end, side in ((low, 1), (high, -1)):
        corner = X.assign(x0=X.x0 + side * sign[0] * 0.1, x1=X.x1 + side * sign[1] * 0.3)
        assert_allclose(end, model.predict_survival(corner, TIMES), atol=1e-9)


def test_kaplan_meier_is_lifelines(X, tied):
    weight = 1 + np.arange(len(X)) % 3
    theirs = lifelines.KaplanMeierFitter().fit(tied["time"], tied["event"], weights=weight)
    ours = KaplanMeier().fit(X, tied, weight).predict_survival(X[:1], TIMES)[0]
    assert_allclose(ours, theirs.survival_function_at_times(TIMES), atol=1e-12)


@pytest.mark.parametrize("model", [KaplanMeier(), Cox(alpha=0, ties="breslow")], ids=repr)
def test_whole_weights_are_repeated_rows(model, X, tied):
    X, weight = X.drop(columns="arm"), np.arange(len(X)) % 4
    rows = np.repeat(np.arange(len(X)), weight)
    weighted = model.fit(X, tied, weight).predict_survival(X, TIMES)
    assert_allclose(weighted, model.fit(X.iloc[rows], tied[rows]).predict_survival(X, TIMES), atol=1e-6)


def test_deep_cox_has_breslows_baseline(quick, X, tied):
    model = quick("deep_cox").fit(X, tied, validation=(X, tied))
    risk = model.predict(X)
    curves = BreslowEstimator().fit(risk, tied["event"], tied["time"]).get_survival_function(risk)
    assert_allclose(model.predict_survival(X, TIMES), [curve(TIMES) for curve in curves], atol=1e-8)


@pytest.mark.parametrize(("ties", "expected"), [("efron", 1.7918), ("breslow", 2.1972)])
@pytest.mark.parametrize("time", [[1, 1, 2], [1, 2, 1], [2, 1, 1]])
def test_the_partial_likelihood_of_equal_scores(ties, expected, time):
    ones = torch.ones(1, 3)
    loss = partial_nll(0 * ones, 0 * ones, Batch(ones * torch.tensor(time), ones, ones), ties)
    assert loss.item() == pytest.approx(expected, abs=1e-4)


def test_a_smoothed_baseline_follows_nelson_aalen():
    outcomes = as_outcomes(simulate(3000, "mixture").y)
    ours = Baselines.initial(outcomes, np.ones(3000), 1).log_cumulative(torch.tensor(TIMES)[None]).exp()
    theirs = (
        lifelines.NelsonAalenFitter().fit(outcomes.time, outcomes.event).cumulative_hazard_at_times(TIMES)
    )
    assert_allclose(ours[0, :, 0], theirs, rtol=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_simulated_outcomes_follow_their_stated_curves(kind):
    cohort = simulate(30_000, kind, linear=False)
    for rows in (cohort.risk > 0.5, cohort.X.x2.to_numpy() < 0):
        observed = KaplanMeier().fit(cohort.X[rows], cohort.y[rows]).predict_survival(cohort.X[:1], TIMES)[0]
        assert_allclose(observed, cohort.survival(TIMES)[rows].mean(0), atol=0.015)


def test_deep_cox_without_hidden_layers_is_cox():
    cohort = simulate(1000)
    linear = MODELS["deep_cox"].load()(hidden=(), learning_rate=0.01)
    linear.fit(cohort.X, cohort.y, validation=(cohort.X, cohort.y))  # the same rows as Cox, to the end
    slope = np.polyfit(Cox().fit(cohort.X, cohort.y).predict(cohort.X), linear.predict(cohort.X), 1)[0]
    assert slope == pytest.approx(1, abs=0.1)


def error(model, truth):
    return np.abs(model.predict_survival(truth.X, TIMES) - truth.survival(TIMES)).mean()


@pytest.mark.parametrize(
    ("name", "options", "kind", "linear", "most"),
    [
        ("cox", {}, "gompertz", True, 0.015),
        ("exponential", {"ranking_weight": 0}, "exponential", False, 0.035),
        ("weibull", {}, "weibull", False, 0.03),
        ("deep_cox", {}, "gompertz", False, 0.03),
        ("dsm", {}, "mixture", True, 0.03),
        ("dsm", {"distribution": "lognormal"}, "lognormal", False, 0.03),
        ("dcm", {}, "mixture", True, 0.03),
        ("logistic_hazard", {}, "mixture", True, 0.04),
        ("deephit", {}, "mixture", True, 0.045),
        ("rsf", {"n_estimators": 40}, "mixture", False, 0.06),
        ("boosting", {}, "gompertz", False, 0.04),
    ],
)
def test_default_settings_recover_the_truth(name, options, kind, linear, most):
    train, test = (simulate(3000, kind, linear=linear, random_state=seed) for seed in (0, 1))
    model = MODELS[name].load()(**options).fit(train.X, pd.DataFrame(train.y))
    assert error(model, test) < most
    if name != "cox":
        assert error(model, test) < error(Cox().fit(train.X, train.y), test)
    if name == "weibull":
        assert model.shape_ == pytest.approx(2, abs=0.1)
    if name == "dcm":
        found = max(roc_auc_score(test.group, column) for column in model.predict_groups(test.X).T)
        assert found > roc_auc_score(test.group, test.membership[:, 1]) - 0.03
