"""Summaries and diff of attacks and metrics that the registry does not know."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from summary.runs import made_up, noisy, written

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot, open_snapshot
from robustsurv.benchmark.parameters import check_result_names
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.results import Setting
from robustsurv.errors import InputError
from robustsurv.registry import ATTACKS, METRICS

METRIC, LABEL = "lab.net-gain_2", "# AUC <b> & 5% | $x_1$"
ONE_CELL = {"datasets": ["a"], "methods": ["mine"], "eps": [0.0]}


def own(values=None, higher=True, **changes):
    shape = {"metrics": [METRIC], "attacks": ["lab.Walk-1"], "methods": ["mine", "lab.v2", "cox"]}
    return made_up(values, {METRIC: (LABEL, higher)}, **shape | changes)


def between(old, new):
    return compare(Snapshot("old", old, whole=True), Snapshot("new", new, whole=True))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("attacks", [["lab.Walk-1"], ["lab.Walk-1", "strongest", "certified"]])
@pytest.mark.parametrize("size", [-1e-7, 1e9])
def test_the_files_hold_a_metric_of_any_size_and_its_label_as_text(attacks, size, tmp_path):
    results = own(lambda rows: size * noisy(rows), attacks=attacks)
    written(results, tmp_path)
    mean = results.scores.query("method == 'mine' and eps == 0")["value"].mean()
    figures = json.loads((tmp_path / "metrics.json").read_text())
    assert figures[METRIC]["clean"]["mine"] == pytest.approx(mean, rel=1e-5)
    assert "lab.Walk-1" in set(pd.read_csv(tmp_path / "ranks.csv")["attack"])
    assert "\n" + r"\# AUC \<b> & 5% \| \$x_1\$, mean over" in (tmp_path / "summary.md").read_text()
    latex = (tmp_path / "tables" / f"{METRIC}_{results.attacks[0]}.tex").read_text()
    assert r"\# AUC \textless{}b\textgreater{} \& 5\% \textbar{} \$x\_1\$ under" in latex
    (tmp_path / "metrics.parquet").unlink()
    assert "None of" in render(compare(open_snapshot(str(tmp_path)), Snapshot("new", results, whole=True)))


def test_no_range_is_assumed_for_an_interval():
    scores = [0.01, 0.09, 0.02]
    row = leaderboard(own(scores, **ONE_CELL, seeds=3), Setting("clean", 0), METRIC).iloc[0]
    expected = stats.t.interval(0.95, 2, np.mean(scores), np.std(scores, ddof=1) * (2 / 3) ** 0.5)
    assert (row["low"], row["high"]) == pytest.approx(expected)
    assert row["low"] < 0


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
@pytest.mark.parametrize("centre", [-3, -0.65, 0])
@pytest.mark.parametrize(("higher", "verdict"), [(True, "worse"), (False, "better")])
def test_diff_tests_plain_differences_whatever_their_size_and_sign(size, centre, higher, verdict):
    old, new = np.array([0.7, 0.6, 0.65, 0.72, 0.68]), np.array([0.66, 0.58, 0.6, 0.69, 0.63])
    found = between(*(own(size * (scores + centre), higher, **ONE_CELL) for scores in (old, new)))
    (move,) = found.headline
    statistic = stats.ttest_rel(new, old).statistic * np.sqrt((1 / 5) / (1 / 5 + 1 / 3))
    assert (move.p_holm, move.verdict) == (pytest.approx(2 * stats.t.cdf(statistic, 4)), verdict)
    assert move.old == pytest.approx(size * (old.mean() + centre))
    assert f" {size * (new - old).mean():+.3g} " in render(found)
    assert not found.collapses


def test_noise_around_zero_does_not_collapse():
    generator = np.random.default_rng(0)
    shape = {"datasets": [f"d{i}" for i in range(10)], "eps": [0.0, 0.5]}
    assert not between(*(own(lambda rows: generator.normal(size=len(rows)), **shape) for _ in "ab")).collapses


@pytest.mark.parametrize(("score", "collapsed"), [(-np.inf, True), (-90, True), (np.inf, False)])
def test_only_a_fall_is_a_collapse(score, collapsed):
    old = [-50, -51, -52, -49, -50]
    found = between(own(old, **ONE_CELL), own([*old[:4], score], **ONE_CELL))
    assert bool(found.collapses) == collapsed == render(found).split("\n\n")[1].startswith("Regression")


@pytest.mark.parametrize(
    ("attacks", "metrics", "message"),
    [
        (["clean"], ["ibs"], "without an attack"),
        (["fgsm"], ["missing_scores"], "metrics.json"),
        (["fgsm"], ["ranks"], "tables/ranks_fgsm.csv"),
        (["fgsm"], ["ibs", "IBS"], "tables/IBS_fgsm.csv"),
        (["b_c", "c"], ["a", "a_b"], "tables/a_b_c.csv"),
    ],
)
def test_names_that_would_overwrite_a_result_are_refused(attacks, metrics, message):
    check_result_names([*ATTACKS, "lab.Walk-1"], [*METRICS, METRIC])
    with pytest.raises(InputError, match=message):
        check_result_names(attacks, metrics)
