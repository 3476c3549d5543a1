"""The small files that ``dvc plots diff`` draws. Their names and columns are the same in every run."""

from pathlib import Path

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import Results, Setting
from robustsurv.pages.tables import write_csv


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
