"""A fitted survival forest: the mean of one Kaplan-Meier curve per tree."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, BandOfRises, Predictor, rounded
from robustsurv.predictors.leaf_masks import LeafMasks
from robustsurv.predictors.reach import Reach
from robustsurv.predictors.trees import Trees, enclosing_box

# Maps values per leaf, shape (leaves, k), to their mean over trees, shape (rows, k).
Pool = Callable[[Array], Array]

# The leaves' curves are read at so many (leaf, time) cells at once: 64 MB.
_CELLS_AT_ONCE = 2**23


class MeanOfLeaves(Predictor):
    """A subclass gives the `trees`, the rising `times` at which curves step, and what its leaves hold."""

    trees: Trees
    times: Array

    has_gradients = False

    @property
    @abstractmethod
    def leaf_risk(self) -> Array:
        """Shape (leaves, 1)."""

    @abstractmethod
    def leaf_survival(self, steps: Array) -> Array:
        """Shape (leaves, steps): survival once so many of the `times` have passed. The `steps` never fall."""

    def features(self, x: Array) -> Array:
        """What the trees split on."""
        return x

    def reach(self, region: Region) -> Reach:
        return Reach.of(self.trees, *enclosing_box(region))

    @property
    def step_times(self) -> Array:
        return self.times

    def risk(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._pool(x)(self.leaf_risk)[:, 0])

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return torch.from_numpy(self._cumulative_hazard(self._pool(x), times.numpy()))

    def forecast(self, x: Tensor) -> Forecast:
        pool = self._pool(x)
        return self._forecast(pool, pool)

    def band(self, region: Region, bounder: Bounder) -> Band:
        """Exact for each tree. The forest's is looser: one input need not reach every tree's extreme."""
        reach = self.reach(region)
        low, high = self._forecast(reach.lowest, reach.highest), self._forecast(reach.highest, reach.lowest)

        def rise(of_drop: Pool, of_survival: Pool, edges: Array) -> Array:
            # The rise is log(1 + drop / survival after the drop).
            curves = self.leaf_survival(self._steps(edges))
            after = of_survival(curves[:, 1:])
            return _hazard(after) - _hazard(after + of_drop(-np.diff(curves)))

        smallest_rise = partial(rise, reach.lowest, reach.highest)
        return BandOfRises(low, high, smallest_rise, largest_rise=partial(rise, reach.highest, reach.lowest))

    @cached_property
    def _masks(self) -> LeafMasks | None:
        return LeafMasks.of(self.trees)

    def _pool(self, x: Tensor) -> Pool:
        # SciPy adds a row's entries in their order. That is `Reach`'s, so rounding cannot cross a bound.
        features, trees = self.features(x.detach().numpy()), len(self.trees.roots)
        finder = self.trees if self._masks is None or np.isnan(features).any() else self._masks
        leaves = finder.leaves(features).ravel()
        starts = np.arange(0, len(leaves) + 1, trees)
        reached = csr_array((np.ones(len(leaves)), leaves, starts), shape=(len(x), len(self.leaf_risk)))
        return lambda values: reached @ values / trees

    def _forecast(self, risk: Pool, survival: Pool) -> Forecast:
        risks = rounded(torch.from_numpy(risk(self.leaf_risk)[:, 0]))
        return Forecast(risks, partial(self._cumulative_hazard, survival))

    def _cumulative_hazard(self, pool: Pool, times: Array) -> Array:
        steps, column = np.unique(self._steps(times), return_inverse=True)
        parts = np.array_split(steps, 1 + len(steps) * len(self.leaf_risk) // _CELLS_AT_ONCE)
        return _hazard(np.hstack([pool(self.leaf_survival(part)) for part in parts]))[:, column]

    def _steps(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, side="right")


def _hazard(survival: Array) -> Array:
    return 0 - np.log(np.maximum(survival, LEAST_SURVIVAL))
