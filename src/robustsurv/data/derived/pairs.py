"""Whether one column `y` follows another, its source `x`, and in what words.

Two screens look at a few rows of a `table` of the shape (columns, rows), shuffled and with NaN for gaps. They
leave each column a handful of possible sources. A column follows if it rises and falls with its source in a
few stretches, which holds also where either was rounded. Evidence is minus the log of the chance that a
shuffled column would follow as well. It is taken from the rows without gaps.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import gammaln

from robustsurv.outcomes import Array

_ROWS, _DEGREE, _BLOCK, _MOST_SOURCES = 192, 4, 256, 8
# The share of a column's ranks that a polynomial in its source's must explain. Ties make a sharper bend.
_EXPLAINED, _EXPLAINED_WITH_TIES = 0.75, 0.3
_ROWS_OF_A_LEVEL = (12, 96, None)
MOST_BANDS = 20
# A rounded source leaves some of the other column's variation unexplained: at most this share.
_BLUR, _FEWEST_BLURRED = 0.1, 10
# Bands that were coded by hand have mistakes: at most these shares of all rows, and of the rarer levels'.
_MISTAKES, _MISTAKES_OF_RARER = 0.02, 0.1
BAND, UNNAMED = "a band", "a function"
_FORMS = {
    "a copy in other units": lambda x: [x],
    "the log": lambda x: [np.log(x)],
    "log(1 + x)": lambda x: [np.log1p(x)],
    "the square": lambda x: [x**2],
    "the square root": lambda x: [np.sqrt(x)],
    "the reciprocal": lambda x: [1 / x],
    "the cube": lambda x: [x**3],
    "a centred square": lambda x: [x, (x - x.mean()) ** 2],
}


def curve_sources(table: Array, numbers: Array, targets: Array) -> Iterator[tuple[int, int]]:
    """For each of the `targets`, the `numbers` in whose ranks its own are close to a polynomial."""
    present = ~np.isnan(table[:, :_ROWS])
    count = present.sum(axis=1, keepdims=True).clip(min=1)
    rank = pd.DataFrame(table[:, :_ROWS]).rank(axis=1).to_numpy()
    rank = np.where(present, (2 * rank - 1) / count - 1, 0)
    powers = np.cumprod(np.repeat(rank[numbers, None], _DEGREE, axis=1), axis=1)
    powers = (powers - powers.sum(axis=2, keepdims=True) / count[numbers, None]) * present[numbers, None]
    basis = np.linalg.qr(powers.transpose(0, 2, 1))[0].transpose(2, 0, 1).astype(np.float32, order="C")
    unit = (rank / np.linalg.norm(rank, axis=1, keepdims=True).clip(min=1e-9)).astype(np.float32)
    # Ranks without ties have the variance 1/3. A gap in either column leaves its row unexplained.
    tied = (rank**2).sum(axis=1) / count[:, 0] < 0.32
    share = (count[:, 0] / present.shape[1]).astype(np.float32)
    least = np.where(tied, _EXPLAINED_WITH_TIES, _EXPLAINED) * share
    for block in np.split(targets, range(_BLOCK, len(targets), _BLOCK)):
        explained = sum(np.square(unit[block] @ term.T) for term in basis) / share[numbers]
        for target, own in zip(block, explained, strict=True):
            likely = np.flatnonzero((own > least[target]) & (numbers != target))
            for source in likely[np.argsort(-own[likely], kind="stable")[:_MOST_SOURCES]]:
                yield int(numbers[source]), int(target)


def band_sources(table: Array, numbers: Array, stepped: Array) -> Iterator[tuple[int, int]]:
    """For each `stepped` column, the `numbers` that keep its two commonest levels apart.

    Rows are drawn level by level, so a rare flag is seen as well as a common one.
    """
    by_row = np.ascontiguousarray(table[numbers].T)
    for target in stepped:
        levels, sizes = np.unique(table[target][~np.isnan(table[target])], return_counts=True)
        first, second = (np.flatnonzero(table[target] == levels[k]) for k in np.argsort(-sizes)[:2])
        alive = np.flatnonzero(numbers != target)
        for rows in _ROWS_OF_A_LEVEL:
            one, other = (by_row[own[:rows]].take(alive, axis=1) for own in (first, second))
            alive = alive[_outside(one, other) | _outside(other, one)]
            if not len(alive):
                break
        for source in alive[:_MOST_SOURCES]:
            yield int(numbers[source]), int(target)


def _outside(values: Array, inner: Array) -> Array:
    """For each column, whether `values` avoid the range of `inner`. A rounded few may lie on its ends."""
    low, high = np.fmin.reduce(inner), np.fmax.reduce(inner)
    touching = ((values == low) | (values == high)).mean(axis=0)
    return ~((values > low) & (values < high)).any(axis=0) & (touching <= 0.4)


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


def relation(x: Array, y: Array) -> str:
    """Such as "the log", which may also be scaled and shifted."""
    values = len(np.unique(y))
    if values <= MOST_BANDS and values <= len(np.unique(x)) / 2:
        return BAND
    fits = list(_fits(x, y))
    # Of forms that rounding cannot tell apart, the simplest.
    least = min((error for _, error in fits), default=0.0)
    return next((name for name, error in fits if error <= 1.1 * least + 1e-9), UNNAMED)


def _fits(x: Array, y: Array) -> Iterator[tuple[str, float]]:
    """Each form that gives `y`, scaled and shifted, to within rounding. With its relative error."""
    values = len(np.unique(x))
    # If equal values of the source go with different ones, it was rounded afterwards.
    step_x, step_y = last_digit(x) * (len(np.unique(x + 1j * y)) > values), last_digit(y)
    for name, form in _FORMS.items():
        terms, nudged = np.column_stack(form(x)), np.column_stack(form(x + step_x))
        if values < terms.shape[1] + 2 or not np.isfinite(terms.std() + nudged.std() + y.std()):
            continue
        centred = terms - terms.mean(axis=0)
        slopes = np.linalg.lstsq(centred, y - y.mean())[0]
        error = y - y.mean() - centred @ slopes
        blurred = (nudged - terms) @ slopes
        if error.std() <= 0.5 * (step_y + np.sqrt((blurred**2).mean())) + 1e-3 * y.std():
            yield name, float(error.std() / y.std())


def last_digit(values: Array) -> float:
    """The unit of the last decimal that is stored, or 0 if there are many."""
    whole = (d for d in range(7) if np.allclose(values, values.round(d), rtol=1e-7, atol=0))
    return 10.0 ** -next(whole, math.inf)
