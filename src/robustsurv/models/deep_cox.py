"""Cox's model with a network for the log-hazard."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.models.shared.options import check_number
from robustsurv.models.shared.shrinkage import ShrunkNetwork
from robustsurv.networks.partial_likelihood import PartialLikelihood, Ties
from robustsurv.predictors.proportional import Proportional
from robustsurv.training.schedule import Schedule, default_patience

_FULL_BATCH = 128
_LEAST_PATIENCE = 5


@dataclass(kw_only=True, repr=False, eq=False)
class DeepCox(ShrunkNetwork):
    """Cox's model with a network for the log-hazard (Faraggi and Simon, 1995).

    The cumulative hazard is ``H(t | x) = H0(t) exp(g(x))``, where g is an MLP and is the risk. The loss is
    the partial likelihood within each batch. Breslow's baseline H0 comes from all training rows.

    It also takes every option of `NetworkOptions`. By default `learning_rate` is 0.003 from a batch of 128
    rows, and in proportion below. By default `patience` is half the usual one, but at least 5.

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

    usual_rate: ClassVar[float] = 3e-3
    shrinkage: float = 1.5
    ties: Ties = "efron"
    averaging: float = 2.0

    def check_options(self) -> None:
        super().check_options()
        check_partial_likelihood(self)
        check_number(self, "averaging")

    @classmethod
    def _options_from_file(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A file that does not name `averaging` was trained without it."""
        return super()._options_from_file({"averaging": 0.0} | options)

    def _usual_rate_at(self, batch_size: int) -> float:
        """A small cohort has small, noisy batches, on which the full rate overfits."""
        return self.usual_rate * min(batch_size / _FULL_BATCH, 1)

    def _schedule(self, rows: int) -> Schedule:
        schedule = super()._schedule(rows)
        # Averaged weights have a smooth validation loss, so a rise is soon known to be no accident.
        patience = max(round(default_patience(rows, schedule.batch_size) / 2), _LEAST_PATIENCE)
        return replace(schedule, averaging=self.averaging, patience=self.patience or patience)

    def _objective(self) -> PartialLikelihood:
        return PartialLikelihood(self.ties)

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return with_baseline(state, split, scale)

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)
