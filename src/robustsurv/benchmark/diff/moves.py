"""How far a figure moved between two runs, against the noise between seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from robustsurv.benchmark.summary.noise import Estimate, combined, holm, over_seeds
from robustsurv.benchmark.summary.ranks import Floats
from robustsurv.benchmark.summary.results import Setting

LEVEL = 0.05
Verdict = Literal["worse", "better", "changed", "within noise", "negligible", "cannot tell"]


@dataclass(frozen=True)
class Move:
    """`change` is new minus old on the `compressed` scale. `dataset` is empty for a mean over datasets."""

    setting: Setting
    metric: str
    method: str
    old: float
    new: float
    change: Estimate
    higher_is_better: bool | None
    dataset: str = ""
    p_holm: float = np.nan
    verdict: Verdict = "cannot tell"

    @property
    def is_real(self) -> bool:
        return self.verdict in ("worse", "better", "changed")

    @property
    def is_downhill(self) -> bool:
        return self.higher_is_better is not None and (self.change.mean < 0) == self.higher_is_better


def compressed(values: Floats) -> Floats:
    """The identity up to 1 and a logarithm beyond it.

    Concordance and Brier scores are thus compared by differences, and a likelihood, which an attack can
    raise by thirty orders of magnitude, by ratios. Infinity counts as the largest number.
    """
    size = np.minimum(np.abs(values), np.finfo(float).max)
    return np.sign(values) * (np.minimum(size, 1) + np.log(np.maximum(size, 1)))


def typical(values: Floats) -> float:
    """The mean on the compressed scale: plain for scores up to 1, geometric for larger ones."""
    if np.isinf(values).any():
        return float(values.mean())
    mean = compressed(values).mean()
    return float(mean if abs(mean) <= 1 else np.sign(mean) * np.exp(abs(mean) - 1))


def paired_change(differences: Floats, overlaps: Sequence[float]) -> Estimate:
    """The mean of differences of shape (datasets, seeds). With one seed, the datasets show the noise."""
    if differences.shape[1] == 1:
        return over_seeds(differences[:, 0], overlap=0)
    return combined(list(map(over_seeds, differences, overlaps)))


def judged(moves: Sequence[Move], tolerance: float) -> list[Move]:
    """One family of tests under Holm's correction, with regressions first and then by p-value."""
    done = []
    for move, p_holm in zip(moves, holm([move.change.p_value for move in moves]), strict=True):
        done.append(replace(move, p_holm=p_holm, verdict=_verdict(move, p_holm, tolerance)))
    return sorted(
        done,
        key=lambda move: (
            move.verdict != "worse",
            not move.is_real,
            move.verdict == "negligible",
            np.nan_to_num(move.change.p_value, nan=1),
            -abs(move.change.mean),
        ),
    )


def _verdict(move: Move, p_holm: float, tolerance: float) -> Verdict:
    if abs(move.change.mean) <= tolerance:
        return "negligible"
    if np.isnan(p_holm):
        return "cannot tell"
    if p_holm > LEVEL:
        return "within noise"
    if move.higher_is_better is None:
        return "changed"
    return "worse" if move.is_downhill else "better"
