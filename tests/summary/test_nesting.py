"""The nested folds of an assessment, on a small table."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robustsurv import Threat, load
from robustsurv.assessment.assess import Assessment
from robustsurv.assessment.assessed import read_assessed
from robustsurv.assessment.recommend import CandidateComparison
from robustsurv.assessment_record import stated_threat
from robustsurv.errors import UnsupportedError

ASKED = {"time": "years", "event": "died", "folds": 3, "at": 1}
PLUGIN = '''
import numpy as np
from sklearn.base import BaseEstimator

class Steep(BaseEstimator):
    """Curves, without a gradient or a bound."""

    def fit(self, X, y):
        self.rate_ = y["event"].sum() / (y["time"] * self.predict(X)).sum()
        return self

    def predict(self, X):
        return np.exp(np.asarray(X)[:, 0])

    def predict_survival_function(self, X):
        return [lambda t, r=r: np.exp(-self.rate_ * r * t) for r in self.predict(X)]
'''


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    x, other = generator.normal(size=(2, 150)).round(2)
    time = generator.exponential(np.exp(-x)).round(3) + 0.001
    return pd.DataFrame({"dose": x, "other": other, "years": time, "died": generator.random(150) < 0.8})


def checked(table, **options):
    table.to_csv("cohort.csv", index=False)
    return Assessment.checked("cohort.csv", ASKED | options)


def test_nothing_about_a_fold_depends_on_its_own_outcomes(table):
    def assessed(rows):
        ready = checked(rows, methods=["cox", "additive"], training={"eps": 0.1})
        comparison = CandidateComparison.of(ready.validation)
        ready._answer(comparison).write(".")
        return read_assessed("."), comparison.scores.values()

    before, scores = assessed(table)
    own = before.fold == 0
    after, changed = assessed(table.assign(years=table["years"].where(~own, table["years"].to_numpy()[::-1])))
    np.testing.assert_array_equal(after.held_out_survival[own], before.held_out_survival[own])
    assert (after.held_out_survival[~own] != before.held_out_survival[~own]).all()
    for first, second in zip(scores, changed, strict=True):
        np.testing.assert_array_equal(
            [first.clean[0], first.certified[0]], [second.clean[0], second.certified[0]]
        )
        assert np.isnan(first.clean[0, own]).all() and (first.certified[-1] >= first.clean[-1] - 1e-12).all()
    assert not Path("results/private").exists()
    assert (
        stated_threat(after.threat, after.recommendation) == after.model.assessment_.threat == Threat(eps=0.1)
    )


def test_without_a_stated_error_nothing_is_certified_or_said_of_one(table):
    ready = checked(table, methods=["cox", "twin"], per_method={"twin": {"model": "cox"}})
    comparison = CandidateComparison.of(ready.validation)
    assert all(np.isnan(scores.certified).all() for scores in comparison.scores.values())
    results = ready._answer(comparison).write(".").parent
    record = json.loads((results / "recommendation.json").read_bytes())
    assert record["decided_by"] == "simplicity" and record["held_out"]["certified_ibs"] is None
    assert not load(results / "model").assessment_.threat.allows_error
    section = (results / "report.html").read_text("utf-8").partition('id="choice"')[2]
    for text in (record["reason"], *record["notes"], section):
        assert text and not re.search("prove|worst|robust|certif|deviation", text)


def test_a_plug_in_without_bounds_can_be_the_only_candidate(table, tmp_path, monkeypatch):
    Path("steep_lab.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    mine = {"mine": {"model": "steep_lab:Steep"}}
    results = checked(table, methods=["mine"], per_method=mine, training={"eps": 0.1}).run().write(".").parent
    shown = (results / "report.html").read_text("utf-8")
    assert "Your own model" in shown and "no certificate" in shown and "partial dependence" in shown
    assessed = read_assessed(".", plugins=True)
    assert assessed.method == "mine" and assessed.recommendation["beats_ignoring_inputs"]
    assert assessed.recommendation["held_out"]["certified_ibs"] is None
    assert assessed.model.time_unit_ == "years" and assessed.model.score(assessed.X, assessed.y) > 0.65
    assert assessed.effects().groupby("column")["hazard_ratio"].max().round().to_dict()["other"] == 1
    assert b"rate_" not in (results / "model").read_bytes()
    for opening in (lambda: load(results / "model"), lambda: read_assessed(".").model):
        with pytest.raises(UnsupportedError):
            opening()


@pytest.mark.parametrize(
    "method",
    [
        {"model": "boosting", "options": {"n_estimators": 20}},
        {
            "model": "exponential",
            "defence": "fgsm",
            "options": {"epochs": 3, "ramp_length": 2, "learning_rate": 0.1},
        },
        {"model": "cox", "grid": {"alpha": [1, 100]}, "folds": 2},
        {"model": "cox", "grid": {"alpha": [1, 100]}, "select": {"metric": "ibs"}},
    ],
)
def test_a_method_that_holds_rows_out_ends_with_a_fit_on_all(table, method):
    validation = checked(
        table, methods=["mine"], per_method={"mine": method}, training={"eps": 0.1}
    ).validation
    folds = validation.folds
    for task in validation._tasks(validation.design.methods[0], [*folds.models, ()]):
        for left_out, model in zip(task.stack, validation._models(task), strict=True):
            seen = folds.cohort.frame[folds.without(left_out)]
            np.testing.assert_allclose(model.preprocessor_.offset_, seen.mean())
            assert getattr(model, "alpha_", 1) == 1
