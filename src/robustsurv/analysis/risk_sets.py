"""Weighted Kaplan-Meier curves and the two-arm Cox fit, for many resamples at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from robustsurv.analysis.propensity import damping
from robustsurv.outcomes import Array, Outcomes

# The error after a Newton step is about the square of the step.
_STEPS, _TOLERANCE = 200, 1e-5


class RiskSets:
    """Sums any weights of the rows by arm and by event time. `times` are both arms' event times."""

    def __init__(self, outcomes: Outcomes, treated: Array) -> None:
        self.treated = treated
        self.times = np.unique(outcomes.time[outcomes.event])
        last = np.searchsorted(self.times, outcomes.time, side="right") - 1

        def adding(rows: Array) -> csr_array:
            cells = (treated * len(self.times) + last)[rows], np.flatnonzero(rows)
            return csr_array((np.ones(rows.sum()), cells), shape=(2 * len(self.times), len(rows)))

        self._events, self._leaving = adding(outcomes.event), adding(last >= 0)

    def events(self, weight: Array) -> Array:
        """Maps (resamples, rows) to (arms, times, resamples)."""
        return (self._events @ weight.T).reshape(2, len(self.times), -1)

    def at_risk(self, weight: Array) -> Array:
        leaving = (self._leaving @ weight.T).reshape(2, len(self.times), -1)
        return leaving[:, ::-1].cumsum(axis=1)[:, ::-1]


@dataclass(frozen=True)
class Resamples:
    """`counts` says how often each row was drawn, and `weight` includes that. Shape (resamples, rows)."""

    sets: RiskSets
    counts: Array
    weight: Array

    @cached_property
    def events(self) -> Array:
        return self.sets.events(self.weight)

    @cached_property
    def at_risk(self) -> Array:
        return self.sets.at_risk(self.weight)

    @cached_property
    def survival(self) -> Array:
        """From each event time on, shape (arms, times, resamples). NaN for an arm that was not drawn."""
        hazard = np.divide(self.events, self.at_risk, out=np.zeros_like(self.events), where=self.events > 0)
        survival = np.cumprod(1 - hazard, axis=1)
        drawn = np.stack([~self.sets.treated, self.sets.treated]) @ self.weight.T > 0
        return survival if drawn.all() else np.where(drawn[:, None], survival, np.nan)

    def log_hazard_ratio(self) -> Array:
        """Cox's estimate with Efron's ties, shape (resamples,). Infinite or NaN where it has no maximum.

        A row drawn twice is two tied events. Tied events share their mean weight, as in R's coxph.
        """
        # Each direction is bounded only by an event in one arm while the other is still at risk.
        above, below = (arm.any(axis=0) for arm in (self.events > 0) & (self.at_risk[::-1] > 0))
        tied = self.sets.events(self.counts).sum(axis=0).T.ravel().astype(int)
        cell = np.repeat(np.arange(len(tied)), tied)
        resample, size = cell // len(self.sets.times), tied[cell]
        share = (np.arange(len(cell)) - (tied.cumsum() - tied)[cell]) / size
        events, at_risk = (a.mT.reshape(2, -1).repeat(tied, axis=1) for a in (self.events, self.at_risk))
        control, treated = at_risk - share * events
        weight = events.sum(axis=0) / size
        observed, finite = self.events[1].sum(axis=0), above & below
        estimate = np.zeros(len(finite))
        for _ in range(_STEPS):
            hazard = treated * np.exp(estimate)[resample]
            chance = hazard / (hazard + control)
            expected = np.bincount(resample, weight * chance, len(finite))
            curvature = np.bincount(resample, weight * chance * (1 - chance), len(finite))
            step = np.divide(observed - expected, curvature, out=np.zeros(len(finite)), where=finite)
            estimate += step * damping(np.abs(step))
            if np.abs(step).max() < _TOLERANCE:
                break
        estimate[np.abs(step) >= _TOLERANCE] = np.nan
        return np.select([finite, above, below], [estimate, -np.inf, np.inf], np.nan)
