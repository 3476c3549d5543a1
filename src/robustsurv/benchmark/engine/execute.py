"""Inside a job's process: run its script under guard, move the files into place, and write the receipt.

Usage: ``python -m robustsurv.benchmark.engine.execute FILE``, where FILE holds a `JobDescription`.

A script defines ``run(spec, out)``, which writes files into the scratch folder `out`. If `run` has a
parameter `cores`, it is told how many it may use. A script may also define ``check(spec)``, which refuses bad
options before any job starts.
"""

import json
import os
import runpy
import shutil
import sys
import sysconfig
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType, FrameType
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict

from robustsurv.benchmark.engine.costs import note_seconds
from robustsurv.benchmark.engine.store import remove
from robustsurv.benchmark.job import outcome, read_receipt
from robustsurv.benchmark.keys import (
    INSTALL_FOLDERS,
    drop_bytecode,
    is_installed,
    library_version,
    read_source,
    versions_behind,
)
from robustsurv.benchmark.paths import (
    LOGS,
    PACKAGE,
    RECORDED,
    SCRATCH,
    STORES,
    WORK,
    WORKFLOW,
    import_folders,
    in_store,
)
from robustsurv.checksums import content_checksum, file_checksum
from robustsurv.errors import InputError, RobustSurvError

_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


class JobDescription(BaseModel):
    """A planned job, as its process needs it. It lies beside the log, so that the job can be run again alone.

    Attributes:
        record: What its key is the hash of.
        files: The module and the checksum of each source file, as the planner read them.
        inputs: The receipts of the jobs that it reads, by key.
        project: Where its plug-ins are, if it has any.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    script: Path
    spec: dict[str, Any]
    record: dict[str, Any]
    files: dict[str, tuple[str, str]]
    inputs: dict[str, Path]
    given: dict[str, Path]
    project: Path | None
    folder: Path
    receipt: Path
    cores: int = 1


class Guard:
    """A result may carry a key only if it was made from what the key describes.

    The guard watches a job's process for that, from before its script is loaded.

    Attributes:
        opened: The checksum of each other file in the project's folder that a job with plug-ins has read,
            such as their settings or weights. No key can foresee these, so the receipt lists them.
    """

    def __init__(self, job: JobDescription) -> None:
        self.job, self.began = job, time.time()
        self.covered = {Path(file).resolve() for file in job.files}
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
        elif event == "open" and self.job.project and isinstance(arguments[0], str | bytes | os.PathLike):
            self._note_file(os.path.abspath(os.fsdecode(arguments[0])), arguments[2])  # noqa: PTH100

    def _note_file(self, name: str, flags: int) -> None:
        project, file, first = self.job.project, Path(name), name not in self._seen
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
            *map(Path.absolute, (*STORES, LOGS, SCRATCH)),
        ]
        installed = INSTALL_FOLDERS.intersection(file.parts) or file.is_relative_to(sys.prefix)
        code = file.resolve() in self.covered or file.suffix == ".pyc"
        metadata = file.parent.suffix in (".dist-info", ".egg-info")
        return not (installed or code or metadata or any(map(file.is_relative_to, ours)))

    def _changed(self) -> list[str]:
        job, record = self.job, self.job.record
        changed = [name for name, was in record["libraries"].items() if library_version(name) != was]
        changed += [
            str(path) for role, path in job.given.items() if content_checksum(path) != record["given"][role]
        ]
        for file, (module, checksum) in job.files.items():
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
        if file.stat().st_mtime >= self.began and not file.is_relative_to(self.job.project or PACKAGE):
            return False  # code that a library has just generated
        return not (
            module and is_installed(module.partition(".")[0], Path(vars(sys.modules[module])["__file__"]))
        )

    def _is_unkeyed(self, module: str | None, importer: str | None) -> bool:
        """Whether it belongs to a library outside the key, which a plug-in loaded by its name."""
        if not (self.job.project and module and importer and Path(importer).resolve() in self.covered):
            return False
        return not versions_behind(module.partition(".")[0]).keys() <= self.job.record["libraries"].keys()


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


def main(description_file: str | Path) -> None:
    try:
        run_job(JobDescription.model_validate_json(Path(description_file).read_bytes()))
    except RobustSurvError as error:
        sys.exit(f"error: {error}")
    except SystemExit as ending:
        sys.exit(f"error: its code called sys.exit({ending.code!r}).")
    print(f"finished in {sum(os.times()[:4]):.1f} CPU seconds")  # with those of its forks


def run_job(job: JobDescription) -> None:
    """A failure at any point leaves no receipt, so a half-written result never passes as finished."""
    made_from = {key: outcome(read_receipt(receipt)) for key, receipt in job.inputs.items()}
    guard = Guard(job)
    script, spec = _load(job)
    guard.check()
    WORK.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=WORK) as name:
        scratch = Path(name)
        script["run"](spec, scratch, *[job.cores] * ("cores" in get_type_hints(script["run"])))
        guard.check()
        paths = sorted(path for path in scratch.rglob("*") if path.is_file())
        files = {path.relative_to(scratch).as_posix(): file_checksum(path) for path in paths}
        job.folder.mkdir(parents=True, exist_ok=True)
        for made in list(scratch.iterdir()):
            remove(job.folder / made.name)
            shutil.move(made, job.folder / made.name)
        content = job.record | {"folder": in_store(RECORDED, job.folder).as_posix(), "files": files}
        content |= {"made_from": made_from, "opened": guard.opened}
        (scratch / "receipt").write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
        if job.record["rule"] == "train":
            note_seconds(job.folder, time.process_time())
        shutil.move(scratch / "receipt", job.receipt)


def check_options(jobs: list[JobDescription]) -> None:
    """Only a model or a study knows its own options, so they are imported just when one is set."""
    for job in jobs:
        script, spec = _load(job)
        try:
            script["check"](spec)
        except RobustSurvError as error:  # as the plain class, which can cross to another process
            raise InputError(str(error)) from None


def _load(job: JobDescription) -> tuple[dict[str, Any], Any]:
    if job.project:
        sys.path[:0] = import_folders(job.project)
        drop_bytecode({module: Path(file) for file, (module, _) in job.files.items()})
    script = runpy.run_path(str(job.script))
    return script, get_type_hints(script["run"])["spec"].model_validate(job.spec)


if __name__ == "__main__":
    main(sys.argv[1])
