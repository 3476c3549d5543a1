"""Each method's mean score over the datasets, with an interval for the noise between seeds."""

from typing import Any

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.ranks import Floats, ScoreBlock, complete_block
from robustsurv.benchmark.summary.results import Results, Setting
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.benchmark.summary.significance import combined, over_seeds


def leaderboard(results: Results, setting: Setting, metric: str, level: float = 0.95) -> pd.DataFrame:
    """One row per method, best mean rank first.

    The columns are method, mean, low, high, rank, datasets, note, median and best_on. The median is over the
    datasets, and best_on counts those on which no other method is better.

    All means are over the same datasets, those of the ranking. The interval takes these datasets as
    given, ends where the metric's range does, and is NaN with one seed or an infinite score. A sum over rows
    is given per row. A method that was left out comes last, with NaN.
    """
    cells = method_cells(results, complete_block(results, setting, metric), level)
    frame = pd.DataFrame([{"method": method} | own for method, own in cells.items()])
    return frame.sort_values("rank", kind="stable", ignore_index=True)


def method_cells(results: Results, block: ScoreBlock, level: float = 0.95) -> dict[str, dict[str, Any]]:
    """The rows of `leaderboard` by method, in the run's order. The page makes thousands of boards."""
    figures = np.full((6, len(results.methods)), np.nan)
    if block.datasets:
        scored = [results.methods.index(name) for name in block.methods]
        figures[:3, scored] = _means_with_intervals(results, block, level)
        with np.errstate(invalid="ignore"):  # infinities of both signs
            figures[3, scored] = np.median(block.values.mean(axis=-1), axis=0)
        if block.higher_is_better is not None:
            ranks = block.ranks
            figures[4:, scored] = ranks.mean(axis=0), (ranks == ranks.min(axis=1, keepdims=True)).sum(axis=0)
    shared = {"datasets": len(block.datasets), "note": block.note}
    return {
        method: dict(mean=mean, low=low, high=high, rank=rank, **shared, median=median, best_on=best_on)
        for method, (mean, low, high, median, rank, best_on) in zip(
            results.methods, figures.T.tolist(), strict=True
        )
    }


def _means_with_intervals(results: Results, block: ScoreBlock, level: float) -> Floats:
    """The means, the lower ends and the upper ends, of shape (3, methods). The block must have a dataset."""
    estimate = combined(list(map(over_seeds, block.values, map(results.overlap, block.datasets))))
    limits = scale_of(block.metric).limits(block.values, axis=(0, 2))
    return np.array([estimate.mean, *np.clip(estimate.interval(level), *limits)])
