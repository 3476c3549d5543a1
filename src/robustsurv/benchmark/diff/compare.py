"""Pair the scores of two runs by dataset, method and seed, and judge what moved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from robustsurv.benchmark.diff.pairs import Collapse, Pair, ScoreChange, judged
from robustsurv.benchmark.diff.sources import Snapshot
from robustsurv.benchmark.summary.headline import FAULT_SCORES, fault_means, headline_settings
from robustsurv.benchmark.summary.results import ALL_FAULTS, Results, Setting, average_weights
from robustsurv.benchmark.summary.threats import threat_differences
from robustsurv.methods.definition import Named

TOLERANCE = 0.001
# Single datasets can fail the gate too, so their tests add to its false alarms.
_DATASET_LEVEL = 0.02
# These treat each eps on its own. `strongest` searches on from the smaller ones, and surveys the largest. A
# certificate takes the best of the larger ones'. A user's attack may do either.
_EACH_EPS_ALONE = ("fgsm", "max_hazard", "random")


class Lost(NamedTuple):
    """A headline score that the old run has and the new one lacks."""

    setting: Setting
    metric: str
    method: str
    dataset: str
    reason: str


@dataclass(frozen=True)
class RunComparison:
    """Each list of moves is one family of tests, and holds only figures whose scores differ.

    Attributes:
        other_threat: The keys of `threat` in which the runs differ.
        other_eps: If the runs list other eps, the attacks whose score at one eps can depend on that list.
        other_faults: Whether both have faults, but not the same ones, so that their means do not compare.
        averages: Those of the leaderboard, or None if the runs share none. They are no part of the gate.
    """

    old: Snapshot
    new: Snapshot
    tolerance: float
    figures: int
    headline: list[ScoreChange]
    lost: list[Lost]
    collapses: list[Collapse]
    ranks: list[ScoreChange]
    by_dataset: list[ScoreChange]
    others: list[ScoreChange]
    other_threat: list[str]
    other_eps: list[str]
    other_faults: bool
    averages: list[ScoreChange] | None

    @property
    def regressed(self) -> bool:
        worse = any(move.verdict == "worse" for move in self.headline + self.by_dataset)
        return bool(self.lost or self.collapses or worse)

    @property
    def doubtful(self) -> list[ScoreChange]:
        """Headline figures that may have fallen too far, and single datasets that seem to have."""
        means = [m for m in self.headline if m.largest_fall > self.tolerance]
        alone = [m for m in self.by_dataset if m.got_worse and abs(m.change.mean) > m.allowance > 0]
        return [move for move in means + alone if move.verdict == "cannot tell"]

    @property
    def fell_with_other_eps(self) -> list[ScoreChange]:
        """Headline scores of single datasets whose fall may come from the list of eps alone."""
        higher = self.old.results.higher_is_better
        affected = (move for move in self.by_dataset if move.setting.attack in self.other_eps)
        return [m for m in affected if m.change.mean * (-1 if higher(m.metric) else 1) > self.tolerance]

    @property
    def inconclusive(self) -> bool:
        open_questions = self.doubtful or self.other_threat or self.fell_with_other_eps or not self.figures
        return not self.regressed and bool(open_questions)


def compare(old: Snapshot, new: Snapshot, tolerance: float = TOLERANCE) -> RunComparison:
    """The headline figures are the ranked metrics at either run's headline settings, and under all faults."""
    leading = {*_leading(old.results), *_leading(new.results)}
    metrics = [metric for metric in old.results.metrics if metric in new.results.metrics]
    sides = _counted_alike(old.results, new.results)
    other_threat, other_eps = threat_differences(*sides), depending_on_other_eps(*sides)
    faults, new_faults = map(_fault_definitions, sides)
    other_faults = bool(faults and new_faults) and faults != new_faults
    unlike = [name for name in faults if faults[name][0] != new_faults.get(name, [None])[0]]
    unlike += [ALL_FAULTS] * other_faults
    settings = [
        setting for setting in old.settings if setting in new.settings and setting.attack not in unlike
    ]
    fault_metrics = [metric for metric in old.results.fault_metrics if metric in new.results.fault_metrics]

    def is_fault(setting: Setting) -> bool:
        return setting.attack == ALL_FAULTS or setting.attack in faults

    def paired(setting: Setting, metric: str) -> Pair:
        differs = other_threat or (setting.averaged or setting.attack) in other_eps
        return Pair(*sides, setting, metric, comparable=setting.eps == 0 or is_fault(setting) or not differs)

    headline: list[Pair] = []
    others: list[Pair] = []
    for setting in settings:
        for metric in fault_metrics if is_fault(setting) else metrics:
            leads = setting in leading and metric in metrics and metric in old.results.ranked_metrics
            (headline if leads else others).append(paired(setting, metric))
    averages = [
        paired(setting, metric)
        for setting, metric in product(_shared_averages(old, new), metrics)
        if metric in old.results.ranked_metrics
    ]
    return RunComparison(
        old,
        new,
        tolerance,
        figures=sum(int(pair.usable.any(axis=0).sum()) for pair in headline),
        headline=judged([move for pair in headline for move in pair.means()], tolerance),
        lost=list(_lost(old, new)),
        collapses=[collapse for pair in headline for collapse in pair.collapses()],
        ranks=judged([move for pair in headline for move in pair.ranks()], 0),
        by_dataset=judged(
            [move for pair in headline for move in pair.by_dataset()], tolerance, _DATASET_LEVEL
        ),
        others=judged([move for pair in others for move in pair.means()], tolerance),
        other_threat=other_threat,
        other_eps=other_eps,
        other_faults=other_faults,
        averages=judged([move for pair in averages for move in pair.means()], tolerance)
        if averages
        else None,
    )


