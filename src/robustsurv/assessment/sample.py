"""The rows that are scored together, and 95% intervals over their patients."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit, stdtrit

from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate, FollowUp
from robustsurv.metrics.recalibration import SmoothCurve
from robustsurv.outcomes import Array
from robustsurv.survival.variance import patient_covariance

LEVEL = 0.95
# With fewer, a figure says more about single patients than about the model.
FEWEST_PATIENTS = 10
# Patients with the event. With fewer, a normal interval is far too narrow.
FEWEST_EVENTS = 5
FEWEST_EVENTS_FOR_CURVE = 10
# Patients who reach the horizon without the event. Fewer do not show how such patients vary.
FEWEST_FOLLOWED = 5
SETTLED = 0.9

# The values that a score can take. Its interval is symmetric on a scale that has no ends.
Range = Literal["any", "share", "positive", "up to 1"]


@dataclass(frozen=True)
class Score:
    """A value and its 95% interval. `note` says why any of them is None, or how the rows were read."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    note: str | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "note" or value is not None}


@dataclass(frozen=True)
class Sample:
    """A cohort or a subgroup. `patient` numbers its patients from 0, without gaps.

    Attributes:
        fold: Of each row, if the folds were predicted by different fits.
    """

    follow_up: FollowUp
    probability: Array
    patient: Array
    fold: Array | None = None

    def __getitem__(self, rows: Array) -> "Sample":
        patient = np.unique(self.patient[rows], return_inverse=True)[1]
        fold = None if self.fold is None else self.fold[rows]
        return Sample(self.follow_up[rows], self.probability[rows], patient, fold)

    @cached_property
    def estimates(self) -> dict[tuple[str, float | None], tuple[Estimate, Range]]:
        """Those that were worked out, by the score's name and the threshold."""
        return {}

    @cached_property
    def patients(self) -> int:
        return int(self.patient.max()) + 1

    @cached_property
    def events_by_patient(self) -> Array:
        return np.bincount(self.patient, self.follow_up.event)

    @cached_property
    def curve(self) -> SmoothCurve:
        self.require(FEWEST_EVENTS_FOR_CURVE)
        return SmoothCurve(self.follow_up, self.probability, self.fold)

    @property
    def quantile(self) -> float:
        """How many standard errors an interval reaches to each side, by Student's t."""
        return float(stdtrit(self.patients - 1, (1 + LEVEL) / 2))

    def require(self, events: int = 0) -> None:
        """Raise `UndefinedError` if there are too few patients, or too few of them have the event."""
        if self.patients < FEWEST_PATIENTS:
            raise UndefinedError(f"Too few patients: {self.patients}, where {FEWEST_PATIENTS} are needed.")
        if events:
            self.follow_up.require_events()
        found = np.count_nonzero(self.events_by_patient)
        if found < events:
            raise UndefinedError(
                f"Too few patients have the event by the horizon: {found}, where {events} are needed."
            )

    def covariance(self, influence: Array) -> Array:
        """Of estimates whose `influence` has the shape (estimates, rows)."""
        return patient_covariance(influence.T, self.patient) * self.patients / (self.patients - 1)

    def score_at_horizon(self, estimate: Estimate, values: Range, least_error: float = 0) -> Score:
        """As `score`, for an estimate that rests on those who reach the horizon without the event."""
        follow_up = self.follow_up
        found = len(np.unique(self.patient[follow_up.event_free]))
        # Where nearly all have one cause or another by then, those with a competing event stand in.
        others = len(np.unique(self.patient[follow_up.outcomes.competes]))
        settled = others >= FEWEST_FOLLOWED and follow_up.mean(follow_up.outcomes.ended).value >= SETTLED
        if found >= FEWEST_FOLLOWED or settled:
            return self.score(estimate, values, least_error)
        note = (
            f"Too few patients reach the horizon without the event for an interval: {found}, where "
            f"{FEWEST_FOLLOWED} are needed."
        )
        return Score(estimate.value, note=note)

    def score(self, estimate: Estimate, values: Range, least_error: float = 0) -> Score:
        """The estimate with its interval, from a standard error of at least `least_error`."""
        value = estimate.value
        # Predictions next to 0 can take a ratio, or its interval, past the largest float.
        with np.errstate(all="ignore"):
            error = np.maximum(np.sqrt(self.covariance(estimate.influence()[None]).item()), least_error)
            ends = interval_ends(value, np.array([-1, 1]) * self.quantile * error, values)
        if not np.isfinite(ends).all():
            return Score(value, note="The value is at the end of its range, where it has no interval.")
        return Score(value, min(value, float(ends[0])), max(value, float(ends[1])))


def interval_ends(value: float | Array, reach: Array, values: Range) -> Array:
    """By the delta method. They are not finite for a value at an end of its range."""
    if values == "any":
        return value + reach
    if values == "positive":
        return value * np.exp(reach / value)
    if values == "up to 1":
        return 1 - (1 - value) * np.exp(-reach / (1 - value))
    return np.where((value > 0) & (value < 1), expit(logit(value) + reach / (value * (1 - value))), np.nan)
