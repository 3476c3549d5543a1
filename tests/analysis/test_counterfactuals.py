import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy.integrate import quad_vec
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from robustsurv import Threat, load
from robustsurv.analysis.arms import OverlapWarning
from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.data.confounded import simulate_confounded
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.models import Cox, DeepCox, KaplanMeier, WeibullNet
from robustsurv.models.recurrent import RecurrentCox
from robustsurv.registry import MODELS

TIMES = [365, 100, 700]
COHORT = simulate_confounded(400)
X = COHORT.X[["age", "severity"]].assign(site=np.random.default_rng(1).choice(list("abc"), 400))
Y, TREATED = COHORT.y, COHORT.treated
THREAT = Threat(eps=0.3, category_changes=1)


def quick(name):
    model = MODELS[name].load()()
    small = {"epochs": 5, "hidden": (8,), "learning_rate": 0.02, "n_estimators": 5}
    return model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})


@cache
def fitted(name, other=None):
    return CounterfactualModel(quick(name), treated_model=other and quick(other)).fit(X, Y, TREATED)


def neighbours(row, eps, levels):
    """A grid over the box, corners included, in the whole cohort's standard deviations."""
    steps = np.linspace(-eps, eps, 7) * (1 - 1e-9)
    ages, severities = (row[name] + steps * X[name].std(ddof=0) for name in ("age", "severity"))
    return pd.DataFrame(itertools.product(ages, severities, levels), columns=X.columns)


def test_curves_and_benefits_match_the_potential_outcomes_where_kaplan_meier_is_confounded():
    cohort = simulate_confounded(6000)
    data = cohort.X, cohort.y, cohort.treated
    model, crude = (CounterfactualModel(each).fit(*data) for each in (Cox(), KaplanMeier()))
    potential = cohort.time_if_control, cohort.time_if_treated
    curves, means = model.predict_survival(cohort.X, TIMES), model.average_survival(cohort.X, TIMES)
    for arm, time in enumerate(potential):
        assert np.abs(curves[arm] - cohort.true_survival(TIMES, arm)).mean() < 0.02
        assert means[arm] == pytest.approx((time[:, None] > TIMES).mean(axis=0), abs=0.025)
    gained = np.diff(np.minimum(potential, 365), axis=0).mean()
    assert model.rmst_benefit(cohort.X, 365).mean() == pytest.approx(gained, abs=6)
    assert crude.rmst_benefit(cohort.X, 365).mean() < gained - 20
    truth = cohort.true_survival([365], True) - cohort.true_survival([365], False)
    assert np.corrcoef(model.survival_benefit(cohort.X, [365]).T, truth.T)[0, 1] > 0.8


def test_each_arm_agrees_with_scikit_survival():
    model = CounterfactualModel(Cox(alpha=0)).fit(COHORT.X, Y, TREATED)
    for arm, curves in enumerate(model.predict_survival(COHORT.X[:5], TIMES)):
        own = Y[arm == TREATED]
        cox = CoxPHSurvivalAnalysis().fit(COHORT.X[arm == TREATED], Surv.from_arrays(own.event, own.time))
        assert np.allclose(curves, [f(TIMES) for f in cox.predict_survival_function(COHORT.X[:5])], atol=1e-5)


def test_steps_are_integrated_exactly():
    for arm, rmst in enumerate(fitted("kaplan_meier").rmst(X[:1], 365)):
        curve = KaplanMeierFitter().fit(Y.time[arm == TREATED], Y.event[arm == TREATED])
        assert rmst[0] == pytest.approx(restricted_mean_survival_time(curve, 365), rel=1e-10)
    forest = fitted("rsf")
    daily = forest.predict_survival(X[:3], np.arange(0.005, 365, 0.01))
    assert np.allclose(forest.rmst(X[:3], 365), np.sum(daily, axis=2) * 0.01, atol=0.005)


