"""Trees as a predictor: their sum as a score, or a forest's mean of one Kaplan-Meier curve per tree."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Protocol, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from robustsurv.bounds.forests import ReachedLeaves
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.bounds.trees import Trees
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, BandOfRises, Predictor, RiskScore, rounded

# Maps values per leaf, shape (leaves, k), to their mean over trees, shape (rows, k).
Pool = Callable[[Array], Array]

# The leaves' curves are read at so many (leaf, time) cells at once: 64 MB.
_CELLS_AT_ONCE = 2**23
# An attack reads the curves at the same few sets of times, over and over.
_KEPT_TABLES = 3


class TreeTotal(Protocol):
    """A sum of trees, on the encoded columns or on features of them."""

    def __call__(self, x: Array) -> Array: ...

    def over(self, region: Region) -> tuple[Array, Array]: ...


class SplitFeatures(Protocol):
    """What a forest splits on: its value for encoded rows, and boxes of it that cover a region."""

    def __call__(self, x: Array) -> Array: ...

    def boxes(self, region: Region) -> Iterator[tuple[Array, Array, Array]]: ...


@dataclass(frozen=True)
class TreeScore(RiskScore):
    total: TreeTotal

    has_gradients = False

    def __call__(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.total(x.detach().numpy()))

    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        return Interval(*map(torch.from_numpy, self.total.over(region)))


@dataclass(frozen=True)
class LeafCurves:
    """The curves of so many `leaves`. There may be thousands of `times`, of which each steps at a few.

    Attributes:
        step_leaf, step_time, step_survival: Each step's leaf, its place among the times, and survival after.
    """

    leaves: int
    times: int
    step_leaf: Array
    step_time: Array
    step_survival: Array
    _tables: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, trees: Trees, arrays: Mapping[str, Array]) -> Self:
        """From the rising "times", and arrays under the names of the steps."""
        steps = (arrays[name] for name in ("step_leaf", "step_time", "step_survival"))
        return cls(trees.is_leaf.sum(), len(arrays["times"]), *steps)

    def __call__(self, steps: Array) -> Array:
        """As `Forest.leaf_survival`."""
        if (table := self._tables.get(steps.tobytes())) is None:
            first = np.searchsorted(steps, np.arange(self.times), side="right")[self.step_time]
            width = len(steps) + 1
            cells = np.ones(self.leaves * width)
            np.minimum.at(cells, self.step_leaf.astype(int) * width + first, self.step_survival)
            table = np.minimum.accumulate(cells.reshape(-1, width)[:, :-1], axis=1)
            if len(self._tables) >= _KEPT_TABLES:
                self._tables.clear()
            self._tables[steps.tobytes()] = table
        return table


@dataclass(frozen=True)
class Forest(Predictor):
    """Risk and survival are the means over the trees of what a row's leaves hold.

    Attributes:
        times: The rising times at which curves step.
        leaf_risk: Shape (leaves, 1).
        leaf_survival: Maps counts of `times` that have passed, which never fall, to (leaves, counts).
    """

    features: SplitFeatures
    trees: Trees
    times: Array
    leaf_risk: Array
    leaf_survival: Callable[[Array], Array]

    has_gradients = False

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
        reached = ReachedLeaves.of(self.trees, self.features.boxes(region))
        lowest, highest = reached.lowest, reached.highest

        def rise(of_drop: Pool, of_survival: Pool, edges: Array) -> Array:
            # The rise is log(1 + drop / survival after the drop).
            curves = self.leaf_survival(self._steps(edges))
            after = of_survival(curves[:, 1:])
            return _hazard(after) - _hazard(after + of_drop(-np.diff(curves)))

        low, high = self._forecast(lowest, highest), self._forecast(highest, lowest)
        high = replace(high, cumulative_hazard=_remembering(high.cumulative_hazard))
        smallest_rise = partial(rise, lowest, highest)
        return BandOfRises(low, high, smallest_rise, largest_rise=partial(rise, highest, lowest))

    def _pool(self, x: Tensor) -> Pool:
        # SciPy adds a row's entries in their order. The bounds do too, so rounding cannot cross a bound.
        leaves, trees = self.trees.leaves(self.features(x.detach().numpy())).ravel(), len(self.trees.roots)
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


def _remembering(hazard: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A band's high end is read at the same times by `max_hazard`, and then by its certificate."""
    kept = lru_cache(_KEPT_TABLES)(lambda times: hazard(np.frombuffer(times)))
    return lambda times: kept(np.asarray(times, dtype=float).tobytes()).copy()


def _hazard(survival: Array) -> Array:
    return 0 - np.log(np.maximum(survival, LEAST_SURVIVAL))
