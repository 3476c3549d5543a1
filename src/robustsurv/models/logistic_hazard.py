"""The logistic hazard model (Gensheimer and Narasimhan, 2019; Kvamme and Borgan, 2021).

Output k is the logit of the chance of the event in interval k, among those who reach it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from robustsurv.bounds.intervals import Interval
from robustsurv.models.discrete import (
    LARGEST_LOGIT,
    DiscreteTimeModel,
    GridLoss,
    Place,
    own_place,
    sums_before,
)
from robustsurv.survival.batch import Batch


@dataclass(frozen=True)
class LogisticHazardLoss(GridLoss):
    """Minus the log-likelihood. A censored row survives only the part of its interval that was seen."""

    def logits_of(self, hazard: Tensor) -> Tensor:
        return hazard.logit()

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        return self.worst_loss(Interval(output, output), shared, batch)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        """Exact, since a row's loss falls with the logit of its event and rises with every other."""
        place, event = own_place(shared, batch)
        earlier = torch.arange(self.intervals, device=shared.device) < place.interval
        survived = logsigmoid(-output.upper).where(earlier, 0).sum(2, keepdim=True)
        logit = place.pick(output.upper)
        censored = logsigmoid(-logit) - logsigmoid(-logit - (-place.share).log1p())
        last = logsigmoid(place.pick(output.lower)).where(event, censored)
        return -(batch.weight * (survived + last)[..., 0]).sum(1)

    def cumulative_hazard(self, output: Tensor, shared: Tensor, times: Tensor) -> Tensor:
        place = Place.of(shared, times)
        return (_hazard(output.double(), place) * place.stretch).to(output.dtype)

    def hazard_bounds(self, output: Interval, shared: Tensor, times: Tensor) -> Interval:
        return Interval(*(self.cumulative_hazard(end, shared, times) for end in output))

    def rise(self, output: Interval, start: Place, end: Place, largest: bool) -> Tensor:
        """The hazard at any time grows with its interval's logit, and depends on no other."""
        own = output.upper if largest else output.lower
        return (_hazard(own, end) - _hazard(own, start)).clamp(min=0)

    def log_chance(self, output: Tensor, place: Place) -> Tensor:
        output = output.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
        return place.pick(sums_before(logsigmoid(-output)) + logsigmoid(output))


def _hazard(output: Tensor, place: Place) -> Tensor:
    odds = output.clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp()
    own = place.pick(odds)
    return place.pick(sums_before(odds.log1p())) + (place.share / (1 / own + (1 - place.share))).log1p()


@dataclass(kw_only=True, repr=False, eq=False)
class LogisticHazard(DiscreteTimeModel):
    """A network for the hazard in each interval of time (Gensheimer and Narasimhan, 2019).

    Survival to the end of interval k is the product of ``1 - sigmoid(g_j(x))`` up to k, so curves may cross.
    It is linear within an interval. After the longest follow-up, a patient's mean hazard until then goes on.
    Risk is minus the restricted mean survival time, up to the time of 90% of the training events.

    See `DiscreteTimeModel` and `NetworkOptions` for the options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import LogisticHazard
        >>> cohort = simulate(200)
        >>> model = LogisticHazard(intervals=8, epochs=3).fit(cohort.X, cohort.y)
        >>> model.grid_.shape, model.predict_survival(cohort.X, [0.5, 1]).shape
        ((8,), (200, 2))
    """

    def _objective(self) -> LogisticHazardLoss:
        return LogisticHazardLoss(self.intervals)
