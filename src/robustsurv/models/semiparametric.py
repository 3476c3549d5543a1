"""The state of a proportional-hazards model whose baseline is a step curve."""

from typing import Any

import numpy as np
from torch import Tensor

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.base import State
from robustsurv.models.shared.options import check_choice
from robustsurv.networks.mlp import MLP
from robustsurv.networks.partial_likelihood import breslow
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional, StepBaseline


def linear_state(coefficients: Array) -> State:
    """A linear log-hazard, as a network of one layer."""
    return {"weight_0": coefficients[:, None], "bias_0": np.zeros(1), "shared": np.zeros(0)}


def typical_deviation(x: Array) -> Array:
    """Each column's median distance from its median, among the rows that differ from it. 1 if none does."""
    distances = np.abs(x - np.median(x, axis=0)).T
    return np.array([np.median(column[column > 0]) if column.any() else 1.0 for column in distances])


def check_partial_likelihood(model: Any) -> None:
    """Refuse the `ties` and the `batch_size` that a network cannot train on the partial likelihood with."""
    check_choice(model, "ties", ("efron", "breslow"))
    if model.batch_size == 1:
        raise InputError(
            f"{type(model).__name__}: batch_size is 1, but the partial likelihood compares the rows of a "
            "batch with each other, so one patient alone teaches nothing. Use at least 2, such as 64."
        )


def with_baseline(state: State, split: Split, scale: TimeScale, log_hazard: Tensor | None = None) -> State:
    """Add Breslow's baseline, from the training rows' `log_hazard`. By default the state's MLP gives that."""
    if log_hazard is None:
        log_hazard = MLP.from_arrays(state)(tensor(split.x)[None])
    outcomes = Outcomes(scale.positive(split.train.outcomes.time), split.train.outcomes.event)
    times, baseline = breslow(log_hazard.numpy().ravel(), outcomes, split.train.weight)
    return state | {"baseline_times": times, "baseline_log_hazard": baseline}


def step_baseline(state: State) -> StepBaseline:
    return StepBaseline(tensor(state["baseline_times"]), tensor(state["baseline_log_hazard"]))


def step_predictor(state: State) -> Proportional:
    return Proportional(MLP.from_arrays(state), step_baseline(state))
