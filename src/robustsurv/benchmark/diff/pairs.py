"""The scores of two runs side by side, and how far a figure moved against the noise between seeds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustsurv.benchmark.summary.ranks import Floats, rank_rows
from robustsurv.benchmark.summary.results import ALL_FAULTS, Results, Setting, rounded
from robustsurv.benchmark.summary.scales import MetricScale, scale_of
from robustsurv.benchmark.summary.significance import MeanOverSeeds, combined, holm, over_seeds

LEVEL = 0.05
Verdict = Literal["worse", "better", "changed", "within noise", "negligible", "cannot tell"]
# Fewer seeds cannot rule out a fall of one dataset, so they let a figure pass only if no score fell.
FEWEST_SEEDS = 3
# In standard deviations between the old run's seeds, these widen the margins `allowed` and `steady_seed`.
_ALLOWED_DEVIATIONS, _COLLAPSE_DEVIATIONS = 2, 4
_ORDINARY_LOSS = 0.2
Places = NDArray[np.intp]


@dataclass(frozen=True)
class ScoreChange:
    """A figure whose scores differ. Changes are new minus old, as `scale` compresses them.

    Attributes:
        change: The mean change, with the noise between seeds as its error.
        dataset: Empty for a mean over datasets.
        across: The same mean, with the spread between datasets as its error, where both can be measured.
        largest_fall: How much worse the worst-hit single score got.
        allowance: If it fell, the figure is "within noise" only once a fall of this size is ruled out.
    """

    setting: Setting
    metric: str
    method: str
    old: float
    new: float
    change: MeanOverSeeds
    higher_is_better: bool | None
    dataset: str = ""
    across: MeanOverSeeds | None = None
    largest_fall: float = 0
    allowance: float = np.inf
    scale: MetricScale = field(default_factory=MetricScale)
    p_holm: float = np.nan
    verdict: Verdict = "cannot tell"

    @property
    def p_value(self) -> float:
        """The smaller of the two tests', with Bonferroni's correction."""
        p_values = [estimate.p_value for estimate in self._estimates]
        return min(1, len(p_values) * min(p_values)) if p_values else np.nan

    @property
    def interval(self) -> tuple[float, float]:
        """The changes that `p_value` would not reject at the 5% level."""
        ends = [estimate.interval(1 - LEVEL / len(self._estimates)) for estimate in self._estimates]
        return max(ends, default=(np.nan, np.nan))

    @property
    def is_real(self) -> bool:
        return self.verdict in ("worse", "better", "changed")

    @property
    def got_worse(self) -> bool:
        return self.higher_is_better is not None and (self.change.mean < 0) == self.higher_is_better

    @property
    def _estimates(self) -> list[MeanOverSeeds]:
        return [one for one in (self.change, self.across) if one is not None and not math.isnan(one.error)]


def paired_change(differences: Floats, overlaps: Floats) -> MeanOverSeeds:
    """The means of differences of shape (figures, datasets, seeds). A NaN is a pair that lacks a score.

    With one seed, the datasets show the noise. `overlaps` has the shape (figures, datasets), or (datasets,).
    """
    if differences.shape[-1] == 1:
        return change_across(differences)
    by_dataset = over_seeds(differences, overlaps, where=~np.isnan(differences))
    return combined(np.moveaxis(np.array(by_dataset), -1, 0))


def change_across(differences: Floats) -> MeanOverSeeds:
    """The same means with the dataset as the unit.

    A fault that strikes only some seeds inflates the noise between seeds as much as it moves the mean, so
    `paired_change` cannot see it however large it is. This test sees it wherever the datasets share it.
    """
    return over_seeds(_known_mean(differences, axis=-1), overlap=0)


def _each(estimates: MeanOverSeeds) -> list[MeanOverSeeds]:
    return list(map(MeanOverSeeds, *estimates))


def _known_mean(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """`np.nanmean`, at a third of its cost on so few values."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return values.sum(axis=axis, where=known) / known.sum(axis=axis)


