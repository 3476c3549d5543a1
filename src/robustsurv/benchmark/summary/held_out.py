"""The development tables beside the others, on which no method was tuned."""

from pathlib import Path

import pandas as pd

from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.results import Results
from robustsurv.benchmark.summary.standings import leading_setting, standings
from robustsurv.benchmark.summary.standings_tables import long_form, standings_tables
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.catalogue.faulty import FAULTY
from robustsurv.pages.tables import Table, markdown_paragraph, write_csv
from robustsurv.wording import WIDTH, counted

# A run may also hold the table that a development table replaces, on which the methods were tuned too.
_TUNED_ON = {*DEVELOPMENT, *(name for name, entry in FAULTY.items() if entry.replacement in DEVELOPMENT)}


def write_held_out(results: Results, folder: Path) -> list[Table]:
    """held_out.csv and held_out.md, and the latter's main tables. Nothing unless the run has both groups."""
    names = {
        "development": [name for name in results.datasets if name in _TUNED_ON],
        "held out": [name for name in results.datasets if name not in _TUNED_ON],
    }
    if not all(names.values()):
        return []
    groups = {group: results.only(datasets) for group, datasets in names.items()}
    boards = {
        (metric, group): standings(part, metric, leading_setting(results, metric))
        for metric in results.metrics
        for group, part in groups.items()
    }
    scores = pd.concat(
        {group: long_form(boards[metric, group] for metric in results.metrics) for group in groups},
        names=["group"],
    )
    write_csv(scores.reset_index("group"), folder / "held_out.csv")
    tables = [
        standings_tables(boards[metric, group], counted(len(datasets), f"{group.replace(' ', '-')} dataset"))
        for metric in headline_metrics(results)
        for group, datasets in names.items()
    ]
    parts = ["# Development and held-out datasets", markdown_paragraph(threat_meaning(results))]
    parts += [table.markdown(WIDTH) for each in tables for table in each]
    (folder / "held_out.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    return [each[0] for each in tables]
