"""The job that makes a table with second readings."""

from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.benchmark.specs.data import TableSpec


class ReplicatedSpec(TableSpec):
    """The fields are those of its entry in the catalogue."""

    checksum: str
    once: tuple[str, ...]
    twice: tuple[str, ...]

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("replicated_table")
