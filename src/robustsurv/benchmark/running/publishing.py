"""Copying a summary from the store to its stable names, without losing a file that no run wrote.

Names such as ``results/figures`` are common, so a user's own files may lie there.
Paths are relative to the folder of a run.
"""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any

from robustsurv.benchmark.job import RECEIPT, Job, holds, read_receipt
from robustsurv.benchmark.paths import RESULT_STORE, SCRATCH, SET_ASIDE, SUMMARIES, public, summary_of
from robustsurv.benchmark.running.checksums import digest, file_checksum
from robustsurv.benchmark.running.folders import files_under, remove
from robustsurv.benchmark.running.terminal import say

# What was published, by path. Receipts do not suffice, since they are pruned.
_NOTES = SCRATCH / "published"


@dataclass(frozen=True, eq=False)
class Publication:
    """The files of a summary or a study, as they belong in `folder`."""

    job: Job[Any]
    folder: Path

    @property
    def places(self) -> list[Path]:
        """The files and folders that it fills."""
        rule = self.job.rule
        return summary_places(rule, self.folder, self._page) if rule in SUMMARIES else [self.folder]

    @property
    def main(self) -> str:
        """The name of the file that stands for it."""
        return summary_of(self.job.rule, self._page).main if self.job.rule in SUMMARIES else "study.json"

    @property
    def _page(self) -> str | None:
        return getattr(self.job.spec, "page", None)

    @property
    def files(self) -> dict[str, str]:
        """Their checksums by name. Only for a finished job, as are the methods below."""
        return public(self.job.rule, self.job.files())

    def is_done(self) -> bool:
        return holds(self.folder, self.files)

    def publish(self) -> None:
        publish(self.job.folder, self.files, self.folder, self.places)

    def fill(self) -> None:
        """As `publish`, when its places have just been emptied."""
        _fill(self.job.folder, self.files, self.folder, self.places)


def summary_places(rule: str, results: Path, page: str | None = None) -> list[Path]:
    return [results / name for name in summary_of(rule, page).names]


def publish(source: Path, names: Collection[str], folder: Path, places: Sequence[Path]) -> None:
    """Empty `places`, and fill them with these files of `source`."""
    withdraw(places)
    _fill(source, names, folder, places)


def _fill(source: Path, names: Collection[str], folder: Path, places: Sequence[Path]) -> None:
    remember([folder / name for name in names], places)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, folder / name)


def remember(files: Iterable[Path], places: Sequence[Path]) -> None:
    """Note that these files under `places` are a run's, and so may be deleted."""
    _NOTES.mkdir(parents=True, exist_ok=True)
    _note(places).write_text("\n".join(file.as_posix() for file in files), encoding="utf-8")


def withdraw(places: Sequence[Path], set_aside: bool = True) -> None:
    """Delete what a run wrote at `places`, or git holds unchanged. Move the rest away, if `set_aside`."""
    files = {file for place in places for file in files_under(place)}
    others = _of_no_run(files, places)
    if others and set_aside:
        refuge = SET_ASIDE / token_hex(4)
        for file in (moved := others - _tracked(places)):
            (refuge / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, refuge / file)
        if moved:
            say(f"Files that no run wrote lay where its results go. They are now in {refuge.resolve()}")
    for file in files - others:
        file.unlink()
    for place in places:
        if set_aside or (files and not files_under(place)):
            remove(place)
    _note(places).unlink(missing_ok=True)


def _of_no_run(files: set[Path], places: Sequence[Path]) -> set[Path]:
    note = _note(places)
    others = files - set(map(Path, note.read_text("utf-8", "replace").splitlines() if note.exists() else ()))
    if not others:
        return others
    # Files that came with ``dvc pull`` or ``dvc checkout`` have no note, but the store holds their twins.
    paths = (path for rule in (*SUMMARIES, "study") for path in (RESULT_STORE / rule).glob(f"*/{RECEIPT}"))
    receipts = filter(None, map(read_receipt, paths))
    stored = {(Path(name).name, checksum) for each in receipts for name, checksum in each["files"].items()}
    return {file for file in others if file.is_symlink() or (file.name, file_checksum(file)) not in stored}


def _note(places: Sequence[Path]) -> Path:
    return _NOTES / digest(places[0].as_posix())


def _tracked(places: Sequence[Path]) -> set[Path]:
    """The files that git can bring back as they are, such as a fresh clone's tables."""

    def listed(*options: str) -> set[Path]:
        names = subprocess.run(["git", "ls-files", "-z", *options, "--", *places], capture_output=True).stdout
        return {Path(os.fsdecode(name)) for name in names.split(b"\0") if name}

    return listed() - listed("--modified") if shutil.which("git") else set()
