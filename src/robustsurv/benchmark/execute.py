"""Inside a job's process: run its stage in a scratch folder, move the files into place, write the receipt."""

import json
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from robustsurv.benchmark.keys import (
    content_checksum,
    file_checksum,
    forget_sources,
    library_version,
    reachable_code,
)
from robustsurv.benchmark.ownership import remember, remove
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
    inputs = {role: Path(path) for role, path in (order["inputs"] | order["given"]).items()}
    _check_unchanged(order)
    with TemporaryDirectory(dir=SCRATCH / "work") as name:
        scratch = Path(name)
        stage(record["parameters"], inputs, scratch)
        _check_unchanged(order)
        paths = sorted(path for path in scratch.rglob("*") if path.is_file())
        files = {path.relative_to(scratch).as_posix(): file_checksum(path) for path in paths}
        if order["summary"]:
            remember(output, files)
        output.mkdir(parents=True, exist_ok=True)
        for made in list(scratch.iterdir()):
            remove(output / made.name)  # or a dropped dataset's figure would linger
            shutil.move(made, output / made.name)
        if order["receipt"]:
            receipt = scratch / "receipt"
            content = record | {"folder": output.as_posix(), "files": files}
            receipt.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
            Path(order["receipt"]).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(receipt, order["receipt"])


def _check_unchanged(order: Mapping[str, Any]) -> None:
    """A result may carry a key only if it was made from what the key describes."""
    record = order["record"]
    changed = [name for name, version in record["libraries"].items() if library_version(name) != version]
    changed += [
        path for role, path in order["given"].items() if content_checksum(Path(path)) != record["given"][role]
    ]
    if any(file_checksum(Path(path)) != checksum for path, checksum in order["files"].items()):
        forget_sources()
        now = reachable_code(order["roots"]).sources  # a new comment is no change
        changed += [name for name, meaning in record["code"].items() if now.get(name) != meaning]
    if changed:
        raise RobustSurvError(f"{', '.join(changed)} changed after this run was planned. Run it again.")
