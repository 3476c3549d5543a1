"""The jobs of a recommendation, run in this process on a small table."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripts import run_jobs

from robustsurv import Threat, load
from robustsurv.assessment.assess import assessment_parameters
from robustsurv.assessment.assessed import read_assessed
from robustsurv.assessment.crossfit import cross_fit
from robustsurv.assessment.crossscore import RowScores
from robustsurv.assessment.folds import Folds
from robustsurv.assessment_record import stated_threat
from robustsurv.benchmark.engine.publishing import Publication
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.errors import UnsupportedError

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


def planned(table, *settings):
    table.to_csv("cohort.csv", index=False)
    file = {"path": "cohort.csv", "time": "years", "event": "died"}
    parameters = assessment_parameters(file, {}, ["assessment={folds: 3, at: 1}", *settings])
    return make_plan(validate(parameters), Path("results")).benchmark


def run(jobs, rules=("download", "crossfit", "crossscore", "recommend")):
    return run_jobs(jobs, rules)


def test_nothing_about_a_fold_depends_on_its_own_outcomes(table):
    def assess(rows):
        jobs = run(planned(rows, "methods=[cox,additive]", "training.eps=0.1"))
        Publication(jobs[-1], Path("results")).publish()
        return read_assessed("."), [RowScores.read(job.folder) for job in jobs if job.rule == "crossscore"]

    before, scores = assess(table)
    own = before.fold == 0
    after, changed = assess(table.assign(years=table["years"].where(~own, table["years"].to_numpy()[::-1])))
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
    *jobs, choice, page = run_jobs(planned(table, "methods=[cox,twin]", "per_method.twin.model=cox"))
    assert all(
        np.isnan(RowScores.read(job.folder).certified).all() for job in jobs if job.rule == "crossscore"
    )
    record = json.loads((choice.folder / "recommendation.json").read_bytes())
    assert record["decided_by"] == "simplicity" and record["held_out"]["certified_ibs"] is None
    assert not load(choice.folder / "model").assessment_.threat.allows_error
    section = (page.folder / "report.html").read_text("utf-8").partition('id="choice"')[2]
    for text in (record["reason"], *record["notes"], section):
        assert text and not re.search("prove|worst|robust|certif|deviation", text)


def test_a_plug_in_without_bounds_can_be_the_only_candidate(table, tmp_path, monkeypatch):
    Path("steep_lab.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    *_, last, page = run_jobs(
        planned(table, "methods=[mine]", 'per_method.mine.model="steep_lab:Steep"', "training.eps=0.1")
    )
    shown = (page.folder / "report.html").read_text("utf-8")
    assert "Your own model" in shown and "no certificate" in shown and "partial dependence" in shown
    Publication(last, Path("results")).publish()
    assessed = read_assessed(".", plugins=True)
    assert assessed.method == "mine" and assessed.recommendation["beats_ignoring_inputs"]
    assert assessed.recommendation["held_out"]["certified_ibs"] is None
    assert assessed.model.time_unit_ == "years" and assessed.model.score(assessed.X, assessed.y) > 0.65
    assert assessed.effects().groupby("column")["hazard_ratio"].max().round().to_dict()["other"] == 1
    assert b"rate_" not in (last.folder / "model").read_bytes()
    for opening in (lambda: load(last.folder / "model"), lambda: read_assessed(".").model):
        with pytest.raises(UnsupportedError):
            opening()


@pytest.mark.parametrize(
    "method",
    [
        "{model: boosting, options: {n_estimators: 20}}",
        "{model: exponential, defence: fgsm, options: {epochs: 3, ramp_length: 2, learning_rate: 0.1}}",
        "{model: cox, grid: {alpha: [1, 100]}, folds: 2}",
        "{model: cox, grid: {alpha: [1, 100]}, select: {metric: ibs}}",
    ],
)
def test_a_method_that_holds_rows_out_ends_with_a_fit_on_all(table, method):
    jobs = planned(table, "methods=[mine]", f"per_method.mine={method}", "training.eps=0.1")
    run(jobs, ["download"])
    spec = next(job.spec for job in jobs if job.rule == "crossfit")
    spec = type(spec).model_validate_json(spec.model_dump_json())  # as a job's process gets it
    folds = Folds.read(spec.rows)
    for unseen, model in cross_fit(spec, folds):
        seen = folds.cohort.frame[folds.without(unseen)]
        np.testing.assert_allclose(model.preprocessor_.offset_, seen.mean())
        assert getattr(model, "alpha_", 1) == 1
