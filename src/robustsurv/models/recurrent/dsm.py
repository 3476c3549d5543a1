"""Deep Survival Machines on a patient's history of visits."""

from dataclasses import dataclass

from robustsurv.models.dsm.estimator import DeepSurvivalMachines
from robustsurv.models.recurrent.base import RecurrentModel
from robustsurv.models.recurrent.network import EveryVisit


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentSurvivalMachines(RecurrentModel, DeepSurvivalMachines):
    """At each visit, a mixture of Weibull or log-normal distributions of the remaining time.

    The loss is the likelihood of the remaining times, summed over all visits. Risk is minus the restricted
    mean remaining time. `RecurrentCox` describes the table of visits, the network and the limits, and
    `DeepSurvivalMachines` the mixture.

    Example:
        >>> from robustsurv.data.visits import load_pbc
        >>> from robustsurv.models import RecurrentSurvivalMachines
        >>> X, y = load_pbc()
        >>> few = X["id"] <= 40
        >>> model = RecurrentSurvivalMachines(components=2, epochs=2).fit(X[few], y[few])
        >>> model.predict_groups(X[X["id"] == 1]).shape
        (2, 2)
    """

    def _objective(self) -> EveryVisit:  # type: ignore[override]
        return EveryVisit(super()._objective())
