"""A fitted mixture of proportional-hazards components."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.data.timescale import TimeScale
from robustsurv.models.dcm.baselines import Baselines
from robustsurv.models.dcm.loss import cox_log_likelihood, log_survival
from robustsurv.networks.batch import Batch
from robustsurv.networks.gates import log_mixture
from robustsurv.networks.interval import Interval
from robustsurv.predictors.mixture import Mixture


@dataclass(frozen=True)
class CoxMixtures(Mixture):
    """Component k has the cumulative hazard ``H0_k(t) exp(g_k(x))``."""

    baselines: Baselines
    scale: TimeScale

    has_density = True

    def log_survival(self, output: Tensor, times: Tensor) -> Tensor:
        return log_survival(output[:, None] + self.baselines.log_cumulative(times[None] / self.scale.unit))

    def log_survival_bounds(self, output: Interval, times: Tensor) -> Interval:
        return Interval(self.log_survival(output.upper, times), self.log_survival(output.lower, times))

    def smallest_rise(self, output: Interval, edges: Tensor) -> Tensor:
        return -self.log_survival(output.lower, edges).diff(dim=1)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        gates, output = self.outputs(x)
        time = time.where(time > 0, self.scale.earliest) / self.scale.unit
        rows = Batch(time[None], event[None], torch.ones_like(time)[None])
        each = cox_log_likelihood(output[None], self.baselines, rows)[0]
        return event * math.log(self.scale.unit) - log_mixture(gates, each)
