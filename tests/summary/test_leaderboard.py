"""The average over eps, the order that it gives, and what diff makes of it and of another threat."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from summary.runs import made_up, noisy, written

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot, open_snapshot
from robustsurv.benchmark.summary.headline import headline_settings
from robustsurv.benchmark.summary.overview import overview
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.standings import standings
from robustsurv.cli import main
from robustsurv.errors import InputError

AVERAGE = Setting("certified average", 0.5)
THREAT = made_up().parameters["threat"]
RUN = {
    "methods": ["kaplan_meier", "accurate", "balanced"],
    "attacks": ["random", "strongest", "certified"],
    "metrics": ["concordance"],
}


def crossing(rows):
    """`accurate` is best clean, kaplan_meier at eps 0.5, and `balanced` on average."""
    start = rows["method"].map({"kaplan_meier": 0.5, "balanced": 0.66}).fillna(0.7)
    slope = rows["method"].map({"kaplan_meier": 0, "balanced": 0.4, "accurate": 1}).fillna(0.1)
    force = rows["attack"].map({"certified": 1, "random": 0.02, "max_hazard": 0}).fillna(0.9)
    return start - slope * force * rows["eps"]


def text_of(results):
    return " ".join(overview(results).split())


def between(old, new):
    return compare(Snapshot("old", old, whole=True), Snapshot("new", new, whole=True))


@pytest.mark.parametrize(
    ("grid", "trained", "span", "said"),
    [
        ([0, 0.05, 0.1, 0.5, 1], 0.5, (0, 0.5), "averaged over eps from 0 to 0.5."),
        ([0, 0.1, 0.4, 1], 0.5, (0, 0.5), "eps 0.5 is interpolated between 0.4 and 1."),
        ([0, 2], 0.5, (0, 0.5), "interpolated between 0 and 2."),
        ([0, 0.1, 0.3], 0.5, (0, 0.3), "ends at 0.3, short of the training eps, 0.5."),
        ([0.1, 0.2, 0.5], 0.5, (0.1, 0.5), "lacks 0, so the average starts at 0.1."),
        ([0, 0.2, 0.5], 0, (0, 0.2), "The training eps is 0"),
    ],
)
def test_the_average_and_its_interval_are_those_of_each_seeds_integral(grid, trained, span, said):
    results = made_up(**RUN, datasets=["a"], eps=grid, training={"eps": trained})
    curves = results.scores.query("method == 'balanced' and attack == 'certified'").groupby("seed")["value"]
    areas = [
        integrate.quad(np.interp, *span, args=(grid, curve.to_numpy()), points=grid)[0] / (span[1] - span[0])
        for _, curve in curves
    ]
    board = standings(results, "concordance")
    row = board.cells[board.leading]["balanced"]
    interval = stats.t.interval(0.95, 4, np.mean(areas), np.std(areas, ddof=1) * (1 / 5 + 1 / 3) ** 0.5)
    assert (row["mean"], row["low"], row["high"]) == pytest.approx((np.mean(areas), *interval))
    assert said in text_of(results)


def test_the_clean_score_has_no_share_where_categories_change_at_once():
    changed = {"b": {"threat": {"category_changes": 1}}}
    results = made_up(
        lambda rows: 0.7 * (rows["eps"] == 0), **RUN, datasets=["a", "b"], eps=[0, 0.5], per_dataset=changed
    )
    assert results.values(AVERAGE, "concordance").mean(axis=(1, 2)) == pytest.approx([0.35, 0])


@pytest.mark.parametrize("grid", [[0.5], [0.5, 1]])
def test_a_grid_without_a_range_says_so(grid):
    results = made_up(crossing, **RUN, eps=grid)
    assert "Sorted by the certified score at eps 0.5." in text_of(results)
    assert "no range below the training eps" in text_of(results)
    with pytest.raises(InputError, match=r"no average ends at 0\.5"):
        results.values(AVERAGE, "concordance")


def test_neither_ignoring_the_inputs_nor_ignoring_the_threat_wins(tmp_path):
    written(made_up(crossing, **RUN), tmp_path)
    means = {"balanced": 0.56, "kaplan_meier": 0.5, "accurate": 0.45}
    assert json.loads((tmp_path / "metrics.json").read_text())["concordance"]["certified@0-0.5"] == means
    table = pd.read_csv(tmp_path / "tables/leaderboard.csv").query("attack == 'certified average'")
    assert list(zip(table["method"], table["mean"], strict=True)) == list(means.items())
    for name in ("summary.md", "tables/leaderboard.md"):
        text = " ".join((tmp_path / name).read_text().split())
        assert (
            "| balanced | 0.560 (0.560 to 0.560) | 0.560 | | | 0.660 | 0.620 | 0.460 | | kaplan_meier" in text
        )
        assert "| accurate | 0.450 (0.450 to 0.450) | 0.450 | 0-0-3 | -0.1100 | 0.700 |" in text
    assert "| strongest 0.1 | strongest 0.5 | random 0.1 | random 0.5 |" in text
    assert "| accurate | 0.610 | 0.250 | 0.698 | 0.690 |" in text


def test_methods_without_certificates_come_last_with_the_reason():
    def values(rows):
        lacking = rows.eval("method in ['accurate', 'mine'] and attack == 'certified' and eps > 0")
        return crossing(rows).mask(lacking)

    results = made_up(values, **RUN | {"methods": [*RUN["methods"], "mine"]})
    assert standings(results, "concordance").methods == ["balanced", "kaplan_meier", "mine", "accurate"]
    assert "with no certified average, in order of strongest 0.5: mine and accurate." in text_of(results)
    assert "accurate, mine (it diverged)" in text_of(results)


def test_an_infinite_score_counts_only_inside_the_range():
    def values(rows):
        return noisy(rows).mask(rows["eps"] == rows["method"].map({"baseline": 0.3, "sawar": 1}), np.inf)

    board = standings(made_up(values, attacks=["certified"], eps=[0, 0.3, 0.5, 1]), "nll")
    assert board.methods[-1] == "baseline" and np.isfinite(board.mean(AVERAGE, "sawar"))


@pytest.mark.parametrize(
    ("attacks", "order"),
    [
        (
            ["random", "max_hazard", "fgsm"],
            "score under the fgsm attack averaged over eps from 0 to 0.5, since no",
        ),
        (["random", "strongest", "certified"], "score under the strongest attack averaged"),
        (["random"], "clean score."),
    ],
)
def test_a_run_without_certificates_names_its_order_and_never_leads_with_random(attacks, order, tmp_path):
    def values(rows):
        return crossing(rows).mask(rows.eval("attack == 'certified' and eps > 0"))

    results = made_up(values, **RUN | {"attacks": attacks})
    assert f"Sorted by the {order}" in text_of(results)
    assert "random" not in {setting.attack for setting in headline_settings(results)}
    assert "random" not in (written(results, tmp_path) / "metrics.json").read_text()


def test_diff_takes_the_average_from_headline_csv_and_does_without_it(tmp_path):
    old = made_up(**RUN)
    new = made_up(lambda rows: noisy(rows) - 0.1 * rows.eval("eps == 0.3 and method == 'balanced'"), **RUN)
    (written(old, tmp_path) / "metrics.parquet").unlink()
    found = compare(open_snapshot(str(tmp_path)), Snapshot("new", new, whole=True))
    (move,) = found.averages
    assert (move.method, move.change.mean) == ("balanced", pytest.approx(-0.04, abs=1e-5))
    assert "The leaderboard's average over eps" in render(found) and not found.regressed

    # As the first release wrote it.
    path = tmp_path / "headline.csv"
    pd.read_csv(path).drop(columns="certified average").to_csv(path, index=False)
    found = compare(open_snapshot(str(tmp_path)), Snapshot("new", old, whole=True))
    assert found.figures == 9 and not (found.regressed or found.inconclusive or found.headline)
    assert "average is not compared, since the headline.csv" in " ".join(render(found).split())
    assert between(old, made_up(**RUN, eps=[0, 0.5])).averages is None


@pytest.mark.parametrize(
    ("shift", "where", "status"), [(0.3, "eps > 0", 2), (-0.3, "eps > 0", 2), (-0.3, "eps == 0", 1)]
)
def test_under_another_threat_only_clean_scores_are_judged(shift, where, status, tmp_path, capsys):
    old = written(made_up(**RUN, threat=THREAT | {"category_changes": None}), tmp_path / "old")
    new = written(made_up(lambda rows: noisy(rows) + shift * rows.eval(where), **RUN), tmp_path / "new")
    assert main(["diff", str(old), str(new), "--fail-on-regression"]) == status
    text = " ".join(capsys.readouterr().out.split())
    assert text.index("The threat differs") < text.index("What changed")
    assert text.index("the SAWAR paper's ball") < text.index("categories stay as recorded")
    assert "and 0 better" in text


def test_a_threat_differs_by_its_meaning_on_the_shared_datasets():
    stated = THREAT | {"tolerance": {"age": 1}}
    assert not between(
        made_up(threat=stated), made_up(threat=stated | {"category_changes": None})
    ).other_threat
    for dataset, keys in (("a", ["fixed"]), ("unused", [])):
        own = made_up(per_dataset={dataset: {"threat": {"fixed": ["age"]}}})
        assert between(made_up(), own).other_threat == keys
