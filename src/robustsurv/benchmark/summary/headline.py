"""The few settings that stand for a run, and the small files that git keeps of them."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import (
    ALL_FAULTS,
    CLEAN,
    COLUMNS,
    Results,
    Setting,
    average_end,
    eps_text,
    missing_counts,
)
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.pages.tables import write_csv
from robustsurv.wording import significant

FAULT_SCORES = "tables/fault_scores.csv"
_SMALL_EPS = 0.1
_ROW_KEYS = ["dataset", "method", "metric", "seed"]


def headline_eps(results: Results) -> float:
    """The training eps, or the nearest in the grid that is above 0. It is 0 if there is none."""
    return _nearest(results, results.parameters["training"]["eps"])


def recorded_eps(results: Results) -> list[float]:
    """The nearest to 0.1, and the headline eps."""
    return sorted({_nearest(results, _SMALL_EPS), headline_eps(results)} - {0})


def headline_settings(results: Results) -> list[Setting]:
    """Clean, then the headline attacks at the headline eps."""
    return _settings(results, results.headline_attacks, {headline_eps(results)} - {0})


def recorded_settings(results: Results) -> list[Setting]:
    """Clean, then every attack at eps 0.1 and at the training eps. Every headline.csv has these."""
    return _settings(results, results.attacks, recorded_eps(results))


def ordering_settings(results: Results) -> list[Setting]:
    """What the leaderboard may be sorted by, in order of preference: first the certified average.

    `max_hazard` is no worst case for a ranking, so it follows the other attacks. `random` follows clean.
    """
    attacks = sorted(results.worst_case_attacks, key=lambda name: (name != "certified", name == "max_hazard"))
    end = average_end(results.listed_eps, results.parameters["training"]["eps"])
    radii = {headline_eps(results)} - {0}
    attacked = []
    for attack in attacks:
        if end and results.has_average(average := Setting.average(attack, end)):
            attacked.append(average)
        else:
            attacked += [Setting(attack, eps) for eps in radii]
    return attacked + _settings(results, [results.typical_attack] if results.typical_attack else [], radii)


def average_settings(results: Results) -> list[Setting]:
    """The leaderboard's average, if the run has one."""
    return [setting for setting in ordering_settings(results)[:1] if setting.averaged]


def fault_means(results: Results) -> list[Setting]:
    """The mean over faults at their own sizes, if the run has any."""
    return [Setting(ALL_FAULTS, 1.0)] if results.faults else []


def headline_metrics(results: Results) -> list[str]:
    """The first two ranked metrics of the run."""
    return (results.ranked_metrics or results.metrics)[:2]


def headline_table(results: Results) -> pd.DataFrame:
    """headline.csv: a row per dataset, method, metric and seed, and a column per setting."""
    return wide_form(results, recorded_settings(results) + average_settings(results), results.metrics)


def fault_table(results: Results) -> pd.DataFrame:
    """tables/fault_scores.csv: laid out in the same way, with a column for each fault at its own size."""
    return wide_form(results, list(map(results.fault_setting, results.faults)), results.fault_metrics)


def wide_form(results: Results, settings: Sequence[Setting], metrics: Sequence[str]) -> pd.DataFrame:
    axes = [results.datasets, results.methods, metrics, results.seeds]
    columns = {
        str(setting): np.stack([results.values(setting, metric) for metric in metrics], 2).ravel()
        for setting in settings
    }
    return pd.DataFrame(columns, index=pd.MultiIndex.from_product(axes, names=_ROW_KEYS)).reset_index()


def score_rows(table: pd.DataFrame, settings: Sequence[Setting], run: Results) -> list[pd.DataFrame]:
    """For each setting, its column of a `wide_form` as rows of scores. Clean ones go under every attack."""
    reasons, parts = run.provenance.get("missing", {}), []
    for setting in settings:
        for attack in run.attacks if setting.attack == CLEAN else [setting.attack]:
            rows = table[_ROW_KEYS].assign(attack=attack, eps=setting.eps, value=table[str(setting)])
            notes = {method: own.get(setting.averaged or attack, "") for method, own in reasons.items()}
            rows["note"] = [notes.get(method, "") for method in rows["method"]]
            rows.loc[rows["value"].notna(), "note"] = ""
            # An average without a value is not one more missing score.
            parts.append((rows.dropna(subset="value") if setting.averaged else rows)[COLUMNS])
    return parts


