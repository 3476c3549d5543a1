"""The linear proportional-hazards model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linprog
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.moves import movable_columns
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, hold_out, make_cohort
from robustsurv.data.text import quoted
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import DivergedError, InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_threat
from robustsurv.models.semiparametric import linear_state, step_predictor, with_baseline
from robustsurv.outcomes import Array, Outcomes, check_level
from robustsurv.predictors.base import Predictor
from robustsurv.survival.cox import PER_UNIT, CoxLoss, Ties, hazard_ratios
from robustsurv.survival.solver import RidgeCox
from robustsurv.survival.variance import sandwich_patients
from robustsurv.threat import Threat

# A smaller penalty is as good as none: it leaves a separating column's coefficient arbitrary.
_SLIGHT_PENALTY = 0.01
# A far value lies this many typical deviations out, and counts once it widens the spread this many times.
_FAR, _INFLATED = 10, 5
# The gradient per event at which a fit stops: one that only compares penalties, and the one that is kept.
_ROUGH_GRADIENT, _FINAL_GRADIENT = 1e-5, 1e-9
# The share of patients on which penalties are compared, if no validation rows are given.
_HELD_OUT = 0.25
# A separating direction wins a comparison only by more than this.
_WON_BY = 1e-6
# A direction that separates with room to spare can lean a little on any column, which is not worth naming.
_LEAST_SHARE = 0.05


class SeparationWarning(RuntimeWarning):
    """Some columns order the events perfectly, so their unpenalised coefficients are infinite."""


class _DefaultPenalty(float):
    """Tells the default `alpha`, which a formula does without, from the same number given on purpose."""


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
      others. With ``"regression"``, any column that moves takes all columns out.

    The benchmark's ``cox`` and ``cox_categories`` choose `alpha` among 0.1, 1, 3, 10, 30, 100, 300 and 1000,
    unless ``per_method`` gives it. A method that you define with ``model: cox`` starts from the default here.

    **With a formula** it is the model that you specify, as R's ``coxph`` fits it: without a penalty, and
    against each category's first level. It takes only the columns that the formula names. Missing values are
    imputed in those raw columns, and tolerances apply to them. A formula is never run. It may hold:

    - Columns, also with dots or in backticks, joined by ``+``, ``:``, ``*``, ``/``, ``-`` and ``**2``.
    - The arithmetic of `from_equation`, such as ``log(bili)``, ``I(age**2)`` or ``I(age > 60)``.
    - ``C(code)`` or ``factor(code)``, perhaps with ``ref=``, and ``strata(centre)``.
    - The natural splines ``ns(x, df=3)``, ``rcs(x, 4)`` and ``cr(x, df=4)``, with the knots that R, Harrell
      and formulaic give them, or with ``knots=[...]``. They go on straight beyond their outer knots.
    - ``bs(x, df=4)``, which stays level beyond the training range unless ``extrapolation="extend"``.
    - ``poly(x, 2)``, ``center(x)`` and ``scale(x)``.

    Knots come from the recorded values of the training rows. A row without a value, as with a log of 0, or in
    a stratum that training lacked, is refused. Risk ignores the stratum.

    A formula may have 5,000 characters, 300 coefficients, 20 degrees of freedom in a spline, five factors in
    a term, and 1,000 strata of two patients or more. Terms that follow from others are refused. A category's
    first level is a factor's first, or that with the lowest code, or else the first by the alphabet.

    Args:
        formula: The right-hand side of a model formula, such as ``"age + log(bili) + strata(centre)"``.
        alpha: The loss is minus the log partial likelihood plus ``alpha / 2`` times the squared coefficients.
            It makes a full set of category levels, and a rare level, fit. Below 0.01, a coefficient that the
            data would make infinite raises a `SeparationWarning`. Of a sequence, the value with the best
            partial likelihood on the validation rows is taken. Without such rows, a quarter of the patients
            is held out for that choice, and the model is then fitted on all. With a `formula` there is no
            penalty, unless you give one number.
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

    formula: str | None = None
    alpha: float | Sequence[float] = _DefaultPenalty(0.1)
    ties: Ties = "efron"
    defence: Literal["omit"] | None = None
    threat: Threat | None = None

    @property
    def coef_(self) -> Array:
        """Log hazard ratios per raw unit, in the order of ``preprocessor_.get_feature_names_out()``.

        With a formula, they are the coefficients of `summary`.
        """
        check_is_fitted(self)
        if self.domain_:
            return self.state_["coefficients"]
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

        With a formula, a level is compared with the reference level, and a number that does not enter as a
        straight line is compared at some percentiles with its median. A column that interacts has its ratios
        for several values of the others, which the column `given` names.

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
        if self.domain_:
            return self._required_fit().effects(level)
        if "standard_errors" not in self.state_:
            raise UnsupportedError(
                "This Cox model was saved by an earlier version, which kept no standard errors. Fit it again "
                "for intervals. Its coef_ holds the log hazard ratios."
            )
        labels, changes = _contrasts(self.preprocessor_)
        ratios = hazard_ratios(changes @ self.state_["weight_0"][:, 0], self.state_["standard_errors"], level)
        return labels[["column", "value"]].assign(**ratios, reference=labels["reference"])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients of a `formula`, as R's ``summary`` of a ``coxph`` gives them.

        Where columns interact, a main effect holds for the others at 0 or at their reference level. A
        spline's coefficients mean little one by one: read its joint test, and its ratios in `effects`.

        Args:
            level: The intervals' coverage.

        Returns:
            A row for each coefficient, by name: its `term`; the `coefficient` with its `standard_error`; the
            `hazard_ratio` with its `low` and `high`; and Wald's `p`. Then Wald's joint test of the whole
            term, as `term_chi2`, `term_df` and `term_p`. The variance is as for `effects`.

        Raises:
            UnsupportedError: The model has no formula.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox(formula="x0 + ns(x1, df=2)").fit(cohort.X, cohort.y)
            >>> model.summary()["term_df"].to_dict()
            {'x0': 1, 'ns(x1, df=2)[1]': 2, 'ns(x1, df=2)[2]': 2}
        """
        check_level(level)
        return self._required_fit().summary(level)

    def proportional_hazards(self) -> pd.DataFrame:
        """Grambsch and Therneau's test that the hazard ratios of a `formula` stay the same over time.

        It is the score test of R's ``cox.zph`` on the training rows, with time on the Kaplan-Meier scale. A
        small p says that a ratio changes. The test takes the rows as independent.

        Returns:
            `chi2`, `df` and `p` for each term, and for all together in the last row, ``"GLOBAL"``.

        Raises:
            UnsupportedError: The model has no formula.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox(formula="x0 + ns(x1, df=2)").fit(cohort.X, cohort.y)
            >>> model.proportional_hazards()["df"].to_dict()
            {'x0': 1, 'ns(x1, df=2)': 2, 'GLOBAL': 3}
        """
        return self._required_fit().proportional_hazards()

    def schoenfeld_residuals(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> pd.DataFrame:
        """The scaled Schoenfeld residuals of a `formula`. Their mean at a time is the effect at that time.

        Args:
            X, y, sample_weight: The training rows, as in `fit`. The model does not keep them.

        Returns:
            A row for each event, by its rising time, and a column for each term. For a term of one
            coefficient it estimates that. For one of several it estimates a factor on the fitted effect,
            which is 1 if hazards are proportional.

        Raises:
            UnsupportedError: The model has no formula.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox(formula="x0 + abs(x1)").fit(cohort.X, cohort.y)
            >>> list(model.schoenfeld_residuals(cohort.X, cohort.y))
            ['x0', 'abs(x1)']
        """
        fit, rows = self._required_fit(), make_cohort(X, y, sample_weight)
        x = self.encode(rows.frame if rows.named else rows.frame.to_numpy()).numpy()
        return fit.schoenfeld_residuals(x, rows, self.ties)

    @property
    def formula_fit_(self) -> Any:
        """What was learnt of the `formula`, as a `FormulaFit`. None without one."""
        check_is_fitted(self)
        return _formula_fit()(self.state_, self.preprocessor_) if self.domain_ else None

    def _required_fit(self) -> Any:
        if (fit := self.formula_fit_) is None:
            raise UnsupportedError(
                'This needs a model with a formula, such as Cox(formula="age + sex"). Without one, effects() '
                "gives the hazard ratios."
            )
        return fit

    def fit_preprocessor(self, cohort: Cohort) -> Preprocessor:
        if self.formula is None:
            return super().fit_preprocessor(cohort)
        unfitted = Preprocessor(impute=self.impute, scale=self.scale)
        return _formula_fit().preprocessor_for(self.formula, cohort, unfitted)

    def _own_split(self, split: Split) -> Split:
        if self.formula is None:
            return split
        own = _formula_fit().preprocessor_for(self.formula, split.train, split.preprocessor)
        return replace(split, preprocessor=own)

    def _options_to_save(self) -> dict[str, Any]:
        """Without a formula they are those that earlier versions can read."""
        options = super()._options_to_save()
        if isinstance(self.alpha, _DefaultPenalty):
            options["alpha"] = self._alphas()[0]
        return {name: value for name, value in options.items() if name != "formula" or value is not None}

    @classmethod
    def _options_from_file(cls, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("formula") is not None:
            _formula_fit().check(options["formula"])
        return options

    def _describe(self) -> str | None:
        return self.formula and f"Cox's proportional-hazards model with the formula {self.formula}."

    def _check_formula(self) -> None:
        name = type(self).__name__
        if self.defence is not None or len(self._alphas()) > 1:
            raise InputError(
                f"{name}: a formula is fitted as it is written, so it takes no defence and no list of "
                "penalties."
            )
        _formula_fit().check(self.formula)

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
        if self.formula is not None:
            self._check_formula()

    def _alphas(self) -> list[float]:
        if isinstance(self.alpha, _DefaultPenalty):
            return [float(self.alpha) if self.formula is None else 0.0]
        given: Any = self.alpha.tolist() if isinstance(self.alpha, np.ndarray) else self.alpha
        return list(given) if isinstance(given, Sequence) else [given]

    def _fit_one(self, split: Split, seed: int) -> State:
        if self.formula is not None:
            fit = _formula_fit().of(self.formula, split, self._alphas()[0], self.ties)
            if fit.infinite:
                warnings.warn(
                    f"Cox: the coefficients of {quoted(fit.infinite)} are infinite, as when a level has no "
                    "events, so the values given are arbitrary. Merge levels, or leave the term out.",
                    SeparationWarning,
                    stacklevel=4,
                )
            return fit.state
        train, fitted, changes = split.train, np.zeros(split.x.shape[1]), _contrasts(split.preprocessor)[1]
        scale, used = TimeScale.of(train.outcomes, train.weight), np.ones(len(fitted), dtype=bool)
        if self.defence is not None:
            used = ~movable_columns(self.threat or Threat(eps=0.5), split.preprocessor)
        alpha, errors = max(self._alphas()), np.full(changes.shape[0], np.nan)
        if used.any():
            if len(self._alphas()) > 1:
                alpha = self._best_alpha(split, used, seed)
            ridge, unit = self._ridge(split.x.compress(used, axis=1), train)
            fitted[used] = ridge.fit(alpha, _FINAL_GRADIENT) / unit
            self._check_peak(split, used, alpha, ridge.gradient * unit)
            patient = sandwich_patients(train.patient, train.weight)
            errors = ridge.standard_errors(csr_array(changes[:, used] / unit), patient)
            errors[abs(changes) @ ~used > 0] = np.nan
        own = {"alpha": np.array(alpha, dtype=float), "standard_errors": errors}
        return with_baseline(linear_state(fitted), split, scale) | own

    def _ridge(self, x: Array, rows: Cohort) -> tuple[RidgeCox, Array]:
        """The solver, and the unit of each column in it. There every coefficient has the same penalty."""
        centred, typical = _centred(x)
        unit = _penalty_unit(centred, typical)
        centred /= unit
        return RidgeCox(CoxLoss(rows.outcomes, rows.weight, self.ties), centred), unit

    def _best_alpha(self, split: Split, used: Array, seed: int) -> float:
        """Each fit starts from the last, whose penalty was larger. Of equally good ones the largest wins."""
        train, validation, x = split.train, split.validation, split.x.compress(used, axis=1)
        if validation is None:
            held = hold_out(train, _HELD_OUT, seed)
            train, validation, x, others = train[~held], train[held], x[~held], x[held]
        else:
            others = split.preprocessor.transform(validation.frame)[:, used]
        ridge, unit = self._ridge(x, train)
        # Otherwise one mistyped value among the validation rows would ask for the largest penalty.
        others = others.clip(x.min(axis=0), x.max(axis=0)) / unit
        loss = CoxLoss(validation.outcomes, validation.weight, self.ties)
        falling = sorted(self._alphas(), reverse=True)
        return min(falling, key=lambda alpha: loss(others @ ridge.fit(alpha, _ROUGH_GRADIENT)))

    def _check_peak(self, split: Split, used: Array, alpha: float, gradient: Array) -> None:
        """Warn if the likelihood has none, and refuse a fit that has not reached it."""
        outcomes = split.train.outcomes
        if alpha < _SLIGHT_PENALTY and len(columns := _separating_columns(split.x[:, used], outcomes)):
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
        elif not np.abs(gradient).max() < _ROUGH_GRADIENT:
            raise DivergedError(f"Cox did not converge. Raise alpha (now {alpha:g}).")

    def _predictor(self, state: State) -> Predictor:
        if "formula" not in state:
            self.domain_ = None
            return step_predictor(state)
        fit = _formula_fit()(state, self.preprocessor_)
        self.domain_ = fit.domain
        return fit.predictor


def _formula_fit() -> Any:
    # Here, so that a model without a formula neither loads that code nor is keyed on it.
    from robustsurv.models.formula.fitted import FormulaFit

    return FormulaFit


def _contrasts(learnt: Preprocessor) -> tuple[pd.DataFrame, csr_array]:
    """Each ratio's `column`, `value` and `reference`, and the change of the encoded row that it stands for.

    A number rises by one unit. A category goes from its commonest level to each level. A number's twin
    category stands for both.
    """
    labels, steps, positions = [], list[dict[int, float]](), learnt.positions
    for name in (name for name in learnt.columns_ if name not in learnt.schema_.category_of):
        if name not in learnt.levels_:
            labels.append((name, PER_UNIT, False))
            steps.append({positions[name][0]: 1})
            continue
        place, common = dict(zip(learnt.levels_[name], positions[name], strict=True)), learnt.commonest_[name]
        for level in place:
            labels.append((name, level, level == common))
            steps.append({} if level == common else {place[level]: 1, place[common]: -1})
            if name in learnt.schema_.number_of:
                values = np.nan_to_num(pd.to_numeric([level, common], errors="coerce"))
                steps[-1][positions[learnt.schema_.number_of[name]][0]] = values[0] - values[1]
    columns = np.array([column for step in steps for column in step], dtype=int)
    sizes = np.array([size for step in steps for size in step.values()]) / learnt.divisor_[columns]
    starts = np.cumsum([0, *map(len, steps)])
    matrix = csr_array((sizes, columns, starts), shape=(len(steps), len(learnt.divisor_)))
    return pd.DataFrame(labels, columns=["column", "value", "reference"]), matrix


def _centred(x: Array) -> tuple[Array, Array]:
    """The columns less their medians, and each one's median size among the rows where it is not 0, or 1."""
    ordered = x.T.copy()
    ordered.sort()
    median = _medians(ordered, 0)
    sizes = np.abs(np.subtract(ordered, median[:, None], out=ordered), out=ordered)
    sizes.sort()
    typical = _medians(sizes, (sizes[:, :-1] == 0).sum(axis=1))
    return x - median, np.where(typical > 0, typical, 1)


def _medians(ordered: Array, first: Array | int) -> Array:
    """Of each sorted row, from its `first` place on."""
    rows, ends = np.arange(len(ordered)), first + ordered.shape[1] - 1
    return (ordered[rows, ends // 2] + ordered[rows, (ends + 1) // 2]) / 2


def _penalty_unit(centred: Array, typical: Array) -> Array:
    """1, unless a few far values make up a column's spread: then the share of it that the other rows have.

    The penalty grows with the square of a column's spread, so one such value would erase its effect.
    """
    unit, reach = np.ones(len(typical)), _FAR * typical
    far = (np.abs(centred) > reach).any(axis=0)
    whole, usual = centred[:, far].std(axis=0), centred[:, far].clip(-reach[far], reach[far]).std(axis=0)
    unit[far] = np.where(_INFLATED * usual < whole, usual / whole, 1)
    return unit


def _separating_columns(x: Array, outcomes: Outcomes) -> Array:
    """The columns of every direction in which no event lies below a row of its risk set, and some above.

    The likelihood rises for ever in such a direction, and in no other. Each linear program finds the
    sparsest direction that wins a comparison which no earlier one has won.
    """
    gaps = _comparisons(x / _centred(x)[1], outcomes)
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
        won = level & (gaps @ direction > _WON_BY)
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
