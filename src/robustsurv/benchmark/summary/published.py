"""Our figures beside the SAWAR paper's. The two are never mixed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.benchmark.paths import PUBLISHED
from robustsurv.benchmark.summary.layouts import left_out
from robustsurv.benchmark.summary.ranks import ScoreBlock, complete_block
from robustsurv.benchmark.summary.results import Results, Setting, eps_text
from robustsurv.pages.tables import MISSING, Table, number, write_csv
from robustsurv.wording import counted

_SHOWN_EPS = (0.0, 0.5)
_CELL = ["attack", "eps", "metric"]
_COLUMNS = ["kind", *_CELL, "dataset", "method", "ours", "paper", "difference", "note"]


def comparison(results: Results) -> pd.DataFrame:
    """tables/paper_comparison.csv: each published score and mean rank that this run also has."""
    rows: list[tuple[Any, ...]] = []
    for (attack, eps, metric), paper in _published(results, "metrics").groupby(_CELL):
        setting = Setting(attack, eps)
        values, notes = results.values(setting, metric), results.notes(setting, metric)
        for dataset, method, value in paper[["dataset", "method", "value"]].itertuples(index=False):
            at = results.datasets.index(dataset), results.methods.index(method)
            ours, note = values[at].mean(), max(notes[at])
            rows.append(("score", *setting, metric, dataset, method, ours, value, ours - value, note))
    for block, paper in _ranks(results):
        for method, rank in paper.items():
            ours = block.mean_ranks.get(method, np.nan)
            rows.append(
                ("rank", *block.setting, block.metric, "", method, ours, rank, ours - rank, block.note)
            )
    return pd.DataFrame(rows, columns=_COLUMNS)


def error_table(results: Results, compared: pd.DataFrame) -> Table:
    """The short form: how far our scores are from the paper's, and SAWAR's mean rank in both."""
    shown = compared[(compared["attack"] == "max_hazard") & compared["eps"].isin(_SHOWN_EPS)]
    rows = []
    for (metric, eps), cell in shown.groupby(["metric", "eps"]):
        scores = cell[cell["kind"] == "score"].dropna(subset="ours")
        # The paper's NLL runs from tens to 1e35, so only a ratio says anything.
        scale = scores["paper"].abs() if metric == "nll" else 1
        errors = (scores["difference"].abs() / scale).clip(upper=np.finfo(float).max).quantile([0.5, 0.9])
        sawar = cell.loc[(cell["kind"] == "rank") & (cell["method"] == "sawar"), ["ours", "paper"]].mean()
        rows.append((metric, eps_text(eps), len(scores), *errors, *(_rank_text(rank) for rank in sawar)))
    columns = ["metric", "eps", "cells", "median error", "90th percentile", "sawar's rank", "in the paper"]
    caption = (
        "Absolute error against the SAWAR paper's scores under max_hazard, over datasets and methods "
        "(for nll, as a share of the paper's value)."
    )
    notes = _caveats(results, [block for block, _ in _ranks(results) if block.setting.eps in _SHOWN_EPS])
    if not rows:
        notes.append(
            "The paper's scores need max_hazard at eps 0 or 0.5, and one of its methods and metrics."
        )
    return Table(pd.DataFrame(rows, columns=columns), caption, notes, labels=2, style="{:.3g}".format)


def write_comparison(results: Results, folder: Path) -> Table:
    """Write paper_comparison.csv and .md, and return the short form."""
    compared = comparison(results)
    write_csv(compared, folder / "paper_comparison.csv")
    errors = error_table(results, compared)
    ranks = compared[compared["kind"] == "rank"]
    scores = compared[(compared["kind"] == "score") & compared["eps"].isin(_SHOWN_EPS)]
    tables = [errors]
    for attack, part in ranks.groupby("attack"):
        caption = f"Mean rank under {attack}, among the paper's methods: ours (the paper's)."
        tables.append(_beside(part, ["metric", "eps"], caption, _rank_text))
    for metric, part in scores.groupby("metric"):
        caption = f"{results.stored_label(metric)} under max_hazard: ours (the paper's)."
        tables.append(_beside(part, ["eps", "dataset"], caption, _score_text))
    text = "\n\n".join(["# Beside the SAWAR paper", *(table.markdown() for table in tables)])
    (folder / "paper_comparison.md").write_text(text + "\n", encoding="utf-8")
    return errors


def _published(results: Results, name: str) -> pd.DataFrame:
    """The paper's rows that this run has too."""
    paper = pd.read_csv(PUBLISHED / f"sawar_{name}.csv")
    for key, names in (
        ("dataset", results.datasets),
        ("method", results.methods),
        ("attack", results.attacks),
        ("eps", results.eps),
        ("metric", results.metrics),
    ):
        if key in paper:
            paper = paper[paper[key].isin(names)]
    return paper


def _ranks(results: Results) -> list[tuple[ScoreBlock, dict[str, float]]]:
    found = []
    for (attack, eps, metric), rows in _published(results, "ranks").groupby(_CELL):
        paper = dict(zip(rows["method"], rows["rank"], strict=True))
        found.append((complete_block(results, Setting(attack, eps), metric, paper), paper))
    return found


def _caveats(results: Results, blocks: list[ScoreBlock]) -> list[str]:
    notes = left_out(blocks)
    paper = pd.read_csv(PUBLISHED / "sawar_metrics.csv", usecols=["dataset", "method"])
    for key, ours in (("dataset", results.datasets), ("method", results.methods)):
        theirs = set(paper[key])
        if not theirs <= set(ours):
            shared = len(theirs & set(ours))
            notes.append(
                f"The paper ranks over {counted(len(theirs), key)}, and this run has {shared} of them."
            )
    if results.parameters["scoring"]["protocol"] != "published":
        notes.append("scoring.protocol is not published, so IBS and NLL are not defined as in the paper.")
    return notes


def _beside(part: pd.DataFrame, labels: list[str], caption: str, style: Callable[[float], str]) -> Table:
    pairs = [
        f"{style(ours)} ({style(paper)})" for ours, paper in zip(part["ours"], part["paper"], strict=True)
    ]
    frame = part.assign(pair=pairs).pivot(index=labels, columns="method", values="pair")
    frame = frame[part["method"].unique()].reset_index()
    return Table(frame.assign(eps=frame["eps"].map(eps_text)), caption, labels=2)


def _rank_text(rank: float) -> str:
    return MISSING if np.isnan(rank) else f"{rank:.2f}"


def _score_text(score: float) -> str:
    return MISSING if np.isnan(score) else number(score)
