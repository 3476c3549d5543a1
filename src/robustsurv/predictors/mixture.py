"""Softmax mixtures of survival curves, whose gates and components come from one network."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.mixtures import highest_log_mixture, lowest_log_mixture
from robustsurv.bounds.network import Network, by_rows, network_outputs
from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band, Forecast
from robustsurv.predictors.base import Predictor, make_forecast, tensor

# Maps a block of rows, and times, to values of the shape (rows in the block, times).
HazardsByBlock = Callable[[slice, Tensor], Tensor]

RISK_GRID_POINTS = 32
# Far beyond where any curve saturates, yet small enough that no sum of two loses its digits.
_LARGEST_OUTPUT = 1e6
# exp is slow below this logarithm. Terms that are raised to it add nothing to a total above the second.
_LEAST_LOG, _LEAST_TOTAL = -600.0, 1e-240


def risk_grid(horizon: float) -> Tensor:
    """The midpoints of equal steps up to `horizon`, on which the restricted mean is taken."""
    return (torch.arange(RISK_GRID_POINTS, dtype=torch.float64) + 0.5) * horizon / RISK_GRID_POINTS


def restricted_mean_risk(cumulative_hazard: Tensor) -> Tensor:
    """Minus the restricted mean survival time as a share of the horizon, from hazards on the `risk_grid`."""
    return -torch.exp(-cumulative_hazard).mean(-1)


@dataclass(frozen=True)
class Mixture(Predictor):
    """The network's first `components` outputs are the gates; a subclass reads the rest.

    Risk is minus the restricted mean survival time up to `horizon`, since that can be bounded.
    """

    network: Network
    components: int
    horizon: float

    @property
    def has_bounds(self) -> bool:
        return super().has_bounds and self.network.has_bounds

    @abstractmethod
    def log_survival(self, output: Tensor, times: Tensor) -> Tensor:
        """Each component's curve, shape (rows, times, components), from the outputs after the gates."""

    @abstractmethod
    def log_survival_bounds(self, output: Interval, times: Tensor) -> Interval:
        """The range of `log_survival` over an interval of outputs."""

    @abstractmethod
    def smallest_rise(self, output: Interval, edges: Tensor) -> Tensor:
        """The least rise of each component's cumulative hazard between the edges: (rows, k, components)."""

    def outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The gates, and the components' parameters."""
        output = _rows_last(network_outputs(self.network, x))
        return output[:, : self.components], output[:, self.components :]

    def membership(self, x: Tensor) -> Tensor:
        """The probability of each latent group, shape (rows, components)."""
        return self.outputs(x)[0].softmax(-1)

    def risk(self, x: Tensor) -> Tensor:
        return self._risk(self._curves(x), len(x))

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self._read(self._curves(x), len(x), times)

    def forecast(self, x: Tensor) -> Forecast:
        curves = self._curves(x)
        hazard = partial(self._read, curves, len(x))
        density = partial(self.density_nll, x) if self.has_density else None
        return make_forecast(self._risk(curves, len(x)), hazard, density)

    def band(self, region: Region, bounder: Bounder) -> Band:
        ends = [_rows_last(end) for end in output_bounds(self.network, region, bounder)]
        length = len(ends[0])

        def gates(rows: slice) -> Interval:
            return Interval(*(end[rows, None, : self.components] for end in ends))

        def output(rows: slice) -> Interval:
            return Interval(*(end[rows, self.components :] for end in ends))

        def least(rows: slice, times: Tensor) -> Tensor:
            highest = self.log_survival_bounds(output(rows), times).upper
            return _hazard(_extreme_mixture(gates(rows), highest, highest=True), times)

        def most(rows: slice, times: Tensor) -> Tensor:
            lowest = self.log_survival_bounds(output(rows), times).lower
            return _hazard(_extreme_mixture(gates(rows), lowest, highest=False), times)

        def rise(rows: slice, edges: Tensor) -> Tensor:
            # A mixture's hazard is a mean of its components' hazards, so it is at least their least.
            by_component = self.smallest_rise(output(rows), edges).amin(-1)
            return torch.fmax(by_component, least(rows, edges[1:]) - most(rows, edges[:-1]))

        low, high = (
            make_forecast(self._risk(end, length), partial(self._read, end, length)) for end in (least, most)
        )
        return Band(
            low, high, lambda edges: self._read(rise, length, tensor(edges).to(ends[0])).cpu().numpy()
        )

    def _curves(self, x: Tensor) -> HazardsByBlock:
        """The cumulative hazards of `x`. The network runs once, however often they are read."""
        gates, output = self.outputs(x)
        log_gates = gates.mT.log_softmax(0).mT[:, None]
        return lambda rows, times: _hazard(
            _log_total(self.log_survival(output[rows], times) + log_gates[rows]), times
        )

    def _read(self, curves: HazardsByBlock, length: int, times: Tensor) -> Tensor:
        return by_rows(lambda rows: curves(rows, times), length, len(times) * self.components, times.device)

    def _risk(self, hazards: HazardsByBlock, length: int) -> Tensor:
        grid = risk_grid(self.horizon).to(self.network.shared.device)
        return by_rows(
            lambda rows: restricted_mean_risk(hazards(rows, grid)),
            length,
            len(grid) * self.components,
            grid.device,
        )


def _rows_last(output: Tensor) -> Tensor:
    """Outputs within their limits, and stored column by column.

    Results inherit that layout, so arithmetic runs along the many rows rather than the few components.
    """
    return output.clamp(-_LARGEST_OUTPUT, _LARGEST_OUTPUT).mT.contiguous().mT


def _log_total(logs: Tensor) -> Tensor:
    """``logsumexp`` over the last axis, for terms up to 0. Its shift is needed only where all underflow."""
    total = logs.clamp(min=_LEAST_LOG).exp_().sum(-1)
    if (lost := total < _LEAST_TOTAL).any():
        return total.log().masked_scatter(lost, logs[lost].logsumexp(-1))
    return total.log()


def _extreme_mixture(gates: Interval, logs: Tensor, highest: bool) -> Tensor:
    """`highest_log_mixture` or `lowest_log_mixture`, with one exponential for all of their candidates."""
    top = gates.upper.amax(-1, keepdim=True)
    if not (gates.lower - top).min() > _LEAST_LOG / 2:
        return (highest_log_mixture if highest else lowest_log_mixture)(gates, logs)
    least, most = ((end - top).exp() for end in gates)
    shift = logs.amax(-1, keepdim=True).clamp(min=-1e300)
    values = (logs - shift).clamp(min=_LEAST_LOG).exp()
    # A component takes its upper gate just if it lies beyond the extreme, so each is tried as the last such.
    beyond, better = (torch.ge, torch.maximum) if highest else (torch.le, torch.minimum)
    weights = (torch.where(beyond(values, edge), most, least) for edge in values.split(1, dim=-1))
    return reduce(better, ((each * values).sum(-1) / each.sum(-1) for each in weights)).log() + shift[..., 0]


def _hazard(log_survival: Tensor, times: Tensor) -> Tensor:
    # The gates sum to 1 only within rounding, and survival must start at exactly 1.
    return (-log_survival).clamp(min=0).where(times > 0, 0)
