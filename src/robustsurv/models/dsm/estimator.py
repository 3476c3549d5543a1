"""Deep Survival Machines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from robustsurv.models.base import State
from robustsurv.models.dsm.loss import SurvivalMachinesLoss
from robustsurv.models.dsm.predictor import SurvivalMachines
from robustsurv.models.network import time_scale
from robustsurv.models.shared.mixture import MixtureModel
from robustsurv.models.shared.options import check_choice, check_number
from robustsurv.networks.distributions import DISTRIBUTIONS
from robustsurv.networks.mlp import MLP


@dataclass(kw_only=True, repr=False, eq=False)
class DeepSurvivalMachines(MixtureModel):
    """A mixture of Weibull or log-normal distributions (Nagpal, Li and Dubrawski, 2021).

    One MLP gives the gates and each component's shape and scale, as offsets from a fit without
    covariates. Risk is minus the restricted mean survival time.

    A *gate* is a patient's probability of belonging to a component. The restricted mean is taken as a share
    of the time by which 90% of the training events have happened. Shapes stay between 0.08 and 12, so that no
    component collapses onto a tied time.

    Args:
        distribution: The components' family: ``"weibull"`` or ``"lognormal"``.
        loss: ``"likelihood"``, or its ``"lower_bound"`` by Jensen's inequality.
        discount: The weight of a censored row beside an event's. Below 1 it biases survival downwards.

    See `MixtureModel` and `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepSurvivalMachines
        >>> cohort = simulate(200, "mixture")
        >>> model = DeepSurvivalMachines(components=2, distribution="lognormal", epochs=3)
        >>> model.fit(cohort.X, cohort.y).predict_survival(cohort.X, [0.5, 1]).shape
        (200, 2)
    """

    hidden: Sequence[int] = (200,)
    weight_decay: float = 0.5
    distribution: Literal["weibull", "lognormal"] = "weibull"
    loss: Literal["likelihood", "lower_bound"] = "likelihood"
    discount: float = 1.0

    def check_options(self) -> None:
        super().check_options()
        check_choice(self, "distribution", DISTRIBUTIONS)
        check_choice(self, "loss", ("likelihood", "lower_bound"))
        check_number(self, "discount", most=1)

    def _objective(self) -> SurvivalMachinesLoss:
        distribution = DISTRIBUTIONS[self.distribution]
        return SurvivalMachinesLoss(distribution, self.components, self.loss == "lower_bound", self.discount)

    def _predictor(self, state: State) -> SurvivalMachines:
        network, distribution = MLP.from_arrays(state), DISTRIBUTIONS[self.distribution]
        return SurvivalMachines(
            network, self.components, float(state["horizon"]), distribution, time_scale(state)
        )
