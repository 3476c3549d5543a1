"""The fit behind an update: a baseline, and perhaps coefficients for a model's score and for added inputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robustsurv.data.timescale import with_positive_times
from robustsurv.metrics.follow_up import SAME_TIME, Estimate, FollowUp
from robustsurv.metrics.recalibration import cloglog, fit_at_horizon, from_cloglog
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.risk_sets import cumulative_incidence, step

# The mean incidence is worked out at so many baselines, from so many rows at most, and then inverted.
_BASELINES, _MOST_ROWS = 300, 5000


@dataclass(frozen=True)
class Refitted:
    """A row's log cumulative hazard is ``coefficients . columns - centre`` plus the baseline's.

    Attributes:
        estimates: Of the coefficients that were fitted.
        log_baseline: From each of the `times` on.
    """

    coefficients: Array
    estimates: list[Estimate]
    centre: float
    times: Array
    log_baseline: Array

    @classmethod
    def of(cls, outcomes: Outcomes, at: float, columns: Array, fits_slope: bool) -> Self:
        """The coefficients come from the follow-up to `at`, as the calibration slope does.

        Args:
            columns: Shape (columns, rows). The first is the model's score. Unless it `fits_slope`, that
                keeps the coefficient 1.
        """
        free, estimates = columns[int(not fits_slope) :], []
        if len(free):
            spread, offset = free.std(axis=1), 0 if fits_slope else columns[0] - columns[0].mean()
            standard = (free - free.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)[:, None]
            fit = fit_at_horizon(FollowUp(outcomes, at), standard, offset=offset)
            estimates = [
                Estimate(float(value / size), lambda j=j, size=size: fit.influence()[j] / size)  # type: ignore[misc]
                for j, (value, size) in enumerate(zip(fit.parameters[1:], spread, strict=True), start=1)
            ]
        coefficients = np.array([1.0] * (not fits_slope) + [each.value for each in estimates])
        score = coefficients @ columns
        time = np.where(np.abs(outcomes.time - at) <= SAME_TIME * at, at, outcomes.time)
        outcomes = with_positive_times(replace(outcomes, time=time))
        baseline = _hazard if outcomes.competing is None else _incidence
        return cls(coefficients, estimates, float(score.mean()), *baseline(outcomes, score - score.mean()))

    def baseline_at(self, time: float) -> float:
        return float(step(self.times, self.log_baseline, np.array(time), -np.inf))

    def risk(self, columns: Array, time: float) -> Array:
        return from_cloglog(self.coefficients @ columns - self.centre + self.baseline_at(time))


def _hazard(outcomes: Outcomes, score: Array) -> tuple[Array, Array]:
    """Breslow's baseline under Efron's rule. Without it, times in whole years would give risks too low."""
    steps = CoxLoss(outcomes, np.ones(len(score))).baseline_steps(score)
    return np.unique(outcomes.time[outcomes.event]), steps


def _incidence(outcomes: Outcomes, score: Array) -> tuple[Array, Array]:
    """The baseline under which the mean predicted incidence is Aalen and Johansen's at every time."""
    times, observed = cumulative_incidence(outcomes)
    if len(score) > _MOST_ROWS:
        score = np.array([part.mean() for part in np.array_split(np.sort(score), _MOST_ROWS)])
    wanted = cloglog(observed)
    baselines = np.linspace(wanted[0] - score.max(), wanted[-1] - score.min(), _BASELINES)
    return times, np.interp(wanted, cloglog(from_cloglog(baselines[:, None] + score).mean(axis=1)), baselines)
