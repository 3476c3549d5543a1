"""Calibration at one horizon: overall, by slope, and along a smooth curve of the complementary log-log."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import as_predictions
from robustsurv.metrics.follow_up import Estimate, FollowUp, read_predictions
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.solver import Newton

KNOT_QUANTILES = (0.1, 0.5, 0.9)
# Complementary log-logs that lie closer than this differ by rounding alone.
SAME_PREDICTION = 1e-6
# On standardised columns and per event: the gradient at which a fit stops, and the information below which
# the likelihood has no peak. Where it has none, both fall towards 0 together.
_FINAL_GRADIENT, _FLAT = 1e-12, 1e-10
# A fit whose hazards no float can hold has set some patients apart, even if it has a peak.
_LOG_LARGEST = np.log(np.finfo(float).max)
_SQUARES_TOLERANCE = 1e-12
# Where the least information is below this share of that at the start, the squares have no minimum.
_LEAST_INFORMATION = 1e-5
_NO_CONVERGENCE = (
    "The calibration model does not converge. That happens when events are few, or when the predictions set "
    "some patients apart perfectly."
)
# The risk has rounded to 1 long before this cap, which keeps `exp` from overflowing.
_CAP = 10


@dataclass(frozen=True)
class CalibrationIndex:
    """The mean (`ici`), median (`e50`) and 90th percentile (`e90`) of the rows' errors of calibration."""

    ici: float
    e50: float
    e90: float


def observed_expected(y: Any, probability: ArrayLike, at: float, *, cause: int | None = None) -> float:
    """The Kaplan-Meier risk by `at` over the mean predicted risk. Above 1, the model predicts too little.

    Args:
        y: Outcomes of the scored rows. An event at exactly `at` counts.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon.
        cause: The code of the event, if `y` holds several causes. The others then compete with it. The
            observed risk is then Aalen-Johansen's.

    Returns:
        The ratio, which is ideally 1.

    Raises:
        UndefinedError: Nobody is followed to `at`, or every prediction is 0.

    Reference: McLernon et al. (2023), Assessing performance and clinical usefulness in prediction models
    with survival outcomes, Annals of Internal Medicine 176.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.metrics import observed_expected
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> round(observed_expected(y, [0.4, 0.3, 0.2, 0.1], at=2), 2)
        2.0
    """
    return estimate_ratio(*read_predictions(y, probability, at, cause)).value


def calibration_slope(y: Any, probability: ArrayLike, at: float, *, cause: int | None = None) -> float:
    """The coefficient of ``log(-log(1 - probability))`` in a Cox model, with follow-up cut at `at`.

    Below 1, the predictions are too extreme. Tied times follow Efron's rule. For a `cause`, a regression of
    Aalen-Johansen's pseudo-values takes the Cox model's place, here and in the curve (van Geloven et al.,
    2022).

    A prediction of exactly 0 or 1, as forests give, is infinite on that scale. It counts as half the lowest
    cumulative hazard among the other predictions, or as twice the highest.

    Args:
        y: Outcomes of the scored rows.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon. An event at exactly this time counts.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        The slope, which is ideally 1.

    Raises:
        UndefinedError: Nobody has the event by `at` or is followed to it, the predictions are all equal or
            all exactly 0 or 1, or the fit does not converge.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import calibration_slope
        >>> cohort = simulate(2000)
        >>> probability = 1 - cohort.survival([1])[:, 0]  # the true probabilities
        >>> 0.9 < calibration_slope(cohort.y, probability, at=1) < 1.1
        True
    """
    return estimate_slope(*read_predictions(y, probability, at, cause)).value


