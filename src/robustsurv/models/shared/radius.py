"""How large an error a patient's classification can take."""

import math
from typing import Any

import numpy as np

from robustsurv.errors import InputError
from robustsurv.forecast import Forecast
from robustsurv.models.shared.fitted import FittedModel
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_HALVINGS = 16


def certified_radius(
    model: FittedModel, X: Any, threshold: float, time: float | None, threat: Threat, limit: float
) -> Array:
    """See `FittedModel.certified_radius`. Bisection by row, to within ``limit / 65536``.

    Every radius returned has itself been proved, so the result holds even where bounds are not monotone.
    """
    if not (0 <= threshold <= 1 if time is not None else math.isfinite(threshold)):
        kind = "a probability from 0 to 1" if time is not None else "a finite risk"
        raise InputError(f"threshold must be {kind}, not {threshold!r}.")
    if not 0 < limit < math.inf:
        raise InputError(f"limit must be a finite number above 0, not {limit!r}.")

    times = None if time is None else model.checked_times(time)

    def above(forecast: Forecast) -> Array:
        return (forecast.risk if times is None else 1 - forecast.survival(times)[:, 0]) >= threshold

    side = above(model.forecast(X))

    def proved(eps: Array) -> Array:
        band = model.band(model.region(X, threat, eps))
        return np.where(side, above(band.low), ~above(band.high))

    unsafe = np.full(len(side), float(limit))
    safe = np.where(proved(unsafe), unsafe, 0)
    for _ in range(_HALVINGS):
        middle = (safe + unsafe) / 2
        holds = proved(middle)
        safe, unsafe = np.where(holds, middle, safe), np.where(holds, unsafe, middle)
    return safe
