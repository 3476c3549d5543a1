"""What a model, attacked or not, says about a set of rows. Models make forecasts; metrics read them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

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

    def survival(self, times: Array) -> Array:
        """Survival probabilities, shape (rows, times)."""
        return np.exp(-self.cumulative_hazard(times))
