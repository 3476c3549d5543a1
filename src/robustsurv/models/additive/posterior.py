"""Laplace's approximation to the posterior of a Cox model whose coefficients have normal priors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve

from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss, Expansion

_HALVINGS = 40

# The covariance of some coefficients, given their positions.
Covariance = Callable[[Array], Array]


@dataclass(frozen=True)
class Posterior(ABC):
    """About the coefficients `at`, whose priors have this `precision`."""

    likelihood: CoxLoss
    design: Array
    at: Array
    precision: Array

    @property
    @abstractmethod
    def mean(self) -> Array:
        """Where a step of Newton's method leads."""

    @property
    @abstractmethod
    def variances(self) -> Array: ...

    @property
    @abstractmethod
    def unpenalised(self) -> float:
        """The likelihood's loss, or NaN if it has no derivatives here."""

    @abstractmethod
    def moved(self, at: Array) -> Self: ...

    @abstractmethod
    def covariance(self, patient: Array | None) -> Covariance:
        """With each row's `patient`, it rests on the sandwich variance over them."""

    def penalised(self, precision: Array) -> Self:
        return replace(self, precision=precision)

    @property
    def loss(self) -> float:
        return self.unpenalised + float(self.precision @ self.at**2) / 2

    # A step that is too long can underflow a risk set. Its loss is then no number, and it is halved.
    @np.errstate(all="ignore")
    def stepped(self) -> Self:
        """After a step of Newton's method, halved until the loss falls."""
        for halvings in range(_HALVINGS):
            moved = self.moved(self.at + (self.mean - self.at) / 2**halvings)
            if -np.inf < moved.loss <= self.loss * (1 + 1e-12):
                return moved
        return self


@dataclass(frozen=True)
class DensePosterior(Posterior):
    """It inverts the Hessian, in a time that grows with the cube of the coefficients."""

    expansion: Expansion

    @classmethod
    def of(cls, likelihood: CoxLoss, design: Array, at: Array, precision: Array) -> Self:
        return cls(likelihood, design, at, precision, likelihood.expansion(design, at))

    @cached_property
    def mean(self) -> Array:
        return self.at - self._inverse @ (self.expansion.gradient + self.precision * self.at)

    @property
    def variances(self) -> Array:
        return np.diag(self._inverse)

    @property
    def unpenalised(self) -> float:
        return self.expansion.loss if np.isfinite(self.expansion.hessian).all() else np.nan

    def moved(self, at: Array) -> Self:
        return self.of(self.likelihood, self.design, at, self.precision)

    def covariance(self, patient: Array | None) -> Covariance:
        whole = self._inverse
        if patient is not None:
            influences = summed(self.likelihood.influences(self.design, self.at), patient)
            whole = whole @ (influences.T @ influences + np.diag(self.precision)) @ whole
        return lambda places: whole[np.ix_(places, places)]

    @cached_property
    def _inverse(self) -> Array:
        return cho_solve(cho_factor(self.expansion.hessian + np.diag(self.precision)), np.eye(len(self.at)))


def summed(by_row: Array, patient: Array) -> Array:
    return pd.DataFrame(by_row).groupby(patient, sort=False).sum().to_numpy()
