import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.data.confounded import simulate_confounded
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics import brier
from robustsurv.models import Cox
from robustsurv.studies import counterfactuals, shift
from robustsurv.studies.cohorts import load_cohort
from robustsurv.threat import Threat

COHORT = simulate_confounded(300)
X = COHORT.X[["age", "severity"]]


@pytest.fixture
def given(tmp_path):
    table = X.rename(columns={"age": "$a^$"}).join(COHORT.y * 1).assign(site=COHORT.treated * 1)
    table.to_csv(tmp_path / "cohort.csv", index=False)
    columns = {"treatment": "site", "covariates": ["$a^$", "severity"]}
    return {"file": str(tmp_path / "cohort.csv"), **columns, "horizon": 365, "resamples": 10}


def text_of(out):
    study = json.loads((out / "study.json").read_text())
    assert all((out / entry["file"]).exists() for entry in study["tables"] + study["figures"])
    return " ".join(study["text"])


def test_the_counterfactual_study_reports_the_models_figures_for_a_users_file(given, tmp_path):
    options = counterfactuals.Options(**given, grid={"alpha": [3]}, folds=2, eps=0, tolerance={"severity": 1})
    counterfactuals.run(tmp_path, options)
    model = CounterfactualModel(Cox(alpha=3)).fit(X, COHORT.y, COHORT.treated)
    row = pd.read_csv(tmp_path / "effects.csv", index_col=["measure", "analysis"]).loc["rmst", "regression"]
    assert row.estimate == pytest.approx(model.rmst_benefit(X, 365).mean(), rel=1e-5)
    assert row.low < row.estimate < row.high < np.inf
    tenths = pd.read_csv(tmp_path / "benefit.csv")
    assert len(tenths) == 10 and tenths.patients.sum() == len(X)
    assert np.average(tenths.rmst_benefit, weights=tenths.patients) == pytest.approx(row.estimate, rel=1e-4)
    threat = Threat(eps=0, tolerance={"severity": 1}, category_changes=0)
    sure = (model.rmst_benefit_bounds(X, 365, threat)[0] > 0).sum()
    assert tenths.sure_gains.sum() == sure
    assert f"(but severity by 1.0), they surely predict a gain for {sure} " in text_of(tmp_path)


def test_resamples_without_an_effect_widen_the_interval(given):
    model = CounterfactualModel(Cox()).fit(X, COHORT.y, COHORT.treated)
    cohort = replace(load_cohort(counterfactuals.Options(**given)), X=X, horizon=model.follow_up_ - 1)
    with pytest.warns(RuntimeWarning, match="of 10 resamples have no effect"):
        table = counterfactuals.compare(model, cohort, 10)
    assert np.isinf(table.query("analysis == 'regression'")[["low", "high"]]).all(axis=None)


def test_the_shift_study_scores_each_group_by_the_other_groups_model(given, tmp_path):
    shift.run(tmp_path, shift.Options(**given, seeds=2, simulated_rows=600, resample=1))
    scores = pd.read_csv(tmp_path / "transfer_at_horizon.csv").query("metric == 'Brier'")
    for code, source in enumerate(("site = no", "site = yes")):
        own, rows = scores[scores.source == source].set_index("method"), code == COHORT.treated
        survival = Cox().fit(X[rows], COHORT.y[rows]).predict_survival(X[~rows], [365])
        (expected,) = brier(COHORT.y[~rows], COHORT.y[~rows], survival, [365])
        assert own.score["unweighted"] == pytest.approx(expected, rel=1e-5)
        assert own.change["weighted"] == pytest.approx(own.score["weighted"] - expected, abs=1e-5)
    assert "It falls on 2 of 2 seeds" in text_of(tmp_path)
    assert "$a^$" in (tmp_path / "weights_0.svg").read_text()


def test_the_shift_studys_sizes_and_warnings_name_their_half(given, monkeypatch):
    monkeypatch.setattr("robustsurv.analysis.shift.LEAST_EFFECTIVE_SHARE", 1)
    options = shift.Options(**given, resample=1)
    cohort = load_cohort(options)
    with pytest.warns(RuntimeWarning, match="for the target's") as warned:
        _, weights = shift.transfer(cohort, cohort.treated == 0, options)
    verdict = shift._verdict(pd.DataFrame(columns=["metric", "change", "low", "high"]), weights)
    first, second = (round(each.weights.sum() ** 2 / (each.weights**2).sum()) for each in weights)
    assert first != second and f"as {first} for the target's first half, and as {second} for" in verdict
    for half, size in (("first", first), ("second", second)):
        assert any(f"{half} half" in str(w.message) and f"count as {size}," in str(w.message) for w in warned)


def test_a_score_without_a_value_stays_as_an_empty_row():
    y = pd.DataFrame({"time": np.arange(50.0, 150), "event": True})
    with pytest.warns(RuntimeWarning, match="AUC is undefined at"):
        table = shift.score(y, np.full((100, 3, 4), 0.5), 100, 5)
    assert table[table.score.isna()].groupby(["metric", "time"]).size().to_dict() == {
        ("AUC", 20): 4,
        ("AUC", 40): 4,
    }


@pytest.mark.parametrize("study", [counterfactuals, shift])
@pytest.mark.parametrize(
    ("change", "message"),
    [({"model": "coxx"}, '"cox"'), ({"options": {"alfa": 1}}, '"alpha"'), ({"horizon": 1e4}, "10000")],
)
def test_bad_options_are_named(study, change, message, given, tmp_path):
    with pytest.raises((InputError, UndefinedError, ValidationError), match=message):
        study.run(tmp_path, study.Options(**given | change))
