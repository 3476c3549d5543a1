import io
import json
import re
import runpy
import shutil
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from robustsurv import Threat, load
from robustsurv.assessment.assess import Assessment
from robustsurv.assessment.assessed import read_assessed
from robustsurv.benchmark.engine.cluster import Cluster
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.cli import main
from robustsurv.commands.assess import _options, add_parser, benchmark_parameters

OUTCOME = ["--time", "months", "--event", "died"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_file_to_the_report_and_a_prediction(frame, write, examples, capfd):
    frame = frame.rename(columns={"systolic": "time"}).assign(site=["Leeds", "York", None] * 40)
    frame.loc[3, "months"] = np.nan
    write(frame, "my cohort.csv")
    small = ["--set", "methods=[cox]", "report=true", "--cores", "1"]
    options = ["--tolerance", "Creatinine=10%", "--drop", "site", "--drop-incomplete", "--by", "Site", "age"]
    command = ["assess", "my cohort.csv", *OUTCOME, *options, "--threshold", "0.3", *small]
    command += ["--outcome-name", "death"]
    assert main(command) == 0, capfd.readouterr().err
    results, said = Path("my cohort-assessment/results"), capfd.readouterr()
    assert json.loads((results / "recommendation.json").read_text())["method"] == "cox"
    assert set(pd.read_parquet(results / "metrics.parquet")["attack"]) == {"fgsm", "strongest", "certified"}
    assert said.out.startswith("Cox model in my cohort.csv. The risk of death within 60 months: 119 patients")
    assert 'Outcome: "died" by 60 months' in said.err and "Brier" not in said.out
    page = (results / "report.html").read_text("utf-8")
    assert "patient_id" in page and 'href="benchmark.html"' in page and "1 of the file&#39;s 120 rows" in page
    assert "Leaderboard" in (results / "benchmark.html").read_text("utf-8")
    for path in (
        path for path in results.parent.rglob("*") if path.suffix in (".html", ".json", ".csv", ".md")
    ):
        assert b"P0007" not in path.read_bytes()
    assert {path.parts[2] for path in results.rglob("private")} == {"store"}

    assessed, kept = read_assessed(results.parent), frame.drop(index=3)
    assert (
        assessed.by["site"].astype(object).fillna("").tolist() == kept["site"].fillna("").str.lower().tolist()
    )
    assert assessed.by["age"].nunique() == 3 and "site" not in assessed.X
    assert (assessed.horizon, assessed.threshold, assessed.rows_left_out) == (60, 0.3, 1)
    assert assessed.outcome == assessed.model.assessment_.outcome == {"time": "months", "event": "died"}
    assert assessed.model.time_unit_ == "months" and assessed.candidates.at["cox", "verdict"] == "chosen"
    by_hand = clone(assessed.model).fit(assessed.X, assessed.y)
    np.testing.assert_allclose(assessed.model.coef_, by_hand.coef_)
    assert by_hand.time_unit_ is None
    own = assessed.fold == 2
    without = by_hand.fit(assessed.X[~own], assessed.y[~own]).predict_survival(assessed.X[own], [60])
    np.testing.assert_allclose(assessed.held_out_survival[own], without[:, 0])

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
        (["--at", "1825"], "nobody is followed so long"),
        (["--at", "0.001"], "nobody has had the event"),
        (["--time-unit", "years"], '"months" is in months'),
        (["--by", "sexx"], 'Did you mean "sex"'),
        (["--by", "patient_id"], "names the patient"),
        (["--by", "died"], "part of the outcome"),
        (["--set", "methods=[cox,sawar]"], '"sawar" is trained against measurement error, and none was'),
        (["--fixed", "age", "--set", "methods=[additive_separation]"], "with --tolerance COL=AMOUNT"),
        (["--set", "sedes=2"], 'Did you mean "seeds"'),
    ],
)
def test_mistakes_are_reported_before_any_job(frame, write, capsys, options, message):
    assert main(["assess", str(write(frame)), *OUTCOME, *options]) == 2
    assert message in capsys.readouterr().err and not Path("cohort-assessment").exists()


