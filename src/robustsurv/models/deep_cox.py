"""Cox's model with a network for the log-hazard."""

from dataclasses import dataclass
from typing import ClassVar

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.models.shared.shrinkage import ShrunkNetwork
from robustsurv.networks.partial_likelihood import PartialLikelihood, Ties
from robustsurv.predictors.proportional import Proportional


@dataclass(kw_only=True, repr=False, eq=False)
class DeepCox(ShrunkNetwork):
    """``H(t | x) = H0(t) exp(g(x))``, with an MLP for g (Faraggi and Simon, 1995). Risk is g.

    The loss is the partial likelihood within each batch. Breslow's baseline comes from all training rows.

    Args:
        ties: The rule for events at the same time.

    See `ShrunkNetwork` and `NetworkOptions` for the other options.
    """

    usual_rate: ClassVar[float] = 5e-4
    ties: Ties = "efron"

    def check_options(self) -> None:
        super().check_options()
        check_partial_likelihood(self)

    def _objective(self) -> PartialLikelihood:
        return PartialLikelihood(self.ties)

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return with_baseline(state, split, scale)

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)
