"""Dividing a stored table's patients, and noting what that did to the data."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.benchmark.specs.data import SplitSpec
from robustsurv.data.new_rows import UnseenCategoryWarning, unlike_training
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, assign_parts, benchmark_cohort
from robustsurv.outcomes import Array

# The SAWAR paper's way of making every time positive.
_PUBLISHED_TIME_OFFSET = 1e-5


def read_table(spec: SplitSpec) -> tuple[Cohort, dict[str, Any]]:
    """The rows, and the notes from reading a user's file."""
    features, reading = None, {}
    if (spec.table / "reading.json").exists():
        features = pd.read_parquet(spec.table / "features.parquet")
        reading = json.loads((spec.table / "reading.json").read_bytes())
    cohort = benchmark_cohort(
        pd.read_parquet(spec.table / "table.parquet"),
        features,
        events=spec.events,
        competing=spec.competing,
        drop=spec.drop,
        time_offset=_PUBLISHED_TIME_OFFSET if spec.published else 0,
        time_divisor=spec.time_divisor,
        place=f"{spec.dataset}: data.drop",
    )
    return cohort, reading


def divide(spec: SplitSpec, cohort: Cohort) -> tuple[Cohort, list[Array]]:
    """The rows that are used, and for each seed their parts: 0 trains, 1 validates and 2 tests."""
    if not spec.published:
        return cohort, [assign_parts(cohort, spec.shares, seed) for seed in spec.seeds]
    part = np.array(["012".find(code) for code in spec.published])
    cohort = cohort[part >= 0]
    # The paper gives a column to every level of the complete rows, in whichever part it occurs.
    frame = cohort.frame.apply(lambda c: c.cat.remove_unused_categories() if c.dtype == "category" else c)
    return Cohort(frame, cohort.outcomes, cohort.weight, cohort.patient), [part[part >= 0]] * len(spec.seeds)


def fit_preprocessors(spec: SplitSpec, cohort: Cohort, parts: Sequence[Array]) -> list[Preprocessor]:
    return [
        Preprocessor(
            impute=spec.impute, scale=spec.scale, levels="declared" if spec.published else "seen"
        ).fit(cohort.frame[part == 0])
        for part in parts
    ]


def notes(
    spec: SplitSpec,
    cohort: Cohort,
    parts: Sequence[Array],
    preprocessors: Sequence[Preprocessor],
    reading: Mapping[str, Any],
    left_out: int,
) -> dict[str, Any]:
    """The dataset's entry in provenance.json."""
    return {
        "dataset": spec.dataset,
        "rows": len(cohort),
        "patients": len(set(cohort.patient)),
        "events": int(cohort.outcomes.event.sum()),
        **({"competing_events": int(cohort.outcomes.competes.sum())} if spec.competing else {}),
        "columns": cohort.frame.shape[1],
        "rows_left_out": left_out + reading.get("rows_left_out", 0),
        "dropped": reading.get("dropped", {}) | spec.drop,
        "remarks": reading.get("cautions", []) + reading.get("remarks", []),
        "imputed": {name: int(count) for name, count in cohort.frame.isna().sum().items() if count},
        "rows_with_unseen_levels": {
            seed: _unseen(cohort, part, fitted)
            for seed, part, fitted in zip(spec.seeds, parts, preprocessors, strict=True)
        },
    }


def _unseen(cohort: Cohort, part: Array, preprocessor: Preprocessor) -> int:
    """The held-out rows with a level that training lacked."""
    found = unlike_training(preprocessor.schema_, preprocessor.read(cohort.frame[part > 0]))
    return int(np.any([each.rows for each in found if each.warning is UnseenCategoryWarning], axis=0).sum())
