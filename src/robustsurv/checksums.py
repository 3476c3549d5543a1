"""Hashes of values, files and folders."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(content: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def content_checksum(path: Path) -> str:
    """The checksum of a file, or of the names and contents of a folder's files. Hidden files do not count."""
    if not path.is_dir():
        return file_checksum(path)
    files = (file for file in path.rglob("[!.]*") if file.is_file())
    return digest({file.relative_to(path).as_posix(): file_checksum(file) for file in files})
