"""The share of patients whom errors move across a threshold of risk. It describes a model, and is not ranked.

A model that ignores its inputs moves nobody, so read it beside a score.
"""

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import UndefinedError
from robustsurv.forecast import Band, Forecast, as_predictions
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array, check_aligned


def changed_side(recorded: ArrayLike, risk: ArrayLike, threshold: float | None = None) -> float:
    """The share of patients whose two risks lie on different sides of a threshold.

    Args:
        recorded: The risks from the rows as they were recorded, shape (rows,).
        risk: Those of the same rows with errors.
        threshold: A risk that equals it is above it. By default the median of `recorded`; or where risks tie
            there, the cut between two of them that divides the patients most evenly.

    Returns:
        A share from 0 to 1.

    Example:
        >>> from robustsurv.metrics import changed_side
        >>> changed_side([1, 2, 3, 4], [1, 2.6, 3, 2.4])
        0.5
    """
    check_aligned(recorded=recorded, risk=risk)
    return _crossing(recorded, risk, risk, threshold)


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The share of patients who are on the other side of the median risk than they were without errors."""
    return _crossing(_recorded(scoring), forecast.risk, forecast.risk)


def worst_case(band: Band, scoring: Scoring) -> float:
    """The share of patients whose band reaches the other side."""
    return _crossing(_recorded(scoring), band.low.risk, band.high.risk)


def _recorded(scoring: Scoring) -> Array:
    if scoring.recorded_risk is None:
        raise UndefinedError("A change of side needs the risks without errors, and this score has none.")
    return scoring.recorded_risk


def _crossing(recorded: ArrayLike, low: ArrayLike, high: ArrayLike, threshold: float | None = None) -> float:
    before = as_predictions(recorded, (np.size(recorded),), "recorded")
    least, most = (as_predictions(end, before.shape, "risk") for end in (low, high))
    threshold = _even_cut(before) if threshold is None else threshold
    return float(np.where(before >= threshold, least < threshold, most >= threshold).mean())


def _even_cut(recorded: Array) -> float:
    """Halfway between two risks, so that rounding moves nobody. If all are equal, there is no other side."""
    risks, counts = np.unique(recorded, return_counts=True)
    if len(risks) < 2:
        return -np.inf
    last = np.abs(counts.cumsum()[:-1] - len(recorded) / 2).argmin()
    return max(risks[last] / 2 + risks[last + 1] / 2, np.nextafter(risks[last], np.inf))
