"""The files beside a cohort's page. Its record lists their checksums, which tell them from a user's own.

A file that was edited since counts as the user's.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from robustsurv.checksums import file_checksum

EQUATION = "equation.yaml"
# Holds the page's figures/ and tables/ where those names are the benchmark's.
APART = "cohort-files"
# A record may come from anyone, so it can claim no other paths.
_NAME = re.compile(rf"(?:{APART}/)?(?:figures|tables)/[\w-]+\.(?:svg|pdf|csv)|{re.escape(EQUATION)}")


def listing(files: Mapping[str, bytes]) -> dict[str, dict[str, str]]:
    """The record's entry for these files."""
    return {"files": {name: sha256(files[name]).hexdigest() for name in sorted(files)}}


def own_files(record: Path) -> set[Path]:
    """Those that the `record` lists, and that are still as they were written."""
    try:
        listed = json.loads(record.read_bytes())["files"].items()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return set()
    files = {record.parent / name: checksum for name, checksum in listed if _NAME.fullmatch(name)}
    return {
        file
        for file, checksum in files.items()
        if file.is_file() and not file.is_symlink() and file_checksum(file) == checksum
    }


def remove_files(files: Iterable[Path], folder: Path) -> None:
    """With the folders below `folder` that this empties."""
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):
            for parent in file.relative_to(folder).parents[:-1]:
                (folder / parent).rmdir()