def calibration_curve(
    y: Any, probability: ArrayLike, at: float, points: ArrayLike | None = None, *, cause: int | None = None
) -> Array:
    """The observed risk by `at` as a smooth function of the predicted risk, shape (points,).

    It is the risk under a Cox model on a restricted cubic spline of ``log(-log(1 - probability))``, with
    knots at the 10th, 50th and 90th percentiles. If ties make two knots equal, they are the percentiles of
    the distinct predictions. With only two of those, the spline is a line.

    Args:
        y: Outcomes of the scored rows.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon. An event at exactly this time counts.
        points: The predicted risks at which to read the curve. By default, each row's own.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        The observed risk at each point. Ideally it equals the point.

    Raises:
        UndefinedError: As for `calibration_slope`.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import calibration_curve
        >>> cohort = simulate(2000)
        >>> probability = 1 - cohort.survival([1])[:, 0]  # the true probabilities
        >>> calibration_curve(cohort.y, probability, at=1, points=[0.2, 0.5, 0.8]).round(1)
        array([0.2, 0.5, 0.8])
    """
    follow_up, predicted = read_predictions(y, probability, at, cause)
    curve = SmoothCurve(follow_up, predicted)
    if points is None:
        return curve.observed(predicted)
    points = as_predictions(np.atleast_1d(points), (np.size(points),), "points")
    if ((points <= 0) | (points >= 1)).any():
        raise InputError("points must be probabilities above 0 and below 1, such as [0.1, 0.2].")
    return curve.observed(points)


def ici(y: Any, probability: ArrayLike, at: float, *, cause: int | None = None) -> CalibrationIndex:
    """The integrated calibration index, ``mean |calibration_curve - probability|``, with E50 and E90.

    Args:
        y: Outcomes of the scored rows.
        probability: Shape (rows,). Each row's predicted probability of the event by `at`.
        at: The horizon. An event at exactly this time counts.
        cause: The code of the event, if `y` holds several causes. The others then compete with it.

    Returns:
        An object with the mean (``ici``), the median (``e50``) and the 90th percentile (``e90``) of the rows'
        errors. Each is ideally 0.

    Raises:
        UndefinedError: As for `calibration_slope`.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.metrics import ici
        >>> cohort = simulate(2000)
        >>> probability = 1 - cohort.survival([1])[:, 0]  # the true probabilities
        >>> ici(cohort.y, probability, at=1).ici < ici(cohort.y, probability / 2, at=1).ici
        True
    """
    follow_up, predicted = read_predictions(y, probability, at, cause)
    errors = SmoothCurve(follow_up, predicted).observed(predicted) - predicted
    return CalibrationIndex(*summarise_errors(errors).tolist())


def summarise_errors(errors: Array) -> Array:
    """ICI, E50 and E90 over the last axis of `errors`, stacked along a new first axis."""
    sizes = np.abs(errors)
    return np.stack([sizes.mean(-1), *np.quantile(sizes, (0.5, 0.9), axis=-1)])


def estimate_ratio(follow_up: FollowUp, probability: Array) -> Estimate:
    follow_up.require_horizon()
    observed, expected = follow_up.risk(), float(probability.mean())
    if expected < np.finfo(float).tiny:
        raise UndefinedError("Every predicted risk is 0, so no event is expected.")
    ratio = observed.value / expected
    on_expected = (probability - expected) / len(probability)
    return Estimate(ratio, lambda: (observed.influence() - ratio * on_expected) / expected)


def estimate_slope(follow_up: FollowUp, probability: Array, fold: Array | None = None) -> Estimate:
    """With a `fold` for each row, every fold has its own baseline hazard."""
    score = _checked_scores(follow_up, probability, fold)[0]
    spread = score.std()
    fit = fit_at_horizon(follow_up, (score[None] - score.mean()) / spread, fold)
    return Estimate(float(fit.parameters[1] / spread), lambda: fit.influence()[1] / spread)


