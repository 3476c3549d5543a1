"""A Cox model on one or two columns, with each row's influence on the fit. It recalibrates predictions."""

from collections.abc import Callable

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.metrics.links import NO_CONVERGENCE
from robustsurv.outcomes import Array, Outcomes

MOST_STEPS = 50
MOST_HALVINGS = 30
TOLERANCE = 1e-8
# Information per event below this, on standardised columns, means that the likelihood has no peak.
FLAT = 1e-10


class RiskSets:
    """One risk set for each event. By Efron's rule, the k-th of d tied events has lost k / d of each."""

    def __init__(self, outcomes: Outcomes) -> None:
        times, self.step = np.unique(outcomes.time, return_inverse=True)
        self.event, self.size = outcomes.event, len(times)
        self.set_step = np.sort(self.step[self.event])
        self.tied = np.bincount(self.set_step, minlength=self.size)
        place = np.arange(len(self.set_step)) - np.searchsorted(self.set_step, self.set_step)
        self.lost = place / self.tied[self.set_step]

    def sum_rows(self, by_row: Array) -> Array:
        """For each set, the sum over its rows."""
        followed = np.bincount(self.step, by_row)[::-1].cumsum()[::-1]
        ending = np.bincount(self.step, by_row * self.event)
        return followed[self.set_step] - self.lost * ending[self.set_step]

    def sum_sets(self, by_set: Array) -> Array:
        """For each row, the sum over the sets that hold it."""
        entered = np.bincount(self.set_step, by_set, self.size).cumsum()
        lost = np.bincount(self.set_step, by_set * self.lost, self.size)
        return entered[self.step] - self.event * lost[self.step]

    def own_set(self, by_set: Array) -> Array:
        """For each event, the mean over the sets at its time. For other rows, 0."""
        means = np.bincount(self.set_step, by_set, self.size) / np.maximum(self.tied, 1)
        return self.event * means[self.step]


class StratifiedSets:
    """`RiskSets` whose rows come from one stratum each. The sets of one stratum follow each other."""

    def __init__(self, outcomes: Outcomes, stratum: Array) -> None:
        self.event = outcomes.event
        self._rows = [np.flatnonzero(stratum == k) for k in np.unique(stratum[self.event])]
        self._sets = [RiskSets(outcomes[rows]) for rows in self._rows]

    def sum_rows(self, by_row: Array) -> Array:
        return np.concatenate([s.sum_rows(by_row[r]) for r, s in zip(self._rows, self._sets, strict=True)])

    def sum_sets(self, by_set: Array) -> Array:
        return self._by_row(RiskSets.sum_sets, by_set)

    def own_set(self, by_set: Array) -> Array:
        return self._by_row(RiskSets.own_set, by_set)

    def _by_row(self, method: Callable[[RiskSets, Array], Array], by_set: Array) -> Array:
        found, first = np.zeros(len(self.event)), 0
        for rows, sets in zip(self._rows, self._sets, strict=True):
            found[rows] = method(sets, by_set[first : first + len(sets.set_step)])
            first += len(sets.set_step)
        return found


class CoxFit:
    """The peak of the partial likelihood, by Newton's method. Raises `UndefinedError` if there is none.

    Args:
        outcomes: With at least one event.
        columns: Shape (columns, rows), each centred and of unit variance.
        stratum: Of each row, if strata have baseline hazards of their own. The first of `parameters` then
            means nothing.

    Attributes:
        parameters: The log of the cumulative hazard at the last event, where all columns are 0, and then
            the coefficients.
    """

    def __init__(self, outcomes: Outcomes, columns: Array, stratum: Array | None = None) -> None:
        self._sets = RiskSets(outcomes) if stratum is None else StratifiedSets(outcomes, stratum)
        self._columns = columns
        # A step that overflows gives a likelihood that is not finite, and is halved.
        with np.errstate(all="ignore"):
            coefficients = self._climb()
        self.parameters = np.append(np.log((1 / self._totals).sum()), coefficients)

    def influence(self) -> Array:
        """The derivatives of `parameters` by each row's weight, shape (parameters, rows)."""
        sets, hazard, jumps = self._sets, self._hazard, 1 / self._totals
        residuals = self._columns * (sets.event - self._expected)
        residuals += [hazard * sets.sum_sets(mean * jumps) - sets.own_set(mean) for mean in self._means]
        on_coefficients = np.linalg.solve(self._information, residuals)
        shares = jumps / jumps.sum()
        on_baseline = sets.own_set(shares) - hazard * sets.sum_sets(shares * jumps)
        return np.vstack([on_baseline - (self._means @ shares) @ on_coefficients, on_coefficients])

    def _climb(self) -> Array:
        coefficients = np.zeros(len(self._columns))
        best = self._move_to(coefficients)
        for _ in range(MOST_STEPS):
            gradient = self._differentiate()
            flat = FLAT * len(self._totals)
            if not np.isfinite(self._information).all() or np.linalg.eigvalsh(self._information)[0] < flat:
                break
            step = np.linalg.solve(self._information, gradient)
            if np.abs(step).max() < TOLERANCE * (1 + np.abs(coefficients).max()):
                return coefficients
            for _ in range(MOST_HALVINGS):
                likelihood = self._move_to(coefficients + step)
                if np.isfinite(likelihood) and likelihood >= best - 1e-10 * abs(best):
                    break
                step /= 2
            else:
                break
            coefficients, best = coefficients + step, likelihood
        raise UndefinedError(NO_CONVERGENCE)

    def _move_to(self, coefficients: Array) -> float:
        """Keep the hazards at `coefficients`, and give the log of the partial likelihood."""
        log_hazard = coefficients @ self._columns
        self._hazard = np.exp(log_hazard)
        self._totals = self._sets.sum_rows(self._hazard)
        return float(log_hazard[self._sets.event].sum() - np.log(self._totals).sum())

    def _differentiate(self) -> Array:
        """Keep the information at the present hazards, and give the gradient."""
        sets, columns = self._sets, self._columns
        self._means = np.array([sets.sum_rows(self._hazard * column) for column in columns]) / self._totals
        self._expected = self._hazard * sets.sum_sets(1 / self._totals)
        self._information = (columns * self._expected) @ columns.T - self._means @ self._means.T
        return columns @ (sets.event - self._expected)
