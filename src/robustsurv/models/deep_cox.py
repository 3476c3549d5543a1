"""Cox's model with a network for the log-hazard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.network import ShrunkNetwork
from robustsurv.models.options import check_number
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.outcomes import Array
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.cox import Ties
from robustsurv.training.partial_likelihood import PartialLikelihood
from robustsurv.training.schedule import Schedule, default_patience

_AVERAGING, _LEAST_PATIENCE = 2.0, 5


@dataclass(kw_only=True, repr=False, eq=False)
class DeepCox(ShrunkNetwork):
    """Cox's model with a network for the log-hazard (Faraggi and Simon, 1995).

    The cumulative hazard is ``H(t | x) = H0(t) exp(g(x))``, where g is an MLP and is the risk. The loss is
    the partial likelihood within each batch. Breslow's baseline H0 comes from all training rows.

    It also takes every option of `NetworkOptions`. By default `learning_rate` rises with the batch, from
    0.0005 at 32 rows to 0.002 at 128, and `patience` is half the usual one, but at least 5. With a defence or
    without `averaging`, the usual rate is 0.0005 and `patience` is twice the usual one.

    Without a defence, it trains on unscaled indicators of categories, so that rare levels are not overfitted.

    Args:
        hidden: The widths of the hidden layers, each followed by a LeakyReLU.
        ties: The rule for events at the same time: ``"efron"`` or ``"breslow"``.
        shrinkage: Added to `weight_decay`: in full from a width of 200, and in proportion below.
        averaging: The weights that are validated and kept are a moving average of those of each step, over
            about this many epochs. It evens out the noise of the batches. At 0 they are the last step's.
            By default 2, or 0 with a defence.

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
    averaging: float | None = None

    def check_options(self) -> None:
        super().check_options()
        check_partial_likelihood(self)
        check_number(self, "averaging", optional=True)

    @classmethod
    def _options_from_file(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A file that does not name `averaging` was trained without it."""
        return super()._options_from_file({"averaging": 0.0} | options)

    def _schedule(self, rows: int) -> Schedule:
        schedule = super()._schedule(rows)
        if self.defence is not None or self.averaging == 0:
            return replace(schedule, averaging=self.averaging or 0.0)
        # Averaged weights bear a higher rate, and a rise of their smooth validation loss is no accident.
        rate = self.usual_rate * min(max(schedule.batch_size / 32, 1), 4)
        patience = max(round(default_patience(rows, schedule.batch_size) / 2), _LEAST_PATIENCE)
        return replace(
            schedule,
            averaging=self.averaging or _AVERAGING,
            learning_rate=self.learning_rate or rate,
            patience=self.patience or patience,
        )

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        if self.defence is not None:  # its noise and steps may depend on the scale of the columns
            return super()._fit(splits, seeds)
        factors = [_level_factors(split) for split in splits]
        states = super()._fit(list(map(_multiplied, splits, factors)), seeds)
        # The first layer takes the factors over, so that the network reads the usual encoding.
        return [
            state | {"weight_0": state["weight_0"] * own[:, None].astype(state["weight_0"].dtype)}
            for state, own in zip(states, factors, strict=True)
        ]

    def _objective(self) -> PartialLikelihood:
        return PartialLikelihood(self.ties)

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return with_baseline(state, split, scale)

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)


def _level_factors(split: Split) -> Array:
    """For each encoded column, the factor that undoes the scaling of a level's indicator. 1 for a number.

    Standardised, a level that one patient in a hundred has is a step of 10, which the network overfits.
    """
    divisor = split.preprocessor.divisor_
    is_level = np.arange(len(divisor)) >= len(split.preprocessor.numeric_)
    return np.where(is_level & np.isfinite(divisor), divisor, 1)


def _multiplied(split: Split, factors: Array) -> Split:
    preprocessor = split.preprocessor.with_divisor(split.preprocessor.divisor_ / factors)
    return replace(split, preprocessor=preprocessor).with_encoded(split.x * factors)
