"""Proportional hazards whose log-hazard is a sum of trees."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.expressions.boxes import covering_boxes
from robustsurv.forecast import Band
from robustsurv.predictors.padding import padded
from robustsurv.predictors.proportional import ProportionalHazards, StepBaseline
from robustsurv.predictors.tree_sum import TreeSum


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
        x = region.x[0].numpy()
        for rows, lower, upper in covering_boxes(region, range(x.shape[1])):
            least, most = self.log_hazard.bounds(*padded(x[rows], lower, upper))
            low[rows], high[rows] = np.minimum(low[rows], least), np.maximum(high[rows], most)
        return Band(self.at_risk(torch.from_numpy(low)), self.at_risk(torch.from_numpy(high)))
