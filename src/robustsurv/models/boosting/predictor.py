"""Proportional hazards whose log-hazard is a sum of trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.bounds.switches import Switches
from robustsurv.forecast import Band
from robustsurv.outcomes import Array
from robustsurv.predictors.proportional import ProportionalHazards, StepBaseline
from robustsurv.predictors.tree_sum import TreeSum
from robustsurv.predictors.trees import enclosing_box

# Each way to change categories is bounded on its own, unless there are more than this.
_MOST_CHANGES = 128


@dataclass(frozen=True)
class BoostedHazard(ProportionalHazards):
    """``H(t | x) = H0(t) exp(g(x))``, with the `log_hazard` g as the risk."""

    log_hazard: TreeSum
    baseline: StepBaseline

    has_gradients = False

    def risk(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.log_hazard(x.detach().numpy()))

    def band(self, region: Region, bounder: Bounder) -> Band:
        """The widest of `TreeSum.bounds` over boxes that cover the region."""
        low, high = np.full(region.x.shape[1], np.inf), np.full(region.x.shape[1], -np.inf)
        for rows, lower, upper in _covering_boxes(region):
            least, most = self.log_hazard.bounds(lower, upper)
            low[rows], high[rows] = np.minimum(low[rows], least), np.maximum(high[rows], most)
        return Band(self.at_risk(torch.from_numpy(low)), self.at_risk(torch.from_numpy(high)))


def _covering_boxes(region: Region) -> Iterator[tuple[Array | slice, Array, Array]]:
    """Some rows with a box each: one for every way to spend the budget of changes, or else one around all."""
    switches = region.switches
    changes = [] if switches is None else list(islice(_changes(switches), _MOST_CHANGES + 1))
    if switches is None or len(changes) > _MOST_CHANGES:
        yield slice(None), *enclosing_box(region)
        return
    lower, upper = enclosing_box(region, switches.free[0].numpy() > 0)
    yield slice(None), lower, upper
    paid = switches.paid[0].numpy()
    for levels in changes:
        if len(rows := np.flatnonzero(paid[:, levels].all(axis=1))):
            low, high = lower[rows], upper[rows]
            for columns, values in map(switches.writes.written, levels):
                low[:, columns] = high[:, columns] = values
            yield rows, low, high


def _changes(switches: Switches) -> Iterator[list[int]]:
    """Every set of levels that the budget buys, with at most one from each field."""
    fields = switches.writes.levels_by_field[1:]
    for count in range(1, min(switches.budget, len(fields)) + 1):
        for chosen in combinations(fields, count):
            yield from map(list, product(*chosen))
