"""Split a table once per seed, and fit each split's preprocessing on its training rows."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.benchmark.stages.blocks import write_block
from robustsurv.data.new_rows import UnseenCategoryWarning, unlike_training
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, assign_parts
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array, as_outcomes

# The SAWAR paper's way of making every time positive.
_PUBLISHED_TIME_OFFSET = 1e-5


def split(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    table, features, reading = _read(inputs["table"])
    published = parameters["split"] == "published"
    cohort = _cohort(table, features, parameters, _PUBLISHED_TIME_OFFSET if published else 0)
    seeds = parameters["seeds"]
    if published:
        part = np.array(["012".find(code) for code in parameters["parts"]])
        cohort, parts = cohort[part >= 0], [part[part >= 0]] * len(seeds)
        # The paper gives a column to every level of the complete rows, in whichever part it occurs.
        frame = cohort.frame.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c)
        cohort = Cohort(frame, cohort.outcomes, cohort.weight, cohort.patient)
    else:
        parts = [assign_parts(cohort, parameters["shares"], seed) for seed in seeds]
    options = {"impute": parameters["impute"], "scale": parameters["scale"]}
    preprocessors = [
        Preprocessor(**options, levels="declared" if published else "seen").fit(cohort.frame[part == 0])
        for part in parts
    ]
    write_block(out, parameters["dataset"], cohort, seeds, parts, preprocessors)
    notes = {
        "dataset": parameters["dataset"],
        "rows": len(cohort),
        "patients": len(set(cohort.patient)),
        "events": int(cohort.outcomes.event.sum()),
        "columns": cohort.frame.shape[1],
        "rows_left_out": len(table) - len(cohort) + reading.get("rows_left_out", 0),
        "dropped": reading.get("dropped", {}) | parameters["drop"],
        "remarks": reading.get("remarks", []),
        "imputed": {name: int(count) for name, count in cohort.frame.isna().sum().items() if count},
        "rows_with_unseen_levels": {
            seed: _unseen(cohort, part, fitted)
            for seed, part, fitted in zip(seeds, parts, preprocessors, strict=True)
        },
    }
    (out / "notes.json").write_text(json.dumps(notes, indent=1))


def _read(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """The table with `pid`, `time` and `event`; the features; and the notes from reading a user's file."""
    table = pd.read_parquet(folder / "table.parquet")
    if not (folder / "reading.json").exists():
        return table, table.drop(columns=["pid", "time", "event"]), {}
    return (
        table,
        pd.read_parquet(folder / "features.parquet"),
        json.loads((folder / "reading.json").read_bytes()),
    )


def _cohort(
    table: pd.DataFrame, features: pd.DataFrame, parameters: Mapping[str, Any], offset: float
) -> Cohort:
    for name in parameters["drop"]:
        if name not in features:
            raise InputError(f"{parameters['dataset']}: data.drop: {unknown('column', name, features)}")
    time = (table["time"] + offset) / parameters["time_divisor"]
    outcomes = as_outcomes(pd.DataFrame({"time": time, "event": table["event"].isin(parameters["events"])}))
    patient = pd.factorize(table["pid"])[0]
    return Cohort(features.drop(columns=list(parameters["drop"])), outcomes, np.ones(len(table)), patient)


def _unseen(cohort: Cohort, part: Array, preprocessor: Preprocessor) -> int:
    """The held-out rows with a level that training lacked."""
    found = unlike_training(preprocessor, preprocessor.read(cohort.frame[part > 0]))
    return int(np.any([each.rows for each in found if each.warning is UnseenCategoryWarning], axis=0).sum())
