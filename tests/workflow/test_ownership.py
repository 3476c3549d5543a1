"""A run deletes what runs wrote, and never a user's own file."""

import json
import subprocess
from pathlib import Path

import pytest
from robustsurv.benchmark.ownership import remember, remove_written, vacate

from robustsurv.benchmark.running import store

FIGURES = Path("results/figures")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text="text"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in Path(folder).rglob("*") if p.is_file()}


def test_a_users_files_are_set_aside_and_never_overwritten():
    refuges = []
    for draft in ("first", "second"):
        write(FIGURES / "zinc/ours.svg")
        remember(Path("results"), ["figures/zinc/ours.svg"])
        write(FIGURES / "zinc/.mine", draft)
        refuges.append(vacate([FIGURES, Path("results/report.html")]))
        assert not FIGURES.exists()
    assert [contents(refuge) for refuge in refuges] == [
        {"results/figures/zinc/.mine": draft} for draft in ("first", "second")
    ]


def test_a_link_is_moved_and_not_followed():
    write("elsewhere/mine.png")
    FIGURES.parent.mkdir()
    FIGURES.symlink_to(Path("elsewhere").resolve())
    assert (vacate([FIGURES]) / FIGURES).is_symlink()
    assert contents("elsewhere") == {"mine.png": "text"}


def test_git_vouches_only_for_what_it_holds_unchanged():
    write(FIGURES / "same.svg")
    write(FIGURES / "edited.svg")
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "add", "."], check=True)
    write(FIGURES / "edited.svg", "by hand")
    assert contents(vacate([FIGURES])) == {"results/figures/edited.svg": "by hand"}


def test_a_pulled_summary_is_still_known_after_pruning():
    write(FIGURES / "ours.svg")
    receipt = {"rule": "report", "name": "summary", "folder": "results", "files": {"figures/ours.svg": ""}}
    write(f"results/store/report/summary.{'0' * 16}/receipt.json", json.dumps(receipt))
    store.discard(store.all_but(()))
    assert vacate([FIGURES]) is None
    assert contents("results") == {}


def test_a_summary_that_is_not_renewed_leaves_the_users_files_in_place():
    for name in ("model", "figures/ours.svg", "figures/mine.png"):
        write(f"results/{name}")
    remember(Path("results"), ["model", "figures/ours.svg"])
    remove_written([Path("results/model"), FIGURES])
    assert contents("results") == {"figures/mine.png": "text"}
