"""Draw the figures, and write them with the tables and the studies into one page."""

from pathlib import Path

from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.report.build import report


def run(spec: ReportSpec, out: Path, cores: int) -> None:
    report(spec, out, cores)
