"""Cox's partial likelihood with its first two derivatives, for Newton's method."""

from typing import NamedTuple

import numpy as np

from robustsurv.outcomes import Array, Outcomes


class Expansion(NamedTuple):
    """Minus the log partial likelihood, with its gradient and Hessian in the coefficients."""

    loss: float
    gradient: Array
    hessian: Array


class LinearLikelihood:
    """Of the log-hazards ``design @ coefficients``, with weights and Efron's rule as in `partial_nll`."""

    def __init__(self, design: Array, outcomes: Outcomes, weight: Array) -> None:
        # Latest first, and events last among equal times. So a risk set is a prefix.
        order = np.lexsort((outcomes.event, -outcomes.time))
        self.design, self.weight = design[order], weight[order]
        self.events, time = np.flatnonzero(outcomes.event[order]), outcomes.time[order]
        _, self.first, self.group, tied = np.unique(
            -time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.starts = np.append(0, self.events[self.first + tied - 1] + 1)[:-1]
        self.at_risk = slice(0, self.events[-1] + 1)
        self.passed = (np.arange(len(self.events)) - self.first[self.group]) / tied[self.group]
        self.mean_weight = (np.bincount(self.group, self.weight[self.events]) / tied)[self.group]

    def __call__(self, coefficients: Array) -> Expansion:
        design, weight, events = self.design[self.at_risk], self.weight[self.at_risk], self.events
        g = design @ coefficients
        g -= g.max()
        hazard = weight * np.exp(g)
        total = self._risk_sets(hazard[:, None])[:, 0].clip(min=1e-300)
        means = self._risk_sets(hazard[:, None] * design) / total[:, None]
        # Each row's expected number of events: its share of every risk set that it is in.
        share = self.mean_weight / total
        exposure = np.bincount(self.group, share)[::-1].cumsum()[::-1]
        exposure = np.repeat(exposure, np.diff(self.starts, append=len(g)))
        exposure[events] -= np.bincount(self.group, share * self.passed)[self.group]
        expected = hazard * exposure
        rows, sets = (
            design * np.sqrt(expected.clip(min=0))[:, None],
            means * np.sqrt(self.mean_weight)[:, None],
        )
        return Expansion(
            float(self.mean_weight @ np.log(total) - weight[events] @ g[events]),
            expected @ design - weight[events] @ design[events],
            rows.T @ rows - sets.T @ sets,
        )

    def _risk_sets(self, values: Array) -> Array:
        """For each event, the sum of `values` over its risk set, less its share of the tied events."""
        whole = np.add.reduceat(values, self.starts).cumsum(0)
        tied = np.add.reduceat(values[self.events], self.first)
        return whole[self.group] - self.passed[:, None] * tied[self.group]
