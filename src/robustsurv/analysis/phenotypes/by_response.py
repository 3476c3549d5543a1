"""Groups that respond differently to a treatment: by virtual twins, or by Cox mixtures."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.validation import check_is_fitted

from robustsurv.analysis.arms import as_treated, check_events, check_follow_up, check_rows, shared_follow_up
from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.analysis.phenotypes.groups import Phenotyper
from robustsurv.data.columns import as_frame
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import make_cohort
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cmhe import HeterogeneousEffectsTrainer, TreatedCohort
from robustsurv.models.deep_cox import DeepCox
from robustsurv.models.options import check_number
from robustsurv.outcomes import Array, as_outcomes, as_times, check_aligned

_TREES = 100
_LEAF_SHARE, _SMALLEST_LEAF = 0.01, 5


@dataclass(repr=False, eq=False)
class VirtualTwinsPhenotyper(Phenotyper):
    """Virtual twins (Foster et al., 2011). Group 1 gains more than `threshold`, and group 0 does not.

    A model per arm gives each training patient's gain in restricted mean survival time, and a forest learns
    that gain from the features. A group's probability is the share of trees that put the patient in it.

    The trees are extremely randomised, and their share is not calibrated. The method can return groups even
    if everyone responds alike, so confirm a group by its `treatment_effect` among patients whom it has not
    seen.

    Args:
        horizon: The end of the restricted mean, in the unit of `y` and within both arms' follow-up.
        model: Any static estimator of `robustsurv.models`. By default a `DeepCox` that trains briefly.
        threshold: The gain, in the unit of `y`, that counts as a benefit.
        n_fits: The gains are averaged over this many fits, with seeds drawn from `random_state`.
        random_state: Seeds everything that is random.

    Attributes:
        twins_: The fitted `CounterfactualModel` of each seed.

    Example:
        >>> from robustsurv.analysis import VirtualTwinsPhenotyper
        >>> from robustsurv.data.responders import simulate_responders
        >>> from robustsurv.models import Cox
        >>> trial = simulate_responders(200)
        >>> twins = VirtualTwinsPhenotyper(365, Cox(), n_fits=1).fit(trial.X, trial.y, trial.treated)
        >>> twins.predict_benefit(trial.X).shape
        (200,)
    """

    horizon: float
    model: SurvivalModel | None = None
    _: KW_ONLY
    threshold: float = 0.0
    n_fits: int = 3
    random_state: int | None = 0

    def fit(self, X: Any, y: Any, treated: ArrayLike) -> Self:
        """Fit the twins, and then the forest that learns their gains.

        Args:
            X: What was known before the treatment, and not the treatment itself. Outside a randomised trial,
                it must cover every common cause of treatment and outcome.
            y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per
                patient.
            treated: 1 or True for the treated, and 0 or False for controls.

        Returns:
            The phenotyper itself, fitted.
        """
        model = self._checked_model()
        arm = _checked_treatment(X, y, treated)
        *seeds, seed = np.random.default_rng(self.random_state).integers(2**32, size=self.n_fits + 1).tolist()
        self.twins_, gains = [], []
        for own in seeds:
            self.twins_.append(CounterfactualModel(clone(model).set_params(random_state=own)).fit(X, y, arm))
            gains.append(self.twins_[-1].rmst_benefit(X, self.horizon))
        self.preprocessor_ = Preprocessor(impute=model.impute).fit(X)
        # Random cuts draw a slanted or curved border more smoothly than a random forest's best cuts.
        leaf = max(round(_LEAF_SHARE * len(arm)), _SMALLEST_LEAF)
        self.forest_ = ExtraTreesRegressor(_TREES, min_samples_leaf=leaf, random_state=seed)
        self.forest_.fit(self.preprocessor_.transform(X), np.mean(gains, axis=0))
        self.classes_ = np.arange(2)
        return self

    def predict_benefit(self, X: Any) -> Array:
        """The time that each patient gains up to the horizon, as the forest predicts it.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.

        Returns:
            Shape (rows,), in the unit of `y`.
        """
        check_is_fitted(self, "classes_")
        return self.forest_.predict(self.preprocessor_.transform(X))

    def _membership(self, X: Any) -> Array:
        x = self.preprocessor_.transform(X)
        share = np.mean([tree.predict(x) > self.threshold for tree in self.forest_.estimators_], axis=0)
        return np.column_stack([1 - share, share])

    def _checked_model(self) -> SurvivalModel:
        check_number(self, "horizon", least=1e-12)
        check_number(self, "threshold", least=-self.horizon, most=self.horizon)
        check_number(self, "n_fits", least=1, whole=True)
        check_number(self, "random_state", whole=True, optional=True)
        model = DeepCox(learning_rate=4e-3, patience=10) if self.model is None else self.model
        if not isinstance(model, SurvivalModel):
            raise UnsupportedError(
                f"VirtualTwinsPhenotyper: model must be one of robustsurv's, such as Cox(), not {model!r}."
            )
        return model


@dataclass(kw_only=True, repr=False, eq=False)
class CMHEPhenotyper(Phenotyper):
    """The response groups of CMHE (Nagpal et al., 2022). The last group has the lowest hazard ratio.

    In baseline group k and response group m, the hazard under treatment a is
    ``h0_k(t) exp(g_k(x) + a w_m)``. One MLP gives g and the gates of both kinds of group.

    CMHE stands for Cox mixtures with heterogeneous effects. It is fitted as `DeepCoxMixtures` is. It can
    return groups even if everyone responds alike, so confirm a group by its `treatment_effect` among patients
    whom it has not seen.

    Args:
        n_groups: The number of response groups.
        baseline_groups: Hazards need be proportional only within each of these.
        n_fits: Predictions are the mean of this many fits, since EM's result depends on its start. They train
            at once, and each holds out other rows to choose its epoch.
        hidden: The widths of the hidden layers.
        epochs: The most epochs that run.
        batch_size, patience: By default they follow from the number of rows.
        learning_rate: Adam's.
        weight_decay: Decoupled from the gradient, as in AdamW.
        random_state: Seeds everything that is random.

    Attributes:
        hazard_ratios_: ``exp(w)``, the geometric mean over the fits. They differ even if all respond alike.
            They describe latent groups, have no interval, and are biased where the gates are unsure.
        fits_: Each has `under(treated)`, a fitted `DeepCoxMixtures` that can be bounded and saved.
        follow_up_: The latest time at which both arms were still followed.

    See `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.analysis import CMHEPhenotyper
        >>> from robustsurv.data.responders import simulate_responders
        >>> trial = simulate_responders(300)
        >>> phenotyper = CMHEPhenotyper(n_fits=1, epochs=2).fit(trial.X, trial.y, trial.treated)
        >>> phenotyper.predict_proba(trial.X).shape
        (300, 2)
        >>> phenotyper.predict_survival(trial.X, [365], treated=True).shape
        (300, 1)
    """

    n_groups: int = 2
    baseline_groups: int = 3
    n_fits: int = 5
    hidden: Sequence[int] = (50,)
    epochs: int = 300
    batch_size: int | None = None
    patience: int | None = None
    learning_rate: float = 0.01
    weight_decay: float = 0.3
    random_state: int | None = 0

    def fit(self, X: Any, y: Any, treated: ArrayLike) -> Self:
        """Learn the baseline groups and the response groups.

        Args:
            X: What was known before the treatment, and not the treatment itself. Outside a randomised trial,
                it must cover every common cause of treatment and outcome.
            y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per
                patient.
            treated: 1 or True for the treated, and 0 or False for controls.

        Returns:
            The phenotyper itself, fitted.
        """
        trainer = self._trainer()
        cohort = TreatedCohort(**vars(make_cohort(X, y)), treated=_checked_treatment(X, y, treated))
        seeds = np.random.default_rng(self.random_state).integers(2**32, size=self.n_fits).tolist()
        self.fits_ = trainer.train(cohort, seeds)
        self.hazard_ratios_ = np.exp(np.mean([fit.log_hazard_ratios for fit in self.fits_], axis=0))
        self.follow_up_ = shared_follow_up(cohort.outcomes, cohort.treated)
        self.classes_ = np.arange(self.n_groups)
        return self

    def predict_survival(self, X: Any, times: ArrayLike, treated: bool) -> Array:
        """Each patient's survival if all were treated, or if none were.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            times: In the unit of `y`, and within both arms' follow-up.
            treated: One value for all patients.

        Returns:
            The mean over the fits, shape (rows, times).
        """
        check_is_fitted(self, "classes_")
        if np.ndim(treated) or treated not in (0, 1):
            raise InputError("CMHEPhenotyper: treated must be one value for all patients, True or False.")
        check_follow_up(as_times(times).max(initial=0), self.follow_up_)
        return np.mean([fit.under(treated).predict_survival(X, times) for fit in self.fits_], axis=0)

    def _membership(self, X: Any) -> Array:
        return np.mean([fit.response_groups(X) for fit in self.fits_], axis=0)

    def _trainer(self) -> HeterogeneousEffectsTrainer:
        for name, least in (("n_groups", 2), ("baseline_groups", 1), ("n_fits", 1)):
            check_number(self, name, least=least, whole=True)
        options = self.get_params()
        del options["n_fits"]
        trainer = HeterogeneousEffectsTrainer(
            components=options.pop("baseline_groups"), responses=options.pop("n_groups"), **options
        )
        try:
            trainer.check_options()
        except InputError as error:
            raise InputError(str(error).replace(type(trainer).__name__, "CMHEPhenotyper")) from error
        return trainer


def _checked_treatment(X: Any, y: Any, treated: ArrayLike) -> Array:
    """`treated` as booleans, if a response to it can be learnt from `X` and `y`."""
    check_aligned(X=X, y=y, treated=treated)
    frame, outcomes, arm = as_frame(X), as_outcomes(y), as_treated(treated)
    check_rows("X", len(frame), arm)
    check_rows("y", len(outcomes), arm)
    check_events(outcomes, arm, "no response to the treatment can be learnt")
    for name, column in frame.items():
        if column.nunique() == 2 and column[arm].nunique() == column[~arm].nunique() == 1:
            raise InputError(f'X: column "{name}" is the treatment itself. Leave it out of X.')
    return arm
