"""The state of a proportional-hazards model whose baseline is a step curve."""

import numpy as np

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.networks.mlp import MLP
from robustsurv.networks.partial_likelihood import breslow
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional, StepBaseline


def linear_state(coefficients: Array) -> State:
    """A linear log-hazard, as a network of one layer."""
    return {"weight_0": coefficients[:, None], "bias_0": np.zeros(1), "shared": np.zeros(0)}


def with_baseline(state: State, split: Split, scale: TimeScale) -> State:
    """Add Breslow's baseline, from the training rows, to the state of a log-hazard network."""
    log_hazard = MLP.from_arrays(state)(tensor(split.x)[None])[0, :, 0].numpy()
    outcomes = Outcomes(scale.positive(split.train.outcomes.time), split.train.outcomes.event)
    times, baseline = breslow(log_hazard, outcomes, split.train.weight)
    return state | {"baseline_times": times, "baseline_log_hazard": baseline}


def step_predictor(state: State) -> Proportional:
    baseline = StepBaseline(tensor(state["baseline_times"]), tensor(state["baseline_log_hazard"]))
    return Proportional(MLP.from_arrays(state), baseline)
