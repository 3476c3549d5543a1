"""A user's table as Parquet, with numbers in place of its identifiers."""

import json
from pathlib import Path

import pandas as pd

from robustsurv.benchmark.specs.data import FileSpec
from robustsurv.data.files.cohort import read_cohort


def run(spec: FileSpec, out: Path) -> None:
    cohort = read_cohort(spec.file, **spec.options)
    outcomes = {
        "pid": cohort.patient,
        "time": cohort.outcomes.time,
        "event": cohort.outcomes.codes.astype(int),
    }
    pd.DataFrame(outcomes).to_parquet(out / "table.parquet")
    # Apart from the outcomes, since a feature may itself be called "time". Its attributes hold the readings.
    cohort.features.to_parquet(out / "features.parquet")
    reading = {name: getattr(cohort, name) for name in ("dropped", "remarks", "cautions", "rows_left_out")}
    (out / "reading.json").write_text(json.dumps(reading, indent=1))
