"""A region in raw units, as boxes and the changes of category that can be written into them."""

from typing import NamedTuple

import numpy as np

from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array

_DIGITS = 13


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
        unit = 10.0 ** (_DIGITS - np.ceil(np.log10(np.maximum(np.abs(x), np.abs(exact)))))
        ends.append(np.where(exact == x, x, outer(exact, np.round(exact * unit) / unit)))
    return ends[0], ends[1]


def changes_by_field(region: Region) -> list[list[Change]]:
    """For each categorical field that can change in some row, the levels that it can change to."""
    if (switches := region.switches) is None:
        return []
    free, paid, field = (each[0].numpy() for each in (switches.free, switches.paid, switches.field))
    fields: dict[int, list[Change]] = {}
    for level in np.flatnonzero((free + paid).any(axis=0)):
        cost = np.select([free[:, level] > 0, paid[:, level] > 0], [0, 1], np.inf)
        fields.setdefault(field[level], []).append(Change(*switches.writes.written(int(level)), cost))
    return list(fields.values())


def widened(lower: Array, upper: Array, changes: list[Change]) -> tuple[Array, Array]:
    """Boxes that also hold each of the `changes` that a row can take."""
    lower, upper = lower.copy(), upper.copy()
    for change in changes:
        written = np.ix_(np.isfinite(change.cost), change.columns)
        lower[written] = np.minimum(lower[written], change.values)
        upper[written] = np.maximum(upper[written], change.values)
    return lower, upper
