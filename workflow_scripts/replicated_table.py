"""A public table and its second readings as Parquet, checked against their checksum."""

from pathlib import Path

from robustsurv.benchmark.specs.faults import SECOND_FILE
from robustsurv.benchmark.specs.replicated import ReplicatedSpec
from robustsurv.data.replicated_tables import load_replicated


def run(spec: ReplicatedSpec, out: Path) -> None:
    table, second = load_replicated(spec.dataset, spec.once, spec.twice, spec.checksum)
    table.to_parquet(out / "table.parquet")
    second.to_parquet(out / SECOND_FILE)
