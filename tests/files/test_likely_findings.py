"""`assess` and `validate` under random errors, against a simulation whose true values are known."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scripts import run_jobs

from robustsurv import Uncertainty, assess, from_equation, load, validate
from robustsurv.assessment.assessed import read_assessed
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page.folder import render_page
from robustsurv.benchmark.parameters import validate as checked_parameters
from robustsurv.benchmark.plan import make_plan
from robustsurv.cli import main
from robustsurv.errors import InputError

ROWS = 2000
QUESTION = {"time": "years", "event": "died", "at": 1, "threshold": 0.3}
QUICK = {"methods": ["cox"], "folds": 3, "per_method": {"cox": {"options": {"alpha": 1}}}}
EQUATION = {"risk": "0.04 * (sbp - 130) + 0.2 * marker", "baseline_survival": {1: 0.7}}
LAB = {"sbp": "sd:10", "marker": "sd:0.3"}
PROOF = re.compile(r"\bprov(?:e[dn]?|es|abl[ey])\b|\bproofs?\b|\bcertified\b", re.IGNORECASE)


def risk(rows):
    return 1 - 0.7 ** np.exp(0.04 * (rows["sbp"] - 130) + 0.2 * rows["marker"])


def changes(first, second):
    return int(((risk(first) >= 0.3) != (risk(second) >= 0.3)).sum())


def readings(true, seed, sbp=10):
    noise = np.random.default_rng(seed).normal(size=(2, len(true)))
    return true.assign(sbp=true["sbp"] + sbp * noise[0], marker=true["marker"] + 0.3 * noise[1])


@pytest.fixture(scope="module")
def true():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"sbp": generator.normal(130, 20, ROWS), "marker": generator.normal(size=ROWS)})
    time = generator.exponential(-1 / np.log(1 - risk(rows)))
    return rows.assign(id=np.arange(ROWS) + 7, years=time.clip(max=3), died=time < 3)


@pytest.fixture(scope="module")
def first(true):
    return readings(true, 1)


@pytest.fixture(scope="module")
def second(true):
    return readings(true, 2)[["id", "sbp", "marker"]]


@pytest.fixture(scope="module")
def model(first):
    return from_equation(EQUATION, first[["sbp", "marker"]])


@pytest.fixture(scope="module")
def stated(model, first):
    return validate(model, first, **QUESTION, uncertainty=LAB)


def text_of(findings):
    page = re.sub(r"(?s)<(style|svg|script)\b.*?</\1>|<[^>]+>", " ", render_page(findings))
    return " ".join(f"{findings!r} {page}".split())


def test_the_expected_changes_of_side_are_the_true_ones(stated, true, first):
    likely = stated.likely
    # Two normal scores with this correlation differ in sign so often. The threshold is at the score 0.
    reliability = (0.8**2 + 0.2**2) / (0.8**2 + 0.2**2 + 0.4**2 + 0.06**2)
    assert_allclose(likely.true.change_side / ROWS, np.arccos(np.sqrt(reliability)) / np.pi, atol=0.01)
    assert_allclose(likely.second.change_side / ROWS, np.arccos(reliability) / np.pi, atol=0.01)
    assert_allclose(likely.true.mean, (risk(first) - risk(true)).abs().mean(), rtol=0.05)
    assert sum(likely.by_chance) == sum(each.rows for each in likely.bins) == ROWS
    assert [each.column for each in likely.inputs] == ["sbp", "marker"]
    alone = changes(first, first.assign(marker=true["marker"]))
    assert_allclose(likely.inputs[1].from_error.change_side, alone, atol=2 * np.sqrt(alone))
    assert f"- Measurement error is expected to make {likely.true.change_side:.0f} of 2,000" in repr(stated)


def test_the_precision_that_is_asked_for_is_enough(stated, true):
    sbp, marker = (each.precision for each in stated.likely.inputs)
    assert (sbp.verdict, marker.verdict) == ("enough", "not even exact")
    moved = [changes(readings(true, seed, 10 * sbp.factor), true) for seed in range(10)]
    assert_allclose(np.mean(moved) / ROWS, 0.05, atol=0.006)


def test_another_site_scores_as_its_own_validation_would(stated, model, first):
    found = {(each.column, each.kind): each for each in stated.likely.scenarios}
    biased = first.assign(sbp=first["sbp"] + 10)
    scores, site = validate(model, biased, **QUESTION).performance.scores, found["sbp", "too high"]
    for name in ("observed_expected", "calibration_slope", "net_benefit"):
        assert_allclose(getattr(site, name), scores[name].value, atol=1e-6)
    assert site.rise == changes(first, biased) and site.fall == 0
    noisier = [readings(first, seed, 10 * np.sqrt(3)).assign(marker=first["marker"]) for seed in range(3, 8)]
    assert_allclose(
        found["sbp", "noisier"].change_side, np.mean([changes(first, n) for n in noisier]), rtol=0.08
    )


def test_real_second_readings_stand_beside_the_expected_ones(model, first, second):
    some = second.sample(1500, random_state=0)
    found = validate(model, first, **QUESTION, replicates=some, skip_rows=[0, 1])
    check, paired = found.likely.replicates, some.index.difference([0, 1])
    assert (check.pairs, check.real) == (len(paired), changes(first.loc[paired], second.loc[paired]))
    assert check.out_of_fold and check.low <= check.real <= check.high
    assert 0.93 < check.inside / check.pairs < 0.97
    assert f"{check.real} changed side, where {check.expected:.0f} (" in text_of(found)
    assert Findings.from_json(json.loads(json.dumps(found.as_json()))).likely.replicates == check


def test_errors_that_are_stated_too_small_are_shown_up(model, first, second):
    found = validate(model, first, **QUESTION, replicates=second, uncertainty={"sbp": "sd:3"})
    assert found.likely.replicates.real > found.likely.replicates.high
    assert "understates their effect" in text_of(found)


def test_pages_keep_likely_and_proved_apart(stated, model, first):
    boxed = validate(model, first[:300], **QUESTION, uncertainty=LAB, box=0.95)
    assert boxed.threat == Uncertainty(LAB).threat(0.95)
    assert "likely band" in text_of(boxed)
    assert PROOF.findall(text_of(stated)) == PROOF.findall(text_of(boxed)) == []
    assert PROOF.search(text_of(validate(model, first[:300], **QUESTION, tolerance={"sbp": 10})))


def test_an_assessment_saves_its_errors_and_takes_others_without_training(first, second, tmp_path):
    rows = first[:400].assign(marker=first["marker"].mask(np.arange(ROWS) % 10 == 0))
    found = assess(rows, **QUESTION, **QUICK, replicates=second[:400])
    assert found.findings.likely.from_missing.change_side > 0
    assert (
        found.findings.likely.scenarios[0].concordance
        == found.findings.performance.scores["concordance"].value
    )
    found.write(tmp_path)
    assert read_assessed(tmp_path).findings.likely.true == found.findings.likely.true
    assert load(tmp_path / "results/model").uncertainty_ == found.model.uncertainty_
    again = validate(tmp_path / "results/model", rows, **QUESTION).likely
    assert again.source == "model" and again.true == found.findings.likely.true
    other = found.ask(replicates=None, uncertainty={"sbp": "sd:2"})
    assert (
        other.model.uncertainty_ == Uncertainty({"sbp": "sd:2"})
        and found.model.uncertainty_.errors["sbp"].pairs
    )
    assert_allclose(other.held_out_survival, found.held_out_survival)


def test_a_box_is_what_a_defended_candidate_trains_against(first):
    options = QUESTION | QUICK | {"methods": ["additive_separation"], "uncertainty": LAB}
    options["per_method"] = {"additive_separation": {"options": {"quick": True}}}
    with pytest.raises(InputError, match=r"none was stated.*`box`"):
        assess(first[:200], **options)
    found = assess(first[:200], **options, box=0.9)
    assert found.model.threat == found.threat == Uncertainty(LAB).threat(0.9)
    assert PROOF.findall(text_of(found.findings)) == []


def test_the_command_and_the_benchmarks_job_find_the_same(first, second, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(first[:200]), write(second[:200], "again.csv")
    command = "assess cohort.csv --time years --event died --at 1 --threshold 0.3 --replicates again.csv"
    assert main([*command.split(), "--uncertainty", "marker=sd:0.3", "--set", "methods=[cox]"]) == 0
    own = {"at": 1, "threshold": 0.3, "replicates": "again.csv", "uncertainty": {"marker": "sd:0.3"}}
    parameters = {
        "datasets": ["cohort"],
        "files": {"cohort": {"path": "cohort.csv", "time": "years", "event": "died"}},
    }
    parameters |= {
        "methods": ["cox"],
        "seeds": 1,
        "attacks": ["random"],
        "eps": [0],
        "metrics": ["concordance"],
    }
    parameters |= {"recommend": True, "training": {"eps": 0}, "assessment": own}

    def planned():
        jobs = make_plan(checked_parameters(parameters), Path("results")).benchmark
        return [job for job in jobs if job.rule == "recommend"]

    (job,) = run_jobs(planned())
    found = (
        json.loads((folder / "findings.json").read_text())
        for folder in (job.folder, Path("cohort-assessment/results"))
    )
    assert next(found)["likely"] == next(found)["likely"]
    write(second[:199], "again.csv")
    assert planned()[0].key != job.key


def test_rows_are_matched_by_position_only_if_that_can_be_right(model, first, second):
    some = second[["sbp"]].mask(second["id"] % 3 == 0)
    found = validate(model, first.drop(columns="id"), **QUESTION, replicates=some).likely.replicates
    assert (found.pairs, found.real) == (some["sbp"].count(), changes(first, some.combine_first(first)))
    with pytest.raises(InputError, match="another order"):
        validate(model, first, **QUESTION, replicates=second[["sbp"]].sort_values("sbp", ignore_index=True))
