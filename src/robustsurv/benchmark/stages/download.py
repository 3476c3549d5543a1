"""A SurvSet table, checked against its pinned checksum, as Parquet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustsurv.data.survset import load_survset


def download(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    load_survset(parameters["table"], parameters["checksum"]).to_parquet(out / "table.parquet")
