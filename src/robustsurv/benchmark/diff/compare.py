"""Pair the scores of two runs by dataset, method and seed, and judge what moved."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from robustsurv.benchmark.diff.moves import Move, compressed, judged, paired_change, typical
from robustsurv.benchmark.diff.sources import Snapshot
from robustsurv.benchmark.summary.headline import headline_settings
from robustsurv.benchmark.summary.ranks import Floats, rank_rows
from robustsurv.benchmark.summary.results import Results, Setting

TOLERANCE = 0.001


class Lost(NamedTuple):
    """A headline score that the old run has and the new one lacks."""

    setting: Setting
    metric: str
    method: str
    dataset: str
    reason: str


@dataclass(frozen=True)
class Comparison:
    """Each list of moves is one family of tests, and holds only figures whose scores differ."""

    old: Snapshot
    new: Snapshot
    figures: int
    headline: list[Move]
    lost: list[Lost]
    ranks: list[Move]
    by_dataset: list[Move]
    others: list[Move]

    @property
    def regressed(self) -> bool:
        return bool(self.lost) or any(move.verdict == "worse" for move in self.headline)

    @property
    def undecided(self) -> bool:
        """Nothing was compared, or a headline figure fell and there is no measure of its noise."""
        return not self.figures or any(m.verdict == "cannot tell" and m.is_downhill for m in self.headline)


def compare(old: Snapshot, new: Snapshot, tolerance: float = TOLERANCE) -> Comparison:
    """The headline figures are the ranked metrics at the headline settings of either run."""
    leading = {*headline_settings(old.results), *headline_settings(new.results)}
    metrics = [metric for metric in old.results.metrics if metric in new.results.metrics]
    settings = [setting for setting in old.settings if setting in new.settings]
    headline: list[_Pair] = []
    others: list[_Pair] = []
    for setting, metric in product(settings, metrics):
        leads = setting in leading and metric in old.results.ranked_metrics
        (headline if leads else others).append(_Pair(old.results, new.results, setting, metric))
    return Comparison(
        old,
        new,
        figures=sum(int(pair.usable.any(axis=0).sum()) for pair in headline),
        headline=judged([move for pair in headline for move in pair.means()], tolerance),
        lost=list(_lost(old, new)),
        ranks=judged([move for pair in headline for move in pair.ranks()], 0),
        by_dataset=judged([move for pair in headline for move in pair.by_dataset()], tolerance),
        others=judged([move for pair in others for move in pair.means()], tolerance),
    )


class _Pair:
    """One setting and metric, on the datasets, methods and seeds that both runs have."""

    def __init__(self, old: Results, new: Results, setting: Setting, metric: str) -> None:
        self.setting, self.metric, self.direction = setting, metric, old.higher_is_better(metric)
        self.datasets = [name for name in old.datasets if name in new.datasets]
        self.methods = [name for name in old.methods if name in new.methods]
        self.overlaps = np.array([max(old.overlap(name), new.overlap(name)) for name in self.datasets])
        seeds = min(len(old.seeds), len(new.seeds))
        self.old, self.new = (self._shared(results)[..., :seeds] for results in (old, new))
        self.differences = compressed(self.new) - compressed(self.old)
        self.usable = ~np.asarray(np.isnan(self.differences).any(axis=-1))

    def means(self) -> Iterator[Move]:
        for column in range(len(self.methods)):
            yield from self._move(np.flatnonzero(self.usable[:, column]).tolist(), column, "")

    def by_dataset(self) -> Iterator[Move]:
        for row, column in zip(*np.nonzero(self.usable), strict=True):
            yield from self._move([row], column, self.datasets[row])

    def ranks(self) -> Iterator[Move]:
        """Among the shared methods, so that a new one moves no rank. The test ranks each seed on its own."""
        columns = np.flatnonzero(self.usable.any(axis=0))
        rows = np.flatnonzero(self.usable[:, columns].all(axis=1))
        if not (len(rows) and len(columns)):
            return
        losses = [
            side[np.ix_(rows, columns)] * (-1 if self.direction else 1) for side in (self.old, self.new)
        ]
        before, after = (rank_rows(side.mean(axis=-1)).mean(axis=0) for side in losses)
        differences = rank_rows(losses[1].swapaxes(1, 2)) - rank_rows(losses[0].swapaxes(1, 2))
        for at in np.flatnonzero(before != after):
            change = paired_change(differences[..., at], self.overlaps[rows].tolist())
            # Ranks of single seeds can stand still, or go the other way, while the rank of their mean moves.
            if change.mean * (after[at] - before[at]) <= 0:
                change = change._replace(mean=after[at] - before[at], error=change.error + np.inf)
            yield Move(
                self.setting, self.metric, self.methods[columns[at]], before[at], after[at], change, False
            )

    def _move(self, rows: list[int], column: int, dataset: str) -> Iterator[Move]:
        if (differences := self.differences[rows, column]).any():
            change = paired_change(differences, self.overlaps[rows].tolist())
            old, new = typical(self.old[rows, column]), typical(self.new[rows, column])
            yield Move(
                self.setting, self.metric, self.methods[column], old, new, change, self.direction, dataset
            )

    def _shared(self, results: Results) -> Floats:
        rows, columns = map(results.datasets.index, self.datasets), map(results.methods.index, self.methods)
        values = results.values(self.setting, self.metric)[list(rows)][:, list(columns)]
        # Rounded as headline.csv is, so that no verdict depends on whether metrics.parquet is at hand.
        return np.array([float(f"{value:.6g}") for value in values.flat]).reshape(values.shape)


def _lost(old: Snapshot, new: Snapshot) -> Iterator[Lost]:
    before, after = old.results, new.results
    for setting, metric in product(headline_settings(before), before.ranked_metrics):
        had = ~np.isnan(before.values(setting, metric))
        for row, column in zip(*np.nonzero(had.any(axis=-1)), strict=True):
            dataset, method = before.datasets[row], before.methods[column]
            if reason := _not_run(new, setting, metric, dataset, method):
                yield Lost(setting, metric, method, dataset, reason)
                continue
            at = after.datasets.index(dataset), after.methods.index(method)
            seeds = zip(
                had[row, column],
                after.values(setting, metric)[at],
                after.notes(setting, metric)[at],
                strict=False,
            )
            notes = [note for was_there, value, note in seeds if was_there and np.isnan(value)]
            if notes:
                yield Lost(setting, metric, method, dataset, notes[0].rstrip(".") or "it has no value")


def _not_run(new: Snapshot, setting: Setting, metric: str, dataset: str, method: str) -> str:
    results = new.results
    for name, names in ((dataset, results.datasets), (method, results.methods), (metric, results.metrics)):
        if name not in names:
            return f"{name} is no longer in the run"
    if setting in new.settings:
        return ""
    return f"{setting} is {'no longer in the run' if new.whole else 'not in the new headline.csv'}"
