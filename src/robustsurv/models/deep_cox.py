"""Cox's model with a network for the log-hazard."""

from dataclasses import dataclass, replace
from typing import ClassVar

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.network import ShrunkNetwork
from robustsurv.models.options import check_number
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.cox import Ties
from robustsurv.training.partial_likelihood import PartialLikelihood
from robustsurv.training.schedule import Schedule


@dataclass(kw_only=True, repr=False, eq=False)
class DeepCox(ShrunkNetwork):
    """Cox's model with a network for the log-hazard (Faraggi and Simon, 1995).

    The cumulative hazard is ``H(t | x) = H0(t) exp(g(x))``, where g is an MLP and is the risk. The loss is
    the partial likelihood within each batch. Breslow's baseline H0 comes from all training rows.

    It also takes every option of `NetworkOptions`. By default `learning_rate` is 0.0005, and `patience` is
    twice the usual one. On thousands of rows, ``averaging=2, learning_rate=0.003, shrinkage=1.5, patience=5``
    is about as accurate in a third of the time.

    Args:
        hidden: The widths of the hidden layers, each followed by a LeakyReLU.
        ties: The rule for events at the same time: ``"efron"`` or ``"breslow"``.
        shrinkage: Added to `weight_decay`: in full from a width of 200, and in proportion below.
        averaging: The weights that are validated and kept are a moving average of those of each step, over
            about this many epochs. It evens out the noise of the batches. At 0 they are the last step's.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepCox
        >>> cohort = simulate(200)
        >>> model = DeepCox(hidden=(16,), epochs=5).fit(cohort.X, cohort.y)
        >>> model.predict_survival(cohort.X, [0.5, 1.0]).shape
        (200, 2)
    """

    usual_rate: ClassVar[float] = 5e-4
    ties: Ties = "efron"
    averaging: float = 0.0

    def check_options(self) -> None:
        super().check_options()
        check_partial_likelihood(self)
        check_number(self, "averaging")

    def _schedule(self, rows: int) -> Schedule:
        return replace(super()._schedule(rows), averaging=self.averaging)

    def _objective(self) -> PartialLikelihood:
        return PartialLikelihood(self.ties)

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return with_baseline(state, split, scale)

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)
