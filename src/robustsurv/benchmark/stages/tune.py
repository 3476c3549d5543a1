"""What a tuning job keeps of its search."""

import json
from pathlib import Path

from robustsurv.benchmark.specs.tune import TUNING_FILE, TuneSpec
from robustsurv.benchmark.stages.train import grid_entries
from robustsurv.outcomes import Array


def store_tuning(spec: TuneSpec, scores: Array, out: Path) -> None:
    """`scores` has a row for each candidate and a column for each seed."""
    rows = [
        {"seed": seed, "options": entry, "ibs": float(score), "chosen": bool(index == column.argmin())}
        for seed, column in zip(spec.seeds, scores.T, strict=True)
        for index, (entry, score) in enumerate(zip(grid_entries(spec), column, strict=True))
    ]
    (out / TUNING_FILE).write_text(json.dumps(rows, indent=1))
