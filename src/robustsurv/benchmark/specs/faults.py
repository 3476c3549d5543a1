"""The job that scores trained models on faulty records."""

from pathlib import Path
from typing import Literal

from robustsurv.benchmark.specs.base import Dependencies, MethodSpec
from robustsurv.methods.definition import Named
from robustsurv.registry import CHANGED_SIDE
from robustsurv.wording import significant

# Beside a table that has second readings of some columns, with the same rows.
SECOND_FILE = "second.parquet"


def multiple_of(size: float, multiple: float) -> float:
    """The product as one would write it, so 3 times 0.1 is 0.3."""
    return significant(size * multiple, 12)


def metrics_of_faults(metrics: list[str]) -> list[str]:
    """Faults are scored by the run's `metrics`, and by the share of patients who change side."""
    return list(dict.fromkeys([*metrics, CHANGED_SIDE]))


class SizedFault(Named, frozen=True):
    size: float


class FaultsSpec(MethodSpec):
    """A job on the `models` of a training job. `second` is the folder of a table that has second readings."""

    rule = "faults"

    models: Path
    second: Path | None
    rows: Literal["test", "validation"]
    faults: list[SizedFault]
    metrics: list[Named]
    protocol: Literal["default", "published"]

    @property
    def dependencies(self) -> Dependencies:
        named = (
            *self.model_code,
            *dict.fromkeys(("fault", fault.source) for fault in self.faults),
            *(("metric", metric.source) for metric in self.metrics),
        )
        return Dependencies("faults", named, self.unused)
