"""A study's folder: its tables, its figures, and the `study.json` that makes them a section of the report."""

import json
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from robustsurv.pages.sheet import as_svg
from robustsurv.pages.tables import write_csv


class StudyFolder:
    """Writes each table and figure at once. Those with a caption are also listed for the report."""

    def __init__(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.out = out
        self.listed: dict[str, list[dict[str, str]]] = {"tables": [], "figures": []}

    def table(self, name: str, table: pd.DataFrame, caption: str | None = None) -> None:
        write_csv(table, self.out / f"{name}.csv")
        if caption:
            self.listed["tables"].append({"file": f"{name}.csv", "caption": caption})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        (self.out / f"{name}.svg").write_text(as_svg(figure, name), encoding="utf-8")
        self.listed["figures"].append({"file": f"{name}.svg", "caption": caption})

    def finish(self, title: str, text: list[str]) -> None:
        content = {"title": title, "text": text, **self.listed}
        (self.out / "study.json").write_text(json.dumps(content, indent=2) + "\n")
