"""The interface of a fitted model on encoded rows.

Most predictors have two parts. A `RiskScore` maps each row to a number, and a region to that number's range.
A link, which is a `Linked` predictor, maps the number to a survival curve. Any score goes with any such link.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from robustsurv.bounds.categories import Terms
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.devices import CPU
from robustsurv.entries import Ability
from robustsurv.errors import UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.outcomes import Array, Outcomes

# Equal rows can differ in their last bits, by their place in a matrix product. Rounding keeps them
# tied, and since it is monotone, it keeps a bound a bound.
RISK_DECIMALS = 10
# exp overflows just above this, and an infinite hazard at time 0 would give NaN.
LARGEST_LOG = 700.0
# A step curve may reach 0. A finite hazard keeps that from turning gradients into NaN.
LEAST_SURVIVAL = 1e-300


@dataclass(frozen=True, kw_only=True)
class BandOfRises(Band):
    """`largest_rise` is as `smallest_rise`, but from above. It tightens an incidence's band at tied times."""

    largest_rise: Callable[[Array], Array]


class _TorchForecast(Forecast):
    def survival(self, times: ArrayLike) -> Array:
        # Without AVX-512, NumPy's exp takes over twice as long.
        return torch.from_numpy(-self.cumulative_hazard(np.atleast_1d(times))).exp_().numpy()


class Predictor(ABC):
    """Rows `x` are float64 tensors of the shape (rows, encoded columns). Times are in the data's unit.

    A subclass gives `risk` and `cumulative_hazard`. It sets `has_gradients` to False if autograd cannot
    follow them, and it has bounds if it gives a `band`.
    """

    has_density = False
    has_gradients = True
    # Whether every row's curve follows from its risk, and falls as the risk rises.
    ordered_by_risk = False
    # What keeps it from having bounds, as a clause, if that is known.
    why_no_bounds = ""
    # Where it computes. A search that keeps its tensors there spares them the way.
    device = CPU

    @property
    def has_bounds(self) -> bool:
        """Whether it has a `band`. One that is inherited does not hold for a subclass's own predictions."""
        methods = {"band", "risk", "cumulative_hazard"}
        latest = next(kind for kind in type(self).__mro__ if methods & vars(kind).keys())
        return "band" in vars(latest) and latest is not Predictor

    @property
    def abilities(self) -> tuple[Ability, ...]:
        """What attacks and bounds may ask of it."""
        offered: dict[Ability, bool] = {
            "gradients": self.has_gradients,
            "bounds": self.has_bounds,
            "density": self.has_density,
        }
        return tuple(name for name, has in offered.items() if has)

    @property
    def terms(self) -> Terms | None:
        """If the risk is a constant plus one function of each encoded column, those functions.

        A search then tries a value at the cost of one column. Inherited ones do not hold for another `risk`.
        """
        latest = next(kind for kind in type(self).__mro__ if {"_terms", "risk"} & vars(kind).keys())
        return self._terms() if "_terms" in vars(latest) else None

    def _terms(self) -> Terms | None:
        return None

    @property
    def step_times(self) -> Array | None:
        """The rising times between which every curve is flat. None if curves are smooth, or not known."""
        return None

    @property
    def steps_are_chances(self) -> bool:
        """Whether a step of the cumulative hazard estimates the share of those at risk who have the event.

        Breslow's does, and only proportional hazards may say so. Otherwise that share is the one by which
        survival falls, as in Kaplan and Meier's curve. The two differ where many events are tied.
        """
        return False

    @property
    def ignores_inputs(self) -> bool:
        """Whether all rows are known to get the same curve."""
        return False

    @abstractmethod
    def risk(self, x: Tensor) -> Tensor:
        """Shape (rows,). Higher means an earlier event."""

    @abstractmethod
    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        """``-log S``, shape (rows, times)."""

    def rough_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        """`cumulative_hazard`, or a cheaper likeness of it. It steers a search, and is never scored."""
        return self.cumulative_hazard(x, times)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        """Each row's negative log-likelihood, shape (rows,)."""
        raise UnsupportedError("This model's survival curves are steps, so they have no density.")

    def band(self, region: Region, bounder: Bounder) -> Band:
        """What the model can predict over a region. A network's outputs are bounded by `bounder`."""
        raise UnsupportedError(f"{type(self).__name__} has no bounds: it does not define band.")

    def forecast(self, x: Tensor) -> Forecast:
        return make_forecast(
            self.risk(x),
            lambda times: self.cumulative_hazard(x, times),
            (lambda time, event: self.density_nll(x, time, event)) if self.has_density else None,
        )


