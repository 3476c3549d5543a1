"""Quick looks at a few rows, which leave each column a handful of others that it might be derived from.

A `table` has the shape (columns, rows), with its rows shuffled and NaN for gaps. Both screens yield pairs of
positions in it: a source, and a column that may follow it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustsurv.outcomes import Array

_ROWS, _DEGREE, _BLOCK, _MOST_SOURCES = 192, 4, 256, 8
# The share of a column's ranks that a polynomial in its source's must explain. Ties make a sharper bend.
_EXPLAINED, _EXPLAINED_WITH_TIES = 0.75, 0.3
_ROWS_OF_A_LEVEL = (12, 96, None)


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
