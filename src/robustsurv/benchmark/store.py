"""Finding the finished work that nothing needs any more. Paths are relative to the folder of a run."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from robustsurv.benchmark.job import RECEIPT, whole_receipt
from robustsurv.benchmark.ownership import remember_receipts, remove
from robustsurv.benchmark.paths import DATA_STORE, LOGS, RESULT_STORE

_KEY = re.compile(r"\.([0-9a-f]{16})(\.log|\.json)?$")


def stored_jobs() -> dict[str, Path]:
    """The folder of every job in the stores, by key."""
    return {key: path for store in (DATA_STORE, RESULT_STORE) for key, path in _keyed(store)}


def behind_summaries(stored: dict[str, Path]) -> set[str]:
    """The keys of the summaries that are whole on disk, and of every job that they were made from."""
    receipts = {key: whole_receipt(folder / RECEIPT) for key, folder in stored.items()}
    waiting = [key for key, receipt in receipts.items() if receipt and Path(receipt["folder"]) != stored[key]]
    found = set()
    while waiting:
        key = waiting.pop()
        if key not in found:
            found.add(key)
            waiting += receipt["inputs"].values() if (receipt := receipts.get(key)) else ()
    return found


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def remove_all_but(keys: Collection[str]) -> None:
    """Remove every other job and its log. Anything without a key in its name stays."""
    remember_receipts()
    for root in (DATA_STORE, RESULT_STORE, LOGS):
        for key, path in _keyed(root):
            if key not in keys:
                remove(path)
        for folder, _, _ in os.walk(root, topdown=False):
            if Path(folder) != root and not any(Path(folder).iterdir()):
                Path(folder).rmdir()


def _keyed(root: Path) -> Iterable[tuple[str, Path]]:
    return [(match[1], path) for path in sorted(root.rglob("*")) if (match := _KEY.search(path.name))]
