"""The measures of a treatment's effect. Each is read from a block of resamples, and checks its own target.

The weighted Kaplan-Meier curves and the two-arm Cox fit are worked out for a whole block at once, which is
why they do not go through `robustsurv.survival`.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from robustsurv.analysis.arms import ARMS, Arms, damping, effective_size
from robustsurv.errors import InputError, UndefinedError
from robustsurv.outcomes import Array, Outcomes

# The error after a Newton step is about the square of the step.
_NEWTON_STEPS, _LAST_STEP = 200, 1e-5
# A product that is exactly a half on paper can come out a rounding error above it.
_ROUNDING = 1e-12


class ArmTotals:
    """Sums any weights of the rows by arm and by event time. `times` are both arms' event times."""

    def __init__(self, outcomes: Outcomes, treated: Array) -> None:
        self.treated = treated
        self.times = np.unique(outcomes.time[outcomes.event])
        last = np.searchsorted(self.times, outcomes.time, side="right") - 1

        def adding(rows: Array) -> csr_array:
            cells = (treated * len(self.times) + last)[rows], np.flatnonzero(rows)
            return csr_array((np.ones(rows.sum()), cells), shape=(2 * len(self.times), len(rows)))

        self._events, self._leaving = adding(outcomes.event), adding(last >= 0)

    def events(self, weight: Array) -> Array:
        """Maps (resamples, rows) to (arms, times, resamples)."""
        return (self._events @ weight.T).reshape(2, len(self.times), -1)

    def at_risk(self, weight: Array) -> Array:
        leaving = (self._leaving @ weight.T).reshape(2, len(self.times), -1)
        return leaving[:, ::-1].cumsum(axis=1)[:, ::-1]


@dataclass(frozen=True)
class Resamples:
    """`counts` says how often each row was drawn, and `weight` includes that. Shape (resamples, rows)."""

    totals: ArmTotals
    counts: Array
    weight: Array

    @cached_property
    def events(self) -> Array:
        return self.totals.events(self.weight)

    @cached_property
    def at_risk(self) -> Array:
        return self.totals.at_risk(self.weight)

    @cached_property
    def survival(self) -> Array:
        """From each event time on, shape (arms, times, resamples). NaN for an arm that was not drawn."""
        hazard = np.divide(self.events, self.at_risk, out=np.zeros_like(self.events), where=self.events > 0)
        survival = np.cumprod(1 - hazard, axis=1)
        drawn = np.stack([~self.totals.treated, self.totals.treated]) @ self.weight.T > 0
        return survival if drawn.all() else np.where(drawn[:, None], survival, np.nan)

    def log_hazard_ratio(self) -> Array:
        """Cox's estimate with Efron's ties, shape (resamples,). Infinite or NaN where it has no maximum.

        A row drawn twice is two tied events. Tied events share their mean weight, as in R's coxph.
        """
        # Each direction is bounded only by an event in one arm while the other is still at risk.
        above, below = (arm.any(axis=0) for arm in (self.events > 0) & (self.at_risk[::-1] > 0))
        tied = self.totals.events(self.counts).sum(axis=0).T.ravel().astype(int)
        cell = np.repeat(np.arange(len(tied)), tied)
        resample, size = cell // len(self.totals.times), tied[cell]
        share = (np.arange(len(cell)) - (tied.cumsum() - tied)[cell]) / size
        events, at_risk = (a.mT.reshape(2, -1).repeat(tied, axis=1) for a in (self.events, self.at_risk))
        control, treated = at_risk - share * events
        weight = events.sum(axis=0) / size
        observed, finite = self.events[1].sum(axis=0), above & below
        estimate = np.zeros(len(finite))
        for _ in range(_NEWTON_STEPS):
            hazard = treated * np.exp(estimate)[resample]
            chance = hazard / (hazard + control)
            expected = np.bincount(resample, weight * chance, len(finite))
            curvature = np.bincount(resample, weight * chance * (1 - chance), len(finite))
            step = np.divide(observed - expected, curvature, out=np.zeros(len(finite)), where=finite)
            estimate += step * damping(np.abs(step))
            if np.abs(step).max() < _LAST_STEP:
                break
        estimate[np.abs(step) >= _LAST_STEP] = np.nan
        return np.select([finite, above, below], [estimate, -np.inf, np.inf], np.nan)


