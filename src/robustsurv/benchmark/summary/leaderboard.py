"""Each method's mean score over the datasets, with an interval for the noise between seeds."""

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.ranks import Block, Floats, complete_block
from robustsurv.benchmark.summary.results import Results, Setting
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.benchmark.summary.significance import combined, over_seeds


def leaderboard(results: Results, setting: Setting, metric: str, level: float = 0.95) -> pd.DataFrame:
    """One row per method, best mean rank first: method, mean, low, high, rank, datasets, note.

    All means are over the same datasets, those of the ranking. The interval takes these datasets as
    given, ends where the metric's range does, and is NaN with one seed or an infinite score. A sum over rows
    is given per row. A method that was left out comes last, with NaN.
    """
    block = complete_block(results, setting, metric)
    ranks, figures = block.mean_ranks, {}
    if block.datasets:
        figures = dict(zip(block.methods, means_with_intervals(results, block, level).T, strict=True))
    rows = [
        (name, *figures.get(name, [np.nan] * 3), ranks.get(name, np.nan), len(block.datasets), block.note)
        for name in results.methods
    ]
    board = pd.DataFrame(rows, columns=["method", "mean", "low", "high", "rank", "datasets", "note"])
    return board.sort_values("rank", kind="stable", ignore_index=True)


def means_with_intervals(results: Results, block: Block, level: float = 0.95) -> Floats:
    """The means, the lower ends and the upper ends, of shape (3, methods). The block must have a dataset."""
    estimate = combined(list(map(over_seeds, block.values, map(results.overlap, block.datasets))))
    limits = scale_of(block.metric).limits(block.values, axis=(0, 2))
    return np.array([estimate.mean, *np.clip(estimate.interval(level), *limits)])
