"""A run deletes what runs wrote, and never a user's own file."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from full_disk import files_up_to

from robustsurv.benchmark.engine import prune
from robustsurv.benchmark.engine.publishing import (
    Copy,
    publish_together,
    summary_places,
    withdraw,
    withdraw_page_files,
)
from robustsurv.checksums import file_checksum
from robustsurv.pages.own_files import listing

FIGURES = Path("results/figures")
PLACES = summary_places("report", Path("results"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text="text"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in Path(folder).rglob("*") if p.is_file()}


def set_aside():
    return sorted(Path("results/set-aside").glob("*"), key=lambda refuge: str(contents(refuge)))


def publish_figure(name="figures/zinc/ours.svg"):
    write(Path("source", name), "ours")
    publish_together([Copy(Path("source"), [name], Path("results"), PLACES)])


def test_a_users_files_are_set_aside_and_never_overwritten():
    for draft in ("first", "second"):
        publish_figure()
        write(FIGURES / "zinc/.mine", draft)
        withdraw(PLACES)
        assert not FIGURES.exists()
    assert list(map(contents, set_aside())) == [
        {"results/figures/zinc/.mine": d} for d in ("first", "second")
    ]


def publish_assessment(*names):
    for name in names:
        write(Path("source", name), "ours")
    write("source/findings.json", json.dumps(listing(dict.fromkeys(names, b"ours"))))
    places = summary_places("recommend", Path("results"))
    publish_together([Copy(Path("source"), [*names, "findings.json"], Path("results"), places)])


def test_an_assessments_stale_files_go_but_a_users_equation_and_edited_figure_are_kept():
    figure, table = "cohort-files/figures/calibration.svg", "cohort-files/tables/scores.csv"
    publish_assessment("equation.yaml", figure, table)
    publish_assessment(figure)
    assert contents("results").keys() == {"findings.json", figure}
    write("results/equation.yaml", "mine")
    publish_assessment(figure)
    assert Path("results/equation.yaml").read_text() == "mine" and not set_aside()
    write(Path("results", figure), "edited")
    publish_assessment("equation.yaml", figure)
    assert list(map(contents, set_aside())) == [
        {"results/equation.yaml": "mine", f"results/{figure}": "edited"}
    ]


def test_what_an_assessment_left_in_the_benchmarks_folders_is_no_users_file():
    publish_assessment("equation.yaml", "figures/calibration.svg", "tables/scores.csv")
    write("results/tables/mine.csv")
    withdraw_page_files(Path("results"))
    assert contents("results").keys() == {"findings.json", "equation.yaml", "tables/mine.csv"}


def test_a_name_that_a_run_once_used_proves_nothing():
    publish_figure("figures/zinc.svg")
    publish_figure("figures/stagec.svg")
    write(FIGURES / "zinc.svg", "mine")
    withdraw(PLACES)
    assert list(map(contents, set_aside())) == [{"results/figures/zinc.svg": "mine"}]


def test_a_link_is_moved_and_not_followed():
    write("elsewhere/mine.png")
    FIGURES.parent.mkdir()
    FIGURES.symlink_to(Path("elsewhere").resolve())
    withdraw(PLACES)
    assert (set_aside()[0] / FIGURES).is_symlink()
    assert contents("elsewhere") == {"mine.png": "text"}


def test_git_vouches_only_for_what_it_holds_unchanged():
    write(FIGURES / "same.svg")
    write(FIGURES / "edited.svg")
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "add", "."], check=True)
    write(FIGURES / "edited.svg", "by hand")
    withdraw(PLACES)
    assert list(map(contents, set_aside())) == [{"results/figures/edited.svg": "by hand"}]


@pytest.mark.parametrize("pruned", [False, True])
def test_a_pulled_summary_is_known_also_after_pruning(pruned):
    """Its receipt is as format 1 wrote them: the files lie only under their stable names."""
    write(FIGURES / "ours.svg")
    files = {"figures/ours.svg": file_checksum(FIGURES / "ours.svg")}
    receipt = {"rule": "report", "name": "summary", "inputs": {}, "folder": "results", "files": files}
    write(f"results/store/report/summary.{'0' * 16}/receipt.json", json.dumps(receipt))
    if pruned:
        prune.discard(prune.all_but(()))
    withdraw(PLACES)
    assert [name for name in contents("results") if pruned or not name.startswith("store/")] == []


def test_a_summary_that_is_not_renewed_leaves_the_users_files_in_place():
    publish_figure()
    write(FIGURES / "mine.png")
    withdraw(PLACES, set_aside=False)
    assert contents("results") == {"figures/mine.png": "text"}


def two_summaries(word, figure):
    """A page with a figure, and after them a larger model."""
    files = {"report.html": word, figure: word, "model": 100 * word}
    for name, text in files.items():
        write(Path(word, name), text)
    page = Copy(Path(word), ["report.html", figure], Path("results"), PLACES)
    return [
        page,
        Copy(Path(word), ["model"], Path("results"), summary_places("recommend", Path("results"))),
    ], files


def test_a_full_disk_leaves_the_whole_of_the_earlier_set():
    (old, before), (new, after) = (
        two_summaries("old", "figures/a/x.svg"),
        two_summaries("new", "figures/y.svg"),
    )
    publish_together(old, {"made.json": "old"})
    with files_up_to(200), pytest.raises(OSError, match="too large"):
        publish_together(new, {"made.json": "new"}, pytest.fail)
    assert contents("results") == before and Path("made.json").read_text() == "old"
    publish_together(new, {"made.json": "new"})
    assert contents("results") == after and Path("made.json").read_text() == "new"
    assert not (FIGURES / "a").exists()


def test_ctrl_c_waits_for_a_replacement_that_has_begun(request):
    # A shell starts a background job with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt():
        time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)

    publish_together(two_summaries("old", "figures/x.svg")[0])
    new, after = two_summaries("new", "figures/y.svg")
    with pytest.raises(KeyboardInterrupt):
        publish_together(new, clear=interrupt)
    assert contents("results") == after
