"""A log-hazard that is a sum of curves, over Breslow's baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.bounds.categories import Terms
from robustsurv.bounds.network import by_rows
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.data.blocks import blocks
from robustsurv.forecast import Band
from robustsurv.models.additive.curves import Curves
from robustsurv.predictors.proportional import ProportionalHazards, StepBaseline

# The temporary arrays that evaluating a curve holds for each cell.
_CELLS_PER_COLUMN = 4


@dataclass(frozen=True)
class SumOfCurves(ProportionalHazards):
    """Its bounds are exact: some input of the region reaches each end, or comes as near as one likes."""

    curves: Curves
    baseline: StepBaseline

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return not self.curves.are_steps

    def risk(self, x: Tensor) -> Tensor:
        return by_rows(lambda rows: self.curves(x[rows]).sum(1), len(x), _CELLS_PER_COLUMN * x.shape[1])

    def _terms(self) -> Terms:
        return self.curves.terms

    def band(self, region: Region, bounder: Bounder) -> Band:
        _, rows, columns = region.x.shape
        parts = [self.curves.bounds(region.rows(part)) for part in blocks(rows, _CELLS_PER_COLUMN * columns)]
        lower, upper = (torch.cat(ends) for ends in zip(*parts, strict=True))
        clean, still = self.risk(region.x[0]), ~region.moves[0]
        lower, upper = clean.where(still, lower.minimum(clean)), clean.where(still, upper.maximum(clean))
        return Band(self.at_risk(lower), self.at_risk(upper))
