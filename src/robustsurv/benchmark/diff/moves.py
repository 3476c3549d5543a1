"""How far a figure moved between two runs, against the noise between seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from robustsurv.benchmark.summary.noise import Estimate, combined, holm, over_seeds
from robustsurv.benchmark.summary.ranks import Floats
from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.scales import Scale

LEVEL = 0.05
Verdict = Literal["worse", "better", "changed", "within noise", "negligible", "cannot tell"]


@dataclass(frozen=True)
class Move:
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
    change: Estimate
    higher_is_better: bool | None
    dataset: str = ""
    across: Estimate | None = None
    largest_fall: float = 0
    allowance: float = np.inf
    scale: Scale = field(default_factory=Scale)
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
    def is_downhill(self) -> bool:
        return self.higher_is_better is not None and (self.change.mean < 0) == self.higher_is_better

    @property
    def _estimates(self) -> list[Estimate]:
        return [one for one in (self.change, self.across) if one is not None and not np.isnan(one.error)]


def paired_change(differences: Floats, overlaps: Sequence[float]) -> Estimate:
    """The mean of differences of shape (datasets, seeds). With one seed, the datasets show the noise.

    NaN stands for a pair that lacks a score, and is left out.
    """
    if differences.shape[1] == 1:
        return change_across(differences)
    paired = [row[~np.isnan(row)] for row in differences]
    return combined(list(map(over_seeds, paired, overlaps)))


def change_across(differences: Floats) -> Estimate:
    """The same mean with the dataset as the unit.

    A fault that strikes only some seeds inflates the noise between seeds as much as it moves the mean, so
    `paired_change` cannot see it however large it is. This test sees it wherever the datasets share it.
    """
    return over_seeds(np.nanmean(differences, axis=1), overlap=0)


def judged(moves: Sequence[Move], tolerance: float, level: float = LEVEL) -> list[Move]:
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
            np.nan_to_num(move.p_value, nan=1),
            -abs(move.change.mean),
        ),
    )


def _verdict(move: Move, significant: bool, tolerance: float) -> Verdict:
    small = abs(move.change.mean) <= tolerance
    if significant and not small:
        return "changed" if move.higher_is_better is None else "worse" if move.is_downhill else "better"
    low, high = move.interval
    possible_fall = -low if move.higher_is_better else high
    if move.largest_fall > tolerance and not possible_fall <= move.allowance:
        return "cannot tell"
    if small:
        return "negligible"
    return "cannot tell" if np.isnan(low) else "within noise"
