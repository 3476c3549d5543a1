"""The two boards of one metric: which scores each shows, and in which order it lists the methods."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np

from robustsurv.benchmark.summary.headline import headline_eps, ordering_settings, recorded_eps
from robustsurv.benchmark.summary.layouts import left_out
from robustsurv.benchmark.summary.leaderboard import method_cells
from robustsurv.benchmark.summary.ranks import ScoreBlock, complete_block, rank_rows, tied
from robustsurv.benchmark.summary.results import ALL_FAULTS, CLEAN, Results, Setting, average_caveats
from robustsurv.benchmark.summary.significance import (
    FEWEST_UNITS,
    PairedComparison,
    compare_in,
    compare_seeds,
)
from robustsurv.registry import CHANGED_SIDE
from robustsurv.wording import listed

WITHOUT_INPUTS = ("kaplan_meier", "aalen_johansen")


@dataclass(frozen=True, eq=False)
class Standings:
    """Every method of a run, from best to worst.

    Attributes:
        leading: The setting that orders them. It is the first of `cells`.
        cells: By setting and method, the row that `leaderboard` gives. The methods are in order.
        notes: What falls short of the rule, and what was left out.
    """

    results: Results
    metric: str
    leading: Setting
    cells: dict[Setting, dict[str, dict[str, Any]]]
    notes: list[str]

    @property
    def methods(self) -> list[str]:
        return list(self.cells[self.leading])

    def column(self, figure: str) -> list[Any]:
        """One figure of every method, such as its ``median``, under the leading setting."""
        return [cell[figure] for cell in self.cells[self.leading].values()]

    def mean(self, setting: Setting, method: str) -> float:
        return float(self.cells[setting][method]["mean"])

    def best(self, setting: Setting, among: Iterable[str] | None = None) -> list[str]:
        """Those that share the best mean. Nobody, if the metric has no better direction."""
        means = {name: self.mean(setting, name) for name in (self.methods if among is None else among)}
        means = {name: mean for name, mean in means.items() if not math.isnan(mean)}
        higher = self.results.higher_is_better(self.metric)
        if higher is None or not means:
            return []
        scores = list(means.values())
        return list(compress(means, tied(scores, max(scores) if higher else min(scores))))

    @cached_property
    def standing_out(self) -> dict[Setting, list[str]]:
        """Each column's `best`, unless all tie."""
        found = {}
        for setting, own in self.cells.items():
            best, scored = self.best(setting), sum(not math.isnan(cell["mean"]) for cell in own.values())
            found[setting] = best if len(best) < scored else []
        return found

    @property
    def of_faults(self) -> bool:
        return self.leading.attack == ALL_FAULTS

    @property
    def has_intervals(self) -> bool:
        """Whether there are enough seeds for theirs to be worth showing."""
        return len(self.results.seeds) >= FEWEST_UNITS

    @cached_property
    def block(self) -> ScoreBlock:
        """The scores that order the methods."""
        return complete_block(self.results, self.leading, self.metric)

    @property
    def leader(self) -> str | None:
        """The first method, if the metric is ranked and another method has a score too."""
        ranked = self.block.higher_is_better is not None and self.block.datasets
        return self.methods[0] if ranked and len(self.block.methods) > 1 else None

    @property
    def paired_by(self) -> str:
        """What wins and losses count."""
        return "seed" if len(self.results.datasets) == 1 else "dataset"

    def compared(self, method: str, other: str, block: ScoreBlock | None = None) -> PairedComparison:
        """Under the leading setting, or that of `block`."""
        block = block or self.block
        if self.paired_by == "seed":
            return compare_seeds(block, method, other, self.results.overlap(self.results.datasets[0]))
        return compare_in(block, method, other)

    @cached_property
    def against_leader(self) -> dict[str, PairedComparison]:
        """For each other method that has the leading score."""
        leader = self.leader
        return {m: self.compared(m, leader) for m in self.block.methods if m != leader} if leader else {}

    @cached_property
    def changed_side(self) -> dict[str, float]:
        """On the board of faults, each method's mean share of patients who change side."""
        rows = [self.results.datasets.index(name) for name in self.block.datasets]
        shares = self.results.values(self.leading, CHANGED_SIDE)[rows]
        means = shares.mean(axis=(0, 2)).tolist() if rows else [math.nan] * shares.shape[1]
        return dict(zip(self.results.methods, means, strict=True))


def standings(results: Results, metric: str, leading: Setting | None = None) -> Standings:
    """The certified board, sorted by `leading`, which is by default the `leading_setting`.

    It also shows the clean score, and the headline attacks and `random` at eps 0.1 and at the training eps.
    """
    leading = leading or leading_setting(results, metric)
    first = [leading.averaged or leading.attack] if leading.eps else []
    attacks = [*first, *results.headline_attacks, *filter(None, [results.typical_attack])]
    settings = [Setting(attack, eps) for attack in attacks for eps in recorded_eps(results)]
    return _sorted(results, metric, leading, settings)


def standings_at(results: Results, metric: str, leading: Setting) -> Standings:
    """As `standings`, but with every attack, and at one eps."""
    eps = _eps_beside(results, leading)
    attacks = [*filter(None, [leading.averaged]), *results.attacks] if eps else []
    return _sorted(results, metric, leading, [Setting(attack, eps) for attack in attacks])


