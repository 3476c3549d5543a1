"""The peak of Cox's partial likelihood, where each coefficient may have a normal prior around 0.

`Newton` is the method. Its two subclasses solve the same equations sooner where the coefficients are many,
and `newton` chooses among them. `RidgeCox` serves one penalty for all, which may be none.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, get_blas_funcs, lu_factor, lu_solve, qr
from scipy.optimize import minimize
from scipy.sparse import csr_array

from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.variance import patient_covariance

_MOST_STEPS, _MOST_HALVINGS = 100, 40
# A direction with less than this share of the largest information has none but rounding.
_NO_INFORMATION = 1e-12
# With more coefficients, inverting the Hessian at every step takes too long.
_MOST_DENSE = 300
# With more coefficients per row than this, matrices of rows by rows are sooner inverted than the Hessian.
_BY_ROWS = 1.5
# With more rows, conjugate gradients are faster than inverting those at every step.
_MOST_ROWS = 600
# Variances are pooled before use, so the noise of so few probes hardly changes them.
_PROBES = 16
# Conjugate gradients stop at these shares of the right-hand side: for Newton's step, and for a probe.
_STEP_RESIDUAL, _PROBE_RESIDUAL = 0.03, 0.003
_MOST_ITERATIONS = 200

# The covariance of some coefficients, given their positions.
Covariance = Callable[[Array], Array]


class Newton:
    """Newton's method, and Laplace's approximation to the posterior about the point that it has reached.

    It inverts the Hessian, in a time that grows with the cube of the coefficients. Without priors, it leaves
    alone the directions that the rows say nothing of.

    Attributes:
        design: Shape (rows, coefficients).
        precision: Of each coefficient's prior, or 0 for none. `penalise` changes it.
        coefficients: Where it stands, at first `start` or 0.
        offset: The part of each row's log-hazard that has no coefficient.
    """

    def __init__(
        self,
        likelihood: CoxLoss,
        design: Array,
        precision: Array,
        start: Array | None = None,
        offset: Array | float = 0,
    ) -> None:
        self.likelihood, self.design, self.precision, self.offset = likelihood, design, precision, offset
        self.move_to(np.zeros(design.shape[1]) if start is None else start)

    def move_to(self, coefficients: Array) -> None:
        self.coefficients, self.log_hazard = coefficients, self.offset + self.design @ coefficients
        self._unpenalised, self._by_row = self.likelihood.gradient(self.log_hazard)
        self._forget("_unpenalised_gradient", "hessian", "_row_hessian", "_inverse", "target")

    def penalise(self, precision: Array) -> None:
        self.precision = precision
        self._forget("_inverse", "target")

    @property
    def loss(self) -> float:
        return self._unpenalised + float(self.precision @ self.coefficients**2) / 2

    @property
    def gradient(self) -> Array:
        return self._unpenalised_gradient + self.precision * self.coefficients

    @cached_property
    def hessian(self) -> Array:
        """Of the likelihood alone."""
        return self.likelihood.hessian(self.log_hazard, self.design)

    @cached_property
    def target(self) -> Array:
        """Where a whole step leads, which is the posterior's mean."""
        return self.coefficients - self.solve(self.gradient)

    def solve(self, vector: Array) -> Array:
        """The inverse of the penalised Hessian, times `vector`."""
        return self._inverse(vector)

    def variances(self) -> Array:
        """Of the coefficients' posterior."""
        return np.diag(self.solve(np.eye(len(self.precision))))

    def covariance(self, patient: Array | None) -> Covariance:
        """With each row's `patient`, it rests on the sandwich variance over them."""
        whole = self.solve(np.eye(len(self.precision)))
        if patient is not None:
            of_gradient = patient_covariance(
                self.likelihood.influences(self.log_hazard, self.design), patient
            )
            whole = whole @ (of_gradient + np.diag(self.precision)) @ whole
        return lambda places: whole[np.ix_(places, places)]

    # The loss after a step that is far too long may be no number. Such a step is halved too.
    @np.errstate(all="ignore")
    def step(self) -> None:
        """Move towards the `target`, by a step that is halved until the loss falls."""
        start, whole, bar = self.coefficients, self.target - self.coefficients, self.loss * (1 + 1e-12)
        for halvings in range(_MOST_HALVINGS):
            self.move_to(start + whole / 2**halvings)
            if -np.inf < self.loss <= bar:
                return
        self.move_to(start)

    def converge(self, tolerance: float) -> bool:
        """Step until the gradient per event is within `tolerance`. False if it gets no nearer before that."""
        loss = slope = np.inf
        for _ in range(_MOST_STEPS):
            earlier_loss, earlier_slope, loss, slope = loss, slope, self.loss, np.abs(self.gradient).max()
            if slope <= tolerance * self.likelihood.events:
                return True
            if loss >= earlier_loss and slope >= earlier_slope:
                break
            self.step()
        return False

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    @cached_property
    def _unpenalised_gradient(self) -> Array:
        return self._by_row @ self.design

    @cached_property
    def _inverse(self) -> Callable[[Array], Array]:
        penalised = self.hessian + np.diag(self.precision)
        if self.precision.min() > _NO_INFORMATION * penalised.max():
            with suppress(LinAlgError):
                return partial(cho_solve, cho_factor(penalised), check_finite=False)
        information, axes = np.linalg.eigh(penalised)
        known = information > _NO_INFORMATION * np.abs(information).max()
        return partial(np.matmul, (axes[:, known] / information[known]) @ axes[:, known].T)


