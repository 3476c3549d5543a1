"""How uncertain a mean over seeds is, when the seeds' splits overlap."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit


class Estimate(NamedTuple):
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


def over_seeds(values: NDArray[np.float64], overlap: float) -> Estimate:
    """The mean of one dataset's J values along the last axis, with variance ``(1 / J + overlap) s^2``.

    `overlap` is test rows per training row (Nadeau and Bengio, Inference for the Generalization Error, 2003).
    """
    count = values.shape[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.mean(axis=-1)
        variance = ((values - mean[..., None]) ** 2).sum(axis=-1) / (count - 1)
    return Estimate(mean, np.sqrt((1 / count + overlap) * variance), np.full_like(mean, count - 1)[()])


def combined(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of independent estimates, by Welch and Satterthwaite."""
    mean, error, freedom = np.array(estimates, dtype=float).swapaxes(0, 1)
    scale = error.max(axis=0)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        variance = (error / scale / len(mean)) ** 2
        total = variance.sum(axis=0)
        return Estimate(
            mean.mean(axis=0),
            np.where(scale == 0, 0, scale * total**0.5)[()],
            np.where(scale == 0, freedom.sum(axis=0), total**2 / (variance**2 / freedom).sum(axis=0))[()],
        )


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's step-down adjustment. NaN stays NaN, and is no member of the family."""
    given = np.asarray(p_values, dtype=float)
    order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
    adjusted = np.full(len(given), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1)))
    return adjusted
