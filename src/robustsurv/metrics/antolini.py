"""Antolini's concordance, which compares whole curves and so allows them to cross."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError
from robustsurv.forecast import Forecast, as_predictions
from robustsurv.metrics.scoring import Scoring, as_survival, scored_outcomes, scoring_pairs
from robustsurv.metrics.times import group_positions, read_columns, reading_times
from robustsurv.outcomes import Array, Outcomes, as_scored, as_times
from robustsurv.survival.pairs import Pairs, count_in_prefixes


def antolini_concordance(
    y: Any, survival: Callable[[Array], ArrayLike] | ArrayLike, times: ArrayLike | None = None
) -> float:
    """The share of comparable pairs (i, j) with ``S_i(T_i) < S_j(T_i)``. Exact ties count a half.

    Each pair is compared at the first of `times` at or after ``T_i``, or at the last if there is none.
    The score is exact when `times` holds every event time.

    Curves may cross. They are read in blocks of 16 MB. This score has no certificate.

    Args:
        y: Outcomes of the scored rows.
        survival: Shape (rows, times), or a function from times to that.
        times: In any order. Needed with an array. For a function the default is `antolini_times`.

    Returns:
        A share from 0 to 1. Chance gives 0.5.

    Reference: Antolini, Boracchi and Biganzoli (2005), A time-dependent discrimination index for
    survival data, Statistics in Medicine 24.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import antolini_concordance
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> antolini_concordance(y, lambda times: np.exp(-np.outer([4, 1, 3, 2], times)))
        0.6
    """
    test = scored_outcomes(y, survival=survival)
    pairs, rows = Pairs(test), len(test)
    if times is None and not callable(survival):
        raise InputError("times is missing. Give the time of each column of survival, or pass a function.")
    given = antolini_times(test) if times is None else as_times(times)
    if len(given) == 0:
        raise InputError("times is empty. Give at least one time.")
    grid, positions = np.unique(given, return_index=True)
    if callable(survival):
        risks = read_columns(lambda at: -as_survival(survival(at), (rows, len(at)), y), grid, rows)
    else:
        table = as_survival(survival, (rows, len(given)))
        risks = (-table[:, position] for position in positions)
    return _concordance(test, pairs, grid, risks)


def antolini_times(y: Any) -> Array:
    """The distinct event times, or quantiles of them once rows times event times exceeds 20 million.

    Up to 4,472 rows, that is always every event time. There are at least 200 quantiles.

    Args:
        y: Outcomes of the scored rows.

    Returns:
        The times at which `antolini_concordance` reads the curves, rising.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import antolini_times
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> antolini_times(y)
        array([1., 2., 4.])
    """
    test = as_scored(y)
    return reading_times(test.time[test.event], len(test))


def score(forecast: Forecast, scoring: Scoring) -> float:
    """Antolini's concordance, on cumulative hazards because small survival values round to a tie at 0."""
    pairs, grid, rows = scoring_pairs(scoring), antolini_times(scoring.test), len(scoring.test)

    def hazards(times: Array) -> Array:
        return as_predictions(forecast.cumulative_hazard(times), (rows, len(times)), "The cumulative hazard")

    return _concordance(scoring.test, pairs, grid, read_columns(hazards, grid, rows))


def _concordance(test: Outcomes, pairs: Pairs, grid: Array, risks: Iterable[Array]) -> float:
    """`risks` holds all rows' risks at each time of the ascending `grid`."""
    column = np.minimum(np.searchsorted(grid, test.time[pairs.earlier_rows]), len(grid) - 1)
    halves = 0
    for risk, positions in zip(risks, group_positions(column, len(grid)), strict=True):
        if len(positions) == 0:
            continue
        rows = pairs.earlier_rows[positions]
        own, partners = risk[rows], pairs.comparable[rows]
        # These events are close in time and share most partners, so one sort serves for those.
        fewest, most = partners[0], partners[-1]
        shared = np.sort(risk[pairs.order[:fewest]])
        halves += (shared.searchsorted(own, "left") + shared.searchsorted(own, "right")).sum()
        if most > fewest:
            below, equal = count_in_prefixes(risk[pairs.order[fewest:most]], partners - fewest, own)
            halves += (2 * below + equal).sum()
    return float(halves / 2 / pairs.comparable.sum())
