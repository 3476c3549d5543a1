"""Each transformer before a Cox model, against scikit-learn's own results."""

import numpy as np
import pytest
from importers.pipeline_cases import (
    CATEGORIES,
    NUMBERS,
    REACH,
    check_additive,
    check_band,
    cohort,
    with_gaps_fixed,
)
from sklearn import preprocessing as p
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.preprocessing import OneHotEncoder

from robustsurv import Threat, from_sksurv, load
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.searched import UncertifiedWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore::robustsurv.data.new_rows.ExtrapolationWarning",
    "ignore::UserWarning:sklearn",
    "ignore::FutureWarning:sklearn",
    "error::robustsurv.importers.searched.UncertifiedWarning",
)
DENSE = {"sparse_output": False}


def bins(count=4, **options):
    return p.KBinsDiscretizer(count, **{"encode": "onehot-dense"} | options)


def on_dose(*steps):
    return make_column_transformer((make_pipeline(*steps), ["dose"]), remainder="passthrough")


def cox(transformer, X, y):
    dense = p.FunctionTransformer()
    return make_pipeline(transformer, dense, CoxPHSurvivalAnalysis(alpha=1, n_iter=20, tol=1e-3)).fit(
        X.copy(), y
    )


ADDITIVE = {
    "scalers": make_union(p.StandardScaler(), p.RobustScaler(with_centering=False), p.MaxAbsScaler()),
    "clipped": p.MinMaxScaler((-1, 2), clip=True),
    **{
        f"spline {way}": p.SplineTransformer(4, extrapolation=way, include_bias=way == "linear")
        for way in ("constant", "linear", "continue", "periodic")
    },
    "scaled spline": make_pipeline(p.SplineTransformer(4, 2, knots="quantile"), p.StandardScaler()),
    "bins": make_pipeline(p.StandardScaler(), bins()),
    "ordinal bins": make_pipeline(bins(encode="ordinal"), p.OneHotEncoder(drop="first", **DENSE)),
    "binarizer": make_union(p.Binarizer(threshold=2), "passthrough"),
    "yeo-johnson": p.PowerTransformer(),
    "box-cox": on_dose(p.PowerTransformer("box-cox")),
    "functions": on_dose(
        make_union(*map(p.FunctionTransformer, [np.log, np.log2, np.sqrt, np.square, np.abs, None]))
    ),
    "bins of logs": on_dose(make_union(*map(p.FunctionTransformer, [np.log1p, np.log10])), bins(8)),
    "lambda": on_dose(
        p.FunctionTransformer(lambda x, by: np.exp(-np.clip(x, 1, 3)) / (x + by), kw_args={"by": 1})
    ),
    "selected": make_pipeline(p.StandardScaler(with_std=False), VarianceThreshold(2)),
    "components": make_pipeline(PCA(2, whiten=True)),
    "weighted": FeatureUnion(
        [("a", Pipeline([("no", None), ("yes", bins())])), ("b", "drop"), ("c", "passthrough")],
        transformer_weights={"a": -2},
    ),
}


@pytest.mark.parametrize("name", ADDITIVE)
def test_an_additive_pipeline_is_copied_and_its_band_is_within_a_hundredth(name):
    X, y = cohort(list(ADDITIVE).index(name))
    X = X[NUMBERS]
    original = cox(ADDITIVE[name], X, y)
    model = from_sksurv(original, X)
    # The last rows lie beyond the knots.
    for rows in (X, X.sort_values("age")[::15] * [1.3, 1, 2.5]):
        check_band(model, rows, original.predict, edges={name: X[name].unique() for name in X})
    check_additive(model, X, original.predict)


def test_products_of_columns_are_bounded():
    X, y = cohort()
    steps = make_pipeline(p.StandardScaler(), p.PolynomialFeatures(3))
    original = cox(make_column_transformer((steps, NUMBERS)), X, y)
    check_band(from_sksurv(original, X), X, original.predict)


