"""Collect the sweeps, and write the summaries."""

import json
import math
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from robustsurv.archive import read_archive
from robustsurv.benchmark.paths import LEADERS
from robustsurv.benchmark.specs.summaries import TablesSpec
from robustsurv.benchmark.specs.train import USED_FILE
from robustsurv.benchmark.summary.headline import (
    FAULT_SCORES,
    average_settings,
    fault_means,
    fault_table,
    headline_figures,
    headline_settings,
    headline_table,
    write_plots,
)
from robustsurv.benchmark.summary.joined import join
from robustsurv.benchmark.summary.joined_tables import write_joined
from robustsurv.benchmark.summary.layouts import CHANGE, change_table, rank_table, score_table
from robustsurv.benchmark.summary.leaderboard_files import write_held_out, write_leaderboard
from robustsurv.benchmark.summary.overview import leaders, overview
from robustsurv.benchmark.summary.published import write_comparison
from robustsurv.benchmark.summary.ranks import complete_block, mean_ranks, ranked_blocks
from robustsurv.benchmark.summary.results import COLUMNS, FORMAT_VERSION, Results, missing_reasons
from robustsurv.benchmark.summary.significance import friedman, posthoc
from robustsurv.checksums import digest
from robustsurv.data.survset import table_checksum
from robustsurv.pages.tables import write_csv

UNFINISHED = "its job did not finish."
# Where only some of a method's models have an option, as after a grid of [null, 3], the others' is this.
_UNSET = "none"


def collect(spec: TablesSpec) -> Results:
    """The cells of a sweep that did not finish become rows without a value."""
    scores = _scores(spec)
    known = {"scored_rows": _scored_rows(scores), "missing": missing_reasons(scores)}
    own = Results(scores[COLUMNS], _provenance(spec) | known)
    return join(own, Results.read(spec.against)) if spec.against else own


def data_checksums(splits: Iterable[Path]) -> dict[str, Any]:
    """From the folders of split jobs. By dataset: a hash of its `table`, and by seed of its `splits`."""
    found: dict[str, Any] = {}
    for folder in splits:  # not by `read_block`, which would import scikit-learn
        content, arrays = read_archive(folder / "splits.safetensors", "block of splits")
        if content["dataset"] not in found:
            outcomes = {
                name: arrays[name] for name in ("patient", "time", "event", "competes") if name in arrays
            }
            tables = pq.ParquetFile(folder / "features.parquet").read().to_pandas(), pd.DataFrame(outcomes)
            found[content["dataset"]] = {"table": digest(list(map(table_checksum, tables))), "splits": {}}
        for seed, parts in zip(content["seeds"], arrays["parts"], strict=True):
            found[content["dataset"]]["splits"][str(seed)] = digest(parts.tolist())
    return found


def write_summaries(results: Results, out: Path) -> None:
    """Every file that docs/results.md lists."""
    for name in ("tables", "plots"):
        (out / name).mkdir(parents=True, exist_ok=True)
    results.write(out / "metrics.parquet")
    for name, content in (("provenance", results.provenance), ("metrics", headline_figures(results))):
        (out / f"{name}.json").write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")
    write_csv(mean_ranks(results), out / "ranks.csv")
    write_csv(headline_table(results), out / "headline.csv")
    if results.faults:
        write_csv(fault_table(results), out / FAULT_SCORES)
    write_plots(results, out / "plots")
    _write_tables(results, out / "tables")
    published = results.parameters["data"]["split"] == "published"
    against_paper = write_comparison(results, out / "tables") if published else None
    held_out = write_held_out(results, out / "tables")
    parts = [overview(results, against_paper, held_out)]
    if results.borrowed_from:
        parts.append(write_joined(results, out / "tables"))
    (out / "summary.md").write_text("\n".join(parts), encoding="utf-8")
    (out / LEADERS).write_text(leaders(results), encoding="utf-8")


