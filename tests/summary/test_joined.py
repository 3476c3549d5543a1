"""One run's scores set among another's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from summary.runs import noisy, written
from summary.with_faults import SIZES, with_faults

from robustsurv.benchmark.against.shipped import packed, read_published
from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import open_snapshot
from robustsurv.benchmark.summary.joined import join
from robustsurv.benchmark.summary.results import ALL_FAULTS, Results, Setting
from robustsurv.benchmark.summary.significance import compare as paired
from robustsurv.errors import InputError
from robustsurv.runs.opening import open_run

MEAN, AVERAGE = Setting(ALL_FAULTS, 1), Setting.average("certified", 0.5)
THEIRS = with_faults(per_method={"sawar": {"options": {"epochs": 3}}, "cox": {"options": {"alpha": 1}}})


def scores(rows):
    """`mine` is cox, but 0.1 better under attack and 0.1 worse under faults. `twin` is cox."""
    shift = np.where(rows["attack"].isin(SIZES), -0.1, 0.1) * (rows["method"] == "mine")
    return noisy(rows.assign(method="cox")) + shift


def among(own, other):
    borrowed = {"source": "elsewhere", "remarks": []}
    return join(own, replace(other, provenance={**other.provenance, "borrowed": borrowed}))


def test_an_ordinary_run_borrows_nothing():
    assert (THEIRS.borrowed_methods, THEIRS.borrowed_from) == ([], None)


def test_a_smaller_run_takes_only_its_own_cells_and_loses_none():
    narrow = {"datasets": ["c", "a"], "seeds": 2, "metrics": ["nll"], "attacks": ["certified"]}
    joined = among(with_faults(methods=["mine"], **narrow), THEIRS)
    whole = with_faults(methods=[*THEIRS.methods, "mine"], **narrow)
    assert (joined.methods, joined.borrowed_methods) == (whole.methods, THEIRS.methods)
    assert len(joined.scores) == len(whole.scores)
    for setting in (MEAN, AVERAGE):
        np.testing.assert_allclose(joined.values(setting, "nll"), whole.values(setting, "nll"), rtol=1e-5)


def test_a_method_of_both_runs_has_the_scores_and_options_from_here(tmp_path):
    joined = among(with_faults(lambda rows: noisy(rows) + 0.05, methods=["cox"]), THEIRS)
    assert joined.borrowed_methods == ["baseline", "sawar"]
    assert list(joined.parameters["per_method"]) == ["sawar"]
    assert len(joined.scores) == len(THEIRS.scores)
    assert joined.provenance["borrowed"]["replaced"]["cox"]["concordance"] == 0.05


@pytest.fixture(scope="module", params=["published", "headline"])
def joined(request, tmp_path_factory):
    """Against each of the sources that round their scores."""
    folder = tmp_path_factory.mktemp("joined")
    if request.param == "published":
        (folder / "scores").write_bytes(packed(THEIRS))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("robustsurv.benchmark.against.shipped.scores_file", lambda _: folder / "scores")
            other = read_published(None)
    else:
        (written(THEIRS, folder / "theirs") / "metrics.parquet").unlink()
        other = open_snapshot(str(folder / "theirs")).results
    return written(among(with_faults(scores, methods=["mine", "twin"]), other), folder / "results")


def test_rounding_gives_no_wins(joined):
    results = Results.read(joined / "metrics.parquet")
    for setting in (MEAN, AVERAGE):
        assert paired(results, setting, "concordance", "twin", "cox")[:3] == (0, 3, 0)


def test_the_table_sets_each_measured_method_against_every_other_on_both_boards(joined):
    table = pd.read_csv(joined / "tables/joined.csv").query("metric == 'concordance' and method == 'mine'")
    assert set(table.query("other_measured_here")["other"]) == {"twin"}
    assert table.groupby("attack").size().to_dict() == {ALL_FAULTS: 4, "certified average": 4, "clean": 4}
    rows = table.query("other == 'cox'").set_index("attack")[
        ["place", "wins", "losses", "mean_gap", "p_value"]
    ]
    assert rows.loc["certified average"].tolist() == pytest.approx([1, 3, 0, 0.1, 0.25], abs=1e-5)
    assert rows.loc[ALL_FAULTS].tolist() == pytest.approx([5, 0, 3, -0.1, 0.25], abs=1e-5)
    summary = (joined / "summary.md").read_text()
    assert "twin (here)" in summary and "1 of 5" in summary and "5 of 5" in summary


def test_with_one_dataset_the_seeds_are_paired(tmp_path):
    written(among(with_faults(scores, methods=["mine"], datasets=["b"]), THEIRS), tmp_path)
    table = pd.read_csv(tmp_path / "tables/joined.csv").query("metric == 'concordance' and attack == 'clean'")
    assert (table["wins"] == 5).all() and (table["p_value"] < 0.01).all()


def test_a_joined_run_opens_and_compares(joined):
    with pytest.raises(InputError, match=r"cox was not trained here\. Its scores are from elsewhere"):
        open_run(joined).trained("a", "cox")
    found = compare(open_snapshot(str(joined)), open_snapshot(str(joined)))
    assert found.averages == [] and not found.regressed
    assert "took the scores of baseline, sawar and cox from elsewhere" in " ".join(render(found).split())