def _variance(values: Floats) -> Floats:
    """Of the known values along the last axis, and 0 for fewer than two."""
    known = ~np.isnan(values)
    squares = ((values - _known_mean(values, axis=-1)[..., None]) ** 2).sum(axis=-1, where=known)
    return squares / np.maximum(known.sum(axis=-1) - 1, 1)


def judged(moves: Sequence[ScoreChange], tolerance: float, level: float = LEVEL) -> list[ScoreChange]:
    """One family of tests under Holm's correction: regressions, then what is in doubt, then by p-value."""
    done = []
    for move, p_holm in zip(moves, holm([move.p_value for move in moves]), strict=True):
        done.append(replace(move, p_holm=p_holm, verdict=_verdict(move, p_holm <= level, tolerance)))
    return sorted(
        done,
        key=lambda move: (
            move.verdict != "worse",
            move.verdict != "cannot tell",
            not move.is_real,
            move.verdict == "negligible",
            1 if math.isnan(p_value := move.p_value) else p_value,
            -abs(move.change.mean),
        ),
    )


def _verdict(move: ScoreChange, significant: bool, tolerance: float) -> Verdict:
    small = abs(move.change.mean) <= tolerance
    if significant and not small:
        return "changed" if move.higher_is_better is None else "worse" if move.got_worse else "better"
    low, high = move.interval
    possible_fall = -low if move.higher_is_better else high
    if move.largest_fall > tolerance and not possible_fall <= move.allowance:
        return "cannot tell"
    if small:
        return "negligible"
    return "cannot tell" if np.isnan(low) else "within noise"


class FallMargins(NamedTuple):
    """Sizes of a fall on the compressed scale.

    Attributes:
        allowed: What the seeds must rule out for a figure to pass.
        dataset: A dataset has collapsed if every seed fell, and their mean by this much.
        steady_seed, any_seed: A score has collapsed this far beyond the old run's worst seed. The first holds
            where the old seeds agree, and the second however they spread.
    """

    allowed: float | Floats
    dataset: float | Floats
    steady_seed: float | Floats
    any_seed: float | Floats


# By whether the score is a share, and whether it is attacked. Attacked scores have long tails.
_MARGINS = {
    (True, False): FallMargins(0.05, 0.1, 0.15, 0.35),
    (True, True): FallMargins(0.05, 0.2, 0.35, 0.35),
    (False, False): FallMargins(*np.log([1.1, 1.5, 3, 1000])),
    (False, True): FallMargins(*np.log([1.25, 100, 1000, 1000])),
}
# For an unknown metric, as shares of the old scores' size. Nothing says how long its tails are, so no fall
# is a collapse by its size alone.
_UNKNOWN_MARGINS = {False: FallMargins(0.05, 0.2, 0.35, np.inf), True: FallMargins(0.05, 0.2, np.inf, np.inf)}


class Collapse(NamedTuple):
    """Seeds of one dataset and method whose scores fell too far for any test to be needed."""

    setting: Setting
    metric: str
    method: str
    dataset: str
    seeds: list[int]
    old_worst: float
    new_worst: float


