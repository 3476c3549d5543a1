"""The board of faulty records in a run: its keys, a plug-in's fault, and what an edit repeats."""

import json
from pathlib import Path

import pandas as pd
import pytest
from workflow.project import TINY, Project

from robustsurv import open_run, under_faults
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.summary.results import ALL_FAULTS, Setting
from robustsurv.errors import InputError

LAB = '''
from robustsurv import Fault


def _older(records, size, column):
    """Every patient is recorded as older."""
    return records.with_columns({column: records.frame[column] + size})


older = Fault(_older, size=3)
'''


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"faults": ["missing"]}, "missing_values"),
        ({"faults": ["missing_values"], "fault_multiples": [10]}, "a share, from 0 to 1, and not 2"),
        ({"faults": ["site_bias"], "fault_multiples": [0]}, "fault_multiples"),
        ({"faults": ["second_reading"]}, '"stagec" has none.*pbcseq_twice'),
        ({"faults": ["lab:fgsm"]}, "already names other scores"),
        ({"faults": ["lab:site_bias"]}, "is a built-in fault"),
        ({"faults": ["site_bias"], "per_fault": {"site_bias": {"options": {"a": 1}}}}, "no options"),
        ({"per_fault": {"mine": {"size": 1}}}, 'per_fault: .*"mine"'),
    ],
)
def test_bad_faults_are_refused_before_any_job(changes, message):
    with pytest.raises(InputError, match=message):
        validate(TINY | changes)


def test_faults_and_attacks_repeat_only_their_own_jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def keys(**changes):
        plan = make_plan(validate(TINY | {"faults": ["site_bias"]} | changes), Path("results"))
        return {job.key: job.rule for job in plan.scored}

    def repeated(**changes):
        return {rule for key, rule in keys(**changes).items() if key not in before}

    before = keys()
    assert repeated(faults=[]) == set()
    assert repeated(fault_multiples=[2]) == repeated(per_fault={"site_bias": {"size": 1}}) == {"faults"}
    assert repeated(eps=[0, 0.2], attacks=["random"]) == {"sweep"}


def test_only_the_additive_model_imputes_by_regression_unless_the_data_say_how(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def imputing(**changes):
        methods = {"methods": ["cox", "additive", "additive_clipped"], "datasets": ["stagec"]}
        jobs = make_plan(validate(TINY | methods | changes), Path("results")).models
        return [job.spec.own_imputation or job.inputs[0].spec.impute for job in jobs if job.rule == "train"]

    assert imputing() == ["mean", "regression", "mean"]
    assert imputing(data={"impute": "median"}) == ["median", "median", "mean"]
    assert imputing(per_method={"cox": {"options": {"impute": "knn"}}}) == ["knn", "regression", "mean"]


def test_a_run_scores_second_readings_and_a_plug_in_as_the_library_does(tmp_path):
    project = Project(tmp_path / "study")
    project.folder.mkdir()
    (project / "lab.py").write_text(LAB)
    faults = {
        "faults": ["second_reading", "missing_values", "lab:older"],
        "fault_multiples": [0.5],
        "per_fault": {"older": {"options": {"column": "num_age"}}},
    }
    own = {
        "datasets": ["pbcseq_twice"],
        "methods": ["additive"],
        "seeds": 2,
        "eps": [0],
        "attacks": ["random"],
    }
    (project / "params.yaml").write_text(json.dumps(TINY | own | faults))
    project.benchmark()
    run = open_run(project / "results")
    results, trained = run.results, run.trained("pbcseq_twice", "additive", seed=1)
    X, y = trained.test
    second = pd.read_parquet(project.one("data/*/download/*/second.parquet")).loc[X.index]
    options = {"second": second, "y_train": trained.train.y, "random_state": 1}
    expected = under_faults(trained.model, X, y, ["second_reading", "missing_values"], **options)
    for fault, size, metric, value, _ in expected[expected["fault"] != "clean"].to_numpy():
        assert results.values(Setting(fault, size), metric)[0, 0, 1] == pytest.approx(value)
    assert trained.model.impute == "regression"
    assert results.provenance["plugins"]["faults"] == {"older": "Every patient is recorded as older."}
    halves = [Setting("second_reading", 0.5), Setting("missing_values", 0.1), Setting("older", 1.5)]
    mean = sum(results.values(each, "ibs") for each in halves) / 3
    assert results.values(Setting(ALL_FAULTS, 0.5), "ibs") == pytest.approx(mean)
    assert not results.scores["value"].isna().any()
