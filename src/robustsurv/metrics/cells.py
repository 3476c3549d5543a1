"""Each row's interval of risks as a run of cells, on one grid that all rows share."""

from dataclasses import dataclass

import numpy as np

from robustsurv.outcomes import Array


@dataclass(frozen=True)
class RiskCells:
    """A risk in a later cell is strictly higher. Two risks in one cell may be in either order, or tie.

    Attributes:
        lowest, highest: The cells of each row's lower and upper bound, shape (rows,).
        single: Shape (cells,). Whether the cell holds one value only, so that all risks in it tie.
    """

    lowest: Array
    highest: Array
    single: Array

    def within(self, rows: slice | Array = slice(None)) -> Array:
        """Whether each of these rows can lie in each cell, shape (rows, cells)."""
        cell = np.arange(len(self.single))
        return (self.lowest[rows, None] <= cell) & (cell <= self.highest[rows, None])

    def of(self, rows: Array) -> "RiskCells":
        """Some of the rows, on the same grid."""
        return RiskCells(self.lowest[rows], self.highest[rows], self.single)


def risk_cells(lower: Array, upper: Array, count: int) -> RiskCells:
    """Cut at `count` quantiles of the bounds. Only their order matters, so they may be infinite.

    A value that holds a whole quantile's share of the bounds, such as a model's plateau, gets a cell to
    itself. So there are at most ``2 * count + 1`` cells.
    """
    ends = np.sort(np.concatenate((lower, upper)))
    cuts = np.unique(ends[np.arange(count) * len(ends) // count])
    repeats = np.searchsorted(ends, cuts, "right") - np.searchsorted(ends, cuts, "left")
    alone = cuts[repeats * count >= len(ends)]

    def cell(risk: Array) -> Array:
        # The first cut is the least bound, so no cell lies before it.
        return np.searchsorted(cuts[1:], risk, "right") + np.searchsorted(alone, risk, "left")

    single = np.zeros(len(cuts) + len(alone), dtype=bool)
    single[cell(alone)] = True
    return RiskCells(cell(lower), cell(upper), single)
