"""A result may carry a key only if it was made from what the key describes."""

import os
import sys
import sysconfig
import time
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from robustsurv.benchmark.paths import DATA_STORE, LOGS, PACKAGE, RESULT_STORE, SCRATCH, WORKFLOW
from robustsurv.benchmark.running.libraries import (
    INSTALL_FOLDERS,
    is_installed,
    library_version,
    versions_behind,
)
from robustsurv.benchmark.running.order import Order
from robustsurv.benchmark.running.sources import read_source
from robustsurv.checksums import content_checksum, file_checksum
from robustsurv.errors import RobustSurvError

_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


class Guard:
    """Watches a job's process, from before its script is loaded.

    Attributes:
        opened: The checksum of each other file in the project's folder that a job with plug-ins has read,
            such as their settings or weights. No key can foresee these, so the receipt lists them.
    """

    def __init__(self, order: Order) -> None:
        self.order, self.began = order, time.time()
        self.covered = {Path(file).resolve() for file in order.files}
        self.known = {*self.covered, PACKAGE / "registry.py"}
        self.preloaded = set(sys.modules)
        self.importers: dict[str, str] = {}
        self.opened: dict[str, str] = {}
        self._seen: set[str] = set()
        sys.addaudithook(self._notice)

    def check(self) -> None:
        """Raise if anything changed since the plan was made, or if code outside the key has been loaded."""
        if changed := self._changed():
            raise RobustSurvError(f"{', '.join(changed)} changed after this run was planned. Run it again.")
        modules = _module_files(sys.modules.keys() - self.preloaded)
        importers = {Path(file).resolve(): by for file, by in self.importers.copy().items()}
        hidden = [
            str(file)
            for file in sorted((importers.keys() | modules.keys()) - self.known)
            if self._is_local(file, modules.get(file))
            or self._is_unkeyed(modules.get(file), importers.get(file))
        ]
        if hidden:
            raise RobustSurvError(
                f"this job loaded {', '.join(hidden)}, which its key does not cover, so a change there would "
                "leave stale results. Name it in an import statement that works from the project's folder, "
                "without importlib and without changing sys.path."
            )

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        # A file can be run without becoming a module, as by runpy or spec_from_file_location.
        if (
            event == "exec"
            and isinstance(code := arguments[0], CodeType)
            and code.co_filename.endswith(".py")
        ):
            self.importers[code.co_filename] = _importer(sys._getframe(1))
        elif event == "open" and self.order.project and isinstance(arguments[0], str | bytes | os.PathLike):
            self._note_file(os.path.abspath(os.fsdecode(arguments[0])), arguments[2])  # noqa: PTH100

    def _note_file(self, name: str, flags: int) -> None:
        project, file, first = self.order.project, Path(name), name not in self._seen
        if project is None or not file.is_relative_to(project):
            return
        self._seen.add(name)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.opened.pop(file.relative_to(project).as_posix(), None)
        elif first and file.is_file() and file.stat().st_mtime < self.began and self._is_the_users(file):
            self.opened[file.relative_to(project).as_posix()] = file_checksum(file)

    def _is_the_users(self, file: Path) -> bool:
        ours = [
            PACKAGE,
            WORKFLOW / "workflow_scripts",
            *map(Path.absolute, (DATA_STORE, RESULT_STORE, LOGS, SCRATCH)),
        ]
        installed = INSTALL_FOLDERS.intersection(file.parts) or file.is_relative_to(sys.prefix)
        code = file.resolve() in self.covered or file.suffix == ".pyc"
        metadata = file.parent.suffix in (".dist-info", ".egg-info")
        return not (installed or code or metadata or any(map(file.is_relative_to, ours)))

    def _changed(self) -> list[str]:
        order, record = self.order, self.order.record
        changed = [name for name, was in record["libraries"].items() if library_version(name) != was]
        changed += [
            str(path) for role, path in order.given.items() if content_checksum(path) != record["given"][role]
        ]
        for file, (module, checksum) in order.files.items():
            if file_checksum(Path(file)) != checksum:  # but a new comment is no change
                read_source.cache_clear()
                if read_source(Path(file), module).meaning != record["code"][module]:
                    changed.append(module)
        return changed

    def _is_local(self, file: Path, module: str | None) -> bool:
        if file.is_relative_to(PACKAGE):
            return True
        if INSTALL_FOLDERS.intersection(file.parts) or file.is_relative_to(_STANDARD) or not file.is_file():
            return False
        if file.stat().st_mtime >= self.began and not file.is_relative_to(self.order.project or PACKAGE):
            return False  # code that a library has just generated
        return not (
            module and is_installed(module.partition(".")[0], Path(vars(sys.modules[module])["__file__"]))
        )

    def _is_unkeyed(self, module: str | None, importer: str | None) -> bool:
        """Whether it belongs to a library outside the key, which a plug-in loaded by its name."""
        if not (self.order.project and module and importer and Path(importer).resolve() in self.covered):
            return False
        return not versions_behind(module.partition(".")[0]).keys() <= self.order.record["libraries"].keys()


def _importer(frame: FrameType) -> str:
    """The file of the code that asked for an import."""
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
        ("importlib", "_frozen_importlib")
    ):
        frame = frame.f_back
    return frame.f_code.co_filename


def _module_files(names: set[str]) -> dict[Path, str]:
    """The name of each of these loaded modules, by its file."""
    files = ((getattr(sys.modules.get(name), "__dict__", {}).get("__file__"), name) for name in names)
    return {Path(file).resolve(): name for file, name in files if isinstance(file, str)}
