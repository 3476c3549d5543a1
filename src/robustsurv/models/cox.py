"""The linear proportional-hazards model, and the columns along which its likelihood has no maximum."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import torch
from scipy.optimize import linprog, minimize
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.movable import movable_columns
from robustsurv.data.splits import Cohort, Split, hold_out
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import DivergedError, InputError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import linear_state, step_predictor, typical_deviation, with_baseline
from robustsurv.models.shared.options import check_choice
from robustsurv.networks.batch import Batch
from robustsurv.networks.partial_likelihood import Ties, partial_nll
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.threat import Threat

# A smaller penalty is as good as none: it leaves a separating column's coefficient arbitrary.
_SLIGHT_PENALTY = 0.01
# A far value lies this many typical deviations out, and counts once it widens the spread this many times.
_FAR, _INFLATED = 10, 5
# A direction wins a comparison only by more than this.
_TOLERANCE = 1e-6
# A direction that separates with room to spare can lean a little on any column, which is not worth naming.
_LEAST_SHARE = 0.05
# The gradient per event at which a fit stops: one that only compares penalties, and the one that is kept.
_ROUGH_GRADIENT, _FINAL_GRADIENT = 1e-5, 1e-9
# The share of patients on which penalties are compared, if no validation rows are given.
_HELD_OUT = 0.25


class SeparationWarning(RuntimeWarning):
    """Some columns order the events perfectly, so their unpenalised coefficients are infinite."""


@dataclass(kw_only=True, repr=False, eq=False)
class Cox(SurvivalModel):
    """``H(t | x) = H0(t) exp(b . x)``, with Breslow's baseline (Cox, 1972). Risk is ``b . x``.

    The fit is scikit-survival's `CoxPHSurvivalAnalysis` on the encoded columns, with sample weights,
    which that class lacks.

    Args:
        alpha: The loss is minus the log partial likelihood plus ``alpha / 2`` times the squared
            coefficients. It makes a full set of category levels, and a rare level, fit. Below 0.01, a
            coefficient that the data would make infinite raises a `SeparationWarning`. Of a sequence, the
            value with the best partial likelihood on the validation rows is taken. Without such rows, a
            quarter of the patients is held out for that choice, and the model is then fitted on all.
        ties: The rule for events at the same time.
        defence: ``"omit"`` gives the coefficient 0 to every column that `threat` can move in any row. So no
            error inside the threat changes a prediction. If every column can move, all rows get one curve.
        threat: What the defence guards against. By default ``Threat(eps=0.5)``, which moves the numbers.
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
        if not isinstance(self.threat, Threat | None):
            raise InputError(
                f"{name}: threat must be a Threat, such as Threat(eps=0.5), not {self.threat!r}."
            )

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
        return with_baseline(linear_state(fitted), split, scale) | {"alpha": np.array(alpha, dtype=float)}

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


def separating_columns(x: Array, outcomes: Outcomes) -> Array:
    """The columns of every direction in which no event lies below a row of its risk set, and some above.

    The likelihood rises for ever in such a direction, and in no other. Each linear program finds the
    sparsest direction that wins a comparison which no earlier one has won.
    """
    gaps = _comparisons(x / typical_deviation(x), outcomes)
    both_signs = np.hstack([gaps, -gaps])
    found, level = np.zeros(x.shape[1], dtype=bool), np.ones(len(gaps), dtype=bool)
    while level.any():
        at_least = np.append(np.zeros(len(gaps)), 1)
        rows = np.vstack([both_signs, both_signs[level].sum(axis=0)])
        result = linprog(np.ones(rows.shape[1]), A_ub=-rows, b_ub=-at_least)
        if not result.success:
            break
        direction = np.subtract(*np.split(result.x, 2))
        direction /= np.abs(direction).max()
        won = level & (gaps @ direction > _TOLERANCE)
        if not won.any():
            break
        found |= np.abs(direction) > _LEAST_SHARE
        level &= ~won
    return np.flatnonzero(found)


def _comparisons(x: Array, outcomes: Outcomes) -> Array:
    """Event minus member of its risk set, scaled to at most 1. A chain of n such pairs implies all others."""
    times, first = np.unique(outcomes.time[outcomes.event], return_index=True)
    leaders = x[outcomes.event][first]
    latest = np.searchsorted(times, outcomes.time, side="right") - 1
    behind = leaders[latest] - x
    gaps = np.vstack([leaders[:-1] - leaders[1:], behind[latest >= 0], -behind[outcomes.event]])
    gaps = np.unique(gaps[gaps.any(axis=1)], axis=0)
    return gaps / np.abs(gaps).max(axis=1, keepdims=True)
