"""A user's file in the data store, with numbers in place of its identifiers."""

import json
from pathlib import Path

import pandas as pd

from robustsurv.data.files.cohort import FileCohort


def write_cohort(cohort: FileCohort, out: Path) -> None:
    outcomes = {
        "pid": cohort.patient,
        "time": cohort.outcomes.time,
        "event": cohort.outcomes.event.astype(int),
    }
    pd.DataFrame(outcomes).to_parquet(out / "table.parquet")
    # Apart from the outcomes, since a feature may itself be called "time". Its attributes hold the readings.
    cohort.features.to_parquet(out / "features.parquet")
    reading = {
        "dropped": cohort.dropped,
        "remarks": cohort.remarks,
        "rows_left_out": cohort.rows_left_out,
        "for_prediction": {"id": cohort.id_column},
    }
    (out / "reading.json").write_text(json.dumps(reading, indent=1))
