"""A result may carry a key only if it was made from what the key describes."""

import sys
import sysconfig
import time
from pathlib import Path
from types import CodeType
from typing import Any

from robustsurv.benchmark.paths import PACKAGE
from robustsurv.benchmark.running.checksums import content_checksum, file_checksum
from robustsurv.benchmark.running.libraries import INSTALL_FOLDERS, is_installed, library_version
from robustsurv.benchmark.running.order import Order
from robustsurv.benchmark.running.sources import read_source
from robustsurv.errors import RobustSurvError

_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


class Guard:
    """Watches a job's process, from before its script is loaded."""

    def __init__(self, order: Order) -> None:
        self.order, self.began = order, time.time()
        self.known = {*_module_files(), *(Path(file).resolve() for file in order.files)}
        self.known.add(PACKAGE / "registry.py")
        self.executed: set[str] = set()
        sys.addaudithook(self._notice)

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        # A file can be run without becoming a module, as by runpy or spec_from_file_location.
        if event == "exec" and isinstance(arguments[0], CodeType):
            self.executed.add(arguments[0].co_filename)

    def check(self) -> None:
        """Raise if anything changed since the plan was made, or if uncovered local code has been loaded."""
        if changed := self._changed():
            raise RobustSurvError(f"{', '.join(changed)} changed after this run was planned. Run it again.")
        loaded = {
            Path(name).resolve(): None for name in self.executed if name.endswith(".py")
        } | _module_files()
        if hidden := sorted(
            str(file) for file in loaded.keys() - self.known if self._is_local(file, loaded[file])
        ):
            raise RobustSurvError(
                f"this job loaded {', '.join(hidden)}, which its key does not cover, so an edit there would "
                "leave stale results. Import it with an import statement, from the project's folder or the "
                "environment, in the code that uses it."
            )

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


def _module_files() -> dict[Path, str | None]:
    """The name of each loaded module, by its file."""
    files = (
        (getattr(module, "__dict__", {}).get("__file__"), name) for name, module in sys.modules.copy().items()
    )
    return {Path(file).resolve(): name for file, name in files if isinstance(file, str)}
