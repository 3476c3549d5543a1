"""The observed risk over time in groups of predicted risk, with the numbers at risk.

The curves are read at round times. Their own steps would show when single patients had the event.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from robustsurv.assessment.sample import FEWEST_FOLLOWED, FEWEST_PATIENTS, Sample, interval_ends
from robustsurv.metrics.follow_up import SAME_TIME
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.risk_sets import RiskSets, cumulative_incidence, step
from robustsurv.survival.variance import patient_totals
from robustsurv.wording import significant

MOST_GROUPS = 4
PATIENTS_PER_GROUP = 30
_MOST_TICKS, _TIMES_PER_TICK = 8, 20
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class GroupCurve:
    """The rows whose predicted risk is at least `lowest` and under `below`. An open end is None.

    Attributes:
        at_risk: At each of the times, the rows that were followed at least that long.
        risk: The Kaplan-Meier or Aalen-Johansen risk by each time, for as long as it is known.
        low, high: Its pointwise 95% interval. None at 0 and 1, and where too few patients remain.
    """

    lowest: float | None
    below: float | None
    at_risk: tuple[int, ...]
    risk: tuple[float, ...]
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]


@dataclass(frozen=True)
class ObservedCurves:
    """The `groups` come by rising risk. The `times` hold the horizon, and the `ticks` of a time axis."""

    times: tuple[float, ...]
    ticks: tuple[float, ...]
    groups: tuple[GroupCurve, ...]


def observed_curves(sample: Sample, outcomes: Outcomes, threshold: float | None) -> ObservedCurves | None:
    """Either side of the `threshold` if both have enough patients, and otherwise in groups of similar size.

    Args:
        outcomes: Those of the `sample`, but not cut at the horizon.
    """
    if sample.patients < FEWEST_PATIENTS:
        return None
    times, ticks = _times(outcomes, sample.follow_up.at)
    cuts = _usable(sample, [] if threshold is None else [threshold]) or _usable(sample, _quantiles(sample))
    group, curves = np.digitize(sample.probability, cuts), []
    for number, (lowest, below) in enumerate(pairwise([None, *cuts, None])):
        rows = group == number
        curves.append(GroupCurve(lowest, below, *_curve(sample[rows], outcomes[rows], times)))
    return ObservedCurves(tuple(times.tolist()), tuple(ticks.tolist()), tuple(curves))


def _times(outcomes: Outcomes, at: float) -> tuple[Array, Array]:
    """Up to the horizon, and on to twice that while a tenth of the rows are followed."""
    end = np.quantile(outcomes.time, 0.9).clip(at, 2 * at)
    power = 10.0 ** math.floor(math.log10(end / _MOST_TICKS))
    tick = next(size * power for size in (1, 2, 5, 10) if size * power * _MOST_TICKS >= end)
    steps = np.arange(int(end / tick * _TIMES_PER_TICK + SAME_TIME) + 1) * tick / _TIMES_PER_TICK
    times = np.array([significant(time, 12) for time in steps])
    return np.union1d(times, at), times[::_TIMES_PER_TICK]


def _quantiles(sample: Sample) -> list[float]:
    """Cuts between predictions, so that equal ones stay together, with the digits that a page shows."""
    count = min(sample.patients // PATIENTS_PER_GROUP, MOST_GROUPS)
    levels, sizes = np.unique(sample.probability, return_counts=True)
    if len(levels) == 1:
        return []
    between, shares = (levels[:-1] + levels[1:]) / 2, sizes.cumsum()[:-1] / sizes.sum()
    cuts = [float(between[np.abs(shares - part / count).argmin()]) for part in range(1, count)]
    return [round(cut, 4 if cut < 0.00995 else 3) for cut in cuts]


def _usable(sample: Sample, cuts: list[float]) -> list[float]:
    """Those of the rising `cuts` that leave no group too small."""
    risk, kept = sample.probability, [-math.inf]
    for cut in cuts:
        sides = ((risk >= kept[-1]) & (risk < cut), risk >= cut)
        if all(np.count_nonzero(np.bincount(sample.patient[rows])) >= FEWEST_PATIENTS for rows in sides):
            kept.append(cut)
    return kept[1:]


def _curve(sample: Sample, outcomes: Outcomes, times: Array) -> Iterator[tuple]:
    """The fields of a `GroupCurve` from `at_risk` on."""
    before, after = times * (1 - SAME_TIME), times * (1 + SAME_TIME)
    at_risk = len(outcomes) - np.searchsorted(np.sort(outcomes.time), before)
    # A curve is also known after its last row, unless that was censored.
    if not outcomes.ended[outcomes.time == outcomes.time.max()].all():
        before, after = before[at_risk > 0], after[at_risk > 0]
    risk = step(*cumulative_incidence(outcomes), after, before=0.0).clip(max=1)
    errors = np.sqrt(_variances(sample.patient, outcomes, after) * sample.patients / (sample.patients - 1))
    last = np.zeros(sample.patients)
    # A row that is censored at exactly a time counts as followed to it, as it does at the horizon.
    np.maximum.at(last, sample.patient, outcomes.time * np.where(outcomes.ended, 1 - 3 * SAME_TIME, 1))
    followed = sample.patients - np.searchsorted(np.sort(last), before)
    with np.errstate(all="ignore"):
        ends = interval_ends(risk, np.outer([-1, 1], errors * sample.quantile), "share")
    for values in (at_risk, risk, *np.where(followed < FEWEST_FOLLOWED, np.nan, ends)):
        yield tuple(None if math.isnan(value) else value for value in values.tolist())


def _variances(patient: Array, outcomes: Outcomes, times: Array) -> Array:
    """Of the risk by each time, by the infinitesimal jackknife. With one cause and row each, Greenwood's.

    A row's influence on the risk F(t) is ``a - F(t) * b``. Both are sums over the row's risk sets up to t.
    """
    sets = RiskSets(outcomes.time)
    at_risk, ended = sets.at_risk(), sets.ending(outcomes.ended)
    left = np.maximum(at_risk - ended, 1)
    risk = step(*cumulative_incidence(outcomes), sets.times, before=0.0)
    rise = np.diff(risk, prepend=0)
    # What a row has gathered by staying in each set, and what it has once it has left.
    a, b = -np.cumsum((rise + risk * ended / left) / at_risk), -np.cumsum(ended / left / at_risk)
    own = outcomes.ended / left[sets.last]
    per_event = rise / np.maximum(sets.ending(outcomes.event), 1)
    final_a = a[sets.last] + own * risk[sets.last] + outcomes.event * per_event[sets.last]
    final_b = b[sets.last] + own
    variances = []
    for some in np.array_split(times, min(len(times), 1 + len(times) * len(patient) // _CELLS_AT_ONCE)):
        now, staying = (step(sets.times, values, some, before=0.0) for values in (risk, a - risk * b))
        gone = outcomes.time[:, None] <= some
        influence = np.where(gone, final_a[:, None] - final_b[:, None] * now, staying)
        variances.append(np.square(patient_totals(influence, patient)).sum(0))
    return np.concatenate(variances)
