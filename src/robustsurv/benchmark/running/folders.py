"""Listing and removing files without following links."""

import os
import shutil
from pathlib import Path


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def files_under(place: Path) -> list[Path]:
    """A link counts as a file."""
    if _is_folder(place):
        return [file for child in place.iterdir() for file in files_under(child)]
    return [place] if os.path.lexists(place) else []


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
