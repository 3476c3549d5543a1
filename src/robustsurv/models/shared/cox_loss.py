"""Cox's partial likelihood with its first two derivatives, in linear time after one sort."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from robustsurv.networks.partial_likelihood import Ties
from robustsurv.outcomes import Array, Outcomes


class Expansion(NamedTuple):
    """A loss, with its gradient and Hessian in the coefficients."""

    loss: float
    gradient: Array
    hessian: Array


class CoxLoss:
    """`partial_nll` of one cohort, as a function of its rows' log-hazards. Only the weights' ratios count.

    Each event adds its time's mean weight times the log of a denominator: the risk set, less Efron's share
    of the events at that time.
    """

    def __init__(self, outcomes: Outcomes, weight: Array, ties: Ties) -> None:
        self.weight, self.event = weight / weight.mean(), outcomes.event
        self.time = np.unique(outcomes.time, return_inverse=True)[1]
        self.times = self.time.max() + 1
        self.event_time = np.sort(self.time[self.event])
        count = np.bincount(self.event_time)[self.event_time]
        before = np.arange(len(count)) - np.searchsorted(self.event_time, self.event_time)
        self.passed = before / count if ties == "efron" else np.zeros(len(count))
        self.mean_weight = np.bincount(self.time, self.weight * self.event)[self.event_time] / count

    def __call__(self, log_hazard: Array) -> float:
        """Minus the log partial likelihood."""
        denominator = self._terms(log_hazard)[1]
        own = (self.weight * self.event) @ (log_hazard - log_hazard.max())
        return float(self.mean_weight @ np.log(denominator) - own)

    def derivatives(self, log_hazard: Array) -> tuple[Array, Array]:
        """The gradient, and the diagonal of the Hessian."""
        hazard, denominator = self._terms(log_hazard)
        share = self.mean_weight / denominator
        expected = hazard * self._over_risk_sets(share, self.passed)
        squares = hazard**2 * self._over_risk_sets(share / denominator, 1 - (1 - self.passed) ** 2)
        return expected - self.weight * self.event, (expected - squares).clip(min=0)

    def expansion(self, design: Array, coefficients: Array) -> Expansion:
        """For the log-hazards ``design @ coefficients``, as Newton's method needs it."""
        log_hazard = design @ coefficients
        hazard, denominator = self._terms(log_hazard)
        expected = hazard * self._over_risk_sets(self.mean_weight / denominator, self.passed)
        # The Hessian is the sum over events of the design's covariance within the risk set.
        means = self._sums(design, hazard) * (np.sqrt(self.mean_weight) / denominator)[:, None]
        rows = design * np.sqrt(expected.clip(min=0))[:, None]
        gradient = (expected - self.weight * self.event) @ design
        return Expansion(self(log_hazard), gradient, rows.T @ rows - means.T @ means)

    def curvature(self, log_hazard: Array, vectors: Array) -> Array:
        """The Hessian in the log-hazards times `vectors`, in their shape (rows, vectors)."""
        hazard, denominator = self._terms(log_hazard)
        share = self.mean_weight / denominator
        means = self._sums(vectors, hazard).T / denominator
        shared = np.column_stack([self._over_risk_sets(share * mean, self.passed) for mean in means])
        return hazard[:, None] * (self._over_risk_sets(share, self.passed)[:, None] * vectors - shared)

    def influences(self, design: Array, coefficients: Array) -> Array:
        """Each row's part in the gradient, in the shape of `design`: minus its weighted score residual."""
        hazard, denominator = self._terms(design @ coefficients)
        share, count = self.mean_weight / denominator, np.bincount(self.event_time)[self.event_time]
        exposure, found = self._over_risk_sets(share, self.passed), np.empty_like(design)
        for j, mean in enumerate(self._sums(design, hazard).T / denominator):
            expected = hazard * (design[:, j] * exposure - self._over_risk_sets(share * mean, self.passed))
            own_mean = np.bincount(self.event_time, mean / count, self.times)[self.time]
            found[:, j] = expected - self.weight * self.event * (design[:, j] - own_mean)
        return found

    def _sums(self, design: Array, hazard: Array) -> Array:
        """Each event's denominator, with every row's hazard multiplied by its `design`."""
        at_time, tied = (
            csc_array((each, self.time, np.arange(len(each) + 1))) @ design
            for each in (hazard, hazard * self.event)
        )
        return at_time[::-1].cumsum(0)[::-1][self.event_time] - self.passed[:, None] * tied[self.event_time]

    def _terms(self, log_hazard: Array) -> tuple[Array, Array]:
        """Each row's weighted hazard, and each event's denominator, relative to the highest hazard."""
        hazard = self.weight * np.exp(log_hazard - log_hazard.max())
        at_risk = np.bincount(self.time, hazard)[::-1].cumsum()[::-1]
        tied = np.bincount(self.time, hazard * self.event)
        return hazard, at_risk[self.event_time] - self.passed * tied[self.event_time]

    def _over_risk_sets(self, values: Array, absent: Array) -> Array:
        """Each row's sum of the `values` of events up to its time. A tied event lacks the share `absent`."""
        whole = np.bincount(self.event_time, values, self.times).cumsum()
        lacking = np.bincount(self.event_time, values * absent, self.times)
        return whole[self.time] - self.event * lacking[self.time]
