"""DeepHit for one kind of event (Lee et al., 2018).

A softmax over the outputs and a constant 0 gives the probability of the event in each interval, and of none.

Every quantity that is bounded here is a ratio of two sums of the outputs' exponentials, and so is monotone in
each output. Only one interval, that of the time asked about, is in both sums. Trying its output at both ends
therefore gives the exact range.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.intervals import Interval
from robustsurv.forecast import Band
from robustsurv.models.discrete import (
    LARGEST_LOGIT,
    DiscreteTimeModel,
    GridCurves,
    GridLoss,
    Place,
    own_place,
    sums_before,
)
from robustsurv.models.options import check_number
from robustsurv.predictors.base import rounded
from robustsurv.predictors.curves import block_of
from robustsurv.survival.batch import Batch

# Well above the rounding by which two formulas for one risk differ.
_PADDING = 1e-12


@dataclass(frozen=True)
class DeepHitLoss(GridLoss):
    """Minus the log-likelihood, plus a ranking term with the weight `ranking_weight` / batch size.

    That is the sum over comparable pairs (i, j) of ``exp((F_j - F_i) / ranking_scale)``, where F is the
    probability of the event by the end of i's interval.
    """

    ranking_weight: float
    ranking_scale: float

    def logits_of(self, hazard: Tensor) -> Tensor:
        return hazard.log() - (-hazard).log1p().flip(0).cumsum(0).flip(0)

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        place, event = own_place(shared, batch)
        logs = pad(output, (0, 1)).log_softmax(2)
        total = -(batch.weight * (logs + self._log_shares(place, event)).logsumexp(2)).sum(1)
        if not self.ranking_weight:
            return total
        by_end = logs[..., :-1].exp().cumsum(2)
        return total + self._ranking(by_end, by_end, place, batch)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        """The likelihood's is exact, and so is each pair's, since its two rows move independently."""
        place, event = own_place(shared, batch)
        shares, (lower, upper) = self._log_shares(place, event), (pad(end, (0, 1)) for end in output)
        corners = torch.stack([lower.where(counts, upper) for counts in (shares == 0, shares > -torch.inf)])
        total = (batch.weight * (corners.logsumexp(3) - (corners + shares).logsumexp(3)).amax(0)).sum(1)
        if not self.ranking_weight:
            return total
        low, high = map(_mass, output)
        least, most = (
            own.cumsum(2) / (own.cumsum(2) + _after(other)) for own, other in ((low, high), (high, low))
        )
        return total + self._ranking(least.to(total.dtype), most.to(total.dtype), place, batch)

    def cumulative_hazard(self, output: Tensor, shared: Tensor, times: Tensor) -> Tensor:
        place, mass = Place.of(shared, times), _mass(output)
        odds = _odds(
            place.pick(sums_before(mass)), place.share, place.pick(mass), place.pick(_after(mass)), place
        )
        return (odds.log1p() * place.stretch).to(output.dtype)

    def hazard_bounds(self, output: Interval, shared: Tensor, times: Tensor) -> Interval:
        place, (low, high) = Place.of(shared, times), map(_mass, output)
        own = place.pick(low), place.pick(high)
        ends = []
        for extreme, early, late in ((torch.minimum, low, high), (torch.maximum, high, low)):
            before, after = place.pick(sums_before(early)), place.pick(_after(late))
            odds = extreme(*(_odds(before, place.share, each, after, place) for each in own))
            ends.append((odds.log1p() * place.stretch).to(output.lower.dtype))
        return Interval(*ends)

    def rise(self, output: Interval, start: Place, end: Place, largest: bool) -> Tensor:
        own, other = map(_mass, reversed(output) if largest else output)
        # Shares of each interval, and no difference of running sums, which would lose a small mass.
        earlier = torch.arange(self.intervals, device=own.device)[:, None] < end.interval
        between = (1 - self._passed(start).mT) * earlier
        share = end.share - start.share * (start.interval == end.interval)
        before, after = own @ between, end.pick(_after(other))
        candidates = (_odds(before, share, end.pick(each), after, end) for each in (own, other))
        return (torch.maximum if largest else torch.minimum)(*candidates).log1p()

    def log_chance(self, output: Tensor, place: Place) -> Tensor:
        return place.pick(pad(output.clamp(-LARGEST_LOGIT, LARGEST_LOGIT), (0, 1)).log_softmax(2))

    def mean_survival_bounds(self, output: Interval, place: Place) -> Interval:
        """The exact range of the mean of S over some times within the grid, shape (stack, rows).

        That mean weighs each interval's probability, and later ones more. So at its largest the outputs are
        low up to some interval and high from there on, and each such interval is tried.
        """
        weight = 1 - self._passed(place).mean(1, keepdim=True)
        low, high = (pad(_mass(end), (0, 1), value=1) for end in output)
        weight = pad(weight, (0, 1), value=1)

        def means(early: Tensor, late: Tensor) -> Tensor:
            weighted, total = (
                sums_before(w * early) + (w * late).flip(2).cumsum(2).flip(2) for w in (weight, 1)
            )
            return weighted / total

        return Interval(means(high, low).amin(2), means(low, high).amax(2))

    def _passed(self, place: Place) -> Tensor:
        """The share of each interval that lies before each time, shape (stack, times, intervals)."""
        position, own = torch.arange(self.intervals, device=place.share.device), place.interval.mT
        return (position < own) + (position == own) * place.share.mT

    def _log_shares(self, place: Place, event: Tensor) -> Tensor:
        """The log of how much of each interval's probability agrees with a row's outcome."""
        position = torch.arange(self.intervals + 1, device=event.device)
        own, later = (-place.share).log1p().masked_fill(event, 0), (position > place.interval) & ~event
        return own.where(position == place.interval, -torch.inf).masked_fill(later, 0)

    def _ranking(self, earlier: Tensor, later: Tensor, place: Place, batch: Batch) -> Tensor:
        """From each row's F at every interval's end, as i and as j. A pair's term is a factor of each row."""
        pairs, index = batch.pairs, place.interval.gather(1, batch.pairs.earlier[..., None])
        own = (place.pick(earlier) / -self.ranking_scale).exp().gather(1, pairs.earlier[..., None])
        others = torch.bmm(pairs.weight, (later / self.ranking_scale).exp()).gather(2, index)
        return (own * others).sum((1, 2)) * (self.ranking_weight / earlier.shape[1])


