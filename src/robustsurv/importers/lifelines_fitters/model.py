"""The models that `from_lifelines` gives. They need neither lifelines nor formulaic."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from robustsurv.archive import array_text
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.undefined import FormulaDomain
from robustsurv.bounds.strata import Strata
from robustsurv.data.new_rows import Refusal
from robustsurv.importers.formula_model import FormulaModel
from robustsurv.models.base import State
from robustsurv.outcomes import Array
from robustsurv.predictors.accelerated import FAMILIES, accelerated
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.formula import FormulaScore
from robustsurv.predictors.proportional import Proportional
from robustsurv.predictors.stratified import CurveBaseline, Stratified

# A value may pass a spline's bound by this share of the bounds' distance, since it is computed anew.
_ROUNDING = 1e-12


@dataclass(kw_only=True, repr=False, eq=False)
class LifelinesModel(FormulaModel):
    """A model that was fitted in lifelines.

    Its state holds JSON as "details". If splines have no answer outside their bounds, "limited" is the
    formula of their arguments, and the details give their "limits".
    """

    def encoded_refusals(self, x: Array) -> list[Refusal]:
        found = super().encoded_refusals(x)
        limited, ends = self._limited(x)
        for output, (least, most), values, (low, high, text) in zip(
            limited.outputs, ends, limited(x).T, _details(self.state_)["limits"], strict=True
        ):
            slack = _ROUNDING * (high - low)
            if (rows := np.isfinite(values) & ((most < low - slack) | (least > high + slack))).any():
                steps = limited.of_steps([output]).steps
                reason = (
                    f"{text} has a value only from {low:g} to {high:g}, not at {values[rows][0]:g} "
                    '(a spline that is fitted with extrapolation="clip" has one everywhere)'
                )
                columns = dict.fromkeys(step.text for step in steps if step.operation == "column")
                found.append(Refusal(list(columns), rows, reason))
        return found

    def is_within_limits(self, x: Array) -> Array:
        """The rows that lie within every spline's bounds, however the original rounds."""
        within = np.ones(len(x), dtype=bool)
        for (least, most), (low, high, _) in zip(
            self._limited(x)[1], _details(self.state_)["limits"], strict=True
        ):
            within &= ~((least < low) | (most > high))
        return within

    def _limited(self, x: Array) -> tuple[Formula, Array]:
        """The formula, and the least and the most that rounding makes of it, shape (outputs, 2, rows)."""
        limited = Formula.from_array(self.state_["limited"])
        least, most = zip(*(variant.enclose(x, x) for variant in limited.variants), strict=True)
        return limited, np.array([np.min(least, axis=0), np.max(most, axis=0)]).transpose(2, 0, 1)


@dataclass(kw_only=True, repr=False, eq=False)
class LifelinesCox(LifelinesModel):
    """A Cox model that was fitted in lifelines."""

    def _predictor(self, state: State) -> Predictor:
        score, names = FormulaScore(self.formula), _details(state)["strata"]
        coefficients = state["baseline_coefficients"]
        curve = PPoly(coefficients if names else coefficients[..., 0], state["baseline_breaks"])
        baseline = CurveBaseline(curve, bool(state["baseline_logarithmic"]))
        if not names:
            return Proportional(score, baseline)
        strata = Strata([self.preprocessor_.positions[name] for name in names], state["strata"])
        levels = {name: self.preprocessor_.levels_[name] for name in names}
        self.domain_ = FormulaDomain(self.formula, strata, levels)
        return Stratified(score, baseline, strata)

    @property
    def strata(self) -> list[str]:
        """The columns whose levels choose a row's baseline."""
        return _details(self.state_)["strata"]


@dataclass(kw_only=True, repr=False, eq=False)
class LifelinesAFT(LifelinesModel):
    """An accelerated failure time model that was fitted in lifelines."""

    def _predictor(self, state: State) -> Predictor:
        return accelerated(self.formula, FAMILIES[_details(state)["family"]])


def _details(state: State) -> dict[str, Any]:
    return json.loads(array_text(state["details"]))
