"""Sums over risk sets, and the curves that are made of them."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array

from robustsurv.outcomes import Array, Outcomes

# So many columns are summed one by one sooner than a sparse matrix is built.
_FEW_COLUMNS = 2


class RiskSets:
    """One risk set for each distinct time: the rows that were followed at least that long.

    With a `stratum` for each row, a set holds the rows of one stratum, and a stratum's sets follow each
    other. Values by row have the shape (rows,) or (rows, columns), and values by set likewise.

    Where hazards lie too far apart for one scale, each set has a `log_unit`, which never rises within a
    stratum. The values of a set and of the rows that end at its time are then in that set's unit.

    Attributes:
        times: Of each set.
        last: For each row, the last set that holds it.
    """

    def __init__(self, time: Array, stratum: Array | None = None) -> None:
        self.times, self.last = np.unique(time, return_inverse=True)
        self._strata = np.zeros(len(self.times), dtype=int)
        if stratum is not None:
            cell = np.unique(stratum, return_inverse=True)[1] * len(self.times) + self.last
            cells, self.last = np.unique(cell, return_inverse=True)
            self._strata, place = np.divmod(cells, len(self.times))
            self.times = self.times[place]
        self._runs_of_strata = self._runs(np.diff(self._strata))

    def __len__(self) -> int:
        return len(self.times)

    def ending(self, by_row: Array | None = None, weight: Array | None = None) -> Array:
        """For each set, the sum over the rows that end at its time. Without values, their number."""
        if by_row is None or by_row.ndim == 1:
            return np.bincount(self.last, by_row if weight is None else by_row * weight, len(self))
        if by_row.shape[1] <= _FEW_COLUMNS:
            return np.column_stack([self.ending(column, weight) for column in by_row.T])
        weight = np.ones(len(by_row)) if weight is None else weight
        return csc_array((weight, self.last, np.arange(len(by_row) + 1))) @ by_row

    def at_risk(
        self, by_row: Array | None = None, weight: Array | None = None, log_unit: Array | None = None
    ) -> Array:
        """For each set, the sum over its rows. Without values, their number."""
        sums = self.ending(by_row, weight)
        for start, stop in reversed(self._runs_of_units(log_unit)):
            run = sums[start:stop][::-1]
            if stop < len(self) and (carried := self._carried(stop, log_unit)):
                run[0] += carried * sums[stop]
            np.add.accumulate(run, out=run)
        return sums

    def log_at_risk(self, log_by_row: Array) -> Array:
        """The log of `at_risk`, from the logs of the values, however far apart they lie."""
        sums = np.full(len(self), -np.inf)
        np.logaddexp.at(sums, self.last, log_by_row)
        for start, stop in self._runs_of_strata:
            sums[start:stop] = np.logaddexp.accumulate(sums[start:stop][::-1])[::-1]
        return sums

    def held_in(self, by_set: Array, log_unit: Array | None = None) -> Array:
        """For each row, the sum over the sets that hold it. With a `log_unit`, values are per that unit."""
        sums = np.array(by_set, dtype=float)
        for start, stop in self._runs_of_units(log_unit):
            run = sums[start:stop]
            if start and (carried := self._carried(start, log_unit)):
                run[0] += carried * sums[start - 1]
            np.add.accumulate(run, out=run)
        return sums[self.last]

    def _runs(self, changes: Array) -> list[tuple[int, int]]:
        """The ranges of sets between the `changes` from one set to the next."""
        return list(pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(self)]))

    def _runs_of_units(self, log_unit: Array | None) -> list[tuple[int, int]]:
        """The ranges of sets that share a stratum and a unit."""
        if log_unit is None:
            return self._runs_of_strata
        return self._runs(np.logical_or(np.diff(self._strata), np.diff(log_unit)))

    def _carried(self, start: int, log_unit: Array | None) -> float:
        """The factor on a sum that passes between the run that begins at `start` and the one before."""
        if log_unit is None or self._strata[start] != self._strata[start - 1]:
            return 0
        return np.exp(log_unit[start] - log_unit[start - 1])


def kaplan_meier(outcomes: Outcomes, weight: Array | None = None) -> tuple[Array, Array]:
    """The distinct event times, and the estimated survival from each of them on."""
    sets = RiskSets(outcomes.time)
    events = sets.ending(outcomes.event, weight)
    steps = events > 0
    return sets.times[steps], np.cumprod(1 - events[steps] / sets.at_risk(weight)[steps])


def cumulative_incidence(outcomes: Outcomes) -> tuple[Array, Array]:
    """The distinct event times, and the estimated share that has had the event by each (Aalen-Johansen).

    If nothing competes, that is 1 less the Kaplan-Meier estimate.
    """
    sets = RiskSets(outcomes.time)
    events, at_risk = sets.ending(outcomes.event), sets.at_risk()
    before = np.append(1, np.cumprod(1 - sets.ending(outcomes.ended) / at_risk)[:-1])
    return sets.times[events > 0], np.cumsum(before * events / at_risk)[events > 0]


def breslow(log_hazard: Array, outcomes: Outcomes, weight: Array) -> tuple[Array, Array]:
    """The distinct event times, and the log of the baseline's cumulative hazard from each of them on."""
    sets = RiskSets(outcomes.time)
    events = sets.ending(outcomes.event, weight)
    with np.errstate(divide="ignore"):
        at_risk = sets.log_at_risk(np.log(weight) + log_hazard)
    steps = events > 0
    return sets.times[steps], np.logaddexp.accumulate(np.log(events[steps]) - at_risk[steps])


def step(knots: Array, values: Array, times: Array, before: float) -> Array:
    """Read a right-continuous step curve that is `before` until the first knot and flat after the last."""
    return np.append(before, values)[np.searchsorted(knots, times, side="right")]
