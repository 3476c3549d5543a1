"""Numbers that may be codes for a missing value, such as 999 or -9."""

import re

import numpy as np

from robustsurv.outcomes import Array

_CODE = re.compile(r"-?(9+[6-9]?|88+|77+|66+6)(\.9+)?|-[1-8]")
_MOST_CODES = 3


def suspected_codes(numbers: Array, counts: Array, follow_up: bool = False) -> list[float]:
    """The values that stand apart from a column's others. `counts` says how often each of `numbers` occurs.

    0 is never one, since a heap of true zeros is common. Nor is a common end of the `follow_up`,
    and a negative one is refused anyway.
    """
    values, position = np.unique(numbers, return_inverse=True)
    counts = np.bincount(position, counts, len(values))
    found = set(_heaps(values, counts))
    for sign in (1, -1):
        rising = slice(None, None, sign)
        # The codes at one end must not hide those at the other.
        inner = values[rising] if len(values) < 20 else values[rising][_MOST_CODES:]
        found.update(
            sign * value for value in _far_above(sign * inner, counts[rising][-len(inner) :], sign, follow_up)
        )
    negative = values[values < 0]
    if len(negative) <= _MOST_CODES < len(values) / 3 and all(map(_is_code, negative)):
        found.update(negative)
    return sorted(float(value) for value in found if value > 0 or (value < 0 and not follow_up))


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(f"{value:.12g}") is not None


def _far_above(values: Array, counts: Array, sign: int, follow_up: bool) -> Array:
    """Up to three of the highest values, if a wide gap parts them from the rest."""
    for cut in range(max(2, len(values) - _MOST_CODES), len(values)):
        rest, top, gap = values[:cut], values[cut:], values[cut] - values[cut - 1]
        repeated, extent = counts[cut:].max() > 1, rest[-1] - rest[0]
        if all(_is_code(sign * value) or value == 0 for value in top):
            if gap > extent or (repeated and gap > 2.5 * np.diff(rest).max()):
                return top
        elif counts[cut:].min() > 1 and len(rest) >= 10 and gap > 2 * extent and not follow_up:
            return top
    return values[:0]


def _heaps(values: Array, counts: Array) -> list[float]:
    """99, 999 and so on, where they are far commoner than the values beside them."""
    nines = np.flatnonzero(np.isin(np.abs(values), [99, 999, 9999, 99999]) & (len(values) >= 20))
    beside = (np.delete(counts[max(at - 5, 0) : at + 6], min(at, 5)) for at in nines)
    return [
        values[at] for at, others in zip(nines, beside, strict=True) if counts[at] >= 1 + 4 * others.max()
    ]
