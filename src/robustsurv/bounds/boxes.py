"""A region in raw units, as boxes and the changes of category that can be written into them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array

_DIGITS = 13
# Each combination of changes gets a box of its own, unless there are more than this.
_MOST_COMBINATIONS = 128
_PADDING = 1e-12


class Change(NamedTuple):
    """Taking a level: the `values` that it writes into encoded `columns`, and what it costs each row.

    The `cost` is 0 or 1, and infinite for a row that cannot take it.
    """

    columns: Array
    values: Array
    cost: Array


@np.errstate(all="ignore")
def recorded_box(region: Region) -> tuple[Array, Array]:
    """The ends of the continuous moves, both (rows, columns), with no padding.

    A size of 22 with a tolerance of 2 reaches 20 and does not pass it, and a threshold may lie just there.
    But 20.1 - 0.1 is not 20 in binary, so an end also covers the decimal number that it stands for.
    """
    x, largest = region.x[0].numpy(), np.finfo(float).max
    ends = []
    for end, outer in zip(region.box, (np.fmin, np.fmax), strict=True):
        exact = end[0].numpy().clip(-largest, largest)
        ends.append(np.where(exact == x, x, outer(exact, as_decimals(x, exact, _DIGITS))))
    return ends[0], ends[1]


def as_decimals(x: Array, end: Array, digits: int) -> Array:
    """The `end` of a move from `x`, rounded to so many digits of the larger of the two."""
    unit = 10.0 ** (digits - np.ceil(np.log10(np.maximum(np.abs(x), np.abs(end)))))
    return np.round(end * unit) / unit


def changes_by_category(region: Region) -> list[list[Change]]:
    """For each categorical column that can change in some row, the levels that it can change to."""
    if (switches := region.switches) is None:
        return []
    uncounted, counted, variable = (
        each[0].numpy() for each in (switches.uncounted, switches.counted, switches.variable)
    )
    falls, absent = switches.encoding.falls(region.x)[0].numpy(), switches.encoding.absent[0].numpy()
    categories: dict[int, list[Change]] = {}
    for level in np.flatnonzero((uncounted + counted).any(axis=0)):
        cost = np.select([uncounted[:, level] > 0, counted[:, level] > 0], [0, 1], np.inf)
        columns, values = switches.encoding.written(int(level))
        # A two-valued number has a change to each of its values, for the rows that have the other.
        for rows, own in ((~falls[:, level], values), (falls[:, level], absent[[level]])):
            if np.isfinite(cost[rows]).any():
                categories.setdefault(variable[level], []).append(
                    Change(columns, own, np.where(rows, cost, np.inf))
                )
    return list(categories.values())


def widened(lower: Array, upper: Array, changes: list[Change]) -> tuple[Array, Array]:
    """Boxes that also hold each of the `changes` that a row can take."""
    lower, upper = lower.copy(), upper.copy()
    for change in changes:
        written = np.ix_(np.isfinite(change.cost), change.columns)
        lower[written] = np.minimum(lower[written], change.values)
        upper[written] = np.maximum(upper[written], change.values)
    return lower, upper


def affordable_changes(categories: Sequence[list[Change]], budget: int) -> Iterator[tuple[Change, ...]]:
    """Every set of changes that some row might afford, with at most one from each category."""
    yield ()
    for index, changes in enumerate(categories):
        for change in changes:
            if (left := budget - int(change.cost.min())) >= 0:
                yield from ((change, *rest) for rest in affordable_changes(categories[index + 1 :], left))


def covering_boxes(region: Region, columns: Sequence[int]) -> Iterator[tuple[Array, Array, Array]]:
    """Some rows with a box each, which together cover the region in these `columns`. The first has all rows.

    There is one for every way to spend the budget of changes, or else one around all.
    """
    lower, upper = recorded_box(region)
    categories = [
        changes for changes in changes_by_category(region) if np.isin(changes[0].columns, columns).any()
    ]
    budget = region.switches.budget if region.switches else 0
    combinations = list(islice(affordable_changes(categories, budget), _MOST_COMBINATIONS + 1))
    if len(combinations) > _MOST_COMBINATIONS:
        yield (
            np.arange(len(lower)),
            *widened(lower, upper, [change for each in categories for change in each]),
        )
        return
    for combination in combinations:
        cost = sum((change.cost for change in combination), np.zeros(len(lower)))
        if len(rows := np.flatnonzero(cost <= budget)):
            low, high = lower[rows], upper[rows]
            for change in combination:
                low[:, change.columns] = high[:, change.columns] = change.values
            yield rows, low, high


@np.errstate(over="ignore")
def padded(x: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The intervals around `x`, a little wider wherever they have a width.

    A moved input that is encoded anew can differ in its last bits from the end of its region, and a step
    may lie just there.
    """
    padding = np.where(upper > lower, _PADDING * (1 + np.abs(x)), 0)
    return lower - padding - _PADDING * (x - lower), upper + padding + _PADDING * (upper - x)
