"""Trees that split on the outputs of a formula, so that tolerances stay in the raw columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.boxes import covering_boxes
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.data.blocks import blocks
from robustsurv.forecast import Band
from robustsurv.outcomes import Array
from robustsurv.predictors.forest import MeanOfLeaves
from robustsurv.predictors.monotone_splits import Restated, restated
from robustsurv.predictors.proportional import Baseline, ProportionalHazards
from robustsurv.predictors.reach import Reach
from robustsurv.predictors.tree_sum import TreeSum
from robustsurv.predictors.trees import Trees

# An attack reads the curves at the same few sets of times, over and over.
_KEPT_TABLES = 3


@dataclass(frozen=True)
class TreeScore:
    """A sum of trees on the outputs of the `formula`.

    Attributes:
        additive: The same sum as one formula, if each tree follows from one column. Its bounds see that the
            features of a column move together.
        rounding: How far the original's own sum can lie from the exact one. A row that can move is padded.
    """

    formula: Formula
    total: TreeSum
    additive: Formula | None
    rounding: float = 0.0

    def __call__(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.total(self.formula(x.detach().numpy())))

    def bounds(self, region: Region) -> tuple[Tensor, Tensor]:
        low, high = np.full(region.x.shape[1], np.inf), np.full(region.x.shape[1], -np.inf)
        for variant in self._restated:
            for boxed, lower, upper in _feature_boxes(variant.formula, region):
                holds = variant.holds(lower, upper)
                for total, own in ((variant.total, holds), (self.total, ~holds)):
                    if len(rows := boxed[own]):
                        least, most = total.bounds(lower[own], upper[own])
                        low[rows], high[rows] = np.minimum(low[rows], least), np.maximum(high[rows], most)
        if self.additive is not None:
            # Every step holds several arrays over all the pieces that a row's box is cut into.
            for block in blocks(len(low), len(self.additive.steps)):
                least, most = region_range(self.additive, region.rows(block))
                low[block], high[block] = np.fmax(low[block], least), np.fmin(high[block], most)
        padding = self.rounding * region.moves[0].numpy()
        return torch.from_numpy(low - padding), torch.from_numpy(high + padding)

    @cached_property
    def _restated(self) -> list[Restated]:
        return [restated(variant, self.total) for variant in self.formula.variants]


@dataclass(frozen=True)
class TreeHazard(ProportionalHazards):
    """The `score` is the log-hazard, and the risk."""

    score: TreeScore
    baseline: Baseline

    has_gradients = False

    def risk(self, x: Tensor) -> Tensor:
        return self.score(x)

    def band(self, region: Region, bounder: Bounder) -> Band:
        low, high = self.score.bounds(region)
        return Band(self.at_risk(low), self.at_risk(high))


@dataclass(frozen=True)
class FormulaForest(MeanOfLeaves):
    """A forest with thousands of times, of which each leaf's curve steps at a few.

    Attributes:
        step_leaf, step_time, step_survival: Each step's leaf, its place in `times`, and survival after it.
    """

    formula: Formula
    trees: Trees
    times: Array
    risks: Array
    step_leaf: Array
    step_time: Array
    step_survival: Array
    _tables: dict[bytes, Array] = field(default_factory=dict, init=False, repr=False)

    @property
    def leaf_risk(self) -> Array:
        return self.risks[:, None]

    def leaf_survival(self, steps: Array) -> Array:
        if (table := self._tables.get(steps.tobytes())) is None:
            width = len(steps) + 1
            first = np.searchsorted(steps, np.arange(len(self.times)), side="right")[self.step_time]
            cells = np.ones(len(self.risks) * width)
            np.minimum.at(cells, self.step_leaf.astype(int) * width + first, self.step_survival)
            table = np.minimum.accumulate(cells.reshape(-1, width)[:, :-1], axis=1)
            if len(self._tables) >= _KEPT_TABLES:
                self._tables.clear()
            self._tables[steps.tobytes()] = table
        return table

    def features(self, x: Array) -> Array:
        return self.formula(x)

    def reach(self, region: Region) -> Reach:
        boxes = (box for variant in self.formula.variants for box in _feature_boxes(variant, region))
        _, lower, upper = next(boxes)
        reach = Reach.of(self.trees, lower, upper)
        for rows, *ends in boxes:
            # The other rows keep a box that has been counted already.
            lower[rows], upper[rows] = ends
            np.bitwise_or(reach.bits, Reach.of(self.trees, lower, upper).bits, out=reach.bits)
        return reach


def _feature_boxes(formula: Formula, region: Region) -> Iterator[tuple[Array, Array, Array]]:
    for rows, lower, upper in covering_boxes(region, formula.columns):
        yield rows, *formula.enclose(lower, upper)
