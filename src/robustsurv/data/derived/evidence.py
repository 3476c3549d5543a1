"""How surely one column follows another. `x` is the source and `y` the follower, without gaps.

A column follows if it rises and falls with its source in a few stretches, which holds also where either was
rounded. Evidence is minus the log of the chance that a shuffled column would follow as well.
"""

import math

import numpy as np
from scipy.special import gammaln

from robustsurv.outcomes import Array

MOST_BANDS = 20
# A rounded source leaves some of the other column's variation unexplained: at most this share.
_BLUR, _FEWEST_BLURRED = 0.1, 10
# Bands that were coded by hand have mistakes: at most these shares of all rows, and of the rarer levels'.
_MISTAKES, _MISTAKES_OF_RARER = 0.02, 0.1


def evidence(x: Array, y: Array, ordered: bool) -> float:
    """That `y`, a number if `ordered` and else a level, is a function of `x`. 0 if it is none."""
    if len(x) < 3:
        return 0.0
    if ordered:  # the last bits of a computed value must not look like a turn
        y = np.round((y - y.min()) / (np.ptp(y) or 1), 12)
    _, level, sizes = np.unique(y, return_inverse=True, return_counts=True)
    order = np.lexsort((level, x))
    x, level = x[order], level[order]
    starts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    ends = np.r_[starts[1:], len(x)]
    # Related columns often share their one or two most extreme rows.
    if len(starts) < 3 or len(x) - sizes.max() < 3:
        return 0.0
    if not ordered:
        level, sizes = _in_order_of(np.repeat(np.arange(len(starts)), ends - starts), level)
    turns = _turns(level[starts], level[ends - 1])
    # A spline turns up to three times, and a mistyped cell adds two. A band may be a normal range.
    most = 1 if len(sizes) <= MOST_BANDS else 3 + len(starts) // 50
    if turns > min(most, len(starts) // 5):
        return 0.0
    # A cell holds the rows that agree in both columns.
    cell_starts = np.r_[True, (x[1:] != x[:-1]) | (level[1:] != level[:-1])]
    if cell_starts.sum() > len(starts):
        rank = (np.cumsum(sizes) - sizes / 2)[level]
        blur = rank - np.repeat(np.add.reduceat(rank, starts) / (ends - starts), ends - starts)
        # Two amounts that are never both above 0 are monotone too, but there one value hides all the other's.
        hidden = np.add.reduceat(cell_starts, starts).max() > max(2, len(sizes) / 2)
        if hidden or len(starts) < _FEWEST_BLURRED or blur.var() > _BLUR * rank.var():
            return 0.0
    cells = np.diff(np.flatnonzero(np.r_[cell_starts, True]))
    shuffles = gammaln(len(x) + 1) - gammaln(sizes + 1).sum()
    within = gammaln(ends - starts + 1).sum() - gammaln(cells + 1).sum()
    # Each level's rows can be shared among the stretches, and a category's levels come in any order.
    shapes = (gammaln(sizes + turns + 1) - gammaln(sizes + 1) - gammaln(turns + 1)).sum()
    return float(shuffles - within - shapes - (math.log(2) if ordered else gammaln(len(sizes) + 1)))


def _in_order_of(group: Array, level: Array) -> tuple[Array, Array]:
    """Levels numbered by where their rows lie along the source, and the size of each."""
    sizes = np.bincount(level)
    first = np.full(len(sizes), len(group))
    np.minimum.at(first, level, group)
    order = np.lexsort((np.bincount(level, group) / sizes, first))
    level = order.argsort()[level]
    return level[np.lexsort((level, group))], sizes[order]


def _turns(lowest: Array, highest: Array) -> int:
    """How often a column changes direction, given its range at each value of the source."""
    rises, falls = lowest[1:] >= highest[:-1], highest[1:] <= lowest[:-1]
    direction = rises[rises != falls]
    turns = int((direction[1:] != direction[:-1]).sum())
    # Only beside a turn can the ranges of two neighbouring values overlap.
    overlaps = int((~rises & ~falls).sum())
    return turns if overlaps <= 2 * turns else len(lowest)


def evidence_of_faulty_band(x: Array, y: Array) -> float:
    """That each level of `y` belongs to one interval of `x`, in all but a few rows. 0 if not."""
    _, level, sizes = np.unique(y, return_inverse=True, return_counts=True)
    values, group = np.unique(x, return_inverse=True)
    if not 2 <= len(sizes) <= min(MOST_BANDS, len(values) / 3):
        return 0.0
    # The most rows that the levels so far can get right, up to each value of the source.
    right = np.zeros(len(values) + 1)
    for k in np.argsort(np.bincount(level, group) / sizes):
        own = np.bincount(group[level == k] + 1, minlength=len(right)).cumsum()
        right = own + np.maximum.accumulate(right - own)
    mistakes = len(x) - right[-1]
    if mistakes > min(_MISTAKES * len(x), _MISTAKES_OF_RARER * (len(x) - sizes.max())):
        return 0.0
    choices = (mistakes + len(sizes)) * math.log(len(x) * len(sizes))
    return float(gammaln(len(x) + 1) - gammaln(sizes + 1).sum() - choices)