class RowNewton(Newton):
    """For more coefficients than rows, all with priors. It inverts matrices of rows by rows.

    In units of the priors, where the design is S, the posterior's covariance is ``1 - S.T @ learnt @ S`` by
    Woodbury's identity.

    Args:
        rough: Keep S in single precision. That halves the time, but serves no `covariance`.
    """

    def __init__(
        self,
        likelihood: CoxLoss,
        design: Array,
        precision: Array,
        start: Array | None = None,
        rough: bool = False,
    ) -> None:
        super().__init__(likelihood, design, precision, start)
        self._unscaled = design.astype(np.float32) if rough else design

    def penalise(self, precision: Array) -> None:
        super().penalise(precision)
        self._forget("_scaled", "_kernel")

    def solve(self, vector: Array) -> Array:
        scaled, deviation = self._scaled, self.precision**-0.5
        by_row = self._row_hessian @ self._inverse(scaled @ (deviation * vector).astype(scaled.dtype))
        return deviation * (deviation * vector - by_row.astype(scaled.dtype) @ scaled)

    def variances(self) -> Array:
        learnt = self._row_hessian @ self._inverse(np.eye(len(self.design)))
        # Its lower triangle gives the same quadratic form, in half the products.
        triangle = (2 * np.tril(learnt, -1) + np.diag(np.diag(learnt))).astype(self._scaled.dtype)
        product = get_blas_funcs("trmm", (triangle,))(1, triangle, self._scaled.T, side=1, lower=1)
        return (1 - np.einsum("ji,ij->j", product, self._scaled).astype(float)) / self.precision

    def covariance(self, patient: Array | None) -> Covariance:
        rows = np.eye(len(self.design))
        kept = self._inverse(rows)
        learnt = self._row_hessian @ kept
        if patient is not None:
            influences = self.likelihood.influences(self.log_hazard, rows) @ kept
            learnt += kept.T @ learnt - patient_covariance(influences, patient)
        prior = 1 / self.precision
        by_prior = np.multiply(self.design.T, prior[:, None], order="C")
        product = by_prior @ learnt
        return lambda places: np.diag(prior[places]) - product[places] @ by_prior[places].T

    @cached_property
    def _scaled(self) -> Array:
        return self._unscaled * (self.precision**-0.5).astype(self._unscaled.dtype)

    @cached_property
    def _kernel(self) -> Array:
        return self._scaled @ self._scaled.T

    @cached_property
    def _row_hessian(self) -> Array:
        return self.likelihood.hessian(self.log_hazard, np.eye(len(self.design)))

    @cached_property
    def _inverse(self) -> Callable[[Array], Array]:
        return partial(lu_solve, lu_factor(np.eye(len(self.design)) + self._kernel @ self._row_hessian))


class IterativeNewton(Newton):
    """For many coefficients and many rows, at a cost per step that is proportional to the design's size.

    It solves by conjugate gradients, and estimates the `variances` from fixed random probes. All coefficients
    need priors.
    """

    def __init__(
        self, likelihood: CoxLoss, design: Array, precision: Array, start: Array | None = None
    ) -> None:
        super().__init__(likelihood, design, precision, start)
        # About the diagonal of the Hessian. It only speeds the solver up.
        self._information = likelihood.events * design.var(axis=0)
        # The solver's time goes into reading the design.
        self._rough = design.astype(np.float32)
        self._probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(precision), _PROBES))
        # Each solution for the probes starts from the one before.
        self._solved = np.zeros_like(self._probes)

    def solve(self, vector: Array) -> Array:
        return self._conjugate_gradients(vector[:, None], np.zeros((len(vector), 1)), _STEP_RESIDUAL)[:, 0]

    def variances(self) -> Array:
        # In units of the priors, where a coefficient that the rows say nothing of gets no noise.
        root = np.sqrt(self.precision)[:, None]
        self._solved = self._conjugate_gradients(root * self._probes, self._solved, _PROBE_RESIDUAL)
        return (self._solved * self._probes / root).mean(axis=1)

    def covariance(self, patient: Array | None) -> Covariance:
        """It is exact."""
        exact = RowNewton if len(self.precision) > _BY_ROWS * len(self.design) else Newton
        return exact(self.likelihood, self.design, self.precision, self.coefficients).covariance(patient)

    def _times(self, vectors: Array) -> Array:
        by_row = self.likelihood.curvature(self.log_hazard, self._rough @ vectors.astype(np.float32))
        return (by_row.T.astype(np.float32) @ self._rough).T + self.precision[:, None] * vectors

    def _conjugate_gradients(self, targets: Array, start: Array, residual: float) -> Array:
        """Solve ``_times(x) = targets``. SciPy takes one column, and would read the design for each."""
        found, scale = start.copy(), 1 / (self._information + self.precision)[:, None]
        left = targets - self._times(start) if start.any() else targets.copy()
        direction, size = scale * left, (scale * left**2).sum(0)
        enough, tiny = residual**2 * (scale * targets**2).sum(0), np.finfo(float).tiny
        for _ in range(_MOST_ITERATIONS):
            if (size <= enough).all():
                break
            product = self._times(direction)
            length = size / (direction * product).sum(0).clip(min=tiny)
            found += length * direction
            left -= length * product
            before, size = size, (scale * left**2).sum(0)
            direction = scale * left + size / before.clip(min=tiny) * direction
        return found


