"""One job of the workflow, and the receipt that proves it finished."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from robustsurv.benchmark.keys import Code, covered_code
from robustsurv.benchmark.paths import DATA_STORE, LOGS, PIPELINE, RESULT_STORE, UNRECORDED, in_store
from robustsurv.benchmark.specs.base import Spec
from robustsurv.checksums import content_checksum, digest, file_checksum

RECEIPT = "receipt.json"
FORMAT_VERSION = 1

_Spec = TypeVar("_Spec", bound=Spec, covariant=True)
# `read_receipt`, which a look at many jobs caches.
ReceiptReader = Callable[[Path], dict[str, Any] | None]


@dataclass(frozen=True, eq=False)
class Job(Generic[_Spec]):
    """Its key hashes its spec, its inputs' keys, its code and its libraries, and is part of its path.

    So a finished job is never stale: any change that matters asks for another path.

    Attributes:
        project: The folder from which plug-ins are imported.
        given: Files or folders that no job makes, by role. Their content is in the key, their path is not.
        rows, cost: Size and rough run time, for resources and the progress line. Not part of the key.
    """

    spec: _Spec
    inputs: Sequence["Job[Any]"] = ()
    project: Path | None = None
    given: Mapping[str, Path] = field(default_factory=dict)
    rows: int = 0
    cost: float = 0

    @property
    def rule(self) -> str:
        return self.spec.rule

    @property
    def name(self) -> str:
        """Such as ``zinc/sawar/0-4``."""
        return self.spec.name

    @property
    def has_plugins(self) -> bool:
        return self.spec.dependencies.has_plugins

    @cached_property
    def code(self) -> Code:
        return covered_code(self.spec.dependencies, self.project)

    @cached_property
    def record(self) -> dict[str, Any]:
        """Everything that the result depends on. Whether an input is recorded yet plays no part."""
        parameters = self.spec.model_dump_json(exclude=set(self.given))
        for job in self.inputs:
            parameters = parameters.replace(job.folder.as_posix(), job.recorded_folder.as_posix())
        return {
            "format_version": FORMAT_VERSION,
            "rule": self.rule,
            "name": self.name,
            "parameters": json.loads(parameters),
            "inputs": {f"{job.rule}/{job.name}": job.key for job in self.inputs},
            "given": {role: content_checksum(path) for role, path in self.given.items()},
            "code": self.code.meanings,
            "entries": self.code.entries,
            "libraries": self.code.libraries,
        }

    @cached_property
    def key(self) -> str:
        return digest(self.record)

    @cached_property
    def recorded_folder(self) -> Path:
        store = DATA_STORE if self.rule in ("download", "split") else RESULT_STORE
        return store / self.rule / f"{self.name}.{self.key}"

    @cached_property
    def folder(self) -> Path:
        """Where its files are, or will be. Ask in the folder of the run."""
        waits = PIPELINE.exists() and not self.recorded_folder.exists()
        return in_store(UNRECORDED, self.recorded_folder) if waits else self.recorded_folder

    @property
    def receipt(self) -> Path:
        """Written last, with the checksum of every file."""
        return self.folder / RECEIPT

    @property
    def log(self) -> Path:
        return LOGS / self.rule / f"{self.name}.{self.key}.log"

    def files(self) -> dict[str, str]:
        """The checksum of each file that it wrote, by name. Only for a finished job."""
        return json.loads(self.receipt.read_bytes())["files"]

    def is_done(self, read: ReceiptReader | None = None) -> bool:
        """Whether the receipt and every file that it lists are there and whole."""
        receipt = (read or read_receipt)(self.receipt)
        return receipt is not None and holds(self.folder, receipt["files"])

    def is_outdated(self, read: ReceiptReader) -> bool:
        """Whether something that no key can foresee has changed since it ran.

        An input may have been made again with other bytes, or a file that a plug-in opened may differ.
        """
        receipt = read(self.receipt) or {}
        if not holds(self.project or Path(), receipt.get("opened", {})):
            return True
        was = receipt.get("made_from", {})
        outcomes = {job.key: outcome(read(job.receipt)) for job in self.inputs}
        return any(now and was.get(key, now) != now for key, now in outcomes.items())


def read_receipt(path: Path) -> dict[str, Any] | None:
    """None for a missing or damaged one."""
    try:
        receipt = json.loads(path.read_bytes())
        whole = isinstance(receipt["files"], dict) and {"rule", "name", "inputs", "folder"} <= receipt.keys()
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return receipt if whole else None


def outcome(receipt: Mapping[str, Any] | None) -> str | None:
    """A hash of all that a job wrote, or None if it has not finished."""
    return digest(receipt["files"]) if receipt else None


def holds(folder: Path, files: Mapping[str, str]) -> bool:
    """Whether each of these files is in `folder` with its checksum."""
    try:
        return all(file_checksum(folder / name) == checksum for name, checksum in files.items())
    except OSError:
        return False