def test_a_column_of_two_numbers_is_a_number_if_it_has_a_tolerance(frame, write, capsys):
    path = write(frame.assign(smoker=frame.index % 2, dose=2.5 + 5 * (frame.index % 3 == 0)))
    command = ["assess", str(path), *OUTCOME, "--dry-run", "--tolerance", "SMOKER=0.2", "dose=1"]
    assert main(command) == 0
    assert re.search(r'Numbers: .*"smoker" and "dose"', capsys.readouterr().err)
    assert main([*command, "--category", "smoker"]) == 2 and "is a category" in capsys.readouterr().err


def test_it_says_that_no_error_was_stated_and_how_to_state_one(frame, write, capsys):
    assert main(["assess", str(write(frame)), *OUTCOME, "--range", "age=18:", "--dry-run"]) == 0
    said = capsys.readouterr().err
    assert (
        "State yours with --uncertainty, --replicates, --tolerance" in said
        and "standard deviation" not in said
    )


@pytest.mark.parametrize(
    ("options", "settings", "expected"),
    [
        ({}, ["report=true", "seeds=5"], Threat()),
        (
            {"ranges": {"age": [18, None]}, "fixed": ["sex"]},
            [],
            Threat(ranges={"age": (18, None)}, fixed=["sex"]),
        ),
        ({"tolerance": {"age": 0}}, [], Threat(tolerance={"age": 0})),
        ({"category_changes": 1}, [], Threat(category_changes=1)),
        ({}, ["threat.category_changes=2"], Threat(category_changes=2)),
        ({"tolerance": {"age": 2}}, [], Threat(tolerance={"age": 2})),
        ({}, ["threat.tolerance.age=2"], Threat(tolerance={"age": 2})),
        ({"tolerance": {"age": 2}}, ["training.eps=2"], Threat(tolerance={"age": 4})),
        ({}, ["training.eps=0.1"], Threat(eps=0.1)),
        ({}, ["per_dataset.cohort.training.eps=0.3"], Threat(eps=0.3)),
        ({"category_changes": 1}, ["training.eps=0.3"], Threat(eps=0.3, category_changes=1)),
    ],
)
def test_every_job_has_the_error_that_was_stated_and_no_other(frame, write, options, settings, expected):
    parameters = beside(write(frame), *settings, **options)
    assert parameters.settings("cohort").full_threat == expected
    specs = [job.spec for job in make_plan(parameters, Path("results")).benchmark]
    assert [spec.design.threat for spec in specs if spec.rule == "recommend"] == [expected]
    for spec in (spec for spec in specs if spec.rule == "sweep"):
        assert spec.threat.scaled(spec.headline_eps) == expected and spec.headline_eps in spec.eps
        widest = spec.threat.scaled(max(spec.eps))
        assert (widest.allows_error, bool(widest.eps)) == (expected.allows_error, bool(expected.eps))
        assert ("certified" in [attack.name for attack in spec.attacks]) == expected.allows_error


def test_the_horizon_is_said_to_count_from_entry(frame, write):
    checked = Assessment.checked(write(frame), {"time": "months", "event": "died"})
    assert "entry" not in checked.describe()
    late = replace(checked, notes=replace(checked.notes, outcome=checked.notes.outcome | {"entry": "age"}))
    assert 'by 60 months from entry ("age")' in late.describe()


def test_a_benchmarks_results_are_never_overwritten(frame, write, capsys):
    Path("results").mkdir()
    Path("results/ranks.csv").write_text("ours")
    assert main(["assess", str(write(frame)), *OUTCOME, "--dir", "."]) == 2
    assert "another --dir" in capsys.readouterr().err and Path("results/ranks.csv").read_text() == "ours"


