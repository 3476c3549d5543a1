"""The shapes by which a number's curve can bend away from a straight line."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline, PPoly

from robustsurv.models.additive.curves import Curve
from robustsurv.outcomes import Array

_DEGREE = 3
_INTERVALS = 6
# A number with fewer distinct values gets a line.
_FEWEST_VALUES = 4
# Bends are correlated over this share of the rows. Chosen on validation rows of the ten default datasets.
_CORRELATED_OVER = 0.35
# Shapes with less than this share of the first one's variance are left out.
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Bends:
    """Cubic B-splines with knots at the quantiles, combined into shapes that are equally likely a priori.

    Their coefficients follow a Gaussian process in the quantile, not in the value, so a skewed number
    bends where its rows are. Each shape levels off towards the outer knots, and is flat beyond.

    Attributes:
        knots: Distinct and rising.
        shapes: Shape (B-splines, shapes). The coefficients of each shape.
    """

    knots: Array
    shapes: Array

    @classmethod
    def of(cls, values: Array) -> "Bends | None":
        """None if `values` are too few to show a bend."""
        distinct = np.unique(values)
        if len(distinct) < _FEWEST_VALUES:
            return None
        knots = np.unique(np.quantile(values, np.linspace(0, 1, _INTERVALS + 1), method="inverted_cdf"))
        if len(knots) < _FEWEST_VALUES:  # most rows share one value
            knots = np.unique(np.quantile(distinct, np.linspace(0, 1, _FEWEST_VALUES)))
        # The two coefficients at each end are equal, which makes the slope there 0.
        place = np.pad(np.linspace(0, 1, len(knots)), 1, mode="edge")
        kernel = np.exp(-0.5 * ((place[:, None] - place) / _CORRELATED_OVER) ** 2)
        centring = np.eye(len(place)) - 1 / len(place)
        variances, vectors = np.linalg.eigh(centring @ kernel @ centring)
        kept = variances > _LEAST_VARIANCE * variances.max()
        return cls(knots, vectors[:, kept] * np.sqrt(variances[kept] * len(place) / variances.sum()))

    def design(self, values: Array) -> Array:
        """Each shape at `values`, shape (values, shapes)."""
        return self._spline(self.shapes)(values.clip(self.knots[0], self.knots[-1]))

    def curve(self, slope: float, amounts: Array) -> Curve:
        """``slope * x`` plus so much of each shape."""
        bend = self._spline(self.shapes @ amounts)

        def at(x: Array, order: int = 0) -> Array:
            return bend(x, order) + slope * (x, 1, 0, 0)[order]

        def powers(x: Array) -> Array:
            return np.array([at(x), at(x, 1), at(x, 2) / 2, at(x, 3) / 6])

        # A knot at each turning point makes every piece monotone.
        turns = PPoly(powers(self.knots[:-1])[::-1], self.knots).derivative().roots(extrapolate=False)
        knots = np.union1d(self.knots, turns[np.isfinite(turns)])
        below, above = ([float(at(end)), slope, 0, 0] for end in knots[[0, -1]])
        return Curve(knots, np.append(knots[0], knots), np.vstack([below, powers(knots[:-1]).T, above]))

    def _spline(self, coefficients: Array) -> BSpline:
        return BSpline(np.pad(self.knots, _DEGREE, mode="edge"), coefficients, _DEGREE)
