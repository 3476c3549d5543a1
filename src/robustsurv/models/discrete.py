"""What the discrete-time models share: a grid of times, and one output for each of its intervals.

The grid is a network's `shared` parameters, so each seed of a stack has its own. Survival is linear within an
interval. Beyond the grid, a patient's mean hazard over the grid goes on.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Network, by_rows, network_outputs
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.forecast import Band
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, time_scale, with_horizon
from robustsurv.models.options import check_number
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import BandOfRises, tensor
from robustsurv.predictors.curves import Curves, block_of
from robustsurv.survival.batch import Batch
from robustsurv.survival.risk_sets import RiskSets
from robustsurv.training.objective import Objective, Start
from robustsurv.training.schedule import Schedule

# Curves read outputs up to this size, which no probability needs. Three such exponentials fit in float64.
LARGEST_LOGIT = 200.0
# At the start, the intervals share this many more events, so that no logit is infinite.
_PRIOR_EVENTS = 0.5
# Averaged weights have a smooth validation loss, so few epochs tell that it has turned.
_PATIENCE = 6


def choose_grid(outcomes: Outcomes, weight: Array, intervals: int) -> Array:
    """The rising ends of intervals that hold equal shares of the events. The last is the longest follow-up.

    Where ties leave fewer, the longest are divided evenly, so that every split has the same number.
    """
    time = outcomes.time.astype(np.float32).astype(float)  # as training sees them
    levels, events = np.arange(1, intervals) / intervals, outcomes.event
    cuts = np.quantile(time[events], levels, weights=weight[events], method="inverted_cdf")
    edges = np.unique([0, *cuts, time.max()])
    pieces = np.ones(len(edges) - 1, dtype=int)
    for _ in range(intervals - len(pieces)):
        length = np.diff(edges) / pieces
        pieces[np.argmax(length > 0.999 * length.max())] += 1  # so that rounding breaks no tie
    return np.interp(np.arange(1, intervals + 1), np.append(0, pieces.cumsum()), edges)


class Place(NamedTuple):
    """Where times lie on a grid. An interval holds its end, and a later time is read as the grid's end.

    Attributes:
        interval: Its number. It has the shape of the times, as have the others.
        share: How much of that interval has passed.
        stretch: The time over the grid's end, or 1 if it is earlier.
    """

    interval: Tensor
    share: Tensor
    stretch: Tensor

    @classmethod
    def of(cls, grid: Tensor, times: Tensor) -> "Place":
        """`grid` has the shape (stack, intervals), and `times` (stack, ...)."""
        grid, flat = grid.detach().contiguous(), times.flatten(1)
        within = flat.minimum(grid[:, -1:]).contiguous()
        index = torch.searchsorted(grid, within)
        start = pad(grid, (1, 0)).gather(1, index)
        share = (within - start) / (grid.gather(1, index) - start)
        return cls(*(part.view(times.shape) for part in (index, share, (flat / grid[:, -1:]).clamp(min=1))))

    def pick(self, values: Tensor) -> Tensor:
        """Each time's own among `values`, shape (stack, rows, intervals).

        The times have the shape (stack, 1, times), or (stack, rows, 1) for one of each row.
        """
        return values.gather(2, self.interval.expand(-1, values.shape[1], -1))


def own_place(grid: Tensor, batch: Batch) -> tuple[Place, Tensor]:
    """Each row's place, and whether it has an event there: (stack, rows, 1). The grid's end censors."""
    place = Place.of(grid, batch.time[..., None])
    return place, (batch.event[..., None] > 0) & (place.stretch == 1)


def sums_before(values: Tensor) -> Tensor:
    """For each interval, the sum over the earlier ones."""
    return pad(values[..., :-1].cumsum(2), (1, 0))


@dataclass(frozen=True)
class GridLoss(Objective, ABC):
    """A loss of one output for each interval. `shared` is the grid."""

    intervals: int

    @abstractmethod
    def logits_of(self, hazard: Tensor) -> Tensor:
        """The outputs that give these chances of the event in each interval, among those who reach it."""

    @abstractmethod
    def rise(self, output: Interval, start: Place, end: Place, largest: bool) -> Tensor:
        """The smallest or `largest` rise of the cumulative hazard within the grid, from `start` to `end`."""

    @abstractmethod
    def log_chance(self, output: Tensor, place: Place) -> Tensor:
        """The log of the probability of an event in the interval of each place."""

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        """At the life table of the training rows."""
        grid = choose_grid(outcomes, weight, self.intervals).astype(np.float32)
        index = np.searchsorted(grid, outcomes.time.astype(np.float32))
        # A row without weight in each interval gives every one a risk set.
        sets = RiskSets(np.append(index, np.arange(self.intervals)))
        events, rows = (np.pad(each, (0, self.intervals)) for each in (weight * outcomes.event, weight))
        prior = _PRIOR_EVENTS / self.intervals
        hazard = (sets.ending(events) + prior) / (sets.at_risk(rows) + 2 * prior)
        return Start(self.logits_of(torch.from_numpy(hazard)).float(), torch.from_numpy(grid))


@dataclass(frozen=True)
class GridCurves(Curves):
    """Curves with a density, whose rises are bounded directly."""

    link: GridLoss

    has_density = True

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        output, grid = network_outputs(self.network, x)[None], self.network.shared
        time = time.where(time > 0, self.scale.earliest)
        scaled = (time / self.scale.unit)[None, :, None]
        # The grid's points are events' times in float32. Such an event lies in the interval that it ends.
        place = Place.of(grid, scaled.float().double())
        hazard = self.link.cumulative_hazard(output, grid, scaled)[0, :, 0]
        length = pad(grid[0], (1, 0)).diff()[place.interval[0, :, 0]] * self.scale.unit
        within = length.log() - self.link.log_chance(output, place)[0, :, 0]
        return torch.where(
            place.stretch[0, :, 0] > 1,
            hazard - event * (hazard / time).log(),
            within.where(event > 0, hazard),
        )

    def _band(self, output: Interval, clean: Tensor) -> Band:
        band, grid = super()._band(output, clean), self.network.shared

        def rise(rows: slice, times: Tensor, end: int) -> Tensor:
            ends, first, last = (
                block_of(output, rows),
                *(Place.of(grid, t) for t in (times[..., :-1], times[..., 1:])),
            )
            whole = self.link.hazard_bounds(ends, grid, grid[:, None, -1:])[end]
            within = self.link.rise(ends, first, last, largest=bool(end))
            return (within + whole * (last.stretch - first.stretch))[0]

        def rises(edges: Array, end: int) -> Array:
            times, cells = self._scaled(tensor(edges).to(grid)), len(edges) * grid.shape[1]
            return by_rows(lambda rows: rise(rows, times, end), len(clean), cells, grid.device).cpu().numpy()

        return BandOfRises(band.low, band.high, lambda at: rises(at, 0), largest_rise=lambda at: rises(at, 1))


@dataclass(kw_only=True, repr=False, eq=False)
class DiscreteTimeModel(NetworkModel):
    """A network with one output for each interval of a time grid, which it takes from the training rows.

    By default `learning_rate` is 0.01. Without a defence, `batch_size` is twice the usual one and `patience`
    is 6.

    Args:
        intervals: Their number. They hold equal shares of the events, and end at the longest follow-up.
        averaging: As in `DeepCox`.
    """

    hidden: Sequence[int] = (64, 64)
    weight_decay: float = 1.0
    intervals: int = 20
    averaging: float = 1.0

    usual_rate: ClassVar[float] = 0.01
    _curves: ClassVar[type[GridCurves]] = GridCurves

    @property
    def grid_(self) -> Array:
        """The end of each interval, in the data's own unit."""
        check_is_fitted(self)
        return self.state_["shared"].astype(float) * time_scale(self.state_).unit

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "intervals", least=1, whole=True)
        check_number(self, "averaging")

    def _schedule(self, rows: int) -> Schedule:
        schedule = replace(super()._schedule(rows), averaging=self.averaging)
        if self.defence is not None:  # its loss falls more slowly
            return schedule
        return replace(
            schedule,
            batch_size=self.batch_size or 2 * schedule.batch_size,
            patience=self.patience or _PATIENCE,
        )

    def _objective(self) -> GridLoss:
        raise NotImplementedError

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return with_horizon(state, split, scale)

    def _link(self, network: Network, state: State) -> GridCurves:
        return self._curves(network, self._objective(), time_scale(state), float(state["horizon"]))
