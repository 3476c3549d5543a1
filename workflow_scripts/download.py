"""A table of SurvSet as Parquet, checked against its checksum and mended."""

from pathlib import Path

from robustsurv.benchmark.specs.data import CatalogueSpec
from robustsurv.data.survset import load_survset, mend


def run(spec: CatalogueSpec, out: Path) -> None:
    table = load_survset(spec.dataset, spec.checksum)
    if spec.mends is not None:
        table = mend(table, **spec.mends)
    table.to_parquet(out / "table.parquet")
