"""The observed incidence of one of several competing causes, and the squared error of predicted ones."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.errors import UndefinedError
from robustsurv.metrics.brier_score import brier, integrated_brier
from robustsurv.metrics.checks import as_probabilities, scored_outcomes
from robustsurv.metrics.horizons import end_of_follow_up
from robustsurv.outcomes import Array, Outcomes, as_cause, as_scored, as_times
from robustsurv.survival.risk_sets import cumulative_incidence, step


def aalen_johansen(y: Any, times: ArrayLike, *, cause: int) -> Array:
    """The observed share of rows that have had `cause` by each time, shape (times,).

    Args:
        y: Outcomes whose `event` holds 0 for a censored row, and otherwise the code of its cause.
        times: In any order.
        cause: The code of the event.

    Returns:
        The cumulative incidence at each time, in the order given.

    Raises:
        UndefinedError: One of the times lies past the rows' follow-up.

    Reference: Aalen and Johansen (1978), An empirical transition matrix for non-homogeneous Markov chains
    based on censored observations, Scandinavian Journal of Statistics 5.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import aalen_johansen
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
        >>> aalen_johansen(y, [1, 2, 3], cause=1).round(2)
        array([0.25, 0.25, 0.5 ])
    """
    outcomes, times = as_scored(y, as_cause(cause)), as_times(times)
    if (times > (end := end_of_follow_up(outcomes))).any():
        raise UndefinedError(
            f"The incidence at {times.max():g} is unknown: no row is followed beyond {end:g}."
        )
    return step(*cumulative_incidence(outcomes), times, before=0.0)


def incidence_brier(y: Any, incidence: ArrayLike, times: ArrayLike, *, cause: int) -> Array:
    """The weighted mean squared error of a cause's predicted incidences F, one score per time.

    At time t a row adds ``(1 - F(t))^2 / G(T-)`` if it had this cause at ``T <= t``, ``F(t)^2 / G(T-)`` if
    it had another, ``F(t)^2 / G(t)`` if it is followed beyond t, and nothing if it was censored by then.
    The censoring curve G is that of these rows.

    Args:
        y: As for `aalen_johansen`.
        incidence: Shape (rows, times), such as ``model.predict_incidence(X, times, cause)``.
        times, cause: As for `aalen_johansen`.

    Returns:
        Shape (times,). Lower is better.

    Raises:
        UndefinedError: One of the times lies past the rows' follow-up.

    Reference: van Geloven et al. (2022), Validation of prediction models in the presence of competing
    risks, BMJ 377.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import incidence_brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
        >>> incidence_brier(y, np.full((4, 2), 0.5), [1, 3], cause=1)
        array([0.25, 0.25])
    """
    return brier(*_as_survival(y, incidence, times, cause), times)


def integrated_incidence_brier(y: Any, incidence: ArrayLike, times: ArrayLike, *, cause: int) -> float:
    """The mean of `incidence_brier` from the first time to the last, by the trapezoid rule.

    Args:
        y: Outcomes whose `event` holds 0 for a censored row, and otherwise the code of its cause.
        incidence: Shape (rows, times), such as ``model.predict_incidence(X, times, cause)``.
        times: At least two different ones. `brier_times` gives the benchmark's grid.
        cause: The code of the event.

    Returns:
        One score. Lower is better.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.metrics import integrated_incidence_brier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
        >>> integrated_incidence_brier(y, np.full((4, 2), 0.5), [1, 3], cause=1)
        0.25
    """
    return integrated_brier(*_as_survival(y, incidence, times, cause), times)


def _as_survival(
    y: Any, incidence: ArrayLike, times: ArrayLike, cause: int
) -> tuple[Outcomes, Outcomes, Array]:
    test = scored_outcomes(y, as_cause(cause), incidence=incidence)
    shape, source = (len(test), len(as_times(times))), "model.predict_incidence(X, times, cause)"
    return test, test, 1 - as_probabilities(incidence, shape, "incidence", source)
