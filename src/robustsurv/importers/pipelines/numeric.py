"""Transformers of numbers. Each does its sums in the original's order, so that thresholds stay in place."""

from functools import reduce
from math import factorial
from operator import truediv
from typing import Any

import numpy as np

from robustsurv.bounds.formulas.expression import (
    DOUBLE,
    LAST_PLACES,
    Expression,
    applied,
    blurred,
    constant,
    double,
    filled,
    log,
    maximum,
    minimum,
    periodic,
    piecewise,
    steps,
    total,
)
from robustsurv.bounds.trees import exact_thresholds
from robustsurv.errors import NoBoundsError
from robustsurv.importers.pipelines.inputs import asked
from robustsurv.outcomes import Array

# Where a spline's pieces begin between two knots. A basis function dies away towards a knot, and a tree
# may split on its tiny values there. A polynomial that began far off would give those as rounding.
# The last two are for a recorded value that misses a knot by the rounding of a float32, or of a float64.
_STARTS = 1 - 2.0 ** np.array([0, -7, -14, -21, -42])
# How far off a piece can be, as a share and as an amount. Within one, a cubic falls by a factor of 2**21.
_SPLINE_ROUNDING = (2.0**24 * DOUBLE, 16 * DOUBLE)


def standard_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    return _scaled(values, step.mean_ if step.with_mean else None, step.scale_ if step.with_std else None)


def robust_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    centred = _scaled(values, step.center_, None)
    return centred if step.scale_ is None else list(map(truediv, centred, map(double, step.scale_)))


def max_abs_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    scaled = _scaled(values, None, step.scale_)
    return _clipped(scaled, -1, 1) if getattr(step, "clip", False) else scaled


def sparse_scaler(step: Any, values: list[Expression]) -> list[Expression]:
    """A sparse matrix is never centred, and is multiplied by the inverse of its scale."""
    if step.scale_ is not None:
        values = [
            applied("product", v, double(each)) for v, each in zip(values, 1 / step.scale_, strict=True)
        ]
    return _clipped(values, -1, 1) if getattr(step, "clip", False) else values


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
    terms = ([values[j] for j in np.repeat(range(len(values)), powers)[::-1]] for powers in step.powers_)
    return [
        reduce(lambda rest, value: value * rest, factors) if factors else constant(1) for factors in terms
    ]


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
    """A matrix product adds in an unknown order, so each of its terms is blurred."""
    share, mean = (len(values) + 2) * DOUBLE, step.mean_.astype(float)
    values = [blurred(value, share, share * abs(centre)) for value, centre in zip(values, mean, strict=True)]
    found = [total(values, weights, -mean @ weights) for weights in step.components_]
    deviations = np.sqrt(step.explained_variance_).clip(np.finfo(step.explained_variance_.dtype).eps)
    return _scaled(found, None, deviations if step.whiten else None)


def splines(step: Any, values: list[Expression]) -> list[Expression]:
    if step.degree == 0 and step.extrapolation == "constant":
        raise NoBoundsError('SplineTransformer fails above its last knot with degree=0 and "constant"')
    found = []
    for index, value in enumerate(values):
        breaks, coefficients = _pieces(step, index)
        for basis in coefficients:
            if step.extrapolation != "periodic":
                curve = piecewise(value, breaks, basis)
            else:
                first, last = basis[-1, [1, -2]]
                seam = [float(last)] if abs(last - first) > _SPLINE_ROUNDING[1] else []
                curve = periodic(value, breaks[1:-2], basis[:, 1:-2], *seam)
            curve = blurred(curve, *_SPLINE_ROUNDING)
            found.append(filled(curve, 0) if getattr(step, "handle_missing", "") == "zeros" else curve)
    return found


def _pieces(step: Any, index: int) -> tuple[Array, Array]:
    """The breaks of one column, and coefficients of the shape (basis functions, degree + 1, pieces).

    Where the first or last knot repeats, the curves jump there. So what lies below the first is a piece of
    its own, and so are the last knot and what lies above it.
    """
    spline, degree = step.bsplines_[index], step.degree
    knots = np.unique(spline.t[degree : len(spline.t) - degree])
    if len(knots) < 2:
        raise NoBoundsError("SplineTransformer was fitted on a constant column")
    inner = np.unique([*(knots[:-1, None] + np.diff(knots)[:, None] * _STARTS).ravel(), knots[-1]])
    below, above, width = np.nextafter(knots[0], -np.inf), np.nextafter(knots[-1], np.inf), np.ptp(knots)
    starts, is_linear = np.array([below, *inner, above]), step.extrapolation == "linear"
    if is_linear and degree < 2:
        # After the first column, scikit-learn starts to extrapolate these at an inner knot.
        starts, degree = np.unique([below, *knots, *np.nextafter(knots, np.inf)]), 1
    at = np.array([spline(starts, nu=k, extrapolate=True) / factorial(k) for k in range(degree, -1, -1)]).T
    at = np.moveaxis(at[: None if step.include_bias else -1], 1, 2)
    breaks = np.append(starts, above + width)
    if is_linear or step.extrapolation == "constant":
        # Only some basis functions go on, so the straight pieces are asked for, at two points each.
        straight = np.arange(len(starts)) if is_linear and degree == 1 else np.array([0, len(starts) - 1])
        ends = np.append(below - width, np.nextafter(breaks[2:], -np.inf))[straight]
        columns = [np.full(2 * len(straight), each.t[each.k]) for each in step.bsplines_]
        columns[index] = np.append(starts[straight], ends)
        first, second = np.split(asked(step, columns)[:, index * len(at) :][:, : len(at)].T, 2, axis=1)
        at[:, :, straight] = 0
        at[:, -1, straight], run = first, ends - starts[straight]
        at[:, -2, straight] = (second - first) / np.where(run == 0, 1, run)
    return breaks, at


def _box_cox(logarithm: Expression, exponent: float) -> Expression:
    """SciPy takes its logs and exponentials from another library than NumPy."""
    logarithm = blurred(logarithm, LAST_PLACES * DOUBLE)
    if abs(exponent) < np.spacing(1.0):
        return logarithm
    return blurred(applied("expm1", float(exponent) * logarithm), LAST_PLACES * DOUBLE) / float(exponent)


def _scaled(values: list[Expression], centres: Array | None, scales: Array | None) -> list[Expression]:
    if centres is not None:
        values = [total([value], [1], -centre) for value, centre in zip(values, centres, strict=True)]
    if scales is not None:
        values = [value / float(scale) for value, scale in zip(values, scales, strict=True)]
    return values


def _clipped(values: list[Expression], low: float, high: float) -> list[Expression]:
    return [minimum(maximum(value, low), high) for value in values]
