"""Collect the sweeps, and write the summaries."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd


def tables(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    found = [
        pd.read_parquet(inputs[role] / "metrics.parquet") for role in parameters["cells"] if role in inputs
    ]
    scores = pd.concat(found, ignore_index=True)
    scores.to_parquet(out / "metrics.parquet")
    (out / "summary.md").write_text(scores.groupby("method")["value"].count().to_markdown())
