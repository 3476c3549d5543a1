"""The candidates of a tuning job, and what it keeps of its search."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from robustsurv.benchmark.specs.tune import TUNING_FILE, TuneSpec
from robustsurv.benchmark.stages.train import candidates, check_method, grid_entries
from robustsurv.models.base import SurvivalModel


def check_grids(spec: TuneSpec) -> None:
    """Refuse any entry's options without training."""
    for part in spec.parts:
        check_method(part)


def all_candidates(spec: TuneSpec) -> list[SurvivalModel]:
    """An unfitted model for each entry."""
    return [model for part in spec.parts for model in candidates(part)]


def all_entries(spec: TuneSpec) -> list[dict[str, Any]]:
    """The options that the grids set, in the order of `all_candidates`."""
    return [entry for part in spec.parts for entry in grid_entries(part)]


def store_tuning(
    spec: TuneSpec, scores: Sequence[Sequence[Mapping[str, Any]]], chosen: Sequence[int], out: Path
) -> None:
    """For each seed, `scores` has every entry's by name, and `chosen` the position of the one kept."""
    rows = [
        {"seed": seed, "options": entry, **found, "chosen": index == best}
        for seed, own, best in zip(spec.seeds, scores, chosen, strict=True)
        for index, (entry, found) in enumerate(zip(all_entries(spec), own, strict=True))
    ]
    (out / TUNING_FILE).write_text(json.dumps(rows, indent=1))
