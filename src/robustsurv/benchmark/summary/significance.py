"""Whether a difference exceeds the noise: between seeds whose splits overlap, and between datasets.

Across datasets, Friedman's test comes first, then Nemenyi's and Wilcoxon's. These follow Demsar, Statistical
Comparisons of Classifiers over Multiple Data Sets (2006).
"""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from robustsurv.benchmark.summary.ranks import Flags, Floats, ScoreBlock, complete_block, rank_rows, tied
from robustsurv.benchmark.summary.results import Results, Setting

LEVEL = 0.05
CONTROL = "baseline"
# Of datasets or of seeds. With two, a 95% t interval reaches 12.7 standard errors to each side.
FEWEST_UNITS = 3
_KEYS = ["attack", "eps", "metric"]
_GAPS = ["mean_gap", "median_gap", "low", "high"]


class MeanOverSeeds(NamedTuple):
    """A mean with its standard error, which is NaN where the seeds cannot tell it. Or arrays of them."""

    mean: Any
    error: Any
    degrees_of_freedom: Any

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        half = self.error * stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        return self.mean - half, self.mean + half

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of zero."""
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.mean) / self.error))


def over_seeds(values: Floats, overlap: float | Floats, where: Flags | bool = True) -> MeanOverSeeds:
    """The mean of one dataset's J values along the last axis, with variance ``(1 / J + overlap) s^2``.

    `overlap` is test rows per training row (Nadeau and Bengio, Inference for the Generalization Error, 2003).
    Only the values that `where` marks count.
    """
    count = values.shape[-1] if where is True else np.sum(where, axis=-1)
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.sum(axis=-1, where=where) / count
        variance = ((values - mean[..., None]) ** 2).sum(axis=-1, where=where) / (count - 1)
    return MeanOverSeeds(mean, np.sqrt((1 / count + overlap) * variance), np.full_like(mean, count - 1)[()])


def combined(estimates: Sequence[MeanOverSeeds] | Floats) -> MeanOverSeeds:
    """The mean of independent estimates, by Welch and Satterthwaite."""
    mean, error, freedom = np.array(estimates, dtype=float).swapaxes(0, 1)
    scale = error.max(axis=0)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        variance = (error / scale / len(mean)) ** 2
        total = variance.sum(axis=0)
        return MeanOverSeeds(
            mean.mean(axis=0),
            np.where(scale == 0, 0, scale * total**0.5)[()],
            np.where(scale == 0, freedom.sum(axis=0), total**2 / (variance**2 / freedom).sum(axis=0))[()],
        )


class PairedComparison(NamedTuple):
    """One method against another, paired by dataset. Seeds are averaged first.

    A gap is the method's score minus the other's, so where lower is better, a win has a negative gap.

    Attributes:
        low, high: The 95% t interval of the mean gap, for datasets like these. NaN with under three.
        p_value: Two-sided, from Wilcoxon's signed-rank test. NaN with under three datasets.
    """

    wins: int
    ties: int
    losses: int
    mean_gap: float
    median_gap: float
    low: float
    high: float
    p_value: float

    @property
    def datasets(self) -> int:
        return self.wins + self.ties + self.losses


_NO_COMPARISON = PairedComparison(0, 0, 0, *[np.nan] * 5)


def compare(results: Results, setting: Setting, metric: str, method: str, other: str) -> PairedComparison:
    """Over the datasets on which both have every score."""
    return compare_in(complete_block(results, setting, metric, [method, other]), method, other)


def compare_in(block: ScoreBlock, method: str, other: str) -> PairedComparison:
    """Over the datasets of the block. If it lacks either method, the counts are 0 and the rest is NaN."""
    if not (block.datasets and {method, other} <= set(block.methods)):
        return _NO_COMPARISON
    gaps = _gaps(*(block.values[:, block.methods.index(name)].mean(axis=-1) for name in (method, other)))
    tested = len(gaps) >= FEWEST_UNITS
    return _counted(block, gaps, over_seeds(gaps, overlap=0), wilcoxon(gaps) if tested else np.nan)


def compare_seeds(block: ScoreBlock, method: str, other: str, overlap: float) -> PairedComparison:
    """On the block's one dataset, paired by seed. The interval and the test are Nadeau and Bengio's."""
    if not {method, other} <= set(block.methods):
        return _NO_COMPARISON
    gaps = _gaps(*(block.values[0, block.methods.index(name)] for name in (method, other)))
    estimate = over_seeds(gaps, overlap)
    return _counted(block, gaps, estimate, estimate.p_value if len(gaps) >= FEWEST_UNITS else np.nan)


def _gaps(first: Floats, second: Floats) -> Floats:
    with np.errstate(invalid="ignore"):  # inf - inf, which is a tie
        return np.where(tied(first, second), 0, first - second)


def _counted(block: ScoreBlock, gaps: Floats, estimate: MeanOverSeeds, p_value: float) -> PairedComparison:
    with np.errstate(invalid="ignore", over="ignore"):
        median = np.median(gaps)
        low, high = estimate.interval() if len(gaps) >= FEWEST_UNITS else (np.nan, np.nan)
    signs = np.sign(gaps) * (1 if block.higher_is_better else -1)
    wins, ties, losses = (int((signs == sign).sum()) for sign in (1, 0, -1))
    return PairedComparison(wins, ties, losses, *map(float, (estimate.mean, median, low, high, p_value)))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down adjustment. NaN stays NaN, and is no member of the family."""
    given = np.asarray(p_values, dtype=float)
    order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
    adjusted = np.full(len(given), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1)))
    return adjusted


