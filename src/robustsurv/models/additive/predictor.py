"""A score that is a sum of curves."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.blocks import blocks
from robustsurv.bounds.categories import Terms
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import by_rows
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.models.additive.curves import Curves
from robustsurv.predictors.base import RiskScore

# The temporary arrays that evaluating a curve holds for each cell.
_CELLS_PER_COLUMN = 4


@dataclass(frozen=True)
class CurveScore(RiskScore):
    """Its bounds are exact: some input of the region reaches each end, or comes as near as one likes."""

    curves: Curves

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return not self.curves.are_steps

    def __call__(self, x: Tensor) -> Tensor:
        return by_rows(lambda rows: self.curves(x[rows]).sum(1), len(x), _CELLS_PER_COLUMN * x.shape[1])

    @property
    def terms(self) -> Terms:
        return self.curves.terms

    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        _, rows, columns = region.x.shape
        parts = [self.curves.bounds(region.rows(part)) for part in blocks(rows, _CELLS_PER_COLUMN * columns)]
        lower, upper = (torch.cat(ends) for ends in zip(*parts, strict=True))
        clean, still = self(region.x[0]), ~region.moves[0]
        return Interval(clean.where(still, lower.minimum(clean)), clean.where(still, upper.maximum(clean)))
