"""Look-up tables as papers print them: a number for each level, or for each band of values."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from robustsurv.bounds.formulas.expression import ON_STEP, Expression
from robustsurv.bounds.formulas.operations import point
from robustsurv.bounds.formulas.piecewise import Table
from robustsurv.errors import InputError

_HOW = 'A band is written as 3, "1-2", "50 to <60", "<5", "<=5", ">9" or ">=9".'
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
_SIGNS = str.maketrans({"\u2264": "<=", "\u2265": ">=", "\u2013": "-", "\u2212": "-", " ": ""})
_FORMS = [
    re.compile(form)
    for form in (
        rf"(?P<low>(?P<high>{_NUMBER}))",
        rf"(?P<above>>=?)?(?P<low>{_NUMBER})(?:-|to)(?P<below><=?)?(?P<high>{_NUMBER})",
        rf"(?P<below><=?)(?P<high>{_NUMBER})",
        rf"(?P<above>>=?)(?P<low>{_NUMBER})",
        rf"(?P<low>{_NUMBER})\+",
    )
]


class Row(NamedTuple):
    """A table's band, under its `key`. Its ends keep the decimals that they were written with."""

    low: Decimal
    without_low: bool
    high: Decimal
    without_high: bool
    key: str


def as_band(key: str) -> Row | None:
    """None for a key that is no number and no band, such as "male"."""
    for form in _FORMS:
        if found := form.fullmatch(key.translate(_SIGNS)):
            parts = found.groupdict()
            low, high = Decimal(parts.get("low", "-inf")), Decimal(parts.get("high", "inf"))
            return Row(low, parts.get("above") == ">", high, parts.get("below") == "<", key)
    return None


def looked_up(value: Expression, table: Mapping[str, float], skips_values: bool) -> Expression:
    """The entry of the band that holds the `value`.

    A band reaches up to the next number with as many decimals, so 49.5 years lie in "40-49".

    Args:
        skips_values: Whether the value moves only in steps, as points do. The table may then have gaps.
    """
    rows = _rows(table)
    ends = [end for row in rows for end in (row.low, row.high) if end.is_finite()]
    unit = Decimal(10) ** min(0, *(int(end.as_tuple().exponent) for end in ends))
    near = min(ON_STEP, float(unit) / 1000)
    edges: list[float] = []
    heights: list[float | None] = [None] if rows[0].low.is_finite() else []
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        if row.low.is_finite():
            low = float(row.low)
            # Beside a large end, `near` is lost in rounding.
            edges.append(max(low + near, math.nextafter(low, math.inf)) if row.without_low else low - near)
        heights.append(table[row.key])
        end = row.high if row.without_high else row.high + unit
        if end.is_infinite() or (following and (following.low, following.without_low) <= (end, False)):
            continue
        if following and not skips_values:
            raise InputError(
                f'nothing covers the values between "{row.key}" and "{following.key}". Add their band, or '
                "widen one. If they cannot occur, list the levels of the columns that the value comes from."
            )
        edges.append(float(end) - near)
        heights.append(None)
    if any(after <= before for before, after in pairwise(edges)) or not math.isfinite(
        4 * sum(map(abs, edges))
    ):
        raise InputError("its bands' ends are too large to tell apart. Use a larger unit.")
    return Expression("table", (value,), (tuple(edges), tuple(heights)))


def first_below(one: Expression, other: Expression) -> float | None:
    """The lowest value for which one look-up gives less than the other, if there is one."""
    first, second = Table(*one.constants), Table(*other.constants)
    edges = np.union1d(first.edges, second.edges)
    values = np.append(edges[0] - 1, edges)
    known = ~first.undefined(point(values)) & ~second.undefined(point(values))
    below = values[known & (first.value(values) < second.value(values))]
    return round(float(below[0]), 6) + 0 if len(below) else None


def _rows(table: Mapping[str, float]) -> list[Row]:
    """In rising order, and checked."""
    rows = []
    for key in table:
        if (row := as_band(key)) is None:
            raise InputError(f'"{key}" is no band. {_HOW}')
        if row.low > row.high or (row.low == row.high and (row.without_low or row.without_high)):
            raise InputError(f'the band "{key}" holds nothing. Write its lower end first.')
        rows.append(row)
    for row, following in pairwise(rows := sorted(rows)):
        if following.low < row.high or (
            following.low == row.high and not (row.without_high or following.without_low)
        ):
            raise InputError(
                f'the bands "{row.key}" and "{following.key}" overlap. Say where an end belongs, as in '
                '"10 to <20" or ">20 to 30".'
            )
    return rows
