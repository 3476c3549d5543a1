"""``robustsurv plot``, across methods and across runs. tests/workflow has it on a real grid."""

import numpy as np
import pytest
from report.examples import falling, made_up_run

from robustsurv import open_run
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.results import Setting
from robustsurv.cli import main
from robustsurv.errors import InputError
from robustsurv.runs.swept import View, swept

WEIGHTS = {"sawar": 0.1, "light": 0.01, "heavy": 0.9, "deep": 0.9}


def stored(folder, values=falling, used=None, **changes):
    results = made_up_run(values, **changes)
    results.provenance["used"] = used or {}
    folder.mkdir()
    results.write(folder / "metrics.parquet")
    return open_run(folder)


def of_weights(folder, used=None):
    """Each method's concordance is its weight, less a tenth of eps."""
    own = {"light": {"robust_weight": 0.01}, "heavy": {"robust_weight": 0.9}}
    own["deep"] = own["heavy"] | {"hidden": [9, 9, 9]}
    per_method = {name: {"model": "exponential", "defence": "sawar", "options": o} for name, o in own.items()}

    def values(rows):
        return rows["method"].map(WEIGHTS).fillna(0.5) - rows["eps"] / 100

    return stored(folder, values, used, methods=[*WEIGHTS, "cox", "pgd"], per_method=per_method)


def trained_at(folder, eps, /, **changes):
    return stored(folder, lambda rows: falling(rows) + eps / 10, training={"eps": eps}, **changes)


def test_methods_share_a_line_if_they_differ_in_that_option_alone(tmp_path):
    run = of_weights(tmp_path / "run", {"sawar": {"robust_weight": 0.1}})
    found = swept([run], "robust_weight", View(attack="strongest", eps=0.3))
    assert [axes.get_title() for axes in found.figure().axes] == ["clean", "strongest, eps 0.3"]
    axes = found.figure().axes[1]
    line, apart = axes.lines
    np.testing.assert_allclose(line.get_xydata(), [(w, w - 0.003) for w in (0.01, 0.1, 0.9)])
    assert list(apart.get_xdata()) == [0.9] and axes.get_xscale() == "log"
    assert {point.line for point in found.points} == {"sawar, hidden=default", "sawar, hidden=[9, 9, 9]"}


def test_a_default_of_unknown_value_is_a_level(tmp_path):
    figure = swept([of_weights(tmp_path / "run")], "robust_weight", View(methods=list(WEIGHTS)[:3])).figure()
    assert [text.get_text() for text in figure.legends[0].texts] == ["sawar", "sawar at default"]
    assert figure.axes[0].lines[1].get_ydata() == pytest.approx([0.1, 0.1])


def test_runs_are_scored_alike_on_the_datasets_that_they_share(tmp_path):
    runs = [trained_at(tmp_path / "a", 0.5), trained_at(tmp_path / "b", 0.1, datasets=["c", "a"])]
    found = swept(runs, "training.eps", View())
    assert len(found.points) == 2 * 3 * 2 and "2 datasets" in found.caption
    points = {point[:3]: point[3:] for point in found.points}
    for run, eps in zip(runs, (0.5, 0.1), strict=True):
        board = leaderboard(run.results.only(["a", "c"]), Setting.average("certified", 0.5), "concordance")
        for method, *expected in board[["method", "mean", "low", "high"]].to_numpy():
            assert points["certified average, eps 0 to 0.5", method, eps] == pytest.approx(expected)


def test_runs_that_differ_in_more_get_lines_of_their_own(tmp_path):
    runs = [trained_at(tmp_path / "a", 0.5), trained_at(tmp_path / "b", 0.1, seeds=2)]
    found = swept(runs, "eps", View(methods=["cox"]))
    assert {point.line for point in found.points} == {"cox, seeds=5", "cox, seeds=2"}


@pytest.mark.parametrize(
    ("parameter", "view", "changes", "message"),
    [
        ("epochs", View(), {}, "These do: training.eps"),
        ("eps", View(metric="ibs"), {}, 'unknown metric "ibs"'),
        ("eps", View(eps=0.2), {}, "one of 0, 0.1, 0.3, 0.5"),
        ("eps", View(), {"eps": [0.0, 0.5]}, "averages do not compare"),
        ("eps", View(), {"datasets": ["z"]}, "share no dataset"),
    ],
)
def test_what_cannot_be_compared_is_refused(tmp_path, parameter, view, changes, message):
    runs = [trained_at(tmp_path / "a", 0.5), trained_at(tmp_path / "b", 0.1, **changes)]
    with pytest.raises(InputError, match=message):
        swept(runs, parameter, view)


def test_the_command_writes_the_plot_and_prints_its_numbers(tmp_path, monkeypatch, capsys):
    of_weights(tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    assert main(["plot", "robust_weight"]) == main(["plot", "hidden", "--out", "paper/hidden.png"]) == 0
    assert "clean sawar, hidden=default 0.9 0.900 0.900 0.900" in " ".join(capsys.readouterr().out.split())
    assert (tmp_path / "robust_weight.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "paper/hidden.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "hidden", "--out", "params.yaml"]) == 2 and not (tmp_path / "params.yaml").exists()
