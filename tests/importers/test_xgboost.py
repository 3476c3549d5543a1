"""Imported xgboost models, against xgboost's margins and the distributions of SciPy."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from importers.pipeline_cases import (
    CATEGORIES,
    NUMBERS,
    REACH,
    TIMES,
    check_additive,
    check_band,
    check_scores,
    cohort,
    nearby,
    with_gaps_fixed,
)
from scipy import stats
from scipy.sparse import csr_matrix
from sklearn import preprocessing as p
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sksurv.linear_model.coxph import BreslowEstimator
from xgboost import DMatrix, XGBRegressor, train

from robustsurv import Threat, from_xgboost, load
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.importers.searched import UncertifiedWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore::robustsurv.data.new_rows.ExtrapolationWarning",
    "error::robustsurv.importers.searched.UncertifiedWarning",
)
# Its thresholds are recorded values.
EDGES = {"age": np.arange(25, 85), "dose": np.arange(60) / 10, "size": np.arange(-9, 10)}
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def cox(**options):
    return XGBRegressor(
        **{"objective": "survival:cox", "n_estimators": 12, "max_depth": 3, "n_jobs": 1} | options
    )


def signed(y):
    return np.where(y["event"], y["time"], -y["time"])


def margin(original):
    return partial(original.predict, output_margin=True)


def encoded(numbers="passthrough", sparse=0):
    return make_column_transformer(
        (numbers, NUMBERS), (p.OneHotEncoder(), CATEGORIES), sparse_threshold=sparse
    )


CASES = {
    "dense": make_pipeline(encoded(p.StandardScaler()), cox(base_score=0.3)),
    "sparse": make_pipeline(encoded(sparse=1), cox()),
    "code": make_pipeline(encoded(), cox(missing=2)),
    "dart": make_pipeline(encoded(), cox(booster="dart", rate_drop=0.3, random_state=0)),
    "pruned": make_pipeline(encoded(), cox(tree_method="exact", gamma=3, num_parallel_tree=2, subsample=0.8)),
    "categories": cox(enable_categorical=True, max_cat_to_onehot=4),
    "codes": make_pipeline(
        make_column_transformer((p.OrdinalEncoder(), CATEGORIES), remainder="passthrough"),
        cox(enable_categorical=True, feature_types=list("ccqqq")),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_no_input_leaves_the_band_of_a_saved_cox_model(name, tmp_path):
    X, y = cohort(list(CASES).index(name), gaps=["age", "site"])
    X = X.astype(dict.fromkeys(CATEGORIES, "category")) if name == "categories" else X
    original = CASES[name].fit(X, signed(y))
    from_xgboost(original, X, y).save(tmp_path / "model")
    risk = margin(original)
    baseline = BreslowEstimator().fit(risk(X).astype(float), y["event"], y["time"])

    def curves(rows):
        return [curve(TIMES) for curve in baseline.get_survival_function(risk(rows).astype(float))]

    X = X.assign(dose=X.dose.mask(X.index % 7 == 2), age=X.age.mask(X.index % 7 == 3))
    check_band(load(tmp_path / "model"), X, risk, changes=CATEGORIES, curves=curves, edges=EDGES, slack=1e-5)


@pytest.mark.parametrize("noise", NOISES)
def test_an_accelerated_failure_time_model_has_its_curves_and_their_least_rise(noise):
    X, y = cohort(3, gaps=["dose"])
    X, upper = X[NUMBERS], np.where(y["event"], y["time"], np.inf)
    options = {
        "aft_loss_distribution": noise,
        "aft_loss_distribution_scale": 1.3,
        "max_depth": 3,
        "nthread": 1,
    }
    table = DMatrix(X, label_lower_bound=y["time"], label_upper_bound=upper)
    booster = train({"objective": "survival:aft"} | options, table, 10)
    model = from_xgboost(booster, X)

    def risk(rows):
        return -np.log(booster.predict(DMatrix(rows)), dtype=float)

    def curves(rows):
        return NOISES[noise].sf((np.log(TIMES) + risk(rows)[:, None]) / 1.3)

    check_band(model, X, risk, curves=curves, edges=EDGES, slack=1e-5)
    check_scores(model, X, y)
    band = model.band(model.region(X[:10], Threat(tolerance=REACH)))
    if noise != "extreme":
        rises = np.diff(-np.log(curves(nearby(X, X[:10], REACH)))).reshape(-1, 10, 2)
        assert (band.smallest_rise(TIMES) <= rises + 1e-5).all() and (band.smallest_rise(TIMES) > 0).all()


@pytest.mark.parametrize("depth", [1, 2])
def test_the_band_of_trees_on_single_columns_is_within_a_hundredth(depth):
    X, y = cohort(4, gaps=["age"])
    numbers = make_union(
        "passthrough", p.FunctionTransformer(np.square), p.FunctionTransformer(lambda x: abs(x - 3))
    )
    groups = str([[0, 3, 6], [1, 4, 7], [2, 5, 8], *([j] for j in range(9, 16))])
    original = make_pipeline(
        encoded(numbers), cox(max_depth=depth, n_estimators=25, interaction_constraints=groups)
    )
    check_additive(from_xgboost(original.fit(X, signed(y)), X), X, margin(original), CATEGORIES)


def test_deep_trees_on_monotone_features_of_one_moving_column_have_an_exact_band():
    X, y = cohort(5, gaps=["dose"])
    functions = (np.log, np.square, lambda x: 1 / x, np.negative)
    numbers = make_union(
        *map(p.FunctionTransformer, functions), make_pipeline(SimpleImputer(), p.RobustScaler())
    )
    steps = make_column_transformer((numbers, ["dose"]), remainder="passthrough")
    X = X[NUMBERS]
    original = make_pipeline(steps, cox(colsample_bynode=0.4, random_state=0)).fit(X, signed(y))
    # Each feature rounds to float32 in its own way, which leaves slivers around a recorded value.
    moves = np.add.outer(np.arange(-3, 4) / 10, np.linspace(-2e-7, 2e-7, 201)).ravel().clip(-0.3, 0.3)
    moved = X.iloc[np.tile(np.arange(len(X)), len(moves))].copy()
    moved["dose"] += np.repeat(moves, len(X))
    real = margin(original)(moved).reshape(len(moves), -1)
    found = with_gaps_fixed(from_xgboost(original, X), X, Threat(tolerance={"dose": 0.3}))
    np.testing.assert_allclose(found, [real.min(axis=0), real.max(axis=0)], atol=1e-5)


def test_the_rounds_are_those_that_the_original_predicts_with():
    X, y = cohort()
    X, label = X[NUMBERS], signed(y)
    stopped = cox(n_estimators=40, learning_rate=0.8, early_stopping_rounds=3)
    stopped.fit(X[:100], label[:100], eval_set=[(X[100:], label[100:])], verbose=False)
    booster = stopped.get_booster()
    best, whole = np.log(stopped.predict(X)), np.log(booster.predict(DMatrix(X)))
    assert np.abs(best - whole).max() > 0.1
    np.testing.assert_allclose(from_xgboost(stopped, X).predict(X), best, atol=1e-5)
    np.testing.assert_allclose(from_xgboost(booster, X[NUMBERS[::-1]]).predict(X), whole, atol=1e-5)
    search = GridSearchCV(cox(), {"max_depth": [2]}, cv=2).fit(X, label)
    np.testing.assert_allclose(from_xgboost(search, X).predict(X), np.log(search.predict(X)), atol=1e-5)


def test_a_booster_is_told_what_is_missing():
    X, y = cohort()
    x = X[NUMBERS].to_numpy()
    for rows, told in ((x, {"missing": 3}), (csr_matrix(x), {})):
        table = DMatrix(rows, signed(y), **told)
        booster = train({"objective": "survival:cox", "nthread": 1}, table, 8)
        found = from_xgboost(booster, rows, **told).predict(rows)
        np.testing.assert_allclose(found, booster.predict(table, output_margin=True), atol=1e-5)


def test_without_outcomes_there_is_a_score_and_no_curve():
    X, y = cohort()
    X = X[NUMBERS]
    original = cox().fit(X, signed(y))
    model = from_xgboost(original, X)
    check_band(model, X, margin(original), slack=1e-5)
    radius = model.certified_radius(X[:9], 0)
    assert (radius > 0).any() and (radius < 4).any()
    with pytest.raises(UndefinedError, match=r"from_xgboost\(model, X, y\)"):
        model.predict_survival(X, TIMES)
    check_scores(from_xgboost(original, X, y), X, y)


def test_what_has_no_bounds_is_searched_and_mistakes_are_named():
    X, y = cohort()
    X = X[NUMBERS]
    original = make_pipeline(p.Normalizer(), cox()).fit(X, signed(y))
    with pytest.warns(UncertifiedWarning, match="Normalizer"):
        model = from_xgboost(original, X, y)
    risk = margin(original)(X).astype(float)
    expected = BreslowEstimator().fit(risk, y["event"], y["time"]).get_survival_function(risk)
    np.testing.assert_allclose(
        model.predict_survival(X, TIMES), [curve(TIMES) for curve in expected], atol=1e-8
    )
    with pytest.warns(UncertifiedWarning, match="gblinear"):
        from_xgboost(cox(booster="gblinear", max_depth=None).fit(X, signed(y)), X)
    with pytest.raises(InputError, match="no fitted Booster"):
        from_xgboost(cox(), X)
    with pytest.raises(UnsupportedError, match="reg:squarederror"):
        from_xgboost(cox(objective="reg:squarederror").fit(X, y["time"]), X)


def test_a_saved_copy_opens_without_the_libraries(tmp_path):
    X, y = cohort()
    model = from_xgboost(make_pipeline(encoded(), cox()).fit(X, signed(y)), X, y)
    model.save(tmp_path / "model")
    code = (
        "import sys; sys.modules.update(xgboost=None, sksurv=None); import numpy, robustsurv; "
        f"print(*robustsurv.load(sys.argv[1]).predict(numpy.array({X[:1].to_numpy().tolist()}, object)))"
    )
    assert (
        float(subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"]))
        == model.predict(X)[0]
    )
