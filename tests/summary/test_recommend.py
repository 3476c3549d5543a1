"""When a model is recommended, and when none is. Run with -s to see the rates."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report.examples import made_up_run, simulated_block
from scripts import run_script

from robustsurv import Threat
from robustsurv.assessment.evidence import LEVEL, Evidence, association
from robustsurv.assessment.recommend import choose
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.schema import Parameters
from robustsurv.benchmark.specs.summaries import Candidate, RecommendSpec
from robustsurv.report.answer import answer

LINKED, UNLINKED = (Evidence(p_value, events=25, overlap=1 / 3) for p_value in (0.001, 0.4))
FLAT = [0.25, 0.25, 0.25]


def made_up_scores(certified, concordance=None, folder=Path()):
    rows = [
        (method, seed, eps, metric, value, "")
        for method, values in certified.items()
        for seed, ibs in enumerate(values)
        for eps in (0, 1)
        for metric, value in (
            ("ibs", ibs if eps else 0.2),
            ("concordance", (concordance or {}).get(method, 0.55)),
        )
    ]
    cox = Candidate(dataset="cohort", seeds=[0], method="cox", model="cox", split=folder, models=folder)
    inputs = {"table": folder, "split": folder, "sweeps": [folder], "candidates": [cox]}
    spec = RecommendSpec(
        **inputs, eps=1, seeds=3, threat=Threat(eps=1), methods=list(certified), featureless=["flat"]
    )
    scores = pd.DataFrame(rows, columns=["method", "seed", "eps", "metric", "value", "note"])
    return scores, spec


@pytest.mark.parametrize(
    ("cox", "net", "expected"),
    [
        ([0.30, 0.31, 0.30], [0.20, 0.21, 0.20], "net"),
        ([0.22, 0.20, 0.20], [0.20, 0.21, 0.20], "cox"),
        # Behind by 0.0133, where the plain standard error is 0.0120 and the corrected one 0.0170.
        ([0.23, 0.19, 0.22], [0.20, 0.20, 0.20], "cox"),
        ([0.30, 0.31, 0.30], [0.20, np.nan, 0.20], "flat"),
        ([0.28, 0.23, 0.25], [0.30, 0.31, 0.30], "cox"),
    ],
)
def test_the_simplest_method_near_the_best_is_chosen(cox, net, expected):
    advice = choose(*made_up_scores({"flat": FLAT, "cox": cox, "net": net}), LINKED)
    assert (advice["method"], advice["beats_ignoring_inputs"]) == (expected, expected != "flat")


@pytest.mark.parametrize(
    ("methods", "concordance", "expected", "beats"),
    [
        (["flat", "cox", "net"], 0.6, "flat", False),
        (["flat", "cox", "net"], 0.7, "net", True),
        (["cox", "net"], 0.6, "cox", False),
        (["flat"], 0.6, "flat", False),
    ],
)
def test_without_a_link_a_better_brier_score_is_not_enough(methods, concordance, expected, beats):
    certified = {"flat": FLAT, "cox": [0.24] * 3, "net": [0.2] * 3}
    advice = choose(*made_up_scores({m: certified[m] for m in methods}, {"net": concordance}), UNLINKED)
    assert (advice["method"], advice["beats_ignoring_inputs"]) == (expected, beats)
    assert advice["reason"].startswith("No model beats ignoring the inputs.") != beats
    assert not any("would be best" in note for note in advice["notes"])


def test_the_report_opens_by_saying_that_no_model_is_of_use():
    advice = choose(*made_up_scores({"flat": FLAT, "cox": [0.24] * 3}), UNLINKED)
    first, cause = answer(replace(made_up_run(datasets=["cohort"]), recommendation=advice))
    assert first == "No model beats ignoring the inputs."
    assert "no clear link" in cause


def cohort(generator, kind, patients=200):
    """The arguments of `association`. One column is skewed and one is a rare level."""
    x = generator.normal(size=(patients, 6))
    x[:, 4], x[:, 5] = np.exp(2 * x[:, 4]), x[:, 5] > 1.7
    event = generator.exponential(size=patients) / np.exp(
        (kind == "signal") * (0.4 * x[:, 0] + 0.3 * x[:, 1])
    )
    follow_up = {"few events": 0.2, "censoring by x": 2 * np.exp(0.7 * x[:, 0])}.get(kind, 3)
    censoring = follow_up * generator.uniform(size=patients)
    time = np.minimum(event, censoring)
    rows = np.repeat(np.arange(patients), 3 if kind == "repeated rows" else 1)
    return x[rows], (np.ceil(2 * time) if kind == "ties" else time)[rows], (event <= censoring)[rows], rows


def found(kind, runs):
    generator = np.random.default_rng(0)
    share = np.mean([association(*cohort(generator, kind)) <= LEVEL for _ in range(runs)])
    print(f"{kind}: a link in {share:.1%} of {runs} cohorts")
    return share


@pytest.mark.parametrize("kind", ["plain", "few events", "censoring by x", "repeated rows", "ties"])
def test_noise_rarely_shows_a_link(kind):
    assert found(kind, 100) <= 0.05  # at a true 1%, six in 100 come once in 2,000 times


def test_a_modest_signal_shows_a_link():
    assert found("signal", 50) >= 0.8


def test_the_stage_finds_the_link_in_a_block(tmp_path):
    simulated_block(tmp_path)
    scores, spec = made_up_scores({"flat": FLAT, "cox": [0.2] * 3}, folder=tmp_path)
    scores.to_parquet(tmp_path / "metrics.parquet")
    run_script(spec, tmp_path)
    advice = json.loads((tmp_path / "recommendation.json").read_bytes())
    assert (advice["method"], advice["association_p_value"]) == ("cox", 1 / 2000)


def test_a_defence_that_left_a_constant_does_not_beat_ignoring_the_inputs():
    certified = {"flat": [0.2] * 3, "omitting": [0.2] * 3, "cox": [0.3] * 3}
    advice = choose(*made_up_scores(certified, {"omitting": 0.5}), LINKED)
    assert (advice["method"], advice["beats_ignoring_inputs"]) == ("flat", False)
    assert choose(*made_up_scores(certified), LINKED)["method"] == "omitting"


def test_trees_are_not_simpler_than_cox_for_being_quick():
    methods = ["boosting", "baseline", "additive", "cox", "kaplan_meier"]
    parameters = Parameters(
        datasets=["zinc"],
        methods=methods,
        seeds=1,
        attacks=["certified"],
        eps=[0, 0.5],
        metrics=["ibs"],
        recommend=True,
        report=False,
    )
    (spec,) = [
        job.spec for job in make_plan(parameters, Path("results")).summaries if job.rule == "recommend"
    ]
    assert spec.methods[:3] == ["kaplan_meier", "cox", "additive"]
