"""The stores of a run's folder: holding them, finding their jobs, and handing jobs over to DVC.

``dvc checkout`` makes data/store and results/store match dvc.lock, and deletes them whole if its cache lacks
that version. So in a folder with dvc.yaml, a job is made in unrecorded/ beside its store, which DVC does not
know. It moves into the store only at the end of ``dvc repro``, when DVC is about to record it.
"""

import errno
import os
import re
import shutil
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from robustsurv.benchmark.job import RECEIPT, Job, read_receipt
from robustsurv.benchmark.paths import DATA_STORE, RESULT_STORE, SCRATCH, STORES, UNRECORDED, in_store
from robustsurv.errors import RobustSurvError
from robustsurv.writing import write_whole

_KEY = r"\.[0-9a-f]{16}"
_HARD_LINKS = SCRATCH / "spare"
_METADATA = Path(".snakemake/metadata")
_UNRECORDED_FOLDER = re.compile(rf'\w+/{UNRECORDED}/[^"]+?{_KEY}')


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder. The operating system frees this lock even after ``kill -9``.

    On a file system without ``flock``, filelock writes its holder into the file instead. That outlives a
    killed run, and only the same machine can tell that the holder is gone.
    """
    file = (folder / SCRATCH / "lock").resolve()
    lock = FileLock(file, thread_local=False)
    try:
        lock.acquire(timeout=1)  # a run that was just killed needs a moment to let go
    except Timeout:
        advice = "Wait for it, or give this one its own --dir."
        with suppress(FileNotFoundError):
            if file.stat().st_size:
                advice += f" If it was killed on another machine, delete {file}."
        raise RobustSurvError(f"another run is working in {folder.resolve()}. {advice}") from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise RobustSurvError(
            f"{file} cannot be locked ({error.strerror}), so two runs could spoil each other's results. "
            "Work in a folder on another file system, or ask its administrator to turn on locks."
        ) from None
    try:
        _move_hidden_jobs(folder)
        yield
    finally:
        lock.release()


class StoredJob(NamedTuple):
    """A finished job of any parameters or version. Its `folder` is relative to that of the run."""

    folder: Path
    receipt: dict[str, Any]

    @property
    def key(self) -> str:
        return key_of(self.folder)

    @property
    def rule(self) -> str:
        return self.receipt["rule"]


def stored_jobs(root: Path = Path(), rule: str = "") -> list[StoredJob]:
    """Those of the run in `root`, or only those of one `rule`. A recorded job follows any unrecorded copy.

    A name proves nothing. A folder is a job's only if it holds a receipt that belongs in this very place.
    """
    return [
        StoredJob(path.parent.relative_to(root), receipt)
        for store in STORES
        for path in sorted((root / store / rule).rglob(RECEIPT))
        if (receipt := read_receipt(path)) and is_place_of(receipt, path.parent.relative_to(root / store))
    ]


def with_ancestors(keys: Iterable[str], stored: Mapping[str, StoredJob]) -> set[str]:
    """These keys, and those of every job that their jobs were made from."""
    waiting, found = list(keys), set()
    while waiting:
        key = waiting.pop()
        if key not in found:
            found.add(key)
            waiting += stored[key].receipt["inputs"].values() if key in stored else ()
    return found


def key_of(folder: Path) -> str:
    return folder.suffix.lstrip(".")


def is_place_of(record: Mapping[str, Any], path: Path) -> bool:
    """Whether a `path` within a store or the logs has the rule and the name of this record, and a key."""
    return bool(re.fullmatch(re.escape(f"{record['rule']}/{record['name']}") + _KEY, path.as_posix()))


def hand_to_dvc(jobs: Iterable[Job[Any]]) -> None:
    """In the folder of the run: move these finished jobs into the stores that DVC records."""
    moves = {job.folder: job.recorded_folder for job in jobs if job.folder != job.recorded_folder}
    for source, target in moves.items():
        _move(source, target)
    if moves:
        _move_metadata({source.as_posix(): target.as_posix() for source, target in moves.items()})
    for store in (DATA_STORE, RESULT_STORE):
        remove_empty(store.with_name(UNRECORDED))


def _move_metadata(folders: Mapping[str, str]) -> None:
    """Snakemake's record of each output, for its ``--report`` and ``--summary``, follows these `folders`.

    Snakemake offers no call for this. A record is JSON that lists the job's inputs, and its name is the
    output's path in Base64. No rerun depends on one, so any other file is left as it is.
    """

    def moved(text: str) -> str:
        return _UNRECORDED_FOLDER.sub(lambda found: folders.get(found[0], found[0]), text)

    for record in list(_METADATA.glob("*")):
        with suppress(OSError, ValueError):
            output, text = urlsafe_b64decode(record.name).decode(), record.read_text(encoding="utf-8")
            target = record.with_name(urlsafe_b64encode(moved(output).encode()).decode())
            if (inputs_moved := moved(text)) != text:
                write_whole(record, inputs_moved.encode())
            record.replace(target)


def _move_hidden_jobs(root: Path) -> None:
    """Earlier versions left unrecorded jobs in DVC's stores, listed in a .dvcignore, and hard links to them.

    Left so, they could never be recorded, and pruning would not free their space.
    """
    for store in (DATA_STORE, RESULT_STORE):
        rules = root / store.with_name(".dvcignore")
        lines = rules.read_text(encoding="utf-8").splitlines() if rules.exists() else []
        if hidden := [line for line in lines if re.fullmatch(f"/store/.+{_KEY}/", line)]:
            for folder in (store.parent / line.strip("/") for line in hidden):
                for source in (folder, _HARD_LINKS / key_of(folder)):
                    _move(root / source, root / in_store(UNRECORDED, folder))
            remove_empty(root / store)
            if others := [f"{line}\n" for line in lines if line not in hidden]:
                write_whole(rules, "".join(others).encode())
            else:
                rules.unlink()
    remove(root / _HARD_LINKS)


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


def files_under(place: Path) -> list[Path]:
    """A link counts as a file, here and below."""
    if _is_folder(place):
        return [file for child in place.iterdir() for file in files_under(child)]
    return [place] if os.path.lexists(place) else []


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_empty(place: Path) -> None:
    """Remove the folders at and under `place` that hold no file."""
    if _is_folder(place):
        for child in list(place.iterdir()):
            remove_empty(child)
        if not any(place.iterdir()):
            place.rmdir()


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
