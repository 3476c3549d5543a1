"""Files that are packed as a whole: gzipped text, and R's data files."""

import bz2
import gzip
import lzma
from pathlib import Path
from typing import IO, Any

from robustsurv.data.files.cells.checks import START, check_limit, refusing_damage

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def open_unpacked(path: Path) -> IO[bytes]:
    """R packs its files in any of three ways, or not at all, under the same suffix."""
    with path.open("rb") as file:
        start = file.read(8)
    return next((opener for mark, opener in _OPENERS.items() if start.startswith(mark)), open)(path, "rb")


def unpacked_start(path: Path) -> bytes:
    """The first bytes, once the whole has proved to be sound and within the limit. No more is ever held."""
    with refusing_damage(path, "a compressed file"), open_unpacked(path) as file:
        start = file.read(START)
        while file.read(10 * START):
            check_limit(path, "megabytes", file.tell() / 1e6)
    return start
