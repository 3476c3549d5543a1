"""The complementary log-log, the scale on which predicted risks are recalibrated."""

import numpy as np

from robustsurv.outcomes import Array

NO_CONVERGENCE = (
    "The calibration model does not converge. That happens when events are few, or when the predictions set "
    "some patients apart perfectly."
)
# The risk has rounded to 1 long before this cap, which keeps `exp` from overflowing.
_CAP = 10


@np.errstate(divide="ignore")
def cloglog(probability: Array) -> Array:
    return np.log(-np.log1p(-probability))


def from_cloglog(score: Array) -> Array:
    return -np.expm1(-np.exp(np.minimum(score, _CAP)))


def cloglog_slope(score: Array) -> Array:
    """The derivative of `from_cloglog`."""
    return np.exp(score - np.exp(np.minimum(score, _CAP)))
