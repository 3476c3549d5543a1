"""Numbers that may be codes for a missing value, such as 999 or -9."""

import re

import numpy as np

from robustsurv.data.text import NINES
from robustsurv.outcomes import Array

_CODE = re.compile(r"-?(9+\d?|8+|7+|66+6)(\.9+)?|-[1-6]")
_MOST_CODES, _MOST_NEGATIVE = 12, 4


def suspected_codes(numbers: Array, counts: Array, follow_up: bool = False) -> list[float]:
    """The values that stand apart from a column's others. `counts` says how often each of `numbers` occurs.

    0 is never one, since a heap of true zeros is common. Nor is a common end of the `follow_up`,
    and a negative one is refused anyway.
    """
    values, position = np.unique(numbers, return_inverse=True)
    counts = np.bincount(position, counts, len(values))
    found, negative = np.zeros(len(values), dtype=bool), values < 0
    if negative.sum() <= _MOST_NEGATIVE < len(values) / 3 and all(map(_is_code, values[negative])):
        found |= negative
    # The codes at one end can hide those at the other.
    for sign in (1, -1, 1):
        rest = np.flatnonzero(~found)[::sign]
        found[rest[_ordinary(values[rest], counts[rest], follow_up) :]] = True
    found |= _heaps(values, counts)
    return values[found & ((values > 0) | (negative & (not follow_up)))].tolist()


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(f"{value:.12g}") is not None


def _ordinary(values: Array, counts: Array, follow_up: bool) -> int:
    """How many of the sorted values come before a wide gap with only a few beyond it."""
    steps = np.abs(np.diff(values))
    # The cuts at a step that is wider than all before it.
    cuts = 2 + np.flatnonzero(steps[1:] > np.maximum.accumulate(steps)[:-1])
    for cut in cuts[cuts >= len(values) - _MOST_CODES].tolist():
        gap, extent, repeats = steps[cut - 1], abs(values[cut - 1] - values[0]), counts[cut:] > 1
        if all(_is_code(value) or value == 0 for value in values[cut:]):
            if gap > extent or (repeats.any() and gap > 2.5 * steps[: cut - 1].max()):
                return cut
        elif repeats.all() and cut >= 10 and gap > 2 * extent and not follow_up:
            return cut
    return len(values)


def _heaps(values: Array, counts: Array) -> Array:
    """99, 999 and so on, where they are far commoner than the values beside them."""
    heaps = (np.abs(values)[:, None] == NINES).any(axis=1) & (len(values) >= 20)
    for at in np.flatnonzero(heaps).tolist():
        heaps[at] = counts[at] > 4 * np.delete(counts[max(at - 5, 0) : at + 6], min(at, 5)).max()
    return heaps
