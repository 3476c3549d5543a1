"""Two simulated populations that differ in their covariates, but not in what those do to the outcome."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from robustsurv.data.simulation import Simulation, simulate
from robustsurv.outcomes import Array


@dataclass(frozen=True)
class ShiftedCohorts:
    """`ratio` is the target's true density over the source's, at each source row."""

    source: Simulation
    target: Simulation
    ratio: Array


def simulate_shift(rows: int = 2000, *, shift: float = 1.25, random_state: int | None = 0) -> ShiftedCohorts:
    """Divide a Weibull cohort from `simulate` into two domains, of about half of the `rows` each.

    A patient's log-odds of being in the target is ``shift * x1``. The log-hazard holds ``|x1|``, so it
    mostly falls with `x1` in the source and rises in the target, and a linear model is wrong in both.

    Args:
        rows: The number of patients.
        shift: How strongly `x1` parts the domains. At 0 they are alike.
        random_state: Seeds the draw.

    Returns:
        `ShiftedCohorts`, with a `Simulation` each as ``source`` and ``target``, and the true density
        ``ratio``.

    Example:
        >>> from robustsurv.data.shifted import simulate_shift
        >>> drawn = simulate_shift(400)
        >>> print(drawn.source.X["x1"].mean() < 0 < drawn.target.X["x1"].mean())
        True
    """
    cohort = simulate(rows, "weibull", linear=False, random_state=random_state)
    log_odds = shift * cohort.X["x1"].to_numpy()
    # A stream of its own, or the domain would follow the draws that made the cohort.
    (generator,) = np.random.default_rng(random_state).spawn(1)
    in_target = generator.random(rows) < expit(log_odds)
    return ShiftedCohorts(_part(cohort, ~in_target), _part(cohort, in_target), np.exp(log_odds[~in_target]))


def _part(cohort: Simulation, rows: Array) -> Simulation:
    arrays = {name: getattr(cohort, name)[rows] for name in ("y", "risk", "membership", "group")}
    return replace(cohort, X=cohort.X[rows].reset_index(drop=True), **arrays)
