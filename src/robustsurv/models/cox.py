"""The linear proportional-hazards model, and the columns along which its likelihood has no maximum."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linprog, minimize
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import DivergedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import linear_state, step_predictor, with_baseline
from robustsurv.models.shared.options import check_choice, check_number
from robustsurv.networks.batch import Batch
from robustsurv.networks.partial_likelihood import Ties, partial_nll
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional

# A smaller penalty is as good as none: it leaves a separating column's coefficient arbitrary.
_SLIGHT_PENALTY = 0.01
# A far value lies this many typical deviations out, and counts once it widens the spread this many times.
_FAR, _INFLATED = 10, 5
# A direction wins a comparison only by more than this.
_TOLERANCE = 1e-6
# A direction that separates with room to spare can lean a little on any column, which is not worth naming.
_LEAST_SHARE = 0.05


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
            coefficient that the data would make infinite raises a `SeparationWarning`.
        ties: The rule for events at the same time.
    """

    alpha: float = 0.1
    ties: Ties = "efron"

    @property
    def coef_(self) -> Array:
        """Log hazard ratios per raw unit, in the order of ``preprocessor_.get_feature_names_out()``."""
        check_is_fitted(self)
        return self.state_["weight_0"][:, 0] / self.preprocessor_.divisor_

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "alpha")
        check_choice(self, "ties", ("efron", "breslow"))

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        return [self._fit_one(split) for split in splits]

    def _fit_one(self, split: Split) -> State:
        train, x = split.train, tensor(split.x)
        scale = TimeScale.of(train.outcomes, train.weight)
        batch = Batch(*(tensor(c)[None] for c in (train.outcomes.time, train.outcomes.event, train.weight)))
        ridge = self.alpha * train.weight.mean()  # so that only the weights' ratios matter
        penalised = tensor(_penalty_scale(split.x))
        events = train.weight @ train.outcomes.event

        def objective(values: Array, unit: Array) -> tuple[float, Array]:
            coefficients = tensor(values / unit).requires_grad_()
            g = (x @ coefficients)[None]
            nll = partial_nll(g, g, batch, self.ties, in_logs=True)[0]
            loss = (nll + ridge / 2 * (penalised * coefficients).square().sum()) / events
            return loss.item(), torch.autograd.grad(loss, coefficients)[0].numpy() / unit

        options = {"maxiter": 5000, "maxcor": 50, "ftol": 0, "gtol": 1e-9}
        fitted = np.zeros(x.shape[1])
        # One far value squeezes the rest of its standardised column, and the gradient with it. So the search
        # goes on in units of the typical row.
        for unit in (np.ones_like(fitted), typical_deviation(split.x).clip(max=1)):
            result = minimize(objective, fitted * unit, (unit,), "L-BFGS-B", jac=True, options=options)
            fitted = result.x / unit
        if self.alpha < _SLIGHT_PENALTY and len(columns := separating_columns(split.x, train.outcomes)):
            names = ", ".join(f'"{name}"' for name in split.preprocessor.get_feature_names_out()[columns])
            warnings.warn(
                f"Cox: complete separation by {names}. The likelihood rises without end along these columns, "
                "as when a level has no events, so their coefficients are infinite and the values given are "
                f"arbitrary. Raise alpha (now {self.alpha:g}) to 0.1, merge levels, or drop a column that "
                "follows from the outcome.",
                SeparationWarning,
                stacklevel=4,
            )
        elif not np.abs(result.jac * unit).max(initial=0) < 1e-5:
            raise DivergedError(f"Cox did not converge. Raise alpha (now {self.alpha:g}).")
        return with_baseline(linear_state(fitted), split, scale)

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)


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


def typical_deviation(x: Array) -> Array:
    """Each column's median distance from its median, among the rows that differ from it. 1 if none does."""
    distances = np.abs(x - np.median(x, axis=0)).T
    return np.array([np.median(column[column > 0]) if column.any() else 1.0 for column in distances])


def _comparisons(x: Array, outcomes: Outcomes) -> Array:
    """Event minus member of its risk set, scaled to at most 1. A chain of n such pairs implies all others."""
    times, first = np.unique(outcomes.time[outcomes.event], return_index=True)
    leaders = x[outcomes.event][first]
    latest = np.searchsorted(times, outcomes.time, side="right") - 1
    behind = leaders[latest] - x
    gaps = np.vstack([leaders[:-1] - leaders[1:], behind[latest >= 0], -behind[outcomes.event]])
    gaps = np.unique(gaps[gaps.any(axis=1)], axis=0)
    return gaps / np.abs(gaps).max(axis=1, keepdims=True)
