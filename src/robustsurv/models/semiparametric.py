"""The state of a proportional-hazards model whose baseline is a step curve."""

from typing import Any

import numpy as np
from torch import Tensor

from robustsurv.bounds.network import MLP
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.base import State
from robustsurv.models.options import check_choice
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import NetworkScore, Proportional, StepBaseline
from robustsurv.survival.risk_sets import breslow


def linear_state(coefficients: Array) -> State:
    """A linear log-hazard, as a network of one layer.

    Args:
        coefficients: One for each encoded column.

    Returns:
        The arrays of that network, for `with_baseline`.

    Example:
        >>> import numpy as np
        >>> from robustsurv.models.semiparametric import linear_state
        >>> linear_state(np.array([0.8, -0.5]))["weight_0"].shape
        (2, 1)
    """
    return {"weight_0": coefficients[:, None], "bias_0": np.zeros(1), "shared": np.zeros(0)}


def check_partial_likelihood(model: Any) -> None:
    """Refuse the `ties` and the `batch_size` that a network cannot train on the partial likelihood with."""
    check_choice(model, "ties", ("efron", "breslow"))
    if model.batch_size == 1:
        raise InputError(
            f"{type(model).__name__}: batch_size is 1, but the partial likelihood compares the rows of a "
            "batch with each other, so one patient alone teaches nothing. Use at least 2, such as 64."
        )


def with_baseline(state: State, split: Split, scale: TimeScale, log_hazard: Tensor | None = None) -> State:
    """Add Breslow's baseline to a model's state, in a subclass's ``_fit_one`` or ``_fit``.

    Args:
        state: The arrays that were learnt, such as `linear_state` gives.
        split: The split that is being fitted. Its ``train`` holds the training rows, and ``x``
            their encoded columns.
        scale: The `TimeScale` of those rows.
        log_hazard: One for each training row. By default the state's network gives it.

    Returns:
        A new state, which `step_predictor` reads.

    Example:
        >>> import numpy as np
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.data.timescale import TimeScale
        >>> from robustsurv.models.base import SurvivalModel
        >>> from robustsurv.models.semiparametric import linear_state, step_predictor, with_baseline
        >>> class FirstColumn(SurvivalModel):
        ...     def _fit_one(self, split, seed):
        ...         scale = TimeScale.of(split.train.outcomes, split.train.weight)
        ...         return with_baseline(linear_state(np.eye(split.x.shape[1])[0]), split, scale)
        ...     def _predictor(self, state):
        ...         return step_predictor(state)
        >>> cohort = simulate(200)
        >>> FirstColumn().fit(cohort.X, cohort.y).predict_survival(cohort.X, [1]).shape
        (200, 1)
    """
    if log_hazard is None:
        log_hazard = MLP.from_arrays(state)(tensor(split.x)[None])
    outcomes = Outcomes(scale.positive(split.train.outcomes.time), split.train.outcomes.event)
    times, baseline = breslow(log_hazard.numpy().ravel(), outcomes, split.train.weight)
    return state | {"baseline_times": times, "baseline_log_hazard": baseline}


def step_baseline(state: State) -> StepBaseline:
    return StepBaseline(tensor(state["baseline_times"]), tensor(state["baseline_log_hazard"]))


def step_predictor(state: State) -> Proportional:
    """Proportional hazards with a step baseline, for a subclass's ``_predictor``.

    Args:
        state: A network's arrays with a baseline, as `with_baseline` gives them.

    Returns:
        A predictor with gradients and bounds.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> from robustsurv.models.semiparametric import step_predictor
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> step_predictor(model.state_).abilities
        ('gradients', 'bounds')
    """
    return Proportional(NetworkScore(MLP.from_arrays(state)), step_baseline(state))
