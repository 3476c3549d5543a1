"""A dataset's table as Parquet: SurvSet's, checked against its checksum and mended, or a user's file."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from robustsurv.data.survset import load_survset, mend


def download(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    if "file" in inputs:
        # Not an import statement, or an edit to the file reader would retrain the catalogue's models.
        import_module("robustsurv.benchmark.stages.cohort_file").store(parameters, inputs["file"], out)
    else:
        table = load_survset(parameters["table"], parameters["checksum"])
        if "mends" in parameters:
            table = mend(table, **parameters["mends"])
        table.to_parquet(out / "table.parquet")