ENCODERS = {
    "plain": p.OneHotEncoder(**DENSE),
    "sparse": p.OneHotEncoder(drop="first", handle_unknown="ignore"),
    "infrequent": p.OneHotEncoder(
        drop="first", min_frequency=25, handle_unknown="infrequent_if_exist", **DENSE
    ),
    "imputed": make_pipeline(
        SimpleImputer(strategy="most_frequent", add_indicator=True), p.OneHotEncoder(drop="if_binary")
    ),
    "ordinal": p.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=7, encoded_missing_value=-1
    ),
    "imputed codes": make_pipeline(p.OrdinalEncoder(), SimpleImputer(), p.StandardScaler()),
    "indicator": make_union(MissingIndicator(features="all"), p.OneHotEncoder(**DENSE)),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_categories_and_missing_values_go_as_in_the_original(name, tmp_path):
    X, y = cohort(1, gaps=["age", "site", "grade"])
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    original = cox(
        make_column_transformer((ENCODERS[name], CATEGORIES), remainder=imputer, sparse_threshold=0), X, y
    )
    from_sksurv(original, X).save(tmp_path / "model")
    model = load(tmp_path / "model")
    X = X.iloc[np.argsort(np.arange(len(X)) / 9 - X.isna().sum(axis=1).to_numpy())]
    assert X[:8].isna().any().sum() == 3
    check_band(model, X, original.predict, changes=CATEGORIES)
    check_additive(model, X, original.predict, CATEGORIES)
    new = X[:5].assign(site="tail", grade=3)
    if name in ("sparse", "infrequent", "ordinal"):
        np.testing.assert_allclose(model.predict(new), original.predict(new), atol=1e-9)
    else:
        with pytest.raises(InputError, match='"site" is none of its levels'):
            model.predict(new)


@pytest.mark.parametrize("gap", [None, "?"])
def test_text_that_is_missing_in_other_ways(gap):
    X, y = cohort(gaps=["site", "size"])
    X = X.assign(site=X.site.where(X.site.notna(), gap), size=X["size"].fillna(-99))
    text = SimpleImputer(missing_values=gap or np.nan, strategy="constant", fill_value="arm")
    transformer = make_column_transformer(
        (make_pipeline(text, p.OneHotEncoder(**DENSE)), ["site"]),
        remainder=SimpleImputer(missing_values=-99, add_indicator=True),
    )
    original = cox(transformer, X, y)
    check_band(from_sksurv(original, X), X, original.predict, changes=["site"])


def test_a_target_encoder_and_scikit_survivals_own():
    X, y = cohort()
    targets = make_column_transformer((p.TargetEncoder(), CATEGORIES), remainder="passthrough").fit(
        X, y["time"]
    )
    frozen = Pipeline([("t", targets), ("cox", CoxPHSurvivalAnalysis().fit(targets.transform(X), y))])
    check_band(from_sksurv(frozen, X), X, frozen.predict, changes=CATEGORIES)
    X = X.astype({"site": "category", "grade": "category"})
    original = cox(OneHotEncoder(), X, y)
    check_band(from_sksurv(original, X), X, original.predict, changes=CATEGORIES)


@pytest.mark.parametrize(
    "columns",
    [make_column_selector(pattern="site"), [3], slice(3, 4), np.arange(5) == 3, slice("site", "site")],
)
def test_every_way_to_select_columns(columns):
    X, y = cohort()
    parts = [("text", p.OneHotEncoder(**DENSE), columns), ("none", p.Normalizer(), []), ("out", "drop", [4])]
    transformer = ColumnTransformer(parts, remainder="passthrough", transformer_weights={"text": 3})
    original = cox(transformer.set_output(transform="pandas"), X, y)
    model = from_sksurv(original, X[X.columns[::-1]].assign(note="a"))
    assert model.preprocessor_.columns_ == [*NUMBERS, "site"]
    np.testing.assert_allclose(model.predict(X), original.predict(X), atol=1e-9)


def test_an_array_with_text_is_taken_by_position():
    X, y = cohort(gaps=["age"])
    transformer = make_column_transformer((p.OneHotEncoder(**DENSE), [3, 4]), remainder=SimpleImputer())
    original = cox(transformer, X.to_numpy(), y)
    model = from_sksurv(original, X.to_numpy())
    low, high = with_gaps_fixed(model, X.to_numpy(), Threat(tolerance={"1": 0.2}))
    np.testing.assert_allclose(high - low, 0.4 * abs(original[-1].coef_[8]), atol=1e-9)


