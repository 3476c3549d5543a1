"""The share of comparable pairs whose risks tie. It describes a model and does not rank it."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.scoring import Scoring, scored_outcomes, scoring_pairs
from robustsurv.survival.pairs import PairCounts, Pairs


def tied_pairs(y: Any, risk: ArrayLike, *, cause: int | None = None) -> float:
    """The share of comparable pairs whose risks are exactly equal.

    A tie earns half a concordant pair, so this shows how much of a concordance comes from flat risks.

    Args:
        y: Outcomes of the scored rows.
        risk: Shape (rows,). Higher means an earlier event.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        A share from 0 to 1.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import tied_pairs
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> tied_pairs(y, [2, 2, 1, 1])
        0.2
    """
    return _share(Pairs(scored_outcomes(y, cause, risk=risk)).count(risk))


def score(forecast: Forecast, scoring: Scoring) -> float:
    """The share of comparable test pairs that the forecast's risks tie."""
    return _share(scoring_pairs(scoring).count(forecast.risk))


def worst_case(band: Band, scoring: Scoring) -> float:
    """The share of pairs whose worst ends are equal, so that a tie earns them a half for certain."""
    return _share(scoring_pairs(scoring).count(band.low.risk, band.high.risk))


def _share(counts: PairCounts) -> float:
    return float(counts.tied.sum() / counts.comparable.sum())
