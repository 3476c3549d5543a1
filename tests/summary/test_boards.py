"""The board of faulty records, and the medians, wins and gaps beside the means of both boards."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from summary.runs import made_up, noisy, written

from robustsurv.benchmark.summary.board_tables import main_table
from robustsurv.benchmark.summary.results import Results
from robustsurv.benchmark.summary.standings import both_boards, fault_standings, standings

RUN = {
    "datasets": ["zinc", "stagec", "a", "b"],
    "methods": ["steady", "lucky", "kaplan_meier"],
    "faults": ["normal_noise", "site_bias"],
    "metrics": ["concordance"],
    "seeds": 3,
}


def scores(rows):
    """`lucky` leads by its one good dataset, and loses on the others. Only a site's bias hurts."""
    lucky = rows["dataset"].map({"zinc": 0.9, "stagec": 0.58, "a": 0.58, "b": 0.58})
    score = lucky.where(rows["method"] == "lucky", 0.6) - 0.04 * rows["eps"] * (rows["attack"] == "site_bias")
    score = score.mask(rows["metric"] == "changed_side", 0.2 * (rows["attack"] == "site_bias"))
    return score.mask(rows["method"] == "kaplan_meier", 0.5 * (rows["metric"] == "concordance"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run = made_up(scores, **RUN, fault_multiples=[1, 2])
    borrowed = {"methods": ["lucky", "kaplan_meier"], "source": "a folder", "replaced": {}, "remarks": []}
    return written(
        Results(run.scores, run.provenance | {"borrowed": borrowed}), tmp_path_factory.mktemp("boards")
    )


def text_of(file):
    return " ".join(file.read_text().split())


def test_the_csv_has_each_fault_and_size_once_with_medians_wins_and_gaps(folder):
    rows = pd.read_csv(folder / "tables/leaderboard.csv").set_index(["attack", "eps", "metric", "method"])
    assert rows.index.is_unique
    lucky, steady = (rows.loc["all faults", 1, "concordance", name] for name in ("lucky", "steady"))
    assert lucky[["mean", "median", "best_on"]].tolist() == pytest.approx([0.65, 0.57, 1])
    assert steady[["leader", "wins", "ties", "losses", "best_on"]].tolist() == ["lucky", 3, 0, 1, 3]
    interval = stats.ttest_1samp([-0.3, 0.02, 0.02, 0.02], 0).confidence_interval()
    gaps = steady[["mean_gap", "median_gap", "gap_low", "gap_high"]].tolist()
    assert gaps == pytest.approx([-0.06, 0.02, *interval], rel=1e-5)
    assert rows.loc[("site_bias", 1, "concordance", "steady"), "mean"] == pytest.approx(0.56)
    assert rows.loc[("all faults", 2, "changed_side", "steady"), "mean"] == pytest.approx(0.1)
    assert rows.query("metric == 'changed_side'")[["rank", "wins", "best_on"]].isna().all(axis=None)
    assert set(rows.query("measured_here").index.get_level_values("method")) == {"steady"}


@pytest.mark.parametrize("name", ["summary.md", "tables/leaderboard.md"])
def test_the_share_who_change_side_stands_beside_the_score(folder, name):
    row = "| steady (here) | 0.590 (0.590 to 0.590) | 0.590 | 3-0-1 | -0.0600 | 0.600 | 10.0% |"
    assert row in text_of(folder / name).partition("## Faulty records")[2]


def test_the_other_files_have_the_second_board_and_say_who_was_measured_here(folder):
    assert "| steady (here) | 0.590 | 0.580 |" in text_of(folder / "tables/leaderboard.md")  # by size
    latex = text_of(folder / "tables/leaderboard.tex")
    assert "steady (here)" in latex and r"10.0\% & $0.590$ & 3-0-1 & $-0.0600$" in latex
    held_out = pd.read_csv(folder / "tables/held_out.csv").query("attack == 'all faults' and eps == 1")
    leaders = held_out.query("metric == 'concordance'").groupby("group")["leader"].first()
    assert leaders.to_dict() == {"development": "lucky", "held out": "steady"}
    assert "scores are from a folder" in text_of(folder / "tables/held_out.md")
    for name, attacks in (("posthoc", {"all faults"}), ("friedman", {"all faults", *RUN["faults"]})):
        tests = pd.read_csv(folder / f"tables/{name}.csv")
        assert attacks <= set(tests["attack"]) and set(tests["metric"]) == {"concordance"}


def test_ignoring_the_inputs_wins_no_board():
    run = made_up(scores, **RUN | {"metrics": ["concordance", "changed_side"]})
    assert [board.leader for board in both_boards(run, "changed_side")] == [None]
    assert fault_standings(run, "concordance").methods[-1] == "kaplan_meier"


def test_on_one_dataset_the_seeds_are_paired_with_nadeau_and_bengios_variance():
    board = standings(made_up(noisy, datasets=["a"], methods=["one", "two"]), "concordance")
    ((method, found),) = board.against_leader.items()
    gaps = np.subtract(*(board.block.values[0, board.block.methods.index(m)] for m in (method, board.leader)))
    interval = stats.t.interval(0.95, 4, gaps.mean(), gaps.std(ddof=1) * (1 / 5 + 1 / 3) ** 0.5)
    assert (found.wins, found.low, found.high) == pytest.approx(((gaps > 0).sum(), *interval))
    assert "counts the seeds" in main_table(board).caption


def test_two_seeds_show_no_interval():
    table = main_table(standings(made_up(seeds=2), "concordance"))
    assert "need three seeds" in table.caption and " to " not in "".join(map("".join, table.cells()))
