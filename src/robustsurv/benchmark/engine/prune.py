"""Finding the finished work that nothing needs any more. Paths are relative to the folder of a run.

A name proves nothing. A file is a job's only if that job's receipt or order, in its own place, says so.
"""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from robustsurv.benchmark.engine import store
from robustsurv.benchmark.engine.costs import forget_seconds
from robustsurv.benchmark.engine.publishing import remember, summary_places
from robustsurv.benchmark.engine.store import files_under
from robustsurv.benchmark.job import RECEIPT, holds, read_receipt
from robustsurv.benchmark.paths import (
    DATA_STORE,
    LOGS,
    RESULT_STORE,
    RESULTS,
    SUMMARIES,
    public,
    study_folder,
)

_ROOTS = (DATA_STORE, RESULT_STORE, LOGS)
_NOT_OURS = (OSError, ValueError, KeyError, TypeError)


def stored_jobs() -> dict[str, Path]:
    """The folder of every job in the stores, by key."""
    return {
        _key(receipt.parent): receipt.parent
        for store in (DATA_STORE, RESULT_STORE)
        for receipt in sorted(store.rglob(RECEIPT))
        if _written(receipt.parent)
    }


def published(stored: dict[str, Path]) -> list[tuple[str, list[Path], list[Path]]]:
    """Each summary or study that lies whole in a results folder: its key, its files there and its places."""
    found = []
    for key, folder in stored.items():
        rule = folder.parent.name
        if folder.parents[1] == RESULT_STORE and rule in (*SUMMARIES, "study"):
            if (receipt := read_receipt(folder / RECEIPT)) is None:
                continue
            files = public(rule, receipt["files"])
            for results in (RESULTS, *RESULTS.iterdir()):
                home = study_folder(results, receipt["name"]) if rule == "study" else results
                if holds(home, files):
                    page = receipt.get("parameters", {}).get("page")
                    places = [home] if rule == "study" else summary_places(rule, home, page)
                    found.append((key, [home / name for name in files], places))
    return found


def behind(keys: Iterable[str], stored: dict[str, Path]) -> set[str]:
    """These keys, and those of every job that their jobs were made from."""
    waiting, found = list(keys), set()
    while waiting:
        key = waiting.pop()
        if key not in found:
            found.add(key)
            receipt = read_receipt(stored[key] / RECEIPT) if key in stored else None
            waiting += receipt["inputs"].values() if receipt else ()
    return found


def all_but(keys: Collection[str]) -> list[Path]:
    """What every other job wrote: its folder, or its files if another lies among them; and its logs."""
    paths = []
    for key, folder in stored_jobs().items():
        if key not in keys:
            written = _written(folder)
            paths += [folder] if len(written) == len(files_under(folder)) else written
    for order in sorted(LOGS.rglob("*.json")):
        if _key(order.with_suffix("")) not in keys and _is_order(order):
            paths += [path for path in (order, order.with_suffix(".log")) if path.is_file()]
    return paths


def size(paths: Iterable[Path]) -> int:
    return sum(file.lstat().st_size for path in paths for file in files_under(path))


def discard(paths: Collection[Path]) -> None:
    """Remove what `all_but` gave, and the folders that this empties."""
    for _, files, places in published(stored_jobs()):  # their receipts may be about to go
        remember(files, places)
    files = [file for path in paths for file in files_under(path)]
    jobs = [file.parent for file in files if file.name == RECEIPT]
    store.release(jobs)
    for job in jobs:
        forget_seconds(job)
    for file in sorted(files, key=lambda file: file.name == RECEIPT):  # receipts last: they name the rest
        file.unlink()
        for folder in file.parents:
            if folder in _ROOTS or any(folder.iterdir()):
                break
            folder.rmdir()


def _key(folder: Path) -> str:
    return folder.suffix.lstrip(".")


def _written(folder: Path) -> list[Path]:
    """The files of the job that `folder` is, if it is one."""
    try:
        receipt = json.loads((folder / RECEIPT).read_bytes())
        places = [store / receipt["rule"] / receipt["name"] for store in (DATA_STORE, RESULT_STORE)]
        names = {RECEIPT, *(receipt["files"] if Path(receipt["folder"]) == folder else ())}
    except _NOT_OURS:
        return []
    if not _is_keyed(folder, places):
        return []
    return sorted(file for file in files_under(folder) if file.relative_to(folder).as_posix() in names)


def _is_order(path: Path) -> bool:
    """Whether `launch` wrote it, beside the job's log."""
    try:
        record = json.loads(path.read_bytes())["record"]
        return _is_keyed(path.with_suffix(""), [LOGS / record["rule"] / record["name"]])
    except _NOT_OURS:
        return False


def _is_keyed(path: Path, places: Collection[Path]) -> bool:
    return path.with_suffix("") in places and bool(re.fullmatch("[0-9a-f]{16}", _key(path)))
