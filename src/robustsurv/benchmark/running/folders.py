"""Listing, moving and removing files without following links."""

import os
import shutil
from pathlib import Path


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


def move_into(source: Path, target: Path) -> None:
    """Merge one folder into another. A file takes the place of its namesake in one step."""
    for child in sorted(source.iterdir()):
        if child.is_dir() and (target / child.name).is_dir():
            move_into(child, target / child.name)
        else:
            shutil.move(child, target / child.name)


def files_under(place: Path) -> list[Path]:
    """A link counts as a file."""
    if _is_folder(place):
        return [file for child in place.iterdir() for file in files_under(child)]
    return [place] if os.path.lexists(place) else []


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
