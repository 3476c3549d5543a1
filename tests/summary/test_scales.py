"""Sums over rows are compared per row, and no interval leaves its metric's range."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report.examples import made_up_run
from scipy import stats
from summary.runs import made_up, noisy, written

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot, open_snapshot
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.scales import SCALES
from robustsurv.data.splits import Cohort, assign_parts
from robustsurv.outcomes import Outcomes
from robustsurv.registry import METRICS
from robustsurv.report import differences

CLEAN = Setting("clean", 0)


def with_rows(results, rows, recorded=None):
    """As a run of the first release describes its tables, or with the `recorded` scored rows too."""
    notes = {name: {"rows": n, "patients": n} for name, n in zip(results.datasets, rows, strict=True)}
    counts = {"scored_rows": recorded} if recorded else {}
    return replace(results, provenance=results.provenance | {"datasets": notes} | counts)


def between(old, new):
    return compare(Snapshot("old", old, whole=True), Snapshot("new", new, whole=True))


def test_every_metric_has_a_scale():
    assert set(SCALES) == set(METRICS)


@pytest.mark.parametrize("metric", ["nll", "d_calibration"])
def test_large_tables_weigh_no_more(metric, tmp_path):
    """sawar gains much on six small tables, and loses little on two large ones."""
    rows = np.array([100] * 6 + [50_000] * 2)
    gaps = np.array([-0.10, -0.11, -0.12, -0.13, -0.14, -0.15, 0.001, 0.002])
    per_row = np.stack([np.full(8, 1.5), 1.5 + gaps], axis=1)
    sums = per_row * rows[:, None] / 5
    shape = {"datasets": list("abcdefgh"), "methods": ["baseline", "sawar"], "seeds": 1, "eps": [0.0]}
    results = with_rows(made_up(sums, **shape, metrics=[metric]), rows.tolist())
    written(results, tmp_path)

    def table(name):
        return pd.read_csv(tmp_path / f"{name}.csv")

    assert table("tables/posthoc")["p_value"].item() == pytest.approx(stats.wilcoxon(gaps).pvalue, rel=1e-5)
    assert stats.wilcoxon(gaps).pvalue < 0.05 < stats.wilcoxon(np.diff(sums).ravel()).pvalue
    assert table("tables/change")["mean_difference"].item() == pytest.approx(gaps.mean(), rel=1e-5)
    means = json.loads((tmp_path / "metrics.json").read_text())[metric]["clean"]
    for found in (means.values(), table("plots/score")["score"], leaderboard(results, CLEAN, metric)["mean"]):
        assert sorted(found) == pytest.approx(sorted(per_row.mean(axis=0)), abs=1e-4)
    assert "per row" in (tmp_path / "summary.md").read_text()
    for stored in (table(f"tables/{metric}_fgsm")["0"], table("headline")["clean"]):
        assert stored.tolist() == pytest.approx(sums.ravel())


@pytest.mark.parametrize("rows", [146, 431, 1878, 5943])
def test_unrecorded_rows_are_those_that_the_split_gives(rows):
    outcomes = Outcomes(np.ones(rows), np.arange(rows) % 3 == 0)
    cohort = Cohort(pd.DataFrame({"x": range(rows)}), outcomes, np.ones(rows), np.arange(rows))
    sizes = np.bincount(assign_parts(cohort, (0.6, 0.2, 0.2), 0))
    for part, size in zip(("validation", "test"), sizes[1:], strict=True):
        assert with_rows(made_up(datasets=["a"], scoring={"rows": part}), [rows]).scored_rows[0, 0] == size


def test_recorded_rows_count_but_never_move_an_equal_sum():
    results = made_up(datasets=["a"], seeds=2)
    released, recorded = with_rows(results, [500]), with_rows(results, [500], {"a": {"0": 90, "1": 115}})
    assert recorded.scored_rows.tolist() == [[90, 115]]
    assert not between(released, recorded).headline


def test_scoring_more_rows_is_no_regression():
    doubled = made_up(lambda rows: noisy(rows) * np.where(rows["metric"] == "nll", 2, 1))
    found = between(with_rows(made_up(), [500] * 3), with_rows(doubled, [1000] * 3))
    assert not (found.regressed or found.inconclusive)


def test_a_replaced_dataset_is_named_and_the_rest_compared(tmp_path):
    written(with_rows(made_up(), [500] * 3), tmp_path)
    (tmp_path / "metrics.parquet").unlink()
    new = with_rows(made_up(datasets=["a", "d", "c"]), [500, 70, 500], {"d": {"0": 14}})
    text = " ".join(render(compare(open_snapshot(str(tmp_path)), Snapshot("new", new, whole=True))).split())
    for expected in ("None of 12 headline figures moved", "not compared: d.", "b is no longer in the run"):
        assert expected in text


ONE_CELL = {"datasets": ["a"], "methods": ["cox"], "seeds": 2, "eps": [0.0]}


@pytest.mark.parametrize(
    ("metric", "scores", "limits"),
    [("concordance", [0.5, 0.714], (0, 1)), ("ibs", [0.02, 0.05], (0, None)), ("nll", [40, 4e9], (0, None))],
)
def test_intervals_end_where_the_range_does(metric, scores, limits):
    results = made_up(scores, **ONE_CELL, metrics=[metric])
    _, high = stats.t.interval(0.95, 1, np.mean(scores), np.std(scores, ddof=1) * (1 / 2 + 1 / 3) ** 0.5)
    row = leaderboard(results, CLEAN, metric).iloc[0]
    assert (row["low"], row["high"]) == pytest.approx((limits[0], limits[1] or high))


def test_a_change_cannot_take_a_score_out_of_its_range():
    old, new = (made_up(s, **ONE_CELL, metrics=["concordance"]) for s in ([0.7, 0.7], [0.5, 0.714]))
    assert "-0.093  -0.700 to +0.300" in render(between(old, new))


def test_a_likelihood_changes_by_its_ratio_on_either_side_of_1():
    old, new = (made_up(s, **ONE_CELL, metrics=["nll"]) for s in ([0.8, 0.9], [1.2, 1.35]))
    assert re.search(r"\+50.0% +\+50.0% to \+50.0%", render(between(old, new)))


def test_the_report_tells_an_infinite_likelihood_from_a_finite_one():
    run = made_up_run(lambda rows: noisy(rows).mask(rows["method"] == "cox", np.inf), datasets=["a"])
    assert differences.rank_and_test(run, CLEAN, "nll").alike("cox") == []
