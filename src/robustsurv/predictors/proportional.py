"""Proportional hazards, ``H(t | x) = H0(t) exp(g(x))``: the link, its baselines, and a network as g."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.categories import Terms
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Network, network_outputs
from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.data.timescale import TimeScale
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LARGEST_LOG, Linked, RiskScore


class Baseline(Protocol):
    def log_cumulative(self, times: Tensor) -> Tensor:
        """``log H0`` at each time."""


@dataclass(frozen=True)
class StepBaseline:
    """``log H0`` from each of the rising `times` on. It stays flat after the last.

    It is Breslow's estimate, unless it comes from a `product_limit` curve. With strata, `log_hazard` has a
    last axis for them.
    """

    times: Tensor
    log_hazard: Tensor
    product_limit: bool = False

    def log_cumulative(self, times: Tensor) -> Tensor:
        return self._by_step[torch.searchsorted(self.times, times.contiguous(), right=True)]

    @cached_property
    def _by_step(self) -> Tensor:
        return pad(self.log_hazard.t(), (1, 0), value=-torch.inf).t()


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


@dataclass(frozen=True)
class NetworkScore(RiskScore):
    """A network's one output. Cox's model is a network of one layer, and Kaplan-Meier's weights are 0."""

    network: Network

    @property
    def has_bounds(self) -> bool:  # type: ignore[override]
        return self.network.has_bounds

    @property
    def is_constant(self) -> bool:  # type: ignore[override]
        return self.terms is not None and not self.network.as_mlp().layers[0].weight.any()

    @property
    def terms(self) -> Terms | None:
        chain = self.network.bounded() if self.network.has_bounds else None
        if not isinstance(chain, MLP) or len(chain.layers) > 1:
            return None
        return lambda columns, values: values * chain.layers[0].weight[0, columns, 0]

    def __call__(self, x: Tensor) -> Tensor:
        return network_outputs(self.network, x)[:, 0]

    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        return Interval(*(end[:, 0] for end in output_bounds(self.network, region, bounder)))


@dataclass(frozen=True)
class Proportional(Linked):
    """The score is the log-hazard g."""

    baseline: Baseline

    @property
    def network(self) -> Network:
        """The network that gives the score. Another kind of score has no such attribute."""
        if not isinstance(self.score, NetworkScore):
            raise AttributeError(f"This model's log-hazard is a {type(self.score).__name__}, and no network.")
        return self.score.network

    @property
    def has_density(self) -> bool:  # type: ignore[override]
        return isinstance(self.baseline, WeibullBaseline)

    @property
    def step_times(self) -> Array | None:
        return self.baseline.times.numpy() if isinstance(self.baseline, StepBaseline) else None

    @property
    def steps_are_chances(self) -> bool:
        return isinstance(self.baseline, StepBaseline) and not self.baseline.product_limit

    def hazard_at(self, risk: Tensor, times: Tensor) -> Tensor:
        # A finite risk keeps the hazard at 0 where the baseline's is, also for an infinite bound.
        return (risk.clamp(max=1e300)[:, None] + self.baseline.log_cumulative(times)).exp_()

    def nll_at(self, risk: Tensor, time: Tensor, event: Tensor) -> Tensor:
        assert isinstance(self.baseline, WeibullBaseline)
        return self.baseline.nll(risk, time, event)

    def _smallest_rise(self, lowest: Tensor) -> None:
        return None
