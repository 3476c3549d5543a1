"""Smooth curves by penalised likelihood, with each penalty learnt from the training rows."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.interpolate import BSpline, PPoly

from robustsurv.data.schema import clipping_ends
from robustsurv.data.splits import Split
from robustsurv.models.additive.curves import AdditiveCurves, PiecewiseCubic
from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.solver import Covariance, Newton, RowNewton, newton
from robustsurv.survival.variance import sandwich_patients

_DEGREE = 3
_INTERVALS = 6
# A number with fewer distinct values gets a line.
_FEWEST_VALUES = 4
# A spline's coefficients are correlated over this share of the rows. Chosen on validation rows of the ten
# default datasets.
_CORRELATED_OVER = 0.35
# Shapes with less than this share of the first one's variance are left out.
_LEAST_VARIANCE = 1e-3
# The first guess at the size of a log hazard ratio: per standard deviation, of a level, and of a spline.
_LINE, _LEVEL, _SPLINE = range(3)
_FIRST_VARIANCES = np.array([0.3, 0.4, 0.07]) ** 2
# How many coefficients' worth of evidence pull a term to its kind, and a kind to the first guess.
# These and the guesses were chosen on validation rows of the ten default datasets, and hardly matter there.
_TERM_POOLING, _KIND_POOLING = 8, 1
_ROUNDS = 60
# Changes of the log variances in a round.
_VARIANCES_SETTLED, _VARIANCES_CREEP = 0.01, 0.3
_EXTRAPOLATED_ROUNDS = 4
# A wide table's priors start with at most this variance of a row's log-hazard.
_WIDE_START = 4
_FINAL_GRADIENT = 1e-7


@dataclass(frozen=True)
class SplineBasis:
    """The shapes by which a number's curve can bend away from a straight line, all equally likely a priori.

    They combine cubic B-splines with knots at the quantiles. Their coefficients follow a Gaussian process in
    the quantile, not in the value, so a skewed number bends where its rows are. Each shape levels off towards
    the outer knots, and is flat beyond.

    Attributes:
        knots: Distinct and rising.
        shapes: All of them as one spline, with a value for each.
    """

    knots: Array
    shapes: BSpline

    @classmethod
    def of_columns(cls, x: Array) -> dict[int, Self]:
        """For each column that has enough values to show a bend."""
        ordered = np.sort(x.T.copy())
        quantiles = np.quantile(ordered, np.linspace(0, 1, _INTERVALS + 1), axis=1, method="inverted_cdf")
        found = {}
        for j in np.flatnonzero(np.count_nonzero(np.diff(ordered), axis=1) + 1 >= _FEWEST_VALUES).tolist():
            knots = np.unique(quantiles[:, j])
            if len(knots) < _FEWEST_VALUES:  # most rows share one value
                knots = np.unique(np.quantile(np.unique(ordered[j]), np.linspace(0, 1, _FEWEST_VALUES)))
            padded = knots.take(np.arange(-_DEGREE, len(knots) + _DEGREE), mode="clip")
            found[j] = cls(knots, BSpline.construct_fast(padded, _shapes(len(knots)), _DEGREE))
        return found

    def __len__(self) -> int:
        return self.shapes.c.shape[1]

    def design(self, values: Array) -> Array:
        """Each shape at `values`, shape (values, shapes)."""
        return self.shapes(values.clip(self.knots[0], self.knots[-1]))

    def curve(self, slope: float, amounts: Array) -> PiecewiseCubic:
        """``slope * x`` plus so much of each shape."""
        knots, spline = self.knots, BSpline.construct_fast(self.shapes.t, self.shapes.c @ amounts, _DEGREE)

        def powers(x: Array) -> Array:
            return np.array(
                [spline(x) + slope * x, spline(x, 1) + slope, spline(x, 2) / 2, spline(x, 3) / 6]
            ).T

        cubics = powers(knots)
        # A knot at each turning point makes every piece monotone.
        if turns := _turning_points(knots, cubics):
            knots = np.union1d(knots, turns)
            cubics = powers(knots)
        cubics = cubics.take(np.arange(-1, len(knots)), axis=0, mode="clip")
        cubics[[0, -1], 1:] = slope, 0, 0
        return PiecewiseCubic(knots, np.append(knots[0], knots), cubics)


@cache
def _shapes(knots: int) -> Array:
    """Each shape's coefficients on so many knots, shape (B-splines, shapes)."""
    # The two coefficients at each end are equal, which makes the slope there 0.
    place = np.pad(np.linspace(0, 1, knots), 1, mode="edge")
    kernel = np.exp(-0.5 * ((place[:, None] - place) / _CORRELATED_OVER) ** 2)
    centring = np.eye(len(place)) - 1 / len(place)
    variances, vectors = np.linalg.eigh(centring @ kernel @ centring)
    kept = variances > _LEAST_VARIANCE * variances.max()
    return np.ascontiguousarray(vectors[:, kept] * np.sqrt(variances[kept] * len(place) / variances.sum()))


