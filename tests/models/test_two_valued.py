"""A numeric column of two values is a category to a threat, unless it has a tolerance."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from torch import nn

from robustsurv import Threat, from_equation, from_function, from_lifelines, from_sksurv, from_torch, load
from robustsurv.attacks.random_errors import drawn_rows
from robustsurv.attacks.row_region import RowRegion
from robustsurv.bounds import categories
from robustsurv.bounds.exact import exact_bounder
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError
from robustsurv.models import AdditiveCox, Cox

COHORT = simulate(160, "mixture")
FLAGS = {"smoker": (0, 1), "sex": (1, 2), "dose": (-0.5, 20.0)}
X = pd.DataFrame(
    {
        "x0": COHORT.X["x0"],
        "smoker": 1 * (COHORT.X["x1"] > 0.3),
        "sex": 1 + (COHORT.X["x2"] > 0),
        "dose": np.where(COHORT.X["x3"] > 0, 20, -0.5),
    }
)
y, TIMES = COHORT.y, [0.5]


def reached(model, changes, rows=X):
    """The survival after every set of up to so many flips."""
    sets = (names for count in range(changes + 1) for names in combinations(FLAGS, count))
    flipped = (rows.assign(**{name: sum(FLAGS[name]) - rows[name] for name in names}) for names in sets)
    found = np.array([model.predict_survival(each, TIMES) for each in flipped])
    return found.min(axis=0), found.max(axis=0)


def holds(model, changes):
    (low, high), (least, most) = (
        model.survival_bounds(X, TIMES, Threat(category_changes=changes)),
        reached(model, changes),
    )
    return (low <= least + 1e-9).all() and (most <= high + 1e-9).all()


def test_every_model_holds_the_flipped_patients_and_its_attacks_stay_inside(quick, name):
    model = quick(name).fit(X, y)
    assert holds(model, 1) and holds(model, 2)
    scores = model.evaluate(
        X, y, Threat(category_changes=1), attacks=["strongest", "certified"], metrics=["ibs"]
    )
    assert scores["value"].is_monotonic_increasing or np.ptp(scores["value"]) < 1e-9


@pytest.mark.parametrize("narrow", [0, 128])
@pytest.mark.parametrize("changes", [1, 2, 5])
def test_a_linear_band_and_the_search_are_exact(changes, narrow, monkeypatch):
    monkeypatch.setattr(categories, "_NARROW", narrow)
    model, threat = Cox().fit(X, y), Threat(category_changes=changes)
    for found in (model.survival_bounds(X, TIMES, threat), model.searched_range(X, TIMES, threat)):
        assert_allclose(found, reached(model, min(changes, 3)), atol=1e-9)


def test_exact_ranges_and_defended_training_know_the_flips(quick):
    threat = Threat(tolerance={"x0": 0}, category_changes=1)
    network = quick("exponential", defence="sawar", threat=threat, ramp_length=1).fit(X, y)
    band = network.survival_bounds(X[:6], TIMES, threat, exact_bounder(math.inf))
    assert_allclose(band, reached(network, 1, X[:6]), atol=1e-5)
    assert holds(AdditiveCox(defence="separation", threat=threat, quick=True).fit(X, y), 1)
    omitting = Cox(defence="omit", threat=threat).fit(X, y)
    assert_allclose(*reached(omitting, 3))


def test_imports_and_equations_hold_them_too():
    fitter = CoxPHFitter().fit(
        X.assign(t=y["time"], e=y["event"]), "t", "e", formula="x0 * smoker + sex + dose"
    )
    equation = {"risk": "x0 * smoker + (sex == 2) - 0.1 * dose", "baseline_survival": {0.5: 0.8}}
    for model in (
        from_lifelines(fitter, X),
        from_sksurv(GradientBoostingSurvivalAnalysis(n_estimators=10).fit(X, y), X),
        from_torch(nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 1)), X, y),
        from_equation(equation, X),
    ):
        assert holds(model, 1)

    def curves(rows, times):
        assert rows["smoker"].isin([0, 1]).all()
        return np.exp(-np.outer(np.exp(rows["smoker"] - rows["sex"] * rows["x0"]), times))

    searched = from_function(curves, X)
    assert_allclose(searched.searched_range(X, TIMES, Threat(category_changes=1)), reached(searched, 1))


def test_random_and_projected_rows_hold_only_the_two_values():
    model = Cox().fit(X, y)
    region, fitted = model.region(X, Threat(eps=0.3, category_changes=1)), model.preprocessor_
    for rows in (*drawn_rows(region, 4, 0), RowRegion(region).project(-region.x[0])):
        raw = (rows.numpy() * fitted.divisor_ + fitted.offset_).round(9)
        assert all(set(raw[:, j + 1]) <= set(values) for j, values in enumerate(FLAGS.values()))
        assert set((raw[:, 1:] != X[list(FLAGS)]).sum(axis=1)) - {0} == {1}


def test_eps_leaves_it_alone_but_a_tolerance_or_the_ball_makes_it_a_number(tmp_path):
    Cox().fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.schema_.two_valued == FLAGS
    assert_array_equal(model.region(X, Threat(eps=1)).radius[0].amax(0) > 0, [True, False, False, False])
    assert (model.region(X, Threat(eps=1, category_changes=None)).radius > 0).all()
    low, high = model.risk_bounds(
        X, Threat(tolerance={"smoker": 0.2}, fixed=["sex", "dose"], category_changes=1)
    )
    slope = model.predict(X.assign(smoker=1)) - model.predict(X.assign(smoker=0))
    assert_allclose(high - low, 0.4 * np.abs(slope), atol=1e-9)


def test_a_third_value_can_become_either():
    model, rows = Cox().fit(X, y), X[:3].assign(smoker=0.5)
    low, high = model.risk_bounds(rows, Threat(fixed=["sex", "dose"], category_changes=1))
    assert_allclose([low, high], np.sort([model.predict(rows.assign(smoker=v)) for v in (0, 1)], axis=0))


def indicators(stage, **options):
    return pd.get_dummies(pd.Categorical(stage, range(3)), prefix="stage", **options)


CODINGS = {
    "numbers": lambda stage: indicators(stage, drop_first=True, dtype=int),
    "booleans": indicators,
    "unnamed words": lambda stage: (
        indicators(stage).set_axis(list("abc"), axis=1).map({True: "yes", False: "no"}.get)
    ),
    "a stage and its group": lambda stage: pd.DataFrame(
        {"stage": stage.astype(str), "late": 1 * (stage > 0)}
    ),
}


@pytest.mark.parametrize("coding", CODINGS.values(), ids=CODINGS)
def test_one_change_covers_all_the_columns_of_one_variable(coding):
    stage = np.digitize(COHORT.X["x1"], [0, 0.8])
    model = Cox().fit(rows := X[["x0"]].join(coding(stage)), y)
    low, high = model.risk_bounds(rows, Threat(category_changes=1))
    for level in range(3):
        risk = model.predict(X[["x0"]].join(coding(np.full(160, level))))
        assert (low <= risk + 1e-9).all() and (risk <= high + 1e-9).all()
    assert Cox().fit(X, y).schema_.coupled == {}


@pytest.mark.parametrize("as_words", [False, True])
@pytest.mark.parametrize("made", ["x0 * smoker", "smoker + sex + (dose > 0)"])
def test_a_change_is_refused_where_a_number_is_computed_from_the_category(made, as_words):
    rows = X.assign(
        made=X.eval(made), smoker=X["smoker"].map({0: "no", 1: "yes"}) if as_words else X["smoker"]
    )
    model = Cox().fit(rows, y)
    with pytest.raises(InputError, match=r'"made" is a .*"smoker"'):
        model.risk_bounds(rows, Threat(category_changes=1))
    assert np.ptp(model.risk_bounds(rows, Threat(category_changes=1, fixed=list(FLAGS))), axis=0).max() < 1e-9


def test_an_equations_advice_lists_the_codes_that_it_tests_and_spares_a_lone_age():
    equation, threat = {"risk": "(grade == 3) + 0.1 * age"}, Threat(category_changes=1)
    rows = pd.DataFrame({"grade": [1, 2], "age": 50})
    with pytest.raises(InputError, match=r"levels: \{grade: \[1, 2, 3\]\}"):
        from_equation(equation).risk_bounds(rows, threat)
    assert_allclose(
        from_equation(equation | {"levels": {"grade": [1, 2, 3]}}).risk_bounds(rows, threat)[1], 6
    )


@pytest.mark.parametrize("rows", [X, X[:1], X[X["smoker"] == 0]], ids=["both", "one patient", "one value"])
def test_an_equation_without_levels_asks(rows):
    equation = {"risk": 'x0 + smoker + (arm == "a")', "levels": {"arm": ["a", "b"]}}
    rows, threat = rows.assign(arm="a"), Threat(category_changes=1)
    with pytest.raises(InputError, match=r"levels: \{smoker: \[0, 1\]\}"):
        from_equation(equation).risk_bounds(rows, threat)
    listed = from_equation(equation | {"levels": {"arm": ["a", "b"], "smoker": [0, 1]}})
    assert_allclose(listed.risk_bounds(rows, threat)[1], rows["x0"] + 2, atol=1e-9)
