"""A fitted estimator in scikit-survival's style, as a function of encoded rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn import config_context
from torch import Tensor

from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.importers.plugins.pipelines import unwrapped
from robustsurv.outcomes import Array
from robustsurv.predictors.base import LEAST_SURVIVAL, Predictor, rounded
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import Keywords, name_of

# Maps times to the survival of some rows, shape (rows, times).
Survival = Callable[[Array], Array]

_ROUNDING = 1e-6


class OutsidePredictor(Predictor):
    """Risks and curves are the estimator's own. Survival is 1 at time 0, and flat after the last time.

    Args:
        columns: The positions of the encoded columns that the estimator takes.
        last: The longest training time.
        seed: Of the global generators, during each call.
        ordered_by_risk: See `Predictor`, and `curves_follow_risk`.
    """

    has_gradients = False

    def __init__(self, estimator: Any, columns: Array, last: float, seed: int, ordered_by_risk: bool) -> None:
        self.estimator, self.columns, self.last, self.seed = estimator, columns, last, seed
        self.ordered_by_risk, self.name = ordered_by_risk, name_of(estimator)
        self.transformers, self.final, _ = unwrapped(estimator)
        self.sign = 1 if _predicts_risks(self.final) else -1

    @property
    def step_times(self) -> Array | None:
        # The curves have their first value from time 0 on.
        has_steps = hasattr(self.final, "predict_survival_function") and self._as_array
        return np.append(np.finfo(float).tiny, self._times[1:]) if has_steps else None

    @property
    def steps_are_chances(self) -> bool:
        """scikit-survival's proportional-hazards models keep Breslow's baseline under these names."""
        return any(getattr(self.final, name, None) for name in ("_baseline_model", "_baseline_models"))

    def risk(self, x: Tensor) -> Tensor:
        if len(x) == 0:
            return x.new_zeros(0)
        risk = np.asarray(self._call(self.estimator.predict, self._rows(x)), dtype=float)
        if risk.shape not in ((len(x),), (len(x), 1)):
            raise InputError(
                f"{self.name}.predict must give one risk per row, but for {len(x)} rows it gives the shape "
                f"{risk.shape}."
            )
        if np.isnan(risk).any():
            raise UndefinedError(
                f"{self.name}.predict gives NaN for {np.isnan(risk).sum()} of {len(x)} rows."
            )
        return torch.from_numpy(self.sign * risk.ravel())

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return torch.from_numpy(_Curves(self, x).cumulative_hazard(times.numpy()))

    def forecast(self, x: Tensor) -> Forecast:
        return Forecast(rounded(self.risk(x)), _Curves(self, x).cumulative_hazard)

    def curves_follow_risk(self, x: Tensor) -> bool:
        """Whether on these rows a higher risk never has a higher curve, and equal risks have equal ones."""
        risk = rounded(self.risk(x))
        order = risk.argsort()
        try:
            steps = np.diff(self.survival(x)(np.linspace(0, self.last, 65)[1:])[order], axis=0)
        except UnsupportedError:
            return True
        return bool((steps <= 1e-9).all() and (steps[np.diff(risk[order]) == 0] >= -1e-9).all())

    def survival(self, x: Tensor) -> Survival:
        """One call of the estimator gives the curves of the rows, to be read at any times."""
        if not hasattr(self.final, "predict_survival_function"):
            raise UnsupportedError(f"{name_of(self.final)} gives only risks: it has no survival curves.")
        rows = self._rows(x)
        for transformer in self.transformers:
            rows = self._call(transformer.transform, rows)
        try:
            curves = self._call(self.final.predict_survival_function, rows, **self._as_array)
        except (ValueError, NotImplementedError) as error:  # as scikit-survival refuses without a baseline
            raise UnsupportedError(f"{name_of(self.final)} gives no survival curves: {error}") from error
        if isinstance(curves, np.ndarray) and curves.shape == (len(x), len(self._times)):
            return _steps(self._times, curves)
        if np.ndim(curves) != 1 or len(curves) != len(x) or not all(map(callable, curves)):
            raise InputError(
                f"{name_of(self.final)}.predict_survival_function must give one function of time per row, or "
                "an array with a column for each time in the estimator's unique_times_."
            )
        return lambda times: self._call(read_curves, curves, times, self.last)

    @cached_property
    def _times(self) -> Array:
        return np.asarray(getattr(self.final, "unique_times_", ()), dtype=float)

    @cached_property
    def _as_array(self) -> dict[str, bool]:
        offered = "return_array" in Keywords.of(self.final.predict_survival_function).names
        return {"return_array": True} if offered and len(self._times) else {}

    def _rows(self, x: Tensor) -> Array:
        """A copy, which the estimator may overwrite."""
        return x.detach().numpy().take(self.columns, axis=1)

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        # Encoded rows are finite, and a forest would check that again for each tree.
        with seeded_globals(self.seed), config_context(assume_finite=True):
            return function(*arguments, **options)


class _Curves:
    """The estimator is asked once, and only when a metric reads the curves."""

    def __init__(self, predictor: OutsidePredictor, x: Tensor) -> None:
        self.predictor, self.x = predictor, x

    @cached_property
    def survival(self) -> Survival:
        return self.predictor.survival(self.x)

    def cumulative_hazard(self, times: Array) -> Array:
        if len(self.x) == 0 or len(times) == 0:
            return np.zeros((len(self.x), len(times)))
        survival = np.where(times > 0, self.survival(times), 1)
        if not ((survival >= -_ROUNDING) & (survival <= 1 + _ROUNDING)).all():
            raise UndefinedError(
                f"{self.predictor.name}.predict_survival_function gives values from {survival.min():g} to "
                f"{survival.max():g}, which are no probabilities."
            )
        return 0 - np.log(survival.clip(LEAST_SURVIVAL, 1))


def _steps(knots: Array, values: Array) -> Survival:
    """As scikit-survival's `StepFunction`, which has its first value also before its first time."""
    return lambda times: values[:, (np.searchsorted(knots, times, side="right") - 1).clip(min=0)]


def read_curves(curves: Sequence[Any], times: Array, last: float) -> Array:
    """Each function at the times, within its domain if it states one. Before that, survival is 1."""
    survival = np.empty((len(curves), len(times)))
    for row, curve in zip(survival, curves, strict=True):
        knots = getattr(curve, "x", (0, last))
        start, end = getattr(curve, "domain", (knots[0], knots[-1]))
        inside = times.clip(start, min(end, last))
        try:
            row[:] = curve(inside)
        except (TypeError, ValueError):  # it takes one time at a time
            row[:] = [curve(time) for time in inside]
        row[times < start] = 1
    return survival


def _predicts_risks(final: Any) -> bool:
    """False where `predict` gives times, which scikit-survival marks. A stack predicts as its last member."""
    if hasattr(final, "final_estimator_") and not hasattr(final, "_predict_risk_score"):
        return _predicts_risks(unwrapped(final.final_estimator_).final)
    return bool(getattr(final, "_predict_risk_score", True))
