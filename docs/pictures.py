"""Write the manual's pictures and its catalogue of datasets, from the code and the results that git holds.

Run as ``python docs/pictures.py``. It trains nothing.
"""

import tomllib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from SurvSet.data import SurvLoader

from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import PACKAGE
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.summary.results import ALL_FAULTS, CLEAN
from robustsurv.data.catalogue import COMPETING, DEVELOPMENT, FAULTY, OMICS, SOUND
from robustsurv.data.catalogue.entry import Dataset, Mends
from robustsurv.data.catalogue.replicated import REPLICATED
from robustsurv.data.competing_tables import load_competing
from robustsurv.data.replicated_tables import load_replicated
from robustsurv.data.survset import load_survset, mend
from robustsurv.pages.palette import INK, MUTED, RULE, looks
from robustsurv.pages.sheet import as_svg, house_style
from robustsurv.studies import tradeoff

DOCS = Path(__file__).resolve().parent
RESULTS = DOCS.parent / "results"
PARAMETERS = validate(read_parameters(DOCS.parent))
# By a layer's first name: what it holds, and its steps on the ways of docs/contributing.md.
LAYERS = {
    "commands": ("options and printing", "", "5 summary"),
    "audit": ("checks and studies beside the benchmark", "", ""),
    "runs": ("opening finished runs", "", ""),
    "report": ("the benchmark's page", "", ""),
    "benchmark": ("plan, keys, engine, summaries", "", ""),
    "assessment": ("assess, validate, predict", "", "4 Findings, page"),
    "methods": ("candidates from names and options", "", "3 tuned fits"),
    "analysis": ("effects, phenotypes, choosing a fit", "", ""),
    "importers": ("outside models; faults of records", "", ""),
    "models": ("estimators and their files", "", "2 fits"),
    "training": ("the one loop, and the defences", "7 Step", ""),
    "attacks": ("searching for the worst inputs", "6 real inputs", ""),
    "metrics": ("scores and their worst cases", "5 certificate", ""),
    "predictors": ("a score times a link", "4 Band", ""),
    "bounds": ("worst cases; likely values", "3 Region", ""),
    "data": ("reader, schema, preprocessing", "2 moves", "1 reader, Schema"),
    "survival": ("risk sets; tables and figures", "", ""),
    "single modules": ("threat, outcomes, errors, registry", "1 Threat", ""),
}


