"""A fitted survival forest: the mean of one Kaplan-Meier curve per tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.models.forest.reach import Reach
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, Predictor, rounded
from robustsurv.predictors.trees import Trees, enclosing_box

# Maps values per leaf, shape (leaves, k), to their mean over trees, shape (rows, k).
Pool = Callable[[Array], Array]


@dataclass(frozen=True)
class Forest(Predictor):
    """Risk is minus the restricted mean survival time, as a share of the `horizon`.

    Attributes:
        times: The rising times at which the curves step.
        curves: Shape (leaves, 1 + times). Each leaf's survival before the first time, and from each on.
    """

    trees: Trees
    times: Array
    curves: Array
    horizon: float

    has_gradients = False

    @property
    def step_times(self) -> Array:
        return self.times

    def risk(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._pool(x)(self._leaf_risk)[:, 0])

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return torch.from_numpy(self._cumulative_hazard(self._pool(x), times.numpy()))

    def forecast(self, x: Tensor) -> Forecast:
        pool = self._pool(x)
        return self._forecast(pool, pool)

    def band(self, region: Region, bounder: Bounder) -> Band:
        """Exact for each tree. The forest's is looser: one input need not reach every tree's extreme."""
        reach = Reach.of(self.trees, *enclosing_box(region))
        low, high = self._forecast(reach.lowest, reach.highest), self._forecast(reach.highest, reach.lowest)

        def smallest_rise(edges: Array) -> Array:
            # The rise is log(1 + drop / survival after the drop).
            curves = self.curves[:, self._steps(edges)]
            after = reach.highest(curves[:, 1:])
            return _hazard(after) - _hazard(after + reach.lowest(-np.diff(curves)))

        return Band(low, high, smallest_rise)

    @cached_property
    def _leaf_risk(self) -> Array:
        lengths = np.diff(np.minimum([0, *self.times, np.inf], self.horizon))
        return -(self.curves @ lengths[:, None]) / self.horizon

    def _pool(self, x: Tensor) -> Pool:
        # SciPy adds a row's entries in their order. That is `Reach`'s, so rounding cannot cross a bound.
        leaves, trees = self.trees.leaves(x.detach().numpy()).ravel(), len(self.trees.roots)
        starts = np.arange(0, len(leaves) + 1, trees)
        reached = csr_array((np.ones(len(leaves)), leaves, starts), shape=(len(x), len(self.curves)))
        return lambda values: reached @ values / trees

    def _forecast(self, risk: Pool, survival: Pool) -> Forecast:
        risks = rounded(torch.from_numpy(risk(self._leaf_risk)[:, 0]))
        return Forecast(risks, partial(self._cumulative_hazard, survival))

    def _cumulative_hazard(self, pool: Pool, times: Array) -> Array:
        steps, column = np.unique(self._steps(times), return_inverse=True)
        return _hazard(pool(self.curves.take(steps, axis=1)))[:, column]

    def _steps(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, side="right")


def _hazard(survival: Array) -> Array:
    return 0 - np.log(np.maximum(survival, LEAST_SURVIVAL))
