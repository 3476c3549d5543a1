"""The columns along which Cox's partial likelihood has no maximum."""

import numpy as np
from scipy.optimize import linprog

from robustsurv.models.semiparametric import typical_deviation
from robustsurv.outcomes import Array, Outcomes

# A direction wins a comparison only by more than this.
_TOLERANCE = 1e-6
# A direction that separates with room to spare can lean a little on any column, which is not worth naming.
_LEAST_SHARE = 0.05


def separating_columns(x: Array, outcomes: Outcomes) -> Array:
    """The columns of every direction in which no event lies below a row of its risk set, and some above.

    The likelihood rises for ever in such a direction, and in no other. Each linear program finds the
    sparsest direction that wins a comparison which no earlier one has won.
    """
    gaps = _comparisons(x / typical_deviation(x), outcomes)
    both_signs = np.hstack([gaps, -gaps])
    found, level = np.zeros(x.shape[1], dtype=bool), np.ones(len(gaps), dtype=bool)
    while level.any():
        at_least = np.append(np.zeros(len(gaps)), 1)
        rows = np.vstack([both_signs, both_signs[level].sum(axis=0)])
        result = linprog(np.ones(rows.shape[1]), A_ub=-rows, b_ub=-at_least)
        if not result.success:
            break
        direction = np.subtract(*np.split(result.x, 2))
        direction /= np.abs(direction).max()
        won = level & (gaps @ direction > _TOLERANCE)
        if not won.any():
            break
        found |= np.abs(direction) > _LEAST_SHARE
        level &= ~won
    return np.flatnonzero(found)


def _comparisons(x: Array, outcomes: Outcomes) -> Array:
    """Event minus member of its risk set, scaled to at most 1. A chain of n such pairs implies all others."""
    times, first = np.unique(outcomes.time[outcomes.event], return_index=True)
    leaders = x[outcomes.event][first]
    latest = np.searchsorted(times, outcomes.time, side="right") - 1
    behind = leaders[latest] - x
    gaps = np.vstack([leaders[:-1] - leaders[1:], behind[latest >= 0], -behind[outcomes.event]])
    gaps = np.unique(gaps[gaps.any(axis=1)], axis=0)
    return gaps / np.abs(gaps).max(axis=1, keepdims=True)