@dataclass(frozen=True)
class SoftmaxCurves(GridCurves):
    """No outputs take a curve to its limit at all times at once, so the risk has tighter bounds."""

    link: DeepHitLoss

    def _band(self, output: Interval, clean: Tensor) -> Band:
        band = super()._band(output, clean)
        place = Place.of(self.network.shared, self._scaled(self._risk_grid()))
        least, most = self.link.mean_survival_bounds(block_of(output, slice(None)), place)
        # The grid is in float32, so the horizon may lie just past its end. S falls by less than that share.
        padding = _PADDING + (place.stretch.max() - 1)
        low = np.maximum(band.low.risk, rounded(-most[0] - padding))
        high = np.minimum(band.high.risk, rounded(-least[0] + padding))
        return replace(band, low=replace(band.low, risk=low), high=replace(band.high, risk=high))


def _mass(output: Tensor) -> Tensor:
    """Each interval's probability over that of no event."""
    return output.double().clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp()


def _after(mass: Tensor) -> Tensor:
    """For each interval, the mass of the later ones and of no event."""
    return 1 + sums_before(mass.flip(2)).flip(2)


def _odds(before: Tensor, share: Tensor, own: Tensor, after: Tensor, end: Place) -> Tensor:
    """The mass `before` the interval of `end` and a `share` of its `own`, over all mass after `end`."""
    return (before + share * own) / (after + (1 - end.share) * own)


@dataclass(kw_only=True, repr=False, eq=False)
class DeepHit(DiscreteTimeModel):
    """A network for the probability of the event in each interval of time (Lee et al., 2018).

    The probabilities are a softmax, with one more class for no event by the longest follow-up. Survival is
    linear within an interval. After the last, a patient's mean hazard until then goes on. Risk is minus the
    restricted mean survival time, up to the time of 90% of the training events. Where causes compete,
    `CauseSpecific` fits one network for each, and not the paper's one softmax over all causes.

    The loss is minus the log-likelihood plus a ranking term. That adds ``exp((F_j - F_i) / ranking_scale)``
    for each event i and row j that outlasts it, where F is the probability of the event by the end of i's
    interval.

    Args:
        ranking_weight: The ranking term's weight, times the batch size. In pycox's terms it is
            ``(1 - alpha) / alpha``. A larger one trades calibration for concordance.
        ranking_scale: The paper's sigma, from 0.02 up. pycox's 0.1 gives worse calibrated curves.

    See `DiscreteTimeModel` and `NetworkOptions` for the other options.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepHit
        >>> cohort = simulate(200)
        >>> DeepHit(epochs=3).fit(cohort.X, cohort.y).predict_survival(cohort.X, [0.5, 1]).shape
        (200, 2)
    """

    ranking_weight: float = 4.0
    ranking_scale: float = 1.0

    _curves = SoftmaxCurves

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "ranking_weight")
        check_number(self, "ranking_scale", least=0.02)  # or a pair's factors could overflow float32

    def _objective(self) -> DeepHitLoss:
        return DeepHitLoss(self.intervals, self.ranking_weight, self.ranking_scale)
