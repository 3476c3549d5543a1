"""Collect the sweeps, and write the scores, the ranks, their tests and the tables."""

from pathlib import Path

from robustsurv.benchmark.specs.summaries import TablesSpec
from robustsurv.benchmark.stages.tables import collect, write_summaries


def run(spec: TablesSpec, out: Path) -> None:
    write_summaries(collect(spec), out)
