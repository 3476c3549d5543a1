"""The chance of treatment by logistic regression, fitted to many resamples at once."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from robustsurv.data.columns import as_frame
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import DivergedError, InputError
from robustsurv.outcomes import Array

# Too small to move a propensity, but it lets a full set of levels, or a separated resample, have one fit.
_RIDGE = 1e-6
# Where covariates separate the arms, that ridge stops a propensity a little nearer to 0 or 1 than this.
_CERTAIN = 1e-5
# The error after a Newton step is about the square of the step.
_STEPS, _TOLERANCE = 200, 1e-5


@dataclass(frozen=True)
class Covariates:
    """Imputed, one-hot encoded and standardised columns, shape (rows, columns), and their names."""

    values: Array
    names: Array

    @classmethod
    def of(cls, covariates: Any) -> Self:
        try:
            if as_frame(covariates).shape[1] == 0:
                raise InputError("X has no columns.")
            preprocessor = Preprocessor().fit(covariates)
        except InputError as error:
            raise InputError(f"covariates{str(error).removeprefix('X')}") from error
        return cls(preprocessor.transform(covariates), preprocessor.get_feature_names_out())


class PropensityModel:
    """Linear in the log-odds, by maximum likelihood. `log_odds` holds the fit to all rows."""

    def __init__(self, covariates: Covariates, treated: Array) -> None:
        self.design = np.column_stack([covariates.values, np.ones(len(treated))])
        self.treated = treated
        self.coefficients = np.zeros(self.design.shape[1])
        (self.coefficients,), unfinished = self._fit(np.ones((1, len(treated))))
        self.log_odds = self.design @ self.coefficients
        certain = np.abs(self.log_odds) > -np.log(_CERTAIN)
        if certain.any():
            pull = np.sign(self.log_odds[certain]) @ covariates.values[certain] * self.coefficients[:-1]
            raise InputError(
                f"covariates give {certain.sum()} of {len(certain)} patients a propensity of 0 or 1, most of "
                f'all through "{covariates.names[pull.argmax()]}". The other arm has nobody like them. Leave '
                "them out, correct a far value, merge rare levels, or drop a column that is an id or follows "
                "from the treatment."
            )
        if len(unfinished):
            raise DivergedError("covariates: the propensity model did not converge. Use fewer columns.")

    def refitted(self, counts: Array) -> Array:
        """Every row's log-odds under the fit to each resample, shape (resamples, rows). NaN without one."""
        fitted, unfinished = self._fit(counts)
        fitted[unfinished] = np.nan
        return fitted @ self.design.T

    def _fit(self, counts: Array) -> tuple[Array, Array]:
        """Newton's method from `coefficients` for each row of `counts`, and those that do not converge."""
        x = self.design
        columns, ridge = np.ascontiguousarray(x.T), _RIDGE * np.eye(x.shape[1])
        fitted, active = np.tile(self.coefficients, (len(counts), 1)), np.arange(len(counts))
        for _ in range(_STEPS):
            chance = 1 / (1 + odds(-fitted[active] @ columns))
            expected = counts * chance
            gradient = (counts * self.treated - expected) @ x - _RIDGE * fitted[active]
            curvature = (columns * (expected * (1 - chance))[:, None]) @ x + ridge
            step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
            change = (np.abs(step @ columns) * (counts > 0)).max(axis=1)
            fitted[active] += step * damping(change)[:, None]
            active, counts = active[change > _TOLERANCE], counts[change > _TOLERANCE]
            if len(active) == 0:
                break
        return fitted, active


def odds(log_odds: Array) -> Array:
    """Kept finite, since a row that a resample lacks can have any log-odds under its fit."""
    return np.exp(np.minimum(log_odds, 300))


def damping(change: Array) -> Array:
    """The share of a Newton step that surely lowers a logistic loss, if it moves no log-odds beyond `change`.

    The loss's curvature grows at most by ``exp(change)`` along the step, so no line search is needed.
    """
    return np.divide(np.log1p(change), change, out=np.ones_like(change), where=change > 0)
