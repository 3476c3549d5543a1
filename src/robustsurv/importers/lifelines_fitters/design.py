"""A fitted design matrix times its coefficients, as one expression of the raw columns.

formulaic's spline and polynomial bases become piecewise polynomials, with a last axis for their columns.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial
from scipy.interpolate import PPoly

from robustsurv.bounds.formulas.expression import (
    SINGLE,
    Expression,
    blurred,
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
from robustsurv.importers.lifelines_fitters.syntax import Factor
from robustsurv.importers.number_types import is_single
from robustsurv.outcomes import Array

_INTERCEPT = "Intercept"
# The last places that the rest of a spline's recurrence can lose.
_SPLINE_PLACES = 8
_ROUNDING = 1e-13


class _Limit(NamedTuple):
    """The original has no answer for a row whose `value` lies outside the bounds of the spline in `text`."""

    value: Expression
    low: float
    high: float
    text: str


class _Basis(NamedTuple):
    """A factor's columns, as weighted sums of its parts: levels, or a spline's curves.

    Attributes:
        combine: Gives the sum of the parts for these weights.
        coding: Shape (parts, columns).
    """

    combine: Callable[[Array], Expression]
    coding: Array
    is_curve: bool = False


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
                terms.append(_product(own, term.scale * part.reshape(shape, order="F")))
        return total(terms, np.ones(len(terms)), offset)

    def _basis(self, spec: Any, scoped: Any) -> _Basis:
        factor = Factor(scoped.factor.factor, spec, self.frame)
        node, text = factor.tree, factor.text
        if contrasts := spec.encoder_state.get(text, (None, {}))[1].get("contrasts"):
            indicators = self._rounded(_indicators(factor, contrasts.levels))
            if len(indicators) == 1 and scoped.reduced:
                return _Basis(partial(total, indicators), np.zeros((1, 0)))
            return _Basis(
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
                    return _curves(
                        piecewise, self._rounded([value])[0], _orthogonal_basis(factor.state(node))
                    )
                parts = [value**k for k in range(1, int(factor.option(node, "degree", 1, 1)) + 1)]
            case _:
                parts = [factor.rows(node)]
        return _Basis(partial(total, self._rounded(parts)), np.eye(len(parts)))

    def _rounded(self, parts: list[Expression]) -> list[Expression]:
        """As they are computed from columns of the frame's own types."""
        columns = (each for each in in_order(parts) if each.operation == "number")
        return in_single(parts, [each for each in columns if is_single(self.frame[each.constants[0]].dtype)])

    def _spline(self, factor: Factor, call: ast.Call, name: str, value: Expression, reduced: bool) -> _Basis:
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
        return _curves(form, value, _spline_basis(name, state, beyond, **options), rounding)


def extrapolation(factor: Factor, call: ast.Call, name: str) -> str:
    """What formulaic was told to do outside the bounds of the spline `name`."""
    return factor.option(call, "extrapolation", 7, "raise" if name == "bs" else "extend")


def _curves(form: Callable[..., Expression], value: Expression, basis: Any, rounding: float = 0) -> _Basis:
    """However many columns a spline has, it becomes one curve, whose range is exact.

    Args:
        rounding: How far off the original's columns can be.
    """

    def combine(weights: Array) -> Expression:
        curve = form(value, basis.x, basis.c @ weights)
        return blurred(curve, rounding, rounding * np.abs(weights).sum()) if rounding else curve

    return _Basis(combine, np.eye(basis.c.shape[-1]), True)


def _indicators(factor: Factor, levels: Sequence[Any]) -> list[Expression]:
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


def _product(bases: Sequence[_Basis], weights: Array) -> Expression:
    """The weighted sum of all products of one column of each basis. A curve is summed innermost."""
    for axis, basis in enumerate(bases):
        weights = np.moveaxis(np.tensordot(basis.coding, weights, (1, axis)), 0, axis)
    order = sorted(range(len(bases)), key=lambda axis: (bases[axis].is_curve, len(bases[axis].coding)))
    return _nested([bases[axis] for axis in order], weights.transpose(order))


def _nested(bases: Sequence[_Basis], weights: Array) -> Expression:
    if not bases or not weights.any():
        return constant(weights.sum())
    if len(bases) == 1:
        return bases[0].combine(weights)
    terms = [
        bases[0].combine(unit) * _nested(bases[1:], own)
        for unit, own in zip(np.eye(len(weights)), weights, strict=True)
    ]
    return total(terms, np.ones(len(terms)))


def through_pieces(function: Callable[[Array], Array], breaks: Array, degree: int) -> PPoly:
    """A function that is a polynomial between the `breaks`, recovered from ``degree + 1`` values in each.

    Args:
        function: Maps points to (points, columns).
    """
    nodes = (1 - np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))) / 2
    widths = np.diff(breaks)
    points = np.minimum(breaks[:-1] + nodes[:, None] * widths, np.nextafter(breaks[1:], -np.inf))
    scaled = np.linalg.solve(np.vander(nodes), function(points.ravel()).reshape(degree + 1, -1))
    # Rounding must not bend a straight end, which goes on for ever.
    scaled[np.abs(scaled) < _ROUNDING * np.abs(scaled).max(axis=0)] = 0
    scaled, units = scaled.reshape(*points.shape, -1), widths ** np.arange(degree, -1, -1)[:, None]
    return PPoly(np.divide(scaled, units[..., None], out=scaled, where=scaled != 0), breaks)


def with_ends(knots: Any) -> Array:
    """The distinct knots, and a piece before and after them."""
    knots = np.unique(np.asarray(knots, dtype=float))
    return np.array([knots[0] - np.ptp(knots), *knots, knots[-1] + np.ptp(knots)])


def is_periodic(state: Mapping[str, Any], beyond: str) -> bool:
    """Each of "cr", "cs" and "cc" takes the option ``cyclic``, so only its state tells."""
    return bool(state.get("cyclic")) and beyond == "extend"


def _spline_basis(name: str, state: Mapping[str, Any], beyond: str, **options: Any) -> PPoly:
    """The fitted basis of "bs", "cr", "cs" or "cc". One that repeats itself is given for one period.

    Args:
        beyond: What it does outside its bounds: "extend", "clip" or "zero".
    """
    from formulaic.transforms import TRANSFORMS

    def columns(points: Array) -> Array:
        found = TRANSFORMS[name](points, extrapolation=beyond, _state=dict(state), **options)
        return np.column_stack(list(found.values()))

    breaks = with_ends(state["knots"])
    if is_periodic(state, beyond):
        return through_pieces(columns, breaks[1:-1], 3)
    # The upper bound is a piece of its own: it still counts as inside, and repeated knots may jump there.
    breaks = np.insert(breaks, -1, np.nextafter(breaks[-2], np.inf))
    return through_pieces(columns, breaks, options.get("degree", 3))


def _orthogonal_basis(state: Mapping[str, Any]) -> PPoly:
    """The polynomials of "poly", by their three-term recurrence."""
    centres, norms = state["alpha"], state["norms2"]
    degree, start = len(centres), centres[0]
    found = [Polynomial([0]), Polynomial([1])]
    for k in range(degree):
        before = found[-2] * (norms[k] / norms[k - 1] if k else 0)
        found.append(Polynomial([start - centres[k], 1]) * found[-1] - before)
    columns = [
        np.pad(found[k + 1].coef, (0, degree - k))[::-1] / np.sqrt(norms[k]) for k in range(1, degree + 1)
    ]
    return PPoly(np.transpose(columns)[:, None], [start, start + np.sqrt(norms[1] / norms[0])])
