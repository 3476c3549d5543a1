"""The best single cut of every number at once. Such a model of one step is a *stump*."""

from typing import NamedTuple

import numpy as np

from robustsurv.models.additive.judging import EncodedRows, Weights
from robustsurv.outcomes import Array

# The shares of the rows below the cuts that are tried.
_SHARES = np.arange(1, 20) / 20
_EVEN_CUTS = 11


class Stumps(NamedTuple):
    """Both have the shape (cuts, numbers). A `gain` is as in `EncodedRows.gain`, in the better direction."""

    cuts: Array
    gains: Array

    @property
    def best_first(self) -> Array:
        """The numbers' places, by their best cuts."""
        return np.argsort(-self.gains.max(0), kind="stable")

    def best_cuts(self, place: int) -> list[float]:
        """The distinct cuts of one number, from the best on."""
        return list(
            dict.fromkeys(self.cuts[np.argsort(-self.gains[:, place], kind="stable"), place].tolist())
        )


def stumps(rows: EncodedRows, columns: Array, earlier: Array, later: Array, weights: Weights) -> Stumps:
    """Of the numbers in these encoded `columns`.

    A pair earns ``(1 + a - b) / 2``, where a says that its earlier row is surely on the riskier side, and b
    that its later row may be. That is a sum over rows, so no pairs need counting.

    Args:
        earlier, later: Each row's share of the comparable pairs, as that member. Each adds up to 1.
    """
    x, below, above = (each.take(columns, axis=1) for each in (rows.x, rows.moves.below, rows.moves.above))
    lowest, highest = x - below, x + above
    cuts, members = _cuts(x), np.array([earlier, later])
    gains = np.empty_like(cuts)
    for index, cut in enumerate(cuts):
        clean, surely, possibly = (members @ (values > cut).astype(float) for values in (x, lowest, highest))
        rising = np.dot(weights, [clean[0] - clean[1], surely[0] - possibly[1]])
        falling = np.dot(weights, [clean[1] - clean[0], surely[1] - possibly[0]])
        gains[index] = np.maximum(rising, falling) / 2
    return Stumps(cuts, gains)


def _cuts(x: Array) -> Array:
    """Halfway between neighbouring values: at quantiles, and at even distances, which find the gaps."""
    ordered = np.sort(x, axis=0)
    quantiles = ordered[np.ceil(_SHARES * len(x)).astype(int) - 1]
    marks = np.vstack([quantiles, np.linspace(quantiles[0], quantiles[-1], _EVEN_CUTS + 2)[1:-1]])
    below = np.array([np.count_nonzero(x <= mark, axis=0) for mark in marks])
    below = np.minimum(below, np.count_nonzero(x < ordered[-1], axis=0))
    return (np.take_along_axis(ordered, below - 1, 0) + np.take_along_axis(ordered, below, 0)) / 2
