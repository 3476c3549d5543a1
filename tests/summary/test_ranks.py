from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from summary.runs import made_up, noisy

from robustsurv.benchmark.paths import PUBLISHED
from robustsurv.benchmark.summary.layouts import change_table
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.ranks import complete_block, mean_ranks, rank_rows
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.significance import critical_difference, friedman, holm, posthoc, wilcoxon

CELL = Setting("fgsm", 0.5), "ibs"


def one_cell(values):
    """From an array of shape (datasets, methods, seeds)."""
    datasets, methods, seeds = np.shape(values)
    return made_up(
        values,
        datasets=[f"d{i}" for i in range(datasets)],
        methods=["baseline", "sawar", *(f"m{i}" for i in range(2, methods))][:methods],
        seeds=seeds,
        eps=[0.5],
        metrics=["ibs"],
    )


def test_ranks_agree_with_scipy():
    values = np.random.default_rng(0).choice([0, 1, 2, 3, np.inf], (200, 6))
    assert (rank_rows(values) == stats.rankdata(values, axis=1)).all()


def test_rounding_does_not_break_a_tie():
    assert rank_rows(np.array([0.1 + 0.2, 0.3, 0.3 + 1e-8])).tolist() == [1.5, 1.5, 3]


def test_seeds_are_averaged_before_ranking():
    # The baseline wins two seeds of three, and loses the mean.
    block = complete_block(one_cell([[[0.1, 0.1, 0.9], [0.2, 0.2, 0.2]]]), *CELL)
    assert block.mean_ranks == {"baseline": 2, "sawar": 1}


def test_infinity_is_the_worst_score_and_not_a_gap():
    block = complete_block(one_cell([[[np.inf, 1], [2, 2], [np.inf, np.inf]]]), *CELL)
    assert (block.mean_ranks, block.note) == ({"baseline": 2.5, "sawar": 1, "m2": 2.5}, "")


def test_direction_follows_the_metric():
    results = made_up(lambda rows: rows["method"] == "sawar", metrics=["concordance", "ibs", "tied_pairs"])
    ranks = mean_ranks(results).query("method == 'sawar'").groupby("metric")["rank"].mean()
    assert ranks.to_dict() == {"concordance": 1, "ibs": 3}


def test_what_is_left_out_is_named():
    def gaps(rows):
        unable = (rows["method"] == "cox") & (rows["eps"] > 0)
        return noisy(rows).mask(unable | rows.eval("dataset == 'b' and method == 'sawar' and seed == 3"))

    ranks = mean_ranks(made_up(gaps)).query("eps == 0.5 and metric == 'nll'")
    alone = mean_ranks(made_up(datasets=["a", "c"], methods=["baseline", "sawar"]))
    assert ranks["rank"].tolist()[:2] == alone.query("eps == 0.5 and metric == 'nll'")["rank"].tolist()
    assert np.isnan(ranks["rank"].iloc[2])
    assert set(ranks["datasets"]) == {2}
    assert set(ranks["note"]) == {"Left out cox (it diverged). Left out b (no score for sawar: it diverged)."}


def test_the_papers_scores_give_the_papers_concordance_ranks():
    paper = pd.read_csv(PUBLISHED / "sawar_metrics.csv").query("metric == 'concordance'")
    keys = ["dataset", "method", "eps"]
    results = made_up(
        lambda rows: rows.merge(paper, on=keys, how="left")["value"],
        datasets=list(paper["dataset"].unique()),
        methods=list(paper["method"].unique()),
        eps=sorted(set(paper["eps"])),
        attacks=["max_hazard"],
        metrics=["concordance"],
        seeds=1,
    )
    both = mean_ranks(results).merge(
        pd.read_csv(PUBLISHED / "sawar_ranks.csv"), on=["attack", "eps", "metric", "method"]
    )
    assert len(both) == 60
    by_pandas = paper.groupby(["eps", "dataset"])["value"].rank(ascending=False)
    expected = by_pandas.groupby([paper["eps"], paper["method"]]).mean()
    assert both.set_index(["eps", "method"])["rank_x"].to_dict() == pytest.approx(expected.to_dict())
    # The paper prints three decimals, which makes ties that its own ranking did not have.
    assert both["rank_x"].tolist() == pytest.approx(both["rank_y"].tolist(), abs=0.16)