def _write_tables(results: Results, folder: Path) -> None:
    for attack in results.attacks:
        rank_table(results, attack).write(folder, f"ranks_{attack}")
        if attack in (
            *results.headline_attacks,
            "max_hazard",
            *results.provenance.get("plugins", {}).get("attacks", ()),
        ):
            for metric in results.metrics:
                score_table(results, attack, metric).write(folder, f"{metric}_{attack}")
    if set(CHANGE) <= set(results.methods):
        change_table(results).write(folder, "change")
    write_leaderboard(results, folder)
    means = average_settings(results) + fault_means(results)
    headline, averages, faults = (
        [complete_block(results, *cell) for cell in product(settings, results.ranked_metrics)]
        for settings in (headline_settings(results), means, results.fault_settings)
    )
    write_csv(friedman(ranked_blocks(results) + averages + faults), folder / "friedman.csv")
    write_csv(posthoc(headline + averages), folder / "posthoc.csv")


def _scores(spec: TablesSpec) -> pd.DataFrame:
    planned, parts = Results(pd.DataFrame(columns=COLUMNS), spec.provenance), []
    attacked = list(product(spec.attacks, spec.eps, spec.metrics))
    faulty = [
        (*setting, metric) for setting, metric in product(planned.fault_settings, planned.fault_metrics)
    ]
    for jobs, cells in ((spec.sweeps, attacked), (spec.faults, faulty)):
        for job in jobs:
            if job.folder:
                parts.append(pq.ParquetFile(job.folder / "metrics.parquet").read().to_pandas())
            else:
                keys = product(job.seeds, cells)
                rows = [(job.dataset, job.method, seed, *cell, math.nan, UNFINISHED) for seed, cell in keys]
                parts.append(pd.DataFrame(rows, columns=COLUMNS))
    return pd.concat(parts, ignore_index=True).reindex(columns=[*COLUMNS, "rows"])


def _scored_rows(scores: pd.DataFrame) -> dict[str, dict[str, int]]:
    """By dataset and seed. The sweeps have counted them."""
    counts: dict[str, dict[str, int]] = {}
    for dataset, seed, rows in scores[["dataset", "seed", "rows"]].dropna().drop_duplicates().to_numpy():
        counts.setdefault(dataset, {})[str(seed)] = int(rows)
    return counts


def _provenance(spec: TablesSpec) -> dict[str, Any]:
    datasets: dict[str, Any] = {}
    for folder in spec.splits:
        notes = json.loads((folder / "notes.json").read_bytes())
        known = datasets.setdefault(notes.pop("dataset"), notes)
        known["rows_with_unseen_levels"] |= notes["rows_with_unseen_levels"]
    unfinished = list(dict.fromkeys(job.name for job in (*spec.sweeps, *spec.faults) if job.folder is None))
    return {
        "format_version": FORMAT_VERSION,
        **spec.provenance,
        "datasets": datasets,
        "checksums": data_checksums(spec.splits),
        "used": _used(spec),
        "unfinished": unfinished,
    }


def _used(spec: TablesSpec) -> dict[str, Any]:
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for job in spec.trainings:
        assert job.folder is not None
        by_seed = json.loads((job.folder / USED_FILE).read_bytes())
        found.setdefault(job.method, {}).setdefault(job.dataset, {}).update(by_seed)
    return {method: _gathered(own) for method, own in found.items()}


def _gathered(found: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """From one method's options by dataset and seed.

    Returns:
        By option, its value. Where datasets differ, that is a mapping by dataset. Where a dataset's seeds
        differ, its value is in turn a mapping by seed.
    """
    used: dict[str, Any] = {}
    for option in sorted({name for seeds in found.values() for own in seeds.values() for name in own}):
        by_dataset = {
            dataset: _one_or_each({seed: own.get(option, _UNSET) for seed, own in seeds.items()})
            for dataset, seeds in found.items()
        }
        used[option] = _one_or_each(by_dataset)
    return used


def _one_or_each(values: dict[str, Any]) -> Any:
    first = next(iter(values.values()))
    return first if not isinstance(first, dict) and all(each == first for each in values.values()) else values
