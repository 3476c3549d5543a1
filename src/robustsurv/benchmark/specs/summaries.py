"""The jobs whose files are published under stable names. An input that is None did not finish."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from robustsurv.benchmark.specs.base import Spec


class MethodInput(BaseModel, frozen=True):
    name: str
    dataset: str
    method: str
    seeds: tuple[int, ...]
    folder: Path | None


class TablesSpec(Spec):
    """Every score of a run.

    Attributes:
        trainings: The training jobs that finished.
        provenance: What is known of the run before it starts, as docs/results.md describes it.
        published: The checksum of each of the SAWAR paper's tables.
        against: Another run's scores, among which this run's are set.
    """

    rule = "tables"

    splits: list[Path]
    trainings: list[MethodInput] = []
    sweeps: list[MethodInput]
    faults: list[MethodInput] = []
    attacks: list[str]
    eps: list[float]
    metrics: list[str]
    provenance: dict[str, Any]
    published: dict[str, str]
    against: Path | None = None


class ReportSpec(Spec):
    """`recommends` says whether a `recommendation` was asked for. `templates` holds their checksums."""

    rule = "report"

    tables: Path | None
    descriptions: list[Path]
    recommends: bool = False
    recommendation: Path | None = None
    studies: dict[str, Path] = {}
    templates: dict[str, str] = {}
    page: str = "report.html"