class SmoothCurve:
    """The fitted `calibration_curve`, which is ``from_cloglog(fit.parameters @ design(probability))``."""

    def __init__(self, follow_up: FollowUp, probability: Array, fold: Array | None = None) -> None:
        """Folds are pooled. They only show whether any one model tells its rows apart."""
        score, self._ends = _checked_scores(follow_up, probability, fold)
        self._knots = _knots(score)
        basis = self._basis(score)
        self._centre, self._spread = basis.mean(1, keepdims=True), basis.std(1, keepdims=True)
        self.fit = fit_at_horizon(follow_up, self.design(probability)[1:])

    def design(self, probability: Array) -> Array:
        """Shape (parameters, points)."""
        columns = (self._basis(cloglog(probability).clip(*self._ends)) - self._centre) / self._spread
        return np.vstack([np.ones(len(probability)), columns])

    def observed(self, probability: Array) -> Array:
        return from_cloglog(self.fit.parameters @ self.design(probability))

    def _basis(self, score: Array) -> Array:
        if self._knots is None:
            return score[None]
        first, middle, last = self._knots
        cubes = np.maximum(score - self._knots[:, None], 0) ** 3
        return np.stack([score, np.array([last - middle, first - last, middle - first]) @ cubes])


class CoxFit:
    """The peak of the partial likelihood, under Efron's rule. Raises `UndefinedError` if there is none.

    Args:
        outcomes: With at least one event.
        columns: Shape (columns, rows), each centred and of unit variance.
        stratum: Of each row, if strata have baseline hazards of their own. The first of `parameters` then
            means nothing.
        offset: The part of each row's log-hazard that has no coefficient.

    Attributes:
        parameters: The log of the cumulative hazard at the last event, where all columns are 0, and then
            the coefficients.
    """

    def __init__(
        self, outcomes: Outcomes, columns: Array, stratum: Array | None = None, offset: Array | float = 0
    ) -> None:
        loss = CoxLoss(outcomes, np.ones(len(outcomes)), "efron", stratum)
        self._fit = fit = Newton(loss, np.ascontiguousarray(columns.T), np.zeros(len(columns)), offset=offset)
        peaked = fit.converge(_FINAL_GRADIENT) and np.linalg.eigvalsh(fit.hessian)[0] >= _FLAT * loss.events
        if not peaked or np.abs(fit.log_hazard[outcomes.event]).max() > _LOG_LARGEST:
            raise UndefinedError(_NO_CONVERGENCE)
        baseline, self._by_weight, self._by_coefficient = loss.baseline(fit.log_hazard, fit.design)
        self.parameters = np.append(baseline, fit.coefficients)

    def influence(self) -> Array:
        """The derivatives of `parameters` by each row's weight, shape (parameters, rows)."""
        fit = self._fit
        on_coefficients = -fit.solve(fit.likelihood.influences(fit.log_hazard, fit.design).T)
        return np.vstack([self._by_weight + self._by_coefficient @ on_coefficients, on_coefficients])


class PseudoValueFit:
    """Least squares of each row's pseudo-value on ``from_cloglog(parameters @ (1, columns))``.

    It recalibrates predictions for a cause. Fine and Gray's model would assume that hazards of the
    subdistribution are proportional. Those of a true cause-specific model are not, so it would seem
    miscalibrated. This regression looks at the horizon alone.

    A row's pseudo-value is the Aalen-Johansen risk plus its own influence on that, times the number of rows.
    Its mean given the columns is the row's incidence. The arguments and the attribute are as for `CoxFit`.

    Reference: Klein and Andersen (2005), Regression modeling of competing risks data based on pseudovalues of
    the cumulative incidence function, Biometrics 61.
    """

    def __init__(
        self, follow_up: FollowUp, columns: Array, stratum: Array | None = None, offset: Array | float = 0
    ) -> None:
        from scipy.optimize import least_squares  # slow to load, and needed only where causes compete

        risk, count = follow_up.risk(), len(follow_up)
        stratum = np.zeros(count) if stratum is None else stratum
        # A stratum without events has no finite intercept, and says nothing about the slope.
        levels = np.unique(stratum[follow_up.event])
        self._rows = np.isin(stratum, levels)
        design = np.vstack([np.ones(count), columns, stratum == levels[1:, None]])[:, self._rows]
        values = (risk.value + count * risk.influence())[self._rows]
        start, offset = np.zeros(len(design)), np.broadcast_to(offset, count)[self._rows]
        start[0] = cloglog(np.clip(values.mean(), 1 / count, 1 - 1 / count))

        def jacobian(parameters: Array) -> Array:
            return (design * cloglog_slope(offset + parameters @ design)).T

        limits = dict.fromkeys(("ftol", "xtol", "gtol"), _SQUARES_TOLERANCE)
        fit = least_squares(lambda at: from_cloglog(offset + at @ design) - values, start, jacobian, **limits)
        first, last = (np.linalg.eigvalsh(each.T @ each)[0] for each in (jacobian(start), fit.jac))
        if not fit.success or not last > _LEAST_INFORMATION * first > 0:
            raise UndefinedError(_NO_CONVERGENCE)
        self._jacobian, self._residuals = fit.jac, -fit.fun
        self.parameters = fit.x[: 1 + len(columns)]

    def influence(self) -> Array:
        """Of each row on `parameters`, shape (parameters, rows). It takes the pseudo-values as given."""
        jacobian, found = self._jacobian.T, np.zeros((len(self.parameters), len(self._rows)))
        found[:, self._rows] = np.linalg.solve(jacobian @ jacobian.T, jacobian * self._residuals)[
            : len(found)
        ]
        return found


