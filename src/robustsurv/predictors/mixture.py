"""Softmax mixtures of survival curves, whose gates and components come from one network."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band
from robustsurv.networks.gates import highest_log_mixture, log_mixture, lowest_log_mixture
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP
from robustsurv.predictors.base import Predictor, make_forecast, tensor

RISK_GRID_POINTS = 32
# Far beyond where any curve saturates, yet small enough that no sum of two loses its digits.
_LARGEST_OUTPUT = 1e6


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

    network: MLP
    components: int
    horizon: float

    @abstractmethod
    def log_survival(self, output: Tensor, times: Tensor) -> Tensor:
        """Each component's curve, shape (rows, times, components), from the outputs after the gates."""

    @abstractmethod
    def log_survival_bounds(self, output: Interval, times: Tensor) -> Interval:
        """The range of `log_survival` over an interval of outputs."""

    @abstractmethod
    def smallest_rise(self, output: Interval, edges: Tensor) -> Tensor:
        """The least that each component's cumulative hazard rises between the edges: (rows, k, components)."""

    def outputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The gates, and the components' parameters."""
        output = self.network(x[None])[0].clamp(-_LARGEST_OUTPUT, _LARGEST_OUTPUT)
        return output[:, : self.components], output[:, self.components :]

    def membership(self, x: Tensor) -> Tensor:
        """The probability of each latent group, shape (rows, components)."""
        return self.outputs(x)[0].softmax(-1)

    def risk(self, x: Tensor) -> Tensor:
        return restricted_mean_risk(self.cumulative_hazard(x, risk_grid(self.horizon)))

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        gates, output = self.outputs(x)
        return _hazard(log_mixture(gates[:, None], self.log_survival(output, times)), times)

    def band(self, region: Region, bounder: Bounder) -> Band:
        ends = [
            end.clamp(-_LARGEST_OUTPUT, _LARGEST_OUTPUT)
            for end in output_bounds(self.network, region, bounder)
        ]
        gates = Interval(*(end[:, None, : self.components] for end in ends))
        output = Interval(*(end[:, self.components :] for end in ends))

        def least(times: Tensor) -> Tensor:
            return _hazard(highest_log_mixture(gates, self.log_survival_bounds(output, times).upper), times)

        def most(times: Tensor) -> Tensor:
            return _hazard(lowest_log_mixture(gates, self.log_survival_bounds(output, times).lower), times)

        def rise(edges: Tensor) -> Tensor:
            # A mixture's hazard is a mean of its components' hazards, so it is at least their least.
            by_component = self.smallest_rise(output, edges).amin(-1)
            return torch.fmax(by_component, least(edges[1:]) - most(edges[:-1]))

        grid = risk_grid(self.horizon)
        low, high = (make_forecast(restricted_mean_risk(end(grid)), end) for end in (least, most))
        return Band(low, high, lambda edges: rise(tensor(edges)).numpy())


def _hazard(log_survival: Tensor, times: Tensor) -> Tensor:
    # The gates sum to 1 only within rounding, and survival must start at exactly 1.
    return (-log_survival).clamp(min=0).where(times > 0, 0)
