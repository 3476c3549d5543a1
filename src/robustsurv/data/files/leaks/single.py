"""One column that follows the follow-up time, or marks who had the event."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from robustsurv.data.columns import is_numeric
from robustsurv.data.files.leaks.association import FEWEST_ROWS, beyond_chance, correlation, follows_time, phi
from robustsurv.data.files.leaks.endpoints import STRAY_SHARE
from robustsurv.outcomes import Array, Outcomes

# The correlation of a yes-or-no pattern with the outcome's own.
SAME_PATTERN = 0.85
# How much more often a value may be recorded with the event than without, or the reverse.
RECORDING_GAP = 0.45

# A level that says that something was not recorded is a missing value by another name.
_UNRECORDED = re.compile(r"missing|unknown|(un|not |non-?)(observed|measured|sampled|selected|recorded)\b.*")


class SingleColumns:
    def __init__(self, outcomes: Outcomes, columns: int) -> None:
        self.order = np.argsort(outcomes.time, kind="stable")
        self.time, self.event = outcomes.time[self.order], outcomes.event[self.order]
        self.last_of_ties = np.append(np.diff(self.time) > 0, True)
        self.chance = beyond_chance(columns)

    def evidence(self, column: pd.Series) -> Iterator[str]:
        codes, levels = pd.factorize(column.to_numpy()[self.order])
        missing = codes < 0
        if is_numeric(column):
            values = column.to_numpy(float, na_value=np.nan)[self.order]
            if strength := follows_time(values, self.time, self.event, self.chance):
                yield f"it follows the follow-up time (correlation {strength:.2f} among rows with the event)"
            yield from self._separates_events(values)
        else:
            unrecorded = [
                code for code, level in enumerate(levels) if _UNRECORDED.fullmatch(str(level).lower())
            ]
            missing = missing | np.isin(codes, unrecorded)
            yield from self._levels(codes + 1)
        yield from self._same_pattern(missing, "whether it is missing")
        if (gap := self._recording_gap(missing)) is not None:
            yield f"it is recorded for {gap[0]:.0%} of the rows with the event and {gap[1]:.0%} of the others"
        for side, told in ((self.event, "with"), (~self.event, "without")):
            if self._only_among(~missing, side):
                yield f"it is recorded in {_counted(~missing, side, told)}"
        # "None" or 0 can stand where a cause of death is left empty.
        unusual = codes + 1 != np.bincount(codes[~self.event] + 1, minlength=1).argmax()
        if self._only_among(unusual, self.event) and not self._come_early(unusual):
            yield f"it departs from its usual value in {_counted(unusual, self.event, 'with')}"

    def _separates_events(self, values: Array) -> Iterator[str]:
        """Some threshold marks the events, or a code at one end of the values does, such as -1."""
        known = np.flatnonzero(~np.isnan(values))
        rising = known[np.argsort(values[known], kind="stable")]
        if len(rising) < 2:
            return
        cuts = np.append(np.diff(values[rising]) > 0, False)
        event = self.event[rising]
        match = phi(event.cumsum(), np.arange(1, len(event) + 1), event.sum(), len(event))
        if self._is_same(best := np.abs(match[cuts]).max(initial=0), len(event)):
            yield f"a threshold on it tells who had the event (correlation {best:.2f})"
        for end in (values[rising[0]], values[rising[-1]]):
            yield from self._same_pattern(values == end, "its lowest or highest value")

    def _levels(self, codes: Array) -> Iterator[str]:
        counts = np.bincount(codes)
        # Each row is judged by the other rows of its level, so that many small levels prove nothing.
        others = (np.bincount(codes, self.event)[codes] - self.event) / np.maximum(counts[codes] - 1, 1)
        if correlation(others > 0.5, self.event) > 0:
            yield from self._same_pattern(others > 0.5, "its level")
        for code in np.flatnonzero(counts >= FEWEST_ROWS):
            yield from self._same_pattern(codes == code, "one of its levels")

    def _same_pattern(self, pattern: Array, subject: str) -> Iterator[str]:
        """Compare with "had the event by t" and with "left by t", at every time t."""
        rows, count = len(pattern), int(np.count_nonzero(pattern))
        if min(count, rows - count) < FEWEST_ROWS / 2:
            return
        for outcome, told in ((self.event, "had the event"), (np.ones(rows, bool), "left the follow-up")):
            match = np.abs(phi((pattern & outcome).cumsum(), outcome.cumsum(), count, rows))
            match = np.where(self.last_of_ties, match, 0)
            if outcome is not self.event:
                # Who leaves last is known from the date of entry, so only an early end gives anything away.
                match = np.where(self.event.cumsum() > np.arange(1, rows + 1) / 2, match, 0)
            if self._is_same(match.max(), rows):
                whole = outcome is self.event and match[-1] > SAME_PATTERN
                yield f"{subject} tells who {told}{'' if whole else ' early'} (correlation {match.max():.2f})"

    def _only_among(self, pattern: Array, side: Array) -> bool:
        """Whether the pattern keeps to one side of the outcome, however little of that side it covers."""
        count, share = pattern.sum(), side.mean()
        if count < FEWEST_ROWS / 2 or not 0 < share < 1:
            return False
        # By chance, all of them lie on that side with probability share ** count.
        surplus = count + self.chance**2 / 2 / np.log(share)
        return bool((pattern & ~side).sum() < STRAY_SHARE * surplus * (1 - share))

    def _come_early(self, pattern: Array) -> bool:
        """A grave finding can leave nobody without the event too, but its events come before the others."""
        events = self.event.sum()
        return bool(correlation(pattern[self.event], np.arange(events)) * np.sqrt(events) < -3)

    def _is_same(self, match: float, rows: int) -> bool:
        return match > SAME_PATTERN and match * np.sqrt(rows) > self.chance

    def _recording_gap(self, missing: Array) -> tuple[float, float] | None:
        """A subsample that was drawn by outcome, as in a case-cohort study."""
        if not missing.any() or abs(correlation(missing, self.event)) * np.sqrt(len(missing)) < self.chance:
            return None
        shares = 1 - missing[self.event].mean(), 1 - missing[~self.event].mean()
        return shares if abs(shares[0] - shares[1]) > RECORDING_GAP else None


def _counted(pattern: Array, side: Array, told: str) -> str:
    others = f"{(pattern & ~side).sum() or 'none'} of the {(~side).sum()} others"
    return f"{(pattern & side).sum()} of the {side.sum()} rows {told} the event, and in {others}"
