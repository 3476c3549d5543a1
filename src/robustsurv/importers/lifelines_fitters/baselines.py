"""The baseline hazards of a `CoxPHFitter`, as the state of a `CurveBaseline`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from robustsurv.errors import NoBoundsError
from robustsurv.expressions.piecewise import Piecewise
from robustsurv.expressions.spans import Span
from robustsurv.importers.lifelines_fitters.splines import through_pieces, with_ends
from robustsurv.models.base import State
from robustsurv.outcomes import Array


def baseline_state(fitter: Any, strata: Sequence[Any]) -> State:
    """One curve for each of the `strata`, as lifelines names them. Without strata, give ``[None]``."""
    method = fitter.baseline_estimation_method
    curve = {"breslow": _breslow, "piecewise": _piecewise, "spline": _spline}[method](fitter, strata)
    return {
        "baseline_breaks": curve.x,
        "baseline_coefficients": np.ascontiguousarray(curve.c),
        "baseline_logarithmic": np.array(method == "spline"),
    }


def _breslow(fitter: Any, strata: Sequence[Any]) -> PPoly:
    """lifelines draws lines between the training times, and is level before the first and after the last."""
    table = fitter.baseline_cumulative_hazard_
    if fitter.strata is not None:
        table = table.iloc[:, [list(table.columns).index(each) for each in strata]]
    times, values = table.index.to_numpy(float), table.to_numpy(float)
    breaks, values = np.array([times[0] - 1, *times, times[-1] + 1]), np.pad(values, ((1, 1), (0, 0)), "edge")
    return PPoly(np.array([np.diff(values, axis=0) / np.diff(breaks)[:, None], values[:-1]]), breaks)


def _piecewise(fitter: Any, strata: Sequence[Any]) -> PPoly:
    starts = np.array([0, *fitter.breakpoints], dtype=float)
    later = _parameters(fitter, strata, "log_lambda", range(2, len(starts) + 1))
    hazards = np.exp(np.pad(later, ((1, 0), (0, 0))))
    return PPoly(hazards[None], np.append(starts, starts[-1] + 1)).antiderivative()


def _spline(fitter: Any, strata: Sequence[Any]) -> PPoly:
    """Royston and Parmar's natural spline of the log of time."""
    # The outer fitter keeps the knots that it was given, and the inner one those that it used.
    knots, count = np.log(fitter._model.knots), fitter.n_baseline_knots
    weights = _parameters(fitter, strata, "phi", range(1, count + 1))

    def log_cumulative(points: Array) -> Array:
        bends = [fitter.basis(points, knot, knots[0], knots[-1]) for knot in knots[1:count]]
        return np.column_stack([points, *bends]) @ weights

    curve = through_pieces(log_cumulative, with_ends(knots), 3)
    curve.c[:2, [0, -1]] = 0
    # The likelihood's certificate across strata needs hazards of 0 or more.
    for own in np.moveaxis(curve.derivative().c, -1, 0) if len(strata) > 1 else ():
        if Piecewise(curve.x, own).enclose(Span(curve.x[:1], curve.x[-1:])).low[0] < 0:
            raise NoBoundsError("a stratum's spline baseline has a negative hazard; fewer knots may mend it")
    return curve


def _parameters(fitter: Any, strata: Sequence[Any], stem: str, numbers: range) -> Array:
    """Shape (numbers, strata)."""

    def name(stratum: Any, number: int) -> str:
        return f"{stem}{number}_" if fitter.strata is None else fitter._strata_labeler(stratum, number)

    return np.array([[fitter.params_[name(each, number)].iloc[0] for each in strata] for number in numbers])
