"""Each method's mean score over the datasets, with an interval for the noise between seeds."""

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.noise import combined, over_seeds
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import Results, Setting
from robustsurv.benchmark.summary.scales import scale_of


def leaderboard(results: Results, setting: Setting, metric: str, level: float = 0.95) -> pd.DataFrame:
    """One row per method, best mean rank first: method, mean, low, high, rank, datasets, note.

    All means are over the same datasets, those of the ranking. The interval takes these datasets as
    given, ends where the metric's range does, and is NaN with one seed or an infinite score. A sum over rows
    is given per row. A method that was left out comes last, with NaN.
    """
    block = complete_block(results, setting, metric)
    ranks = block.mean_ranks
    overlaps = [results.overlap(dataset) for dataset in block.datasets]
    rows = []
    for method in results.methods:
        figures: tuple[float, ...] = (np.nan,) * 3
        if block.datasets and method in block.methods:
            scores = block.values[:, block.methods.index(method)]
            estimate = combined(list(map(over_seeds, scores, overlaps)))
            figures = (estimate.mean, *np.clip(estimate.interval(level), *scale_of(metric).limits(scores)))
        rows.append((method, *figures, ranks.get(method, np.nan), len(block.datasets), block.note))
    board = pd.DataFrame(rows, columns=["method", "mean", "low", "high", "rank", "datasets", "note"])
    return board.sort_values("rank", kind="stable", ignore_index=True)
