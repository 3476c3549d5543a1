"""Proportional hazards within strata: ``H(t | x) = H0(t | stratum) exp(g(x))``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.interpolate import PPoly
from torch import Tensor

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.bounds.strata import Strata
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LARGEST_LOG, Predictor, make_forecast, tensor
from robustsurv.predictors.formula import FormulaScore
from robustsurv.predictors.proportional import Proportional, StepBaseline


@dataclass(frozen=True)
class CurveBaseline:
    """``H0`` as a piecewise polynomial of time; or, if `logarithmic`, ``log H0`` as one of the log of time.

    The curve has one value at a time, or one for each stratum.
    """

    curve: PPoly
    logarithmic: bool

    @np.errstate(divide="ignore")
    def log_cumulative(self, times: Tensor) -> Tensor:
        at = times.numpy()
        if not self.logarithmic:
            return tensor(np.log(self.curve(at).clip(0)))
        values = self.curve(np.log(np.where(at > 0, at, 1)))
        values[at <= 0] = -np.inf
        return tensor(values)


@dataclass(frozen=True)
class Stratified(Predictor):
    """The score is the log-hazard g, and the risk. It orders curves only within a stratum."""

    score: FormulaScore
    baseline: CurveBaseline | StepBaseline
    strata: Strata

    @property
    def step_times(self) -> Array | None:
        return self.baseline.times.numpy() if isinstance(self.baseline, StepBaseline) else None

    @property
    def steps_are_chances(self) -> bool:
        return isinstance(self.baseline, StepBaseline)

    def within(self, stratum: int) -> Proportional:
        """The model of one stratum's rows, for a step baseline."""
        assert isinstance(self.baseline, StepBaseline)
        return Proportional(
            self.score, replace(self.baseline, log_hazard=self.baseline.log_hazard[:, stratum])
        )

    def risk(self, x: Tensor) -> Tensor:
        return self.score(x)

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self._hazard(self.risk(x), self.strata.of(x.detach().numpy()), times)

    def forecast(self, x: Tensor) -> Forecast:
        return self._forecast(self.risk(x), self.strata.of(x.detach().numpy()))

    def band(self, region: Region, bounder: Bounder) -> Band:
        """Changes that take a row to another stratum are not left for its other categories."""
        region = self.strata.whole(region)
        costs = self.strata.costs(region, self.score.formula.columns)
        reachable = np.isfinite(costs)
        spent = np.where(reachable, costs, 0).astype(int)
        ranges = [self.score.bounds(region.after_changes(each), bounder) for each in range(spent.max() + 1)]
        lows, highs = map(torch.stack, zip(*ranges, strict=True))
        if (reachable.sum(axis=1) == 1).all():
            own = reachable.argmax(axis=1)
            return Band(self._forecast(lows[0], own), self._forecast(highs[0], own))

        def outermost(ends: Tensor, outer: Callable[..., Tensor], start: float, log_base: Tensor) -> Tensor:
            found = torch.full((len(costs), len(log_base)), start, dtype=torch.float64)
            for stratum, base in enumerate(log_base.T):
                rows = np.flatnonzero(reachable[:, stratum])
                found[rows] = outer(found[rows], _finite(ends[spent[rows, stratum], rows])[:, None] + base)
            return found.exp_()

        def smallest_rise(edges: Array) -> Array:
            rise = self.baseline.log_cumulative(tensor(edges)).exp().diff(dim=0).clamp(min=0)
            return least(rise.log()).numpy()

        least = partial(outermost, lows, torch.minimum, np.inf)
        most = partial(outermost, highs, torch.maximum, -np.inf)
        return Band(
            make_forecast(lows[0], lambda times: least(self.baseline.log_cumulative(times))),
            make_forecast(highs[0], lambda times: most(self.baseline.log_cumulative(times))),
            smallest_rise,
        )

    def _forecast(self, g: Tensor, stratum: Array) -> Forecast:
        return make_forecast(g, partial(self._hazard, g, stratum))

    def _hazard(self, g: Tensor, stratum: Array, times: Tensor) -> Tensor:
        hazard = (_finite(g)[:, None] + self.baseline.log_cumulative(times).T[stratum]).exp()
        return hazard.where(torch.from_numpy(stratum >= 0)[:, None], torch.nan)


def _finite(g: Tensor) -> Tensor:
    """Keeps the hazard at 0 where the baseline's is, also for an infinite bound."""
    return g.clamp(max=LARGEST_LOG)
