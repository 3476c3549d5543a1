"""One survival model per arm: each patient's curve under either treatment, their benefit, and its bounds."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from robustsurv.analysis.arms import (
    ARMS,
    OverlapWarning,
    as_treated,
    check_follow_up,
    check_rows,
    shared_follow_up,
)
from robustsurv.analysis.selection import Grid, select_model
from robustsurv.blocks import blocks
from robustsurv.bounds.network import MLP, Layer
from robustsurv.bounds.output import Bounder, output_bounds, tightest
from robustsurv.bounds.region import Region
from robustsurv.data.columns import as_frame
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, make_cohort
from robustsurv.errors import InputError, RobustSurvError, UndefinedError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.models.base import SurvivalModel
from robustsurv.models.patient_bands import with_spans
from robustsurv.outcomes import Array, as_times, as_weights, check_aligned
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import NetworkScore, Proportional
from robustsurv.threat import Threat

# A value is unlike an arm's once it lies outside their range by this share of the range.
_MARGIN = 0.5
# Reads a predictor's forecast as values of the shape (rows, k), which never rise with the hazard.
Reading = Callable[[Predictor, Forecast], Array]
_SMOOTH_STEPS = 1000
_SLICES = 32
# Far beyond where any curve saturates, yet a sum of two stays finite.
_LARGEST = 1e300


class ByArm(NamedTuple):
    """One result under each treatment.

    Attributes:
        control: The result if the patients were not treated.
        treated: The result if they were.

    Example:
        >>> from robustsurv.analysis import CounterfactualModel
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> from robustsurv.models import Cox
        >>> cohort = simulate_confounded(300, confounding=0)
        >>> model = CounterfactualModel(Cox()).fit(cohort.X, cohort.y, cohort.treated)
        >>> both = model.rmst(cohort.X, horizon=365)
        >>> both.control.shape, both.treated.shape
        ((300,), (300,))
    """

    control: Array
    treated: Array


@dataclass(repr=False, eq=False)
class CounterfactualModel(BaseEstimator):
    """Fits `model` to the controls and to the treated, and asks both about every patient.

    Preprocessing is learnt from the whole cohort, so that an imputed value, a standard deviation and the
    levels of a category mean the same in both arms. A benefit is treated minus control.

    The results are causal only if the covariates cover every common cause of treatment and outcome, both arms
    have patients like the one in question, and the models are right. An arm's model ignores a column that
    never varied in that arm. An `OverlapWarning` names a column in which a patient has a level that one arm
    never had, or a number outside that arm's range by more than half of it. For columns taken together, use
    `propensity_diagnostics`. A time beyond `follow_up_` raises `UndefinedError`.

    The bounds on a benefit speak of the two fitted models. They are no confidence intervals, and leave out
    the models' sampling error. For Cox, Deep Cox, exponential or Weibull models with equally many layers,
    they use that one input feeds both arms, by also bounding the log hazard ratio. Otherwise they take each
    arm at its own extreme, which is sound but much wider.

    Args:
        model: Any static estimator of `robustsurv.models`. Its `random_state` also seeds the folds.
        treated_model: Another estimator for the treated, with the same ``impute`` and ``scale``. If one
            imputes by regression and the other by the mean, both take the mean.
        grid, folds: Each arm takes the options that cross-validate best on it; see `select_model`.

    Attributes:
        models_: The controls' fitted model and the treated's.
        scores_: With a grid, each arm's candidates, best first. Otherwise None.
        follow_up_: The latest time at which both arms were still followed.

    Example:
        >>> import numpy as np
        >>> from robustsurv import Threat
        >>> from robustsurv.analysis import CounterfactualModel
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> from robustsurv.models import Cox
        >>> cohort = simulate_confounded(300, confounding=0)
        >>> model = CounterfactualModel(Cox()).fit(cohort.X, cohort.y, cohort.treated)
        >>> X = cohort.X[:5]
        >>> control, drug = model.predict_survival(X, [180, 365])
        >>> np.allclose(model.survival_benefit(X, [180, 365]), drug - control)
        True
        >>> model.average_survival(X, [180, 365]).treated.shape, model.rmst(X, 365).treated.shape
        ((2,), (5,))
        >>> threat, gain = Threat(tolerance={"severity": 0.2}), model.rmst_benefit(X, 365)
        >>> low, high = model.rmst_benefit_bounds(X, 365, threat)
        >>> print(((low <= gain) & (gain <= high)).all())
        True
        >>> low, high = model.survival_benefit_bounds(X, [365], threat)
    """

    model: SurvivalModel
    _: KW_ONLY
    treated_model: SurvivalModel | None = None
    grid: Grid | Sequence[Grid] | None = None
    folds: int = 5

    def fit(
        self,
        X: Any,
        y: Any,
        treated: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit one model to each arm.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per
                patient.
            treated: 1 or True for the treated, and 0 or False for controls.
            sample_weight: One weight per row.
            groups: Each row's patient. A patient's rows share a fold, and are held out together.

        Returns:
            The model itself, fitted.

        Raises:
            UndefinedError: An arm has no events.
        """
        models = self._checked_models()
        check_aligned(X=X, y=y, treated=treated, sample_weight=sample_weight, groups=groups)
        cohort, arm = make_cohort(X, y, sample_weight, groups), as_treated(treated)
        check_rows("X", len(as_frame(X)), arm)
        arm = as_treated(arm[as_weights(sample_weight, len(arm)) > 0])
        pooled = models[0].fit_preprocessor(cohort)
        fits = []
        for code, (name, model) in enumerate(zip(ARMS, models, strict=True)):
            try:
                fits.append(self._fit_arm(model, cohort[arm == code], pooled))
            except RobustSurvError as error:
                raise type(error)(f"The {name} arm: {error}") from error
        self.models_, scores, self.ranges_ = zip(*fits, strict=True)
        self.scores_ = None
        if self.grid is not None:
            self.scores_ = pd.concat(scores, keys=ARMS, names=["arm"]).reset_index(0).reset_index(drop=True)
        self.preprocessor_ = pooled
        self.follow_up_ = shared_follow_up(cohort.outcomes, arm)
        return self

    def predict_survival(self, X: Any, times: ArrayLike) -> ByArm:
        """Each patient's survival under each treatment.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            times: In the unit of `y`, and within both arms' follow-up.

        Returns:
            `ByArm`, whose ``control`` and ``treated`` have the shape (rows, times).
        """
        return self._read(X, self._survival(times))

    def average_survival(self, X: Any, times: ArrayLike, sample_weight: ArrayLike | None = None) -> ByArm:
        """The survival of the rows as a whole, if nobody were treated and if everybody were.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            times: In the unit of `y`, and within both arms' follow-up.
            sample_weight: One weight per row.

        Returns:
            `ByArm`, whose ``control`` and ``treated`` have the shape (times,).
        """
        check_aligned(X=X, sample_weight=sample_weight)
        weight = as_weights(sample_weight, len(as_frame(X)))
        return ByArm(*(np.average(each, 0, weight) for each in self._read(X, self._survival(times))))

    def rmst(self, X: Any, horizon: float) -> ByArm:
        """Each patient's restricted mean survival time under each treatment.

        Step curves are integrated exactly. Smooth curves take the midpoint rule on 1,000 steps, whose error
        is at most ``horizon / 2000``.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            horizon: In the unit of `y`, and within both arms' follow-up.

        Returns:
            `ByArm`, whose ``control`` and ``treated`` have the shape (rows,).
        """
        return ByArm(*(each[:, 0] for each in self._read(X, self._rmst(horizon))))

    def survival_benefit(self, X: Any, times: ArrayLike) -> Array:
        """How much the treatment raises each patient's chance of survival.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            times: In the unit of `y`, and within both arms' follow-up.

        Returns:
            Treated minus control, shape (rows, times).
        """
        control, treated = self._read(X, self._survival(times))
        return treated - control

    def rmst_benefit(self, X: Any, horizon: float) -> Array:
        """The time that each patient gains by the treatment, up to `horizon`.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            horizon: In the unit of `y`, and within both arms' follow-up.

        Returns:
            Treated minus control, shape (rows,).
        """
        control, treated = self._read(X, self._rmst(horizon))
        return (treated - control)[:, 0]

    def survival_benefit_bounds(
        self, X: Any, times: ArrayLike, threat: Threat, bounder: Bounder = tightest
    ) -> tuple[Array, Array]:
        """No input inside `threat` has a `survival_benefit` outside these ends.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            times: In the unit of `y`, and within both arms' follow-up.
            threat: How wrong the inputs may be, as a `Threat`.
            bounder: How a network's outputs are bounded, as in `SurvivalModel.survival_bounds`.

        Returns:
            ``(low, high)``, each of the shape (rows, times).
        """
        return self._range(X, self._survival(times), threat, bounder)

    def rmst_benefit_bounds(
        self, X: Any, horizon: float, threat: Threat, bounder: Bounder = tightest
    ) -> tuple[Array, Array]:
        """No input inside `threat` has an `rmst_benefit` outside these ends.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            horizon: In the unit of `y`, and within both arms' follow-up.
            threat: How wrong the inputs may be, as a `Threat`.
            bounder: How a network's outputs are bounded, as in `SurvivalModel.survival_bounds`.

        Returns:
            ``(low, high)``, each of the shape (rows,).
        """
        low, high = self._range(X, self._rmst(horizon), threat, bounder)
        return low[:, 0], high[:, 0]

    def _checked_models(self) -> tuple[SurvivalModel, SurvivalModel]:
        models = self.model, self.model if self.treated_model is None else self.treated_model
        for model in models:
            if not isinstance(model, SurvivalModel) or "sequences" in model.abilities:
                raise UnsupportedError(
                    f"CounterfactualModel needs a static model of robustsurv, such as Cox(), not {model!r}."
                )
            model.check_options()
        if {model.impute for model in models} == {"mean", "regression"}:  # two models' defaults
            return clone(models[0]).set_params(impute="mean"), clone(models[1]).set_params(impute="mean")
        return models

    def _fit_arm(
        self, model: SurvivalModel, cohort: Cohort, pooled: Preprocessor
    ) -> tuple[SurvivalModel, pd.DataFrame | None, Array]:
        """The model, the candidates' scores, and the least and greatest value of each encoded column."""
        if not cohort.outcomes.event.any():
            raise UndefinedError(
                f"its {len(cohort)} patients have no events. Use longer follow-up or more patients."
            )
        seed, scores = model._seed(), None
        if self.grid is not None:
            rows = cohort.frame, cohort.outcomes, cohort.weight
            best = select_model(
                model, self.grid, *rows, groups=cohort.patient, folds=self.folds, random_state=seed
            )
            model, scores = best.model, best.scores
        if (model.impute, model.scale) != (pooled.impute, pooled.scale):
            raise InputError("impute and scale are shared by both arms. Set them alike, and not in the grid.")
        split = model.fitting_split(cohort, seed)  # which refuses a column that has no value in this arm
        x = pooled.transform(split.train.frame)
        constant = np.ptp(x, axis=0) == 0
        # The arm teaches nothing about such a column, and a network would keep its random first weights.
        # An infinite divisor makes it 0 in every row, and in every region.
        own = pooled.with_divisor(np.where(constant, np.inf, pooled.divisor_))
        (fitted,) = model.fit_splits([replace(split, preprocessor=own)], [seed])
        return fitted, scores, np.stack([x.min(axis=0), x.max(axis=0)])

    def _survival(self, times: ArrayLike) -> Reading:
        checked = as_times(times)
        self._check_follow_up(checked.max(initial=0))
        return lambda _, forecast: forecast.survival(checked)

    def _rmst(self, horizon: float) -> Reading:
        if not (isinstance(horizon, Real) and horizon > 0):
            raise InputError(f"horizon must be a positive time, in the unit of y, not {horizon!r}.")
        self._check_follow_up(horizon)
        return partial(_restricted_mean, float(horizon))

    def _check_follow_up(self, time: float) -> None:
        check_is_fitted(self)
        check_follow_up(time, self.follow_up_)

    def _read(self, X: Any, reading: Reading) -> ByArm:
        self._warn_of_poor_overlap(X)
        return ByArm(*(reading(model.predictor_, model.forecast(X)) for model in self.models_))

    def _range(self, X: Any, reading: Reading, threat: Threat, bounder: Bounder) -> tuple[Array, Array]:
        """Over the threat, and over what each missing value may be."""
        self._warn_of_poor_overlap(X)

        def spanned(spanning: Threat, rows: Array) -> tuple[Array, Array]:
            low, high = self._range_in(X, reading, spanning, bounder)
            return low[rows], high[rows]

        found = self._range_in(X, reading, threat, bounder)
        return with_spans(self.preprocessor_.read(X), self.preprocessor_.schema_, threat, found, spanned)

    def _range_in(self, X: Any, reading: Reading, threat: Threat, bounder: Bounder) -> tuple[Array, Array]:
        regions = [model.region(X, threat) for model in self.models_]
        for arm, model in zip(ARMS, self.models_, strict=True):
            if "bounds" not in model.abilities:
                raise UnsupportedError(
                    f"The {arm} arm's {type(model).__name__} has no bounds, so the benefit has none. "
                    "Use a model that has, such as Cox()."
                )
        control, treated = arms = [model.predictor_ for model in self.models_]
        if not (
            isinstance(control, Proportional)
            and isinstance(treated, Proportional)
            and all(isinstance(arm.score, NetworkScore) for arm in (control, treated))
            and all(isinstance(arm.network.bounded(), MLP) for arm in (control, treated))
            and control.network.as_mlp().activates_like(treated.network.as_mlp())
        ):
            return _separate_range(arms, regions, reading, bounder)
        pooled = copy(self.models_[0])
        pooled.preprocessor_ = self.preprocessor_
        used = [low < high for low, high in self.ranges_]
        return _joint_range(control, treated, used, pooled.region(X, threat), reading, bounder)

    def _warn_of_poor_overlap(self, X: Any) -> None:
        x, names = self.preprocessor_.transform(X), self.preprocessor_.get_feature_names_out()
        for arm, (low, high) in zip(ARMS, self.ranges_, strict=True):
            margin = _MARGIN * (high - low)
            unlike = (x < low - margin) | (x > high + margin)
            if unlike.any():
                warnings.warn(
                    f"{unlike.any(axis=1).sum()} of {len(x)} rows differ from every {arm} patient that was "
                    f"trained on in {', '.join(map(repr, names[unlike.any(axis=0)][:5]))}. That arm has "
                    "nobody like them, so no data backs their benefit. Leave them out, or merge levels.",
                    OverlapWarning,
                    stacklevel=4,
                )


