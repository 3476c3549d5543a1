"""Checks on the predictions that a metric is given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, check_aligned

# How far a probability may stray outside [0, 1]: the rounding of a float32 sum.
ROUNDING = 1e-6


def scored_outcomes(y: Any, **by_row: Any) -> Outcomes:
    """Read `y`, and refuse predictions whose index holds its labels in another order."""
    check_aligned(y=y, **by_row)
    return as_outcomes(y)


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
    survival = as_predictions(values, shape, "survival")
    low, high = survival.min(initial=1), survival.max(initial=0)
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise InputError(
            f"survival runs from {survival.min():g} to {survival.max():g}, outside [0, 1]. "
            "Pass probabilities, such as model.predict_survival(X, times), rather than risks."
        )
    return np.clip(survival, 0, 1) if low < 0 or high > 1 else survival
