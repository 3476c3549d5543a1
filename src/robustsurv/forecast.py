"""What a model, attacked or not, says about a set of rows. Models make forecasts; metrics read them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes


@dataclass(frozen=True)
class Forecast:
    """Predictions in float64 and in the data's own time unit.

    Attributes:
        risk: Shape (rows,). Higher means an earlier event.
        cumulative_hazard: Maps times to ``-log S``, shape (rows, times), columns in the order given.
        density_nll: Maps the rows' outcomes to each row's negative log-likelihood, shape (rows,).
            None where the curves have no density.
    """

    risk: Array
    cumulative_hazard: Callable[[Array], Array]
    density_nll: Callable[[Outcomes], Array] | None = None

    def survival(self, times: ArrayLike) -> Array:
        """Survival probabilities, shape (rows, times). One time gives one column."""
        return np.exp(-self.cumulative_hazard(np.atleast_1d(times)))


@dataclass(frozen=True)
class Band:
    """Every forecast that a row's possible inputs can give lies between `low` and `high`.

    Attributes:
        low, high: The ends with the least and the most hazard, in risk and at every time.
        smallest_rise: Maps k + 1 rising times to a lower bound of how much the cumulative hazard
            rises between them, shape (rows, k). None under proportional hazards, where a row's
            forecasts form one line from `low` to `high`.
    """

    low: Forecast
    high: Forecast
    smallest_rise: Callable[[Array], Array] | None = None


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
