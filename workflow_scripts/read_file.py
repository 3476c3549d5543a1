"""A user's table as Parquet, with numbers in place of its identifiers."""

from pathlib import Path

from robustsurv.benchmark.specs.data import FileSpec
from robustsurv.benchmark.stages.cohort_file import write_cohort
from robustsurv.data.files.cohort import read_cohort


def run(spec: FileSpec, out: Path) -> None:
    write_cohort(read_cohort(spec.file, **spec.options), spec.options, out)
