"""The board of faults in git's files, in metrics.json and in `diff`."""

import json

import numpy as np
import pytest
from summary.runs import made_up, noisy, written
from summary.with_faults import SIZES, with_faults

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot, open_snapshot
from robustsurv.benchmark.summary.results import ALL_FAULTS, Setting
from robustsurv.errors import InputError

MEAN, AVERAGE = Setting(ALL_FAULTS, 1), Setting.average("certified", 0.5)
RUN = with_faults(
    lambda rows: noisy(rows).mask((rows["method"] == "cox") & (rows["attack"] == "fgsm") & (rows["eps"] > 0)),
    fault_multiples=[1, 2],
)


@pytest.fixture(scope="module")
def in_git(tmp_path_factory):
    folder = written(RUN, tmp_path_factory.mktemp("run"))
    (folder / "metrics.parquet").unlink()
    return folder


def diff(old, new):
    return compare(Snapshot("old", old, whole=True), Snapshot("new", new, whole=True))


def test_gits_files_hold_both_boards_and_the_reasons(in_git):
    short = open_snapshot(str(in_git)).results
    assert (short.eps, short.listed_eps, short.fault_multiples) == ([0, 0.1, 0.5], RUN.eps, [1])
    for setting, metric in [(MEAN, "changed_side"), (MEAN, "nll"), (AVERAGE, "concordance")]:
        np.testing.assert_allclose(short.values(setting, metric), RUN.values(setting, metric), rtol=1e-5)
        np.testing.assert_allclose(
            short.only(["b"]).values(setting, metric)[0], RUN.values(setting, metric)[1], rtol=1e-5
        )
    assert (short.notes(Setting("fgsm", 0.5), "nll") == RUN.notes(Setting("fgsm", 0.5), "nll")).all()


def test_an_average_that_git_lacks_is_not_made_from_fewer_eps(in_git):
    with pytest.raises(InputError, match=r"needs the run's metrics\.parquet"):
        open_snapshot(str(in_git)).results.values(Setting.average("fgsm", 0.5), "nll")


def test_metrics_json_has_the_mean_over_faults(in_git):
    figure = json.loads((in_git / "metrics.json").read_text())["concordance"]["all_faults"]["cox"]
    rows = RUN.scores.query("method == 'cox' and metric == 'concordance'")
    assert figure == pytest.approx(rows[rows["attack"].map(SIZES) == rows["eps"]]["value"].mean(), abs=1e-4)


def test_a_fall_under_one_fault_is_a_regression_from_gits_files_too(in_git):
    hit = "method == 'sawar' and attack == 'missing_values' and metric == 'concordance'"
    new = with_faults(lambda rows: noisy(rows) - 0.06 * rows.eval(hit))
    found = compare(open_snapshot(str(in_git)), Snapshot("new", new, whole=True))
    assert found.regressed
    assert [(m.method, m.setting, m.verdict) for m in found.headline] == [("sawar", MEAN, "worse")]
    assert [m.setting for m in found.others] == [Setting("missing_values", 0.2)]
    assert not compare(open_snapshot(str(in_git)), Snapshot("new", RUN, whole=True)).headline


def test_means_over_other_faults_are_not_compared():
    found = diff(with_faults(), with_faults(sizes=SIZES | {"normal_noise": 1.0}))
    assert not (found.headline or found.others or found.regressed)
    assert "the mean over faults is not compared" in " ".join(render(found).split())


def test_losing_the_board_is_a_regression_and_gaining_it_is_not():
    plain = made_up(attacks=["fgsm", "certified"])
    assert {lost.reason for lost in diff(with_faults(), plain).lost} == {"the new run has no faults"}
    assert not diff(plain, with_faults()).regressed
