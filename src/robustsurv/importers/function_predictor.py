"""A user's function of raw rows as a `Predictor`, with checks of all that it returns."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.importers.raw_rows import RawRows
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, Predictor

Curves = Callable[[Any, Array], Any]
Risk = Callable[[Any], Any]

# Leaves room for a function that works in float32.
ROUNDING = 1e-5
_MOVED = "If it cannot take some moved values, give those columns ranges in the threat, or fix them."


class FunctionError(InputError):
    """The user's function raised an error of its own."""


@dataclass(frozen=True)
class FunctionPredictor(Predictor):
    """Survival is 1 at time 0. `curves` is asked only for later times, rising and each once.

    Attributes:
        place: How messages start.
        risk_times: Without `own_risk`, the risk is the mean probability of the event by these times.
    """

    place: str
    rows: RawRows
    curves: Curves
    own_risk: Risk | None
    risk_times: Array
    ordered_by_risk: bool = False
    why_no_bounds: str = ""

    has_gradients = False

    def risk(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._answered(self.risk_or_nan(x.detach().numpy())))

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        asked, places = np.unique(times.numpy(), return_inverse=True)
        survival = np.ones((len(x), len(asked)))
        if len(x) and (later := asked > 0).any():
            survival[:, later] = self._answered(self.survival(self.rows(x.detach().numpy()), asked[later]))
        return torch.from_numpy(0 - np.log(survival[:, places].clip(LEAST_SURVIVAL, 1)))

    def risk_or_nan(self, x: Array) -> Array:
        """NaN for a row that the function has no answer for."""
        if len(x) == 0:
            return np.zeros(0)
        if self.own_risk is None:
            return 1 - self.survival(self.rows(x), self.risk_times).mean(axis=1)
        risk = self._called("risk(frame)", self.own_risk, self.rows(x))
        if risk.shape not in ((len(x),), (len(x), 1)) and not (risk.size == len(x) == 1):
            raise InputError(f"{self.place}: risk(frame) gave the shape {risk.shape} for {len(x)} rows.")
        return risk.reshape(len(x))

    def survival(self, table: Any, times: Array) -> Array:
        """What `curves` gives for raw rows at rising times, shape (rows, times). It may hold NaN."""
        shape, place = (np.shape(table)[0], len(times)), f"{self.place}: curves(frame, times)"
        survival = self._called("curves(frame, times)", self.curves, table, times.copy())
        if survival.ndim < 2 and 1 in shape and survival.size == max(shape):
            survival = survival.reshape(shape)
        if survival.shape != shape:
            hint = " It looks transposed: add .T to what it returns." * (survival.shape == shape[::-1])
            raise InputError(
                f"{place} must give a row for each patient and a column for each time, here {shape}, "
                f"but gave the shape {survival.shape}.{hint}"
            )
        if ((survival < -ROUNDING) | (survival > 1 + ROUNDING)).any():
            raise UndefinedError(
                f"{place} gave values from {np.nanmin(survival):g} to {np.nanmax(survival):g}. Return the "
                "probability of no event by each time, from 0 to 1: no percentage, hazard or score."
            )
        steps = np.diff(survival, axis=1)
        if (rises := steps > ROUNDING).any():
            row, step = np.argwhere(rises)[0]
            hint = "" if (steps < -ROUNDING).any() else " It looks like the probability of the event."
            raise InputError(
                f"{place} rises from {survival[row, step]:.6g} at {times[step]:g} to "
                f"{survival[row, step + 1]:.6g} at {times[step + 1]:g}.{hint} Return the probability of no "
                "event by each time, which never rises."
            )
        return survival

    def _called(self, name: str, function: Callable[..., Any], *arguments: Any) -> Array:
        try:
            given = function(*arguments)
        except (UndefinedError, UnsupportedError):  # it has no curves, which a caller may expect
            raise
        except Exception as error:
            own = traceback.extract_tb(error.__traceback__)[1:2]
            where = "".join(f" in {frame.filename}, line {frame.lineno}" for frame in own)
            raise FunctionError(
                f"{self.place}: {name} raised {type(error).__name__}{where}: {error}"
            ) from error
        try:
            return np.array(given.detach().cpu().numpy() if isinstance(given, Tensor) else given, dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"{self.place}: {name} must return numbers, not this {type(given).__name__}. If it holds a "
                "function for each row, call each with the times."
            ) from None

    def _answered(self, values: Array) -> Array:
        if np.isnan(values).any():
            count = np.isnan(values).reshape(len(values), -1).any(axis=1).sum()
            raise UndefinedError(
                f"{self.place}: the model gave NaN for {count} of {len(values)} inputs. Fill in missing "
                f"values, or leave those rows out. {_MOVED}"
            )
        return values
