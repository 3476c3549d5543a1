"""A public table of competing causes as Parquet, checked against its checksum."""

from pathlib import Path

from robustsurv.benchmark.specs.data import RecipeSpec
from robustsurv.data.catalogue.entry import Recipe
from robustsurv.data.competing_tables import load_competing


def run(spec: RecipeSpec, out: Path) -> None:
    load_competing(Recipe(**spec.recipe), spec.checksum).to_parquet(out / "table.parquet")
