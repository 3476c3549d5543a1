"""The few settings that stand for a run, and the small files that git keeps of them."""

import math
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.results import CLEAN, COLUMNS, Results, Setting, eps_text
from robustsurv.benchmark.summary.scales import scale_of

_SMALL_EPS = 0.1
_ROW_KEYS = ["dataset", "method", "metric", "seed"]


def headline_settings(results: Results) -> list[Setting]:
    """Clean, then the headline attacks at the training eps, or the nearest in the grid."""
    return _settings(results, results.headline_attacks, [results.parameters["training"]["eps"]])


def recorded_settings(results: Results) -> list[Setting]:
    """Those of headline.csv: clean, then every attack at eps 0.1 and at the training eps."""
    return _settings(results, results.attacks, [_SMALL_EPS, results.parameters["training"]["eps"]])


def headline_metrics(results: Results) -> list[str]:
    """The first two ranked metrics of the run."""
    return (results.ranked_metrics or results.metrics)[:2]


def headline_table(results: Results) -> pd.DataFrame:
    """headline.csv: a row per dataset, method, metric and seed, and a column per setting."""
    axes = [results.datasets, results.methods, results.metrics, results.seeds]
    columns = {
        str(setting): np.stack([results.values(setting, metric) for metric in results.metrics], 2).ravel()
        for setting in recorded_settings(results)
    }
    return pd.DataFrame(columns, index=pd.MultiIndex.from_product(axes, names=_ROW_KEYS)).reset_index()


def read_headline(source: BinaryIO, provenance: dict[str, Any]) -> Results:
    """The results as far as headline.csv holds them: only `recorded_settings` have values."""
    frame = Results(pd.DataFrame(columns=COLUMNS), provenance)
    settings = recorded_settings(frame)
    types = dict.fromkeys(_ROW_KEYS, str) | {"seed": int} | dict.fromkeys(map(str, settings), float)
    table = pd.read_csv(source, dtype=types, keep_default_na=False, na_values=[""])
    parts = [
        table[_ROW_KEYS].assign(attack=attack, eps=setting.eps, value=table[str(setting)], note="")
        for setting in settings
        for attack in (frame.attacks if setting.attack == CLEAN else [setting.attack])
    ]
    return Results(pd.concat(parts, ignore_index=True)[COLUMNS], provenance)


def headline_figures(results: Results) -> dict[str, Any]:
    """metrics.json: means over every dataset and seed, so a figure never changes its basis unseen."""
    figures: dict[str, Any] = {}
    for metric in headline_metrics(results):
        for setting in headline_settings(results):
            means = results.comparable(setting, metric).mean(axis=(0, 2)).tolist()
            name = CLEAN if setting.attack == CLEAN else f"{setting.attack}@{eps_text(setting.eps)}"
            figures.setdefault(metric, {})[name] = {
                method: _rounded(mean, metric) for method, mean in zip(results.methods, means, strict=True)
            }
    return figures | {"missing_scores": int(results.scores["value"].isna().sum())}


def _rounded(mean: float, metric: str) -> float | None:
    if not math.isfinite(mean):
        return None
    return round(mean, 4) if scale_of(metric).known else float(f"{mean:.6g}")


def _settings(results: Results, attacks: list[str], wanted: list[float]) -> list[Setting]:
    positive = [eps for eps in results.eps if eps > 0]
    radii = sorted({min(positive, key=lambda eps: abs(eps - aim)) for aim in wanted}) if positive else []
    clean = [Setting(CLEAN, 0.0)] if 0 in results.eps else []
    return clean + [Setting(attack, eps) for attack in attacks for eps in radii]
