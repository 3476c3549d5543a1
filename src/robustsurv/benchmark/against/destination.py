"""Where a joined run is written: never in the place of a run that measured all of its scores."""

import json
from collections.abc import Sequence
from pathlib import Path

from robustsurv.benchmark.named import check_name
from robustsurv.benchmark.parameters import presets
from robustsurv.benchmark.paths import RESULTS
from robustsurv.checksums import digest
from robustsurv.errors import InputError


def joined_folder(
    folder: Path, source: str, preset: str | None, settings: Sequence[str], name: str | None
) -> Path:
    """Within the `folder` of the run."""
    if name is not None:
        check_name(name)
        if name in presets(Path()):
            raise InputError(
                f'--name: {RESULTS / name} is where the preset "{name}" writes. Choose another name.'
            )
    tables = RESULTS / (name or "-".join(filter(None, [preset, f"against-{digest([source, settings])[:6]}"])))
    if Path(source).resolve() == (folder / tables).resolve():
        raise InputError(
            f"--against {source}: this run would replace those very scores. Give it another --name."
        )
    if _holds_own_run(folder / tables):
        raise InputError(f"{folder / tables} holds a run without --against. Give this one another --name.")
    return tables


def _holds_own_run(tables: Path) -> bool:
    try:
        return "borrowed" not in json.loads((tables / "provenance.json").read_bytes())
    except (OSError, ValueError):
        return False
