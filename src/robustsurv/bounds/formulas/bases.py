"""The columns of a design matrix, and their weighted sums, as expressions.

formulaic's spline and polynomial bases become piecewise polynomials, with a last axis for their columns.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import PPoly

from robustsurv.bounds.formulas.expression import Expression, blurred, constant, total
from robustsurv.outcomes import Array

_ROUNDING = 1e-13


class Basis(NamedTuple):
    """A factor's columns, as weighted sums of its parts: levels, or a spline's curves.

    Attributes:
        combine: Gives the sum of the parts for these weights.
        coding: Shape (parts, columns).
    """

    combine: Callable[[Array], Expression]
    coding: Array
    is_curve: bool = False


def curves(form: Callable[..., Expression], value: Expression, basis: Any, rounding: float = 0) -> Basis:
    """However many columns a spline has, it becomes one curve, whose range is exact.

    Args:
        rounding: How far off the original's columns can be.
    """

    def combine(weights: Array) -> Expression:
        curve = form(value, basis.x, basis.c @ weights)
        return blurred(curve, rounding, rounding * np.abs(weights).sum()) if rounding else curve

    return Basis(combine, np.eye(basis.c.shape[-1]), True)


def product(bases: Sequence[Basis], weights: Array) -> Expression:
    """The weighted sum of all products of one column of each basis. A curve is summed innermost."""
    for axis, basis in enumerate(bases):
        weights = np.moveaxis(np.tensordot(basis.coding, weights, (1, axis)), 0, axis)
    order = sorted(range(len(bases)), key=lambda axis: (bases[axis].is_curve, len(bases[axis].coding)))
    return _nested([bases[axis] for axis in order], weights.transpose(order))


def _nested(bases: Sequence[Basis], weights: Array) -> Expression:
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


def spline_basis(name: str, state: Mapping[str, Any], beyond: str, **options: Any) -> PPoly:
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


def orthogonal_basis(state: Mapping[str, Any]) -> PPoly:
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
