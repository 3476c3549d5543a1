"""Cox's partial likelihood with its first two derivatives, in linear time after one sort."""

from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.risk_sets import RiskSets

Ties = Literal["efron", "breslow"]
PER_UNIT = "per unit"
# Log-hazards this far apart share a unit. The square of their exponentials' ratio still fits a float.
_ONE_UNIT = 100
# Of the mean weight. Less adds nothing to a sum, but the square of a set of such rows would round to 0.
_LEAST_WEIGHT = 1e-100


class _Hazards(NamedTuple):
    """Each row's weighted hazard with the log of its unit, and each event's denominator.

    Both are in the unit of their risk set. `log_unit` gives each set's, or is None if all share one.
    """

    by_row: Array
    log_row_unit: Array | float
    denominator: Array
    log_unit: Array | None


class CoxLoss:
    """Minus the log partial likelihood of one cohort, as a function of its rows' log-hazards.

    Each event adds its time's mean weight times the log of a denominator. The l-th of d tied events (from
    0) has the risk set less l / d of the tied events under Efron's rule, and the whole risk set under
    Breslow's. Only the weights' ratios count. Each `stratum` has a baseline of its own. The sums stay exact
    however far apart the log-hazards lie.

    A `design` has the shape (rows, columns), and stands for the derivatives of the log-hazards by a model's
    coefficients.

    Attributes:
        events: Their total weight, where the mean row weighs 1.
    """

    def __init__(
        self, outcomes: Outcomes, weight: Array, ties: Ties = "efron", stratum: Array | None = None
    ) -> None:
        self._weight, self._event = np.maximum(weight / weight.mean(), _LEAST_WEIGHT), outcomes.event
        self._observed = self._weight * self._event
        self.events = float(self._observed.sum())
        # Rows that leave between two events are at risk of the same ones, so they can share a set.
        times, place = np.unique(outcomes.time, return_inverse=True)
        events_passed = np.cumsum(np.bincount(place, self._event, len(times)) > 0)
        self._sets = RiskSets(events_passed[place], stratum)
        self._event_set = np.sort(self._sets.last[self._event])
        self._tied = self._sets.ending(self._event)[self._event_set]
        before = np.arange(len(self._tied)) - np.searchsorted(self._event_set, self._event_set)
        self._passed = before / self._tied if ties == "efron" else np.zeros(len(self._tied))
        self._needs_efron = bool(self._passed.any())
        self._mean_weight = self._sets.ending(self._observed)[self._event_set] / self._tied

    def __call__(self, log_hazard: Array) -> float:
        return self._loss(log_hazard, self._hazards(log_hazard))

    def gradient(self, log_hazard: Array) -> tuple[float, Array]:
        """The loss, and its gradient."""
        hazards = self._hazards(log_hazard)
        return self._loss(log_hazard, hazards), self._expected(hazards) - self._observed

    def derivatives(self, log_hazard: Array) -> tuple[Array, Array]:
        """The gradient, and the diagonal of the Hessian."""
        hazards = self._hazards(log_hazard)
        expected, share = self._expected(hazards), self._mean_weight / hazards.denominator**2
        log_unit = None if hazards.log_unit is None else 2 * hazards.log_unit
        squares = hazards.by_row**2 * self._held_in(share, 1 - (1 - self._passed) ** 2, log_unit)
        return expected - self._observed, np.maximum(expected - squares, 0)

    def hessian(self, log_hazard: Array, design: Array, by_event: Array | float = 1) -> Array:
        """In the coefficients: the sum over the events of the design's covariance within the risk set.

        Args:
            by_event: A factor of 0 or more on each event, in the order of `event_rows`.
        """
        hazards = self._hazards(log_hazard)
        if hazards.log_unit is not None:
            design = _centred_by_group(design, log_hazard + np.log(self._weight))
        rows = design * np.sqrt(np.maximum(self._expected(hazards, by_event), 0))[:, None]
        share = self._mean_weight / hazards.denominator**2 * by_event
        sums, total = self._sets.at_risk(design, hazards.by_row, hazards.log_unit), self._by_set(share)
        hessian = rows.T @ rows
        if self._needs_efron:
            # Tied events differ only in how many have passed. The mean and spread of that stand for them all.
            passed = self._by_set(share * self._passed) / np.where(total > 0, total, 1)
            spread = self._by_set(share * (self._passed - passed[self._event_set]) ** 2)
            tied = self._sets.ending(design, hazards.by_row * self._event)
            sums -= passed[:, None] * tied
            tied = tied[spread > 0] * np.sqrt(spread[spread > 0])[:, None]
            hessian -= tied.T @ tied
        sums *= np.sqrt(total)[:, None]
        return hessian - sums.T @ sums

    def curvature(self, log_hazard: Array, vectors: Array) -> Array:
        """The Hessian in the log-hazards times `vectors`, in their shape (rows, vectors)."""
        hazards = self._hazards(log_hazard)
        shared = np.column_stack([self._expected(hazards, mean) for mean in self._means(vectors, hazards).T])
        return self._expected(hazards)[:, None] * vectors - shared

    def influences(self, log_hazard: Array, design: Array) -> Array:
        """Each row's part in the gradient, in the shape of `design`: minus its weighted score residual."""
        hazards = self._hazards(log_hazard)
        of_means = np.column_stack([self._residuals(hazards, m) for m in self._means(design, hazards).T])
        return design * (self._expected(hazards) - self._observed)[:, None] + of_means

    @property
    def event_rows(self) -> Array:
        """The rows with an event, by stratum and then by time."""
        rows = np.flatnonzero(self._event)
        return rows[self._sets.last[rows].argsort(kind="stable")]

    def schoenfeld(self, log_hazard: Array, design: Array) -> Array:
        """For each of the `event_rows`, its weight times its values less their mean in its risk set."""
        rows, means = self.event_rows, self._means(design, self._hazards(log_hazard))
        if self._needs_efron:
            shared = np.column_stack([self._by_set(column / self._tied) for column in means.T])
            means = shared[self._event_set]
        return self._weight[rows, None] * (design[rows] - means)

    def baseline(self, log_hazard: Array, design: Array) -> tuple[float, Array, Array]:
        """The log of the cumulative hazard at the last event, for a log-hazard of 0 and without strata.

        Returns:
            That, its derivatives by the log of each row's weight, and those by the coefficients.
        """
        hazards = self._hazards(log_hazard)
        log_jumps = self._log_jumps(hazards)
        total = log_jumps.max() + np.log(np.exp(log_jumps - log_jumps.max()).sum())
        shares = np.exp(log_jumps - total)
        by_weight = self._residuals(hazards, shares / self._mean_weight)
        return float(total), by_weight, -shares @ self._means(design, hazards)

    def baseline_steps(self, log_hazard: Array) -> Array:
        """The log of that cumulative hazard from each distinct event time on."""
        last_of_its_time = np.append(np.diff(self._event_set) > 0, True)
        return np.logaddexp.accumulate(self._log_jumps(self._hazards(log_hazard)))[last_of_its_time]

    def _log_jumps(self, hazards: _Hazards) -> Array:
        log_unit = hazards.log_row_unit if hazards.log_unit is None else hazards.log_unit[self._event_set]
        return np.log(self._mean_weight / hazards.denominator) - log_unit

    def _hazards(self, log_hazard: Array) -> _Hazards:
        sets, log_row_unit, log_unit = self._sets, log_hazard.max(), None
        if log_row_unit - log_hazard.min() > _ONE_UNIT:
            log_unit = _ONE_UNIT * np.ceil(sets.log_at_risk(log_hazard) / _ONE_UNIT)
            log_row_unit = log_unit[sets.last]
        hazard = self._weight * np.exp(log_hazard - log_row_unit)
        denominator = sets.at_risk(hazard, log_unit=log_unit)[self._event_set]
        if self._needs_efron:
            denominator -= self._passed * sets.ending(hazard, self._event)[self._event_set]
        return _Hazards(hazard, log_row_unit, denominator, log_unit)

    def _loss(self, log_hazard: Array, hazards: _Hazards) -> float:
        own = self._observed @ (log_hazard - hazards.log_row_unit)
        return float(self._mean_weight @ np.log(hazards.denominator) - own)

    def _expected(self, hazards: _Hazards, by_event: Array | float = 1) -> Array:
        """Each row's expected weight of events, with each event multiplied by `by_event`."""
        share = self._mean_weight / hazards.denominator * by_event
        return hazards.by_row * self._held_in(share, self._passed, hazards.log_unit)

    def _residuals(self, hazards: _Hazards, by_event: Array) -> Array:
        """Each row's observed less its expected weight of events, each multiplied by `by_event`."""
        own = self._by_set(by_event / self._tied)[self._sets.last]
        return self._observed * own - self._expected(hazards, by_event)

    def _means(self, design: Array, hazards: _Hazards) -> Array:
        """For each event, the mean of `design` over the hazards in its denominator."""
        sums = self._sets.at_risk(design, hazards.by_row, hazards.log_unit)[self._event_set]
        if self._needs_efron:
            tied = self._sets.ending(design, hazards.by_row * self._event)
            sums -= self._passed[:, None] * tied[self._event_set]
        return sums / hazards.denominator[:, None]

    def _held_in(self, by_event: Array, absent: Array, log_unit: Array | None) -> Array:
        """Each row's sum over the events up to its time. A tied event lacks the share `absent` of each."""
        sums = self._sets.held_in(self._by_set(by_event), log_unit)
        if self._needs_efron:
            sums -= self._event * self._by_set(by_event * absent)[self._sets.last]
        return sums

    def _by_set(self, by_event: Array) -> Array:
        return np.bincount(self._event_set, by_event, len(self._sets))


def _centred_by_group(design: Array, log_hazard: Array) -> Array:
    """Wide gaps part the `log_hazard` into groups. Each but the largest has one of its rows subtracted.

    Only the highest group in a risk set counts there, so no covariance changes. But the rounding of far
    values' squares no longer swamps them.
    """
    order = log_hazard.argsort()
    starts = np.append(True, np.diff(log_hazard[order]) > _ONE_UNIT)
    group = (starts.cumsum() - 1)[order.argsort()]
    centres = design[order[starts]]
    centres[np.bincount(group).argmax()] = 0
    return design - centres[group]


@np.errstate(over="ignore")
def hazard_ratios(log_ratio: Array, errors: Array | float, level: float) -> dict[str, Array]:
    """The `hazard_ratio`, with the `low` and `high` end of its interval at this `level`."""
    margin = NormalDist().inv_cdf((1 + level) / 2) * errors
    low, high = np.exp(log_ratio - margin), np.exp(log_ratio + margin)
    return {"hazard_ratio": np.exp(log_ratio), "low": low, "high": high}