def is_certain(probability: Array) -> Array:
    return (probability == 0) | (probability == 1)


def fit_at_horizon(
    follow_up: FollowUp, columns: Array, fold: Array | None = None, offset: Array | float = 0
) -> CoxFit | PseudoValueFit:
    if follow_up.outcomes.competing is None:
        return CoxFit(follow_up.outcomes, columns, fold, offset)
    return PseudoValueFit(follow_up, columns, fold, offset)


def _checked_scores(
    follow_up: FollowUp, probability: Array, fold: Array | None
) -> tuple[Array, tuple[float, float]]:
    """Finite complementary log-logs, and the ends to which they were bounded."""
    follow_up.require_horizon()
    follow_up.require_events()
    if is_certain(probability).all():
        raise UndefinedError("Every predicted risk is exactly 0 or 1, so there is no slope or curve to fit.")
    ends = finite_ends(cloglog(probability))
    score = cloglog(probability).clip(*ends)
    if np.ptp(score) < SAME_PREDICTION:
        raise UndefinedError("Everyone has the same predicted risk, so there is no slope or curve to fit.")
    if fold is not None and all(np.ptp(score[fold == k]) < SAME_PREDICTION for k in np.unique(fold)):
        raise UndefinedError(
            "Everyone in a fold has the same predicted risk, so there is no slope or curve to fit."
        )
    return score, ends


def finite_ends(score: Array) -> tuple[float, float]:
    """The scores that stand for a risk of 0 and of 1. An end that no row has stays infinite.

    A fixed bound such as 0.0001 would be no end for a rare event. For a common one it would lie so far out
    that a single event there decides the slope.
    """
    others = score[np.isfinite(score)]
    low, high = others.min() - np.log(2), others.max() + np.log(2)
    return low if score.min() == -np.inf else -np.inf, high if score.max() == np.inf else np.inf


def _knots(score: Array) -> Array | None:
    ordered = np.sort(score)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) >= SAME_PREDICTION]
    if len(distinct) < len(KNOT_QUANTILES):
        return None
    knots = np.quantile(ordered, KNOT_QUANTILES)
    return knots if np.diff(knots).min() >= SAME_PREDICTION else np.quantile(distinct, KNOT_QUANTILES)


@np.errstate(divide="ignore")
def cloglog(probability: Array) -> Array:
    return np.log(-np.log1p(-probability))


def from_cloglog(score: Array) -> Array:
    return -np.expm1(-np.exp(np.minimum(score, _CAP)))


def cloglog_slope(score: Array) -> Array:
    """The derivative of `from_cloglog`."""
    return np.exp(score - np.exp(np.minimum(score, _CAP)))
