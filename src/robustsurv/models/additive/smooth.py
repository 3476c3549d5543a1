"""Smooth curves by penalised likelihood, with each penalty learnt from the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from robustsurv.data.splits import Split
from robustsurv.models.additive.curves import Curve, Curves
from robustsurv.models.additive.splines import Bends
from robustsurv.models.shared.cox_loss import CoxLoss, Expansion
from robustsurv.outcomes import Array

# The first guess at the size of a log hazard ratio: per standard deviation, of a level, and of a bend.
_LINE, _LEVEL, _BEND = range(3)
_FIRST_VARIANCES = np.array([0.3, 0.4, 0.07]) ** 2
# How many coefficients' worth of evidence pull a term to its kind, and a kind to the first guess.
# These and the guesses were chosen on validation rows of the ten default datasets, and hardly matter there.
_TERM_POOLING, _KIND_POOLING = 8, 1
_ROUNDS, _HALVINGS = 60, 40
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

    def curves(self, coefficients: Array) -> Curves:
        slopes = coefficients[: len(self.unit)] / self.unit
        curves = [Curve.line(slope) for slope in slopes]
        for term, (j, each) in zip(np.flatnonzero(self.kind == _BEND), self.bends.items(), strict=True):
            curves[j] = each.curve(slopes[j], coefficients[self.term == term])
        return Curves.of(curves)

    def updated(self, variances: Array, fit: "_Posterior") -> Array:
        """Each term's squared size over its effective number of coefficients (Schall, 1991), pooled."""
        size = np.bincount(self.term, fit.mean**2)
        count = np.bincount(self.term, 1 - np.diag(fit.covariance) / variances[self.term])
        of_kind = np.bincount(self.kind, size, 3) + _KIND_POOLING * _FIRST_VARIANCES
        of_kind /= np.bincount(self.kind, count, 3) + _KIND_POOLING
        return (size + _TERM_POOLING * of_kind[self.kind]) / (count + _TERM_POOLING)


@dataclass(frozen=True)
class _Posterior:
    """Laplace's approximation, from the likelihood's `expansion` at the coefficients `at`."""

    at: Array
    expansion: Expansion
    precision: Array

    @cached_property
    def covariance(self) -> Array:
        return cho_solve(cho_factor(self.expansion.hessian + np.diag(self.precision)), np.eye(len(self.at)))

    @cached_property
    def mean(self) -> Array:
        return self.at - self.covariance @ (self.expansion.gradient + self.precision * self.at)

    @property
    def loss(self) -> float:
        return self.expansion.loss + float(self.precision @ self.at**2) / 2

    # A step that is too long can underflow a risk set. Its loss is then no number, and it is halved.
    @np.errstate(all="ignore")
    def stepped(self, likelihood: Callable[[Array], Expansion]) -> "_Posterior":
        """After a step of Newton's method, halved until the loss falls."""
        for halvings in range(_HALVINGS):
            at = self.at + (self.mean - self.at) / 2**halvings
            moved = _Posterior(at, likelihood(at), self.precision)
            if -np.inf < moved.loss <= self.loss * (1 + 1e-12) and np.isfinite(moved.expansion.hessian).all():
                return moved
        return self


@dataclass(frozen=True)
class SmoothFit:
    basis: Basis
    coefficients: Array
    covariance: Array

    @property
    def curves(self) -> Curves:
        return self.basis.curves(self.coefficients)

    def standard_errors(self, x: Array, reference: Array) -> Array:
        """Of the log hazard ratios of the encoded rows `x` against the one `reference` row."""
        contrast = self.basis.design(x) - self.basis.design(reference[None])
        return np.sqrt(((contrast @ self.covariance) * contrast).sum(1).clip(min=0))


def fit_smooth(split: Split, shrinkage: float) -> SmoothFit:
    """Every coefficient has a normal prior, whose learnt variance is then divided by `shrinkage`."""
    basis, train = Basis.of(split), split.train
    design = basis.design(split.x)
    design -= np.median(design, axis=0)
    loss = CoxLoss(train.outcomes, train.weight, "efron")
    likelihood = partial(loss.expansion, design)
    variances, start = _FIRST_VARIANCES[basis.kind], np.zeros(len(basis.term))
    fit = _Posterior(start, likelihood(start), 1 / variances[basis.term])
    for _ in range(_ROUNDS):
        fit = fit.stepped(likelihood)
        before, variances = variances, basis.updated(variances, fit)
        fit = _Posterior(fit.at, fit.expansion, 1 / variances[basis.term])
        if np.abs(np.log(variances / before)).max() < _VARIANCES_SETTLED:
            break
    fit = _Posterior(fit.at, fit.expansion, shrinkage * fit.precision)
    for _ in range(_ROUNDS):
        before_step, fit = fit.loss, fit.stepped(likelihood)
        if before_step - fit.loss < _SETTLED * (1 + before_step):
            break
    covariance = fit.covariance
    if np.ptp(train.weight) > 0:
        # A row of weight 2 is not two patients, so the Hessian overstates what is known (Binder, 1992).
        influences = loss.influences(design, fit.at)
        covariance = covariance @ (influences.T @ influences + np.diag(fit.precision)) @ covariance
    return SmoothFit(basis, fit.at, covariance)