def read_headline(source: BinaryIO, provenance: Mapping[str, Any], faults: BinaryIO | None = None) -> Results:
    """The `partial` results that headline.csv holds, with those of tables/fault_scores.csv.

    The file of an earlier version has no average, nor the eps from which it would follow.
    """
    run = Results(pd.DataFrame(columns=COLUMNS), provenance)
    settings, averages = recorded_settings(run), average_settings(run)
    table = _read_wide(source, settings + averages)
    averages = [setting for setting in averages if str(setting) in table]
    parts = score_rows(table, settings + averages, run)
    if faults:
        faulty = list(map(run.fault_setting, run.faults))
        parts += score_rows(_read_wide(faults, faulty), faulty, run)
    at_hand = {
        "eps": sorted({setting.eps for setting in settings}),
        "averages": list(map(list, averages)),
        "faults": run.faults if faults else [],
        "fault_multiples": [1.0],
    }
    return Results(pd.concat(parts, ignore_index=True), {**provenance, "at_hand": at_hand})


def _read_wide(source: BinaryIO, settings: Sequence[Setting]) -> pd.DataFrame:
    types = dict.fromkeys(_ROW_KEYS, str) | {"seed": int} | dict.fromkeys(map(str, settings), float)
    return pd.read_csv(source, dtype=types, keep_default_na=False, na_values=[""])


def headline_figures(results: Results) -> dict[str, Any]:
    """metrics.json: means over every dataset and seed, so a figure never changes its basis unseen."""
    figures: dict[str, Any] = {}
    for metric in headline_metrics(results):
        for setting in headline_settings(results) + average_settings(results) + fault_means(results):
            means = results.comparable(setting, metric).mean(axis=(0, 2)).tolist()
            figures.setdefault(metric, {})[_figure_name(results, setting)] = {
                method: _rounded(mean, metric) for method, mean in zip(results.methods, means, strict=True)
            }
    return figures | missing_counts(results)


def _rounded(mean: float, metric: str) -> float | None:
    if not math.isfinite(mean):
        return None
    return round(mean, 4) if scale_of(metric).known else significant(mean, 6)


def _nearest(results: Results, aim: float) -> float:
    return min((eps for eps in results.eps if eps > 0), key=lambda eps: abs(eps - aim), default=0.0)


def _settings(results: Results, attacks: list[str], radii: Collection[float]) -> list[Setting]:
    clean = [Setting(CLEAN, 0.0)] if 0 in results.eps else []
    return clean + [Setting(attack, eps) for attack in attacks for eps in radii]


def _figure_name(results: Results, setting: Setting) -> str:
    if setting.attack == ALL_FAULTS:
        return "all_faults"
    if setting.averaged:
        return f"{setting.averaged}@{eps_text(results.listed_eps[0])}-{eps_text(setting.eps)}"
    return f"{setting.attack}@{eps_text(setting.eps)}" if setting.eps else CLEAN


def write_plots(results: Results, folder: Path) -> None:
    """The first ranked metric against eps, under the headline attacks: its mean, and its mean rank."""
    metric = headline_metrics(results)[0]
    rows = []
    for attack in results.headline_attacks or results.attacks:
        for eps in results.eps:
            setting = Setting(attack, eps)
            means = results.comparable(setting, metric).mean(axis=(0, 2))
            ranks = complete_block(results, setting, metric).mean_ranks
            rows += [
                (metric, attack, method, eps, mean, ranks.get(method, np.nan))
                for method, mean in zip(results.methods, means, strict=True)
            ]
    curves = pd.DataFrame(rows, columns=["metric", "attack", "method", "eps", "score", "rank"])
    for name, other in (("score", "rank"), ("rank", "score")):
        # A blank would be drawn as zero.
        write_csv(curves[np.isfinite(curves[name])].drop(columns=other), folder / f"{name}.csv")
