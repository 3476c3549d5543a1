"""One curve for everybody."""

from dataclasses import dataclass, replace

import numpy as np

from robustsurv.data.splits import Split
from robustsurv.data.timescale import with_positive_times
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import linear_state, step_baseline, step_predictor
from robustsurv.predictors.base import LEAST_SURVIVAL
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.risk_sets import kaplan_meier


@dataclass(kw_only=True, repr=False, eq=False)
class KaplanMeier(SurvivalModel):
    """The product-limit estimate (Kaplan and Meier, 1958). Every risk is 0.

    It ignores `X`, so no error in `X` can move it: the floor that a robust model has to beat.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.models import KaplanMeier
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> X = pd.DataFrame({"age": [70, 65, 60, 55]})
        >>> KaplanMeier().fit(X, y).predict_survival(X[:1], [1, 2]).round(2)
        array([[0.75, 0.5 ]])
    """

    def _fit_one(self, split: Split, seed: int) -> State:
        train = split.train
        times, survival = kaplan_meier(with_positive_times(train.outcomes), train.weight)
        log_hazard = np.log(-np.log(np.maximum(survival, LEAST_SURVIVAL)))
        baseline = {"baseline_times": times, "baseline_log_hazard": log_hazard}
        return linear_state(np.zeros(split.x.shape[1])) | baseline

    def _predictor(self, state: State) -> Proportional:
        return replace(step_predictor(state), baseline=replace(step_baseline(state), product_limit=True))
