"""A patient's band spans what a missing value may be. Scores keep the imputed one."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sksurv.linear_model import CoxPHSurvivalAnalysis
from xgboost import XGBRegressor

from robustsurv import Threat, from_equation, from_function, from_lifelines, from_sksurv, from_xgboost, load
from robustsurv.analysis import CounterfactualModel
from robustsurv.data.simulation import simulate
from robustsurv.models import CauseSpecific, Cox

COHORT = simulate(160, "mixture")
GRADE = pd.Series(np.arange(160) % 3 + 1)
X = COHORT.X.assign(x3=1 * (COHORT.X["x3"] > 0), grade=GRADE, grade_level=GRADE.astype(str))
y, TIMES = COHORT.y, [0.5]
THREAT = Threat(tolerance={"x1": 0.1})


def blanked(rows, seed=0):
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.25)


def inside(band, *values):
    return all(((band[0] <= each + 1e-9) & (each <= band[1] + 1e-9)).all() for each in values)


@pytest.mark.parametrize("threat", [THREAT, Threat(eps=0.1, category_changes=None)], ids=["valid", "ball"])
def test_every_models_band_holds_the_real_values_and_the_imputed_ones(quick, name, threat):
    model, rows = quick(name).fit(X, y), blanked(X)
    band = model.survival_bounds(rows, TIMES, threat)
    assert inside(band, model.predict_survival(X, TIMES), model.predict_survival(rows, TIMES))
    assert inside(model.risk_bounds(rows, threat), model.predict(X))


@pytest.mark.parametrize("impute", ["mean", "knn"])
def test_the_span_is_the_stated_range_or_else_the_training_range_or_all_levels(impute):
    model, patient = Cox(impute=impute).fit(X, y), X[:1]
    lowest, highest = X["x0"].min(), X["x0"].max()
    for column, ranges, values, covered in (
        ("x0", {}, [lowest, highest], False),
        ("x0", {"x0": (-1, None)}, [-1, highest], False),
        ("x0", {"x0": (-2, 3)}, [-2, 3], True),
        ("x3", {}, [0, 1], True),
        ("arm", {}, ["a", "b"], True),
    ):
        blank, threat = patient.assign(**{column: np.nan}), Threat(ranges=ranges)
        truth = np.sort(
            [model.predict_survival(patient.assign(**{column: v}), TIMES) for v in values], axis=0
        )
        assert_allclose(model.survival_bounds(blank, TIMES, threat), truth, atol=1e-9)
        assert_allclose(model.searched_range(blank, TIMES, threat), truth, atol=1e-9)
        (said,) = model.missing_spans(blank, threat).itertuples()
        assert said.covered == covered and said.missing.startswith(f"{column}: ")


def test_a_radius_is_proved_only_over_a_stated_range():
    model, rows = Cox().fit(X[["x0"]], y), pd.DataFrame({"x0": [np.nan, 0]})
    assert model.certified_radius(rows, 100, threat=Threat()).tolist() == [0, 4]
    assert model.certified_radius(rows, 100, threat=Threat(ranges={"x0": (-5, 5)})).tolist() == [4, 4]


def test_a_value_that_its_twin_spells_out_is_not_missing():
    model, rows = Cox().fit(X, y), X[:6]
    for column in ("grade", "grade_level"):
        blank = rows.assign(**{column: np.nan})
        assert not model.missing_spans(blank, THREAT)["missing"].any()
        assert inside(model.risk_bounds(blank, Threat()), model.predict(rows))


def test_imports_hold_the_real_values_however_they_treat_a_gap():
    numbers = X[["x0", "x1", "x2", "x3"]]
    gaps, signed = blanked(numbers), np.where(y["event"], y["time"], -y["time"])
    trees = XGBRegressor(objective="survival:cox", n_estimators=8, max_depth=3).fit(gaps, signed)
    pipeline = make_pipeline(SimpleImputer(add_indicator=True), CoxPHSurvivalAnalysis(alpha=1)).fit(gaps, y)
    fitter = CoxPHFitter().fit(
        numbers.assign(t=y["time"], e=y["event"]), "t", "e", formula="x0 * x1 + x2 + x3"
    )
    threat = Threat(ranges=dict.fromkeys(["x0", "x1", "x2"], (-5, 5)))
    for model in (from_xgboost(trees, gaps, y), from_sksurv(pipeline, gaps), from_lifelines(fitter, numbers)):
        assert inside(model.risk_bounds(gaps, threat), model.predict(numbers), model.predict(gaps))


def test_an_originals_own_code_for_a_missing_value_is_spanned(tmp_path):
    real = X[["x0", "x3", "arm"]]
    coded = blanked(real).fillna({"x0": -99, "x3": -99, "arm": "?"})
    text = make_pipeline(
        SimpleImputer(missing_values="?", strategy="most_frequent"), OneHotEncoder(drop="first")
    )
    steps = make_column_transformer((text, ["arm"]), remainder=SimpleImputer(missing_values=-99))
    from_sksurv(make_pipeline(steps, CoxPHSurvivalAnalysis(alpha=1)).fit(coded, y), coded).save(
        tmp_path / "m"
    )
    model, threat = load(tmp_path / "m"), Threat(ranges={"x0": (-5, 5)})
    assert inside(model.risk_bounds(coded, threat), model.predict(real), model.predict(coded))
    assert (model.missing_spans(coded, Threat())["covered"] == (coded["x0"] != -99)).all()
    assert model.schema_.two_valued == {"x3": (0, 1)} and model.schema_.extremes.min() > -5


def test_a_function_is_searched_over_the_span():
    model = from_function(
        lambda rows, t: np.exp(-np.outer(rows["age"].fillna(60) / 100, t)),
        pd.DataFrame({"age": [40, 55, 80]}),
    )
    band = model.searched_range(pd.DataFrame({"age": [np.nan]}), [1], Threat())
    assert_allclose(np.ravel(band), np.exp([-0.8, -0.4]))


def test_an_equation_spans_its_own_range_or_else_every_value():
    equation, blank = {"risk": "min(max(n, 0), 19)", "if_missing": {"n": 2}}, pd.DataFrame({"n": [np.nan]})
    for more, ends, said in (
        ({"ranges": {"n": [1, 12]}}, [1, 12], "n: 1 to 12 (stated range)"),
        ({}, [0, 19], "n: any value"),
    ):
        model = from_equation(equation | more)
        assert_allclose(np.ravel(model.risk_bounds(blank, Threat())), ends, atol=1e-6)
        assert model.missing_spans(blank, Threat())["missing"].tolist() == [said]
    logged = from_equation({"risk": "log(n - 5)", "if_missing": {"n": 6}, "baseline_survival": {1: 0.5}})
    assert_allclose(np.ravel(logged.survival_bounds(blank, [1], Threat())), [0, 1])


def test_incidences_span_it_too():
    outcomes = pd.DataFrame({"time": y["time"], "event": np.arange(160) % 3})
    model = CauseSpecific(Cox()).fit(X, outcomes)
    assert inside(model.incidence_bounds(blanked(X), TIMES, THREAT, 2), model.predict_incidence(X, TIMES, 2))


def test_a_treatments_benefit_spans_it_too():
    both = CounterfactualModel(Cox()).fit(X, y, np.arange(160) % 2)
    assert inside(both.rmst_benefit_bounds(blanked(X), 0.5, THREAT), both.rmst_benefit(X, 0.5))


def test_scores_keep_the_imputed_values():
    scores = Cox().fit(X, y).evaluate(blanked(X), y, Threat(), attacks=["certified"], metrics=["ibs"])
    assert scores["value"][0] == pytest.approx(scores["value"][1])
