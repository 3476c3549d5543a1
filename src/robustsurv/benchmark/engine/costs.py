"""What each method's training cost. No two rebuilds agree on it, so it stays out of all that DVC records.

A job's time is that of its whole process, with loading, any grid search and saving. Times are kept under
.snakemake/ and in the logs, and either is enough. A job that came by ``dvc pull`` has none.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from robustsurv.benchmark.engine.publishing import withdraw
from robustsurv.benchmark.engine.store import key_of
from robustsurv.benchmark.paths import LOGS, SCRATCH

COST_FILE = "cost.csv"
_NOTES = SCRATCH / "cpu-seconds"
_LOG_ENDING = re.compile(rb"^finished in (\d+\.\d+) CPU seconds$", re.MULTILINE)
_UNKNOWN = "unknown"


class Cost(NamedTuple):
    """One method's training. The seconds are None unless all of its `models` were `timed`."""

    method: str
    models: int
    timed: int
    cpu_seconds: float | None
    per_model: float | None


def note_seconds(folder: Path, seconds: float) -> None:
    """Keep the time of the job that fills `folder`, in a place that outlasts its log."""
    _NOTES.mkdir(parents=True, exist_ok=True)
    _note(folder).write_text(f"{seconds:.3f}\n")


def forget_seconds(folder: Path) -> None:
    _note(folder).unlink(missing_ok=True)


def training_costs(methods: Sequence[str], models: int, folders: Iterable[Path], root: Path) -> list[Cost]:
    """A line for each method.

    Args:
        models: How many each method has: one for every dataset and seed.
        folders: Those of the finished training jobs, relative to `root`, the folder of the run.
    """
    timed, total = dict.fromkeys(methods, 0), dict.fromkeys(methods, 0.0)
    for folder in {folder.with_suffix("").parts[2:]: folder for folder in folders}.values():
        if (seconds := _seconds(folder, root)) is not None:
            first, last = map(int, folder.stem.split("-"))
            timed[folder.parent.name] += last - first + 1
            total[folder.parent.name] += seconds
    return [
        Cost(method, models, models, total[method], total[method] / models)
        if timed[method] == models
        else Cost(method, models, timed[method], None, None)
        for method in methods
    ]


def write_costs(costs: Iterable[Cost], results: Path) -> None:
    """cost.csv. A user's own file of that name is set aside."""
    withdraw_costs(results)
    if (results / COST_FILE).exists():
        withdraw([results / COST_FILE])
    with (results / COST_FILE).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(Cost._fields)
        writer.writerows([*cost[:3], *("" if s is None else f"{s:.6g}" for s in cost[3:])] for cost in costs)


def withdraw_costs(results: Path) -> None:
    """Delete cost.csv, if a run wrote it."""
    with suppress(OSError):
        if (results / COST_FILE).read_bytes().startswith(",".join(Cost._fields).encode() + b"\n"):
            (results / COST_FILE).unlink()


def cost_table(results: Path) -> str:
    """cost.csv, for a terminal."""
    from tabulate import tabulate

    with (results / COST_FILE).open(encoding="utf-8", newline="") as file:
        costs = list(csv.DictReader(file))
    why = "A job is timed in the folder where it runs, and DVC carries no times."
    if not any(cost["cpu_seconds"] for cost in costs):
        return f"## Training cost\n\nUnknown. {why}"
    rows = [[cost["method"], _shown(cost["cpu_seconds"]), _shown(cost["per_model"])] for cost in costs]
    table = tabulate(
        rows,
        ["method", "in all", "per model"],
        "pipe",
        disable_numparse=True,
        colalign=("left", *["right"] * 2),
    )
    parts = [
        "## Training cost",
        f"CPU seconds, with any tuning. Models per method: {costs[0]['models']}.",
        table,
    ]
    return "\n\n".join(parts + [why] * (not all(cost["cpu_seconds"] for cost in costs)))


def _shown(seconds: str) -> str:
    if not seconds:
        return _UNKNOWN
    return "<0.01" if float(seconds) < 0.01 else f"{float(seconds):,.{2 if float(seconds) < 100 else 0}f}"


def _note(folder: Path) -> Path:
    return _NOTES / key_of(folder)


def _seconds(folder: Path, root: Path) -> float | None:
    with suppress(OSError, ValueError):
        return float((root / _note(folder)).read_text())
    with suppress(OSError):  # without .snakemake/, or for a job of an earlier version, the log still says it
        if found := _LOG_ENDING.search((root / LOGS / f"{Path(*folder.parts[2:])}.log").read_bytes()):
            return float(found[1])
    return None
