"""Train every entry of a grid, keep each seed's best on its validation rows, and keep every score."""

from pathlib import Path

from robustsurv.benchmark.specs.selection import SelectSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.selection import check_criteria, select
from robustsurv.benchmark.stages.train import store_block
from robustsurv.benchmark.stages.tune import check_grids, store_tuning


def check(spec: SelectSpec) -> None:
    check_grids(spec)
    check_criteria(spec)


def run(spec: SelectSpec, out: Path) -> None:
    block = read_block(spec.split)
    searches = select(spec, [member.split for member in block])
    store_tuning(spec, [each.records for each in searches], [each.chosen for each in searches], out)
    store_block(block, [each.model for each in searches], out)
