"""Inside a job's process: run its script in a scratch folder, move the files into place, write the receipt.

Usage: ``python -m robustsurv.benchmark.running.execute ORDER``

A script defines ``run(spec, out)``, which writes files into the folder `out`. It may define ``check(spec)``,
which refuses bad options before any job starts.
"""

import json
import runpy
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_type_hints

from robustsurv.benchmark.job import Receipts
from robustsurv.benchmark.paths import WORK, import_folders
from robustsurv.benchmark.running.costs import note_seconds
from robustsurv.benchmark.running.folders import remove
from robustsurv.benchmark.running.guard import Guard
from robustsurv.benchmark.running.order import Order
from robustsurv.benchmark.running.sources import drop_bytecode
from robustsurv.checksums import file_checksum
from robustsurv.errors import InputError, RobustSurvError


def main(order_file: str | Path) -> None:
    try:
        run_job(Order.model_validate_json(Path(order_file).read_bytes()))
    except RobustSurvError as error:
        sys.exit(f"error: {error}")
    except SystemExit as ending:
        sys.exit(f"error: its code called sys.exit({ending.code!r}).")
    print(f"finished in {time.process_time():.1f} CPU seconds")


def run_job(order: Order) -> None:
    """A failure at any point leaves no receipt, so a half-written result never passes as finished."""
    made_from = {key: Receipts().outcome(receipt) for key, receipt in order.inputs.items()}
    guard = Guard(order)
    script, spec = _load(order)
    guard.check()
    WORK.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=WORK) as name:
        scratch = Path(name)
        script["run"](spec, scratch)
        guard.check()
        paths = sorted(path for path in scratch.rglob("*") if path.is_file())
        files = {path.relative_to(scratch).as_posix(): file_checksum(path) for path in paths}
        order.folder.mkdir(parents=True, exist_ok=True)
        for made in list(scratch.iterdir()):
            remove(order.folder / made.name)
            shutil.move(made, order.folder / made.name)
        content = order.record | {"folder": order.folder.as_posix(), "files": files}
        content |= {"made_from": made_from, "opened": guard.opened}
        (scratch / "receipt").write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")
        if order.record["rule"] == "train":
            note_seconds(order.folder, time.process_time())
        shutil.move(scratch / "receipt", order.receipt)


def check_options(orders: list[Order]) -> None:
    """Only a model or a study knows its own options, so they are imported just when one is set."""
    for order in orders:
        script, spec = _load(order)
        try:
            script["check"](spec)
        except RobustSurvError as error:  # as the plain class, which can cross to another process
            raise InputError(str(error)) from None


def _load(order: Order) -> tuple[dict[str, Any], Any]:
    if order.project:
        sys.path[:0] = import_folders(order.project)
        drop_bytecode({module: Path(file) for file, (module, _) in order.files.items()})
    script = runpy.run_path(str(order.script))
    return script, get_type_hints(script["run"])["spec"].model_validate(order.spec)


if __name__ == "__main__":
    main(sys.argv[1])
