"""Which values each metric can take, and on which scale two of them are compared."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Below this size a ratio would magnify nothing into something, so differences take over.
SMALLEST_RATIO = 0.01
# Stands for infinity among plain differences, and can still be squared.
_FARTHEST = 1e100


@dataclass(frozen=True)
class MetricScale:
    """A `share` lies between 0 and 1. Any other score has no upper limit, and may be `summed` over rows.

    Of a metric that is not `known`, such as a user's, neither range nor size is assumed. Its scores are
    compared by their difference, in multiples of `unit`.
    """

    share: bool = False
    summed: bool = False
    known: bool = True
    unit: float | NDArray[np.float64] = 1

    def sized_to(self, *samples: NDArray[np.float64]) -> Self:
        """For an unknown metric, the unit becomes the mean size of the first sample that has any."""
        for scores in () if self.known else samples:
            sizes = np.abs(scores[np.isfinite(scores)])
            if sizes.any():
                return replace(self, unit=float(sizes.mean()))
        return self

    def limits(self, scores: ArrayLike, axis: tuple[int, ...] | None = None) -> tuple[Any, Any]:
        """The range of the metric, unless `scores` show it to be wider, as a density's likelihood can."""
        if not self.known:
            return -np.inf, np.inf
        scores = np.asarray(scores)
        below, above = (scores < 0).any(axis), (scores > 1).any(axis) | (not self.share)
        return np.where(below, -np.inf, 0)[()], np.where(above, np.inf, 1)[()]

    def compressed(self, scores: ArrayLike) -> NDArray[np.float64]:
        """A share as it is, and a logarithm of anything else, with infinity as the largest number.

        A likelihood, which an attack can raise by thirty orders of magnitude, is thus compared by ratios.
        """
        if not self.known:
            return np.clip(np.divide(scores, self.unit), -_FARTHEST, _FARTHEST)
        if self.share:
            return np.asarray(scores, dtype=float)
        size = np.minimum(np.abs(scores), np.finfo(float).max)
        beyond = np.log(np.maximum(size, SMALLEST_RATIO)) - np.log(SMALLEST_RATIO)
        return np.sign(scores) * (np.minimum(size, SMALLEST_RATIO) / SMALLEST_RATIO + beyond)

    def expanded(self, compressed: ArrayLike) -> NDArray[np.float64]:
        """The inverse of `compressed`."""
        if self.share or not self.known:
            return self.unit * np.asarray(compressed, dtype=float)
        size = np.abs(compressed)
        with np.errstate(over="ignore"):
            return np.sign(compressed) * SMALLEST_RATIO * np.where(size <= 1, size, np.exp(size - 1))


SCALES = {
    **dict.fromkeys(
        ("concordance", "uno", "antolini", "auc", "ibs", "tied_pairs", "changed_side"),
        MetricScale(share=True),
    ),
    **dict.fromkeys(("nll", "d_calibration"), MetricScale(summed=True)),
}


def scale_of(metric: str) -> MetricScale:
    return SCALES.get(metric, MetricScale(known=False))
