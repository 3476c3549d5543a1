"""The copy of a pipeline and its final model, as plain arrays."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from robustsurv.bounds.formula_trees import FormulaFeatures, FormulaTreeSum
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.region import Region
from robustsurv.bounds.tree_sums import TreeSum
from robustsurv.bounds.trees import Trees
from robustsurv.data.blanks import SpanningThreat
from robustsurv.data.new_rows import Refusal, without_level
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import UndefinedError
from robustsurv.importers.base import linked
from robustsurv.importers.formula_model import FormulaModel
from robustsurv.models.base import State
from robustsurv.models.semiparametric import step_baseline
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.formula import FormulaScore
from robustsurv.predictors.proportional import Proportional
from robustsurv.predictors.trees import Forest, LeafCurves, TreeScore
from robustsurv.threat import Threat


class NoBaseline:
    def log_cumulative(self, times: Tensor) -> Tensor:
        raise UndefinedError(
            "The model was imported without outcomes, so it gives a score and no probabilities. predict "
            "gives the score, and risk_bounds its band. For curves, import it with from_xgboost(model, X, y)."
        )


@dataclass(kw_only=True, repr=False, eq=False)
class PipelineModel(FormulaModel):
    """A model that was fitted elsewhere, with the steps that prepare its raw columns."""

    def _predictor(self, state: State) -> Predictor:
        return copied_predictor(state)

    def recorded(self, X: Any) -> pd.DataFrame:
        """The original's own code for a missing value is one."""
        return without_codes(super().recorded(X), self.preprocessor_, self.state_["missing_codes"])

    def _whole_region(self, X: Any, threat: Threat, scale: Array | None) -> Region:
        """A code for a missing value is no measurement, so it has no error."""
        region = super()._whole_region(X, threat, scale)
        if isinstance(threat, SpanningThreat):  # where every code has given way to a stand-in
            return region
        coded = torch.zeros_like(region.x, dtype=torch.bool)
        for column, code in self.state_["missing_codes"].tolist():
            coded[..., int(column)] |= region.x[..., int(column)] == code
        return replace(
            region, below=region.below.masked_fill(coded, 0), above=region.above.masked_fill(coded, 0)
        )

    def encoded_refusals(self, x: Array) -> list[Refusal]:
        closed = compress(self.preprocessor_.levels_, self.state_["closed"])
        return without_level(self.preprocessor_.schema_, x, closed) + super().encoded_refusals(x)


def without_codes(frame: pd.DataFrame, preprocessor: Preprocessor, codes: Array) -> pd.DataFrame:
    """Rows that were read, with NaN for each of the `codes`: an encoded column, and its value for a gap."""
    if not len(codes):
        return frame
    x, frame = preprocessor.encode(frame), frame.copy()
    for name, own in preprocessor.positions.items():
        for column, code in codes[np.isin(codes[:, 0], own)].tolist():
            frame[name] = frame[name].mask(x[:, int(column)] == code)
    return frame


def copied_predictor(state: State) -> Predictor:
    """The "formula" gives the log-hazard, or else the features of a forest or of a sum of trees."""
    formula = Formula.from_array(state["formula"])
    if "roots" not in state:
        return Proportional(FormulaScore(formula), step_baseline(state))
    trees = Trees.of(state)
    if "leaf_risk" in state:
        risk = state["leaf_risk"][:, None]
        return Forest(FormulaFeatures(formula), trees, state["times"], risk, LeafCurves.of(trees, state))
    additive = Formula.from_array(state["additive"]) if "additive" in state else None
    total, rounding = TreeSum(trees, state["leaf_value"]), float(state.get("rounding", 0))
    score = TreeScore(FormulaTreeSum(formula, total, additive, rounding))
    return linked(score, state, NoBaseline())
