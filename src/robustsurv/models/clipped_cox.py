"""Cox's model on clipped numbers: the simplest guard against a value that is far off."""

from dataclasses import dataclass

import numpy as np

from robustsurv.data.splits import Split
from robustsurv.errors import InputError
from robustsurv.models.additive.curves import AdditiveCurves, CurveScore, PiecewiseCubic
from robustsurv.models.additive.smooth import encoded_ends
from robustsurv.models.base import State
from robustsurv.models.cox import Cox
from robustsurv.models.semiparametric import step_baseline
from robustsurv.predictors.proportional import Proportional


@dataclass(kw_only=True, repr=False, eq=False)
class ClippedCox(Cox):
    """Cox's model with each number held between its 1st and 99th percentiles in the training rows.

    It is the baseline of the benchmark's board of faulty records, and takes the options of `Cox`. Its hazard
    ratios hold between those percentiles. Its bounds are exact.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import ClippedCox
        >>> cohort = simulate(200)
        >>> model = ClippedCox().fit(cohort.X, cohort.y)
        >>> far, farther = (model.predict(cohort.X[:1].assign(x0=value)) for value in (4, 5))
        >>> print(far == farther)
        [ True]
    """

    def _check_formula(self) -> None:
        raise InputError("ClippedCox takes no formula. Clip a number in that of Cox, as in min(bili, 20).")

    def _fit_one(self, split: Split, seed: int) -> State:
        ends = encoded_ends(split)
        state = super()._fit_one(split.with_encoded(split.x.clip(*ends)), seed)
        lines = map(PiecewiseCubic.line, np.ravel(state["weight_0"]))
        return state | AdditiveCurves.of(list(map(PiecewiseCubic.flat_beyond, lines, *ends))).arrays()

    def _predictor(self, state: State) -> Proportional:
        return Proportional(CurveScore(AdditiveCurves.from_arrays(state)), step_baseline(state))
