"""Smooth curves by penalised likelihood, with each penalty learnt from the training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from robustsurv.data.splits import Split
from robustsurv.models.additive.curves import Curve, Curves
from robustsurv.models.additive.posterior import Covariance, DensePosterior, Posterior
from robustsurv.models.additive.splines import Bends
from robustsurv.models.additive.wide import WidePosterior
from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss

# The first guess at the size of a log hazard ratio: per standard deviation, of a level, and of a bend.
_LINE, _LEVEL, _BEND = range(3)
_FIRST_VARIANCES = np.array([0.3, 0.4, 0.07]) ** 2
# How many coefficients' worth of evidence pull a term to its kind, and a kind to the first guess.
# These and the guesses were chosen on validation rows of the ten default datasets, and hardly matter there.
_TERM_POOLING, _KIND_POOLING = 8, 1
_ROUNDS = 60
# With more coefficients, which some 60 numbers have, inverting the Hessian at every step takes too long.
_MOST_DENSE = 300
_VARIANCES_SETTLED, _SETTLED = 0.01, 1e-10


@dataclass(frozen=True)
class Basis:
    """A line for each encoded column, then the `bends` of each number that has some.

    Attributes:
        unit: Of each line, in encoded units: a number's standard deviation, or a level's step from 0 to 1.
        term: For each coefficient, the term whose variance it shares.
        kind: Of each term.
    """

    unit: Array
    bends: dict[int, Bends]
    term: Array
    kind: Array

    @classmethod
    def of(cls, split: Split) -> Self:
        learnt, numbers = split.preprocessor, len(split.preprocessor.numeric_)
        bends = {j: found for j in range(numbers) if (found := Bends.of(split.x[:, j]))}
        unit = np.where(np.arange(split.x.shape[1]) < numbers, learnt.deviation_, 1) / learnt.divisor_
        sizes = [
            [1] * numbers,
            list(map(len, learnt.levels_.values())),
            [b.shapes.shape[1] for b in bends.values()],
        ]
        kind = np.repeat([_LINE, _LEVEL, _BEND], list(map(len, sizes)))
        return cls(unit, bends, np.repeat(np.arange(len(kind)), [n for each in sizes for n in each]), kind)

    def design(self, x: Array) -> Array:
        return np.hstack([x / self.unit, *(each.design(x[:, j]) for j, each in self.bends.items())])

    def contrast(self, x: Array, reference: Array) -> tuple[Array, Array]:
        """The coefficients in whose design the rows `x` differ from the `reference` row, and by how much."""
        lines = np.flatnonzero((x != reference).any(axis=0))
        places, parts = [lines], [(x[:, lines] - reference[lines]) / self.unit[lines]]
        for j in filter(self.bends.__contains__, map(int, lines)):
            places.append(self._bend_places[j])
            parts.append(self.bends[j].design(x[:, j]) - self.bends[j].design(reference[[j]]))
        return np.concatenate(places), np.hstack(parts)

    @cached_property
    def _bend_places(self) -> dict[int, Array]:
        terms = np.flatnonzero(self.kind == _BEND)
        starts, ends = (np.searchsorted(self.term, terms, side) for side in ("left", "right"))
        return dict(zip(self.bends, map(np.arange, starts, ends), strict=True))

    def curves(self, coefficients: Array) -> Curves:
        slopes = coefficients[: len(self.unit)] / self.unit
        curves = [Curve.line(slope) for slope in slopes]
        for j, each in self.bends.items():
            curves[j] = each.curve(slopes[j], coefficients[self._bend_places[j]])
        return Curves.of(curves)

    def updated(self, variances: Array, fit: Posterior) -> Array:
        """Each term's squared size over its effective number of coefficients (Schall, 1991), pooled."""
        size = np.bincount(self.term, fit.mean**2)
        count = np.bincount(self.term, 1 - fit.variances / variances[self.term])
        of_kind = np.bincount(self.kind, size, 3) + _KIND_POOLING * _FIRST_VARIANCES
        of_kind /= np.bincount(self.kind, count, 3) + _KIND_POOLING
        return (size + _TERM_POOLING * of_kind[self.kind]) / (count + _TERM_POOLING)


@dataclass(frozen=True)
class SmoothFit:
    """`patient` is each training row's, if the intervals need the sandwich variance."""

    basis: Basis
    posterior: Posterior
    patient: Array | None

    @property
    def curves(self) -> Curves:
        return self.basis.curves(self.posterior.at)

    def standard_errors(self, x: Array, reference: Array) -> Array:
        """Of the log hazard ratios of the encoded rows `x` against the one `reference` row."""
        places, contrast = self.basis.contrast(x, reference)
        return np.sqrt(((contrast @ self._covariance(places)) * contrast).sum(1).clip(min=0))

    @cached_property
    def _covariance(self) -> Covariance:
        return self.posterior.covariance(self.patient)


def fit_smooth(split: Split, shrinkage: float) -> SmoothFit:
    """Every coefficient has a normal prior, whose learnt variance is then divided by `shrinkage`."""
    basis, train = Basis.of(split), split.train
    design = basis.design(split.x)
    design -= np.median(design, axis=0)
    loss = CoxLoss(train.outcomes, train.weight, "efron")
    variances, start = _FIRST_VARIANCES[basis.kind], np.zeros(len(basis.term))
    begin = WidePosterior.of if len(start) > _MOST_DENSE else DensePosterior.of
    fit: Posterior = begin(loss, design, start, 1 / variances[basis.term])
    for _ in range(_ROUNDS):
        fit = fit.stepped()
        before, variances = variances, basis.updated(variances, fit)
        fit = fit.penalised(1 / variances[basis.term])
        if np.abs(np.log(variances / before)).max() < _VARIANCES_SETTLED:
            break
    fit = fit.penalised(shrinkage * fit.precision)
    for _ in range(_ROUNDS):
        before_step, fit = fit.loss, fit.stepped()
        if before_step - fit.loss < _SETTLED * (1 + before_step):
            break
    # A row of weight 2 is not two patients, nor are two rows of one. The Hessian overstates what they show.
    patient = pd.factorize(train.patient)[0]
    independent = np.ptp(train.weight) == 0 and patient.max() + 1 == len(patient)
    return SmoothFit(basis, fit, None if independent else patient)
