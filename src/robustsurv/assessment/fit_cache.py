"""An assessment's fits on disk, so that asking another question trains nothing.

A fit is found under a key of the rows, the method, this package's code and the installed libraries. No key
can foresee what a plug-in runs, so beside its fit lie the checksums of the modules and files that it read.
"""

import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from robustsurv.assessment.folds import LeftOut
from robustsurv.checksums import digest, file_checksum
from robustsurv.errors import RobustSurvError
from robustsurv.methods.candidates import open_stored, store_model
from robustsurv.methods.definition import MethodDefinition, is_plugin
from robustsurv.models.base import SurvivalModel
from robustsurv.writing import write_whole

_PACKAGE = Path(__file__).resolve().parents[1]
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_SYSTEM = ("proc", "sys", "dev")
# While plug-ins run: the files that this process opens for reading.
_WATCHED: list[set[str]] = []


@dataclass
class FitCache:
    """It holds the latest fits of each method.

    Attributes:
        folder: An absolute path.
        read: The checksum of each module or file that plug-ins have read so far, by its path.
    """

    folder: Path
    read: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around all that may import or run a plug-in."""
        _start_watching()
        opened: set[str] = set()
        _WATCHED.append(opened)
        try:
            yield
        finally:
            _WATCHED.pop()
        files = {Path(name).resolve() for name in opened if not name.endswith(".pyc")}
        sources = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        files |= {
            Path(name).resolve() for name in sources if isinstance(name, str) and not _is_installed(name)
        }
        for file in files:
            if str(file) not in self.read and self._is_the_users(file):
                self.read[str(file)] = file_checksum(file)

    def place(self, method: MethodDefinition, rows: str) -> Path:
        """The folder of a method's fits. `rows` is a hash of the cohort, its folds and its preprocessing."""
        return self.folder / f"{method.method}.{digest([self._software, rows, method.model_dump_json()])}"

    def holds(self, method: MethodDefinition, place: Path, left_out: LeftOut) -> bool:
        """Whether this fit is there, and all that a plug-in read for it is unchanged."""
        path = place / _name(left_out)
        try:
            read = json.loads(path.with_suffix(".json").read_bytes()) if has_plugins(method) else {}
            return path.is_file() and all(file_checksum(Path(name)) == was for name, was in read.items())
        except (OSError, ValueError):
            return False

    def get(self, method: MethodDefinition, place: Path, left_out: LeftOut) -> SurvivalModel | None:
        """None for a fit that is missing, damaged or out of date."""
        with suppress(RobustSurvError):
            return (
                open_stored(method, place / _name(left_out)) if self.holds(method, place, left_out) else None
            )
        return None

    def put(self, method: MethodDefinition, place: Path, left_out: LeftOut, model: SurvivalModel) -> None:
        path = place / _name(left_out)
        path.with_suffix(".json").unlink(missing_ok=True)  # so that no ending pairs it with another fit
        store_model(model, path)
        if has_plugins(method):
            write_whole(path.with_suffix(".json"), json.dumps(self.read).encode())

    def keep_only(self, places: Collection[Path]) -> None:
        """Remove the earlier fits of these places' methods."""
        methods = {place.stem for place in places}
        for other in self.folder.glob("*.*"):
            if other.stem in methods and other not in places:
                shutil.rmtree(other)

    @cached_property
    def _software(self) -> str:
        """A library counts by when it was installed too, since its code can change under one version."""
        code = {str(file.relative_to(_PACKAGE)): file_checksum(file) for file in _PACKAGE.rglob("*.py")}
        records = (file for folder in sys.path for file in Path(folder).glob("*.dist-info/RECORD"))
        return digest([sys.version, code, {file.parent.name: file.stat().st_mtime_ns for file in records}])

    def _is_the_users(self, file: Path) -> bool:
        ours = any(map(file.is_relative_to, (_PACKAGE, _STANDARD, self.folder)))
        # The system's files, such as /proc/self/stat, differ every time.
        return not (ours or _is_installed(str(file))) and file.is_file() and file.parts[1] not in _SYSTEM


def has_plugins(method: MethodDefinition) -> bool:
    return any(is_plugin(source) for _, source in method.training_code)


def _name(left_out: LeftOut) -> str:
    return f"without-{'-'.join(map(str, left_out))}.safetensors" if left_out else "all.safetensors"


def _is_installed(path: str) -> bool:
    return not _INSTALL_FOLDERS.isdisjoint(path.split(os.sep))  # noqa: PTH206 - for thousands of modules


@cache
def _start_watching() -> None:
    """Python cannot remove such a hook, so each process gets one."""

    def notice(event: str, arguments: tuple[Any, ...]) -> None:
        if _WATCHED and event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            note = _WATCHED[-1].discard if arguments[2] & (os.O_WRONLY | os.O_RDWR) else _WATCHED[-1].add
            note(os.fsdecode(arguments[0]))

    sys.addaudithook(notice)
