"""Imported models of scikit-survival, against their own predictions."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from importers.pipeline_cases import (
    CATEGORIES,
    NUMBERS,
    TIMES,
    check_additive,
    check_band,
    check_scores,
    cohort,
    curves_of,
)
from sklearn import preprocessing as p
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sksurv.ensemble import ComponentwiseGradientBoostingSurvivalAnalysis as Componentwise
from sksurv.ensemble import ExtraSurvivalTrees, RandomSurvivalForest
from sksurv.ensemble import GradientBoostingSurvivalAnalysis as Boosting
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import as_concordance_index_ipcw_scorer
from sksurv.svm import FastSurvivalSVM
from sksurv.tree import SurvivalTree

from robustsurv import Threat, from_sksurv, load
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.searched import UncertifiedWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore::robustsurv.data.new_rows.ExtrapolationWarning",
    "error::robustsurv.importers.searched.UncertifiedWarning",
)
MODELS = {
    "cox": CoxPHSurvivalAnalysis(alpha=1, ties="efron"),
    "coxnet": CoxnetSurvivalAnalysis(alphas=[0.1, 0.02], fit_baseline_model=True),
    "componentwise": Componentwise(n_estimators=20, dropout_rate=0.1, random_state=0),
    "boosting": Boosting(n_estimators=12, subsample=0.7, dropout_rate=0.2, random_state=1),
    "stopped": Boosting(n_estimators=30, learning_rate=1, n_iter_no_change=1, random_state=2),
    "tree": SurvivalTree(random_state=3),
    "forest": RandomSurvivalForest(6, random_state=4),
    "extra": ExtraSurvivalTrees(6, random_state=5),
}
TAKE_GAPS = ("tree", "forest", "extra")


@pytest.fixture(scope="module")
def data():
    X, y = cohort()
    return X[NUMBERS], y


def prepared(numbers, text=None):
    text = text or p.OneHotEncoder(sparse_output=False)
    return make_column_transformer((numbers, NUMBERS), (text, CATEGORIES))


@pytest.mark.parametrize("name", MODELS)
def test_no_input_leaves_the_band_of_a_saved_model(name, tmp_path):
    X, y = cohort(list(MODELS).index(name), gaps=["age", "site"])
    if name in TAKE_GAPS:
        steps = prepared("passthrough", p.OrdinalEncoder())
    else:
        steps = prepared(make_pipeline(SimpleImputer(), make_union("passthrough", p.SplineTransformer(3, 2))))
    original = make_pipeline(steps, MODELS[name]).fit(X, y)
    from_sksurv(original, X).save(tmp_path / "model")
    model = load(tmp_path / "model")
    X = X.assign(dose=X.dose.mask(X.index % 7 == 2), age=X.age.mask(X.index % 7 == 3))
    edges = {"age": np.arange(25, 85, 0.5), "dose": np.arange(0, 6, 0.05)}
    if name == "extra":
        tree = original[-1].estimators_[0].tree_
        edges = {
            name: tree.threshold[(tree.feature == j) & (tree.threshold < 1e9)] for j, name in enumerate(edges)
        }
    check_band(
        model, X, original.predict, changes=CATEGORIES, curves=partial(curves_of, original), edges=edges
    )
    assert model.follow_up_ == 4 and (model.predict_survival(X, [1e-3]) == 1).all()
    assert ("gradients" in model.abilities) == (name in ("cox", "coxnet", "componentwise"))
    if name in ("cox", "boosting", "forest"):
        check_scores(model, X, y)


@pytest.mark.parametrize("numbers", [p.StandardScaler(), make_union("passthrough", p.SplineTransformer(4))])
def test_the_band_of_stumps_is_within_a_hundredth(numbers):
    X, y = cohort(2)
    original = make_pipeline(prepared(numbers), Boosting(n_estimators=40, max_depth=1, learning_rate=1)).fit(
        X, y
    )
    check_additive(from_sksurv(original, X), X, original.predict, CATEGORIES)


def test_the_band_and_radius_of_one_tree_are_exact_on_a_column_and_its_log(data):
    X, y = data[0][["dose"]], data[1]
    both = make_union(p.FunctionTransformer(np.log), p.FunctionTransformer(np.negative))
    original = make_pipeline(both, SurvivalTree(max_features=1, random_state=0)).fit(X, y)
    model, moves = from_sksurv(original, X), np.arange(-3, 4) / 10
    real = np.array([original.predict(X + move) for move in moves])
    threat = Threat(tolerance={"dose": 0.3})
    np.testing.assert_allclose(model.risk_bounds(X, threat), [real.min(axis=0), real.max(axis=0)])
    middle = real.mean()
    crosses = (real > middle).any(axis=0) & (real <= middle).any(axis=0)
    assert np.array_equal(model.certified_radius(X, middle, threat=threat, limit=1) < 1, crosses)


def test_a_saved_forest_is_far_smaller_than_its_curves(data, tmp_path):
    original = RandomSurvivalForest(5, random_state=0).fit(*data)
    from_sksurv(original, data[0]).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < sum(t.tree_.value.nbytes for t in original.estimators_) / 15


def test_searches_give_their_best_model(data):
    X, y = data
    cox, grid = CoxPHSurvivalAnalysis(), {"alpha": [1, 100]}
    scored = as_concordance_index_ipcw_scorer(make_pipeline(p.StandardScaler(), cox), tau=2)
    for search in (
        GridSearchCV(scored, {"estimator__coxphsurvivalanalysis__alpha": [100]}, cv=2),
        make_pipeline(p.MinMaxScaler(), "passthrough", RandomizedSearchCV(cox, grid, n_iter=1, cv=2)),
        HalvingGridSearchCV(cox, grid, cv=2, min_resources=100),
    ):
        model = from_sksurv(search.fit(X, y), X)
        np.testing.assert_allclose(model.predict(X), search.predict(X), atol=1e-9)


def test_a_cox_model_has_an_exact_band_and_keeps_a_column_without_weight(data):
    X, y = data[0].assign(old=data[0].index % 2 == 0), data[1]
    original = CoxnetSurvivalAnalysis(alphas=[0.1], fit_baseline_model=True).fit(X, y)
    assert original.coef_[3, 0] == 0 < original.coef_[1, 0]
    worse = curves_of(original, X.assign(dose=X.dose + 2))
    for rows, names in ((X[X.columns[::-1]], ("dose", "old")), (X.to_numpy(float), ("1", "3"))):
        model = from_sksurv(original, rows)
        low, _ = model.survival_bounds(rows, TIMES, Threat(tolerance=dict.fromkeys(names, 2)))
        np.testing.assert_allclose(low, worse, atol=1e-9)
    scores = model.evaluate(rows, y, Threat(eps=0.2), attacks=["fgsm"], metrics=["nll"]).value
    assert scores[1] > scores[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scaler", [p.StandardScaler, p.MinMaxScaler, p.MaxAbsScaler, p.RobustScaler])
@pytest.mark.parametrize("table", [np.array, pd.DataFrame])
def test_a_scaler_that_works_in_place_changes_neither_the_copy_nor_the_rows(data, scaler, table):
    X, y = table(data[0])[:60], data[1][:60]
    cox, before = make_pipeline(scaler(copy=False), CoxPHSurvivalAnalysis()).fit(X.copy(), y), X.copy()
    model = from_sksurv(cox, X)
    np.testing.assert_allclose(model.predict_survival(X, TIMES), curves_of(cox, X.copy()), atol=1e-9)
    assert np.array_equal(X, before)


def test_rows_that_the_originals_fit_overwrote_are_noticed(data):
    X = np.array(data[0])
    cox = make_pipeline(p.StandardScaler(copy=False), CoxPHSurvivalAnalysis()).fit(X, data[1])
    with pytest.warns(RuntimeWarning, match="already scaled"):
        from_sksurv(cox, X)


def test_subclasses_are_searched(data):
    for original in (
        type("Mine", (CoxPHSurvivalAnalysis,), {})(),
        type("Mine", (Pipeline,), {})([("cox", CoxPHSurvivalAnalysis())]),
    ):
        with pytest.warns(UncertifiedWarning, match="Mine"):
            assert "bounds" not in from_sksurv(original.fit(*data), data[0]).abilities


def test_mistakes_are_named(data):
    X, y = data
    cox = CoxPHSurvivalAnalysis().fit(X, y)
    for original, rows, message in [
        (CoxPHSurvivalAnalysis(), X, "not fitted"),
        (cox, X[["age"]], "lacks these columns of the original: 'dose'"),
        (cox, X.to_numpy()[:, :2], "has 2 columns, but the model takes 3"),
        (cox, X.mask(X > 70), "cannot predict X"),
        (CoxnetSurvivalAnalysis(alphas=[0.1]).fit(X, y), X, "fit_baseline_model=True"),
        (Boosting(n_estimators=1, loss="squared").fit(X, y), X, "loss='coxph'"),
        (RandomSurvivalForest(1, low_memory=True).fit(X, y), X, "low_memory=False"),
        (FastSurvivalSVM().fit(X, y), X, "no survival curves"),
    ]:
        with pytest.raises(InputError, match=message):
            from_sksurv(original, rows)
    with pytest.raises(UnsupportedError, match="cannot be fitted"):
        from_sksurv(cox, X).fit(X, y)
    linear = cox.predict
    cox.predict = lambda rows: linear(rows) ** 2
    with pytest.raises(UnsupportedError, match="risks differ from the original's"):
        from_sksurv(cox, X)