def _restricted_mean(horizon: float, predictor: Predictor, forecast: Forecast) -> Array:
    """The area under each curve up to `horizon`, shape (rows, 1), by the midpoint rule.

    On a step curve's own steps that is exact. A smooth curve never rises, so on `_SMOOTH_STEPS` equal steps
    the error is at most half of one.
    """
    if (knots := predictor.step_times) is None:
        knots = np.linspace(0, horizon, _SMOOTH_STEPS + 1)
    edges = np.union1d([0, horizon], knots[knots < horizon])
    middles, widths = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    area = np.zeros(len(forecast.risk))
    for part in blocks(len(widths), len(area)):
        area += forecast.survival(middles[part]) @ widths[part]
    return area[:, None]


def _separate_range(
    arms: Sequence[Predictor], regions: Sequence[Region], reading: Reading, bounder: Bounder
) -> tuple[Array, Array]:
    """Treated minus control, with each arm at its own extreme. One input need not reach both."""
    ends = []
    for arm, region in zip(arms, regions, strict=True):
        band = arm.band(region, bounder)
        ends.append((reading(arm, band.high), reading(arm, band.low)))
    (control_low, control_high), (treated_low, treated_high) = ends
    return treated_low - control_high, treated_high - control_low


def _joint_range(
    control: Proportional,
    treated: Proportional,
    used: Sequence[Array],
    region: Region,
    reading: Reading,
    bounder: Bounder,
) -> tuple[Array, Array]:
    """Treated minus control at one input, for networks of one depth. `used` marks the columns each reads.

    An error that raises one arm's hazard mostly raises the other's, so the log hazard ratio moves less than
    either log-hazard. The control's range is cut into slices, and in each that ratio confines the treated's.
    """
    both = _side_by_side(control.network.as_mlp(), treated.network.as_mlp(), used)
    bounds = output_bounds(both, region, bounder)
    lower, upper = (end.clamp(-_LARGEST, _LARGEST).T for end in bounds)
    shares = torch.linspace(0, 1, _SLICES + 1, dtype=torch.float64)[:, None]
    edges = lower[0].lerp(upper[0], shares)
    untreated = reading(control, control.at_risk(edges[0]))
    low, high = np.full_like(untreated, np.inf), np.full_like(untreated, -np.inf)
    for start, end in pairwise(edges):
        least, most = (start + lower[2]).clamp(min=lower[1]), (end + upper[2]).clamp(max=upper[1])
        low = np.minimum(low, reading(treated, treated.at_risk(most)) - untreated)
        untreated = reading(control, control.at_risk(end))
        high = np.maximum(high, reading(treated, treated.at_risk(least)) - untreated)
    return low, high


def _side_by_side(control: MLP, treated: MLP, used: Sequence[Array]) -> MLP:
    """One network with three outputs: the control's log-hazard, the treated's, and their difference."""
    layers = [
        Layer(torch.block_diag(a.weight[0], b.weight[0])[None], torch.cat([a.bias, b.bias], dim=-1))
        for a, b in zip(control.layers, treated.layers, strict=True)
    ]
    copies = torch.from_numpy(np.hstack([np.diag(columns * 1.0) for columns in used]))
    outputs = copies.new_tensor([[1, 0, -1], [0, 1, 1]])
    layers[0] = Layer(copies @ layers[0].weight, layers[0].bias)
    layers[-1] = Layer(layers[-1].weight @ outputs, layers[-1].bias @ outputs)
    return MLP(layers, control.shared, control.slope, control.activations)