def resampled(arms: Arms, n_resamples: int, random_state: Any) -> tuple[Resamples, Iterator[Resamples]]:
    """The cohort itself as a block of one, and the blocks that are drawn from it."""
    totals = ArmTotals(arms.outcomes, arms.treated)
    cohort = Resamples(totals, np.ones((1, len(arms.weight))), arms.weight[None])
    return cohort, (Resamples(totals, *drawn) for drawn in arms.resamples(n_resamples, random_state))


@dataclass(frozen=True)
class EffectMeasure(ABC):
    """`label` is formatted with the target. `null` means no effect, and no effect is below `least`."""

    horizon: float | None
    risk: float

    label: ClassVar[str]
    null: ClassVar[float] = 0.0
    least: ClassVar[float] = -math.inf

    @abstractmethod
    def check(self, arms: Arms, cohort: Resamples) -> None:
        """Raise if the measure has no value on the cohort itself."""

    @abstractmethod
    def by_arm(self, block: Resamples) -> Array:
        """Control and treated, shape (2, resamples)."""

    def effect(self, block: Resamples) -> Array:
        control, treated = self.by_arm(block)
        with np.errstate(invalid="ignore"):  # neither arm reaches a risk: infinity minus infinity
            return treated - control

    def spread(self, block: Resamples, arms: Arms, level: float) -> Array:
        """Each resample's effect, and the least and the greatest that it allows. Shape (3, resamples)."""
        return np.tile(self.effect(block), (3, 1))


class HazardRatio(EffectMeasure):
    label = "Hazard ratio over all follow-up"
    null = 1.0
    least = 0.0

    def check(self, arms: Arms, cohort: Resamples) -> None:
        if not np.isfinite(cohort.log_hazard_ratio()).all():
            raise UndefinedError(
                "The hazard ratio has no finite estimate: one arm's events all come after the other arm's "
                "follow-up has ended. Compare the arms at a horizon instead."
            )

    def by_arm(self, block: Resamples) -> Array:
        return np.full((2, len(block.counts)), np.nan)

    def effect(self, block: Resamples) -> Array:
        return np.exp(block.log_hazard_ratio())