class Doubled(p.StandardScaler):
    def transform(self, X):
        return 2 * super().transform(X)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (KNNImputer(), "KNNImputer is not among"),
        (Doubled(), "Doubled is not among"),
        (p.FunctionTransformer(np.sin), "it uses numpy.sin"),
        (p.FunctionTransformer(lambda x: x.round()), "more than arithmetic"),
        (p.FunctionTransformer(lambda x: x * [1, 2, 3]), "more than a plain number"),
    ],
)
def test_another_step_falls_back_to_search_and_says_why(step, reason):
    X, y = cohort(rows=60)
    original = cox(make_column_transformer((step, NUMBERS), remainder=p.OneHotEncoder(**DENSE)), X, y)
    with pytest.warns(UncertifiedWarning, match=reason):
        model = from_sksurv(original, X)
    assert list(model.preprocessor_.levels_) == CATEGORIES
    np.testing.assert_allclose(model.predict(X), original.predict(X), atol=1e-9)
    expected = [[1, curve(1.0)] for curve in original.predict_survival_function(X)]
    np.testing.assert_allclose(model.predict_survival(X, [1e-3, 1]), expected, atol=1e-9)
    with pytest.raises(UnsupportedError, match=reason):
        model.risk_bounds(X, Threat(tolerance=REACH))


def test_codes_that_are_encoded_only_after_scaling_fall_back():
    X, y = cohort()
    original = cox(make_pipeline(p.StandardScaler(), p.OneHotEncoder(**DENSE)), X[["grade"]], y)
    with pytest.warns(UncertifiedWarning, match="refuses some values"):
        from_sksurv(original, X)


def test_a_log_that_can_reach_zero_is_named():
    X, y = cohort()
    model = from_sksurv(cox(on_dose(p.FunctionTransformer(np.log10)), X[NUMBERS], y), X)
    with pytest.raises(InputError, match='"dose" can reach 0'):
        model.risk_bounds(X, Threat(tolerance={"dose": 1}))


def test_a_model_whose_small_integers_overflow_is_only_searched():
    X, y = cohort()
    X = X[["age"]].astype("int8")
    original = cox(p.FunctionTransformer(np.square), X, y)
    with pytest.warns(UncertifiedWarning, match="other answers for int8 columns"):
        model = from_sksurv(original, X)
    np.testing.assert_allclose(model.predict(X), original.predict(X), atol=1e-6)


def test_a_threshold_that_float32_moves_is_copied():
    X, y = cohort()
    X = X[["dose"]].astype("float32")
    original = cox(p.Binarizer(threshold=1.2), X, y)
    assert (original.predict(X) != original.predict(X.astype(float))).any()
    np.testing.assert_allclose(from_sksurv(original, X).predict(X), original.predict(X), atol=1e-9)


def test_float32_is_certified_where_it_changes_no_answer():
    X, y = cohort()
    X = X[["dose"]].assign(grade=X["grade"] / 10).astype("float32")
    steps = make_column_transformer((p.StandardScaler(), ["dose"]), (p.OneHotEncoder(**DENSE), ["grade"]))
    original = cox(steps, X, y)
    np.testing.assert_allclose(from_sksurv(original, X).predict(X), original.predict(X), atol=1e-5)


def test_a_code_for_a_missing_value_has_no_error(tmp_path):
    X, y = cohort(gaps=["dose"])
    doses, X = X["dose"], X[["dose"]].fillna(-99)
    from_sksurv(cox(SimpleImputer(missing_values=-99), X, y), X).save(tmp_path / "model")
    model = load(tmp_path / "model")
    low, high = with_gaps_fixed(model, X, Threat(eps=0.1))
    np.testing.assert_array_equal(low == high, doses.isna())
    same = Threat(tolerance={"dose": 0.1 * doses.std(ddof=0)})
    np.testing.assert_allclose([low, high], with_gaps_fixed(model, X, same))
