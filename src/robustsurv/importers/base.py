"""What the importers share: the model that they give, and the error of a part without bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import step_predictor
from robustsurv.networks.mlp import MLP
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import Proportional, WeibullBaseline

CONSTANT_HAZARD = WeibullBaseline(TimeScale(unit=1.0, earliest=np.finfo(float).tiny))


class Uncertifiable(UnsupportedError):
    """A part that bounds cannot pass. Its importer falls back to search, with this as the reason."""


@dataclass(kw_only=True, repr=False, eq=False)
class ImportedModel(SurvivalModel):
    """A proportional-hazards model that was fitted elsewhere, as `from_torch` and `from_sksurv` give it."""

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise UnsupportedError("An imported model cannot be fitted. Fit the original, and import it again.")

    def _predictor(self, state: State) -> Predictor:
        network = replace(MLP.from_arrays(state), slope=float(state["slope"]))
        if "baseline_times" in state:
            return replace(step_predictor(state), network=network)
        return Proportional(network, CONSTANT_HAZARD)
