"""Proportional hazards: ``H(t | x) = H0(t) exp(g(x))``, with the log-hazard g as the risk."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.categories import Terms
from robustsurv.bounds.network import Network, network_outputs
from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.data.timescale import TimeScale
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LARGEST_LOG, Predictor, make_forecast


class Baseline(Protocol):
    def log_cumulative(self, times: Tensor) -> Tensor:
        """``log H0`` at each time."""


@dataclass(frozen=True)
class StepBaseline:
    """``log H0`` from each of the rising `times` on. It stays flat after the last.

    It is Breslow's estimate, unless it comes from a `product_limit` curve.
    """

    times: Tensor
    log_hazard: Tensor
    product_limit: bool = False

    def log_cumulative(self, times: Tensor) -> Tensor:
        steps = torch.searchsorted(self.times, times.contiguous(), right=True)
        return pad(self.log_hazard, (1, 0), value=-torch.inf)[steps]


@dataclass(frozen=True)
class WeibullBaseline:
    """``H0(t) = (t / unit) ** shape``. A shape of 1 is the exponential distribution."""

    scale: TimeScale
    shape: float = 1.0

    def log_cumulative(self, times: Tensor) -> Tensor:
        return self.shape * torch.log(times / self.scale.unit)

    def nll(self, g: Tensor, time: Tensor, event: Tensor) -> Tensor:
        time = time.where(time > 0, self.scale.earliest)
        log_cumulative = g.clamp(-1e300, LARGEST_LOG) + self.log_cumulative(time)
        return log_cumulative.exp() - event * (log_cumulative + torch.log(self.shape / time))


class ProportionalHazards(Predictor):
    """A subclass gives the `baseline`, the log-hazard as its `risk`, and a `band` by `at_risk`."""

    baseline: Baseline

    ordered_by_risk = True

    @property
    def has_density(self) -> bool:  # type: ignore[override]
        return isinstance(self.baseline, WeibullBaseline)

    @property
    def step_times(self) -> Array | None:
        return self.baseline.times.numpy() if isinstance(self.baseline, StepBaseline) else None

    @property
    def steps_are_chances(self) -> bool:
        return isinstance(self.baseline, StepBaseline) and not self.baseline.product_limit

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self._cumulative_hazard(self.risk(x), times)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        if isinstance(self.baseline, WeibullBaseline):
            return self.baseline.nll(self.risk(x), time, event)
        return super().density_nll(x, time, event)

    def forecast(self, x: Tensor) -> Forecast:
        return self.at_risk(self.risk(x))

    def at_risk(self, g: Tensor) -> Forecast:
        """The forecast for rows with the log-hazards `g`."""
        baseline = self.baseline
        return make_forecast(
            g,
            lambda times: self._cumulative_hazard(g, times),
            (lambda time, event: baseline.nll(g, time, event))
            if isinstance(baseline, WeibullBaseline)
            else None,
        )

    def _cumulative_hazard(self, g: Tensor, times: Tensor) -> Tensor:
        # A finite g keeps the hazard at 0 where the baseline's is, also for an infinite bound.
        return (g.clamp(max=1e300)[:, None] + self.baseline.log_cumulative(times)).exp_()


@dataclass(frozen=True)
class Proportional(ProportionalHazards):
    """The exponential and Weibull networks, Cox and Deep Cox; and, with zero weights, Kaplan-Meier."""

    network: Network
    baseline: StepBaseline | WeibullBaseline

    @property
    def has_bounds(self) -> bool:
        return super().has_bounds and self.network.has_bounds

    @property
    def ignores_inputs(self) -> bool:
        return self.has_bounds and self.terms is not None and not self.network.as_mlp().layers[0].weight.any()

    def risk(self, x: Tensor) -> Tensor:
        return network_outputs(self.network, x)[:, 0]

    def _terms(self) -> Terms | None:
        if not self.network.has_bounds or len(layers := self.network.as_mlp().layers) > 1:
            return None
        return lambda columns, values: values * layers[0].weight[0, columns, 0]

    def band(self, region: Region, bounder: Bounder) -> Band:
        lower, upper = output_bounds(self.network, region, bounder)
        return Band(self.at_risk(lower[:, 0]), self.at_risk(upper[:, 0]))
