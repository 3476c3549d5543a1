from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from robustsurv import Threat, load
from robustsurv.assessment.model_effects import partial_dependence
from robustsurv.errors import UnsupportedError
from robustsurv.models import AdditiveCox, Cox
from robustsurv.outcomes import as_outcomes
from robustsurv.survival.cox import CoxLoss

GENERATOR, ROWS = np.random.default_rng(0), 200
X = pd.DataFrame(
    {"age": GENERATOR.normal(60, 10, ROWS), "stage": GENERATOR.choice(list("abc"), ROWS, p=[0.2, 0.5, 0.3])}
)
TIME = GENERATOR.exponential(np.exp(-0.05 * (X["age"] - 60) - 0.7 * (X["stage"] == "c")))
Y = pd.DataFrame({"time": TIME, "event": GENERATOR.random(ROWS) < 0.7})
DUMMIES = pd.get_dummies(X, dtype=float).drop(columns="stage_b")
NUMBERS = ["hazard_ratio", "low", "high"]


def by_lifelines(rows, **options):
    fitter = CoxPHFitter().fit(rows, "time", "event", fit_options={"precision": 1e-12}, **options)
    return fitter.summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]]


@pytest.mark.parametrize(("alpha", "tolerance"), [(0, 1e-4), (0.1, 3e-3)])
def test_ratios_and_intervals_are_those_of_lifelines(alpha, tolerance):
    table = Cox(alpha=alpha).fit(X, Y.round(1)).effects()
    assert table["value"].tolist() == ["per unit", "a", "b", "c"]
    assert table.loc[table["reference"], ["value", *NUMBERS]].to_numpy().tolist() == [["b", 1, 1, 1]]
    expected = by_lifelines(DUMMIES.join(Y.round(1)))
    np.testing.assert_allclose(table.loc[~table["reference"], NUMBERS], expected, rtol=tolerance)


def test_rows_of_one_patient_are_not_taken_for_independent():
    patient = np.arange(ROWS) // 4
    table = Cox(alpha=0).fit(X, Y, groups=patient).effects()
    expected = by_lifelines(DUMMIES.join(Y).assign(patient=patient), cluster_col="patient")
    np.testing.assert_allclose(table.loc[~table["reference"], NUMBERS], expected, rtol=1e-4)


def test_with_more_columns_than_rows_they_invert_the_penalised_information():
    wide, y = pd.DataFrame(np.random.default_rng(1).normal(size=(20, 30))).add_prefix("x"), Y[:20]
    model = Cox(alpha=5).fit(wide, y)
    loss = CoxLoss(as_outcomes(y), np.ones(20), "efron")
    information = loss.hessian(wide.to_numpy() @ model.coef_, wide.to_numpy()) + 5 * np.diag(wide.var(ddof=0))
    table = model.effects()
    errors = np.log(table["high"] / table["hazard_ratio"]) / 1.959964
    np.testing.assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-5)


def test_a_number_stored_twice_is_shown_once_and_an_omitted_one_has_no_interval():
    grade = X["stage"].map({"a": 1, "b": 2, "c": 4})
    twice = X.assign(stage=grade.astype(str).astype("category"), grade=grade)
    model = Cox(defence="omit", threat=Threat(tolerance={"age": 1})).fit(twice, Y)
    table = model.effects().set_index("value")
    assert list(table.index) == ["per unit", "1", "2", "4"] and np.isnan(table.at["per unit", "low"])
    risk = pd.Series(model.predict(twice)).groupby(grade).mean()
    assert table.at["4", "hazard_ratio"] == pytest.approx(np.exp(risk[4] - risk[2]))


def test_partial_dependence_finds_the_ratios_of_a_model_without_interactions():
    model = AdditiveCox().fit(X, Y)
    found, own = partial_dependence(model, X, 1.0), model.effects()
    pd.testing.assert_frame_equal(*(t.drop(columns=["low", "high"]) for t in (found, own)), check_dtype=False)


def test_a_saved_model_keeps_its_table_and_its_unit_and_an_old_one_says_what_it_lacks(tmp_path):
    model = Cox().fit(X, Y)
    model.time_unit_ = "years"
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.effects(), model.effects())
    assert list(loaded.effects()) == list(AdditiveCox().fit(X, Y).effects())
    assert loaded.time_unit_ == "years" and loaded.fit(X, Y).time_unit_ is None
    old = load(Path(__file__).parent / "format_1/cox.safetensors")
    assert old.time_unit_ is None
    with pytest.raises(UnsupportedError, match="Fit it again"):
        old.effects()
