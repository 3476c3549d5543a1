"""Whether a cohort's inputs say anything about its outcome. No model is recommended until they do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import permutation_test

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort
from robustsurv.outcomes import Array
from robustsurv.survival.risk_sets import RiskSets

LEVEL = 0.01
# Not two: several methods are tried.
STANDARD_ERRORS = 3
_PERMUTATIONS = 1999


@dataclass(frozen=True)
class Evidence:
    """What the rows of a choice show.

    Attributes:
        p_value: Of `association`. With a competing event it is twice the lesser of two (Bonferroni).
        events: The patients with an event.
    """

    p_value: float
    events: int

    @classmethod
    def of(cls, cohort: Cohort) -> "Evidence":
        outcomes = cohort.outcomes
        x = Preprocessor().fit(cohort.frame).transform(cohort.frame)
        # An input that bears on the competing event alone changes the incidence too.
        kinds = [outcomes.event, outcomes.competes] if outcomes.competes.any() else [outcomes.event]
        least = min(association(x, outcomes.time, each, cohort.patient) for each in kinds)
        p_value = min(len(kinds) * least, 1.0)
        return cls(p_value, len(set(cohort.patient[outcomes.event])))

    @property
    def is_linked(self) -> bool:
        return self.p_value <= LEVEL

    def supports(self, concordance: float) -> bool:
        """Whether a method with this cross-validated concordance has something to go on.

        A method can prove itself where `association` sees nothing, as when only an interaction matters.
        By chance, the concordance of n uncensored patients has a variance of about ``1 / (9 n)``. That is
        doubled here, since each of two folds helps to fit the model that scores the other.
        """
        return self.is_linked or bool(concordance > 0.5 + STANDARD_ERRORS * np.sqrt(2 / (9 * self.events)))


def association(x: Array, time: Array, event: Array, patient: Array) -> float:
    """The p-value of a permutation test that no column of `x` is related to the outcome.

    Each column's ranks are correlated with the log-rank scores, over patients. The statistic is the sum of
    the correlations' fourth powers, which one strong column can raise as well as many weak ones.
    """
    sets = RiskSets(time)
    scores = (
        pd.Series(event - sets.held_in(sets.ending(event) / sets.at_risk())).groupby(patient).sum().to_numpy()
    )
    ranks = pd.DataFrame(x).groupby(patient).mean().round(10).rank()
    standard = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
    test = permutation_test(
        (scores,),
        lambda shuffled, axis: ((shuffled @ standard) ** 4).sum(axis),
        permutation_type="pairings",
        vectorized=True,
        n_resamples=_PERMUTATIONS,
        batch=100,
        alternative="greater",
        random_state=0,
    )
    return float(test.pvalue)
