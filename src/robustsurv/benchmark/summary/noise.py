"""How uncertain a mean over seeds is, when the seeds' splits overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit


class Estimate(NamedTuple):
    """A mean with its standard error, which is NaN where the seeds cannot tell it."""

    mean: float
    error: float
    degrees_of_freedom: float

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        half = self.error * stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        return self.mean - half, self.mean + half

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of zero."""
        if self.error == 0:
            return float(self.mean == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.mean) / self.error))


def over_seeds(values: NDArray[np.float64], overlap: float) -> Estimate:
    """The mean of one dataset's J values, with variance ``(1 / J + overlap) s^2``.

    `overlap` is test rows per training row (Nadeau and Bengio, Inference for the Generalization Error, 2003).
    """
    count = len(values)
    if count < 2 or not np.isfinite(values).all():
        return Estimate(float(values.mean()), np.nan, np.nan)
    with np.errstate(over="ignore"):
        error = np.sqrt((1 / count + overlap) * values.var(ddof=1))
    return Estimate(float(values.mean()), float(error), count - 1)


def combined(estimates: Sequence[Estimate], weights: Sequence[float] | None = None) -> Estimate:
    """A weighted sum of independent estimates (by default their mean), by Welch and Satterthwaite."""
    mean, error, freedom = np.array(estimates, dtype=float).T
    weight = np.full(len(mean), 1 / len(mean)) if weights is None else np.array(weights)
    total = float(weight @ mean)
    if not np.isfinite(error).all():
        return Estimate(total, np.nan, np.nan)
    scale = error.max()
    if scale == 0:
        return Estimate(total, 0.0, float(freedom.sum()))
    variance = (weight * error / scale) ** 2
    return Estimate(
        total,
        float(scale * variance.sum() ** 0.5),
        float(variance.sum() ** 2 / (variance**2 / freedom).sum()),
    )


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down adjustment. NaN stays NaN, and is no member of the family."""
    given = np.asarray(p_values, dtype=float)
    order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
    adjusted = np.full(len(given), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1)))
    return adjusted
