"""The page's tables as text: every mean score at a chosen eps, and the studies' sections."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.benchmark.summary.layouts import left_out
from robustsurv.benchmark.summary.leaderboard import means_with_intervals
from robustsurv.benchmark.summary.ranks import Block, complete_block, tied
from robustsurv.benchmark.summary.results import Results, Setting, eps_text
from robustsurv.pages.gallery import Gallery
from robustsurv.pages.tables import MISSING, number

SHOWN_ROWS = 60


def figure(value: float) -> str:
    """A score as the page writes it."""
    return MISSING if math.isnan(value) else number(value).replace("inf", "∞")


def tables_by_eps(results: Results) -> dict[str, dict[str, dict[str, Any]]]:
    """By metric and eps: the `notes`, and for each attack a cell per method, in the run's order.

    A cell is whether it is the best, the mean, and the interval's ends if it has one.
    """
    tables: dict[str, dict[str, dict[str, Any]]] = {metric: {} for metric in results.metrics}
    for metric, own in tables.items():
        for eps in results.eps:
            blocks = [complete_block(results, Setting(attack, eps), metric) for attack in results.attacks]
            columns = [_cells(results, block) for block in blocks]
            own[eps_text(eps)] = {"columns": columns, "notes": left_out(blocks)}
    return tables


def _cells(results: Results, block: Block) -> list[list[Any]]:
    cells = {method: [0, MISSING] for method in results.methods}
    if block.datasets:
        means, lows, highs = means_with_intervals(results, block)
        best = tied(means, means.max() if block.higher_is_better else means.min())
        best &= block.higher_is_better is not None and not best.all()
        for method, bold, mean, low, high in zip(block.methods, best, means, lows, highs, strict=True):
            cells[method] = [int(bold), *map(figure, (mean, low, high) if math.isfinite(high) else (mean,))]
    return list(cells.values())


def read_study(name: str, folder: Path, gallery: Gallery) -> dict[str, Any]:
    """Git keeps a study's tables and not its figures, so a fresh clone lacks those. They are `undrawn`."""
    study = json.loads((folder / "study.json").read_bytes())
    figures = study.get("figures", [])
    drawn = [entry for entry in figures if (folder / entry["file"]).is_file()]
    return {
        "name": name,
        "title": study["title"],
        "text": study.get("text", []),
        "tables": [entry | _table(folder / entry["file"]) for entry in study.get("tables", [])],
        "figures": [
            entry
            | {
                "image": gallery.image(
                    (folder / entry["file"]).read_bytes(), entry["caption"], f"studies/{name}/{entry['file']}"
                )
            }
            for entry in drawn
        ],
        "undrawn": len(figures) - len(drawn),
    }


def _table(path: Path) -> dict[str, Any]:
    # Only an empty cell is missing: "NA" and "None" can be a level's name.
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    numeric = [kind.kind in "iuf" for kind in table.dtypes]
    rows = [[_cell(value) for value in row] for row in table.head(SHOWN_ROWS).itertuples(index=False)]
    return {"head": list(table.columns), "numeric": numeric, "rows": rows, "count": len(table)}


def _cell(value: object) -> str:
    if pd.isna(value):
        return MISSING
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e6 else number(value)
    return str(value)
