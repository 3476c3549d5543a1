"""Splitting patients into training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.data.columns import as_frame
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_weights


@dataclass(frozen=True)
class Cohort:
    """Raw feature columns, with each row's outcome, weight and patient."""

    frame: pd.DataFrame
    outcomes: Outcomes
    weight: Array
    patient: Array

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Array) -> "Cohort":
        return Cohort(self.frame.iloc[rows], self.outcomes[rows], self.weight[rows], self.patient[rows])


@dataclass(frozen=True)
class Split:
    """The rows that a model may learn from, and the preprocessor that was fitted on `train` alone."""

    train: Cohort
    validation: Cohort | None
    preprocessor: Preprocessor

    @cached_property
    def x(self) -> Array:
        """The encoded training rows."""
        return self.preprocessor.transform(self.train.frame)


def make_cohort(
    X: Any, y: Any, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
) -> Cohort:
    """The checked arguments of `fit`, without the rows of weight 0."""
    frame, outcomes = as_frame(X), as_outcomes(y)
    patient = np.arange(len(frame)) if groups is None else np.asarray(groups)
    for name, rows in (("y", len(outcomes)), ("groups", len(patient))):
        if rows != len(frame):
            raise InputError(f"X has {len(frame)} rows, but {name} has {rows}.")
    if pd.isna(patient).any():
        raise InputError(f"groups is missing in {pd.isna(patient).sum()} rows. Give each row its patient.")
    weight = as_weights(sample_weight, len(frame))
    return Cohort(frame, outcomes, weight, patient)[weight > 0]


def assign_parts(cohort: Cohort, shares: Sequence[float], seed: int) -> Array:
    """The part (0, 1, ...) of each row. A patient's rows stay together.

    Patients are stratified by their number of events, so every part has about the same event rate.
    """
    patient = pd.factorize(cohort.patient)[0]
    events = np.bincount(patient, cohort.outcomes.event)
    generator = np.random.default_rng(seed)
    shuffled = generator.permutation(len(events))
    # Each stratum is spread evenly over (0, 1); cutting their merged order then stratifies every part.
    position = np.empty(len(events))
    for count in np.unique(events):
        members = shuffled[events[shuffled] == count]
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    cuts = np.round(np.cumsum(shares)[:-1] * len(events))
    part = np.searchsorted(cuts, position.argsort(kind="stable").argsort(), side="right")
    with_events = np.bincount(part, events, minlength=len(shares))
    if (with_events == 0).any():
        raise InputError(
            f"{len(events)} patients with {events.sum():g} events are too few to split "
            f"{'/'.join(f'{100 * share:g}' for share in shares)} with an event in every part."
        )
    return part[patient]
