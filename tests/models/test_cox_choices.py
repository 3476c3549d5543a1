"""Cox's choice of a penalty, and its defence of omitting what may move."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import CoxPHOptimizer

import robustsurv
from robustsurv import Preprocessor, Threat
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.data.moves import encode_threat, movable_columns
from robustsurv.data.simulation import simulate
from robustsurv.methods.candidates import candidates
from robustsurv.models import Cox

ALPHAS = [100, 0.1, 10, 1e4]


def noisy(rows, seed):
    cohort = simulate(rows, random_state=seed)
    noise = np.random.default_rng(seed + 9).normal(size=(rows, 15))
    return cohort.X.join(pd.DataFrame(noise).add_prefix("noise")), cohort.y


def test_the_penalty_is_the_best_on_the_validation_rows(tmp_path):
    (X, y), (held, outcomes) = noisy(80, 0), noisy(200, 1)
    model = Cox(alpha=ALPHAS, ties="breslow").fit(X, y, validation=(held, outcomes))
    x, others = (model.encode(rows).numpy() for rows in (X, held))
    judge = CoxPHOptimizer(others, outcomes["event"], outcomes["time"], np.zeros(x.shape[1]), "breslow")
    losses = [judge.nlog_likelihood(CoxPHSurvivalAnalysis(alpha=a).fit(x, y).coef_) for a in ALPHAS]
    assert model.alpha_ == ALPHAS[np.argmin(losses)] == 10
    assert_array_equal(model.coef_, Cox(alpha=10, ties="breslow").fit(X, y).coef_)
    model.save(tmp_path / "model")
    assert robustsurv.load(tmp_path / "model").alpha_ == 10
    typo = held.assign(x0=held.x0.mask(held.index == outcomes["time"].argmax(), 9999))
    with pytest.warns(UserWarning, match="implausible"):
        assert model.fit(X, y, validation=(typo, outcomes)).alpha_ < max(ALPHAS)


def test_without_validation_rows_the_last_fit_has_all_rows(X, y):
    model = Cox(alpha=np.array([1e4, 1])).fit(X, y)
    assert model.alpha_ == 1
    assert_array_equal(model.predict_survival(X, [1]), Cox(alpha=1).fit(X, y).predict_survival(X, [1]))


def test_a_released_file_tells_its_penalty():
    assert robustsurv.load(Path(__file__).with_name("format_1") / "cox.safetensors").alpha_ == 0.1


def with_twins(X):
    """`x3` is 0 in every row, and `x2` is stored as the category `grade` too."""
    number = X.x2.round().clip(-1, 1)
    return X.assign(x2=number, x3=0.0, grade=number.astype("category"))


NUMBERS = "x0 x1 x2 x3"


@pytest.mark.parametrize(
    ("threat", "impute", "moving"),
    [
        (Threat(), "knn", ""),
        (Threat(eps=0.01), "mean", f"{NUMBERS} grade"),
        (Threat(eps=1, fixed=["x0", "grade"]), "mean", "x1 x3"),
        (Threat(eps=1, tolerance={"x0": 0, "x2": 0}, ranges={"x1": (1, 1)}), "mean", "x1 x3"),
        (Threat(tolerance={"x3": "10%"}), "mean", "x3"),
        (Threat(tolerance={"x0": 1}, fixed=["x1"]), "knn", NUMBERS),
        (Threat(category_changes=1), "mean", "x2 arm grade"),
        (Threat(category_changes=1, fixed=["arm"]), "knn", f"{NUMBERS} grade"),
        (Threat(eps=1, category_changes=1), "mean", f"{NUMBERS} arm grade"),
        (Threat(eps=1, category_changes=None, fixed=["x0"]), "mean", "x1 x2 x3 arm grade"),
    ],
)
def test_what_may_move_in_any_row_is_omitted(X, y, threat, impute, moving):
    model = Cox(defence="omit", threat=threat, impute=impute).fit(with_twins(X), y)
    preprocessor = model.preprocessor_
    movable = movable_columns(threat, preprocessor)
    assert {name.partition("=")[0] for name in preprocessor.get_feature_names_out()[movable]} == {
        *moving.split()
    }
    assert not model.coef_[movable].any()
    new = with_twins(simulate(200, random_state=1).X).assign(x3=np.linspace(-0.1, 0.1, 200))
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.2)
    moves = encode_threat(threat, preprocessor, new)
    assert not (moves.below + moves.above)[:, ~movable].any()
    band = model.band(model.region(new, threat))
    assert_array_equal([band.low.risk, band.high.risk], [model.predict(new)] * 2)


def test_omitting_is_fitting_without_those_columns(X, y):
    omitting = Cox(defence="omit", threat=Threat(eps=1, fixed=["x1"])).fit(X, y)
    x = Preprocessor().fit_transform(X[["x1", "arm"]])
    theirs = CoxPHSurvivalAnalysis(alpha=0.1, ties="efron", tol=1e-14).fit(x, y)
    assert_allclose(omitting.predict(X), theirs.predict(x), atol=1e-6)


@pytest.mark.parametrize(
    ("given", "alphas"), [({}, None), ({"options": {"alpha": 2}}, [2]), ({"grid": {"alpha": [3, 4]}}, [3, 4])]
)
def test_the_benchmark_chooses_the_penalty_unless_it_is_given(given, alphas):
    methods = ["cox", "cox_categories"]
    run = {"datasets": ["stagec"], "seeds": 1, "attacks": ["certified"], "metrics": ["ibs"], "eps": [0]}
    parameters = validate(run | {"methods": methods, "per_method": dict.fromkeys(methods, given)})
    jobs = [job for job in make_plan(parameters, Path("results")).benchmark if job.rule == "train"]
    for job in jobs:
        models = candidates(job.spec)
        assert [m.alpha for m in models] == alphas if alphas else len(models[0].alpha) > 1
        assert models[0].threat == (None if job.spec.method == "cox" else Threat(eps=0.5))
    assert len(jobs) == 2
