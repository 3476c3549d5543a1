"""`CauseSpecific` around every kind of model."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from competing_cohort import mgus2, simulate
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import cumulative_trapezoid
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import cumulative_incidence_competing_risks
from sksurv.svm import FastSurvivalSVM

from robustsurv import Threat, load
from robustsurv.analysis.selection import brier_scorer, select_model
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.methods.candidates import store_model, stored_model
from robustsurv.metrics import brier_times, concordance, integrated_incidence_brier
from robustsurv.models import CauseSpecific, Cox, ExponentialNet, KaplanMeier, RecurrentCox, build
from robustsurv.predictors import incidence
from robustsurv.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")

COHORT, THREAT = simulate(300, shape=1.5), Threat(eps=0.3, category_changes=1)
X, Y, TIMES = COHORT.X, COHORT.y, np.linspace(0, 3, 31)
SHORT = {"epochs": 8, "hidden": [8]}
KINDS = {name: (name, SHORT if entry.network else {}) for name, entry in MODELS.items()} | {
    "rsf": ("rsf", {"n_estimators": 20}),
    "sawar": ("exponential", SHORT | {"defence": "sawar", "ramp_start": 1, "ramp_length": 2}),
    "additive_separation": ("additive", {"defence": "separation", "quick": True}),
    "cox_categories": ("cox", {"defence": "omit"}),
}


@cache
def fitted(kind):
    return CauseSpecific(build(*KINDS[kind])).fit(X, Y)


@pytest.fixture(params=KINDS)
def model(request):
    return fitted(request.param)


def test_incidences_rise_from_0_and_add_up_to_1_with_survival(model):
    first, second = (model.predict_incidence(X, TIMES, cause) for cause in (1, 2))
    survival = model.predict_survival(X, TIMES)
    assert_allclose(first + second + survival, 1, atol=1e-12)
    assert_allclose(survival, np.prod([m.predict_survival(X, TIMES) for m in model.estimators_.values()], 0))
    assert not first[:, 0].any() and min(np.diff(first).min(), np.diff(second).min()) > -1e-12
    assert_allclose(
        model.predict_incidence(X[7:9], TIMES[[20, 3, 20]], 1), first[7:9, [20, 3, 20]], atol=1e-12
    )
    assert model.predict_incidence(X, [1e9], 1).max() <= 1


def test_no_input_inside_the_threat_leaves_the_band(model):
    rows, reach = X[:40], 0.3 * model.preprocessor_.deviation_[:2]
    moves = [*product((-1, 1), repeat=2), *np.random.default_rng(0).uniform(-1, 1, (4, 2))]
    moved = pd.concat(
        rows.assign(a=rows.a + a * reach[0], b=rows.b + b * reach[1], arm=arm)
        for (a, b), arm in product(moves, "xy")
    )
    for cause in (1, 2):
        low, high = model.incidence_bounds(rows, TIMES, THREAT, cause)
        found = model.predict_incidence(moved, TIMES, cause).reshape(-1, *low.shape)
        assert (low - 1e-12 <= found).all() and (found <= high + 1e-12).all()
        low, high = model.risk_bounds(rows, THREAT, cause=cause)
        found = model.predict(moved, cause).reshape(-1, 40)
        assert (low <= found).all() and (found <= high).all()
    low, high = model.survival_bounds(rows, TIMES, THREAT)
    found = model.predict_survival(moved, TIMES).reshape(-1, *low.shape)
    assert (low - 1e-12 <= found).all() and (found <= high + 1e-12).all()
    for end in model.incidence_bounds(rows, TIMES, Threat(eps=0), 1):
        assert_allclose(end, model.predict_incidence(rows, TIMES, 1), atol=1e-9)


def test_attacks_stay_above_their_certificates(model):
    attacks, rows, y = ["fgsm", "random", "strongest", "certified"], X[:80], Y[:80]
    table = model.evaluate(rows, y, THREAT, cause=2, attacks=attacks).set_index(["metric", "attack"])["value"]
    ranking, error, times = table["concordance"], table["ibs"], brier_times(y, cause=2)
    assert ranking["certified"] <= ranking["strongest"] <= ranking["clean"] == model.score(rows, y, 2)
    assert error["certified"] + 1e-9 >= error["strongest"] >= error["clean"] - 1e-9
    assert ranking["clean"] == concordance(y, model.predict(rows, 2), cause=2)
    own = integrated_incidence_brier(y, model.predict_incidence(rows, times, 2), times, cause=2)
    assert error["clean"] == pytest.approx(own)
    overall = model.evaluate(rows, y, THREAT, attacks=["strongest", "certified"], cause="any")
    assert overall["value"].notna().all() and set(overall["metric"]) == {"concordance", "ibs", "nll"}


def test_it_saves_and_loads(model, tmp_path):
    model.save(tmp_path / "model")
    opened = load(tmp_path / "model")
    assert repr(opened) == repr(model) and opened.causes_ == (1, 2)
    assert_array_equal(opened.predict_incidence(X, TIMES, 2), model.predict_incidence(X, TIMES, 2))
    assert_array_equal(*(each.incidence_bounds(X[:9], [1], THREAT, 1) for each in (opened, model)))


@pytest.mark.parametrize("rows", [60, 9000])
def test_around_kaplan_meier_it_is_aalen_johansen(rows):
    generator = np.random.default_rng(rows)
    event = generator.integers(0, 4, rows)
    # Rows of one cause may share a time.
    y = pd.DataFrame({"time": 1 + 4 * generator.integers(0, 3 * rows, rows) + event, "event": event})
    X = generator.normal(size=(rows, 1))
    times, known = cumulative_incidence_competing_risks(event, y["time"].to_numpy(float))
    model = CauseSpecific(KaplanMeier()).fit(X, y)
    for cause in (1, 2, 3):
        assert_allclose(model.predict_incidence(X[:2], times, cause), [known[cause]] * 2, atol=1e-12)


def test_the_20_year_risk_of_progression_in_mgus2_is_10_percent():
    table = mgus2()
    X, y = table[["age", "sex", "hgb", "creat", "mspike"]], table[["time", "event"]]
    for estimator in (KaplanMeier(), Cox()):
        found = CauseSpecific(estimator).fit(X, y).predict_incidence(X, [240], cause=1).mean()
        assert found == pytest.approx(0.100, abs=0.004)


@pytest.mark.parametrize(("kind", "shape"), [("cox", 1.5), ("exponential", 1), ("weibull", 1.5)])
def test_it_finds_known_incidences(kind, shape):
    cohort = simulate(5000, shape=shape)
    options = {} if kind == "cox" else {"hidden": [], "batch_size": 1000, "learning_rate": 0.05, "epochs": 60}
    model = CauseSpecific(build(kind, options)).fit(cohort.X, cohort.y)
    for cause in (1, 2):
        found = model.predict_incidence(cohort.X, [0.5, 1, 2], cause)
        assert np.abs(found - cohort.incidence([0.5, 1, 2], cause)).mean() < 0.015


@pytest.mark.parametrize("kind", ["weibull", "dsm", "dcm"])
def test_smooth_curves_agree_with_the_integral(kind):
    model, grid = fitted(kind), np.linspace(0, 3**0.25, 4001) ** 4
    own, other = (each.predict_survival(X[:30], grid) for each in model.estimators_.values())
    integral = cumulative_trapezoid(other, 1 - own, initial=0)[:, ::400]
    assert_allclose(model.predict_incidence(X[:30], grid[::400], 1), integral, atol=2e-4)


def test_fewer_knots_change_a_large_cohorts_incidences_little(monkeypatch):
    cohort = simulate(12_000)
    thinned = CauseSpecific(Cox()).fit(cohort.X, cohort.y)
    monkeypatch.setattr(incidence, "MOST_KNOTS", 10**6)
    whole = CauseSpecific(Cox()).fit(cohort.X, cohort.y)
    assert len(thinned.state_["knots"]) <= 2048 < len(whole.state_["knots"]) / 2
    assert_allclose(
        *(each.predict_incidence(cohort.X[:500], TIMES, 1) for each in (thinned, whole)), atol=1e-4
    )


def test_a_certified_radius_keeps_each_row_on_its_side():
    model = fitted("cox")
    radius = model.certified_radius(X, 0.3, time=1, cause=1)
    side, reach = model.predict_incidence(X, [1], 1) >= 0.3, model.preprocessor_.deviation_[:2]
    crossed = np.zeros_like(side)
    for (
        a,
        b,
    ) in product((-1, 1), repeat=2):
        near, far = (
            X.assign(a=X.a + a * r * reach[0], b=X.b + b * r * reach[1]) for r in (radius, 3 * radius)
        )
        assert_array_equal(model.predict_incidence(near, [1], 1) >= 0.3, side)
        crossed |= (model.predict_incidence(far, [1], 1) >= 0.3) != side
    assert np.median(radius) > 0.1 and crossed.mean() > 0.95
    low, high = model.incidence_bounds(X, [1], THREAT, 1)
    least, most = model.searched_incidence(X, [1], THREAT, 1)
    assert (low - 1e-12 <= least).all() and (least < most).all() and (most <= high + 1e-12).all()


def test_the_codes_the_order_and_whole_weights_change_nothing():
    model = CauseSpecific(Cox(alpha=0, ties="breslow"))
    known = clone(model).fit(X, Y).predict_incidence(X, TIMES, 2)
    renamed = Y.assign(event=Y["event"].map({0: 0, 1: 7, 2: 3}))[::-1]
    assert_allclose(clone(model).fit(X[::-1], renamed).predict_incidence(X, TIMES, 3), known, atol=1e-7)
    weight = 1 + np.arange(len(X)) % 3
    rows = X.index.repeat(weight)
    weighted, repeated = clone(model).fit(X, Y, weight), clone(model).fit(X.loc[rows], Y.loc[rows])
    assert_allclose(*(each.predict_incidence(X, TIMES, 1) for each in (weighted, repeated)), atol=1e-7)


def test_the_default_cause_is_the_first():
    model = fitted("cox")
    assert_array_equal(model.predict(X), model.predict(X, 1))
    assert model.score(X, Y) == model.score(X, Y, 1) != model.score(X, Y, "any")
    assert_allclose(
        model.predict_incidence(X, TIMES, "any"), 1 - model.predict_survival(X, TIMES), atol=1e-12
    )
    assert "Cox" in repr(model.for_cause(2))


def test_a_smooth_incidence_keeps_rising_where_events_are_few():
    table = mgus2()
    X, grid = table[["age", "sex", "hgb", "mspike"]], np.linspace(0, 800, 401)
    model = CauseSpecific(build("dsm")).fit(X, table[["time", "event"]])
    assert np.diff(model.predict_incidence(X, grid, 1)).min() > -1e-6


def test_with_one_cause_it_is_its_estimator():
    y = Y.assign(event=Y["event"] > 0)
    found = CauseSpecific(Cox()).fit(X, y).predict_incidence(X, TIMES, 1)
    assert_allclose(found, 1 - Cox().fit(X, y).predict_survival(X, TIMES), atol=1e-12)


def test_options_reach_a_copy_of_the_estimator():
    given = Cox(impute="median")
    model = CauseSpecific(given).set_params(estimator__alpha=3, random_state=4).fit(X, Y)
    assert (given.alpha, given.random_state, hasattr(given, "state_")) == (0.1, 0, False)
    assert (model.estimators_[2].alpha_, model.seed_, model.preprocessor_.impute) == (3, 4, "median")
    grid, y = {"estimator__alpha": [1e5, 1]}, Y.to_records(index=False)
    assert select_model(model, grid, X, Y, cause=1).options == {"estimator__alpha": 1}
    assert GridSearchCV(model, grid, scoring=brier_scorer(y, cause=1), cv=2).fit(X, y).best_index_ == 1
    assert set(fitted("dsm").training_curve()["cause"]) == {1, 2}


def test_your_own_code_goes_inside_too(tmp_path):
    class Mine(Cox):
        pass

    model = CauseSpecific(Mine()).fit(X, Y)
    model.save(tmp_path / "mine")
    for code in (Mine, CauseSpecific(Mine())):
        assert_array_equal(load(tmp_path / "mine", code).predict(X, 1), model.predict(X, 1))
    outside = CauseSpecific(build(CoxPHSurvivalAnalysis, {"alpha": 0.1})).fit(X, Y)
    assert_allclose(outside.predict_incidence(X, [1], 1), model.predict_incidence(X, [1], 1), atol=1e-3)
    with pytest.raises(UnsupportedError, match="only a pickle"):
        outside.save(tmp_path / "outside")
    store_model(outside, tmp_path / "stored")
    assert_array_equal(
        stored_model(tmp_path / "stored", CoxPHSurvivalAnalysis).predict(X, 2), outside.predict(X, 2)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_cause_with_one_event_is_fitted(kind):
    y = Y.assign(event=Y["event"].mask(Y.index == 5, 3))
    model = CauseSpecific(build(*KINDS[kind])).fit(X, y)
    assert 0 < model.predict_incidence(X, [3], 3).mean() < 0.03


def test_a_score_without_a_form_for_one_cause_says_so():
    table = fitted("cox").evaluate(X, Y, THREAT, cause=1, metrics=["nll", "d_calibration", "auc", "antolini"])
    lacking = table[table["metric"].isin(["nll", "d_calibration"])].query("attack != 'certified'")
    assert lacking["value"].isna().all() and lacking["note"].str.contains("several competing causes").all()
    assert (table.query("attack == 'clean'")["value"][2:] > 0.6).all()


def test_mistakes_are_named():
    for estimator, message in [
        (Cox, r"CauseSpecific\(Cox\(\)\)"),
        (CoxPHSurvivalAnalysis(), "build makes one"),
        (RecurrentCox(), "one row per patient"),
        (CauseSpecific(Cox()), "one event"),
    ]:
        with pytest.raises(InputError, match=message):
            CauseSpecific(estimator).fit(X, Y)
    for y, message in [
        (Y.assign(entry=0.1), "delayed entry"),
        (Y.assign(event=0), "no events"),
        (Y.assign(event=Y["event"] - 1), "Write 0 for a censored row"),
        (Y.assign(event=Y["time"]), "300 different values"),
    ]:
        with pytest.raises(InputError, match=message):
            CauseSpecific(Cox()).fit(X, y)
    with pytest.raises(UnsupportedError, match="needs each cause's survival curves"):
        CauseSpecific(build(FastSurvivalSVM)).fit(X, Y)
    with pytest.raises(InputError, match="every event of cause 2 has the weight 0"):
        CauseSpecific(Cox()).fit(X, Y, Y["event"] != 2)
    with pytest.raises(InputError, match="validation rows have no events of cause 2"):
        CauseSpecific(ExponentialNet()).fit(X, Y, validation=(X, Y.replace({"event": {2: 0}})))
    with pytest.raises(InputError, match=r"no cause 3.*1 and 2 only"):
        fitted("cox").predict_incidence(X, [1], 3)
