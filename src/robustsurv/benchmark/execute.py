"""Inside a job's process: run its stage in a scratch folder, move the files into place, write the receipt."""

import json
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from robustsurv.benchmark.keys import file_checksum, reachable_code
from robustsurv.benchmark.paths import SCRATCH
from robustsurv.errors import RobustSurvError

# A stage reads its parameters and its inputs' folders, and writes files into the last folder.
Stage = Callable[[Mapping[str, Any], Mapping[str, Path], Path], None]


def main(stage: Stage) -> None:
    """Run the job that the file named on the command line describes."""
    order = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        run_stage(stage, order)
    except RobustSurvError as error:
        sys.exit(f"error: {error}")
    print(f"finished in {time.process_time():.1f} CPU seconds")


def run_stage(stage: Stage, order: Mapping[str, Any]) -> None:
    """A failure at any point leaves no receipt, so a half-written result never passes as finished."""
    record, output = order["record"], Path(order["output"])
    with TemporaryDirectory(dir=SCRATCH / "work") as name:
        scratch = Path(name)
        stage(record["parameters"], {role: Path(path) for role, path in order["inputs"].items()}, scratch)
        if reachable_code(order["roots"]) != (record["code"], record["libraries"]):
            raise RobustSurvError("the code or a library changed after this run was planned. Run it again.")
        paths = sorted(path for path in scratch.rglob("*") if path.is_file())
        files = {path.relative_to(scratch).as_posix(): file_checksum(path) for path in paths}
        output.mkdir(parents=True, exist_ok=True)
        for made in scratch.iterdir():
            if made.is_dir() and (output / made.name).is_dir():
                shutil.rmtree(output / made.name)  # or a dropped dataset's figure would linger
            shutil.move(made, output / made.name)
        if order["inputs"].keys() == record["inputs"].keys():  # a summary of a failed run stays unfinished
            receipt = scratch / "receipt"
            receipt.write_text(json.dumps(record | {"files": files}, indent=1) + "\n")
            Path(order["receipt"]).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(receipt, order["receipt"])
