"""Harrell's concordance."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.checks import scored_outcomes
from robustsurv.metrics.pairs import Pairs, scoring_pairs
from robustsurv.metrics.scoring import Scoring


def concordance(y: Any, risk: ArrayLike) -> float:
    """The share of comparable pairs in which the earlier row has the higher risk.

    ``C = (concordant + tied / 2) / comparable``. Risks tie only when exactly equal. An event is
    comparable with a censoring at the same time, but not with another event at that time.

    Args:
        y: Outcomes of the scored rows.
        risk: Shape (rows,). Higher means an earlier event. It may be infinite, but not NaN.

    Raises:
        UndefinedError: No pair is comparable.

    Reference: Harrell et al. (1982), Evaluating the yield of medical tests, JAMA 247.
    """
    return Pairs(scored_outcomes(y, risk=risk)).count(risk).concordance()


def score(forecast: Forecast, scoring: Scoring) -> float:
    """Harrell's concordance of the forecast's risks."""
    return scoring_pairs(scoring).count(forecast.risk).concordance()


def worst_case(band: Band, scoring: Scoring) -> float:
    """A pair counts only if the earlier row's lowest risk beats the later row's highest; a half if equal."""
    return scoring_pairs(scoring).count(band.low.risk, band.high.risk).concordance()
