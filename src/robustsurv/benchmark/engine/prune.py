"""Finding and removing the finished work that nothing needs. Paths are relative to the folder of a run.

A file is a job's only if that job's receipt, or the description beside its log, says so.
"""

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from robustsurv.benchmark.engine.costs import forget_seconds
from robustsurv.benchmark.engine.publishing import published, remember
from robustsurv.benchmark.engine.store import StoredJob, files_under, is_place_of, key_of, stored_jobs
from robustsurv.benchmark.job import RECEIPT
from robustsurv.benchmark.paths import LOGS, RECORDED, STORES, in_store


def all_but(keys: Collection[str]) -> list[Path]:
    """What every other job wrote: its folder, or its files if another lies among them; and its logs."""
    paths = [path for job in stored_jobs() if job.key not in keys for path in _written(job)]
    for file in sorted(LOGS.rglob("*.json")):
        if key_of(file.with_suffix("")) not in keys and _describes_a_job(file):
            paths += [path for path in (file, file.with_suffix(".log")) if path.is_file()]
    return paths


def size(paths: Iterable[Path]) -> int:
    return sum(file.lstat().st_size for path in paths for file in files_under(path))


def discard(paths: Collection[Path]) -> None:
    """Remove what `all_but` gave, and the folders that this empties."""
    for _, copy in published():  # their receipts may be about to go
        remember(copy.files, copy.places)
    files = [file for path in paths for file in files_under(path)]
    for file in sorted(files, key=lambda file: file.name == RECEIPT):  # receipts last: they name the rest
        file.unlink()
        if file.name == RECEIPT:
            forget_seconds(file.parent)
        for folder in file.parents:
            if folder in (*STORES, LOGS) or any(folder.iterdir()):
                break
            folder.rmdir()


def _written(job: StoredJob) -> list[Path]:
    own = job.receipt["folder"] == in_store(RECORDED, job.folder).as_posix()
    names, files = {RECEIPT, *(job.receipt["files"] if own else ())}, sorted(files_under(job.folder))
    written = [file for file in files if file.relative_to(job.folder).as_posix() in names]
    return [job.folder] if written == files else written


def _describes_a_job(file: Path) -> bool:
    """Whether `launch` wrote it, beside the job's log."""
    try:
        return is_place_of(json.loads(file.read_bytes())["record"], file.relative_to(LOGS).with_suffix(""))
    except (OSError, ValueError, KeyError, TypeError):
        return False
