"""Checks on the predictions that a metric is given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.outcomes import Array, Outcomes, as_scored, check_aligned

# How far a probability may stray outside [0, 1]: the rounding of a float32 sum.
ROUNDING = 1e-6


def scored_outcomes(y: Any, cause: int | None = None, **by_row: Any) -> Outcomes:
    """Read `y`, and refuse predictions whose index holds its labels in another order."""
    check_aligned(y=y, **by_row)
    return as_scored(y, cause)


def require_one_kind(test: Outcomes, score: str) -> None:
    """For a score that takes each curve as the whole distribution of a row's time."""
    if test.competing is not None:
        raise UndefinedError(
            f"{score} has no form for one of several competing causes. Use the integrated Brier score."
        )


def as_predictions(values: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
    """`values` in float64, of the given shape and free of NaN. It may be the caller's own array."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if len(shape) == 2 and shape[1] == 1 and array.shape == shape[:1]:
        array = array[:, None]
    if array.shape != shape:
        layout = "one value per row of y" + (" and per time" if len(shape) == 2 else "")
        raise InputError(f"{name} has the shape {array.shape}, not {shape}. Give {layout}.")
    missing = np.isnan(array)
    if missing.any():
        rows = missing.reshape(len(array), -1).any(axis=1)
        raise InputError(
            f"{name} is NaN in {rows.sum()} of {len(rows)} rows (first at position {rows.argmax()}). "
            "Check the model that made it, or leave those rows out."
        )
    return array


def as_survival(values: ArrayLike, shape: tuple[int, ...], y: Any = None) -> Array:
    """As `as_predictions`, for probabilities. Give the caller's `y` with what their function returned."""
    check_aligned(y=y, survival=values)
    return as_probabilities(values, shape, "survival", "model.predict_survival(X, times)")


def as_probabilities(values: ArrayLike, shape: tuple[int, ...], name: str, source: str) -> Array:
    """As `as_predictions`, within [0, 1]. `source` is the call that would have given the right values."""
    found = as_predictions(values, shape, name)
    low, high = found.min(initial=1), found.max(initial=0)
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise InputError(
            f"{name} runs from {found.min():g} to {found.max():g}, outside [0, 1]. "
            f"Pass probabilities, such as {source}, rather than risks."
        )
    return np.clip(found, 0, 1) if low < 0 or high > 1 else found
