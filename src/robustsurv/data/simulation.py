"""Cohorts whose true survival curves are known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr, ndtri

from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array, Outcomes, as_times


@dataclass(frozen=True)
class Family:
    """Survival from g and a time, and its inverse: the time from g and a level of survival."""

    survival: Callable[[Array, Array], Array]
    quantile: Callable[[Array, Array], Array]


def _weibull(shape: float, scale: float = 1.0) -> Family:
    return Family(
        lambda g, time: np.exp(-np.exp(g) * (time / scale) ** shape),
        lambda g, level: scale * (-np.log(level) / np.exp(g)) ** (1 / shape),
    )


_GOMPERTZ = Family(
    lambda g, time: np.exp(-np.exp(g) * np.expm1(time) / 2),
    lambda g, level: np.log1p(-2 * np.log(level) / np.exp(g)),
)
_LOGNORMAL = Family(
    lambda g, time: ndtr(-(np.log(time) + g) / 0.7), lambda g, level: np.exp(-0.7 * ndtri(level) - g)
)

# One family, or those of a late and an early latent group.
KINDS = {
    "exponential": (_weibull(1),),
    "weibull": (_weibull(2),),
    "gompertz": (_GOMPERTZ,),
    "lognormal": (_LOGNORMAL,),
    "mixture": (_weibull(3, 1.5), _weibull(1.5, 0.2)),
}


@dataclass(frozen=True)
class Simulation:
    """A simulated cohort.

    Attributes:
        X: The numbers `x0` to `x3` and the category `arm`. `x3` never matters.
        y: A scikit-survival structured array.
        risk: The true g(x).
        membership: The probability of each latent group given `X`, shape (rows, groups).
        group: The latent group that was drawn.
    """

    X: pd.DataFrame
    y: Array
    risk: Array
    membership: Array
    group: Array
    kind: str

    def survival(self, times: ArrayLike) -> Array:
        """The true survival probabilities given `X`, shape (rows, times)."""
        with np.errstate(divide="ignore", over="ignore"):
            curves = [family.survival(self.risk[:, None], as_times(times)) for family in KINDS[self.kind]]
        return np.einsum("krt,rk->rt", curves, self.membership)


def simulate(
    rows: int = 1000, kind: str = "weibull", *, linear: bool = True, random_state: int | None = 0
) -> Simulation:
    """Draw a cohort. Censoring is uniform from 0 to 4, whatever the features.

    Args:
        rows: The number of patients.
        kind: "exponential", "weibull" (shape 2) and "gompertz" have proportional hazards with the log-hazard
            g. "lognormal" has the median ``exp(-g)``. In "mixture", `x2` sets the chance of an early Weibull
            group against a late one, and g acts within both.
        linear: g is ``0.8 x0 - 0.5 x1 + 0.5 [arm = b]``. Otherwise ``|x1| - 0.8`` replaces the second term.
        random_state: Seeds the draw.

    Returns:
        A `Simulation`, with the features ``X``, the outcomes ``y`` and the true curves ``survival(times)``.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(100, "mixture")
        >>> list(cohort.X), cohort.survival([0.5, 1]).shape
        (['x0', 'x1', 'x2', 'x3', 'arm'], (100, 2))
    """
    if kind not in KINDS:
        raise InputError(f"simulate: {unknown('kind', kind, KINDS)}")
    generator, families = np.random.default_rng(random_state), KINDS[kind]
    X = pd.DataFrame(generator.normal(size=(rows, 4)), columns=["x0", "x1", "x2", "x3"])
    X["arm"] = generator.choice(["a", "b"], rows)
    risk = (0.8 * X.x0 + (-0.5 * X.x1 if linear else X.x1.abs() - 0.8) + 0.5 * (X.arm == "b")).to_numpy()
    early = expit(3 * X.x2.to_numpy()) * (len(families) > 1)
    group = (generator.random(rows) < early).astype(int)
    level = generator.random(rows)
    death = np.choose(group, [family.quantile(risk, level) for family in families])
    censoring = generator.uniform(0, 4, rows)
    y = Outcomes(np.minimum(death, censoring), death <= censoring).structured()
    return Simulation(X, y, risk, np.column_stack([1 - early, early])[:, : len(families)], group, kind)