def _leading(results: Results) -> list[Setting]:
    return headline_settings(results) + fault_means(results)


def _fault_definitions(results: Results) -> dict[str, tuple[Named, float]]:
    """Each fault's code and options, and its size."""
    return {name: (results.named("fault", name), results.fault_setting(name).eps) for name in results.faults}


def depending_on_other_eps(old: Results, new: Results) -> list[str]:
    """If the runs list other eps, the attacks whose score at one eps can depend on that list."""
    if set(old.listed_eps) - {0} == set(new.listed_eps) - {0}:
        return []
    shared = (name for name in new.attacks if name in old.attacks)
    return [name for name in shared if new.named("attack", name).source not in _EACH_EPS_ALONE]


def _shared_averages(old: Snapshot, new: Snapshot) -> list[Setting]:
    """An average over other eps is another figure."""
    return [
        setting
        for setting in old.averages
        if setting in new.averages
        and average_weights(old.results.listed_eps, setting.eps)
        == average_weights(new.results.listed_eps, setting.eps)
    ]


def _counted_alike(old: Results, new: Results) -> tuple[Results, Results]:
    """If one run did not record its scored rows, both infer them, so that equal sums stay equal per row."""
    if all("scored_rows" in side.provenance for side in (old, new)):
        return old, new
    old, new = (replace(side, provenance={**side.provenance, "scored_rows": {}}) for side in (old, new))
    return old, new


def _lost(old: Snapshot, new: Snapshot) -> Iterator[Lost]:
    before, after = old.results, new.results
    for setting, metric in product(_leading(before), before.ranked_metrics):
        had = ~np.isnan(before.values(setting, metric))
        is_whole = setting in new.settings and metric in after.metrics
        is_whole = is_whole and not np.isnan(after.values(setting, metric)).any()
        for row, column in np.argwhere(had.any(axis=-1)).tolist():
            dataset, method = before.datasets[row], before.methods[column]
            if reason := _not_run(new, setting, metric, dataset, method):
                yield Lost(setting, metric, method, dataset, reason)
                continue
            if before.competes(dataset) != after.competes(dataset):
                reason = "causes compete in only one of the runs, so its scores measure something else"
                yield Lost(setting, metric, method, dataset, reason)
                continue
            if is_whole:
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
    if setting.attack == ALL_FAULTS:
        lacks_file = results.parameters.get("faults")
        return f"the new run has no {FAULT_SCORES if lacks_file else 'faults'}"
    return f"{setting} is {'no longer in the run' if new.whole else 'not in the new headline.csv'}"