class Pair:
    """One setting and metric, on the datasets, methods and seeds that both runs have.

    Unless the scores are `comparable`, they can change, but they get neither better nor worse.
    """

    def __init__(
        self, old: Results, new: Results, setting: Setting, metric: str, comparable: bool = True
    ) -> None:
        self.setting, self.metric = setting, metric
        self.direction = old.higher_is_better(metric) if comparable else None
        self.scale = scale_of(metric)
        self.datasets = [name for name in old.datasets if name in new.datasets]
        self.methods = [name for name in old.methods if name in new.methods]
        self.overlaps = np.array([max(old.overlap(name), new.overlap(name)) for name in self.datasets])
        seeds = min(len(old.seeds), len(new.seeds))
        before, after = (self._shared(results)[..., :seeds] for results in (old, new))
        self.paired = ~np.isnan(before) & ~np.isnan(after)
        self.usable = np.asarray(self.paired.any(axis=-1))
        self.old, self.new = (np.where(self.paired, side, np.nan) for side in (before, after))
        # Times a change, this is positive for a fall.
        self.sign = {True: -1, False: 1, None: 0}[self.direction]

    def means(self) -> Iterator[ScoreChange]:
        """Methods that have scores on the same datasets are taken together."""
        moves: dict[int, ScoreChange] = {}
        for pattern in filter(any, dict.fromkeys(map(tuple, self.usable.T.tolist()))):
            columns = np.flatnonzero(np.equal(self.usable.T, pattern).all(axis=1))
            rows = np.tile(np.flatnonzero(pattern), (len(columns), 1))
            moves |= {self.methods.index(move.method): move for move in self._moves(rows, columns)}
        return (moves[column] for column in sorted(moves))

    def by_dataset(self) -> Iterator[ScoreChange]:
        rows, columns = np.nonzero(self.usable)
        return self._moves(rows[:, None], columns, named=True)

    def collapses(self) -> Iterator[Collapse]:
        """Judged by the old run's spread alone, since a collapse would hide in the spread that it causes."""
        rows, columns = np.nonzero(self.usable)
        old, new, paired = self.old[rows, columns], self.new[rows, columns], self.paired[rows, columns]
        margins, scale = self._margins(old), self._scale(old, new)
        before, after = (self.sign * scale.compressed(side) for side in (old, new))
        worst = np.fmax.reduce(before, axis=1, keepdims=True)
        spread = _COLLAPSE_DEVIATIONS * np.sqrt(_variance(before))[:, None]
        # The scores of an unknown metric may be nothing but noise around 0.
        whole = margins.dataset if scale.known else np.maximum(margins.dataset, spread)
        all_fell = (after > before).all(axis=1, keepdims=True, where=paired)
        steady = after > worst + np.maximum(margins.steady_seed, spread)
        steady |= paired & all_fell & (_known_mean(after - before, axis=1)[:, None] > whole)
        fallen = after > worst + margins.any_seed
        fallen |= steady & (paired.sum(axis=1, keepdims=True) >= FEWEST_SEEDS)
        with np.errstate(invalid="ignore"):  # a sign of 0 times infinity
            was_infinite, is_infinite = (np.isposinf(self.sign * side) for side in (old, new))
        more_infinite = is_infinite.sum(axis=1) > was_infinite.sum(axis=1)
        fallen |= is_infinite & ~was_infinite & more_infinite[:, None]
        for at in np.flatnonzero(fallen.any(axis=1)):
            place = self.setting, self.metric, self.methods[columns[at]], self.datasets[rows[at]]
            scores = old[at, np.nanargmax(before[at])], new[at, np.nanargmax(after[at])]
            yield Collapse(*place, np.flatnonzero(fallen[at]).tolist(), *scores)

    def ranks(self) -> Iterator[ScoreChange]:
        """Among the shared methods, so that a new one moves no rank. The test ranks each seed on its own."""
        whole = np.asarray(self.paired.all(axis=-1))
        columns = np.flatnonzero(whole.any(axis=0))
        rows = np.flatnonzero(whole[:, columns].all(axis=1))
        if not (len(rows) and len(columns)):
            return
        losses = [side[np.ix_(rows, columns)] * self.sign for side in (self.old, self.new)]
        before, after = (rank_rows(side.mean(axis=-1)).mean(axis=0) for side in losses)
        differences = rank_rows(losses[1].swapaxes(1, 2)) - rank_rows(losses[0].swapaxes(1, 2))
        changes = _each(paired_change(np.moveaxis(differences, -1, 0), self.overlaps[rows]))
        for at in np.flatnonzero(before != after):
            change = changes[at]
            # Ranks of single seeds can stand still, or go the other way, while the rank of their mean moves.
            if change.mean * (after[at] - before[at]) <= 0:
                change = change._replace(mean=after[at] - before[at], error=change.error + np.inf)
            yield ScoreChange(
                self.setting, self.metric, self.methods[columns[at]], before[at], after[at], change, False
            )

    def _moves(self, rows: Places, columns: Places, named: bool = False) -> Iterator[ScoreChange]:
        """For each method in `columns`, the mean over its datasets in `rows`, which are `named` if one."""
        old, new = self.old[rows, columns[:, None]], self.new[rows, columns[:, None]]
        scale = self._scale(old, new)
        differences = scale.compressed(new) - scale.compressed(old)
        if not (moved := (abs(differences) > 0).any(axis=(1, 2))).any():
            return
        before, after = self._typical(old, scale), self._typical(new, scale)
        changes = _each(paired_change(differences, self.overlaps[rows]))
        across = _each(change_across(differences)) if differences.shape[-1] > 1 else [None] * len(columns)
        falls, allowances = np.fmax.reduce(self.sign * differences, axis=(1, 2)), self._allowances(old, scale)
        for at in np.flatnonzero(moved):
            yield ScoreChange(
                self.setting,
                self.metric,
                self.methods[columns[at]],
                float(before[at]),
                float(after[at]),
                changes[at],
                self.direction,
                self.datasets[rows[at, 0]] if named else "",
                across=across[at],
                largest_fall=falls[at],
                allowance=allowances[at],
                scale=self.scale.sized_to(old[at], new[at]),
            )

    def _scale(self, old: Floats, new: Floats) -> MetricScale:
        """With a unit for each figure, along the first axis."""
        units = [self.scale.sized_to(*sides).unit for sides in zip(old, new, strict=True)]
        return replace(self.scale, unit=np.array(units, float).reshape(-1, *[1] * (old.ndim - 1)))

    def _allowances(self, old: Floats, scale: MetricScale) -> Floats:
        # An infinite score is no measure of the spread.
        deviation = np.sqrt(_variance(np.where(np.isfinite(old), scale.compressed(old), np.nan)).mean(axis=1))
        allowed = np.maximum(np.ravel(self._margins(old).allowed), _ALLOWED_DEVIATIONS * deviation)
        return np.where((~np.isnan(old)).sum(axis=2).min(axis=1) < FEWEST_SEEDS, -np.inf, allowed)

    def _margins(self, old: Floats) -> FallMargins:
        """Where events are rare, a whole Brier score is smaller than the margins of an ordinary one.

        So its margins have a row for each figure, which is the first axis of `old`.
        """
        if not self.scale.known:
            return _UNKNOWN_MARGINS[self.setting.eps > 0]
        margins = _MARGINS[self.scale.share, self.setting.eps > 0]
        if not (self.scale.share and self.sign > 0):
            return margins
        size = np.fmin(1, _known_mean(old, axis=tuple(range(1, old.ndim))) / _ORDINARY_LOSS)[:, None]
        return FallMargins(*(size * margin for margin in margins))

    def _typical(self, scores: Floats, scale: MetricScale) -> Floats:
        """Each figure's mean on the compressed scale: geometric for a likelihood, and otherwise plain."""
        mean = _known_mean(scale.compressed(scores), axis=2).mean(axis=1)
        plain = _known_mean(scores, axis=(1, 2))
        return np.where(np.isinf(scores).any(axis=(1, 2)), plain, scale.expanded(mean[:, None, None]).ravel())

    def _shared(self, results: Results) -> Floats:
        # Rounded as headline.csv is, so that no verdict depends on whether metrics.parquet is at hand.
        parts = [self.setting]
        if self.setting.attack == ALL_FAULTS:
            parts = [results.fault_setting(fault, self.setting.eps) for fault in sorted(results.faults)]
        values = np.mean([rounded(results.values(part, self.metric)) for part in parts], axis=0)
        rows, columns = map(results.datasets.index, self.datasets), map(results.methods.index, self.methods)
        return results.per_row(values, self.metric)[list(rows)][:, list(columns)]
