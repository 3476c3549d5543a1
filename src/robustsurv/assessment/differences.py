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
    error_sizes,
    estimate_score,
    least_benefit_error,
    risk_group,
)
from robustsurv.assessment.performance import read_sample, split_by_label
from robustsurv.assessment.sample import FEWEST_PATIENTS, LEVEL, Sample, Score
from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate
from robustsurv.metrics.recalibration import summarise_errors
from robustsurv.outcomes import Array

# The same rows, under the first model's risks and the other's.
Pair = tuple[Sample, Sample]


def comparison(
    applied: Application, risk: Array, other: str, other_risk: Array, fold: Array | None = None
) -> Comparison:
    """Of two sets of risks for the rows of `applied`, as they were recorded."""
    measured = applied.performance(other_risk, fold, by_group=False)
    first = read_sample(applied.y, risk, applied.at, applied.patient, fold)
    second, threshold = replace(first, probability=other_risk.clip(0, 1)), applied.request.threshold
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
    median, high = np.quantile(np.abs(risk - other_risk), [0.5, 0.9]).tolist()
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
    """The basic bootstrap's interval, from pairs of curves that are drawn about the fitted ones.

    Noise adds most to an error that is truly 0, and a fitted curve hides that. So the interval also holds
    the one that results if each curve's error is less by as much as noise can explain.
    """
    values, rises = error_sizes(first) - error_sizes(second), []
    for error, noise in drawn_curves([first, second], seed=0):
        size, most_noise = np.abs(error).mean(), np.quantile(np.abs(noise).mean(axis=1), LEVEL)
        truths = np.array([error, error * (1 - most_noise / size if size > most_noise else 0)])[:, None]
        rises.append(summarise_errors(truths + noise) - summarise_errors(truths))
    least, most = np.quantile(rises[0] - rises[1], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=2)
    ends = values - most.max(axis=1).clip(min=0), values - least.min(axis=1).clip(max=0)
    table = np.column_stack([values, *ends]).clip(-1, 1).round(7)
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
