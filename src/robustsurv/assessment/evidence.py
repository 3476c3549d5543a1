"""Whether a cohort's inputs say anything about its outcome. No model is recommended until they do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import permutation_test

from robustsurv.data.splits import Split
from robustsurv.outcomes import Array

LEVEL = 0.01
# Not two: several methods are tried, and a network chose its epoch on the rows that score it.
STANDARD_ERRORS = 3
_PERMUTATIONS = 1999


@dataclass(frozen=True)
class Evidence:
    """What a split's training and validation rows show.

    Attributes:
        p_value: Of `association`.
        events: The validation patients with an event.
        overlap: Validation rows per training row.
    """

    p_value: float
    events: int
    overlap: float

    @classmethod
    def of(cls, split: Split) -> "Evidence":
        assert split.validation is not None
        parts = split.train, split.validation
        x = np.vstack([split.preprocessor.transform(part.frame) for part in parts])
        columns = zip(
            *((part.outcomes.time, part.outcomes.event, part.patient) for part in parts), strict=True
        )
        events = len(set(split.validation.patient[split.validation.outcomes.event]))
        return cls(association(x, *map(np.concatenate, columns)), events, len(parts[1]) / len(parts[0]))

    def variance_share(self, splits: int) -> float:
        """The variance of a mean over overlapping splits, as a share of one split's (Nadeau and Bengio)."""
        return 1 / splits + self.overlap

    def supports(self, concordance: pd.Series) -> bool:
        """Whether a method with this validation concordance on each split has something to go on.

        A method can prove itself where `association` sees nothing, as when only an interaction matters.
        By chance, the concordance of n uncensored patients has a variance of about ``1 / (9 n)``.
        """
        error = np.sqrt(self.variance_share(max(concordance.count(), 1)) / (9 * self.events))
        return bool(self.p_value <= LEVEL or concordance.mean() > 0.5 + STANDARD_ERRORS * error)


def association(x: Array, time: Array, event: Array, patient: Array) -> float:
    """The p-value of a permutation test that no column of `x` is related to the outcome.

    Each column's ranks are correlated with the log-rank scores, over patients. The statistic is the sum of
    the correlations' fourth powers, which one strong column can raise as well as many weak ones.
    """
    _, at, leaving = np.unique(time, return_inverse=True, return_counts=True)
    cumulative_hazard = np.cumsum(np.bincount(at, event) / leaving[::-1].cumsum()[::-1])
    scores = pd.Series(event - cumulative_hazard[at]).groupby(patient).sum().to_numpy()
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
