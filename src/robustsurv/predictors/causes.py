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
from robustsurv.predictors.base import Predictor, make_forecast, tensor
from robustsurv.predictors.incidence import Hazard, incidence, incidence_on_grid
from robustsurv.predictors.mixture import RISK_GRID_POINTS

# A search steers by hazards at this many equal steps, and at the times that it asks about.
_ROUGH_STEPS = 8


@dataclass(frozen=True)
class Causes(Predictor):
    """Risk is the mean share that has had the event, over equal steps up to `horizon`."""

    predictors: Sequence[Predictor]
    horizon: float

    @abstractmethod
    def combined(self, hazards: Sequence[Hazard], rows: int, times: Tensor) -> Tensor:
        """The cumulative hazard of the event, from each cause's own."""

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

    def _joined(self, forecasts: Sequence[Forecast]) -> Forecast:
        hazards = [partial(_read, each) for each in forecasts]
        return make_forecast(self._risk(hazards), partial(self.combined, hazards, len(forecasts[0].risk)))

    def _hazards(self, x: Tensor) -> list[Hazard]:
        return [partial(each.cumulative_hazard, x) for each in self.predictors]

    def _risk(self, hazards: Sequence[Hazard]) -> Tensor:
        return self.on_grid(hazards, self._risk_grid).mean(1)

    @cached_property
    def _risk_grid(self) -> Tensor:
        return _steps(self.horizon, RISK_GRID_POINTS)


@dataclass(frozen=True)
class AnyCause(Causes):
    """Overall survival: the hazards add up."""

    def combined(self, hazards: Sequence[Hazard], rows: int, times: Tensor) -> Tensor:
        return _total(hazards, times)

    def on_grid(self, hazards: Sequence[Hazard], grid: Tensor) -> Tensor:
        return -torch.expm1(-_total(hazards, grid))

    def band(self, region: Region, bounder: Bounder) -> Band:
        bands = [each.band(region, bounder) for each in self.predictors]

        def smallest_rise(edges: Array) -> Array:
            # Under proportional hazards, the lowest curve also rises least.
            rises = (
                each.smallest_rise(edges)
                if each.smallest_rise
                else np.diff(each.low.cumulative_hazard(edges))
                for each in bands
            )
            return np.sum(list(rises), axis=0)

        low, high = self._joined([each.low for each in bands]), self._joined([each.high for each in bands])
        return Band(low, high, smallest_rise)


@dataclass(frozen=True)
class OneCause(Causes):
    """Its survival is 1 less the incidence of the cause at the position `own`, and need not fall to 0."""

    own: int
    knots: Tensor

    def combined(self, hazards: Sequence[Hazard], rows: int, times: Tensor) -> Tensor:
        return _as_hazard(incidence(*self._both(hazards), rows, self.knots, times))

    def on_grid(self, hazards: Sequence[Hazard], grid: Tensor) -> Tensor:
        return incidence_on_grid(*(hazard(grid) for hazard in self._both(hazards)))

    def rough_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        more = _steps(float(times.max()), _ROUGH_STEPS)
        grid, place = torch.cat([times, more]).unique(return_inverse=True)
        return _as_hazard(self.on_grid(self._hazards(x), grid)[:, place[: len(times)]])

    def band(self, region: Region, bounder: Bounder) -> Band:
        """The incidence is lowest where its own hazard is lowest and every other is highest."""
        if self.ignores_inputs:
            same = self.forecast(region.x[0])
            return Band(same, same, _no_rise(len(same.risk)))
        bands = [each.band(region, bounder) for each in self.predictors]
        low = self._joined([each.low if k == self.own else each.high for k, each in enumerate(bands)])
        high = self._joined([each.high if k == self.own else each.low for k, each in enumerate(bands)])
        return Band(low, high, _no_rise(len(low.risk)))

    def _both(self, hazards: Sequence[Hazard]) -> tuple[Hazard, Hazard]:
        own, others = hazards[self.own], [each for k, each in enumerate(hazards) if k != self.own]
        return own, partial(_total, others) if others else lambda times: torch.zeros_like(own(times))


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
