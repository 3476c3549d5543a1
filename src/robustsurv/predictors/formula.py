"""Proportional hazards whose log-hazard is a formula of the raw columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import point
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Baseline, ProportionalHazards


@dataclass(frozen=True)
class FormulaHazard(ProportionalHazards):
    """The formula has one output: the log-hazard, which is also the risk."""

    formula: Formula
    baseline: Baseline

    def risk(self, x: Tensor) -> Tensor:
        return formula_outputs(self.formula, x)[:, 0]

    def band(self, region: Region, bounder: Bounder) -> Band:
        low, high = region_range(self.formula, region)
        return Band(self.at_risk(tensor(low)), self.at_risk(tensor(high)))


def formula_outputs(formula: Formula, x: Tensor) -> Tensor:
    """Maps (rows, encoded columns) to (rows, outputs), with gradients. Those of a step curve are 0."""
    return _Outputs.apply(x, formula)


class _Outputs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, formula: Formula) -> Tensor:
        context.formula = formula
        context.save_for_backward(x)
        return torch.from_numpy(formula(x.detach().numpy()))

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, None]:
        formula, x = context.formula.variants[-1], context.saved_tensors[0].detach().numpy()
        spans = formula.spans({j: point(column) for j, column in formula.read(x).items()})
        slopes, gradient = formula.slopes(spans, formula.columns), np.zeros_like(x)
        for output, weight in zip(formula.outputs, outer[0].numpy().T, strict=True):
            for j, slope in slopes[output].items():
                gradient[:, j] += weight * np.nan_to_num(slope.low, posinf=1e100, neginf=-1e100)
        return torch.from_numpy(gradient), None
