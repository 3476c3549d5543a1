"""One predictor for each of several competing causes, read as one: for any event, or for one cause."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import BandOfRises, Predictor, make_forecast, tensor
from robustsurv.predictors.incidence import Hazard, Knots, Rises, incidence, incidence_on_grid, rises_of
from robustsurv.predictors.mixture import RISK_GRID_POINTS

# A search steers by hazards at this many equal steps, and at the times that it asks about.
_ROUGH_STEPS = 8


@dataclass(frozen=True)
class Causes(Predictor):
    """Risk is the mean share that has had the event, over equal steps up to `horizon`.

    It reads the hazards at those steps alone, and so takes no notice of ties.
    """

    predictors: Sequence[Predictor]
    horizon: float
    knots: Knots

    @abstractmethod
    def combined(
        self, hazards: Sequence[Hazard], rows: int, times: Tensor, at_ties: Rises | None = None
    ) -> Tensor:
        """The cumulative hazard of the event, from each cause's own. `at_ties` is as for `incidence`."""

    @abstractmethod
    def on_grid(self, hazards: Sequence[Hazard], grid: Tensor) -> Tensor:
        """The share that has had the event by each of the rising times, from the hazards at those alone."""

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return all(each.has_gradients for each in self.predictors)

    @property
    def has_bounds(self) -> bool:
        return all(each.has_bounds for each in self.predictors)

    @property
    def why_no_bounds(self) -> str:  # type: ignore[override]
        return next((each.why_no_bounds for each in self.predictors if not each.has_bounds), "")

    @property
    def ignores_inputs(self) -> bool:
        return all(each.ignores_inputs for each in self.predictors)

    def risk(self, x: Tensor) -> Tensor:
        return self._risk(self._hazards(x))

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self.combined(self._hazards(x), len(x), times)

    def forecast(self, x: Tensor) -> Forecast:
        if self.ignores_inputs and len(x) > 1:
            one = self.forecast(x[:1])
            return Forecast(one.risk.repeat(len(x)), lambda at: one.cumulative_hazard(at).repeat(len(x), 0))
        return self._joined([each.forecast(x) for each in self.predictors])

    def _joined(self, forecasts: Sequence[Forecast], at_ties: Rises | None = None) -> Forecast:
        hazards, rows = [partial(_read, each) for each in forecasts], len(forecasts[0].risk)
        return make_forecast(self._risk(hazards), partial(self.combined, hazards, rows, at_ties=at_ties))

    def _hazards(self, x: Tensor) -> list[Hazard]:
        return [partial(each.cumulative_hazard, x) for each in self.predictors]

    def _risk(self, hazards: Sequence[Hazard]) -> Tensor:
        return self.on_grid(hazards, self._risk_grid).mean(1)

    @cached_property
    def _risk_grid(self) -> Tensor:
        return _steps(self.horizon, RISK_GRID_POINTS)


@dataclass(frozen=True)
class AnyCause(Causes):
    """Overall survival: the hazards add up, and tied steps add their excess."""

    def combined(
        self, hazards: Sequence[Hazard], rows: int, times: Tensor, at_ties: Rises | None = None
    ) -> Tensor:
        return _total(hazards, times) + self.knots.excess(at_ties or partial(rises_of, hazards), rows, times)

    def on_grid(self, hazards: Sequence[Hazard], grid: Tensor) -> Tensor:
        return -torch.expm1(-_total(hazards, grid))

    def rough_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return _total(self._hazards(x), times)

    def band(self, region: Region, bounder: Bounder) -> Band:
        if self.ignores_inputs:
            same = self.forecast(region.x[0])
            return Band(same, same)
        bands = [each.band(region, bounder) for each in self.predictors]
        least, most = partial(_smallest_rises, bands), partial(_largest_rises, bands)
        low = self._joined([each.low for each in bands], least)
        high = self._joined([each.high for each in bands], most)

        def smallest_rise(times: Array) -> Array:
            edges = tensor(times)
            return sum(least(edges), self.knots.excess(least, len(low.risk), edges).diff()).numpy()

        return Band(low, high, smallest_rise)


@dataclass(frozen=True)
class OneCause(Causes):
    """Its survival is 1 less the incidence of the first cause, and need not fall to 0."""

    def combined(
        self, hazards: Sequence[Hazard], rows: int, times: Tensor, at_ties: Rises | None = None
    ) -> Tensor:
        return _as_hazard(incidence(hazards, rows, self.knots, times, at_ties))

    def on_grid(self, hazards: Sequence[Hazard], grid: Tensor) -> Tensor:
        return incidence_on_grid(hazards, grid)

    def rough_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        more = _steps(float(times.max()), _ROUGH_STEPS)
        grid, place = torch.cat([times, more]).unique(return_inverse=True)
        return _as_hazard(self.on_grid(self._hazards(x), grid)[:, place[: len(times)]])

    def band(self, region: Region, bounder: Bounder) -> Band:
        """The incidence is lowest where its own hazard is lowest and every other is highest.

        That holds at tied steps too, under proportional hazards or with one competing cause. Otherwise a tied
        step takes the largest rises for the low end, and the smallest for the high end.
        """
        if self.ignores_inputs:
            same = self.forecast(region.x[0])
            return Band(same, same, _no_rise(len(same.risk)))
        own, *others = bands = [each.band(region, bounder) for each in self.predictors]
        least = most = None
        if len(others) > 1 and any(each.smallest_rise for each in bands):
            least, most = partial(_smallest_rises, bands), partial(_largest_rises, bands)
        low = self._joined([own.low, *(each.high for each in others)], most)
        high = self._joined([own.high, *(each.low for each in others)], least)
        return Band(low, high, _no_rise(len(low.risk)))


def _smallest_rises(bands: Sequence[Band], edges: Tensor) -> list[Tensor]:
    def smallest(band: Band) -> Tensor:
        if band.smallest_rise is None:  # under proportional hazards, the lowest curve also rises least
            return rises_of([partial(_read, band.low)], edges)[0]
        return tensor(band.smallest_rise(edges.numpy().copy())).clamp(min=0)

    return list(map(smallest, bands))


def _largest_rises(bands: Sequence[Band], edges: Tensor) -> list[Tensor]:
    def largest(band: Band) -> Tensor:
        if band.smallest_rise is None:
            return rises_of([partial(_read, band.high)], edges)[0]
        if isinstance(band, BandOfRises):
            return tensor(band.largest_rise(edges.numpy().copy()))
        return (_read(band.high, edges[1:]) - _read(band.low, edges[:-1])).nan_to_num(torch.inf)

    return list(map(largest, bands))


def _total(hazards: Sequence[Hazard], times: Tensor) -> Tensor:
    return sum((hazard(times) for hazard in hazards[1:]), hazards[0](times))


def _read(forecast: Forecast, times: Tensor) -> Tensor:
    return tensor(forecast.cumulative_hazard(times.numpy().copy()))


def _steps(end: float, count: int) -> Tensor:
    return torch.arange(1, count + 1, dtype=torch.float64) / count * end


def _as_hazard(share: Tensor) -> Tensor:
    return 0 - torch.log1p(-share.clamp(max=1 - 2.0**-53))


def _no_rise(rows: int) -> Callable[[Array], Array]:
    """A band's `smallest_rise` that claims nothing. None would claim proportional hazards."""
    return lambda edges: np.zeros((rows, len(edges) - 1))
