"""A simulated observational study: sicker patients are treated more often, and the treatment helps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from robustsurv.outcomes import Array, as_times

# Three confounders, a cause of the outcome alone, and a cause of the treatment alone.
COLUMNS = ("age", "severity", "comorbid", "marker", "access")
_ON_HAZARD = np.array([0.5, 0.6, 0.5, 0.3, 0.0])
_ON_TREATMENT = np.array([0.4, 0.6, 0.5, 0.0, 0.3])
_SHAPE, _SCALE, _LAST_DAY = 1.3, 500.0, 1500.0


@dataclass(frozen=True)
class ConfoundedCohort:
    """What a study would observe (`X`, `y`, `treated`), and the truth behind it. Times are in days.

    Attributes:
        propensity: Each patient's true chance of treatment.
        time_if_control, time_if_treated: The potential event times, uncensored.
        censoring: When follow-up ends, under either treatment.
    """

    X: pd.DataFrame
    treated: Array
    propensity: Array
    time_if_control: Array
    time_if_treated: Array
    censoring: Array
    log_hazard_ratio: float

    @property
    def y(self) -> pd.DataFrame:
        return self.outcomes_under(self.treated)

    def outcomes_under(self, treated: ArrayLike) -> pd.DataFrame:
        """The censored outcomes that would be seen under one treatment for all, or one for each patient."""
        time = np.where(treated, self.time_if_treated, self.time_if_control)
        return pd.DataFrame({"time": np.minimum(time, self.censoring), "event": time <= self.censoring})

    def true_survival(self, times: ArrayLike, treated: bool) -> Array:
        """Each patient's survival under one treatment, shape (rows, times)."""
        log_hazard = self.X.to_numpy() @ _ON_HAZARD + treated * self.log_hazard_ratio
        return np.exp(-np.exp(log_hazard)[:, None] * (as_times(times) / _SCALE) ** _SHAPE)


def simulate_confounded(
    rows: int,
    *,
    confounding: float = 1.0,
    log_hazard_ratio: float = -0.5,
    random_state: int | np.random.Generator | None = 0,
) -> ConfoundedCohort:
    """Draw an observational study, in which sicker patients are treated more often and the treatment helps.

    Hazards are Weibull and proportional, the choice of treatment is logistic, and censoring is uniform up to
    day 1,500.

    Args:
        rows: The number of patients.
        confounding: Scales the covariates' effect on the choice of treatment. 0 is a randomised trial.
        log_hazard_ratio: The treatment's effect on one patient. The marginal hazard ratio lies nearer 1.
        random_state: Seeds the draw.

    Returns:
        A `ConfoundedCohort`, with ``X``, ``y``, ``treated`` and the truth behind them.

    Example:
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> list(simulate_confounded(100).X)
        ['age', 'severity', 'comorbid', 'marker', 'access']
    """
    generator = np.random.default_rng(random_state)
    x = generator.normal(size=(rows, len(COLUMNS)))
    x[:, COLUMNS.index("comorbid")] = generator.random(rows) < 0.4
    propensity = expit(confounding * (x @ _ON_TREATMENT) - 0.4)
    treated = generator.random(rows) < propensity
    control = _SCALE * (generator.exponential(size=rows) / np.exp(x @ _ON_HAZARD)) ** (1 / _SHAPE)
    return ConfoundedCohort(
        X=pd.DataFrame(x, columns=COLUMNS),
        treated=treated,
        propensity=propensity,
        time_if_control=control,
        time_if_treated=control * np.exp(-log_hazard_ratio / _SHAPE),
        censoring=generator.uniform(0, _LAST_DAY, rows),
        log_hazard_ratio=log_hazard_ratio,
    )
