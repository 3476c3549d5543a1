"""A fitted design matrix times its coefficients, as one expression of the raw columns."""

import ast
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsurv.bounds.formulas.bases import (
    Basis,
    curves,
    is_periodic,
    orthogonal_basis,
    product,
    spline_basis,
)
from robustsurv.bounds.formulas.expression import (
    SINGLE,
    Expression,
    constant,
    equal,
    in_order,
    in_single,
    level,
    number,
    periodic,
    piecewise,
    total,
)
from robustsurv.errors import NoBoundsError
from robustsurv.importers.lifelines_fitters.syntax import FittedFactor
from robustsurv.importers.number_types import is_single

_INTERCEPT = "Intercept"
# The last places that the rest of a spline's recurrence can lose.
_SPLINE_PLACES = 8


class _Limit(NamedTuple):
    """The original has no answer for a row whose `value` lies outside the bounds of the spline in `text`."""

    value: Expression
    low: float
    high: float
    text: str


class DesignMatrix:
    """Translates the linear predictors of one fitter.

    Attributes:
        limits: Of the splines that have been read, by their text.
    """

    def __init__(self, frame: pd.DataFrame, regressors: Any) -> None:
        self.frame, self.regressors = frame, regressors
        self.limits: dict[str, _Limit] = {}

    def predictor(self, parameter: str, coefficients: pd.Series, offset: float = 0.0) -> Expression:
        spec = self.regressors.mappings[parameter]
        if isinstance(spec, list):
            added = _INTERCEPT if self.regressors.force_intercept else None
            columns = [constant(1) if name == added else number(str(name)) for name in coefficients.index]
            return total(columns, coefficients.to_numpy(), offset)
        terms = []
        for row in spec.structure:
            # Cox's model drops the formula's intercept.
            weights = coefficients.reindex(row.columns, fill_value=0).to_numpy()
            bases = [[self._basis(spec, each) for each in term.factors] for term in row.scoped_terms]
            shapes = [[basis.coding.shape[1] for basis in own] for own in bases]
            ends = np.cumsum([prod(shape) for shape in shapes], dtype=int)
            if sum(map(prod, shapes)) != len(weights):
                raise NoBoundsError(f'the term "{row.term}" of its formula has columns of an unknown kind')
            for term, own, shape, part in zip(
                row.scoped_terms, bases, shapes, np.split(weights, ends), strict=False
            ):
                # The first factor's columns change fastest.
                terms.append(product(own, term.scale * part.reshape(shape, order="F")))
        return total(terms, np.ones(len(terms)), offset)

    def _basis(self, spec: Any, scoped: Any) -> Basis:
        factor = FittedFactor(scoped.factor.factor, spec, self.frame)
        node, text = factor.tree, factor.text
        if contrasts := spec.encoder_state.get(text, (None, {}))[1].get("contrasts"):
            indicators = self._rounded(_indicators(factor, contrasts.levels))
            if len(indicators) == 1 and scoped.reduced:
                return Basis(partial(total, indicators), np.zeros((1, 0)))
            return Basis(
                partial(total, indicators), contrasts.get_coding_matrix(scoped.reduced).to_numpy(float)
            )
        match node:
            case ast.Call(func=ast.Name(id="bs" | "cr" | "cs" | "cc" as name), args=[inner, *_]):
                return self._spline(
                    factor, node, name, self._rounded([factor.rows(inner)])[0], scoped.reduced
                )
            case ast.Call(func=ast.Name(id="poly"), args=[inner, *_]):
                value = factor.rows(inner)
                if not factor.option(node, "raw", 2, False):
                    return curves(piecewise, self._rounded([value])[0], orthogonal_basis(factor.state(node)))
                parts = [value**k for k in range(1, int(factor.option(node, "degree", 1, 1)) + 1)]
            case _:
                parts = [factor.rows(node)]
        return Basis(partial(total, self._rounded(parts)), np.eye(len(parts)))

    def _rounded(self, parts: list[Expression]) -> list[Expression]:
        """As they are computed from columns of the frame's own types."""
        columns = (each for each in in_order(parts) if each.operation == "number")
        return in_single(parts, [each for each in columns if is_single(self.frame[each.constants[0]].dtype)])

    def _spline(
        self, factor: FittedFactor, call: ast.Call, name: str, value: Expression, reduced: bool
    ) -> Basis:
        state, options = factor.state(call), {}
        beyond = extrapolation(factor, call, name)
        # formulaic takes a float32's distances from the knots in that type, and divides them by their gaps.
        knots = np.unique(state["knots"])
        places = _SPLINE_PLACES + np.abs(knots).max() / np.diff(knots).min()
        rounding = places * SINGLE if value.operation == "single" else 0
        if beyond in ("raise", "na"):
            self.limits[factor.text] = _Limit(value, state["lower_bound"], state["upper_bound"], factor.text)
            # A tolerance that reaches past a bound then adds nothing to what the original can answer.
            beyond = "clip"
        if name == "bs":
            options["degree"] = int(factor.option(call, "degree", 3, 3))
            options["include_intercept"] = bool(
                factor.option(call, "include_intercept", 4, False) and not reduced
            )
        form = periodic if is_periodic(state, beyond) else piecewise
        return curves(form, value, spline_basis(name, state, beyond, **options), rounding)


def extrapolation(factor: FittedFactor, call: ast.Call, name: str) -> str:
    """What formulaic was told to do outside the bounds of the spline `name`."""
    return factor.option(call, "extrapolation", 7, "raise" if name == "bs" else "extend")


def _indicators(factor: FittedFactor, levels: Sequence[Any]) -> list[Expression]:
    match factor.tree:
        case ast.Call(func=ast.Name(id="C"), args=[inner, *_]):
            value = factor.rows(inner)
        case _:
            value = factor.rows(factor.tree)
    if value.operation == "number":
        return [level(value.constants[0], each) for each in levels]
    if factor.is_truth(value):
        return [value if each else 1 - value for each in levels]
    if any(isinstance(each, str) for each in levels):
        factor.refuse(factor.tree)
    return [equal(value, float(each)) for each in levels]
