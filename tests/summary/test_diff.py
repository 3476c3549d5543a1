import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from summary.runs import made_up, noisy, written

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import render
from robustsurv.benchmark.diff.sources import Snapshot, open_snapshot
from robustsurv.cli import main

GATE = "--fail-on-regression"


def between(old, new):
    return compare(Snapshot("old", old, whole=True), Snapshot("new", new, whole=True))


def shifted(amount, where="method == 'sawar' and metric == 'concordance'"):
    return lambda rows: noisy(rows, seed=1) + amount * rows.eval(where)


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository whose one commit holds the small result files, and not metrics.parquet."""
    monkeypatch.chdir(tmp_path)
    git("init")
    written(made_up(), "results")
    (tmp_path / ".gitignore").write_text("metrics.parquet\n")
    git("add", ".")
    git("commit", "-m", "Results")
    return tmp_path


def test_scores_of_an_incidence_do_not_pass_for_those_of_a_censored_cause():
    old, new = made_up(), made_up()
    notes = {"rows": 100, "patients": 100, "events": 40, "competing_events": 30}
    new.provenance["datasets"]["a"] = notes
    lost = between(old, new).lost
    assert {each.dataset for each in lost} == {"a"} and "causes compete" in lost[0].reason


def test_p_value_is_that_of_the_corrected_paired_test():
    shape = {"datasets": ["a"], "methods": ["sawar"], "eps": [0.0], "metrics": ["concordance"]}
    old, new = np.array([0.7, 0.6, 0.65, 0.72, 0.68]), np.array([0.66, 0.58, 0.6, 0.69, 0.63])
    (move,) = between(made_up(old, **shape), made_up(new, **shape)).headline
    statistic = stats.ttest_rel(new, old).statistic * np.sqrt((1 / 5) / (1 / 5 + 1 / 3))
    assert (move.p_holm, move.verdict) == (pytest.approx(2 * stats.t.cdf(statistic, 4)), "worse")


@pytest.mark.parametrize(
    ("metric", "amount", "verdict"),
    [
        ("concordance", -0.1, "worse"),
        ("concordance", 0.1, "better"),
        ("nll", 50, "worse"),
        ("nll", np.inf, "worse"),
    ],
)
def test_verdict_follows_the_metrics_direction(metric, amount, verdict):
    def values(rows):
        return noisy(rows, seed=1) + np.where(
            (rows["method"] == "sawar") & (rows["metric"] == metric), amount, 0
        )

    found = between(made_up(), made_up(values))
    assert {(m.method, m.metric, m.verdict) for m in found.headline if m.is_real} == {
        ("sawar", metric, verdict)
    }
    assert found.regressed == (verdict == "worse")
    assert max(map(len, render(found).splitlines())) <= 110


def test_a_steady_change_at_the_level_of_rounding_is_no_regression():
    found = between(made_up(), made_up(lambda rows: noisy(rows) - 1e-4))
    assert {move.verdict for move in found.headline} == {"negligible"}


def test_ranks_move_only_among_shared_methods():
    assert not between(made_up(), made_up(methods=["dsm", "baseline", "sawar", "cox"])).ranks
    first = between(made_up(shifted(0.1)), made_up(shifted(-0.1))).ranks[0]
    assert (first.method, first.old, first.new, first.verdict) == ("sawar", 1, 3, "worse")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"values": lambda rows: noisy(rows).mask(rows.eval("dataset == 'b' and seed == 4"))}, "it diverged"),
        ({"methods": ["baseline", "cox"]}, "sawar is no longer"),
        ({"datasets": ["a"]}, "b is no longer"),
        ({"eps": [0.0, 0.1]}, "fgsm 0.5 is no longer"),
    ],
)
def test_a_lost_headline_score_is_a_regression_and_a_gained_one_is_not(changes, reason):
    found = between(made_up(), made_up(**changes))
    assert found.regressed
    assert reason in " ".join(render(found).split())
    assert not between(made_up(**changes), made_up()).regressed


def test_only_shared_seeds_are_paired():
    found = between(made_up(), made_up(seeds=3))
    assert not (found.headline or found.regressed)
    assert "Only the first 3" in render(found)


def test_one_seed_on_one_dataset_is_never_called_a_pass_or_a_regression(tmp_path, capsys):
    old = written(made_up(seeds=1, datasets=["a"]), tmp_path / "old")
    new = written(made_up(shifted(-0.1), seeds=1, datasets=["a"]), tmp_path / "new")
    assert main(["diff", str(old), str(new), GATE]) == 2
    assert "cannot tell" in capsys.readouterr().out
    assert main(["diff", str(old), str(old), GATE]) == 0


def test_a_revision_is_compared_without_its_parquet(project, capsys):
    assert main(["diff", "HEAD", GATE]) == 0
    assert "None of 12 headline figures moved" in capsys.readouterr().out

    new = made_up(shifted(-0.1), training={"eps": 0.5, "epochs": 3})
    new.provenance["libraries"]["numpy"] = "2.1"
    new.provenance["code"]["robustsurv.models.cox"] = "2"
    written(new, "results")
    assert main(["diff", "HEAD"]) == 0
    assert main(["diff", "HEAD", ".", GATE, "--markdown"]) == 1
    text = " ".join(capsys.readouterr().out.split())
    for expected in ("| training.epochs | null | 3 |", "| numpy | 2.0 | 2.1 |", "Code changed: models.cox."):
        assert expected in text
    assert "metrics.parquet of HEAD is not at hand" in text


def test_a_parquet_left_by_another_run_is_not_used(project):
    written(made_up(shifted(-0.1), seeds=4), "results")
    git("checkout", "--", ".")
    snapshot = open_snapshot(None)
    assert (snapshot.whole, len(snapshot.results.seeds)) == (False, 5)


def test_parquet_comes_from_dvcs_cache_and_never_from_its_remote(project, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("site")))
    from dvc.repo import Repo

    (project / "dvc.yaml").write_text("stages: {benchmark: {cmd: 'true', outs: [results/metrics.parquet]}}")
    with Repo.init() as repository:
        repository.commit(force=True)
    remote = shutil.copytree(project / ".dvc/cache", tmp_path_factory.mktemp("remote") / "store")
    (project / ".dvc/config").write_text(f"[core]\nremote = lab\n['remote \"lab\"']\nurl = {remote}\n")
    git("add", ".")
    git("commit", "-m", "Track the scores")
    (project / "results/metrics.parquet").unlink()
    assert open_snapshot("HEAD").whole
    shutil.rmtree(project / ".dvc/cache")
    assert not open_snapshot("HEAD").whole


@pytest.mark.parametrize("revision", ["--output=made", "--all", "-h", "^HEAD", "HEAD..HEAD", "no such thing"])
def test_a_revision_is_never_an_option(project, revision, capsys):
    assert main(["diff", "--", revision]) == 2
    assert "neither a folder nor a revision" in capsys.readouterr().err
    assert not list(project.glob("made*"))


@pytest.mark.parametrize(
    ("content", "message"), [(json.dumps({"format_version": 99}), "Upgrade robustsurv"), ("{", "is damaged")]
)
def test_unreadable_results_are_refused(project, content, message, capsys):
    (project / "results/provenance.json").write_text(content)
    assert main(["diff", "HEAD"]) == 2
    assert message in capsys.readouterr().err


def test_tables_and_diff_start_without_the_slow_libraries():
    code = (
        "import sys, robustsurv.benchmark.stages.tables, robustsurv.benchmark.diff.render;"
        "sys.exit(bool({'scipy.stats', 'torch', 'sklearn', 'dvc'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
