"""Transformers of numbers. Each does its sums in the original's order, so that thresholds stay in place."""

from functools import reduce
from math import factorial
from operator import mul
from typing import Any

import numpy as np

from robustsurv.errors import NoBoundsError
from robustsurv.expressions.expression import (
    Expression,
    applied,
    constant,
    filled,
    log,
    maximum,
    minimum,
    periodic,
    piecewise,
    steps,
    total,
)
from robustsurv.outcomes import Array
from robustsurv.predictors.trees import exact_thresholds

# Where a spline's pieces begin between two knots. A basis function dies away towards a knot, and a tree
# may split on its tiny values there. A polynomial that began far off would give those as rounding.
_STARTS = 1 - 2.0 ** np.array([0, -7, -14])


def standard_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    return _scaled(values, step.mean_ if step.with_mean else None, step.scale_ if step.with_std else None)


def robust_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    return _scaled(values, step.center_, step.scale_)


def max_abs_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    scaled = _scaled(values, None, step.scale_)
    return _clipped(scaled, -1, 1) if getattr(step, "clip", False) else scaled


def min_max_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    scaled = [
        total([v], [scale], least) for v, scale, least in zip(values, step.scale_, step.min_, strict=True)
    ]
    return _clipped(scaled, *step.feature_range) if step.clip else scaled


def binarizer(step: Any, values: list[Expression]) -> list[Expression]:
    return [value > step.threshold for value in values]


def bins(step: Any, values: list[Expression]) -> list[Expression]:
    found = []
    for value, edges in zip(values, step.bin_edges_, strict=True):
        last_below = exact_thresholds(edges[1:-1], single=step.dtype == np.float32, strict=True)
        count = len(edges) - 1
        heights = [np.arange(count)] if step.encode == "ordinal" else np.eye(count)
        found += [steps(value, np.nextafter(last_below, np.inf), each) for each in heights]
    return found


def polynomial(step: Any, values: list[Expression]) -> list[Expression]:
    terms = ([values[j] ** int(powers[j]) for j in np.flatnonzero(powers)] for powers in step.powers_)
    return [reduce(mul, factors) if factors else constant(1) for factors in terms]


def power(step: Any, values: list[Expression]) -> list[Expression]:
    found = []
    for value, exponent in zip(values, step.lambdas_, strict=True):
        if step.method == "box-cox":
            found.append(_box_cox(log(value), exponent))
        else:
            above, below = (applied("log1p", maximum(each, 0)) for each in (value, -value))
            found.append(_box_cox(above, exponent) - _box_cox(below, 2 - exponent))
    # scikit-learn keeps these means and deviations nowhere else.
    return standard_scaler(step._scaler, found) if step.standardize else found


def principal_components(step: Any, values: list[Expression]) -> list[Expression]:
    found = [total(values, weights, -step.mean_ @ weights) for weights in step.components_]
    deviations = np.sqrt(step.explained_variance_).clip(np.finfo(float).eps)
    return _scaled(found, None, deviations if step.whiten else None)


def splines(step: Any, values: list[Expression]) -> list[Expression]:
    # In these cases scikit-learn does not compute what it documents.
    if (step.degree == 0 and step.extrapolation in ("constant", "linear")) or (
        step.degree == 1 and step.extrapolation == "linear" and len(values) > 1
    ):
        raise NoBoundsError(
            f'SplineTransformer extrapolates irregularly with degree={step.degree} and "{step.extrapolation}"'
        )
    found, form = [], periodic if step.extrapolation == "periodic" else piecewise
    for value, spline in zip(values, step.bsplines_, strict=True):
        breaks, coefficients = _pieces(spline, step.extrapolation)
        for basis in coefficients[: None if step.include_bias else -1]:
            curve = form(value, breaks, basis)
            found.append(filled(curve, 0) if getattr(step, "handle_missing", "") == "zeros" else curve)
    return found


def _pieces(spline: Any, extrapolation: str) -> tuple[Array, Array]:
    """The breaks, and coefficients of the shape (basis functions, degree + 1, pieces)."""
    degree = spline.k
    knots = np.unique(spline.t[degree : len(spline.t) - degree])
    if len(knots) < 2:
        raise NoBoundsError("SplineTransformer was fitted on a constant column")
    breaks = np.unique([*(knots[:-1, None] + np.diff(knots)[:, None] * _STARTS).ravel(), knots[-1]])
    at = np.array([spline(breaks, nu=order) / factorial(order) for order in range(degree, -1, -1)]).T
    if extrapolation not in ("constant", "linear"):
        return breaks, np.moveaxis(at[:, :-1], 1, 2)
    first, last = at[:, :1].copy(), at[:, -1:].copy()
    for end in (first, last):
        end[:, :, : -1 if extrapolation == "constant" else -2] = 0
    width = knots[-1] - knots[0]
    first[:, :, -1] -= width * first[:, :, -2]
    pieces = np.concatenate([first, at[:, :-1], last], axis=1)
    return np.array([knots[0] - width, *breaks, knots[-1] + width]), np.moveaxis(pieces, 1, 2)


def _box_cox(logarithm: Expression, exponent: float) -> Expression:
    if abs(exponent) < np.spacing(1.0):
        return logarithm
    return applied("expm1", float(exponent) * logarithm) / float(exponent)


def _scaled(values: list[Expression], centres: Array | None, scales: Array | None) -> list[Expression]:
    if centres is not None:
        values = [total([value], [1], -centre) for value, centre in zip(values, centres, strict=True)]
    if scales is not None:
        values = [value / float(scale) for value, scale in zip(values, scales, strict=True)]
    return values


def _clipped(values: list[Expression], low: float, high: float) -> list[Expression]:
    return [minimum(maximum(value, low), high) for value in values]
