"""A certificate of concordance that gives each row one risk in all its pairs. See `robustsurv.bounds`."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.metrics.ascent import gain_by_ascent, group_rows
from robustsurv.metrics.cells import risk_cells
from robustsurv.metrics.checks import as_predictions
from robustsurv.metrics.halves import gain_by_halves
from robustsurv.metrics.pairs import Pairs
from robustsurv.outcomes import Array


class JointBudget(NamedTuple):
    """The work that a joint bound may do. It is never a time, so the result is the same on every run.

    Attributes:
        cells: How many quantiles cut the risks.
        rounds: Of the ascent, at most 40, or its exponentials overflow. With 0, only the halves are counted.
        pairs: The most pairs of groups of rows that the ascent holds.
    """

    cells: int
    rounds: int
    pairs: int


BUDGETS = {
    "full": JointBudget(cells=128, rounds=6, pairs=4_000_000),
    "quick": JointBudget(cells=48, rounds=3, pairs=1_000_000),
}

# Tried in turn until the rows' groups fit the budget: the stages of time, and what divides the cells.
_COARSER = ((None, 1), (64, 1), (32, 2), (16, 2), (16, 4), (8, 4), (8, 8))
# With many rows, the cells shrink until rows times cells is this, but not below the fewest.
_TABLE, _FEWEST_CELLS = 2**23, 32


def joint_bound(
    pairs: Pairs, lower: ArrayLike, upper: ArrayLike, budget: JointBudget, weight: Array | None = None
) -> float:
    """A concordance that no risks between `lower` and `upper` fall below. It is at least the pairwise one.

    Args:
        pairs: The comparable pairs.
        lower, upper: Each row's bounds, shape (rows,). They may be equal, or infinite.
        budget: How much work to spend.
        weight: Of the pairs in which each row is the earlier member, shape (rows,). By default 1.
    """
    ends = [as_predictions(end, pairs.order.shape, "risk") for end in (lower, upper)]
    # Rounding can swap the ends of an interval that has next to no width.
    low, high = np.minimum(*ends), np.maximum(*ends)
    counts = pairs.count(low, high)
    # Either nothing moves, or all rows share a stretch in which they can take the very worst order.
    if (low == high).all() or low.max() < high.min():
        return counts.concordance(weight)
    partners = pairs.comparable[pairs.order]
    ordered = (partners > 0) * (1.0 if weight is None else weight[pairs.order])
    gain = _gain(low[pairs.order], high[pairs.order], partners, ordered, budget)
    # No sum has more terms than rows and cells together, nor exceeds rows times weights.
    gain -= 16 * np.finfo(float).eps * (len(low) + 2 * budget.cells) * len(low) * ordered.sum()
    if weight is None:
        # The true count is a multiple of a half.
        return counts.concordance(further=max(math.ceil(2 * gain), 0) / 2)
    # The last digits of a matrix product differ between processors.
    step = 2.0**-24 * (ordered * partners).sum()
    return counts.concordance(weight, further=max(math.floor(gain / step), 0) * step)


def _gain(lower: Array, upper: Array, partners: Array, weight: Array, budget: JointBudget) -> float:
    """The better of the two forms, for rows from the latest to the earliest."""
    count = min(budget.cells, max(_TABLE // len(lower), _FEWEST_CELLS))
    grids = {count: risk_cells(lower, upper, count)}
    gain = gain_by_halves(grids[count], partners, weight)
    for stages, divisor in _COARSER if budget.rounds else ():
        fewer = min(count, max(budget.cells // divisor, 1))
        if fewer not in grids:
            grids[fewer] = risk_cells(lower, upper, fewer)
        groups = group_rows(grids[fewer], partners, weight, stages)
        if groups.pairs <= budget.pairs:
            return max(gain, gain_by_ascent(groups, budget.rounds))
    return gain
