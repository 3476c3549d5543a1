"""Groups of patients with like outcomes: the latent groups of a mixture model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from robustsurv.analysis.phenotypes.base import Phenotyper
from robustsurv.errors import UnsupportedError
from robustsurv.models.dcm import DeepCoxMixtures
from robustsurv.models.mixture import MixtureModel
from robustsurv.outcomes import Array


@dataclass(repr=False, eq=False)
class SupervisedPhenotyper(Phenotyper):
    """A mixture's gates, which read the features alone. Group 0 has the lowest mean risk.

    A component that is nobody's likeliest leaves its group empty.

    Args:
        model: A `DeepCoxMixtures` (the default) or `DeepSurvivalMachines`. Its `components` are the groups. A
            copy is fitted, and kept as `model_`.

    Example:
        >>> from robustsurv.analysis import SupervisedPhenotyper
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepSurvivalMachines
        >>> cohort = simulate(200, "mixture")
        >>> phenotyper = SupervisedPhenotyper(DeepSurvivalMachines(components=2, epochs=3))
        >>> phenotyper.fit(cohort.X, cohort.y).predict_proba(cohort.X).shape
        (200, 2)
    """

    model: MixtureModel | None = None

    def fit(self, X: Any, y: Any, **fit_options: Any) -> Self:
        """Fit a copy of the mixture, and order its components by their mean risk.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per
                patient.
            fit_options: For the model's ``fit``: ``sample_weight``, ``groups`` and ``validation``.

        Returns:
            The phenotyper itself, fitted.
        """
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
