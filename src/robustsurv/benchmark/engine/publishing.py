"""Copying a summary from the store to its stable names, without losing a file that no run wrote.

Names such as ``results/figures`` are common, so a user's own files may lie there.
Paths are relative to the folder of a run.
"""

import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import Any, NamedTuple

from robustsurv.benchmark.engine.store import StoredJob, files_under, remove_empty, stored_jobs
from robustsurv.benchmark.engine.terminal import say
from robustsurv.benchmark.job import Job, holds
from robustsurv.benchmark.paths import (
    FINDINGS,
    RESULTS,
    SCRATCH,
    SET_ASIDE,
    SUMMARIES,
    WORK,
    public,
    study_folder,
    summary_of,
)
from robustsurv.checksums import digest, file_checksum
from robustsurv.pages.own_files import APART, EQUATION, own_files, remove_files
from robustsurv.writing import write_together

# What was published, by path. Receipts do not suffice, since they are pruned.
_NOTES = SCRATCH / "published"


class Copy(NamedTuple):
    """The files of `source` with these `names`, which belong in `folder` and fill its `places`."""

    source: Path
    names: Collection[str]
    folder: Path
    places: Sequence[Path]

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.names]


@dataclass(frozen=True, eq=False)
class Publication:
    """The files of a summary or a study, as they belong in `folder`."""

    job: Job[Any]
    folder: Path

    @property
    def places(self) -> list[Path]:
        return summary_places(self.job.rule, self.folder, self._page)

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

    @property
    def copy(self) -> Copy:
        return Copy(self.job.folder, self.files, self.folder, self.places)

    def publish(self) -> None:
        publish_together([self.copy])


def summary_places(rule: str, folder: Path, page: str | None = None) -> list[Path]:
    """The files and folders that a summary fills in `folder`. A study fills all of it."""
    return [folder] if rule == "study" else [folder / name for name in summary_of(rule, page).names]


def publish_together(
    copies: Sequence[Copy], texts: Mapping[str, str] | None = None, clear: Callable[[], None] = lambda: None
) -> None:
    """Replace what lies at the places of these copies.

    Nothing changes until every file is drafted. What follows only renames and deletes, so needs no space.

    Args:
        texts: Further files of the set, by their names in the folder of the run.
        clear: Removes what else goes with the earlier files.
    """

    def withdraw_earlier() -> None:
        clear()
        for copy in copies:
            withdraw(copy.places, keep=set(copy.files))

    def note() -> None:
        for copy in copies:
            remember(copy.files, copy.places)

    files: dict[Path, bytes | Path] = {c.folder / name: c.source / name for c in copies for name in c.names}
    files |= {Path(name): text.encode() for name, text in (texts or {}).items()}
    write_together(files, drafts_in=WORK, before=withdraw_earlier, after=note)


def write_report_placeholders(results: Path) -> None:
    """DVC insists on every output in dvc.yaml, also under ``report: false``."""
    report = SUMMARIES["report"]
    files = [results / name for name in report.shown if not (results / name).exists()]
    files += [results / name / "none.txt" for name in report.folders if not (results / name).exists()]
    if files:
        remember(files, summary_places("report", results))
        write_together(dict.fromkeys(files, b"This run has no report. Set report: true in params.yaml.\n"))


def published() -> Iterator[tuple[str, Copy]]:
    """Each stored summary or study that lies whole in a results folder, with its key."""
    for job in _stored_summaries():
        files, page = public(job.rule, job.receipt["files"]), job.receipt.get("parameters", {}).get("page")
        for results in (RESULTS, *RESULTS.iterdir()):
            home = study_folder(results, job.receipt["name"]) if job.rule == "study" else results
            if holds(home, files):
                yield job.key, Copy(job.folder, files, home, summary_places(job.rule, home, page))


def remember(files: Iterable[Path], places: Sequence[Path]) -> None:
    """Note that these files under `places` are a run's, and so may be deleted."""
    _NOTES.mkdir(parents=True, exist_ok=True)
    _note(places).write_text("\n".join(file.as_posix() for file in files), encoding="utf-8")


def withdraw(places: Sequence[Path], set_aside: bool = True, keep: Set[Path] = frozenset()) -> None:
    """Delete what a run wrote at `places`, or git holds unchanged. Move the rest away, if `set_aside`.

    The files to `keep` are about to be overwritten, so they are not deleted first.
    """
    files = {file for place in places for file in files_under(place)}
    others = _of_no_run(files, places)
    # Not every assessment has an equation, so a user's own stays until its name is needed.
    equations = {file for file in others if file.name == EQUATION}
    files, others = files - (equations - keep), others - (equations - keep)
    if others and set_aside:
        aside, others = SET_ASIDE / token_hex(4), others - (_tracked(places) - equations)
        for file in others:
            (aside / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, aside / file)
        if others:
            say(f"Files that no run wrote lay where its results go. They are now in {aside.resolve()}")
    for place in places:
        remove_files([file for file in files - others - keep if file.is_relative_to(place)], place)
        if set_aside or (files and not files_under(place)):
            remove_empty(place)
    _note(places).unlink(missing_ok=True)


def withdraw_page_files(results: Path) -> None:
    """Delete what an assessment outside the workflow left in the benchmark's figures/ and tables/."""
    files = own_files(results / FINDINGS)
    remove_files([file for file in files if file.parent.parent == results], results)


def _of_no_run(files: set[Path], places: Sequence[Path]) -> set[Path]:
    note = _note(places)
    noted = map(Path, note.read_text("utf-8", "replace").splitlines() if note.exists() else ())
    # The files for a paper get edited, so only a checksum shows that they are still a run's.
    others = files - {file for file in noted if file.name != EQUATION and APART not in file.parts}
    if (record := places[0].with_name(FINDINGS)) in places:
        others -= own_files(record)
    if not others:
        return others
    # Files that came with ``dvc pull`` or ``dvc checkout`` have no note, but the store holds their copies.
    stored = {
        (Path(name).name, checksum)
        for job in _stored_summaries()
        for name, checksum in job.receipt["files"].items()
    }
    return {file for file in others if file.is_symlink() or (file.name, file_checksum(file)) not in stored}


def _stored_summaries() -> list[StoredJob]:
    return [job for rule in (*SUMMARIES, "study") for job in stored_jobs(rule=rule)]


def _note(places: Sequence[Path]) -> Path:
    return _NOTES / digest(places[0].as_posix())


def _tracked(places: Sequence[Path]) -> set[Path]:
    """The files that git can bring back as they are, such as a fresh clone's tables."""

    def listed(*options: str) -> set[Path]:
        names = subprocess.run(["git", "ls-files", "-z", *options, "--", *places], capture_output=True).stdout
        return {Path(os.fsdecode(name)) for name in names.split(b"\0") if name}

    return listed() - listed("--modified") if shutil.which("git") else set()
