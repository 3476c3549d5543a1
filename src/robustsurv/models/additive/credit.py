"""The concordance that a fitted model expects of other risks, over all pairs at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.risk_sets import RiskSets, breslow

# The follow-up is represented by so many times, each of which stands for an equal share of the pairs.
_TIMES = 3
# Keeps both a row's cumulative hazard and its survival above 0.
_LOG_HAZARDS = -30, 3


@dataclass(frozen=True)
class ExpectedConcordance:
    """Row i is the earlier of a comparable pair with row j in proportion to ``earlier[i] @ later[j]``.

    That is the chance that i has its event at some time while j is still at risk. Counting these chances,
    and not the pairs that happened to be observed, leaves a search little noise to fit.

    Attributes:
        earlier, later: Shape (rows, times).
    """

    earlier: Array
    later: Array

    @classmethod
    def of(cls, log_hazard: Array, outcomes: Outcomes, weight: Array, rows: Array) -> Self:
        """For two or more `rows`, by a model with this `log_hazard` of all training rows."""
        sets, baseline = RiskSets(outcomes.time), breslow(log_hazard, outcomes, weight)[1]
        events = sets.ending(outcomes.event, weight)
        pairs = (events * sets.at_risk(weight))[events > 0]
        middles = (np.arange(_TIMES) + 0.5) / _TIMES
        chosen = np.quantile(baseline, middles, weights=pairs, method="inverted_cdf")
        hazard = np.exp((log_hazard[rows, None] + chosen).clip(*_LOG_HAZARDS))
        later = weight[rows, None] * np.exp(-hazard)
        earlier = hazard * later
        pairs = earlier.sum(0) * later.sum(0) - (earlier * later).sum(0)
        return cls(earlier / (_TIMES * pairs), later)

    @property
    def shares(self) -> Array:
        """Each row's part in the pairs, as either member. They add up to 1."""
        parts = self.earlier @ self.later.sum(0) + self.later @ self.earlier.sum(0)
        return parts / parts.sum()

    def __call__(self, lower: Array, upper: Array) -> Array:
        """The pairwise certificate of whole-numbered bounds: from (rows, candidates) to (candidates,)."""
        least = lower.min()
        size = int(upper.max() - least) + 1
        own, other = _totals(lower - least, self.earlier, size), _totals(upper - least, self.later, size)
        credit = np.einsum("cvt,cvt->c", own, other.cumsum(1) - other / 2)
        # A row makes no pair with itself.
        return credit - (self.earlier * self.later).sum(1) @ (lower == upper) / 2


def _totals(values: Array, weights: Array, size: int) -> Array:
    """The sum of the rows' `weights` at each value, shape (candidates, values, times)."""
    rows, count = values.shape
    cells = (values + np.arange(count, dtype=values.dtype) * size).ravel()
    starts = np.arange(rows + 1, dtype=cells.dtype) * count
    members = csc_array((np.ones(len(cells)), cells, starts), (count * size, rows))
    return (members @ weights).reshape(count, size, -1)
