"""A run deletes what runs wrote, and never a user's own file."""

import json
import subprocess
from pathlib import Path

import pytest

from robustsurv.benchmark.running import store
from robustsurv.benchmark.running.checksums import file_checksum
from robustsurv.benchmark.running.publishing import publish, summary_places, withdraw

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
    publish(Path("source"), [name], Path("results"), PLACES)


def test_a_users_files_are_set_aside_and_never_overwritten():
    for draft in ("first", "second"):
        publish_figure()
        write(FIGURES / "zinc/.mine", draft)
        withdraw(PLACES)
        assert not FIGURES.exists()
    assert list(map(contents, set_aside())) == [
        {"results/figures/zinc/.mine": d} for d in ("first", "second")
    ]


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
        store.discard(store.all_but(()))
    withdraw(PLACES)
    assert [name for name in contents("results") if pruned or not name.startswith("store/")] == []


def test_a_summary_that_is_not_renewed_leaves_the_users_files_in_place():
    publish_figure()
    write(FIGURES / "mine.png")
    withdraw(PLACES, set_aside=False)
    assert contents("results") == {"figures/mine.png": "text"}
