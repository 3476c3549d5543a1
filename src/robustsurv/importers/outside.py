"""A model that can only be called, as a `Predictor`: a user's function, or an estimator without bounds."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustsurv.errors import FunctionError, InputError, UndefinedError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, Predictor, rounded

# Maps times to the survival of some rows, shape (rows, times).
Survival = Callable[[Array], Array]
Risk = Callable[[Any], Any]

_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True, kw_only=True)
class OutsidePredictor(Predictor):
    """Risks and curves are the outside model's own, and all that it returns is checked.

    Survival is 1 at time 0. The model is asked only for later times, rising and each once.

    Attributes:
        place: How messages start.
        risk_name, curves_name: What they call the two functions.
        table: Maps encoded rows to a new table, as the functions take it.
        own_risk: Gives a table's risks. Without it, they are the mean probability of the event by the
            `risk_times`.
        curves: Gives a table's curves, as a function of times. A forecast calls it once, and only if its
            curves are read.
        rounding: How far survival may lie outside 0 to 1.
        may_rise: Whether a curve may rise by more than that.
    """

    place: str
    risk_name: str
    curves_name: str
    table: Callable[[Array], Any]
    own_risk: Risk | None
    curves: Callable[[Any], Survival]
    rounding: float
    may_rise: bool = False
    risk_times: Array = field(default_factory=lambda: np.zeros(0))
    ordered_by_risk: bool = False
    why_no_bounds: str = ""
    step_times: Array | None = None
    steps_are_chances: bool = False

    has_gradients = False

    def risk(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._without_nan(self.risk_or_nan(x.detach().numpy())))

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return torch.from_numpy(self._hazards(x)(times.numpy()))

    def forecast(self, x: Tensor) -> Forecast:
        return Forecast(rounded(self.risk(x)), self._hazards(x))

    def risk_or_nan(self, x: Array) -> Array:
        """NaN for a row that the model has no answer for."""
        if len(x) == 0:
            return np.zeros(0)
        if self.own_risk is None:
            return 1 - self.survival(self.table(x))(self.risk_times).mean(axis=1)
        risk = self._numbers(self.risk_name, self.own_risk, self.table(x))
        if risk.shape not in ((len(x),), (len(x), 1)) and not (risk.size == len(x) == 1):
            raise InputError(
                f"{self.place}: {self.risk_name} must give one risk per row, but gave the shape {risk.shape} "
                f"for {len(x)} rows."
            )
        return risk.reshape(len(x))

    def survival(self, table: Any) -> Survival:
        """The curves of a table's rows, to be read at rising times. They may hold NaN."""
        return partial(self._read, self._called(self.curves_name, self.curves, table), np.shape(table)[0])

    def _hazards(self, x: Tensor) -> Callable[[Array], Array]:
        curves = cache(lambda: self.survival(self.table(x.detach().numpy())))

        def cumulative_hazard(times: Array) -> Array:
            asked, places = np.unique(times, return_inverse=True)
            survival = np.ones((len(x), len(asked)))
            if len(x) and (later := asked > 0).any():
                survival[:, later] = self._without_nan(curves()(asked[later]))
            return 0 - np.log(survival[:, places].clip(LEAST_SURVIVAL, 1))

        return cumulative_hazard

    def _read(self, curves: Survival, rows: int, times: Array) -> Array:
        shape, place = (rows, len(times)), f"{self.place}: {self.curves_name}"
        survival = self._numbers(self.curves_name, curves, np.array(times, dtype=float))
        if survival.ndim < 2 and 1 in shape and survival.size == max(shape):
            survival = survival.reshape(shape)
        if survival.shape != shape:
            hint = " It looks transposed: add .T to what it returns." * (survival.shape == shape[::-1])
            raise InputError(
                f"{place} must give a row for each patient and a column for each time, here {shape}, "
                f"but gave the shape {survival.shape}.{hint}"
            )
        if ((survival < -self.rounding) | (survival > 1 + self.rounding)).any():
            raise UndefinedError(
                f"{place} gave values from {np.nanmin(survival):g} to {np.nanmax(survival):g}. Return the "
                "probability of no event by each time, from 0 to 1: no percentage, hazard or score."
            )
        if not self.may_rise and (rises := (steps := np.diff(survival, axis=1)) > self.rounding).any():
            row, step = np.argwhere(rises)[0]
            hint = "" if (steps < -self.rounding).any() else " It looks like the probability of the event."
            raise InputError(
                f"{place} rises from {survival[row, step]:.6g} at {times[step]:g} to "
                f"{survival[row, step + 1]:.6g} at {times[step + 1]:g}.{hint} Return the probability of no "
                "event by each time, which never rises."
            )
        return survival

    def _called(self, name: str, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except (UndefinedError, UnsupportedError):  # it has no curves, which a caller may expect
            raise
        except (FunctionError, MemoryError):  # these say what happened
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
            where = "".join(f" in {frame.filename}, line {frame.lineno}" for frame in theirs[:1])
            raise FunctionError(
                f"{self.place}: {name} raised {type(error).__name__}{where}: {error}"
            ) from error

    def _numbers(self, name: str, function: Callable[[Any], Any], argument: Any) -> Array:
        given = self._called(name, function, argument)
        try:
            return np.array(without_tensor(given), dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"{self.place}: {name} must return numbers, not this {type(given).__name__}. If it holds a "
                "function for each row, call each with the times."
            ) from None

    def _without_nan(self, values: Array) -> Array:
        if np.isnan(values).any():
            count = np.isnan(values).reshape(len(values), -1).any(axis=1).sum()
            raise UndefinedError(
                f"{self.place}: the model gave NaN for {count} of {len(values)} inputs. Fill in missing "
                "values, or leave those rows out. If it cannot take some moved values, give those columns "
                "ranges in the threat, or fix them."
            )
        return values


def curves_follow_risk(risk: Array, survival: Array) -> bool:
    """Whether a higher risk never has a higher curve, and equal risks have equal ones."""
    order = risk.argsort()
    steps = np.diff(survival[order], axis=0)
    return bool((steps <= 1e-9).all() and (steps[np.diff(risk[order]) == 0] >= -1e-9).all())


def without_tensor(values: Any) -> Any:
    """A tensor as an array, and anything else as it is."""
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values