def layers() -> Figure:
    """The layers that import-linter checks, with the two ways beside them. Single modules share a row."""
    linter = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["tool"]["importlinter"]
    names = [layer.split(" : ") for layer in linter["contracts"][0]["layers"]]
    rows = [*(each for each in names if (PACKAGE / each[0]).is_dir()), ["single modules"]]
    figure = Figure(figsize=(7.5, 0.34 * (len(rows) + 1)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(len(rows) - 0.4, -1.5))
    axes.set_axis_off()
    for row, layer in enumerate(rows):
        axes.barh(row, 0.6, 0.85, color=RULE)
        axes.text(0.01, row, ", ".join(layer), va="center", size=9, weight="bold")
        axes.text(0.59, row, LAYERS[layer[0]][0], va="center", ha="right", size=9)
    for way, (title, x) in enumerate([("A threat", 0.7), ("A cohort", 0.89)], start=1):
        axes.text(x, -1, title, ha="center", va="center", size=9, weight="bold")
        steps = {row: step for row, layer in enumerate(rows) if (step := LAYERS[layer[0]][way])}
        for row, step in steps.items():
            axes.text(x, row, step, ha="center", va="center", size=9)
        for above, below in pairwise(steps):
            arrow = {"arrowstyle": "-|>", "color": MUTED, "shrinkA": 6, "shrinkB": 6}
            axes.annotate("", (x, above), (x, below), arrowprops=arrow)
    return figure


def stages() -> Figure:
    """The default plan's rules from left to right, without the arrows that other arrows imply."""
    inputs = defaultdict(set)
    for job in make_plan(PARAMETERS, Path("results")).benchmark:
        if job.rule != "study":
            inputs[job.rule] |= {each.rule for each in job.inputs} - {"study"}
    before, depth = {}, {}
    for rule in TopologicalSorter(inputs).static_order():
        before[rule] = inputs[rule].union(*(before[each] for each in inputs[rule]))
        depth[rule] = max((depth[each] + 1 for each in inputs[rule]), default=0)
    # Of the rules at one depth, the one that more rules wait for stays in the top row.
    order = sorted(inputs, key=lambda rule: (-sum(rule in each for each in before.values()), rule))
    rows = {rule: [each for each in order if depth[each] == depth[rule]].index(rule) for rule in order}

    figure = Figure(figsize=(7.5, 0.65 * (max(rows.values()) + 1)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, max(depth.values()) + 0.5))
    axes.set_ylim(max(rows.values()) + 0.5, -0.5)
    axes.set_axis_off()
    frame = {"boxstyle": "round,pad=0.6", "facecolor": RULE, "edgecolor": MUTED}
    boxes = {
        rule: axes.text(depth[rule], rows[rule], rule, ha="center", va="center", size=10, bbox=frame)
        for rule in order
    }
    for rule in order:
        for source in sorted(inputs[rule].difference(*(before[each] for each in inputs[rule]))):
            arrow = {"arrowstyle": "-|>", "color": MUTED}
            arrow |= {"patchA": boxes[source].get_bbox_patch(), "patchB": boxes[rule].get_bbox_patch()}
            axes.annotate("", boxes[rule].get_position(), boxes[source].get_position(), arrowprops=arrow)
    return figure


def leaderboard() -> Figure:
    """Both boards by concordance: a row per method, from its clean score to that which sorts the board."""
    rows = pd.read_csv(RESULTS / "tables/leaderboard.csv").query("metric == 'concordance'")
    # Kaplan-Meier is the line of chance. As a row, it would squeeze all others together.
    means = rows.query("method != 'kaplan_meier'").set_index(["attack", "method"])["mean"]
    titles = {
        "certified average": ("Worst-case errors", f"certified, eps 0 to {PARAMETERS.training.eps:g}"),
        ALL_FAULTS: ("Faulty records", f"mean of {len(PARAMETERS.faults)} faults"),
    }
    figure = Figure(figsize=(8, 1.1 + 0.19 * len(means[CLEAN])), layout="constrained")
    for axes, (attack, (title, score)) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        board = means[attack].dropna()
        clean, places = means[CLEAN][board.index], range(len(board))
        colours = [look.colour for look in looks(list(board.index)).values()]
        axes.hlines(places, board, clean, color=colours, linewidth=1, zorder=2)
        axes.scatter(clean, places, 20, "white", edgecolors=colours, zorder=3)
        axes.scatter(board, places, 34, colours, linewidths=0, zorder=4)
        axes.set_yticks(places, [f"{name}  {value:.3f}" for name, value in board.items()], color=INK)
        axes.set(
            title=title, xlabel=f"Concordance: \u25cb clean\n\u25cf {score}", ylim=(len(board) - 0.4, -0.8)
        )
        axes.grid(axis="x")
        if board.min() < 0.5:
            axes.axvline(0.5, color=MUTED, linewidth=0.8, linestyle=":")
            axes.annotate("chance ", (0.5, 0), ha="right", va="center", color=MUTED)
    return figure


def price_of_a_certificate() -> Figure:
    """The figure of the study `tradeoff`, which git does not keep, from the scores that it does."""
    scores = pd.read_csv(RESULTS / "studies/tradeoff/scores.csv")
    means = scores.groupby(["method", "robust_weight"], sort=False)[["clean", "certified"]].mean()
    return tradeoff._plot(means.reset_index(), tradeoff.Options(**PARAMETERS.studies["tradeoff"]))


PICTURES = {
    "dag.svg": stages,
    "layers.svg": layers,
    "leaderboard.svg": leaderboard,
    "tradeoff.svg": price_of_a_certificate,
}


def catalogue() -> str:
    """The page reference/datasets.md."""
    held_out = {name: SOUND[name] for name in sorted(SOUND.keys() - DEVELOPMENT, key=str.lower)}
    mended = [(f"`{name}`", _mends(entry.mends)) for name, entry in SOUND.items() if entry.mends != Mends()]
    faults = [(_link(name, entry), entry.fault) for name, entry in FAULTY.items()]
    sections = {
        "Development tables": _tables(DEVELOPMENT),
        "Held-out tables": _tables(held_out),
        "Tables of gene expression": _tables(OMICS),
        "Tables with competing risks": _tables(COMPETING),
        "Tables with second readings": _replicated(),
        "Mends": _markdown(("Table", "Change to SurvSet's table"), mended),
        "Tables with a fault": _markdown(("Table", "Fault"), faults),
        "Other tables of SurvSet": _markdown(("Why they are left out", "Tables"), _left_out()),
    }
    opening = (
        "# Catalogue of datasets\n\n"
        "<!-- Written by docs/pictures.py from src/robustsurv/data/catalogue. Do not edit. -->\n\n"
        "[Datasets](../datasets.md) explains how these tables were chosen and prepared. Each name links to\n"
        "the source, which credits the people who collected the data. The descriptions of the events and\n"
        'the reasons for removing columns are model-labelled. "Inputs" counts the columns that remain.\n'
    )
    return opening + "".join(f"\n## {heading}\n\n{table}" for heading, table in sections.items())


def _tables(entries: Mapping[str, Dataset]) -> str:
    rows = []
    for name, entry in entries.items():
        table = load_competing(entry.recipe) if entry.recipe else load_survset(name)
        table = mend(table, **asdict(entry.mends))
        events = table["event"].isin(entry.events).sum()
        inputs = len(table.columns.difference(["pid", "time", "event", *entry.removed]))
        removed = "; ".join(f"{_names(columns)}: {why}" for why, columns in _by_value(entry.removed).items())
        rows.append(
            (_link(name, entry), f"{len(table):,}", f"{events:,}", f"{inputs:,}", entry.outcome, removed)
        )
    return _markdown(("Table", "Rows", "Events", "Inputs", "Event", "Removed"), rows)


def _replicated() -> str:
    rows = []
    for name, entry in REPLICATED.items():
        events = load_replicated(name, entry.once, entry.twice)[0]["event"].sum()
        counts = f"{entry.rows:,}", f"{events:,}"
        rows.append((_link(name, entry), *counts, entry.outcome, _names(entry.twice), entry.second))
    return _markdown(("Table", "Rows", "Events", "Event", "Read twice", "The second reading"), rows)


def _mends(mends: Mends) -> str:
    changes = [
        f"{f'`{code}`' if code != '' else 'A blank'} is a missing value in {_names(columns)}"
        for code, columns in _by_value(mends.missing).items()
    ]
    if mends.merged:
        changes.append(f"{len(mends.merged)} rows that SurvSet dropped as duplicates are restored")
    if mends.impossible:
        changes.append(f"Left out for an impossible time: `pid` {', '.join(map(str, mends.impossible))}")
    if mends.entry:
        changes.append(f"Time counts from `{mends.entry}`")
    return ". ".join(changes)


def _left_out() -> list[tuple[str, str]]:
    reasons = {}
    for name, varies in SurvLoader().df_ds.set_index("ds")["is_td"].drop([*SOUND, *OMICS, *FAULTY]).items():
        if varies:
            reasons[name] = "Inputs vary over time"
            continue
        table = load_survset(name)
        if (table["event"] > 0).sum() < 50:
            reasons[name] = "Fewer than 50 events"
        else:  # tests/data/test_benchmark_data.py holds the catalogue to this
            reasons[name] = "Patients shared with a table above"
    return [(why, _names(sorted(names, key=str.lower))) for why, names in sorted(_by_value(reasons).items())]


def _by_value(mapping: Mapping) -> dict:
    keys = defaultdict(list)
    for key, value in mapping.items():
        keys[value].append(key)
    return keys


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _link(name: str, entry: Dataset) -> str:
    return f"[`{name}`]({entry.source})"


def _markdown(header: tuple[str, ...], rows: list[tuple]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


if __name__ == "__main__":
    with house_style():
        for file, draw in PICTURES.items():
            (DOCS / file).write_text(as_svg(draw(), file))
    (DOCS / "reference").mkdir(exist_ok=True)
    (DOCS / "reference/datasets.md").write_text(catalogue())
