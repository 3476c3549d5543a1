"""Run one of the registered studies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustsurv.registry import STUDIES


def study(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    entry = STUDIES[parameters["study"]]
    options = parameters["options"] | ({"file": str(inputs["file"])} if "file" in inputs else {})
    entry.load()(out, entry.load("Options")(**options))
    if "file" in inputs:
        (out / ".gitignore").write_text("# The figures show single patients and their times.\n*\n")