def _turning_points(knots: Array, cubics: Array) -> list[float]:
    """Where the cubics that start at the `knots` have the slope 0 before the next one."""
    slopes = np.ascontiguousarray((cubics[:-1, :0:-1] * (3, 2, 1)).T)
    return list(filter(math.isfinite, PPoly.construct_fast(slopes, knots).roots(extrapolate=False)))


def encoded_ends(split: Split, clip: bool = True) -> Array:
    """Each number's `clipping_ends`. They are infinite for a category, also if it is a number."""
    learnt, x = split.preprocessor, split.x
    ends, whole = (
        np.full((2, x.shape[1]), [[-np.inf], [np.inf]]),
        {*learnt.schema_.two_valued, *learnt.schema_.category_of},
    )
    own = [j for j, name in enumerate(learnt.numeric_) if clip and name not in whole and np.ptp(x[:, j])]
    ends[:, own] = clipping_ends(x[:, own])
    return ends


@dataclass(frozen=True)
class CurveBasis:
    """A line for each encoded column, then the `splines` of each number that has some.

    Attributes:
        unit: Of each line, in encoded units: a number's standard deviation, or a level's step from 0 to 1.
        term: For each coefficient, the term whose variance it shares.
        kind: Of each term.
        ends: To which each encoded column is clipped, shape (2, columns).
    """

    unit: Array
    splines: dict[int, SplineBasis]
    term: Array
    kind: Array
    ends: Array

    @classmethod
    def of(cls, split: Split, clip: bool) -> Self:
        learnt, numbers, ends = (
            split.preprocessor,
            len(split.preprocessor.numeric_),
            encoded_ends(split, clip),
        )
        splines = SplineBasis.of_columns(split.x[:, :numbers].clip(*ends[:, :numbers]))
        unit = np.where(np.arange(split.x.shape[1]) < numbers, learnt.deviation_, 1) / learnt.divisor_
        sizes = [[1] * numbers, list(map(len, learnt.levels_.values())), list(map(len, splines.values()))]
        kind = np.repeat([_LINE, _LEVEL, _SPLINE], list(map(len, sizes)))
        term = np.repeat(np.arange(len(kind)), [n for each in sizes for n in each])
        return cls(unit, splines, term, kind, ends)

    def design(self, x: Array) -> Array:
        """Of the encoded rows `x`, less each of its columns' middle value."""
        x = x.clip(*self.ends)
        columns = np.vstack(
            [(x / self.unit).T, *(each.design(x[:, j]).T for j, each in self.splines.items())]
        )
        columns = np.ascontiguousarray(columns)
        return np.subtract(columns.T, np.sort(columns)[:, len(x) // 2], order="C")

    def contrast(self, columns: Array, values: Array, reference: Array) -> tuple[Array, Array]:
        """The coefficients of some encoded `columns`, and their design at `values` less the reference's."""
        values, reference = (each.clip(*self.ends[:, columns]) for each in (values, reference))
        places, parts = [columns], [(values - reference) / self.unit[columns]]
        for k, j in enumerate(columns.tolist()):
            if j in self.splines:
                design = self.splines[j].design(np.append(values[:, k], reference[k]))
                places.append(self._spline_places[j])
                parts.append(design[:-1] - design[-1])
        return np.concatenate(places), np.hstack(parts)

    @cached_property
    def _spline_places(self) -> dict[int, Array]:
        terms = np.flatnonzero(self.kind == _SPLINE)
        starts, ends = (np.searchsorted(self.term, terms, side) for side in ("left", "right"))
        return dict(zip(self.splines, map(np.arange, starts, ends), strict=True))

    def curves(self, coefficients: Array) -> AdditiveCurves:
        slopes, places = coefficients[: len(self.unit)] / self.unit, self._spline_places
        fitted = (
            self.splines[j].curve(slope, coefficients[places[j]])
            if j in places
            else PiecewiseCubic.line(slope)
            for j, slope in enumerate(slopes)
        )
        return AdditiveCurves.of(list(map(PiecewiseCubic.flat_beyond, fitted, *self.ends)))

    def updated(self, variances: Array, fit: Newton) -> Array:
        """Each term's squared size over its effective number of coefficients (Schall, 1991), pooled."""
        size = np.bincount(self.term, fit.target**2)
        count = np.bincount(self.term, 1 - fit.variances() / variances[self.term])
        of_kind = np.bincount(self.kind, size, 3) + _KIND_POOLING * _FIRST_VARIANCES
        of_kind /= np.bincount(self.kind, count, 3) + _KIND_POOLING
        return (size + _TERM_POOLING * of_kind[self.kind]) / (count + _TERM_POOLING)


@dataclass(frozen=True)
class SmoothFit:
    """`patient` is each training row's, if the intervals need the sandwich variance."""

    basis: CurveBasis
    posterior: Newton
    patient: Array | None

    @property
    def curves(self) -> AdditiveCurves:
        return self.basis.curves(self.posterior.coefficients)

    def standard_errors(self, columns: Array, values: Array, reference: Array) -> Array:
        """Of the log hazard ratios of the encoded `reference` row, with `values` in some of its `columns`."""
        places, contrast = self.basis.contrast(columns, values, reference[columns])
        return np.sqrt(np.maximum(((contrast @ self._covariance(places)) * contrast).sum(1), 0))

    @cached_property
    def _covariance(self) -> Covariance:
        return self.posterior.covariance(self.patient)


def fit_smooth(split: Split, shrinkage: float, clip: bool = True) -> SmoothFit:
    """Every coefficient has a normal prior, whose learnt variance is then divided by `shrinkage`."""
    basis, train = CurveBasis.of(split, clip), split.train
    loss, design = CoxLoss(train.outcomes, train.weight, "efron"), basis.design(split.x)
    learnt = newton(loss, design, 1 / _FIRST_VARIANCES[basis.kind[basis.term]], rough=True)
    _learn_variances(basis, learnt)
    fit = newton(loss, design, shrinkage * learnt.precision, learnt.coefficients)
    fit.converge(_FINAL_GRADIENT)
    return SmoothFit(basis, fit, sandwich_patients(train.patient, train.weight))


def _learn_variances(basis: CurveBasis, fit: Newton) -> None:
    """Take turns at a step of the `fit` and at new variances for its priors, until those settle.

    With more coefficients than rows, the first guess is far too large, and the variances creep towards their
    end. So they start smaller there, and each round extrapolates from the last few.
    """
    variances, wide = _FIRST_VARIANCES[basis.kind], isinstance(fit, RowNewton)
    if wide:
        expected = np.einsum("ij,ij->j", fit.design, fit.design) @ variances[basis.term] / len(fit.design)
        variances = variances * _WIDE_START / max(expected, _WIDE_START)
        fit.penalise(1 / variances[basis.term])
    recent = deque[tuple[Array, Array]](maxlen=_EXTRAPOLATED_ROUNDS)
    for _ in range(_ROUNDS):
        fit.step()
        before, variances = variances, basis.updated(variances, fit)
        change = np.log(variances / before)
        if wide and _VARIANCES_SETTLED <= np.abs(change).max() < _VARIANCES_CREEP:
            recent.append((np.log(variances), change))
            # Anderson (1965): the mix of the recent rounds whose changes cancel best.
            moves, changes = np.diff(np.array(recent), axis=0).transpose(1, 2, 0)
            variances = variances / np.exp((moves @ np.linalg.lstsq(changes, change)[0]).clip(-1, 1))
        fit.penalise(1 / variances[basis.term])
        if np.abs(change).max() < _VARIANCES_SETTLED:
            break
