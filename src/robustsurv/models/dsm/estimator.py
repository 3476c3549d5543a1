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

    Args:
        distribution: The components' family.
        loss: The likelihood, or its lower bound by Jensen's inequality.
        discount: The weight of a censored row beside an event's. Below 1 it biases survival downwards.

    See `MixtureModel` and `NetworkOptions` for the other options.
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
