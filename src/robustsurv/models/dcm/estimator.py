"""Deep Cox Mixtures."""

from dataclasses import dataclass

from robustsurv.models.base import State
from robustsurv.models.dcm.baselines import Baselines
from robustsurv.models.dcm.loss import CoxMixturesLoss
from robustsurv.models.dcm.predictor import CoxMixtures
from robustsurv.models.network import time_scale
from robustsurv.models.shared.mixture import MixtureModel
from robustsurv.models.shared.options import check_number
from robustsurv.models.shared.shrinkage import ShrunkNetwork
from robustsurv.networks.mlp import MLP


@dataclass(kw_only=True, repr=False, eq=False)
class DeepCoxMixtures(ShrunkNetwork, MixtureModel):
    """A mixture of Cox models, each with a baseline of its own (Nagpal et al., 2021), fitted by EM.

    One MLP gives the gates and each component's log-hazard. Risk is minus the restricted mean survival time.

    Survival is the sum over components k of ``gate_k exp(-H0_k(t) exp(g_k(x)))``. In expectation-maximisation
    (EM), each batch takes a gradient step under the present posterior, and each epoch refits the baselines. A
    baseline hazard is constant on up to 24 pieces of time with equal shares of the events, about eight or
    more each. After the last event, each component keeps the hazard of its last piece.

    Args:
        smoothing: The width, in pieces, of the kernel that smooths each baseline's ratio to the pooled
            hazard.

    See `MixtureModel`, `ShrunkNetwork` and `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepCoxMixtures
        >>> cohort = simulate(200, "mixture")
        >>> model = DeepCoxMixtures(components=2, epochs=3).fit(cohort.X, cohort.y)
        >>> model.predict_survival(cohort.X, [0.5, 1]).shape
        (200, 2)
    """

    shrinkage: float = 2.0
    smoothing: float = 2.0

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "smoothing")

    def _objective(self) -> CoxMixturesLoss:
        return CoxMixturesLoss(self.components, self.smoothing)

    def _predictor(self, state: State) -> CoxMixtures:
        network = MLP.from_arrays(state)
        return CoxMixtures(
            network, self.components, float(state["horizon"]), Baselines.of(network.shared), time_scale(state)
        )
