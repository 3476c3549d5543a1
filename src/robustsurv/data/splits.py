"""A cohort's rows, and splitting its patients into training, validation and test rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.data.columns import as_frame, has_names
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.entries import Imputation
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_weights, check_aligned


@dataclass(frozen=True)
class Cohort:
    """Raw feature columns, with each row's outcome, weight and patient.

    Attributes:
        named: False if the frame was made from an array, whose columns are known by their position alone.
    """

    frame: pd.DataFrame
    outcomes: Outcomes
    weight: Array
    patient: Array
    named: bool = field(default=True, kw_only=True)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Array) -> "Cohort":
        columns = self.frame.iloc[rows], self.outcomes[rows], self.weight[rows], self.patient[rows]
        return Cohort(*columns, named=self.named)

    def of_cause(self, cause: int) -> "Cohort":
        """With one kind of event: this cause. Every other counts as censoring, as its hazard requires."""
        return replace(self, outcomes=Outcomes(self.outcomes.time, self.outcomes.codes == cause))


@dataclass(frozen=True)
class Split:
    """The rows that a model may learn from, and the preprocessor that was fitted on `train` alone."""

    train: Cohort
    validation: Cohort | None
    preprocessor: Preprocessor

    @property
    def follow_up(self) -> float:
        """The longest among the training and validation rows."""
        return max(
            float(rows.outcomes.time.max()) for rows in (self.train, self.validation) if rows is not None
        )

    @cached_property
    def x(self) -> Array:
        """The encoded training rows."""
        return self.preprocessor.transform(self.train.frame)

    def with_encoded(self, x: Array) -> "Split":
        """The same with other values as its `x`."""
        other = replace(self)
        vars(other)["x"] = x
        return other

    def with_imputation(self, impute: Imputation) -> "Split":
        """The same rows with a preprocessor that imputes in this way."""
        if impute == self.preprocessor.impute:
            return self
        unfitted = Preprocessor(**self.preprocessor.get_params() | {"impute": impute})
        return replace(self, preprocessor=unfitted.fit(self.train.frame, named=self.train.named))


def make_cohort(
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    cause: int | None = None,
) -> Cohort:
    """The checked arguments of `fit`, without the rows of weight 0. `cause` is as for `as_outcomes`."""
    check_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
    frame, outcomes = as_frame(X), as_outcomes(y, cause)
    patient = np.arange(len(frame)) if groups is None else np.asarray(groups)
    for name, rows in (("y", len(outcomes)), ("groups", len(patient))):
        if rows != len(frame):
            raise InputError(f"X has {len(frame)} rows, but {name} has {rows}.")
    if pd.isna(patient).any():
        raise InputError(f"groups is missing in {pd.isna(patient).sum()} rows. Give each row its patient.")
    weight = as_weights(sample_weight, len(frame))
    return Cohort(frame, outcomes, weight, patient, named=has_names(X))[weight > 0]


def assign_parts(cohort: Cohort, shares: Sequence[float], seed: int) -> Array:
    """The part (0, 1, ...) of each row. A patient's rows stay together.

    Patients are stratified by their number of events of each kind, so every part has about the same rates.
    """
    patient, strata = _patients(cohort)
    part, outcomes = _stratified(strata, shares, seed)[patient], cohort.outcomes
    named = "/".join(f"{100 * share:.3g}" for share in shares)
    if (np.bincount(part, outcomes.event, minlength=len(shares)) == 0).any():
        raise InputError(
            f"{len(strata)} patients with {outcomes.event.sum():g} events are too few to split {named} "
            "with an event in every part."
        )
    if outcomes.competes.any() and not outcomes.competes[part == 0].any():
        raise InputError(
            f"A split of {named} leaves no competing event to train on, of {outcomes.competes.sum()} in all. "
            "So few change an incidence little, and can be censored."
        )
    return part


def assign_folds(cohort: Cohort, folds: int, seed: int = 0, stratum: Array | None = None) -> Array:
    """The fold (0, 1, ...) of each row. Patients are shuffled and dealt in turn, the most events first.

    With a `stratum` for each row, they are dealt one stratum after another, so that none lies in one fold.
    """
    patient, events = _patients(cohort)
    shuffled = np.random.default_rng(seed).permutation(len(events))
    dealt = shuffled[np.argsort(-events[shuffled], kind="stable")]
    if stratum is not None:
        dealt = dealt[stratum[np.unique(patient, return_index=True)[1]][dealt].argsort(kind="stable")]
    return (dealt.argsort() % folds)[patient]


def hold_out(cohort: Cohort, share: float, seed: int) -> Array:
    """Whether each row is held out to stop early on: `assign_parts`, but for any number of events.

    A part that is left without events gets one patient who has some. The only such patient is trained on.
    """
    patient, events = _patients(cohort)
    if len(events) < 2:
        raise InputError(
            "All rows belong to one patient or group, so none can be held out to stop early on. "
            "Give smaller groups, or other rows as validation=(X, y)."
        )
    held = _stratified(events, (1 - share, share), seed) == 1
    shuffled = np.random.default_rng(seed).permutation(len(events))
    cases = shuffled[events[shuffled] >= 1]
    if not held[cases].any():
        held[cases[-1:]] = True
    if held[cases].all():
        held[cases[:1]] = False
    if not held.any():
        held[shuffled[events[shuffled] < 1][0]] = True
    return held[patient]


def _patients(cohort: Cohort) -> tuple[Array, Array]:
    """Each row's patient, numbered from 0, and each patient's number of events.

    A competing event adds a half, which sets its patient apart from those with an event and those without.
    """
    patient, outcomes = pd.factorize(cohort.patient)[0], cohort.outcomes
    return patient, np.bincount(patient, outcomes.event) + (np.bincount(patient, outcomes.competes) > 0) / 2


def _stratified(events: Array, shares: Sequence[float], seed: int) -> Array:
    """The part of each patient."""
    generator = np.random.default_rng(seed)
    shuffled = generator.permutation(len(events))
    # Each stratum is spread evenly over (0, 1); cutting their merged order then stratifies every part.
    position = np.empty(len(events))
    for count in np.unique(events):
        members = shuffled[events[shuffled] == count]
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    cuts = np.round(np.cumsum(shares)[:-1] * len(events))
    return np.searchsorted(cuts, position.argsort(kind="stable").argsort(), side="right")


def benchmark_cohort(
    table: pd.DataFrame,
    features: pd.DataFrame | None = None,
    *,
    events: Collection[int] = (1,),
    competing: Collection[int] = (),
    drop: Collection[str] = (),
    time_offset: float = 0,
    time_divisor: float = 1,
    place: str = "drop",
) -> Cohort:
    """Every row with weight 1, and the patients numbered from 0 in the order in which they appear.

    Args:
        table: Has the columns `pid`, `time` and `event`.
        features: One row for each row of `table`. By default its other columns.
        events: The codes of `event` that count as the event.
        competing: Those that compete with it. Any other is censoring.
        drop: The features to leave out.
        time_offset, time_divisor: A row's time is ``(time + time_offset) / time_divisor``.
        place: Where the user wrote `drop`. It opens the error for a column that is not there.
    """
    if features is None:
        features = table.drop(columns=["pid", "time", "event"])
    for name in drop:
        if name not in features:
            raise InputError(f"{place}: {unknown('column', name, features)}")
    time = (table["time"] + time_offset) / time_divisor
    outcomes = as_outcomes(pd.DataFrame({"time": time, "event": table["event"].isin(events)}))
    if competing:
        outcomes = Outcomes.of_flags(outcomes.time, outcomes.event, table["event"].isin(competing).to_numpy())
    patient = pd.factorize(table["pid"])[0]
    return Cohort(features.drop(columns=list(drop)), outcomes, np.ones(len(table)), patient)