class RiskScore(ABC):
    """One number for each encoded row. Higher means an earlier event."""

    has_gradients = True
    has_bounds = True
    # Whether it is known to be the same for all rows.
    is_constant = False

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """Shape (rows,)."""

    @abstractmethod
    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        """Limits of the score over each row's region, shape (rows,). Only a network needs the `bounder`."""

    @property
    def terms(self) -> Terms | None:
        """As `Predictor.terms`."""
        return None


@dataclass(frozen=True)
class Linked(Predictor):
    """The `score` is the risk, and a subclass links it to a curve that falls as the risk rises."""

    score: RiskScore

    ordered_by_risk = True

    @abstractmethod
    def hazard_at(self, risk: Tensor, times: Tensor) -> Tensor:
        """The cumulative hazard of rows with these risks, shape (rows, times)."""

    @abstractmethod
    def nll_at(self, risk: Tensor, time: Tensor, event: Tensor) -> Tensor:
        """Their negative log-likelihood, shape (rows,). It is asked for only if there is a density."""

    @abstractmethod
    def _smallest_rise(self, lowest: Tensor) -> Callable[[Array], Array] | None:
        """That of a `Band`, from its lowest risks."""

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return self.score.has_gradients

    @property
    def has_bounds(self) -> bool:
        return super().has_bounds and self.score.has_bounds

    @property
    def ignores_inputs(self) -> bool:
        return self.has_bounds and self.terms is not None and self.score.is_constant

    def _terms(self) -> Terms | None:
        return self.score.terms

    def risk(self, x: Tensor) -> Tensor:
        return self.score(x)

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self.hazard_at(self.risk(x), times)

    def density_nll(self, x: Tensor, time: Tensor, event: Tensor) -> Tensor:
        if not self.has_density:
            return super().density_nll(x, time, event)
        return self.nll_at(self.risk(x), time, event)

    def forecast(self, x: Tensor) -> Forecast:
        return self.at_risk(self.risk(x))

    def at_risk(self, risk: Tensor) -> Forecast:
        """The forecast for rows with these risks."""
        density_nll = partial(self.nll_at, risk) if self.has_density else None
        return make_forecast(risk, partial(self.hazard_at, risk), density_nll)

    def band(self, region: Region, bounder: Bounder) -> Band:
        low, high = self.score.bounds(region, bounder)
        return Band(self.at_risk(low), self.at_risk(high), self._smallest_rise(low))


def tensor(array: Array) -> Tensor:
    """A float64 copy."""
    return torch.from_numpy(np.array(array, dtype=float))


def hazards_at(predictor: Predictor, x: Tensor, times: Array) -> Array:
    """The cumulative hazards of a forecast, without its risks. For some models those cost far more."""
    if predictor.ignores_inputs and len(x) > 1:
        return hazards_at(predictor, x[:1], times).repeat(len(x), axis=0)
    return predictor.cumulative_hazard(x, tensor(times)).numpy()


def finite_exp(logs: Tensor) -> Tensor:
    return logs.clamp(max=LARGEST_LOG).exp()


def make_forecast(
    risk: Tensor,
    cumulative_hazard: Callable[[Tensor], Tensor],
    density_nll: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Forecast:
    """A forecast in NumPy, from functions of tensors that are on the device of `risk`."""
    device = risk.device

    def likelihood(outcomes: Outcomes) -> Array:
        assert density_nll is not None
        return density_nll(tensor(outcomes.time).to(device), tensor(outcomes.event).to(device)).cpu().numpy()

    return _TorchForecast(
        rounded(risk),
        lambda times: cumulative_hazard(tensor(times).to(device)).cpu().numpy(),
        likelihood if density_nll else None,
    )


def rounded(risk: Tensor) -> Array:
    """Risks as the metrics compare them."""
    return risk.round(decimals=RISK_DECIMALS).cpu().numpy()
