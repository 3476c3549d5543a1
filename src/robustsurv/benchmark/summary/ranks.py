"""Mean ranks. Seeds are averaged first, and the dataset is the unit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from robustsurv.benchmark.summary.results import Results, Setting

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def tied(first: ArrayLike, second: ArrayLike) -> Flags:
    """Equal but for rounding, such as sums taken in another order. Two infinities tie."""
    return np.isclose(first, second, rtol=1e-10, atol=1e-14)


def rank_rows(values: Floats) -> Floats:
    """Ranks along the last axis, 1 for the lowest. Ties share their mean rank."""
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(values, order, axis=-1)
    group = np.zeros(values.shape, dtype=int)
    group[..., 1:] = np.cumsum(~tied(ordered[..., 1:], ordered[..., :-1]), axis=-1)
    gap = group[..., :, None] - group[..., None, :]
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, (gap > 0).sum(-1) + ((gap == 0).sum(-1) + 1) / 2, axis=-1)
    return ranks


@dataclass(frozen=True, eq=False)
class ScoreBlock:
    """The datasets and methods of one setting and metric that have every score, and a note on the rest.

    `values` has shape (datasets, methods, seeds), and is per row where the metric is a sum over rows.
    """

    setting: Setting
    metric: str
    higher_is_better: bool | None
    datasets: list[str]
    methods: list[str]
    values: Floats
    note: str

    @property
    def losses(self) -> Floats:
        """Means over seeds, signed so that lower is better."""
        return self.values.mean(axis=-1) * (-1 if self.higher_is_better else 1)

    @property
    def ranks(self) -> Floats:
        """Shape (datasets, methods), with 1 for the best."""
        return rank_rows(self.losses)

    @property
    def mean_ranks(self) -> dict[str, float]:
        """Empty if there is nothing to rank, or the metric has no better direction."""
        if not self.datasets or self.higher_is_better is None:
            return {}
        return dict(zip(self.methods, self.ranks.mean(axis=0).tolist(), strict=True))


def complete_block(
    results: Results, setting: Setting, metric: str, methods: Iterable[str] | None = None
) -> ScoreBlock:
    """Leave out each method that is complete on no dataset, then each dataset that lacks a score."""
    names = results.methods if methods is None else list(methods)
    columns = [results.methods.index(name) for name in names]
    values = results.comparable(setting, metric)[:, columns]
    notes = results.notes(setting, metric)[:, columns]
    missing = np.isnan(values)
    able = ~np.asarray(missing.any(axis=2).all(axis=0))
    gaps = missing & able[:, None]
    whole = ~np.asarray(gaps.any(axis=(1, 2))) & able.any()
    reasons: dict[str, list[str]] = {}
    for column in np.flatnonzero(~able):
        reasons.setdefault(_reason(notes[:, column][missing[:, column]]), []).append(names[column])
    for row in np.flatnonzero(gaps.any(axis=(1, 2))):
        lacking = ", ".join(names[column] for column in np.flatnonzero(gaps[row].any(axis=1)))
        reason = f"no score for {lacking}: {_reason(notes[row][gaps[row]])}"
        reasons.setdefault(reason, []).append(results.datasets[row])
    return ScoreBlock(
        setting,
        metric,
        results.higher_is_better(metric),
        [name for name, kept in zip(results.datasets, whole, strict=True) if kept],
        [name for name, kept in zip(names, able, strict=True) if kept],
        values[whole][:, able],
        " ".join(f"Left out {', '.join(who)} ({reason})." for reason, who in reasons.items()),
    )


def ranked_blocks(results: Results) -> list[ScoreBlock]:
    """One for every attack, eps and ranked metric."""
    return [
        complete_block(results, Setting(attack, eps), metric)
        for attack in results.attacks
        for eps in results.eps
        for metric in results.ranked_metrics
    ]


def mean_ranks(results: Results) -> pd.DataFrame:
    """ranks.csv. A method that was left out keeps its row, with no rank."""
    rows = []
    for block in ranked_blocks(results):
        ranks = block.mean_ranks
        counts = len(block.datasets), len(ranks)
        rows += [
            (*block.setting, block.metric, method, ranks.get(method, np.nan), *counts, block.note)
            for method in results.methods
        ]
    columns = ["attack", "eps", "metric", "method", "rank", "datasets", "methods", "note"]
    return pd.DataFrame(rows, columns=columns)


def _reason(notes: Iterable[str]) -> str:
    first, *others = dict.fromkeys(note.rstrip(".") or "no reason recorded" for note in notes)
    return first + ("; more reasons are in metrics.parquet" if others else "")
