"""Columns that give the outcome away. docs/cohorts.md has the rules, and what they find in public tables."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustsurv.data.columns import is_numeric
from robustsurv.outcomes import Array, Outcomes

# Correlations with the follow-up time. A predictor says little about when a patient is censored.
AMONG_EVENTS = 0.92
AMONG_BOTH = 0.7
# The correlation of a yes-or-no pattern with the outcome's own.
SAME_PATTERN = 0.85
# How much more often a value may be recorded with the event than without, or the reverse.
RECORDING_GAP = 0.45
FEWEST_ROWS = 10

# A level that says that something was not recorded is a missing value by another name.
_UNRECORDED = re.compile(r"missing|unknown|(un|not |non-?)(observed|measured|sampled|selected|recorded)\b.*")


def find_leaks(features: pd.DataFrame, outcomes: Outcomes) -> dict[str, str]:
    """Each column that gives the outcome away, with the evidence."""
    check = _Check(outcomes, features.shape[1])
    found = {name: next(check.evidence(features[name]), None) for name in features}
    return {name: evidence for name, evidence in found.items() if evidence}


class _Check:
    def __init__(self, outcomes: Outcomes, columns: int) -> None:
        self.order = np.argsort(outcomes.time, kind="stable")
        self.time, self.event = outcomes.time[self.order], outcomes.event[self.order]
        self.last_of_ties = np.append(np.diff(self.time) > 0, True)
        # Standard errors that chance does not reach, even in the best of this many columns.
        self.chance = np.sqrt(2 * np.log(columns + 1)) + 3

    def evidence(self, column: pd.Series) -> Iterator[str]:
        column = column.iloc[self.order]
        missing = column.isna().to_numpy()
        if is_numeric(column):
            values = column.to_numpy(float, na_value=np.nan)
            yield from self._copies_time(values)
            yield from self._separates_events(values)
        else:
            codes, levels = pd.factorize(column)
            unrecorded = [
                code for code, level in enumerate(levels) if _UNRECORDED.fullmatch(str(level).lower())
            ]
            missing = missing | np.isin(codes, unrecorded)
            yield from self._levels(codes + 1)
        yield from self._same_pattern(missing, "whether it is missing")
        if (gap := self._recording_gap(missing)) is not None:
            yield f"it is recorded for {gap[0]:.0%} of the rows with the event and {gap[1]:.0%} of the others"

    def _copies_time(self, values: Array) -> Iterator[str]:
        known = ~np.isnan(values)
        events, censored = known & self.event, known & ~self.event
        equal = events & (values == self.time)
        if len(np.unique(values[equal])) >= FEWEST_ROWS and equal.sum() > 0.4 * events.sum():
            yield f"it equals the follow-up time in {equal.sum()} of {events.sum()} rows with the event"
        with_events, without = (self._time_correlation(values, rows) for rows in (events, censored))
        both = min(abs(with_events), abs(without)) > AMONG_BOTH and with_events * without > 0
        if both or abs(with_events) > AMONG_EVENTS:
            yield f"it follows the follow-up time (correlation {with_events:.2f} among rows with the event)"

    def _time_correlation(self, values: Array, rows: Array) -> float:
        """Pearson's or Spearman's, whichever is stronger; 0 if chance could explain it."""
        if rows.sum() < FEWEST_ROWS:
            return 0.0
        x, time = values[rows], self.time[rows]
        spearman = _correlation(_ranks(x), _ranks(time))
        # Chance is judged on ranks, which one outlier cannot sway.
        if np.arctanh(min(abs(spearman), 1 - 1e-12)) * np.sqrt(len(x) - 3) < self.chance:
            return 0.0
        return max(spearman, _correlation(x, time), key=abs)

    def _separates_events(self, values: Array) -> Iterator[str]:
        """Some threshold marks the events, or a code at one end of the values does, such as -1."""
        known = np.flatnonzero(~np.isnan(values))
        rising = known[np.argsort(values[known], kind="stable")]
        if len(rising) < 2:
            return
        cuts = np.append(np.diff(values[rising]) > 0, False)
        event = self.event[rising]
        phi = _phi(event.cumsum(), np.arange(1, len(event) + 1), event.sum(), len(event))
        if self._is_same(best := np.abs(phi[cuts]).max(initial=0), len(event)):
            yield f"a threshold on it tells who had the event (correlation {best:.2f})"
        for end in (values[rising[0]], values[rising[-1]]):
            yield from self._same_pattern(values == end, "its lowest or highest value")

    def _levels(self, codes: Array) -> Iterator[str]:
        counts = np.bincount(codes)
        # Each row is judged by the other rows of its level, so that many small levels prove nothing.
        others = (np.bincount(codes, self.event)[codes] - self.event) / np.maximum(counts[codes] - 1, 1)
        if _correlation(others > 0.5, self.event) > 0:
            yield from self._same_pattern(others > 0.5, "its level")
        for code in np.flatnonzero(counts >= FEWEST_ROWS):
            yield from self._same_pattern(codes == code, "one of its levels")

    def _same_pattern(self, pattern: Array, subject: str) -> Iterator[str]:
        """Compare with "had the event by t" and with "left by t", at every time t."""
        rows = len(pattern)
        if min(pattern.sum(), rows - pattern.sum()) < FEWEST_ROWS / 2:
            return
        for outcome, told in ((self.event, "had the event"), (np.ones(rows, bool), "left the follow-up")):
            phi = np.abs(_phi((pattern & outcome).cumsum(), outcome.cumsum(), pattern.sum(), rows))
            phi = np.where(self.last_of_ties, phi, 0)
            if outcome is not self.event:
                # Who leaves last is known from the date of entry, so only an early end gives anything away.
                phi = np.where(self.event.cumsum() > np.arange(1, rows + 1) / 2, phi, 0)
            if self._is_same(phi.max(), rows):
                whole = outcome is self.event and phi[-1] > SAME_PATTERN
                yield f"{subject} tells who {told}{'' if whole else ' early'} (correlation {phi.max():.2f})"

    def _is_same(self, phi: float, rows: int) -> bool:
        return phi > SAME_PATTERN and phi * np.sqrt(rows) > self.chance

    def _recording_gap(self, missing: Array) -> tuple[float, float] | None:
        """A subsample that was drawn by outcome, as in a case-cohort study."""
        if abs(_correlation(missing, self.event)) * np.sqrt(len(missing)) < self.chance:
            return None
        shares = 1 - missing[self.event].mean(), 1 - missing[~self.event].mean()
        return shares if abs(shares[0] - shares[1]) > RECORDING_GAP else None


def _phi(both: Array, first: Array, second: int, rows: int) -> Array:
    """The correlation of two yes-or-no patterns, from how many rows have each and both."""
    spread = first * (1 - first / rows) * second * (1 - second / rows)
    return (both - first * (second / rows)) / np.sqrt(np.maximum(spread, 1e-12))


def _correlation(x: Array, y: Array) -> float:
    x, y = x - x.mean(), y - y.mean()
    spread = np.sqrt(x @ x) * np.sqrt(y @ y)
    return float(x @ y / spread) if spread > 0 else 0.0


def _ranks(values: Array) -> Array:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[position]