def fault_standings(results: Results, metric: str, multiple: float = 1) -> Standings:
    """The board of faulty records, sorted by the mean over the faults at this multiple of their sizes."""
    settings = [results.fault_setting(fault, multiple) for fault in results.faults]
    return _sorted(results, metric, Setting(ALL_FAULTS, multiple), settings)


def both_boards(results: Results, metric: str, leading: Setting | None = None) -> list[Standings]:
    """The certified board, and that of faulty records if the run has one."""
    boards = [standings(results, metric, leading)]
    return [*boards, fault_standings(results, metric)] if has_fault_board(results, metric) else boards


def has_fault_board(results: Results, metric: str) -> bool:
    """The share who change side gets no board, since ignoring the inputs would win it."""
    return bool(results.faults) and metric != CHANGED_SIDE


def _eps_beside(results: Results, leading: Setting) -> float:
    """That of `leading`; or beside an average or the clean score, the headline eps."""
    return leading.eps if leading.eps and not leading.averaged else headline_eps(results)


def _sorted(results: Results, metric: str, leading: Setting, others: Sequence[Setting]) -> Standings:
    settings = dict.fromkeys([leading, *[Setting(CLEAN, 0.0)] * (0 in results.eps), *others])
    blocks = [complete_block(results, setting, metric) for setting in settings]
    cells = {block.setting: method_cells(results, block) for block in blocks}
    sign = -1 if results.higher_is_better(metric) else 1

    def ordered(setting: Setting, among: Iterable[str]) -> list[str]:
        means = {name: cell["mean"] for name, cell in cells[setting].items()}
        names = [name for name in among if not math.isnan(means[name])]
        ranks = rank_rows(np.array([sign * means[name] for name in names]))
        return [names[at] for at in np.argsort(ranks, kind="stable")]

    scored = ordered(leading, results.methods)
    lacking = [name for name in results.methods if name not in scored]
    # Those without the leading score follow, by an attack that they can take, or else by their clean score.
    eps = _eps_beside(results, leading)
    spares = [*(Setting(attack, eps) for attack in results.worst_case_attacks), Setting(CLEAN, 0.0)]
    spare = next((s for s in spares if lacking and s in cells and ordered(s, lacking)), None)
    order = list(dict.fromkeys([*scored, *(ordered(spare, lacking) if spare else ()), *lacking]))

    notes = []
    if leading.eps and leading.attack != ALL_FAULTS and leading in ordering_settings(results):
        notes += average_caveats(results.listed_eps, results.parameters["training"]["eps"])
    if scored and lacking:
        by = f", in order of {spare}" if spare and len(lacking) > 1 else ""
        notes.append(f"Listed last, with no {leading}{by}: {listed(order[len(scored) :])}.")
    if flat := [method for method in constant_methods(results) if method not in WITHOUT_INPUTS]:
        notes.append(
            f"Like a model that ignores the inputs, with concordance 0.5 throughout: {listed(flat)}."
        )
    notes += left_out(blocks)
    in_order = {setting: {name: own[name] for name in order} for setting, own in cells.items()}
    return Standings(results, metric, leading, in_order, notes)


def constant_methods(results: Results) -> list[str]:
    """Those whose every concordance is 0.5, such as `cox_categories` if the threat moves every column."""
    if "concordance" not in results.metrics:
        return []
    settings = product(results.attacks, results.eps)
    scores = np.array([results.values(Setting(*each), "concordance") for each in settings])
    half, missing = scores == 0.5, np.isnan(scores)
    return list(compress(results.methods, half.any(axis=(0, 1, 3)) & (half | missing).all(axis=(0, 1, 3))))


def leading_setting(results: Results, metric: str) -> Setting:
    """The first of the `ordering_settings` under which some method has this metric."""
    settings = ordering_settings(results)
    return next((s for s in settings if complete_block(results, s, metric).datasets), settings[0])


def score_words(results: Results, setting: Setting, label: str = "score") -> str:
    """Such as ``certified score averaged over eps from 0 to 0.5``."""
    attack = setting.averaged or setting.attack
    if attack == ALL_FAULTS:
        count, times = len(results.faults), f" at {setting.eps:g} times the usual size" * (setting.eps != 1)
        if count == 1:
            return f"{label} under the fault {results.faults[0]}{times}"
        return f"{label} averaged over {count} faults{times}"
    if setting.eps == 0 or attack == "certified":
        words = f"{attack} {label}"
    else:
        words = (
            f"{label} under {'random errors' if attack == results.typical_attack else f'the {attack} attack'}"
        )
    if setting.averaged:
        return f"{words} averaged over eps from {results.listed_eps[0]:g} to {setting.eps:g}"
    return f"{words} at eps {setting.eps:g}" if setting.eps else words


def order_sentence(table: Standings) -> str:
    results, leading = table.results, table.leading
    sentence = f"Sorted by the {score_words(results, leading)}"
    if leading.eps and (leading.averaged or leading.attack) not in ("certified", ALL_FAULTS):
        sentence += ", since no method has a certificate here"
    return f"{sentence}."
