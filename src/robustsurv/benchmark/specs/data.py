"""From a dataset's name to its splits."""

from pathlib import Path
from typing import Any, Literal

from robustsurv.benchmark.specs.base import BlockSpec, Dependencies, Spec
from robustsurv.entries import Imputation


class TableSpec(Spec):
    rule = "download"

    dataset: str

    @property
    def name(self) -> str:
        return self.dataset


class CatalogueSpec(TableSpec):
    """A table of SurvSet. Without `mends` it stays as SurvSet has it."""

    checksum: str
    mends: dict[str, Any] | None


class RecipeSpec(TableSpec):
    """A catalogue table of competing causes. `recipe` holds the fields of a `Recipe`."""

    checksum: str
    recipe: dict[str, Any]

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("competing_table")


class FileSpec(TableSpec):
    """A user's table, with the options of `read_cohort`."""

    file: Path
    format: str
    options: dict[str, Any]

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("read_file")


class SplitSpec(BlockSpec):
    """One split for each seed.

    Attributes:
        events: The codes that count as the event.
        competing: Those that compete with it.
        drop: Columns to leave out, each with the reason.
        published: Each row's part in the SAWAR paper's split, if that is used in place of `shares`.
    """

    rule = "split"

    table: Path
    events: tuple[int, ...]
    competing: tuple[int, ...] = ()
    drop: dict[str, str]
    shares: tuple[float, float, float]
    published: str | None
    impute: Imputation
    scale: Literal["standard", "minmax"]
    time_divisor: float

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.block}"