def beside(path, *settings, **options):
    """The parameters of the benchmark that `assess --tables` runs."""
    parser = ArgumentParser()
    add_parser(parser.add_subparsers())
    own, others = _options(
        parser.parse_args(["assess", str(path), *OUTCOME, *(f"--set={s}" for s in settings)])
    )
    return validate(benchmark_parameters(Assessment.checked(path, own | options), others))


def plan(path, *settings):
    return make_plan(beside(path, "assessment.cohort_name=York", *settings), Path("results"))


def keys(jobs):
    return {job.key for job in jobs}


def test_a_file_is_keyed_by_its_content_alone(frame, write):
    before = keys(plan(write(frame)).benchmark)
    assert keys(plan(shutil.move("cohort.csv", "moved.csv")).benchmark) == before
    assert not keys(plan(write(frame[1:])).benchmark) & before


@pytest.mark.parametrize(
    ("setting", "rules"),
    [
        ("assessment={at: 12, threshold: 0.2, by: [sex], time_unit: months}", {"recommend"}),
        ("assessment={cohort_name: Leeds}", {"recommend"}),
        ("assessment={outcome_name: death}", {"recommend"}),
        ("report=true", {"describe", "recommend", "report"}),
        ("training.eps=0.2", {"sweep", "tables", "recommend"}),
        ("seeds=2", {"split", "train", "sweep", "tables"}),
    ],
)
def test_only_what_a_change_affects_runs_again(frame, write, setting, rules):
    path = write(frame)
    before = keys(plan(path).benchmark)
    assert {job.rule for job in plan(path, setting).benchmark if job.key not in before} == rules


def test_the_candidates_are_listed_simplest_first_and_one_ignores_the_inputs(frame, write):
    design = plan(write(frame), "methods=[boosting,baseline,additive,cox]").benchmark[-1].spec.design
    assert [each.method for each in design.methods] == ["cox", "additive", "boosting", "baseline"]
    assert design.reference.method == "kaplan_meier"


@pytest.mark.parametrize(("methods", "gpu"), [("[baseline,rsf]", 1), ("[rsf]", None)])
def test_a_cluster_gives_a_gpu_only_to_an_assessment_with_a_network(frame, write, methods, gpu):
    jobs = plan(write(frame), f"methods={methods}", "device=cuda").benchmark
    assert jobs[-1].rule == "recommend" and Cluster(jobs, gpus=1).request(jobs[-1])["gpu"] == gpu


def test_the_report_is_given_the_finished_studies(frame, write):
    Path("results/studies/shift").mkdir(parents=True)
    Path("results/studies/shift/study.json").write_text("{}")
    report = plan(write(frame), "report=true", "studies={shift: {}, support: {}}").benchmark[-1]
    assert list(report.given) == ["study/shift"]


def test_the_example_files_are_what_their_script_makes(examples, tmp_path):
    runpy.run_path(str(examples / "make_cohort.py"))["main"](tmp_path)
    for name in ("cohort.csv", "new_patients.csv"):
        assert (tmp_path / name).read_bytes() == (examples / name).read_bytes()


def test_the_page_is_redrawn_without_rows_and_a_refused_assessment_changes_nothing(frame, write, capfd):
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
    page = Path("cohort-assessment/results/report.html")
    drawn = page.read_bytes()
    for path in (path for path in page.parent.rglob("*.*") if "store" not in path.parts):
        assert "certified" not in path.name
        assert not re.search(rb"standard deviation|worst case", path.read_bytes()), path
    page.unlink()
    shutil.rmtree("cohort-assessment/results/store")
    assert main(["report", "cohort-assessment"]) == 0 and page.read_bytes() == drawn
    assert [path.name for path in page.parent.glob("*.html")] == [page.name]
    recorded = Path("cohort-assessment/assessment.json")
    before = recorded.read_bytes()
    assert main([*command, "per_method.kaplan_meier.options.no_such=1"]) != 0
    assert "no_such" in capfd.readouterr().err and recorded.read_bytes() == before
