"""A user's file in the data store, with numbers in place of its identifiers."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.data.files.cohort import FileCohort


def write_cohort(cohort: FileCohort, options: Mapping[str, Any], out: Path) -> None:
    """`options` are those with which it was read."""
    outcomes = {
        "pid": cohort.patient,
        "time": cohort.outcomes.time,
        "event": cohort.outcomes.codes.astype(int),
    }
    pd.DataFrame(outcomes).to_parquet(out / "table.parquet")
    # Apart from the outcomes, since a feature may itself be called "time". Its attributes hold the readings.
    cohort.features.to_parquet(out / "features.parquet")
    pd.DataFrame({"row": cohort.row_numbers}).to_parquet(out / "rows.parquet")
    codes = {
        name: options[name]
        for name in ("event_values", "competing_values", "censor_values", "where")
        if name in options
    }
    reading = {
        "dropped": cohort.dropped,
        "remarks": cohort.remarks,
        "cautions": cohort.cautions,
        "spellings": cohort.spellings,
        "rows_left_out": cohort.rows_left_out,
        "for_prediction": {"id": cohort.id_column, "outcome": cohort.outcome_columns | codes},
    }
    (out / "reading.json").write_text(json.dumps(reading, indent=1))
