"""Clearing the way for a summary without losing a file that no run wrote.

Names such as ``results/figures`` are common, so a user's own files may lie there.
Paths are relative to the folder of a run.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from robustsurv.benchmark.job import RECEIPT
from robustsurv.benchmark.keys import digest
from robustsurv.benchmark.paths import RESULT_STORE, SCRATCH, SET_ASIDE, SUMMARIES

# Receipts do not suffice: they are pruned, and a summary with missing cells has none.
_WRITTEN = SCRATCH / "written"


def remember(folder: Path, names: Iterable[str]) -> None:
    """Note that these files in `folder` are a run's, and so may be deleted."""
    paths = sorted((folder / name).as_posix() for name in names)
    _WRITTEN.mkdir(parents=True, exist_ok=True)
    (_WRITTEN / digest(paths)).write_text("\n".join(paths), encoding="utf-8")


def remember_receipts() -> None:
    """The same for summaries that were made elsewhere, and came with ``dvc pull``."""
    for rule in (*SUMMARIES, "study"):
        for path in (RESULT_STORE / rule).glob(f"*/{RECEIPT}"):
            with suppress(ValueError, KeyError, TypeError):  # a damaged receipt vouches for nothing
                receipt = json.loads(path.read_bytes())
                remember(Path(receipt["folder"]), receipt["files"])


def remove_written(places: Iterable[Path]) -> None:
    """Of the files at or under `places`, delete those that a run wrote."""
    written = {
        Path(line) for note in _WRITTEN.glob("*") for line in note.read_text("utf-8", "replace").splitlines()
    }
    for place in places:
        files = files_under(place)
        for file in written.intersection(files):
            file.unlink()
        if files and not files_under(place):
            remove(place)


def vacate(places: list[Path]) -> Path | None:
    """Empty `places`. Files that no run wrote and git does not track move to a new folder, which is given."""
    remove_written(places)
    others = {file for place in places for file in files_under(place)}
    others -= _tracked(places) if others else set()
    refuge = None
    if others:
        refuge = SET_ASIDE / token_hex(4)
        refuge.mkdir(parents=True)
        for file in others:
            (refuge / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, refuge / file)
    for place in places:
        remove(place)
    return refuge


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def files_under(place: Path) -> list[Path]:
    """A link counts as a file, and is not followed."""
    if _is_folder(place):
        return [file for child in place.iterdir() for file in files_under(child)]
    return [place] if os.path.lexists(place) else []


def _tracked(places: list[Path]) -> set[Path]:
    """The files that git can bring back as they are, such as a fresh clone's tables."""

    def listed(*options: str) -> set[Path]:
        names = subprocess.run(["git", "ls-files", "-z", *options, "--", *places], capture_output=True).stdout
        return {Path(os.fsdecode(name)) for name in names.split(b"\0") if name}

    return listed() - listed("--modified") if shutil.which("git") else set()
