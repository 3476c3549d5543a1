"""Cox's partial likelihood with its first two derivatives, in linear time after one sort."""

from typing import Literal, NamedTuple

import numpy as np

from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.risk_sets import RiskSets

Ties = Literal["efron", "breslow"]
# Log-hazards this far apart share a unit. The square of their exponentials' ratio still fits a float.
_ONE_UNIT = 100


class Expansion(NamedTuple):
    """A loss, with its gradient and Hessian in the coefficients."""

    loss: float
    gradient: Array
    hessian: Array


class _Hazards(NamedTuple):
    """Each row's weighted hazard and each event's denominator, in the unit of its risk set."""

    by_row: Array
    denominator: Array
    log_unit: Array


class CoxLoss:
    """Minus the log partial likelihood of one cohort, as a function of its rows' log-hazards.

    Each event adds its time's mean weight times the log of a denominator. The l-th of d tied events (from
    0) has the risk set less l / d of the tied events under Efron's rule, and the whole risk set under
    Breslow's. Only the weights' ratios count. Each `stratum` has a baseline of its own. The sums stay exact
    however far apart the log-hazards lie.
    """

    def __init__(
        self, outcomes: Outcomes, weight: Array, ties: Ties = "efron", stratum: Array | None = None
    ) -> None:
        self.weight, self.event = weight / weight.mean(), outcomes.event
        self.sets = RiskSets(outcomes.time, stratum)
        self.event_set = np.sort(self.sets.last[self.event])
        self.tied = self.sets.ending(self.event)[self.event_set]
        before = np.arange(len(self.tied)) - np.searchsorted(self.event_set, self.event_set)
        self.passed = before / self.tied if ties == "efron" else np.zeros(len(self.tied))
        self.mean_weight = self.sets.ending(self.event, self.weight)[self.event_set] / self.tied

    def __call__(self, log_hazard: Array) -> float:
        return self._loss(log_hazard, self._hazards(log_hazard))

    def gradient(self, log_hazard: Array) -> tuple[float, Array]:
        """The loss, and its gradient."""
        hazards = self._hazards(log_hazard)
        return self._loss(log_hazard, hazards), self._expected(hazards) - self.weight * self.event

    def derivatives(self, log_hazard: Array) -> tuple[Array, Array]:
        """The gradient, and the diagonal of the Hessian."""
        hazards = self._hazards(log_hazard)
        expected, share = self._expected(hazards), self.mean_weight / hazards.denominator**2
        squares = hazards.by_row**2 * self._held_in(share, 1 - (1 - self.passed) ** 2, 2 * hazards.log_unit)
        return expected - self.weight * self.event, (expected - squares).clip(min=0)

    def expansion(self, design: Array, coefficients: Array) -> Expansion:
        """For the log-hazards ``design @ coefficients``, as Newton's method needs it."""
        log_hazard = design @ coefficients
        hazards = self._hazards(log_hazard)
        expected = self._expected(hazards)
        # The Hessian is the sum over events of the design's covariance within the risk set.
        means = self._means(design, hazards) * np.sqrt(self.mean_weight)[:, None]
        rows = design * np.sqrt(expected.clip(min=0))[:, None]
        gradient = (expected - self.weight * self.event) @ design
        return Expansion(self._loss(log_hazard, hazards), gradient, rows.T @ rows - means.T @ means)

    def curvature(self, log_hazard: Array, vectors: Array) -> Array:
        """The Hessian in the log-hazards times `vectors`, in their shape (rows, vectors)."""
        hazards = self._hazards(log_hazard)
        shared = np.column_stack([self._expected(hazards, mean) for mean in self._means(vectors, hazards).T])
        return self._expected(hazards)[:, None] * vectors - shared

    def influences(self, design: Array, coefficients: Array) -> Array:
        """Each row's part in the gradient, in the shape of `design`: minus its weighted score residual."""
        hazards = self._hazards(design @ coefficients)
        expected, found = self._expected(hazards), np.empty_like(design)
        for j, mean in enumerate(self._means(design, hazards).T):
            own_mean = np.bincount(self.event_set, mean / self.tied, len(self.sets))[self.sets.last]
            observed = self.weight * self.event * (design[:, j] - own_mean)
            found[:, j] = design[:, j] * expected - self._expected(hazards, mean) - observed
        return found

    def _hazards(self, log_hazard: Array) -> _Hazards:
        sets, highest = self.sets, log_hazard.max()
        if highest - log_hazard.min() > _ONE_UNIT:
            log_unit = _ONE_UNIT * np.ceil(sets.log_at_risk(log_hazard) / _ONE_UNIT)
        else:
            log_unit = np.full(len(sets), highest)
        hazard = self.weight * np.exp(log_hazard - log_unit[sets.last])
        at_risk, tied = sets.at_risk(hazard, log_unit=log_unit), sets.ending(hazard, self.event)
        return _Hazards(hazard, at_risk[self.event_set] - self.passed * tied[self.event_set], log_unit)

    def _loss(self, log_hazard: Array, hazards: _Hazards) -> float:
        own = (self.weight * self.event) @ (log_hazard - hazards.log_unit[self.sets.last])
        return float(self.mean_weight @ np.log(hazards.denominator) - own)

    def _expected(self, hazards: _Hazards, by_event: Array | float = 1) -> Array:
        """Each row's expected weight of events, with each event multiplied by `by_event`."""
        share = self.mean_weight / hazards.denominator * by_event
        return hazards.by_row * self._held_in(share, self.passed, hazards.log_unit)

    def _means(self, design: Array, hazards: _Hazards) -> Array:
        """For each event, the mean of `design` over the hazards in its denominator."""
        at_risk = self.sets.at_risk(design, hazards.by_row, hazards.log_unit)[self.event_set]
        tied = self.sets.ending(design, hazards.by_row * self.event)[self.event_set]
        return (at_risk - self.passed[:, None] * tied) / hazards.denominator[:, None]

    def _held_in(self, by_event: Array, absent: Array, log_unit: Array) -> Array:
        """Each row's sum over the events up to its time. A tied event lacks the share `absent` of each."""
        whole, lacking = (
            np.bincount(self.event_set, v, len(self.sets)) for v in (by_event, by_event * absent)
        )
        return self.sets.held_in(whole, log_unit) - self.event * lacking[self.sets.last]
