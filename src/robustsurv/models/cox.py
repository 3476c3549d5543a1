"""The linear proportional-hazards model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.movable import movable_columns
from robustsurv.data.splits import Cohort, Split, hold_out
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import DivergedError, InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.hazard_ratios import contrasts, hazard_ratios, standard_errors
from robustsurv.models.options import check_choice, check_threat
from robustsurv.models.semiparametric import linear_state, step_predictor, typical_deviation, with_baseline
from robustsurv.models.separation import separating_columns
from robustsurv.outcomes import Array, check_level
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import Ties
from robustsurv.threat import Threat
from robustsurv.training.partial_likelihood import partial_nll

# A smaller penalty is as good as none: it leaves a separating column's coefficient arbitrary.
_SLIGHT_PENALTY = 0.01
# A far value lies this many typical deviations out, and counts once it widens the spread this many times.
_FAR, _INFLATED = 10, 5
# The gradient per event at which a fit stops: one that only compares penalties, and the one that is kept.
_ROUGH_GRADIENT, _FINAL_GRADIENT = 1e-5, 1e-9
# The share of patients on which penalties are compared, if no validation rows are given.
_HELD_OUT = 0.25


class SeparationWarning(RuntimeWarning):
    """Some columns order the events perfectly, so their unpenalised coefficients are infinite."""


@dataclass(kw_only=True, repr=False, eq=False)
class Cox(SurvivalModel):
    """The linear proportional-hazards model (Cox, 1972).

    ``H(t | x) = H0(t) exp(b . x)``, with Breslow's baseline. Risk is ``b . x``.
    The fit is scikit-survival's `CoxPHSurvivalAnalysis` on the encoded columns, with sample weights,
    which that class lacks.

    The penalty acts on standardised coefficients. Where a few far values widen a column's spread more than
    five times, it uses the spread with those values clipped. The model's bounds are exact.

    Under ``defence="omit"`` the certified scores are the clean ones, and the price is whatever the omitted
    columns knew. The benchmark's ``cox_categories`` is that model. The threat decides what is left out:

    - ``eps`` leaves out every number that is not ``fixed``, and ``tolerance`` the numbers that it names.
    - ``category_changes`` of 1 or more, or None with an ``eps``, also leaves out the categories that are not
      ``fixed``.
    - A variable that is stored both as a number and as a category loses both columns.
    - With ``impute="knn"``, one number that moves takes all numbers out, since a gap is filled from the
      others.

    The benchmark's ``cox`` and ``cox_categories`` choose `alpha` among 0.1, 1, 3, 10, 30, 100, 300 and 1000,
    unless ``per_method`` gives it. A method that you define with ``model: cox`` starts from the default here.

    Args:
        alpha: The loss is minus the log partial likelihood plus ``alpha / 2`` times the squared coefficients.
            It makes a full set of category levels, and a rare level, fit. Below 0.01, a coefficient that the
            data would make infinite raises a `SeparationWarning`. Of a sequence, the value with the best
            partial likelihood on the validation rows is taken. Without such rows, a quarter of the patients
            is held out for that choice, and the model is then fitted on all.
        ties: The rule for events at the same time: ``"efron"`` or ``"breslow"``.
        defence: ``"omit"`` gives the coefficient 0 to every column that `threat` can move in any row. So no
            error inside the threat changes a prediction. If every column can move, all rows get one curve.
        threat: What the defence guards against. By default ``Threat(eps=0.5)``, which moves the numbers.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> Cox(alpha=[0.1, 1e6]).fit(cohort.X, cohort.y).alpha_
        0.1
        >>> steady = Cox(defence="omit", threat=Threat(tolerance={"x0": 0.1})).fit(cohort.X, cohort.y)
        >>> print(steady.coef_[0])  # of x0
        0.0
    """

    alpha: float | Sequence[float] = 0.1
    ties: Ties = "efron"
    defence: Literal["omit"] | None = None
    threat: Threat | None = None

    @property
    def coef_(self) -> Array:
        """Log hazard ratios per raw unit, in the order of ``preprocessor_.get_feature_names_out()``."""
        check_is_fitted(self)
        return self.state_["weight_0"][:, 0] / self.preprocessor_.divisor_

    @property
    def alpha_(self) -> float:
        """The penalty that the model was fitted with."""
        check_is_fitted(self)
        # Older files keep it among their options alone.
        return float(self.state_["alpha"]) if "alpha" in self.state_ else float(self._alphas()[0])

    def effects(self, level: float = 0.95) -> pd.DataFrame:
        """Hazard ratios: of one more raw unit of each number, and of each level against the commonest.

        The penalty draws each ratio towards 1 and narrows its interval, which is then Bayesian, given
        `alpha_`. Without a penalty they are the usual Wald intervals. With unequal sample weights, or several
        rows of one patient in `groups`, they rest on the sandwich variance. An omitted column has none.

        Args:
            level: The intervals' coverage.

        Returns:
            As `AdditiveCox.effects` does: `column`; `value`, which is the level or ``"per unit"``;
            `hazard_ratio` with its `low` and `high`; and whether the row is the `reference` level.

        Raises:
            UnsupportedError: The model was saved by version 0.1.0, which kept no standard errors. Fit it
                again.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> model.effects()["column"].tolist()
            ['x0', 'x1', 'x2', 'x3', 'arm', 'arm']
        """
        check_is_fitted(self)
        check_level(level)
        if "standard_errors" not in self.state_:
            raise UnsupportedError(
                "This Cox model was saved by an earlier version, which kept no standard errors. Fit it again "
                "for intervals. Its coef_ holds the log hazard ratios."
            )
        coefficients, errors = self.state_["weight_0"][:, 0], self.state_["standard_errors"]
        return hazard_ratios(self.preprocessor_, coefficients, errors, level)

    def check_options(self) -> None:
        super().check_options()
        name, alphas = type(self).__name__, self._alphas()
        if not alphas or not all(isinstance(alpha, Real) and 0 <= float(alpha) < np.inf for alpha in alphas):
            raise InputError(
                f"{name}: alpha must be a number, 0 or more, or a list of such numbers to choose from, "
                f"not {self.alpha!r}."
            )
        check_choice(self, "ties", ("efron", "breslow"))
        if self.defence is not None:
            check_choice(self, "defence", ("omit",))
        elif self.threat is not None:
            raise InputError(f'{name}: a threat has no effect without a defence. Add defence="omit".')
        check_threat(self, "threat")

    def _alphas(self) -> list[float]:
        given: Any = self.alpha.tolist() if isinstance(self.alpha, np.ndarray) else self.alpha
        return list(given) if isinstance(given, Sequence) else [given]

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        return [self._fit_one(split, seed) for split, seed in zip(splits, seeds, strict=True)]

    def _fit_one(self, split: Split, seed: int) -> State:
        train, fitted = split.train, np.zeros(split.x.shape[1])
        scale, used = TimeScale.of(train.outcomes, train.weight), np.ones(len(fitted), dtype=bool)
        if self.defence is not None:
            used = ~movable_columns(self.threat or Threat(eps=0.5), split.preprocessor)
        alpha = max(self._alphas())
        if used.any():
            if len(self._alphas()) > 1:
                alpha = self._best_alpha(split, used, seed)
            fitted[used] = self._coefficients(split, used, alpha)
        errors = self._standard_errors(split, used, fitted, alpha)
        own = {"alpha": np.array(alpha, dtype=float), "standard_errors": errors}
        return with_baseline(linear_state(fitted), split, scale) | own

    def _standard_errors(self, split: Split, used: Array, fitted: Array, alpha: float) -> Array:
        """Of the log hazard ratios in `effects`."""
        changes = contrasts(split.preprocessor)[1]
        if not used.any():
            return np.full(changes.shape[0], np.nan)
        x = split.x[:, used]
        scale = _penalty_scale(x)  # in whose units every coefficient has the same penalty
        scaled = csr_array(changes[:, used] / scale)
        errors = standard_errors(scaled, x / scale, fitted[used] * scale, split.train, alpha, self.ties)
        return np.where(abs(changes) @ ~used, np.nan, errors)

    def _best_alpha(self, split: Split, used: Array, seed: int) -> float:
        """Each fit starts from the last, whose penalty was larger. Of equally good ones the largest wins."""
        train, validation, x = split.train, split.validation, split.x[:, used]
        if validation is None:
            held = hold_out(train, _HELD_OUT, seed)
            train, validation, x, others = train[~held], train[held], x[~held], x[held]
        else:
            others = split.preprocessor.transform(validation.frame)[:, used]
        # Otherwise one mistyped value among the validation rows would ask for the largest penalty.
        judge = _Likelihood(others.clip(x.min(axis=0), x.max(axis=0)), validation, self.ties)
        likelihood, fitted, losses = _Likelihood(x, train, self.ties), np.zeros(x.shape[1]), {}
        for alpha in sorted(self._alphas(), reverse=True):
            fitted = likelihood.maximum(alpha, fitted, _ROUGH_GRADIENT)[0]
            losses[alpha] = judge.nll(tensor(fitted)).item()
        return min(losses, key=losses.__getitem__)

    def _coefficients(self, split: Split, used: Array, alpha: float) -> Array:
        x = split.x.compress(used, axis=1)
        likelihood = _Likelihood(x, split.train, self.ties)
        fitted, gradient = likelihood.maximum(alpha, np.zeros(x.shape[1]), _FINAL_GRADIENT)
        if alpha < _SLIGHT_PENALTY and len(columns := separating_columns(x, split.train.outcomes)):
            names = split.preprocessor.get_feature_names_out()[used][columns]
            named = ", ".join(f'"{name}"' for name in names)
            warnings.warn(
                f"Cox: complete separation by {named}. The likelihood rises without end along these columns, "
                "as when a level has no events, so their coefficients are infinite and the values given are "
                f"arbitrary. Raise alpha (now {alpha:g}) to 0.1, merge levels, or drop a column that "
                "follows from the outcome.",
                SeparationWarning,
                stacklevel=5,
            )
        elif not np.abs(gradient).max() < 1e-5:
            raise DivergedError(f"Cox did not converge. Raise alpha (now {alpha:g}).")
        return fitted

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)


class _Likelihood:
    """The partial likelihood of a cohort with the encoded rows `x`, as a function of the coefficients."""

    def __init__(self, x: Array, rows: Cohort, ties: Ties) -> None:
        self.x, self.rows, self.ties = tensor(x), rows, ties
        self.batch = Batch(*(tensor(c)[None] for c in (rows.outcomes.time, rows.outcomes.event, rows.weight)))
        self.penalised, self.typical = tensor(_penalty_scale(x)), typical_deviation(x).clip(max=1)

    def nll(self, coefficients: torch.Tensor) -> torch.Tensor:
        g = (self.x @ coefficients)[None]
        return partial_nll(g, g, self.batch, self.ties, in_logs=True)[0]

    def maximum(self, alpha: float, start: Array, tolerance: float) -> tuple[Array, Array]:
        """The coefficients under a penalty, and the gradient per event that is left there."""
        ridge = alpha * self.rows.weight.mean()  # so that only the weights' ratios matter
        events = self.rows.weight @ self.rows.outcomes.event

        def objective(values: Array, unit: Array) -> tuple[float, Array]:
            coefficients = tensor(values / unit).requires_grad_()
            loss = (
                self.nll(coefficients) + ridge / 2 * (self.penalised * coefficients).square().sum()
            ) / events
            return loss.item(), torch.autograd.grad(loss, coefficients)[0].numpy() / unit

        fitted, options = start, {"maxiter": 5000, "maxcor": 50, "ftol": 0, "gtol": tolerance}
        # One far value squeezes the rest of its standardised column, and the gradient with it. So the search
        # goes on in units of the typical row.
        for unit in (np.ones_like(start), self.typical):
            result = minimize(objective, fitted * unit, (unit,), "L-BFGS-B", jac=True, options=options)
            fitted = result.x / unit
        return fitted, result.jac * unit


def _penalty_scale(x: Array) -> Array:
    """1, unless a few far values make up a column's spread: then the share of it that the other rows have.

    The penalty grows with the square of a column's spread, so one such value would erase its effect.
    """
    middle, reach = np.median(x, axis=0), _FAR * typical_deviation(x)
    whole, usual = x.std(axis=0), x.clip(middle - reach, middle + reach).std(axis=0)
    return np.divide(usual, whole, out=np.ones_like(whole), where=_INFLATED * usual < whole)
