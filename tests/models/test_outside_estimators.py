"""Estimators in scikit-survival's style, against their own predictions."""

import math
import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, Normalizer, StandardScaler
from sksurv.ensemble import ComponentwiseGradientBoostingSurvivalAnalysis as Componentwise
from sksurv.ensemble import ExtraSurvivalTrees
from sksurv.ensemble import GradientBoostingSurvivalAnalysis as Boosting
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis, IPCRidge
from sksurv.meta import Stacking
from sksurv.metrics import as_concordance_index_ipcw_scorer, concordance_index_censored
from sksurv.svm import FastSurvivalSVM

from robustsurv import Threat
from robustsurv.analysis import select_model
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models import Cox, build

BOOSTING, TREES = Boosting(n_estimators=5, random_state=0), ExtraSurvivalTrees(3, random_state=0)
WITH_CURVES = [
    BOOSTING,
    TREES,
    CoxPHSurvivalAnalysis(alpha=1),
    CoxnetSurvivalAnalysis(fit_baseline_model=True, alphas=[0.01]),
    Componentwise(n_estimators=5, random_state=0),
    make_pipeline(StandardScaler(copy=False), BOOSTING),
    GridSearchCV(make_pipeline(StandardScaler(), TREES), {"extrasurvivaltrees__max_depth": [1, 3]}, cv=2),
]
RISKS_ONLY = [
    CoxnetSurvivalAnalysis(),
    FastSurvivalSVM(),
    FastSurvivalSVM(rank_ratio=0, fit_intercept=True),
    IPCRidge(),
    Boosting(n_estimators=5, loss="squared"),
    Boosting(n_estimators=5, loss="ipcwls"),
    make_pipeline(StandardScaler(), GridSearchCV(IPCRidge(), {"alpha": [1, 2]}, cv=2)),
    as_concordance_index_ipcw_scorer(IPCRidge()),
    Stacking(IPCRidge(), [("boosting", BOOSTING)], probabilities=False),
]


class Duck:
    """Exponential curves from the first column."""

    def __init__(self, slope=1.0):
        self.slope = slope

    def fit(self, X, y):
        self.shift = np.random.rand() + torch.rand(()).item() + random.random()  # noqa: NPY002

    def predict(self, X):
        return self.slope * X[:, 0] + self.shift + np.random.rand()  # noqa: NPY002

    def predict_survival_function(self, X):
        return [lambda time, rate=rate: math.exp(-rate * time) for rate in np.exp(self.slope * X[:, 0])]


class DuckWithParams(Duck):
    def get_params(self):
        return {"slope": self.slope}


