"""Whether weighting can work: do the arms overlap, and do the weights make them alike?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from robustsurv.analysis.arms import (
    ARMS,
    as_covariates,
    as_propensity,
    as_treated,
    effective_size,
    inverse_weights,
)
from robustsurv.analysis.propensity import PropensityModel
from robustsurv.outcomes import Array, check_aligned

# The usual rule of thumb for a standardised difference that is too small to matter.
BALANCED = 0.1


@dataclass(frozen=True)
class Diagnostics:
    """What `propensity_diagnostics` found. Aim for standardised differences below 0.1.

    Attributes:
        treated, propensity, weight: One value per patient, in the order given.
        overlap: For each arm: its patients, their effective number, their range of propensities, how many lie
            outside the other arm's range, and the largest share of the arm's weight.
        balance: For each numeric column and each level: the treated mean minus the control mean, `unadjusted`
            and `adjusted`, over the root of the two arms' mean unweighted variance.

    Example:
        >>> from robustsurv.analysis import propensity_diagnostics
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> list(propensity_diagnostics(cohort.treated, cohort.X).balance)
        ['covariate', 'unadjusted', 'adjusted']
    """

    treated: Array
    propensity: Array
    weight: Array
    overlap: pd.DataFrame
    balance: pd.DataFrame


def propensity_diagnostics(
    treated: ArrayLike, covariates: Any, propensity: ArrayLike | None = None
) -> Diagnostics:
    """Whether weighting can work: do the arms overlap, and do the weights make them alike?

    Args:
        treated: 1 or True for the treated, and 0 or False for controls.
        covariates: The baseline columns whose balance is measured.
        propensity: Each patient's chance of treatment. By default, what `treatment_effect` would fit to
            `covariates`.

    Returns:
        `Diagnostics`, with the tables ``overlap`` and ``balance``.

    Example:
        >>> from robustsurv.analysis import propensity_diagnostics
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> balance = propensity_diagnostics(cohort.treated, cohort.X).balance
        >>> print(balance["adjusted"].abs().max() < balance["unadjusted"].abs().max())
        True
    """
    check_aligned(treated=treated, covariates=covariates, propensity=propensity)
    arm = as_treated(treated)
    encoded = as_covariates(covariates, arm)
    log_odds = (
        PropensityModel(encoded, arm).log_odds
        if propensity is None
        else logit(as_propensity(propensity, arm))
    )
    chance, weight = expit(log_odds), inverse_weights(log_odds, arm)
    overlap = pd.DataFrame(
        {
            "arm": name,
            "patients": own.sum(),
            "effective_size": effective_size(weight[own]),
            "lowest_propensity": chance[own].min(),
            "highest_propensity": chance[own].max(),
            "outside_other_arm": (
                (chance[own] < chance[~own].min()) | (chance[own] > chance[~own].max())
            ).sum(),
            "largest_weight_share": weight[own].max() / weight[own].sum(),
        }
        for name, own in zip(ARMS, (~arm, arm), strict=True)
    )
    balance = pd.DataFrame(
        {
            "covariate": encoded.names,
            "unadjusted": _standardised_difference(encoded.values, arm, np.ones(len(arm))),
            "adjusted": _standardised_difference(encoded.values, arm, weight),
        }
    )
    return Diagnostics(arm, chance, weight, overlap, balance)


def _standardised_difference(x: Array, treated: Array, weight: Array) -> Array:
    control_mean, treated_mean = (np.average(x[own], 0, weight[own]) for own in (~treated, treated))
    # One yardstick before and after weighting, so that only the means can move the figure.
    spread = np.sqrt((x[treated].var(axis=0) + x[~treated].var(axis=0)) / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.ptp(x, axis=0) > 0, (treated_mean - control_mean) / spread, 0)
