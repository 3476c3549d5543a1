"""How well predicted risks by one horizon fit a cohort, and each of its subgroups."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.assessment.measures import (
    SCORES,
    Calibration,
    Decisions,
    Histogram,
    RiskGroup,
    axis_end,
    calibration,
    decisions,
    histogram,
    lead_over_treating_all,
    observed_risk,
    point_value,
    risk_groups,
    scores,
)
from robustsurv.assessment.observed_curves import ObservedCurves, observed_curves
from robustsurv.assessment.sample import FEWEST_PATIENTS, Sample, Score
from robustsurv.errors import InputError, unknown
from robustsurv.metrics.follow_up import read_predictions
from robustsurv.outcomes import Array, Outcomes, as_scored, as_threshold, check_aligned
from robustsurv.wording import counted


@dataclass(frozen=True)
class Counts:
    """By the horizon, each row has had the event or a competing one, is still followed, or was censored."""

    rows: int
    patients: int
    events: int
    followed: int
    censored: int
    competing: int = 0


@dataclass(frozen=True)
class Measures:
    """Everything that is measured on one set of rows. `predicted_risk` is the mean prediction."""

    scores: Mapping[str, Score]
    counts: Counts
    observed_risk: Score
    predicted_risk: float | None
    calibration: Calibration
    risk_groups: tuple[RiskGroup, ...]
    histogram: Histogram
    decision_curve: Decisions

    def as_json(self) -> dict[str, Any]:
        """Plain dictionaries, lists, text, finite numbers and None, under the names of the fields."""
        return {name: plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Subgroup(Measures):
    """The rows whose `column` holds `label`. The label is None for those where it is missing."""

    column: str
    label: str | None


@dataclass(frozen=True, repr=False)
class Performance(Measures):
    """The whole cohort's measures, and its subgroups'. It prints as a table of the cohort's scores.

    Attributes:
        threshold: Where every net benefit was taken. If not `threshold_given`, it is the cohort's observed
            risk, or None where that is 0, 1 or unknown.
        lead_over_treating_all: The model's net benefit there less that policy's, with a paired interval.
        subgroups: The same measures for each subgroup, with its ``column`` and ``label``.
        scores: A `Score` for each name.
        counts: The ``rows``, ``patients`` and ``events``, and how many were ``followed`` to the horizon,
            ``censored`` or had a ``competing`` event.
        observed_risk: The observed probability of the event by the horizon, as a `Score`.
        predicted_risk: The mean prediction.
        observed_curves: The observed risk over time in groups of predicted risk, with the numbers at risk.
            None with fewer than 10 patients, and in the records of earlier versions.
    """

    at: float
    threshold: float | None
    threshold_given: bool
    lead_over_treating_all: Score
    subgroups: tuple[Subgroup, ...]
    observed_curves: ObservedCurves | None = None

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self._table().to_string(float_format='{:.3f}'.format, na_rep='')}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>\n{self._table().to_html(float_format='{:.3f}'.format, na_rep='')}"

    def _heading(self) -> str:
        who = f"{counted(self.counts.patients, 'patient')} with {counted(self.counts.events, 'event')}"
        parts = f", and {counted(len(self.subgroups), 'subgroup')}" * bool(self.subgroups)
        return f"Scores by time {self.at:g} with 95% intervals, of {who}{parts}"

    def _table(self) -> pd.DataFrame:
        rows = {name: (score.value, score.low, score.high) for name, score in self.scores.items()}
        return pd.DataFrame(list(rows.values()), list(rows), ["value", "low", "high"], dtype=float)


def performance(
    outcomes: Any,
    probability: ArrayLike,
    at: float,
    *,
    threshold: float | None = None,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    groups: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    cause: int | None = None,
) -> Performance:
    """Discrimination, calibration and net benefit with follow-up cut at `at`, with 95% intervals.

    A score that these rows cannot give is None, and its ``note`` says why:

    - Anything but the counts needs 10 patients.
    - Observed over expected needs 1 patient with the event, the calibration curve and its errors 10, and the
      other scores 5.
    - Every score but Harrell's concordance needs a row that is followed to `at`, or no censoring.
    - The intervals of the observed risk, the AUC, both Brier scores and net benefit need 5 patients who reach
      `at` without the event.
    - The slope, the calibration curve and its errors need predictions that differ and are not all exactly 0
      or 1, and a fit that converges. Their notes count the predictions of exactly 0 or 1.

    The intervals come from each row's influence on a score, summed within each patient (the infinitesimal
    jackknife). They allow for the estimated censoring weights, and take the model and the threshold as fixed.
    For the observed risk that is Greenwood's variance, or Aalen and Johansen's where causes compete. Observed
    over expected rests on the same. The intervals of ICI, E50 and E90 come from 1,000 curves drawn about the
    fitted one, and can reach 0.

    Observed over expected also allows for the mean prediction coming from the same patients. Where next to
    nobody is seen to escape the event, its interval leaves room for three more such patients.

    Args:
        outcomes: A dataframe with `time` and `event`, or a scikit-survival structured array.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon, which some row's follow-up must reach.
        threshold: The risk from which one would treat. By default, the observed risk by `at`.
        patient: Each row's patient, if some have several rows. Intervals are over patients.
        fold: Each row's fold, if the predictions are cross-validated. The concordances, the AUC and the slope
            then compare rows within a fold only. Pooled, they are too low, even for a constant model. A model
            that was fitted without a fold of many events predicts too few for it. The other scores and the
            calibration curve pool the rows.
        groups: For each column that makes subgroups, each row's label. Rows without a label form a subgroup
            of their own.
        seed: For the intervals of ICI, E50 and E90. Nothing else is random.
        cause: The code of the event, if `outcomes` holds several. `probability` is then its incidence.

    Returns:
        A `Performance`. Its ``scores`` maps each name to a `Score` with ``value``, ``low``, ``high`` and
        ``note``, and each of its ``subgroups`` has the same.

    Example:
        >>> from robustsurv.assessment.performance import performance
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(400)
        >>> probability = 1 - cohort.survival([1])[:, 0]
        >>> result = performance(cohort.y, probability, at=1, groups={"arm": cohort.X["arm"]})
        >>> list(result.scores)
        ['concordance', 'uno', 'auc', 'brier', 'scaled_brier', 'observed_expected',
         'calibration_slope', 'ici', 'e50', 'e90', 'net_benefit']
        >>> [subgroup.label for subgroup in result.subgroups]
        ['a', 'b']
    """
    columns = {} if groups is None else dict(groups)
    named = {f'groups["{column}"]': labels for column, labels in columns.items()}
    check_aligned(outcomes=outcomes, probability=probability, patient=patient, fold=fold, **named)
    whole = as_scored(outcomes, cause)
    return sample_performance(
        read_sample(whole, probability, at, patient, fold), threshold, columns, whole, seed
    )


def sample_performance(
    sample: Sample,
    threshold: float | None,
    groups: Mapping[str, Any] | None = None,
    whole: Outcomes | None = None,
    seed: int = 0,
) -> Performance:
    """`performance` of rows that were read. The observed curves need their `whole` follow-up."""
    chosen = _threshold(sample, threshold)
    end, given = axis_end(sample.probability, chosen), None if threshold is None else chosen

    def measure(part: Sample) -> dict[str, Any]:
        rows, events = len(part.probability), int(part.follow_up.event.sum())
        followed, competing = (
            int(part.follow_up.event_free.sum()),
            int(part.follow_up.outcomes.competes.sum()),
        )
        return {
            "scores": scores(part, chosen, seed),
            "counts": Counts(
                rows, part.patients, events, followed, rows - events - followed - competing, competing
            ),
            "observed_risk": observed_risk(part),
            "predicted_risk": float(part.probability.mean()) if part.patients >= FEWEST_PATIENTS else None,
            "calibration": calibration(part),
            "risk_groups": risk_groups(part),
            "histogram": histogram(part, end),
            "decision_curve": decisions(part, end, chosen),
        }

    subgroups = tuple(
        Subgroup(**measure(sample[rows]), column=str(column), label=label)
        for column, labels in (groups or {}).items()
        for label, rows in split_by_label(_by_row(labels, len(sample.probability), f'groups["{column}"]'))
    )
    return Performance(
        **measure(sample),
        at=sample.follow_up.at,
        threshold=chosen,
        threshold_given=threshold is not None,
        lead_over_treating_all=lead_over_treating_all(sample, chosen),
        subgroups=subgroups,
        observed_curves=None if whole is None else observed_curves(sample, whole, given),
    )


def point_values(
    outcomes: Any,
    probability: ArrayLike,
    at: float,
    names: Iterable[str] = SCORES,
    *,
    threshold: float | None = None,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    cause: int | None = None,
) -> dict[str, float | None]:
    """The values that `performance` gives for the named scores, without intervals or curves.

    Args:
        outcomes, probability, at: As for `performance`.
        names: The scores that are wanted. By default all.
        threshold, patient, fold, cause: As for `performance`.

    Returns:
        Each score's value by name, or None where the rows cannot give it.

    Example:
        >>> from robustsurv.assessment.performance import point_values
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(2000)
        >>> probability = 1 - cohort.survival([1])[:, 0]  # the true probabilities
        >>> values = point_values(cohort.y, probability, 1, ["observed_expected"])
        >>> round(values["observed_expected"], 1)
        1.0
    """
    wanted = [names] if isinstance(names, str) else list(names)
    for name in wanted:
        if name not in SCORES:
            raise InputError(f"names: {unknown('score', name, SCORES)}")
    check_aligned(outcomes=outcomes, probability=probability, patient=patient, fold=fold)
    sample = read_sample(as_scored(outcomes, cause), probability, at, patient, fold)
    chosen = _threshold(sample, threshold) if "net_benefit" in wanted else None
    return {name: point_value(sample, name, chosen) for name in wanted}


def read_sample(
    outcomes: Outcomes, probability: ArrayLike, at: float, patient: ArrayLike | None, fold: ArrayLike | None
) -> Sample:
    follow_up, predicted = read_predictions(outcomes, probability, at)
    if follow_up.last < follow_up.at:
        raise InputError(
            f"The horizon, {follow_up.at:g}, lies past the last follow-up, {follow_up.last:.10g}. "
            "Choose an earlier one, in the unit of the cohort's times."
        )
    rows = len(predicted)
    patients = np.arange(rows) if patient is None else _codes(patient, rows, "patient")
    return Sample(follow_up, predicted, patients, None if fold is None else _codes(fold, rows, "fold"))


def _codes(labels: ArrayLike, rows: int, name: str) -> Array:
    codes = _by_row(labels, rows, name).factorize()[0]
    if (codes < 0).any():
        raise InputError(
            f"{name} is missing in {(codes < 0).sum()} of {len(codes)} rows (first at position "
            f"{codes.argmin()}). Give every row its {name}'s id."
        )
    return codes


def _threshold(sample: Sample, given: float | None) -> float | None:
    if given is not None:
        return as_threshold(given)
    risk = sample.follow_up.risk().value
    return risk if 0 < risk < 1 else None


def _by_row(values: Any, rows: int, name: str) -> pd.Series:
    if np.shape(values) != (rows,):
        raise InputError(f"{name} has the shape {np.shape(values)}, but there are {rows} rows.")
    return pd.Series(values)


def split_by_label(labels: pd.Series) -> Iterator[tuple[str | None, Array]]:
    """Each label with its rows, in the labels' own order, and last the rows without one."""
    codes, levels = labels.factorize(sort=True)
    # A missing value turns a column of whole numbers into floats.
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in levels]
    merged, names = pd.Series(texts, dtype=object).factorize()
    codes = np.append(merged, len(names))[codes]
    parts = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return zip([*names, None], parts, strict=False)


def plain(value: Any) -> Any:
    if hasattr(value, "as_json"):
        return value.as_json()
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple) else value
