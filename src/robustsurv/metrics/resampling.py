"""Percentile bootstrap intervals for any metric."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, check_aligned, check_level


@dataclass(frozen=True)
class BootstrapInterval:
    """A metric on all rows, and its interval: floats, or arrays for a metric with one score per time.

    `n_undefined` of the `n_resamples` had no value, and the interval rests on the others.
    """

    estimate: float | Array
    low: float | Array
    high: float | Array
    n_resamples: int
    n_undefined: int


def bootstrap(
    metric: Callable[[Array, Array], float | Array],
    y: Any,
    prediction: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    n_resamples: int = 1000,
    level: float = 0.95,
    random_state: int | np.random.Generator | None = 0,
) -> BootstrapInterval:
    """Score resamples of the rows, drawn with replacement, and take the central `level` of the scores.

    The model and the training rows stay fixed, so the interval covers the choice of scored rows only.
    Resamples on which the metric is undefined are counted in the result and raise a warning.

    Censoring weights are estimated again on each resample. To compare two models, score their difference on
    the same resamples, as in the example. Resampling inflates D-calibration's statistic, so test calibration
    with `d_calibration_test` instead.

    Args:
        metric: Called as ``metric(y, prediction)`` with a structured array of outcomes. Bind other arguments
            with a lambda: ``lambda y, survival: brier(y_train, y, survival, times)``.
        y: Outcomes of the scored rows. Several causes reach the metric with their codes.
        prediction: An array whose first axis is the rows. Where a metric takes a function, pass its values at
            `nll_times` or `antolini_times`, or `own_time_survival` of it.
        groups: A label for each row, such as the patient. Whole groups are then drawn.
        n_resamples: How many resamples to draw.
        level: The interval's coverage.
        random_state: A seed or a generator.

    Returns:
        An object with the ``estimate`` on all rows and its interval from ``low`` to ``high``, which are
        arrays for a metric with one score per time. ``n_undefined`` of its ``n_resamples`` had no value.

    Reference: Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapter 13.

    Example:
        >>> import numpy as np
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import bootstrap, concordance
        >>> cohort = simulate(200)
        >>> def lead(y, risks):
        ...     return concordance(y, risks[:, 0]) - concordance(y, risks[:, 1])
        >>> both = np.column_stack([cohort.risk, cohort.X["x3"]])  # the true risk, and noise
        >>> bootstrap(lead, cohort.y, both, n_resamples=50).low > 0
        True
    """
    if not isinstance(n_resamples, int | np.integer) or n_resamples < 2:
        raise InputError(f"n_resamples must be a whole number of at least 2, not {n_resamples!r}.")
    check_level(level)
    if callable(prediction):
        raise InputError(
            "prediction is a function, whose rows cannot be resampled. Pass its values instead: at "
            "nll_times(y_train), at antolini_times(y), or from own_time_survival(y, function)."
        )
    check_aligned(y=y, prediction=prediction, groups=groups)
    read = as_outcomes(y, 1)
    outcomes = (read if read.competes.any() else Outcomes(read.time, read.event)).structured()
    values = np.asarray(prediction)
    if values.shape[:1] != outcomes.shape:
        raise InputError(f"prediction has the shape {values.shape}, but y has {len(outcomes)} rows.")
    group = _group_codes(groups, len(outcomes))
    estimate = metric(outcomes, values)

    scores, reason = [], "The metric gave NaN."
    for rows in _resamples(group, n_resamples, np.random.default_rng(random_state)):
        try:
            score = metric(outcomes[rows], values[rows])
        except UndefinedError as error:
            reason = str(error)
            continue
        if not np.isnan(score).any():
            scores.append(score)

    undefined = n_resamples - len(scores)
    problem = f"The metric is undefined on {undefined} of {n_resamples} resamples"
    if len(scores) < 2:
        raise UndefinedError(f"{problem}, so there is no interval. {reason}")
    if undefined:
        warnings.warn(f"{problem}, which the interval leaves out. {reason}", RuntimeWarning, stacklevel=2)
    # Round outwards to a score that occurred: interpolating next to an infinite one would give NaN.
    low = np.quantile(np.array(scores), (1 - level) / 2, axis=0, method="lower")
    high = np.quantile(np.array(scores), (1 + level) / 2, axis=0, method="higher")
    if np.ndim(estimate) == 0:
        return BootstrapInterval(float(estimate), float(low), float(high), n_resamples, undefined)
    return BootstrapInterval(estimate, low, high, n_resamples, undefined)


def _group_codes(groups: ArrayLike | None, rows: int) -> Array:
    """Each row's group, numbered from 0. Without groups, each row is its own."""
    labels = np.arange(rows) if groups is None else np.asarray(groups)
    if labels.shape != (rows,):
        raise InputError(f"groups has the shape {labels.shape}, but y has {rows} rows.")
    problem = "groups has missing labels, or labels of mixed types. Give every row a number, or a string."
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError(problem) from error
    if (distinct != distinct).any():
        raise InputError(problem)
    if len(distinct) < 2:
        raise InputError("There is only one group or row, so every resample is the same. Score more.")
    return codes


def _resamples(group: Array, count: int, generator: np.random.Generator) -> Iterator[Array]:
    """Yield the rows of each resample. A row appears as often as its group was drawn."""
    groups, rows = group.max() + 1, np.arange(len(group))
    for _ in range(count):
        draws = np.bincount(generator.integers(groups, size=groups), minlength=groups)
        yield np.repeat(rows, draws[group])
