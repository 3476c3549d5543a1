"""Keeping the jobs that DVC has not recorded, such as a ``--set`` run's, safe from ``dvc checkout``.

DVC makes a store match dvc.lock, so these jobs are hidden from it in a .dvcignore beside the store. When its
cache lacks the version that is asked for, it deletes the whole store, hidden jobs too. So each also has a
spare, made of hard links. Paths are relative to the folder of a run.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from robustsurv.benchmark.job import RECEIPT
from robustsurv.benchmark.paths import DATA_STORE, RESULT_STORE, SCRATCH

_STORES = (DATA_STORE, RESULT_STORE)
_SPARES = SCRATCH / "spare"
_OUR_LINE = re.compile(r"/store/.+\.[0-9a-f]{16}/")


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


def hide(folders: Collection[Path]) -> None:
    """Before these jobs run. One that is only being mended stays as it is, recorded or not."""
    if Path("dvc.yaml").exists():
        _list(_hidden() | {folder for folder in folders if not folder.exists()})
        for folder in folders:
            remove(_spare(folder))


def release(folders: Iterable[Path]) -> None:
    """These jobs are about to be recorded, or have been pruned."""
    _list(_hidden() - set(folders))
    make_spares()


def make_spares() -> None:
    """Leave a spare of each finished hidden job, and of no other."""
    wanted = {_spare(folder): folder for folder in _hidden()}
    for spare in set(_SPARES.glob("*")) - wanted.keys():
        remove(spare)
    for spare, folder in wanted.items():
        _duplicate(folder, spare)


def restore() -> None:
    """Put back the hidden jobs of a store that DVC deleted."""
    for folder in _hidden():
        _duplicate(_spare(folder), folder)
    make_spares()  # a killed run made none


def _spare(folder: Path) -> Path:
    return _SPARES / folder.suffix.lstrip(".")


def _duplicate(source: Path, target: Path) -> None:
    if (source / RECEIPT).exists() and not target.exists():
        shutil.copytree(source, target, symlinks=True, copy_function=_link)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # such as a store on another disk
        shutil.copy(source, target)


def _hidden() -> set[Path]:
    return {
        store.parent / line.strip("/")
        for store in _STORES
        for line in _lines(store)
        if _OUR_LINE.fullmatch(line)
    }


def _list(folders: set[Path]) -> None:
    for store in _STORES:
        lines = [line for line in _lines(store) if not _OUR_LINE.fullmatch(line)]
        lines += sorted(f"/{f.relative_to(store.parent).as_posix()}/" for f in folders if store in f.parents)
        file = store.with_name(".dvcignore")
        if not lines:
            file.unlink(missing_ok=True)
        elif lines != _lines(store):
            file.parent.mkdir(exist_ok=True)
            draft = file.with_name(".dvcignore.new")  # a full disk must not cost the list
            draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
            draft.replace(file)


def _lines(store: Path) -> list[str]:
    file = store.with_name(".dvcignore")
    return file.read_text(encoding="utf-8").splitlines() if file.exists() else []
