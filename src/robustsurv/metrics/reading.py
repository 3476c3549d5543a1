"""Reading every row's curve at the rows' own times, without a rows-by-rows array."""

from collections.abc import Callable, Iterator

import numpy as np

from robustsurv.outcomes import Array

# Rows times distinct times. Above this the curves are read on a grid, so that the work is linear in rows.
EXACT_VALUES = 20_000_000
FEWEST_GRID_POINTS = 200
# Values asked of a curve in one call: 16 MB in float64.
BLOCK_VALUES = 2_000_000


def reading_times(times: Array, rows: int) -> Array:
    """The distinct `times`, or evenly spaced quantiles of them, first and last included, if too many."""
    distinct = np.unique(times)
    points = max(EXACT_VALUES // rows, FEWEST_GRID_POINTS)
    if len(distinct) <= points:
        return distinct
    return np.unique(np.quantile(times, np.linspace(0, 1, points), method="inverted_cdf"))


def read_columns(curves: Callable[[Array], Array], times: Array, rows: int) -> Iterator[Array]:
    """Yield the columns of ``curves(times)``, each of the shape (rows,), holding one block at a time."""
    width = max(BLOCK_VALUES // rows, 1)
    for first in range(0, len(times), width):
        yield from curves(times[first : first + width].copy()).T


def group_positions(group: Array, groups: int) -> list[Array]:
    """For each k below `groups`, the positions at which `group` is k."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group, minlength=groups).cumsum()[:-1])