def friedman(blocks: Iterable[ScoreBlock]) -> pd.DataFrame:
    """tables/friedman.csv: the statistic corrected for ties, and Nemenyi's critical difference."""
    rows = []
    for block in blocks:
        datasets, methods = len(block.datasets), len(block.methods)
        figures, reason = (np.nan,) * 3, _too_few(block, methods=3)
        if not reason:
            ranks = block.ranks
            if np.ptp(ranks) > 0:
                figures = *_friedman_test(ranks), critical_difference(methods, datasets)
            else:
                reason = "Undefined: all methods tie on every dataset."
        note = f"{reason} {block.note}".strip()
        rows.append((*block.setting, block.metric, datasets, methods, *figures, note))
    columns = [*_KEYS, "datasets", "methods", "statistic", "p_value", "critical_difference", "note"]
    return pd.DataFrame(rows, columns=columns)


def posthoc(blocks: Iterable[ScoreBlock]) -> pd.DataFrame:
    """tables/posthoc.csv: every pair of methods. A negative `rank_difference` favours `method`."""
    columns = [*_KEYS, "method", "other", "wins", "ties", "losses", "rank_difference", "nemenyi"]
    columns += ["p_value", "p_holm", "p_holm_baseline", *_GAPS, "note"]
    return pd.DataFrame([row for block in blocks for row in _pairs(block)], columns=columns)


def critical_difference(methods: int, datasets: int) -> float:
    """The gap in mean rank beyond which Nemenyi's test tells two methods apart at the 5% level."""
    return _range_quantile(methods) * (methods * (methods + 1) / (12 * datasets)) ** 0.5


def wilcoxon(differences: Floats) -> float:
    """The exact two-sided p-value of the signed-rank test. Zeros are dropped, and ties keep mean ranks.

    Under ties, SciPy's is exact for at most 13 differences, and then tries every pattern of signs.
    """
    differences = differences[differences != 0]
    doubled = (2 * rank_rows(np.abs(differences))).astype(int)
    smaller = min(doubled[differences > 0].sum(), doubled[differences < 0].sum())
    return min(1.0, 2 * float(_signed_rank_distribution(tuple(sorted(doubled.tolist())))[smaller]))


def _friedman_test(ranks: Floats) -> tuple[float, float]:
    """The statistic and p-value. Given ranks, SciPy keeps our ties between scores that differ by rounding."""
    if np.ptp(ranks.sum(axis=0)) == 0:  # SciPy's sum can round to below 0 here, which has no p-value
        return 0.0, 1.0
    test = scipy.stats.friedmanchisquare(*ranks.T)
    return float(test.statistic), float(test.pvalue)


def _pairs(block: ScoreBlock) -> list[dict[str, object]]:
    keys = dict(zip(_KEYS, (*block.setting, block.metric), strict=True))
    if reason := _too_few(block, methods=2):
        return [keys | {"note": f"{reason} {block.note}".strip()}]
    ranks = block.ranks.mean(axis=0)
    first, second = np.array(list(combinations(range(len(block.methods)), 2))).T
    pairs = [compare_in(block, *names) for names in combinations(block.methods, 2)]
    p_values = np.array([pair.p_value for pair in pairs])
    control = np.array(block.methods) == CONTROL
    among_all, against_control = (
        holm(p_values),
        holm(np.where(control[first] | control[second], p_values, np.nan)),
    )
    critical = critical_difference(len(block.methods), len(block.datasets))
    floor = min(1, len(pairs) * 2.0 ** (1 - len(block.datasets)))
    limit = f"Too few datasets for p_holm below {floor:.2g}." if floor > LEVEL else ""
    return [
        keys
        | pairs[pair]._asdict()
        | {
            "method": block.methods[one],
            "other": block.methods[other],
            "rank_difference": ranks[one] - ranks[other],
            "nemenyi": bool(abs(ranks[one] - ranks[other]) > critical),
            "p_holm": among_all[pair],
            "p_holm_baseline": against_control[pair],
            "note": f"{limit} {block.note}".strip(),
        }
        for pair, (one, other) in enumerate(zip(first, second, strict=True))
    ]


def _too_few(block: ScoreBlock, methods: int) -> str:
    for kind, count, needed in (
        ("methods", len(block.methods), methods),
        ("datasets", len(block.datasets), FEWEST_UNITS),
    ):
        if count < needed:
            return f"Undefined: it needs {needed} {kind} and has {count}."
    return ""


@cache
def _signed_rank_distribution(ranks: tuple[int, ...]) -> Floats:
    """The distribution function of the sum of `ranks` when each counts with probability one half."""
    mass = np.zeros(sum(ranks) + 1)
    mass[0] = 1
    for rank in ranks:
        mass = (mass + np.roll(mass, rank)) / 2
    return mass.cumsum()


@cache
def _range_quantile(count: int) -> float:
    """The upper 5% point of the range of `count` standard normal values."""
    return float(scipy.stats.studentized_range.ppf(1 - LEVEL, count, np.inf))
