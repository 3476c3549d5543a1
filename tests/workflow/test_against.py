"""`benchmark --against`: what it trains, what it refuses before training, and where it writes."""

import json
import shlex
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from robustsurv.benchmark.against.borrowing import borrow
from robustsurv.benchmark.against.planned import Planned
from robustsurv.benchmark.parameters import read_parameters
from robustsurv.benchmark.summary.results import Results
from robustsurv.cli import main
from robustsurv.errors import InputError

SMALL = {
    "datasets": ["stagec"],
    "methods": ["cox", "kaplan_meier"],
    "seeds": 2,
    "attacks": ["random", "certified"],
    "eps": [0, 0.1, 0.5],
    "faults": ["normal_noise"],
    "metrics": ["concordance", "ibs"],
}


@pytest.fixture(scope="module")
def measured():
    return Planned.of(SMALL).measure()


@pytest.fixture
def other(measured, tmp_path, monkeypatch):
    """Writes the other run to theirs/, once `edit` has changed its provenance."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text(json.dumps(SMALL))
    (tmp_path / "theirs").mkdir()

    def write(edit=lambda provenance: None, scores=measured.scores):
        edit(provenance := deepcopy(measured.provenance))
        replace(measured, scores=scores, provenance=provenance).write(tmp_path / "theirs/metrics.parquet")
        (tmp_path / "theirs/provenance.json").write_text(json.dumps(provenance))

    write()
    return write


def borrowed(*settings, named=True):
    return borrow("theirs", None, read_parameters(Path(), None, settings), named)


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("datasets=[stagec, zinc]", "datasets: there are no scores for zinc"),
        ("seeds=3", "seeds: 3 here, and 2 there"),
        ("eps=[0, 0.5]", "certified at one eps can depend"),
        ("eps=[0, 0.1, 0.5, 1]", "eps: "),
        ("attacks=[fgsm]", "attacks: "),
        ("metrics=[uno]", "metrics: "),
        ("faults=[site_bias]", "faults: "),
        ("fault_multiples=[2]", "fault_multiples: "),
        ("per_fault.normal_noise.size=0.123", "per_fault.normal_noise.size: 0.123 here"),
        ("data.shares=[0.5, 0.25, 0.25]", "data.shares: "),
        ("data.drop_leaks=false", "data.drop_leaks: false here, and true there"),
        ("threat.tolerance={num_age: 2}", "threat.tolerance: "),
        ("threat.category_changes=null", "threat.category_changes: null here"),
        ("per_dataset.stagec.threat.fixed=[num_age]", "per_dataset.stagec.threat.fixed: "),
        ("training.eps=0.1", "training.eps: "),
        ("scoring.rows=validation", "scoring.rows: validation here, and test there"),
    ],
)
def test_a_difference_is_refused_by_its_key_with_settings_that_remove_it(other, setting, key):
    with pytest.raises(InputError) as refusal:
        borrowed(setting)
    assert key in str(refusal.value)
    borrowed(setting, *shlex.split(str(refusal.value).rpartition("--set ")[2]))


def test_a_part_of_the_other_run_is_enough(other):
    part = borrowed("seeds=1", "attacks=[random]", "eps=[0.5]", "metrics=[ibs]", "faults=[]").other
    (remark,) = part.provenance["borrowed"]["remarks"]
    assert len(part.scores) == 2 and "--set 'faults=[normal_noise]'" in remark


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"table": "0"}, "the table stagec has the checksum"),
        ({"splits": {"1": "0"}}, "other rows here, for seed 1"),
    ],
)
def test_other_rows_are_refused_although_the_parameters_agree(other, change, cause):
    other(lambda provenance: provenance["checksums"]["stagec"].update(change))
    with pytest.raises(InputError, match=cause):
        borrowed()


def test_checksums_follow_the_table_and_the_split_apart(measured):
    usual = measured.provenance["checksums"]["stagec"]
    dropped, resplit = (
        Planned.of(SMALL | {"data": data}).checksums()["stagec"]
        for data in ({"drop": ["num_age"]}, {"shares": [0.5, 0.25, 0.25]})
    )
    assert dropped["table"] != usual["table"] and dropped["splits"] == usual["splits"]
    assert resplit["table"] == usual["table"] and resplit["splits"]["0"] != usual["splits"]["0"]


def test_other_scoring_code_is_judged_by_its_numbers(other, measured):
    def earlier(provenance):
        provenance["code"]["robustsurv.metrics.harrell"] = "0"
        del provenance["checksums"]

    other(earlier)
    control, unchecked = borrowed().other.provenance["borrowed"]["remarks"]
    assert "cox got its scores" in control and "no checksums" in unchecked
    scores = measured.scores
    other(
        earlier,
        scores.assign(
            value=scores["value"] + 0.01 * scores.eval("attack == 'normal_noise' and metric == 'ibs'")
        ),
    )
    with pytest.raises(
        InputError, match=r"metrics\.harrell.*the ibs of cox on stagec under normal_noise differs by 0\.01"
    ):
        borrowed()


def test_without_names_only_new_and_changed_methods_are_trained(other):
    with pytest.raises(InputError, match="Name those to train"):
        borrowed(named=False)
    settings = "methods=[cox, kaplan_meier, additive]", "training.epochs=3"
    assert borrowed(*settings, named=False).parameters["methods"] == ["additive"]
    changed = borrowed(*settings, "per_method.cox.options.alpha=3", named=False)
    assert changed.parameters["methods"] == ["cox", "additive"]
    assert "training.epochs" in changed.other.provenance["borrowed"]["remarks"][0]


def test_a_dry_run_checks_and_lists_and_writes_nothing(other, tmp_path, capsys):
    before = set(tmp_path.rglob("*"))
    command = ["benchmark", "--against", "theirs", "--dry-run", "--set", "methods=[kaplan_meier]"]
    assert main(command) == 0
    assert "1 train, 1 sweep, 1 faults, 1 tables." in capsys.readouterr().err
    assert main([*command, "seeds=9"]) == 2
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--against", "nowhere"], "neither a folder nor a revision"),
        (["--against", "theirs", "--name", "wide"], 'the preset "wide"'),
        (["--against", "theirs", "--name", "tables"], "cannot name a folder"),
        (["--against", "published", "--name", "own"], "holds a run without --against"),
        (["--against", "results/own", "--name", "own"], "would replace those very scores"),
    ],
)
def test_no_other_run_is_replaced(other, tmp_path, capsys, arguments, cause):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/own").symlink_to(tmp_path / "theirs")
    assert main(["benchmark", *arguments]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.long
def test_a_method_joins_a_commit_and_leaves_its_results_alone(project):
    before = project.summaries()
    command = "--against", "HEAD", "--name", "mine", "--set", "methods=[additive]"
    trained = {job for job in project.benchmark(*command) if job.startswith("train")}
    assert trained == {"train/stagec/additive/0-4", "train/retinopathy/additive/0-4"}
    assert "Measured here: additive" in project.said and "## Training cost" in project.said
    assert before.items() <= project.summaries().items()
    assert project.run("git", "status", "--porcelain") == ""
    joined = Results.read(project / "results/mine/metrics.parquet")
    assert joined.borrowed_methods == ["baseline", "cox"] and "of commit" in joined.borrowed_from
    assert project.benchmark(*command) == set()

    # The same scores as a run that trains all three.
    project.benchmark("--name", "all", "--set", "methods=[baseline, cox, additive]")
    tables = (pd.read_csv(project / f"results/{name}/headline.csv") for name in ("mine", "all"))
    pd.testing.assert_frame_equal(*tables, rtol=1e-5)

    project.benchmark(*command, "report=true")
    summary = (project / "results/mine/summary.md").read_text()
    project.run("robustsurv", "report", "results/mine")
    assert (project / "results/mine/summary.md").read_text() == summary
    assert "no curves" not in (project / "results/mine/report.html").read_text()
