"""The development tables beside the others, on which no method was tuned."""

import math
from pathlib import Path

import pandas as pd

from robustsurv.benchmark.summary.headline import headline_metrics, headline_settings
from robustsurv.benchmark.summary.layouts import DIRECTIONS, counted, left_out
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import Results
from robustsurv.benchmark.summary.writing import MISSING, Table, number, write_csv
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.catalogue.faulty import FAULTY

# A run may also hold the table that a development table replaces, on which the methods were tuned too.
_TUNED_ON = {*DEVELOPMENT, *(name for name, entry in FAULTY.items() if entry.replacement in DEVELOPMENT)}


def write_held_out(results: Results, folder: Path) -> list[Table]:
    """held_out.csv and held_out.md, and the tables of the latter. Nothing unless the run has both groups."""
    names = {
        "development": [name for name in results.datasets if name in _TUNED_ON],
        "held out": [name for name in results.datasets if name not in _TUNED_ON],
    }
    if not all(names.values()):
        return []
    groups = {group: results.only(datasets) for group, datasets in names.items()}
    boards = [
        leaderboard(part, setting, metric).assign(group=group, **setting._asdict(), metric=metric)
        for group, part in groups.items()
        for setting in headline_settings(results)
        for metric in results.metrics
    ]
    scores = pd.concat(boards).set_index(["group", "attack", "eps", "metric", "method"])
    write_csv(scores.reset_index(), folder / "held_out.csv")
    tables = [_table(results, groups, scores, metric) for metric in headline_metrics(results)]
    (folder / "held_out.md").write_text("\n".join(f"{t.markdown()}\n" for t in tables), encoding="utf-8")
    return tables


def _table(results: Results, groups: dict[str, Results], scores: pd.DataFrame, metric: str) -> Table:
    settings = headline_settings(results)
    rows = [
        [group, method, *(_figure(scores.loc[group, *setting, metric, method]) for setting in settings)]
        for group in groups
        for method in results.methods
    ]
    sizes = "; ".join(f"{group}: {counted(len(part.datasets), 'dataset')}" for group, part in groups.items())
    return Table(
        pd.DataFrame(rows, columns=["group", "method", *map(str, settings)]),
        f"{results.label(metric)}, mean over datasets ({DIRECTIONS[results.higher_is_better(metric)]}), "
        f"with the mean rank in brackets. {sizes.capitalize()}.",
        [
            f"{group.capitalize()}: {note}"
            for group, part in groups.items()
            for note in left_out(complete_block(part, setting, metric) for setting in settings)
        ],
        labels=2,
    )


def _figure(row: pd.Series) -> str:
    if math.isnan(row["mean"]):
        return MISSING
    return number(row["mean"]) + ("" if math.isnan(row["rank"]) else f" ({row['rank']:.2f})")