def named(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("estimator", WITH_CURVES, ids=named)
def test_risks_and_curves_are_the_estimators_own(estimator, X, y):
    model = build(estimator, {}).fit(X, y)
    x, last = model.encode(X).numpy(), y["time"].max()
    reference = clone(estimator).fit(x.copy(), y)
    reference = getattr(reference, "best_estimator_", reference)
    times = np.r_[np.linspace(1e-9, last, 30), y["time"][:30]]
    expected = [curve(times) for curve in reference.predict_survival_function(x.copy())]
    assert_allclose(model.predict(X), reference.predict(x.copy()), atol=1e-9)
    assert_allclose(model.predict_survival(X, times), expected, atol=1e-12)
    start, end, beyond = model.forecast(X).survival(np.array([0, last, 9 * last])).T
    assert (start == 1).all() and (end == beyond).all()
    assert "bounds" in model.abilities and not hasattr(estimator, "n_features_in_")


@pytest.mark.parametrize("estimator", RISKS_ONLY, ids=named)
def test_without_curves_only_ranks_are_scored_and_times_count_as_lower_risks(estimator, X, y):
    y = y.copy()
    y["time"] += 1  # scikit-survival's ipcwls loss refuses shorter times
    model = build(estimator, {}).fit(X, y)
    own = concordance_index_censored(
        y["event"], y["time"], model.estimator_.predict(model.encode(X).numpy())
    )[0]
    assert model.score(X, y) == pytest.approx(max(own, 1 - own), abs=1e-3)
    scores = model.evaluate(X, y, Threat(eps=0.2), attacks=["strongest"]).set_index(["metric", "attack"])
    assert scores.value["concordance", "strongest"] < scores.value["concordance", "clean"] > 0.55
    assert scores.loc[["ibs", "nll"]].note.str.contains("no survival curves").all()
    with pytest.raises(UnsupportedError, match="no survival curves"):
        select_model(estimator, {}, X, y, folds=2)


class OwnCox(CoxPHSurvivalAnalysis):
    pass


@pytest.mark.parametrize(("kind", "attack"), [(OwnCox, "strongest"), (CoxPHSurvivalAnalysis, "certified")])
def test_search_and_certificate_find_a_linear_models_worst_case(kind, attack, X, y):
    threat, options = Threat(eps=0.2), {"attacks": [attack], "metrics": ["ibs", "nll"]}
    found = build(kind, {"alpha": 1, "ties": "efron"}).fit(X, y).evaluate(X, y, threat, **options)
    assert_allclose(found.value, Cox(alpha=1).fit(X, y).evaluate(X, y, threat, **options).value, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "estimator",
    [BOOSTING, TREES, make_pipeline(KBinsDiscretizer(6, encode="ordinal"), CoxPHSurvivalAnalysis(alpha=1))],
    ids=named,
)
def test_no_encoded_input_leaves_the_band(estimator, X, y):
    X = X.round(1)  # so that the ends of a tolerance meet the edges of bins
    model, numbers = build(estimator, {}).fit(X, y), X.select_dtypes("float").columns
    low, high = model.risk_bounds(X, Threat(tolerance=dict.fromkeys(numbers, 0.2), category_changes=1))
    text = next(iter(model.preprocessor_.levels_))
    for turn, shares in enumerate(np.random.default_rng(0).integers(-2, 3, (12, len(X), len(numbers)))):
        moved = X.copy()
        moved[numbers] = (X[numbers] + 0.1 * shares).round(1)
        moved[text] = X[text].mask(X[text].notna(), X[text].dropna().iloc[turn])
        risk = model.estimator_.predict(model.encode(moved).numpy())
        assert (low - 1e-9 <= risk).all() and (risk <= high + 1e-9).all()


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (OwnCox(alpha=1), "OwnCox is not among the models"),
        (make_pipeline(Normalizer(), BOOSTING), "Normalizer is not among the transformers"),
        (CoxnetSurvivalAnalysis(alphas=[0.1]), "fit_baseline_model=True"),
    ],
)
def test_what_has_no_certificate_says_why(estimator, reason, X, y):
    model = build(estimator, {}).fit(X, y)
    table = model.evaluate(X, y, Threat(eps=0.1), attacks=["certified"], metrics=["concordance"])
    assert model.abilities == () and reason in model.why_uncertified and reason in table.note[1]


def test_only_curves_that_follow_the_risk_are_said_to(X, y):
    assert [build(e, {}).fit(X, y).predictor_.ordered_by_risk for e in (BOOSTING, TREES)] == [True, False]


@pytest.mark.filterwarnings("error")
def test_cox_without_a_penalty_fits_a_column_per_level(X, y):
    model = build(CoxPHSurvivalAnalysis, {"ties": "efron"}).fit(X, y)
    assert_allclose(
        model.predict_survival(X, [1]), Cox(alpha=0).fit(X, y).predict_survival(X, [1]), atol=1e-5
    )


