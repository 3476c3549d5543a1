"""The model that the importers give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robustsurv.bounds.network import MLP
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import step_predictor
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import Proportional, WeibullBaseline

CONSTANT_HAZARD = WeibullBaseline(TimeScale(unit=1.0, earliest=np.finfo(float).tiny))


@dataclass(kw_only=True, repr=False, eq=False)
class ImportedModel(SurvivalModel):
    """A model that was fitted elsewhere.

    This class holds a network's log-hazard, as `from_torch` gives it. Subclasses hold other kinds.
    """

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise UnsupportedError("An imported model cannot be fitted. Fit the original, and import it again.")

    def _predictor(self, state: State) -> Predictor:
        if "baseline_times" in state:
            return step_predictor(state)
        return Proportional(MLP.from_arrays(state), CONSTANT_HAZARD)
