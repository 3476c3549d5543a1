"""Intervals that are safe for bounding a model with steps."""

import numpy as np

from robustsurv.outcomes import Array

_PADDING = 1e-12


@np.errstate(over="ignore")
def padded(x: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The intervals around `x`, a little wider wherever they have a width.

    A moved input that is encoded anew can differ in its last bits from the end of its region, and a step
    may lie just there.
    """
    padding = np.where(upper > lower, _PADDING * (1 + np.abs(x)), 0)
    return lower - padding - _PADDING * (x - lower), upper + padding + _PADDING * (upper - x)
