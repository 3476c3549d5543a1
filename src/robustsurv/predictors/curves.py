"""Survival curves that are any function of a network's outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Network, by_rows, network_outputs
from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import CertificateError
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor, make_forecast, tensor
from robustsurv.predictors.mixture import restricted_mean_risk, risk_grid

# Maps a block of rows, and times of the shape (1, 1, times), to values of the shape (1, rows, times).
ByBlock = Callable[[slice, Tensor], Tensor]

# Time 0 is read as this, so that its logarithm has a gradient.
_EARLIEST = 1e-100
# In survival: far above rounding, and far below anything that matters.
_SLACK = 1e-9


class CurveLink(Protocol):
    """The part of an `Objective` that turns outputs into curves."""

    def cumulative_hazard(self, output: Tensor, shared: Tensor, times: Tensor) -> Tensor: ...

    def hazard_bounds(self, output: Interval, shared: Tensor, times: Tensor) -> Interval: ...

    def gives(self, part: str) -> bool: ...


@dataclass(frozen=True)
class Curves(Predictor):
    """Risk is minus the restricted mean survival time up to `horizon`, as for a mixture."""

    network: Network
    link: CurveLink
    scale: TimeScale
    horizon: float

    @property
    def has_bounds(self) -> bool:
        return super().has_bounds and self.network.has_bounds and self.link.gives("hazard_bounds")

    @property
    def why_no_bounds(self) -> str:  # type: ignore[override]
        name = type(self.link).__name__
        return "" if self.link.gives("hazard_bounds") else f"its loss {name} has no hazard_bounds of its own"

    def risk(self, x: Tensor) -> Tensor:
        return restricted_mean_risk(self.cumulative_hazard(x, self._risk_grid()))

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self._hazard(self._curves(network_outputs(self.network, x)), len(x), times)

    def forecast(self, x: Tensor) -> Forecast:
        density = partial(self.density_nll, x) if self.has_density else None
        return self._forecast(self._curves(network_outputs(self.network, x)), len(x), density)

    def band(self, region: Region, bounder: Bounder) -> Band:
        output = output_bounds(self.network, region, bounder)
        return self._band(output, network_outputs(self.network, region.x[0]))

    def _band(self, output: Interval, clean: Tensor) -> Band:
        low, high = (self._forecast(partial(self._limit, output, end), len(clean)) for end in (0, 1))
        # The link may be a user's, whose bounds were sampled only before training.
        grid = risk_grid(self.horizon).numpy()
        most, least = low.survival(grid) + _SLACK, high.survival(grid) - _SLACK
        for inside in (clean, *output):
            survival = self._forecast(self._curves(inside), len(clean)).survival(grid)
            if ((survival > most) | (survival < least)).any():
                raise CertificateError(
                    f"{type(self.link).__name__}.hazard_bounds does not enclose its cumulative_hazard at "
                    "the fitted model's outputs, so no certificate can rest on it."
                )

        def smallest_rise(edges: Array) -> Array:
            rise = tensor(low.cumulative_hazard(edges[1:])) - tensor(high.cumulative_hazard(edges[:-1]))
            return rise.nan_to_num(0).clamp(min=0).numpy()

        return Band(low, high, smallest_rise)

    def _curves(self, output: Tensor) -> ByBlock:
        return lambda rows, times: self.link.cumulative_hazard(output[None, rows], self.network.shared, times)

    def _limit(self, output: Interval, end: int, rows: slice, times: Tensor) -> Tensor:
        """The lower (0) or the upper (1) limit. One that overflowed to NaN claims nothing."""
        limit = self.link.hazard_bounds(block_of(output, rows), self.network.shared, times)[end]
        return limit.where(~limit.isnan(), torch.inf if end else 0)

    def _risk_grid(self) -> Tensor:
        return risk_grid(self.horizon).to(self.network.shared.device)

    def _scaled(self, times: Tensor) -> Tensor:
        return (times / self.scale.unit).clamp(min=_EARLIEST)[None, None]

    def _hazard(self, curves: ByBlock, length: int, times: Tensor) -> Tensor:
        scaled = self._scaled(times)
        hazard = by_rows(lambda rows: curves(rows, scaled)[0], length, 4 * len(times) + 128, times.device)
        return hazard.clamp(min=0).where(times > 0, 0)

    def _forecast(
        self, curves: ByBlock, length: int, density: Callable[[Tensor, Tensor], Tensor] | None = None
    ) -> Forecast:
        hazard = partial(self._hazard, curves, length)
        return make_forecast(restricted_mean_risk(hazard(self._risk_grid())), hazard, density)


def block_of(output: Interval, rows: slice) -> Interval:
    """Some rows of a fitted network's bounds, as a stack of one."""
    return Interval(output.lower[None, rows], output.upper[None, rows])
