"""Harrell's concordance."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.joint import BUDGETS, joint_bound
from robustsurv.metrics.scoring import Scoring, scored_outcomes, scoring_pairs
from robustsurv.survival.pairs import Pairs


def concordance(y: Any, risk: ArrayLike, *, cause: int | None = None) -> float:
    """The share of comparable pairs in which the earlier row has the higher risk.

    ``C = (concordant + tied / 2) / comparable``. Risks tie only when exactly equal. An event is
    comparable with a censoring at the same time, but not with another event at that time.

    For a `cause` it is Wolbers' concordance: a row with a competing event never has this one, so it counts
    as the later row against every event.

    A pair is *comparable* if one row had its event and the other was followed for longer. scikit-survival
    ties risks within 1e-8, so its result changes when risks are scaled down, and this one does not. The time
    is O(n log n).

    Args:
        y: Outcomes of the scored rows.
        risk: Shape (rows,). Higher means an earlier event. It may be infinite, but not NaN.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        A share from 0 to 1. Chance gives 0.5.

    Raises:
        UndefinedError: No pair is comparable.

    References: Harrell et al. (1982), Evaluating the yield of medical tests, JAMA 247. Wolbers et al. (2009),
    Prognostic models with competing risks, Epidemiology 20.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import concordance
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> concordance(y, [4, 1, 3, 2])  # three of five pairs
        0.6
    """
    return Pairs(scored_outcomes(y, cause, risk=risk)).count(risk).concordance()


def score(forecast: Forecast, scoring: Scoring) -> float:
    """Harrell's concordance of the forecast's risks."""
    return scoring_pairs(scoring).count(forecast.risk).concordance()


def worst_case(band: Band, scoring: Scoring) -> float:
    """The joint bound: no choice of one risk for each row, within the band, has a lower concordance."""
    return joint_bound(scoring_pairs(scoring), band.low.risk, band.high.risk, BUDGETS[scoring.budget])
