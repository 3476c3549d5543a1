"""One job of the workflow, and the receipt that proves it finished."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from robustsurv.benchmark.keys import Code, content_checksum, digest, file_checksum, reachable_code
from robustsurv.benchmark.paths import DATA_STORE, LOGS, RESULT_STORE

RECEIPT = "receipt.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Job:
    """Its key hashes its parameters, its inputs' keys, its code and its libraries, and is part of its path.

    So a finished job is never stale: any change that matters asks for another path.

    Attributes:
        rule: Also the name of its script in ``workflow_scripts/``.
        name: Such as ``zinc/sawar/0-4``.
        modules: Code that it loads through the registry, where no import statement shows it.
        destination: Where files with stable names go. By default they go in the keyed folder.
        given: Files or folders that no job makes, by role. Their content is in the key, their path is not.
            The stage finds them among its inputs.
        rows, cost: Size and rough run time, for resources and the progress line. Not part of the key.
    """

    rule: str
    name: str
    parameters: Mapping[str, Any]
    inputs: Mapping[str, "Job"] = field(default_factory=dict)
    modules: Sequence[str] = ()
    destination: Path | None = None
    rows: int = 0
    cost: float = 0
    given: Mapping[str, Path] = field(default_factory=dict)

    @cached_property
    def roots(self) -> list[str]:
        return [f"workflow_scripts.{self.rule}", *self.modules]

    @cached_property
    def code(self) -> Code:
        return reachable_code(self.roots)

    @cached_property
    def record(self) -> dict[str, Any]:
        """Everything that the result depends on."""
        return {
            "format_version": FORMAT_VERSION,
            "rule": self.rule,
            "name": self.name,
            "parameters": self.parameters,
            "inputs": {role: job.key for role, job in self.inputs.items()},
            "given": {role: content_checksum(path) for role, path in self.given.items()},
            "code": self.code.sources,
            "libraries": self.code.libraries,
        }

    @cached_property
    def key(self) -> str:
        return digest(self.record)

    @property
    def folder(self) -> Path:
        store = DATA_STORE if self.rule in ("download", "split") else RESULT_STORE
        return store / self.rule / f"{self.name}.{self.key}"

    @property
    def output(self) -> Path:
        """The folder that holds its files."""
        return self.destination or self.folder

    @property
    def receipt(self) -> Path:
        """Written last, with the checksum of every file. It is the output that Snakemake sees."""
        return self.folder / RECEIPT

    @property
    def log(self) -> Path:
        return LOGS / self.rule / f"{self.name}.{self.key}.log"

    def is_done(self) -> bool:
        """Whether the receipt and every file that it lists are there and whole."""
        receipt = whole_receipt(self.receipt)
        return receipt is not None and receipt["folder"] == self.output.as_posix()


def whole_receipt(path: Path) -> dict[str, Any] | None:
    """A receipt's content, if every file that it lists still has its checksum."""
    try:
        receipt = json.loads(path.read_bytes())
        files = receipt["files"].items()
        whole = all(file_checksum(Path(receipt["folder"], name)) == checksum for name, checksum in files)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return receipt if whole else None