def newton(
    likelihood: CoxLoss, design: Array, precision: Array, start: Array | None = None, rough: bool = False
) -> Newton:
    """The fastest solver for a design whose coefficients all have priors. `RowNewton` explains `rough`."""
    rows, columns = design.shape
    if columns <= _MOST_DENSE:
        return Newton(likelihood, design, precision, start)
    if rows <= _MOST_ROWS and columns > _BY_ROWS * rows:
        return RowNewton(likelihood, design, precision, start, rough)
    return IterativeNewton(likelihood, design, precision, start)


class RidgeCox:
    """Fits to the centred rows `x`, under a penalty of ``alpha / 2`` times the squared coefficients.

    Each fit starts from the one before, so a falling sequence of penalties costs little more than its last.
    """

    def __init__(self, likelihood: CoxLoss, x: Array) -> None:
        # With more columns than rows, the likelihood varies only within the rows' span.
        self._span, design = None, x
        if x.shape[1] > len(x):
            self._span, triangle = qr(x.T, mode="economic")
            design = np.ascontiguousarray(triangle.T)
        self._fit = Newton(likelihood, design, np.zeros(design.shape[1]))

    @property
    def gradient(self) -> Array:
        """What the last fit left of it, per event."""
        return self._by_column(self._fit.gradient) / self._fit.likelihood.events

    def fit(self, alpha: float, tolerance: float) -> Array:
        """The coefficients, once the gradient per event is within `tolerance` or can fall no further."""
        fit = self._fit
        fit.penalise(np.full(len(fit.precision), float(alpha)))
        # A value that lies far enough out leaves nothing but rounding in the Hessian. L-BFGS needs none.
        if len(fit.precision) > _MOST_DENSE or not fit.converge(tolerance):
            # Such a value first dominates its column's gradient, and at the peak has no part in it.
            for unit in (fit.design.std(axis=0).clip(min=1), np.ones(len(fit.precision))):
                self._search(unit, tolerance)
        return self._by_column(fit.coefficients)

    def standard_errors(self, contrasts: csr_array, patient: Array | None) -> Array:
        """Of `contrasts` times the last fit's coefficients, from the inverse of the penalised information.

        With each row's `patient`, they rest on the sandwich variance over them.
        """
        fit, alpha = self._fit, self._fit.precision[0]
        information, axes = np.linalg.eigh(fit.hessian)
        least = _NO_INFORMATION * max(information.max(), 1)
        along, precision = contrasts @ self._by_column(axes), information.clip(min=least) + alpha
        if patient is None:
            variance = (along**2 / precision).sum(1)
        else:
            of_gradient = patient_covariance(
                fit.likelihood.influences(fit.log_hazard, fit.design) @ axes, patient
            )
            of_gradient += np.diag(np.where(information > least, 0, least) + alpha)
            variance = ((along / precision) @ of_gradient * along / precision).sum(1)
        if self._span is not None:
            variance += ((contrasts**2).sum(1) - (along**2).sum(1)).clip(min=0) / (alpha + least)
        return np.sqrt(variance)

    def _by_column(self, within_span: Array) -> Array:
        return within_span if self._span is None else self._span @ within_span

    def _search(self, unit: Array, tolerance: float) -> None:
        """Go on by L-BFGS, with the coefficients multiplied by `unit`."""
        fit, events = self._fit, self._fit.likelihood.events

        def objective(values: Array) -> tuple[float, Array]:
            fit.move_to(values / unit)
            return fit.loss / events, fit.gradient / unit / events

        options = {"maxiter": 5000, "maxcor": 50, "ftol": 0, "gtol": tolerance}
        found = minimize(objective, fit.coefficients * unit, method="L-BFGS-B", jac=True, options=options)
        fit.move_to(found.x / unit)