def test_change_is_the_mean_of_each_datasets_percentage():
    row = change_table(one_cell([[[0.2], [0.1]], [[0.4], [0.5]]])).frame.iloc[0]
    assert (row["percent"], row["mean_difference"]) == pytest.approx(((-50 + 25) / 2, 0))


def test_interval_is_nadeau_and_bengios():
    values = np.array([0.2, 0.25, 0.22, 0.3, 0.21])
    row = leaderboard(one_cell([[values]]), *CELL).iloc[0]
    error = np.sqrt((1 / 5 + 0.2 / 0.6) * values.var(ddof=1))
    assert (row["low"], row["high"]) == pytest.approx(stats.t.interval(0.95, 4, values.mean(), error))


def test_friedman_agrees_with_scipy_under_ties():
    values = np.random.default_rng(1).integers(0, 4, (12, 5, 1))
    row = friedman([complete_block(one_cell(values), *CELL)]).iloc[0]
    assert (row["statistic"], row["p_value"]) == pytest.approx(
        tuple(stats.friedmanchisquare(*values[..., 0].T))
    )


def test_friedman_by_hand():
    # Rank sums of 4, 8 and 12 over four datasets: 12 / 48 * (16 + 64 + 144) - 48.
    row = friedman([complete_block(one_cell([[[1], [2], [3]]] * 4), *CELL)]).iloc[0]
    assert (row["statistic"], row["p_value"]) == pytest.approx((8, np.exp(-4)))


@pytest.mark.parametrize(("methods", "rounds"), [(3, 1), (7, 3), (11, 1), (13, 2)])
def test_friedman_finds_nothing_where_each_method_takes_each_rank_equally_often(methods, rounds):
    square = (np.arange(methods * rounds)[:, None] + np.arange(methods)) % methods
    row = friedman([complete_block(one_cell(square[..., None]), *CELL)]).iloc[0]
    assert (row["statistic"], row["p_value"]) == (0, 1)


@pytest.mark.parametrize(("methods", "quantile"), [(2, 1.960), (5, 2.728), (10, 3.164)])
def test_critical_difference_agrees_with_the_tabulated_values(methods, quantile):
    expected = quantile * np.sqrt(methods * (methods + 1) / 60)
    assert critical_difference(methods, 10) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("values", "reason"),
    [(np.ones((2, 3, 1)), "3 datasets"), (np.ones((5, 2, 1)), "3 methods"), (np.ones((5, 3, 1)), "tie")],
)
def test_friedman_says_why_it_is_undefined(values, reason):
    row = friedman([complete_block(one_cell(values), *CELL)]).iloc[0]
    assert np.isnan(row["p_value"])
    assert reason in row["note"]


@pytest.mark.parametrize("methods", [2, 5, 30])
def test_critical_difference_agrees_with_the_studentized_range(methods):
    quantile = stats.studentized_range.ppf(0.95, methods, np.inf) / np.sqrt(2)
    assert critical_difference(methods, 10) == pytest.approx(quantile * np.sqrt(methods * (methods + 1) / 60))


@pytest.mark.parametrize("count", [3, 10, 50])
def test_wilcoxon_agrees_with_scipy(count):
    gaps = np.random.default_rng(count).normal(0.4, 1, count)
    assert wilcoxon(gaps) == pytest.approx(stats.wilcoxon(gaps, method="exact").pvalue)


def test_wilcoxon_is_exact_under_ties_and_zeros():
    gaps = np.array([1, 1, -1, 2, 2, 3, -3, 4, 5.0])
    ranks = stats.rankdata(np.abs(gaps))
    sums = np.abs(np.array(list(product([-1, 1], repeat=9))) @ ranks)
    assert wilcoxon(np.append(gaps, 0)) == pytest.approx((sums >= abs(np.sign(gaps) @ ranks)).mean())
    assert wilcoxon(np.zeros(4)) == 1


def test_holm():
    assert holm([0.01, 0.04, np.nan, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, np.nan, 0.06, 0.02], nan_ok=True
    )


def test_posthoc_says_when_holm_cannot_reach_the_level():
    values = np.broadcast_to(np.arange(8.0)[:, None], (10, 8, 1))
    first = posthoc([complete_block(one_cell(values), *CELL)]).iloc[0]
    assert (first["method"], first["other"], first["wins"]) == ("baseline", "sawar", 10)
    assert (first["p_holm"], first["p_holm_baseline"]) == pytest.approx((28 / 512, 7 / 512))
    assert "0.055" in first["note"]
