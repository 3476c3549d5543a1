"""The forest that we grow ourselves, whose few times let it hold every curve whole."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustsurv.outcomes import Array
from robustsurv.predictors.forest import MeanOfLeaves
from robustsurv.predictors.trees import Trees


@dataclass(frozen=True)
class Forest(MeanOfLeaves):
    """Risk is minus the restricted mean survival time, as a share of the `horizon`.

    Attributes:
        curves: Shape (leaves, 1 + times). Each leaf's survival before the first time, and from each on.
    """

    trees: Trees
    times: Array
    curves: Array
    horizon: float

    @cached_property
    def leaf_risk(self) -> Array:
        lengths = np.diff(np.minimum([0, *self.times, np.inf], self.horizon))
        return -(self.curves @ lengths[:, None]) / self.horizon

    def leaf_survival(self, steps: Array) -> Array:
        return self.curves.take(steps, axis=1)
