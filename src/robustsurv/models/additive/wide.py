"""The posterior of many coefficients, at a cost per step that is proportional to their number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from robustsurv.models.additive.posterior import Covariance, DensePosterior, Posterior, summed
from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss

# A term's variance is pooled with its kind's, so the noise of so few probes hardly changes it.
_PROBES = 16
# Conjugate gradients stop at these shares of the right-hand side: for Newton's step, and for a probe.
_STEP_RESIDUAL, _PROBE_RESIDUAL = 0.03, 0.003
_MOST_ITERATIONS = 200
# With more coefficients per row than this, matrices of rows by rows give the covariance sooner.
_BY_ROWS = 1.5


@dataclass(frozen=True)
class WidePosterior(Posterior):
    """It solves by conjugate gradients, and estimates the `variances` from fixed random probes.

    Attributes:
        information: About the diagonal of the Hessian. It only speeds the solver up.
        rough: The design in single precision. The solver's time goes into reading it.
        probes: Signs, shape (coefficients, probes).
        solved: Their last solution. All steps of a fit share it, so that each starts from the one before.
    """

    information: Array
    rough: Array
    probes: Array
    solved: Array

    @classmethod
    def of(cls, likelihood: CoxLoss, design: Array, at: Array, precision: Array) -> Self:
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(at), _PROBES))
        information = (likelihood.weight @ likelihood.event) * design.var(axis=0)
        rough = design.astype(np.float32)
        return cls(likelihood, design, at, precision, information, rough, probes, np.zeros_like(probes))

    @cached_property
    def mean(self) -> Array:
        gradient = self.likelihood.derivatives(self._log_hazard)[0] @ self.design + self.precision * self.at
        target = gradient[:, None]
        return self.at - self._solve(target, np.zeros_like(target), _STEP_RESIDUAL)[:, 0]

    @cached_property
    def variances(self) -> Array:
        # In units of the priors, where a coefficient that the rows say nothing of gets no noise.
        root = np.sqrt(self.precision)[:, None]
        self.solved[:] = self._solve(root * self.probes, self.solved, _PROBE_RESIDUAL)
        return (self.solved * self.probes / root).mean(axis=1)

    @cached_property
    def unpenalised(self) -> float:
        defined = np.isfinite(self.likelihood.derivatives(self._log_hazard)).all()
        return self.likelihood(self._log_hazard) if defined else np.nan

    def moved(self, at: Array) -> Self:
        return replace(self, at=at)

    def covariance(self, patient: Array | None) -> Covariance:
        """It is exact."""
        design, log_hazard, prior = self.design, self._log_hazard, 1 / self.precision
        if len(self.at) <= _BY_ROWS * len(design):
            return DensePosterior.of(self.likelihood, design, self.at, self.precision).covariance(patient)
        # By Woodbury's identity it is the prior's, less ``scaled.T @ learnt @ scaled``.
        rows, scaled = np.eye(len(design)), design * prior
        hessian = self.likelihood.expansion(rows, log_hazard).hessian
        kept = np.linalg.inv(rows + scaled @ design.T @ hessian)
        learnt = hessian @ kept
        if patient is not None:
            influences = summed(self.likelihood.influences(rows, log_hazard), patient) @ kept
            learnt += kept.T @ learnt - influences.T @ influences
        product = learnt @ scaled
        return lambda places: np.diag(prior[places]) - scaled[:, places].T @ product[:, places]

    @cached_property
    def _log_hazard(self) -> Array:
        return self.design @ self.at

    def _solve(self, targets: Array, start: Array, residual: float) -> Array:
        def times(vectors: Array) -> Array:
            by_row = self.likelihood.curvature(self._log_hazard, self.rough @ vectors.astype(np.float32))
            return (by_row.T.astype(np.float32) @ self.rough).T + self.precision[:, None] * vectors

        return _conjugate_gradients(times, self.information + self.precision, targets, start, residual)


def _conjugate_gradients(
    times: Callable[[Array], Array], diagonal: Array, targets: Array, start: Array, residual: float
) -> Array:
    """Solve ``times(x) = targets``. SciPy's solver takes one column, and would read the design for each."""
    found, scale = start.copy(), 1 / diagonal[:, None]
    left = targets - times(start) if start.any() else targets.copy()
    direction, size = scale * left, (scale * left**2).sum(0)
    enough, tiny = residual**2 * (scale * targets**2).sum(0), np.finfo(float).tiny
    for _ in range(_MOST_ITERATIONS):
        if (size <= enough).all():
            break
        product = times(direction)
        length = size / (direction * product).sum(0).clip(min=tiny)
        found += length * direction
        left -= length * product
        before, size = size, (scale * left**2).sum(0)
        direction = scale * left + size / before.clip(min=tiny) * direction
    return found