@pytest.mark.parametrize("duck", [Duck, DuckWithParams, Duck(), DuckWithParams()])
def test_a_duck_is_repeatable_and_leaves_the_global_state_alone(duck, X, y):
    def states():
        return random.getstate(), str(np.random.get_state()[1:]), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    first, again, other = (clone(build(duck, {"slope": 2, "random_state": s})).fit(X, y) for s in (1, 1, 2))
    assert_array_equal(first.predict(X), again.predict(X))
    assert not np.allclose(first.predict(X), other.predict(X))
    rate = np.exp(2 * first.encode(X)[:, :1].numpy())
    assert_allclose(first.predict_survival(X, [0, 0.1, 0.5]), np.exp(-rate * [0, 0.1, 0.5]), atol=1e-12)
    assert states() == before


def test_every_random_state_follows_the_seed(X, y):
    stack = Stacking(CoxPHSurvivalAnalysis(alpha=1), [("a", TREES), ("b", TREES)], probabilities=False)
    search = GridSearchCV(make_pipeline(PCA(3), stack), {}, cv=KFold(2, shuffle=True, random_state=0))
    fitted = build(search, {"random_state": 5}).fit(X, y).estimator_
    pca, stack = fitted.best_estimator_
    first, second = (member.random_state for _, member in stack.base_estimators)
    assert fitted.cv.random_state == pca.random_state == first == 5 and second not in (0, 5)
    assert search.cv.random_state == TREES.random_state == 0


def test_weights_reach_the_final_estimator_or_are_refused(X, y):
    weight = np.linspace(0.1, 3, len(y))
    x = Cox().fit(X, y).encode(X).numpy()
    expected = clone(BOOSTING).fit(x, y, sample_weight=weight).predict(x)
    for estimator in (BOOSTING, make_pipeline("passthrough", BOOSTING)):
        assert_allclose(build(estimator, {}).fit(X, y, weight).predict(X), expected, atol=1e-9)
    build(IPCRidge, {}).fit(X, y, np.full(len(y), 2))
    with pytest.raises(UnsupportedError, match="IPCRidge takes no sample_weight"):
        build(IPCRidge, {}).fit(X, y, weight)


def test_select_model_takes_an_estimator(X, y):
    grid = {"alpha": [1e5, 1]}
    found = select_model(CoxPHSurvivalAnalysis(ties="efron"), grid, X, y, folds=3)
    assert found.options == {"alpha": 1} and found.model.estimator_.alpha == 1
    assert_allclose(found.scores.ibs, select_model(Cox(), grid, X, y, folds=3).scores.ibs, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_mistakes_are_named(X, y, tmp_path):
    with pytest.raises(UnsupportedError, match="Duck cannot be saved: only a pickle"):
        build(Duck, {}).fit(X, y).save(tmp_path / "model")
    with pytest.raises(InputError, match="LogisticRegression could not be fitted"):
        build(LogisticRegression, {}).fit(X, y)
    with pytest.raises(InputError, match="Pipeline cannot predict"):
        build(make_pipeline(StandardScaler()), {}).fit(X, y)
    for method, message in (
        ("predict", "one risk per row"),
        ("predict_survival_function", "one function of"),
    ):
        with pytest.raises(InputError, match=message):
            build(type("Wrong", (Duck,), {method: lambda self, X: X}), {}).fit(X, y)


def test_an_estimators_own_error_is_named_with_its_place(X, y):
    broken = type("Broken", (Duck,), {"predict": lambda self, X: {}["age"]})
    with pytest.raises(InputError, match=r"Broken: predict raised KeyError in .*test_outside_estimators.py"):
        build(broken, {}).fit(X, y)


def test_a_forecast_asks_for_curves_once_and_only_when_they_are_read(X, y):
    calls = []

    class Counting(Duck):
        def predict_survival_function(self, X):
            calls.append(len(X))
            return super().predict_survival_function(X)

    model = build(Counting, {}).fit(X, y)
    calls.clear()
    forecast = model.forecast(X)
    assert not calls
    assert_array_equal(forecast.survival([1]), forecast.survival([2, 1])[:, 1:])
    assert calls == [len(X)]