@pytest.mark.parametrize("name", ["weibull", "dsm"])
def test_smooth_curves_are_integrated_finely(name):
    forecast = fitted(name).models_[0].forecast(X[:5])
    exact = quad_vec(lambda time: forecast.survival(np.array([time]))[:, 0], 0, 365, epsrel=1e-8)[0]
    assert fitted(name).rmst(X[:5], 365).control == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize(
    "names", [*((name,) for name in MODELS), ("cox", "weibull"), ("rsf", "cox")], ids=str
)
def test_no_input_inside_the_threat_leaves_the_range(names):
    model, rows = fitted(*names), X[:4]
    around = pd.concat(neighbours(row, 0.3, "abc") for _, row in rows.iterrows())
    for benefit, bounds, when in (
        (model.survival_benefit, model.survival_benefit_bounds, TIMES),
        (model.rmst_benefit, model.rmst_benefit_bounds, 365),
    ):
        low, high = bounds(rows, when, THREAT)
        sampled = np.array(np.split(benefit(around, when), len(rows)))
        assert (low <= sampled.min(axis=1) + 1e-9).all() and (sampled.max(axis=1) <= high + 1e-9).all()
        assert np.allclose(bounds(rows, when, Threat()), benefit(rows, when), atol=1e-8)


def test_one_input_for_both_arms_makes_the_range_far_narrower_than_two_bands():
    model, threat = fitted("cox"), Threat(eps=0.1, category_changes=0)
    low, high = model.survival_benefit_bounds(X[:20], [365], threat)
    reached = [
        np.ptp(model.survival_benefit(neighbours(r, 0.1, r.site), [365])) for _, r in X[:20].iterrows()
    ]
    separate = sum(np.diff(arm.survival_bounds(X[:20], [365], threat), axis=0).sum() for arm in model.models_)
    assert (high - low).sum() < min(2 * sum(reached), separate / 7)


def test_a_boundless_threat_gives_the_whole_range():
    low, high = fitted("deep_cox").survival_benefit_bounds(X[:2], [0, 365], Threat(eps=1e308))
    assert low.tolist() == [[0, -1]] * 2 and high.tolist() == [[0, 1]] * 2


def test_the_arms_share_standard_deviations_and_imputed_values():
    spread = X.assign(age=np.where(TREATED, 10 * X.age + 5, X.age))
    model = CounterfactualModel(Cox()).fit(spread, Y, TREATED)
    row, threat = spread[:1], Threat(eps=0.5, fixed=["severity", "site"])
    same = Threat(tolerance={"age": 0.5 * spread.age.std(ddof=0)})
    assert np.allclose(model.rmst_benefit_bounds(row, 365, threat), model.rmst_benefit_bounds(row, 365, same))
    missing, filled = row.assign(age=np.nan), row.assign(age=spread.age.mean())
    assert np.allclose(model.rmst(missing, 365), model.rmst(filled, 365))
    at_the_mean = Threat(ranges={"age": (spread.age.mean(),) * 2})
    assert np.allclose(model.rmst_benefit_bounds(missing, 365, at_the_mean), model.rmst_benefit(missing, 365))


@pytest.mark.parametrize("name", ["cox", "deep_cox", "dsm"])
def test_a_level_of_one_arm_is_reported_ignored_by_the_other_and_inside_the_range(name, tmp_path):
    rare = X.assign(site=X.site.mask(TREATED & (np.arange(400) < 60), "d"))
    model, row = CounterfactualModel(quick(name)).fit(rare, Y, TREATED), X[:1]
    low, high = model.rmst_benefit_bounds(row, 365, THREAT)
    with pytest.warns(OverlapWarning, match="49 of 196 rows differ from every control patient .* 'site=d'"):
        sampled = model.rmst_benefit(neighbours(row.iloc[0], 0.3, "abcd"), 365)
    assert low <= sampled.min() and sampled.max() <= high
    model.models_[0].save(tmp_path / "control")
    control = load(tmp_path / "control")
    with pytest.warns(UserWarning, match="not seen"):
        assert control.predict(row.assign(site="d")) == control.predict(row.assign(site="unknown"))


def test_each_arm_selects_its_own_options():
    generator = np.random.default_rng(0)
    noise = pd.DataFrame(generator.normal(size=(400, 12)))
    y = pd.DataFrame({"time": generator.exponential(np.exp(2 * TREATED * noise[0])), "event": True})
    model = CounterfactualModel(Cox(), grid={"alpha": [0.1, 1e5]}, folds=3).fit(noise, y, TREATED)
    assert [arm.alpha for arm in model.models_] == [1e5, 0.1]
    assert model.scores_.groupby("arm").alpha.first().tolist() == [1e5, 0.1]
    assert clone(model).get_params()["model__alpha"] == 0.1


