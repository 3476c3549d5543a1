"""formulaic's spline and polynomial bases, as piecewise polynomials with a last axis for their columns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import PPoly

from robustsurv.outcomes import Array

_ROUNDING = 1e-13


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
