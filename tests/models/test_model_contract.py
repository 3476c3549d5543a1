"""What every registered model does, on ordinary input and on input that broke other packages."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from robustsurv import Preprocessor, Threat, metrics
from robustsurv.data.new_rows import UnseenCategoryWarning
from robustsurv.errors import DivergedError, InputError, UnsupportedError
from robustsurv.outcomes import as_outcomes

TIMES = np.array([0, 0.05, 0.3, 1, 2.5, 10, 1e6])


def assert_valid(model, X, times=TIMES):
    risk, survival = model.predict(X), model.predict_survival(X, times)
    assert risk.shape == (len(X),) and risk.dtype == float and np.isfinite(risk).all()
    assert survival.shape == (len(X), len(times)) and survival.dtype == float
    assert (survival[:, 0] == 1).all() and (survival >= 0).all() and (np.diff(survival) <= 0).all()


def assert_same(first, second, X, atol=1e-12):
    assert_allclose(first.predict_survival(X, TIMES), second.predict_survival(X, TIMES), atol=atol, rtol=0)


def test_curves_start_at_one_and_never_rise(fitted, X):
    assert_valid(fitted, X, np.append(0, np.geomspace(1e-9, 1e12, 300)))


def test_higher_risk_means_an_earlier_event(name, fitted, X, y):
    assert fitted.score(X, y) == metrics.concordance(y, fitted.predict(X))
    assert fitted.score(X, y) == 0.5 if name == "kaplan_meier" else fitted.score(X, y) > 0.6


def test_times_may_descend_and_repeat(fitted, X):
    order = [4, 2, 2, 0, 3]
    assert_allclose(fitted.predict_survival(X, TIMES[order]), fitted.predict_survival(X, TIMES)[:, order])
    assert fitted.predict_survival(X[:1], 1.0).shape == (1, 1)
    with pytest.raises(InputError, match="negative"):
        fitted.predict_survival(X, [-1])


def test_events_at_time_zero(name, quick, X, y):
    y["time"][:12], y["event"][:10] = 0, True
    assert_valid(quick(name).fit(X, y), X)


def test_all_events_at_one_time(name, quick, X, y):
    y["time"] = np.where(y["event"], 2, 3)
    model = quick(name).fit(X, y)
    assert_valid(model, X)
    assert model.predict_survival(X, 2.5).mean() < 0.8


def test_units_do_not_matter(name, quick, fitted, X, y):
    y["time"] *= 1024
    shifted = X.assign(x0=X.x0 * 1e4 + 1e6)
    model = quick(name).fit(shifted, y)
    assert_allclose(
        model.predict_survival(shifted, TIMES * 1024), fitted.predict_survival(X, TIMES), atol=1e-3
    )


def test_an_absurd_input_gives_a_valid_curve(fitted, X):
    assert_valid(fitted, X.assign(x0=np.where(X.x0 > 0, 1e6, -1e6)))


@pytest.mark.parametrize("rate", [1, 1e4])
def test_a_large_learning_rate_is_finite_or_named(network, quick, X, y, rate):
    model = quick(network, learning_rate=rate)
    try:
        assert_valid(model.fit(X, y), X)
    except DivergedError as error:
        assert type(model).__name__ in str(error) and "epoch" in str(error)


def test_columns_are_matched_by_name(fitted, X):
    expected = fitted.predict(X)
    assert_array_equal(fitted.predict(X[X.columns[::-1]].assign(extra=1)), expected)
    assert_allclose(fitted.predict(X[X.arm == "a"]), expected[X.arm == "a"], atol=1e-9)
    with pytest.raises(InputError, match="'x1'"):
        fitted.predict(X.drop(columns="x1"))
    with pytest.warns(UnseenCategoryWarning, match="arm.*'c'"):
        assert_valid(fitted, X.assign(arm="c"))


def test_a_missing_value_changes_no_other_row(fitted, X):
    gap, filled = X.copy(), X.copy()
    gap.loc[3, "x0"], learnt = np.nan, fitted.preprocessor_
    filled.loc[3, "x0"] = learnt.as_recorded().transform(gap)[3, 0] if learnt.regression_ else learnt.fill_[0]
    assert_array_equal(fitted.predict(gap), fitted.predict(filled))
    assert_array_equal(np.delete(fitted.predict(gap), 3), np.delete(fitted.predict(X), 3))


def test_bad_outcomes_are_refused(name, quick, X, y):
    frame = pd.DataFrame(y)
    with pytest.raises(InputError, match=r"0, 1, 2 \(in 54, 53, 53 rows\).*CauseSpecific"):
        quick(name).fit(X, frame.assign(event=np.arange(len(y)) % 3))
    with pytest.raises(InputError, match="no events"):
        quick(name).fit(X, frame.assign(event=False))
    with pytest.raises(InputError, match="160 rows"):
        quick(name).fit(X, y[1:])
    with pytest.raises(NotFittedError):
        quick(name).predict(X)


def test_arrays_and_frames_agree(name, quick, X, y):
    numbers = X.drop(columns="arm")
    named, plain = quick(name).fit(numbers, pd.DataFrame(y)), quick(name).fit(numbers.to_numpy(), y)
    assert_same(named, plain, numbers.to_numpy())


def test_callers_data_and_global_random_state_are_left_alone(name, quick, X, y):
    X.loc[0, "x0"], y["time"][1] = np.nan, 0
    weight, times = np.linspace(0, 2, len(y)), TIMES[::-1].copy()
    state = np.random.get_state
    before = X.copy(), y.copy(), weight.copy(), times.copy(), pickle.dumps(state())
    quick(name).fit(X, y, weight).survival_bounds(X, times, Threat(eps=0.1))
    pd.testing.assert_frame_equal(X, before[0])
    for now, then in zip((y, weight, times, pickle.dumps(state())), before[1:], strict=True):
        assert_array_equal(now, then)


def test_a_clone_and_a_pickle_predict_the_same(fitted, X, y):
    assert_same(clone(fitted).fit(X, y), fitted, X, atol=0)
    assert_same(pickle.loads(pickle.dumps(fitted)), fitted, X, atol=0)


def test_scikit_learn_tools(name, quick, X, y):
    pipeline = make_pipeline(Preprocessor(), quick(name))
    search = GridSearchCV(
        pipeline, {f"{pipeline.steps[1][0]}__random_state": [1, 2]}, cv=2, error_score="raise"
    )
    assert search.fit(X, y).predict(X).shape == (len(X),)
    scores = cross_val_score(quick(name), X, pd.DataFrame(y), cv=2, error_score="raise")
    assert ((scores > 0.3) & (scores < 1)).all()


def test_rows_of_weight_zero_are_absent(name, quick, X, y):
    kept = np.arange(len(y)) % 4 > 0
    assert_same(quick(name).fit(X, y, kept * 1.0), quick(name).fit(X[kept], y[kept]), X)


def test_weights_move_the_curves(name, quick, fitted, X, y):
    weight = np.where(y["time"] < np.median(y["time"]), 8.0, 1.0)
    weighted = quick(name).fit(X, y, weight)
    assert weighted.predict_survival(X, 0.5).mean() < fitted.predict_survival(X, 0.5).mean() - 0.05


def test_the_density_is_the_slope_of_the_curve(fitted, X, y):
    forecast, outcomes = fitted.forecast(X), as_outcomes(y)
    assert (forecast.density_nll is not None) == ("density" in fitted.abilities)
    if forecast.density_nll is None:
        with pytest.raises(UnsupportedError, match="no density"):
            fitted.predictor_.density_nll(fitted.encode(X), None, None)
        return
    time = outcomes.time * 1.0001  # off the training times, at which a hazard may jump
    before, after = (np.diag(forecast.survival(time * factor)) for factor in (1 - 1e-7, 1 + 1e-7))
    expected = -np.log(np.where(outcomes.event, (before - after) / (2e-7 * time), after))
    assert_allclose(forecast.density_nll(type(outcomes)(time, outcomes.event)), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["dsm", "dcm"])
@pytest.mark.parametrize("components", [1, 4])
def test_mixtures_show_their_groups(name, quick, X, y, components):
    groups = quick(name, components=components).fit(X, y).predict_groups(X)
    assert groups.shape == (len(X), components) and (groups >= 0).all()
    assert_allclose(groups.sum(1), 1)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("deep_cox", {"batch_size": 1}, "batch_size is 1.*compares the rows"),
        ("deep_cox", {"ties": "effron"}, 'Did you mean "efron"'),
        ("dsm", {"distribution": "normal"}, 'Did you mean "lognormal"'),
        ("dcm", {"components": 0}, "components must be a whole number"),
        ("dcm", {"smoothing": -1}, "smoothing must be a number"),
        ("cox", {"alpha": -1}, "alpha must be a number"),
        ("cox", {"alpha": [1, -1]}, "or a list of such numbers"),
        ("cox", {"alpha": []}, "or a list of such numbers"),
        ("cox", {"defence": "pgd"}, 'unknown defence "pgd".*omit'),
        ("cox", {"threat": Threat(eps=1)}, "no effect without a defence"),
        ("cox", {"defence": "omit", "threat": 0.5}, "must be a Threat"),
        ("cox", {"defence": "omit", "threat": Threat(fixed=["x9"])}, 'unknown column "x9"'),
        ("boosting", {"max_depth": None}, "max_depth must be a whole number"),
        ("boosting", {"subsample": 50}, "subsample must be a number"),
        ("rsf", {"max_features": 1.5}, "max_features must be a number"),
        ("rsf", {"max_features": 99}, "only 6 encoded columns"),
    ],
)
def test_bad_options_are_refused(name, quick, X, y, options, message):
    with pytest.raises(InputError, match=message):
        quick(name, **options).fit(X, y)
