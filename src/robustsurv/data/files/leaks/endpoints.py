"""The time of another event in the same follow-up, such as relapse or death, and its status column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from robustsurv.data.files.leaks.association import FEWEST_ROWS, beyond_chance, phi
from robustsurv.outcomes import Array, Outcomes

# Of the rows with the event, or of the censored rows.
EQUAL_SHARE = 0.4
# A shuffled column must cross the follow-up in this share of its rows.
SHUFFLED_SHARE = 0.03
# Typing errors cross it too. They may come to this share of a shuffled column's crossings.
STRAY_SHARE = 0.03
# Without a telling name, a status column must match the other event this well, or without exception.
STATUS_MATCH = 0.5
STATUS_LEVELS = 4
# An event that censors fewer of the rows than this hardly changes a risk.
CENSORING_SHARE = 0.02

# Hours, days, weeks, months and years. A month of 30.4 or 30.5 days is within _SLACK of the mean month.
_DAYS = np.array([1 / 24, 1, 7, 30, 365.25 / 12, 365.25])
_FACTORS = np.unique(np.divide.outer(_DAYS, _DAYS))
_SLACK = 0.0025
# Units are chosen on this many rows.
_SAMPLE = 200
_ROLE_WORDS = re.compile(r"time|months?|days?|years?|weeks?|status|stat|event|censor(ed)?|[\W_]")
_DEATH = re.compile("death|dead|died|deceased")
_CAUSE_OF_DEATH = re.compile(
    "(primary|underlying|main|patient)?((cause|reason)(of|for)?death|death(cause|reason))"
)


@dataclass(frozen=True)
class _Endpoint:
    """`apart` marks the rows in which the column is known, and is not the follow-up time."""

    evidence: str
    apart: Array


def other_endpoints(
    features: pd.DataFrame, numbers: Mapping[str, Array], outcomes: Outcomes, entry: Array | None
) -> dict[str, str]:
    """The columns of `numbers` that are times in the follow-up, and the status columns of those.

    Where follow-up counts from an `entry`, such a time may not, as with the age at relapse.
    """
    times = _times(numbers, outcomes)
    if entry is not None:
        later = _times({name: values - entry for name, values in numbers.items()}, outcomes)
        times |= {
            name: replace(each, evidence=f"counted from entry, {each.evidence}")
            for name, each in later.items()
        }
    found = {name: endpoint.evidence for name, endpoint in times.items()}
    # Deaths follow the event in some rows and precede it in others, so they match no pattern.
    deaths = [*_deaths(features), *(name for name in features if _CAUSE_OF_DEATH.fullmatch(_stem(name)))]
    found |= dict.fromkeys(deaths, "by its name it records a death, which is not known at the start")
    return found | {
        status: f'it is the status that goes with "{time}", which is a time in the follow-up'
        for status, time in _statuses(features, times, outcomes.event).items()
    }


def censored_by(features: pd.DataFrame, numbers: Mapping[str, Array], outcomes: Outcomes) -> dict[str, int]:
    """The status columns of events at which many rows are censored, as at a death, with how many are."""
    times, censored = _times(numbers, outcomes), ~outcomes.ended
    at_the_end = dict.fromkeys(_deaths(features), censored) | {
        status: censored & ~times[time].apart & ~np.isnan(numbers[time])
        for status, time in _statuses(features, times, outcomes.event).items()
    }
    counts = {name: int(features[name].isin([1, "yes"])[rows].sum()) for name, rows in at_the_end.items()}
    # A column that marks every censored row is just the censoring.
    fewest = max(FEWEST_ROWS, CENSORING_SHARE * len(censored))
    return {name: count for name, count in counts.items() if fewest <= count < censored.sum()}


def names_a_death(name: str) -> bool:
    return bool(_DEATH.fullmatch(_stem(name)))


def _deaths(features: pd.DataFrame) -> list[str]:
    return [name for name, column in features.items() if names_a_death(name) and column.nunique() == 2]


def _times(numbers: Mapping[str, Array], outcomes: Outcomes) -> dict[str, _Endpoint]:
    follow_up = _FollowUp(outcomes, len(numbers))
    return {name: endpoint for name, values in numbers.items() if (endpoint := follow_up.compare(values))}


class _FollowUp:
    def __init__(self, outcomes: Outcomes, columns: int) -> None:
        self.time, self.event = outcomes.time, outcomes.event
        self.rising = np.sort(self.time)
        self.rounding = _rounding(np.unique(self.time))
        self.chance = beyond_chance(columns)

    def compare(self, values: Array) -> _Endpoint | None:
        rows = np.flatnonzero(~np.isnan(values))
        # Negative values are codes for "never" at most, and a few values are a scale rather than a time.
        rows = rows[values[rows] >= 0]
        if len(distinct := np.unique(values[rows])) < FEWEST_ROWS:
            return None
        values, time = values[rows], self.time[rows]
        rounding = _rounding(distinct)

        def limits(factor: Array | float, which: slice) -> tuple[Array, Array]:
            """The follow-up times that each value can stand for, given that both may be rounded."""
            scaled = values[which] * factor
            # Just under the coarser step, since whole months are as often cut off as rounded.
            margin = 0.999 * np.maximum(rounding * factor, self.rounding) + (factor != 1) * _SLACK * scaled
            return scaled - margin, scaled + margin

        sample = slice(None, None, max(len(rows) // _SAMPLE, 1))
        low, high = limits(_FACTORS[:, None], sample)
        for factor in _likely_factors(low > time[sample], high < time[sample]):
            low, high = limits(factor, slice(None))
            same = (low <= time) & (time <= high)
            evidence = self._equals(rows, low, high, same) or self._keeps_to_one_side(time, low, high, factor)
            if evidence:
                apart = np.zeros(len(self.time), bool)
                apart[rows[~same]] = True
                unit = f"divided by {1 / factor:.4g}, " if factor < 1 else f"multiplied by {factor:.4g}, "
                return _Endpoint(evidence if factor == 1 else unit + evidence, apart)
        return None

    def _equals(self, rows: Array, low: Array, high: Array, same: Array) -> str | None:
        if np.count_nonzero(same) < FEWEST_ROWS:
            return None
        time, event = self.time[rows], self.event[rows]
        for group, called in ((event, "rows with the event"), (~event, "censored rows")):
            equal = same & group
            if np.count_nonzero(equal) <= EQUAL_SHARE * np.count_nonzero(group):
                continue
            distinct = min(len(np.unique(each[equal])) for each in (time, low))
            rising = np.sort(time[group])
            shuffled = group.sum() - (
                shuffled_above(rising, low[group]) + _shuffled_below(rising, high[group])
            )
            if distinct >= FEWEST_ROWS and equal.sum() > 2 * shuffled + self.chance * np.sqrt(shuffled):
                return f"it equals the follow-up time in {equal.sum()} of {group.sum()} {called}"
        return None

    def _keeps_to_one_side(self, time: Array, low: Array, high: Array, factor: float) -> str | None:
        # Some unit fits any column, so a change of unit needs twice the evidence.
        strictness = 1 if factor == 1 else 2
        # By chance, none of n expected crossings happens with probability exp(-n).
        needed = strictness * max(self.chance**2 / 2, SHUFFLED_SHARE * len(time))
        sides = [("above", np.count_nonzero(low > time), shuffled_above, low)]
        # A strong predictor can stay above the longest times, but it does not crowd up to them.
        if np.count_nonzero(low < 1.25 * time) > max(needed, 0.1 * len(time)):
            sides.append(("below", np.count_nonzero(high < time), _shuffled_below, high))
        for side, crossed, by_chance, ends in sides:
            if crossed >= STRAY_SHARE * len(time):
                continue
            if crossed < STRAY_SHARE * ((shuffled := by_chance(self.rising, ends)) - needed) / strictness:
                return (
                    f"it is {side} the follow-up time in {crossed or 'none'} of its {len(time)} rows, "
                    f"where a shuffled column would be in {shuffled:.0f}, so it is a time in the follow-up"
                )
        return None


def _likely_factors(above: Array, below: Array) -> list[float]:
    """No change of unit, the one with most equal rows, and the closest that keep to a side of the time."""
    equal = (~above & ~below).mean(axis=1)
    likely = [1.0, *([_FACTORS[equal.argmax()]] if equal.max() > 0.1 else [])]
    likely += list(_FACTORS[above.mean(axis=1) < 0.015][-3:])
    likely += list(_FACTORS[below.mean(axis=1) < 0.015][:1])
    return list(dict.fromkeys(likely))


def shuffled_above(rising: Array, values: Array) -> float:
    """How many values would lie above the time, if they were dealt out at random."""
    return rising.searchsorted(np.sort(values), "left").sum() / len(rising)


def _shuffled_below(rising: Array, values: Array) -> float:
    return (len(rising) - rising.searchsorted(np.sort(values), "right")).sum() / len(rising)


def _rounding(values: Array) -> float:
    """The last decimal place that the values use."""
    some = values[:: max(len(values) // _SAMPLE, 1)]
    steps = 10.0 ** -np.arange(5)
    whole = np.abs(some - np.round(some / steps[:, None]) * steps[:, None]).max(axis=1) < 1e-6
    return float(steps[whole].max(initial=steps[-1]))


def _statuses(features: pd.DataFrame, times: Mapping[str, _Endpoint], event: Array) -> dict[str, str]:
    """For each time, the column of few levels that is named like it, or else that best tells its event."""
    if not times:
        return {}
    coded = {name: pd.factorize(column) for name, column in features.items()}
    few = {name: codes for name, (codes, levels) in coded.items() if 2 <= len(levels) <= STATUS_LEVELS}
    chance = beyond_chance(len(few))
    pairs = []
    for time, endpoint in times.items():
        for status, codes in few.items():
            named = _stem(status) == _stem(time) != ""
            # A copy of the follow-up has no event of its own.
            own_event = endpoint.apart.sum() >= FEWEST_ROWS / 2
            patterns = (endpoint.apart, endpoint.apart | event) if own_event else ()
            match = max((_match(codes, pattern, chance) for pattern in patterns), default=0)
            if named or match:
                pairs.append((named, match, time, status))
    found: dict[str, str] = {}
    for _, _, time, status in sorted(pairs, reverse=True):
        if status not in found and time not in found.values():
            found[status] = time
    return found


def _stem(name: str) -> str:
    """OS_MONTHS and OS_STATUS are both "os"."""
    return _ROLE_WORDS.sub("", str(name).lower())


def _match(codes: Array, happened: Array, chance: float) -> float:
    """The correlation of the best level with `happened`, or 0 if a predictor could do as well."""
    codes, happened = codes[codes >= 0], happened[codes >= 0]
    counts, both = np.bincount(codes), np.bincount(codes, happened)
    matches = phi(both, counts, happened.sum(), len(codes))
    implied = (both >= 0.99 * counts) | (both >= 0.99 * happened.sum())
    telling = (matches * np.sqrt(len(codes)) > chance) & (implied | (matches > STATUS_MATCH))
    return float(matches[telling].max(initial=0))