class AtHorizon(EffectMeasure):
    def check(self, arms: Arms, cohort: Resamples) -> None:
        horizon, last = self.horizon, min(arms.last_time(0), arms.last_time(1))
        if not (isinstance(horizon, Real) and math.isfinite(horizon) and horizon > 0):
            raise InputError(f"horizon must be a time above 0 and up to {last:g}, not {horizon!r}.")
        for code, name in enumerate(ARMS):
            if arms.last_time(code) == last < horizon:
                raise UndefinedError(
                    f"horizon {horizon:g} is beyond the {name} arm's follow-up. Choose one up to {last:g}."
                )
        for code, name in enumerate(ARMS):
            if not cohort.events[code, cohort.totals.times <= horizon].any():
                warnings.warn(
                    f"The {name} arm has no event up to the horizon {horizon:g}, so no resample shows its "
                    "uncertainty. The interval takes an exact binomial bound for that arm, and is wide.",
                    RuntimeWarning,
                    stacklevel=4,
                )

    def steps(self, block: Resamples) -> tuple[Array, Array]:
        """The lengths of the curves' steps up to the horizon, and their heights."""
        times = block.totals.times[block.totals.times <= self.horizon]
        start = 1 + 0 * block.survival[:, :1]  # NaN for an arm that was not drawn
        heights = np.concatenate([start, block.survival[:, : len(times)]], axis=1)
        return np.diff([0, *times, self.horizon]), heights

    def spread(self, block: Resamples, arms: Arms, level: float) -> Array:
        """A curve is unknown past a resample's follow-up, and an arm without events varies in none.

        `by_arm` reads the highest that each curve could be, and this reads the lowest too.
        """
        assert self.horizon is not None
        time, event = arms.outcomes.time, arms.outcomes.event
        given, lowest = self.by_arm(block), []
        lengths, heights = self.steps(block)
        for code, own in enumerate((~arms.treated, arms.treated)):
            if event[own & (time <= self.horizon)].any():
                ends = (time[own] * (block.counts[:, own] > 0)).max(axis=1)
                lowest.append(self.read_until(ends, lengths, heights[code]))
            else:  # Clopper and Pearson's bound for no event among those who were followed throughout
                followed = effective_size(arms.weight[own & (time >= self.horizon)])
                level_curve = np.full((1, len(block.counts)), ((1 - level) / 2) ** (1 / followed))
                lowest.append(self.read_until(np.inf, np.array([self.horizon]), level_curve))
        one, other = lowest[1] - given[0], given[1] - lowest[0]
        return np.stack([given[1] - given[0], np.minimum(one, other), np.maximum(one, other)])

    @abstractmethod
    def read_until(self, ends: Array | float, lengths: Array, heights: Array) -> Array:
        """The measure of curves of the shape (steps, resamples), if each falls to 0 after its end."""


class RestrictedMean(AtHorizon):
    label = "Difference in restricted mean survival time up to {horizon:g}"

    def by_arm(self, block: Resamples) -> Array:
        lengths, heights = self.steps(block)
        return lengths @ heights

    def read_until(self, ends: Array | float, lengths: Array, heights: Array) -> Array:
        starts = lengths.cumsum() - lengths
        return (np.clip(ends - starts[:, None], 0, lengths[:, None]) * heights).sum(axis=0)


class Survival(AtHorizon):
    label = "Difference in survival at {horizon:g}"

    def by_arm(self, block: Resamples) -> Array:
        return self.steps(block)[1][:, -1]

    def read_until(self, ends: Array | float, lengths: Array, heights: Array) -> Array:
        return heights[-1] * (np.asarray(ends) >= self.horizon)


class Risk(Survival):
    label = "Difference in risk at {horizon:g}"

    def by_arm(self, block: Resamples) -> Array:
        return 1 - super().by_arm(block)

    def read_until(self, ends: Array | float, lengths: Array, heights: Array) -> Array:
        return 1 - super().read_until(ends, lengths, heights)


class TimeAtRisk(EffectMeasure):
    label = "Difference in the time to a risk of {risk:g}"

    def check(self, arms: Arms, cohort: Resamples) -> None:
        if not (isinstance(self.risk, Real) and 0 < self.risk < 1):
            raise InputError(f"risk must lie between 0 and 1, such as 0.5 for the median, not {self.risk!r}.")
        if np.isinf(self.by_arm(cohort)).any():
            highest = 1 - cohort.survival[:, -1, 0]
            raise UndefinedError(
                f"The {ARMS[highest.argmin()]} arm never reaches a risk of {self.risk:g} during follow-up. "
                f"Choose a risk up to {math.floor(1000 * highest.min()) / 1000:g}."
            )

    def by_arm(self, block: Resamples) -> Array:
        before = (block.survival > 1 - self.risk + _ROUNDING).sum(axis=1)
        return np.append(block.totals.times, np.inf)[before] + 0 * block.survival[:, 0]


MEASURES: dict[str, type[EffectMeasure]] = {
    "hazard_ratio": HazardRatio,
    "rmst": RestrictedMean,
    "risk": Risk,
    "survival": Survival,
    "time_at_risk": TimeAtRisk,
}
