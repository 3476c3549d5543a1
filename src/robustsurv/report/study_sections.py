"""The studies' sections of the page, from their folders."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.pages.gallery import Gallery
from robustsurv.pages.tables import MISSING, number

SHOWN_ROWS = 60


def read_study(name: str, folder: Path, gallery: Gallery) -> dict[str, Any]:
    """In a user's project git keeps a study's tables and not its figures, so a clone has those `undrawn`."""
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
