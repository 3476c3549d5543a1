"""Imputing by regression: against the normal distribution's conditional mean, and inside every region."""

import numpy as np
import pandas as pd
import pytest

from robustsurv import Preprocessor, Threat, load
from robustsurv.data.regression import Regression
from robustsurv.errors import InputError
from robustsurv.models import AdditiveCox, Cox


def related(rows, seed):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=rows)
    near = lambda spread: common + spread * rng.normal(size=rows)  # noqa: E731
    stage = np.digitize(near(0.7), [-0.6, 0.6]) + 1
    X = pd.DataFrame(
        {
            "age": 60 + 8 * near(0.5),
            "marker": np.exp(near(0.6)),
            "flag": (near(1) > 0).astype(float),
            "stage": stage.astype(float),
            "stage_level": stage.astype(str),
            "site": np.array(["a", "b", "c"])[np.digitize(near(0.8), [-0.5, 0.5])],
            "sex": np.where(near(2) > 0, "f", "m"),
        }
    )
    y = pd.DataFrame({"time": rng.exponential(np.exp(-common)), "event": rng.random(rows) < 0.8})
    return X, y


def blanked(X, share, seed):
    return X.mask(np.random.default_rng(seed).random(X.shape) < share)


def test_a_gap_gets_the_normal_conditional_mean():
    covariance = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])
    table = np.random.default_rng(0).multivariate_normal([0, 5, 0], covariance, 20_000)
    found = Regression.of(table).expected(np.array([[np.nan, 6, 1], [1, np.nan, np.nan], [np.nan] * 3]))
    assert found == pytest.approx(np.array([[0.5, 6, 1], [1, 5.8, -0.3], [0, 5, 0]]), abs=0.05)


def test_a_wide_table_is_imputed_from_its_common_factor():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(120, 1)) + 0.5 * rng.normal(size=(120, 1500))
    regression, new = Regression.of(table[:60]), table[60:]
    lost = rng.random(new.shape) < 0.2
    error = (regression.expected(np.where(lost, np.nan, new)) - new)[lost]
    assert error.std() < 0.6  # the mean alone gives 1.1, and the factor itself 0.5
    assert regression.loadings.shape == (1500, 15)


def test_it_fills_numbers_and_levels_better_than_the_mean_and_the_commonest():
    (train, _), (test, _) = related(600, 0), related(600, 1)
    faulty, errors = blanked(test, 0.2, 0), {}
    for impute in ("mean", "regression"):
        fitted = Preprocessor(impute=impute).fit(blanked(train, 0.1, 1))
        errors[impute] = ((fitted.transform(faulty) - fitted.transform(test)) ** 2).mean(axis=0)
    assert all(
        errors["regression"][own].sum() < errors["mean"][own].sum() for own in fitted.positions.values()
    )
    assert errors["regression"].sum() < 0.7 * errors["mean"].sum()


def test_an_imputed_category_is_one_level_and_no_row_depends_on_another():
    X, _ = related(300, 0)
    fitted, faulty = Preprocessor(impute="regression", scale="minmax").fit(X), blanked(X, 0.4, 0)
    encoded = fitted.transform(faulty)
    assert set(encoded[:, fitted.positions["site"]].sum(axis=1)) == {1}
    assert fitted.transform(faulty[7:8]) == pytest.approx(encoded[7:8], abs=1e-12)


def test_a_saved_model_imputes_as_before(tmp_path):
    X, y = related(200, 0)
    model, faulty = Cox(impute="regression").fit(X, y), blanked(X, 0.3, 0)
    model.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(faulty), model.predict(faulty))


@pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")
@pytest.mark.parametrize("changes", [0, 1])
@pytest.mark.parametrize("model", [Cox(impute="regression"), AdditiveCox()], ids=["cox", "additive"])
def test_a_region_holds_what_is_imputed_from_any_readings_inside_the_threat(model, changes):
    (X, y), rng = related(400, 0), np.random.default_rng(0)
    model, rows = model.fit(X, y), blanked(related(150, 1)[0], 0.3, 2)
    threat = Threat(tolerance={"age": 6, "marker": "40%", "stage": 1}, category_changes=changes)
    band, spread = model.band(model.region(rows, threat)), []
    for _ in range(40):
        age, marker, stage = rng.choice([-1, 0, 1], (3, len(rows)))
        moved = rows.assign(age=rows["age"] + 6 * age, marker=rows["marker"] * (1 + 0.4 * marker))
        moved["stage"] = (rows["stage"] + stage).clip(1, 3)
        follows = rows["stage"].notna() & rows["stage_level"].notna()
        moved.loc[follows, "stage_level"] = moved.loc[follows, "stage"].astype(int).astype(str)
        if changes:
            name = rng.choice(["flag", "site", "sex"])
            moved[name] = rows[name].where(rows[name].isna(), rng.choice(X[name].unique(), len(rows)))
        spread.append(model.predict(moved))
    assert (band.low.risk <= np.min(spread, axis=0)).all()
    assert (np.max(spread, axis=0) <= band.high.risk).all()
    assert np.median(np.ptp(spread, axis=0) / (band.high.risk - band.low.risk).clip(1e-9)) > 0.6


@pytest.mark.parametrize("impute", ["regression", "knn"])
def test_real_attacks_score_only_what_real_readings_can(impute):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 1)) + 0.3 * rng.normal(size=(200, 2)), columns=["a", "b"])
    X["c"] = rng.normal(size=200)
    y = pd.DataFrame({"time": rng.exponential(np.exp(X["b"] - X["a"] - X["c"])), "event": True})
    model, rows, time = Cox(impute=impute).fit(X, y), X[:60].assign(a=np.nan), y["time"].to_numpy()[:60]
    risks = np.array(
        [model.predict(rows.assign(b=rows["b"] + error)) for error in np.linspace(-0.5, 0.5, 101)]
    )
    floor = (risks.min(0)[:, None] > risks.max(0))[time[:, None] < time].mean()
    attacks = ["fgsm", "random", "strongest", lambda trial, region: region.high, "certified"]
    scores = model.evaluate(
        rows, y[:60], Threat(tolerance={"b": 0.5}), attacks=attacks, metrics=["concordance"]
    )
    assert scores["value"].iloc[-1] < floor <= scores["value"][:-1].min()


def test_without_errors_nothing_follows_and_eps_means_what_it_does_beside_the_mean():
    X, y = related(300, 0)
    model = AdditiveCox().fit(X.assign(age=blanked(X, 0.4, 0)["age"]), y)
    assert not model.region(blanked(X, 0.3, 1), Threat()).moves.any()
    usual = Preprocessor().fit(X.assign(age=blanked(X, 0.4, 0)["age"]))
    assert np.array_equal(model.preprocessor_.deviation_, usual.deviation_)


def test_an_attack_cannot_forecast_some_rows_without_imputing_them_anew():
    def in_halves(trial, region):
        trial.predictor.forecast(region.high[:10])
        return region.high

    X, y = related(60, 0)
    model = Cox(impute="regression").fit(X, y)
    with pytest.raises(InputError, match=r"takes all rows in their order.*predictor\.risk"):
        model.evaluate(blanked(X, 0.2, 0), y, Threat(eps=0.1), attacks=[in_halves])
    assert model.evaluate(X, y, Threat(eps=0.1), attacks=[in_halves])["value"].notna().all()
