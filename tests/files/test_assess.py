import io
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robustsurv import Threat, load
from robustsurv.assessment.assess import assessment_parameters
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.cli import main

OUTCOME = ["--time", "months", "--event", "died"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_file_to_the_report_and_a_prediction(frame, write, examples, capfd):
    write(frame.rename(columns={"systolic": "time"}), "my cohort.csv")
    small = ["--set", "methods=[cox,kaplan_meier]", "seeds=2", "--cores", "1"]
    command = ["assess", "my cohort.csv", *OUTCOME, "--tolerance", "Creatinine=10%", *small]
    assert main(command) == 0, capfd.readouterr().err
    results = Path("my cohort-assessment/results")
    assert json.loads((results / "recommendation.json").read_text())["method"] == "cox"
    assert set(pd.read_parquet(results / "metrics.parquet")["attack"]) == {"fgsm", "strongest", "certified"}
    assert "Use cox" in capfd.readouterr().out and "patient_id" in (results / "report.html").read_text(
        "utf-8"
    )
    for path in (
        path for path in results.parent.rglob("*") if path.suffix in (".html", ".json", ".csv", ".md")
    ):
        assert b"P0007" not in path.read_bytes()

    new = pd.read_csv(examples / "new_patients.csv").rename(columns={"systolic": "time"})
    assert main(["predict", str(results / "model"), str(write(new, "new.csv")), "--at", "12", "60"]) == 0
    table = pd.read_csv(io.StringIO(capfd.readouterr().out))
    X, threat = new.assign(stage=new["stage"].str.lower()), Threat(tolerance={"creatinine": "10%"})
    low, _ = load(results / "model").survival_bounds(X, [12, 60], threat)
    assert table["patient_id"].tolist() == new["patient_id"].tolist()
    np.testing.assert_allclose(table[["low_12", "low_60"]], low, atol=1e-6)
    assert (table["low_60"] < table["survival_60"]).all() and (table["survival_60"] < table["high_60"]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tolerance", "creatinin=1"], 'Did you mean "creatinine"'),
        (["--tolerance", "sex=1"], "is a category"),
        (["--tolerance", "age=-1"], "0 or more"),
        (["--tolerance", "age=1", "Age=2"], "given twice"),
        (["--tolerance", "age=+20%"], "goes both ways"),
        (["--tolerance", "age=+2"], "goes both ways"),
        (["--category-changes", "1", "--only", "age"], "no column is a category"),
        (["--fixed", "patient_id"], "is no feature"),
        (["--start", "age"], "either as --time"),
        (["--drop", "died"], "cannot be both"),
        (["--set", "sedes=2"], 'Did you mean "seeds"'),
    ],
)
def test_mistakes_are_reported_before_any_job(frame, write, capsys, options, message):
    assert main(["assess", str(write(frame)), *OUTCOME, *options]) == 2
    assert message in capsys.readouterr().err and not Path("cohort-assessment").exists()


def test_the_default_threat_is_stated(frame, write, capsys):
    assert main(["assess", str(write(frame)), *OUTCOME, "--dry-run"]) == 0
    assert "0.1 of its standard deviation. Taken as exact: categories" in capsys.readouterr().err


def test_a_benchmarks_results_are_never_overwritten(frame, write, capsys):
    Path("results").mkdir()
    Path("results/ranks.csv").write_text("ours")
    assert main(["assess", str(write(frame)), *OUTCOME, "--dir", "."]) == 2
    assert "another --dir" in capsys.readouterr().err and Path("results/ranks.csv").read_text() == "ours"


def plan(path, *settings):
    file = {"path": str(path), "time": "months", "event": "died"}
    return make_plan(validate(assessment_parameters(file, {}, settings)), Path("results"))


def keys(jobs):
    return {job.key for job in jobs}


def test_a_file_is_keyed_by_its_content_alone(frame, write):
    before = keys(plan(write(frame)).benchmark)
    assert keys(plan(shutil.move("cohort.csv", "moved.csv")).benchmark) == before
    assert not keys(plan(write(frame[1:])).benchmark) & before


def test_the_recommendation_sees_no_test_score(frame, write):
    (job,) = [job for job in plan(write(frame)).benchmark if job.rule == "recommend"]
    sweeps = [source for source in job.inputs if source.rule == "sweep"]
    assert len(sweeps) == 5 and {sweep.spec.rows for sweep in sweeps} == {"validation"}


def test_the_report_is_given_the_finished_studies(frame, write):
    Path("results/studies/shift").mkdir(parents=True)
    Path("results/studies/shift/study.json").write_text("{}")
    report = plan(write(frame), "studies={shift: {}, support: {}}").benchmark[-1]
    assert list(report.given) == ["study/shift"]


def test_the_example_files_are_what_their_script_makes(examples, tmp_path):
    runpy.run_path(str(examples / "make_cohort.py"))["main"](tmp_path)
    for name in ("cohort.csv", "new_patients.csv"):
        assert (tmp_path / name).read_bytes() == (examples / name).read_bytes()


def test_a_refused_second_assessment_changes_nothing(frame, write, capfd):
    command = [
        "assess",
        str(write(frame)),
        *OUTCOME,
        "--set",
        "methods=[kaplan_meier]",
        "seeds=1",
        "report=false",
    ]
    assert main(command) == 0
    recorded = Path("cohort-assessment/assessment.json")
    before = recorded.read_bytes()
    assert main([*command, "per_method.kaplan_meier.options.no_such=1"]) != 0
    assert "no_such" in capfd.readouterr().err and recorded.read_bytes() == before
