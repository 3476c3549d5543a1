"""The group that benefits from a treatment, by virtual twins."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.validation import check_is_fitted

from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.analysis.phenotypes.base import Phenotyper, checked_treatment
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import UnsupportedError
from robustsurv.models.base import SurvivalModel
from robustsurv.models.deep_cox import DeepCox
from robustsurv.models.options import check_number
from robustsurv.outcomes import Array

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
        arm = checked_treatment(X, y, treated)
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
