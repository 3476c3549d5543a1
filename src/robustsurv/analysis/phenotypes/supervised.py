"""Groups of patients with like outcomes: the latent groups of a mixture model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from robustsurv.analysis.phenotypes.base import Phenotyper
from robustsurv.errors import UnsupportedError
from robustsurv.models.dcm.estimator import DeepCoxMixtures
from robustsurv.models.shared.mixture import MixtureModel
from robustsurv.outcomes import Array


@dataclass(repr=False, eq=False)
class SupervisedPhenotyper(Phenotyper):
    """A mixture's gates, which read the features alone. Group 0 has the lowest mean risk.

    Args:
        model: A `DeepCoxMixtures` (the default) or `DeepSurvivalMachines`. Its `components` are the
            groups. A copy is fitted, and kept as `model_`.
    """

    model: MixtureModel | None = None

    def fit(self, X: Any, y: Any, **fit_options: Any) -> Self:
        """`fit_options` go to the model: `sample_weight`, `groups` and `validation`."""
        model = DeepCoxMixtures() if self.model is None else self.model
        if not isinstance(model, MixtureModel):
            raise UnsupportedError(
                f"SupervisedPhenotyper: {model!r} has no latent groups. "
                "Pass DeepCoxMixtures() or DeepSurvivalMachines()."
            )
        self.model_ = clone(model).fit(X, y, **fit_options)
        membership = self.model_.predict_groups(X)
        self.order_ = np.argsort(self.model_.predict(X) @ membership / membership.sum(0), kind="stable")
        self.classes_ = np.arange(model.components)
        return self

    def _membership(self, X: Any) -> Array:
        return self.model_.predict_groups(X)[:, self.order_]
