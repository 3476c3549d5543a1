"""The SAWAR paper's network."""

from dataclasses import dataclass

from robustsurv.bounds.network import Network
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, time_scale
from robustsurv.models.options import check_number
from robustsurv.predictors.proportional import NetworkScore, Proportional, WeibullBaseline
from robustsurv.training.parametric import ExponentialLoss


@dataclass(kw_only=True, repr=False, eq=False)
class ExponentialNet(NetworkModel):
    """A constant hazard per patient: ``S(t | x) = exp(-t exp(g(x)))``, with an MLP for g.

    The loss of a batch is the negative log-likelihood plus a ranking term, as in Potter, Maxenti and
    Everett, "Robust Survival Analysis with Adversarial Regularization". Risk is g.

    The benchmark calls it ``baseline``, and a defence's name stands there for this network trained with that
    defence.

    Args:
        ranking_weight: The ranking term's weight, times the batch size. 0 leaves the likelihood alone.

    See `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import ExponentialNet
        >>> cohort = simulate(200)
        >>> model = ExponentialNet(defence="sawar", threat=Threat(eps=0.2), epochs=4, ramp_length=2)
        >>> model.fit(cohort.X, cohort.y).abilities
        ('gradients', 'bounds', 'density')
    """

    ranking_weight: float = 1.0

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "ranking_weight")

    def _objective(self) -> ExponentialLoss:
        return ExponentialLoss(self.ranking_weight)

    def _link(self, network: Network, state: State) -> Proportional:
        return Proportional(NetworkScore(network), WeibullBaseline(time_scale(state)))
