"""Two models' scores on the same patients, one less the other, with paired 95% intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robustsurv.assessment.application import Application
from robustsurv.assessment.comparison_data import GAINS, Comparison, Move, SideGroup, SubgroupDifferences
from robustsurv.assessment.measures import (
    AT_HORIZON,
    CURVE_ERRORS,
    SCORES,
    drawn_curves,
    estimate_score,
    least_benefit_error,
    risk_group,
)
from robustsurv.assessment.performance import sample_performance, split_by_label
from robustsurv.assessment.sample import FEWEST_PATIENTS, LEVEL, Sample, Score
from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate
from robustsurv.outcomes import Array

# The same rows, under the first model's risks and the other's.
Pair = tuple[Sample, Sample]


def comparison(applied: Application, first: Sample, other: str, other_risk: Array) -> Comparison:
    """Of the `first` model's risks for the rows of `applied`, and the `other` one's."""
    second, threshold = replace(first, probability=other_risk.clip(0, 1)), applied.request.threshold
    measured = sample_performance(second, threshold)
    subgroups = tuple(
        SubgroupDifferences(
            column,
            label and applied.cohort.spellings.get(column, {}).get(label, label),
            len(rows),
            gains([(first[rows], second[rows])], threshold),
        )
        for column, labels in applied.groups.items()
        for label, rows in split_by_label(labels)
    )
    median, high = np.quantile(np.abs(first.probability - other_risk), [0.5, 0.9]).tolist()
    return Comparison(
        other=other,
        other_performance=measured,
        differences=differences(first, second, measured.threshold),
        median_gap=median,
        gap_90=high,
        sides={} if threshold is None else _sides(first, second, threshold),
        subgroups=subgroups,
    )


def differences(first: Sample, second: Sample, threshold: float | None) -> dict[str, Score]:
    """For each of `SCORES`."""
    smooth = (name for name in SCORES if name not in CURVE_ERRORS)
    found = {name: _mean_difference([(first, second)], name, threshold) for name in smooth}
    try:
        found |= _of_curve_errors(first, second)
    except UndefinedError as error:
        found |= dict.fromkeys(CURVE_ERRORS, Score(note=str(error)))
    return {name: found[name] for name in SCORES}


def gains(pairs: Sequence[Pair], threshold: float | None) -> dict[str, Score]:
    """The mean difference over the `pairs`, for each of `GAINS`. Net benefit needs the user's threshold."""
    names = (name for name in GAINS if threshold is not None or name != "net_benefit")
    return {name: _mean_difference(pairs, name, threshold) for name in names}


def _mean_difference(pairs: Sequence[Pair], name: str, threshold: float | None) -> Score:
    """A row's influence on a difference is the difference of its influences. What both share cancels."""
    sample, value, influence = pairs[0][0], 0.0, np.zeros(len(pairs[0][0].probability))
    try:
        for pair in pairs:
            own, other = (estimate_score(each, name, threshold)[0] for each in pair)
            value += (own.value - other.value) / len(pairs)
            with np.errstate(all="ignore"):  # as in `Sample.score`
                influence += (own.influence() - other.influence()) / len(pairs)
    except UndefinedError as error:
        return Score(note=str(error))
    least_error = 0.0
    if name == "net_benefit" and threshold is not None:
        treated = np.array([[each.probability >= threshold for each in pair] for pair in pairs])
        least_error = least_benefit_error((treated[:, 0] != treated[:, 1]).mean(axis=0), threshold)
    score = sample.score_at_horizon if name in AT_HORIZON else sample.score
    return score(Estimate(value, lambda: influence), "any", least_error)


def _of_curve_errors(first: Sample, second: Sample) -> dict[str, Score]:
    """The two lopsided intervals, joined by Zou and Donner's method (Statistics in Medicine, 2008).

    The result reaches no further than the two curves can lie apart, and holds the draws' own percentiles.
    """
    own, other = drawn_curves([first, second], seed=0)
    values, products = own.sizes - other.sizes, own.rises.std(axis=1) * other.rises.std(axis=1)
    covariance = (own.rises * other.rises).mean(axis=1) - own.rises.mean(axis=1) * other.rises.mean(axis=1)
    correlation = covariance / np.where(products > 0, products, np.inf)
    ours, theirs = np.abs(own.interval - own.sizes), np.abs(other.interval - other.sizes)[::-1]
    fall, rise = np.sqrt((ours**2 + theirs**2 - 2 * correlation * ours * theirs).clip(min=0))
    gaps = np.abs(own.error + own.noise - other.error - other.noise)
    apart = np.quantile([gaps.mean(axis=1), gaps.max(axis=1), gaps.max(axis=1)], LEVEL, axis=1)
    drawn = values + np.quantile(own.rises - other.rises, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)
    ends = np.vstack([np.clip([values - fall, values + rise], -apart, apart), drawn, values])
    table = np.column_stack([values, ends.min(axis=0), ends.max(axis=0)]).clip(-1, 1).round(7)
    return {name: Score(*row) for name, row in zip(CURVE_ERRORS, table.tolist(), strict=True)}


def _sides(first: Sample, second: Sample, threshold: float) -> dict[Move, SideGroup]:
    def group(rows: Array) -> SideGroup:
        if len(np.unique(first.patient[rows])) < FEWEST_PATIENTS:
            return SideGroup(int(rows.sum()), None, None, Score())
        own = risk_group(first[rows])
        return SideGroup(own.rows, own.predicted, float(second.probability[rows].mean()), own.observed)

    now, before = first.probability >= threshold, second.probability >= threshold
    moves: dict[Move, Array] = {
        "up": now & ~before,
        "down": ~now & before,
        "above": now & before,
        "below": ~now & ~before,
    }
    return {move: group(rows) for move, rows in moves.items()}
