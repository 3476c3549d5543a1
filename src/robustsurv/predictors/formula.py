"""A formula of the raw columns as a score, which is what most imported models have."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import point
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.predictors.base import RiskScore, tensor


@dataclass(frozen=True)
class FormulaScore(RiskScore):
    """The formula's first output. It is NaN for a row at which a step is undefined, as a log of 0 is."""

    formula: Formula

    def __call__(self, x: Tensor) -> Tensor:
        return self.outputs(x)[:, 0]

    def outputs(self, x: Tensor) -> Tensor:
        """Maps (rows, encoded columns) to (rows, outputs), with gradients. Those of a step curve are 0."""
        return _Outputs.apply(x, self.formula)

    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        return Interval(*map(tensor, region_range(self.formula, region)))


@dataclass(frozen=True)
class FiniteScore(FormulaScore):
    """All of a row's outputs are NaN if one is missing or overflows."""

    def outputs(self, x: Tensor) -> Tensor:
        found = super().outputs(x)
        if np.isfinite(found.detach().numpy()).all():
            return found
        return found.where(found.isfinite().all(dim=1, keepdim=True), torch.nan)


class _Outputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, formula: Formula) -> Tensor:
        context.formula = formula
        context.save_for_backward(x)
        return torch.from_numpy(formula(x.detach().numpy(), strict=True))

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, None]:
        formula, x = context.formula.variants[-1], context.saved_tensors[0].detach().numpy()
        spans = formula.spans({j: point(column) for j, column in formula.read(x).items()})
        slopes, gradient = formula.slopes(spans, formula.columns), np.zeros_like(x)
        for output, weight in zip(formula.outputs, outer[0].numpy().T, strict=True):
            for j, slope in slopes[output].items():
                gradient[:, j] += weight * np.nan_to_num(slope.low, posinf=1e100, neginf=-1e100)
        return torch.from_numpy(gradient), None