def test_weights_count_rows_and_inputs_never_change():
    weight = np.random.default_rng(0).integers(3, size=400)
    given = X.copy(), Y.copy(), TREATED.copy(), weight.copy()
    model, rows = CounterfactualModel(Cox(alpha=0, ties="breslow")), np.repeat(np.arange(400), weight)
    weighted = clone(model).fit(*given).average_survival(given[0], TIMES, given[3])
    repeated = model.fit(X.iloc[rows], Y.iloc[rows], TREATED[rows]).average_survival(X.iloc[rows], TIMES)
    assert np.allclose(weighted, repeated, atol=1e-6)
    assert all(np.array_equal(a, b) for a, b in zip(given, (X, Y, TREATED, weight), strict=True))


@pytest.mark.parametrize(
    ("options", "change", "error", "message"),
    [
        ({}, {"treated": np.ones(400)}, InputError, "no control patients"),
        ({}, {"treated": TREATED[:9]}, InputError, "9 rows"),
        ({}, {"treated": TREATED * 2}, InputError, "holds 0, 2"),
        ({}, {"sample_weight": TREATED}, InputError, "no control patients"),
        ({}, {"y": Y.assign(event=Y.event & ~TREATED)}, UndefinedError, "treated arm: .* no events"),
        ({}, {"X": X.assign(age=X.age.mask(TREATED))}, InputError, 'treated arm: .*"age" has no value'),
        ({"treated_model": Cox(scale="minmax")}, {}, InputError, "shared by both arms"),
        ({"grid": {"alfa": [1]}}, {}, InputError, 'Did you mean "alpha"'),
        ({"model": RecurrentCox()}, {}, UnsupportedError, "static model"),
        ({"model": DeepCox}, {}, UnsupportedError, "static model"),
        ({"model": WeibullNet(epochs=0)}, {}, InputError, "epochs"),
    ],
)
def test_bad_input_is_named(options, change, error, message):
    with pytest.raises(error, match=message):
        CounterfactualModel(**{"model": Cox()} | options).fit(**{"X": X, "y": Y, "treated": TREATED} | change)


def test_questions_without_an_answer_are_refused():
    model = fitted("cox")
    assert model.follow_up_ == Y.time.groupby(TREATED).max().min()
    for ask in (model.predict_survival, model.rmst_benefit, lambda *a: model.rmst_benefit_bounds(*a, THREAT)):
        with pytest.raises(UndefinedError, match="Use a time up to"):
            ask(X, model.follow_up_ + 1)
    for horizon in (0, np.nan, [365]):
        with pytest.raises(InputError, match="positive time"):
            model.rmst(X, horizon)
    with pytest.raises(InputError, match="must be a Threat"):
        model.rmst_benefit_bounds(X, 365, 0.1)
    with pytest.raises(NotFittedError):
        clone(model).rmst(X, 365)


def test_a_defended_network_fits_an_array_with_a_column_that_one_arm_never_varies():
    x = np.column_stack([X.age, X.severity * TREATED])
    network = quick("exponential").set_params(defence="sawar", ramp_length=2)
    model, rows = CounterfactualModel(network).fit(x, Y, TREATED), x[~TREATED][:5]
    low, high = model.rmst_benefit_bounds(rows, 365, Threat(eps=0.2))
    with pytest.warns(OverlapWarning):
        moved = model.rmst_benefit(rows + 0.19 * x.std(axis=0), 365)
    assert (low < moved).all() and (moved < high).all()


def test_a_patient_far_outside_one_arms_range_is_flagged():
    age = np.where(TREATED, 70 + np.arange(len(Y)) % 20, 30 + np.arange(len(Y)) % 60)
    X = COHORT.X.assign(age=age)
    with pytest.warns(OverlapWarning, match="1 of 2 rows differ from every treated patient .* in 'age'"):
        CounterfactualModel(Cox()).fit(X, Y, TREATED).rmst_benefit(X[:2].assign(age=[40, 68]), 100)
