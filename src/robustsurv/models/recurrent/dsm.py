"""Deep Survival Machines on a patient's history of visits."""

from dataclasses import dataclass

from robustsurv.models.dsm.estimator import DeepSurvivalMachines
from robustsurv.models.recurrent.base import RecurrentModel
from robustsurv.models.recurrent.network import EveryVisit


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentSurvivalMachines(RecurrentModel, DeepSurvivalMachines):
    """At each visit, a mixture of Weibull or log-normal distributions of the remaining time.

    The loss is summed over all visits. Risk is minus the restricted mean remaining time.

    See `RecurrentModel` for the table and the network, and `DeepSurvivalMachines` for the mixture.
    """

    def _objective(self) -> EveryVisit:  # type: ignore[override]
        return EveryVisit(super()._objective())
