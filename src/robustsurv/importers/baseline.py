"""Breslow's baseline for an imported model that gives only a log-hazard."""

from typing import Any

import pandas as pd

from robustsurv.data.splits import make_cohort
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.base import State
from robustsurv.outcomes import Array, Outcomes, as_outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Baseline
from robustsurv.survival.risk_sets import breslow


def breslow_baseline(importer: str, rows: pd.DataFrame, y: Any, risk: Array) -> tuple[State, float | None]:
    """The state of a step baseline, and the longest follow-up. Without outcomes `y` there is neither."""
    if y is None:
        return {}, None
    cohort = make_cohort(rows, as_outcomes(y))
    outcomes, weight = cohort.outcomes, cohort.weight
    if not outcomes.event.any():
        raise InputError(f"{importer}: y has no events. Give the outcomes of the training rows.")
    positive = Outcomes(TimeScale.of(outcomes, weight).positive(outcomes.time), outcomes.event)
    times, baseline = breslow(risk, positive, weight)
    return {"baseline_times": times, "baseline_log_hazard": baseline}, float(outcomes.time.max())


def proportional_survival(baseline: Baseline, risk: Array, times: Array) -> Array:
    """Shape (rows, times)."""
    return (tensor(risk)[:, None] + baseline.log_cumulative(tensor(times))).exp().neg().exp().numpy()
