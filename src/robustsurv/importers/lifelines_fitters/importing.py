"""`from_lifelines`: restating a fitter, checking the copy, and falling back to search."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import PPoly

from robustsurv.archive import text_array
from robustsurv.bounds.formulas.bases import through_pieces, with_ends
from robustsurv.bounds.formulas.expression import Expression, exp, in_order, smoothed
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import Span
from robustsurv.bounds.formulas.piecewise import Piecewise
from robustsurv.data.columns import as_frame, has_names, label
from robustsurv.data.new_rows import refused
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.importers.base import encoded
from robustsurv.importers.checking import Answer, check_copy
from robustsurv.importers.formula_model import compiled, single_columns
from robustsurv.importers.lifelines_fitters.design import DesignMatrix
from robustsurv.importers.lifelines_fitters.model import LifelinesAFT, LifelinesCox, LifelinesModel
from robustsurv.importers.lifelines_fitters.original import OriginalFitter
from robustsurv.importers.searched import fall_back
from robustsurv.models.base import State, SurvivalModel
from robustsurv.outcomes import Array
from robustsurv.predictors.accelerated import FAMILIES

_NAME = "from_lifelines"
# Each fitter's family, its parameters of location and of shape, and the sign of the second in the log-shape.
_ACCELERATED = {
    "WeibullAFTFitter": ("weibull", "lambda_", "rho_", 1),
    "LogNormalAFTFitter": ("lognormal", "mu_", "sigma_", -1),
    "LogLogisticAFTFitter": ("loglogistic", "alpha_", "beta_", 1),
}
# The times at which curves are compared, as shares of the follow-up.
_CHECKED_TIMES = np.array([1e-6, 0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5])


def from_lifelines(fitter: Any, X: Any) -> SurvivalModel:
    """A copy of a fitted regression model of lifelines, which takes the raw columns of its formula.

    Cox's model and the Weibull, log-normal and log-logistic AFT models get a certificate. For Cox's,
    `predict` gives the log of the partial hazard, and for the others minus the log of the median time.
    Any other model, or a formula that has no bounds, gives a warning and a model that is only searched.

    Importing needs the extra ``lifelines``, and opening a saved import does not. ``CoxPHFitter`` may have a
    Breslow, spline or piecewise baseline, and strata. The accelerated failure time (AFT) models may have
    ``ancillary``. Univariate and time-varying fitters are refused. The risk of a model that is only searched
    is its partial hazard if it has one, and otherwise the mean probability of the event over follow-up.
    Penalties, weights and clusters make no difference to the import. A fit with ``entry_col`` has
    ``delayed_entry``, unless every entry is 0. Its curves are lifelines' own, and ``validate`` refuses it.

    **A formula** has a certificate if it holds only these:

    - Arithmetic in ``I(...)`` or ``{...}``: ``+ - * / **``, comparisons, ``&``, ``|`` and ``~``.
    - ``log``, ``log2``, ``log10``, ``exp``, ``exp2`` and ``abs``; NumPy's also, and its ``log1p``, ``expm1``,
      ``sqrt``, ``square``, ``power``, ``minimum``, ``maximum``, ``clip``, ``where``, ``digitize`` and
      ``isnan``.
    - The methods ``.clip``, ``.between``, ``.isin``, ``.isna`` and ``.fillna``.
    - The fitted transforms ``center``, ``scale``, ``standardize``, ``poly``, ``bs``, ``cr``, ``cs`` and
      ``cc``.
    - Text, booleans, pandas categories, ``C(code)`` and ``C(x > 2)``, with any contrast.
    - Interactions of any order, names in backticks or ``Q("...")``, and no intercept.

    ``x - x.mean()`` is refused, since a patient's prediction would depend on the other rows; use
    ``center(x)``. lifelines does not know ``pd.cut`` in a formula. Write ``C(np.digitize(x, [20, 50]))``, so
    that a tolerance on x reaches its bands.

    **Curves** are lifelines' own. Its Breslow baseline runs in straight lines between the training times, and
    is level before the first and after the last. So survival at time 0 is below 1 if the first time is an
    event. With ``ancillary``, bands are computed at times that are powers of 2 and joined by safe lines, so
    they can be a little wider than the true range, and take longer.

    **Splines.** By default ``bs`` has no value outside the training range, and a patient recorded there is
    refused. A tolerance that reaches there covers every value that lifelines answers, with the spline held at
    its bound. To certify beyond, fit with wider bounds or with ``extrapolation="extend"``. A model that is
    only searched holds such a column at the bound.

    **Strata** are categories. ``category_changes`` can move a patient to another stratum, at one change for
    each column, and the band covers that. A combination that training never had is refused, and no change
    leads into it. With two changes or more, attacks may pass over a stratum next to such a gap, which the
    band still covers. The partial hazard ignores the stratum, so concordance does too. A stratified spline
    baseline with a negative hazard has no certificate.

    **A missing value** is treated as the formula treats it, if it does: ``I(x > 2)`` is false. Where
    lifelines gives no answer, it is imputed by the training mean or the commonest level.

    Args:
        fitter: A fitted regression model of lifelines.
        X: The training rows, text included. Columns that the fitter does not read are left out.

    Returns:
        A fitted model with the methods of `SurvivalModel`. Its ``why_uncertified`` is None if it has a
        certificate.

    Example:
        >>> from lifelines import CoxPHFitter
        >>> from robustsurv import Threat, from_lifelines
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> fitter = CoxPHFitter().fit(table, "years", "died", formula="x0 + abs(x1) + arm")
        >>> model = from_lifelines(fitter, table)
        >>> low, high = model.survival_bounds(table, [1], Threat(tolerance={"x1": "10%"}))
        >>> low.shape
        (200, 1)
    """
    if not has_names(X):
        raise InputError(f"{_NAME}: lifelines names its columns, so X must be a dataframe.")
    frame = as_frame(X)
    original = OriginalFitter(fitter, frame)
    is_delayed, frame = original.has_delayed_entry(frame), frame[original.columns]
    if frame.dropna().empty:
        raise InputError(
            f"{_NAME}: each row of X lacks a value that the model reads. Give the training rows."
        )
    model: SurvivalModel
    try:
        if original.kind != "CoxPHFitter" and original.kind not in _ACCELERATED:
            raise NoBoundsError(f"there are no bounds for {type(fitter).__name__}")
        model = copy = (_accelerated if original.kind in _ACCELERATED else _cox)(original, frame)
        _check(copy, original, frame)
    except NoBoundsError as reason:
        risk = _risk(original)
        model = fall_back(
            _NAME,
            str(reason),
            lambda rows, times: original.curves(original.within_bounds(rows), times),
            frame.dropna(),
            risk=risk and (lambda rows: risk(original.within_bounds(rows))),
            categories=original.categories,
            follow_up=original.follow_up,
        )
    if is_delayed:
        model.state_["delayed_entry"] = np.array(True)
    return model


def _cox(original: OriginalFitter, frame: pd.DataFrame) -> LifelinesModel:
    fitter, design = original.fitter, DesignMatrix(frame, original.fitter.regressors)
    if fitter.baseline_estimation_method == "breslow":
        risk = design.predictor("beta_", fitter.params_, -float(fitter._norm_mean @ fitter.params_))
        trained = fitter._predicted_partial_hazards_.index
    else:
        risk, trained = design.predictor("beta_", fitter.params_["beta_"]), fitter.weights.index
    # Taken from the rows, since lifelines also keeps an empty baseline for a level that is only declared.
    strata: list[Any] = trained.unique().tolist() if original.strata else [None]
    levels = {
        name: [s[k] if len(original.strata) > 1 else s for s in strata]
        for k, name in enumerate(original.strata)
    }
    preprocessor, state = _compiled(original, design, [risk], levels, strata=original.strata)
    state |= _baseline_state(fitter, strata)
    if levels:
        places = [
            [preprocessor.levels_[name].index(label(each)) for each in own] for name, own in levels.items()
        ]
        state["strata"] = np.column_stack(places)
    return LifelinesCox().restore(preprocessor, state, 0, original.follow_up)


def _accelerated(original: OriginalFitter, frame: pd.DataFrame) -> LifelinesModel:
    family, *parameters, sign = _ACCELERATED[original.kind]
    design = DesignMatrix(frame, original.fitter.regressors)
    location, ancillary = (design.predictor(str(name), original.fitter.params_[name]) for name in parameters)
    risk = -location - FAMILIES[family].median * exp(-sign * ancillary)
    preprocessor, state = _compiled(original, design, [risk, location, sign * ancillary], {}, family=family)
    return LifelinesAFT().restore(preprocessor, state, 0, original.follow_up)


def _compiled(
    original: OriginalFitter,
    design: DesignMatrix,
    outputs: Sequence[Expression],
    levels: Mapping[str, Sequence[object]],
    **details: Any,
) -> tuple[Preprocessor, State]:
    frame, limits = design.frame, list(design.limits.values())
    minds_gaps = any(part.operation in ("filled", "missing") for part in in_order(outputs))
    gaps = [name for name in frame if minds_gaps and original.answers_without(name, frame)]
    preprocessor, formula = compiled(smoothed(outputs), frame, keep=list(frame), gaps=gaps, levels=levels)
    details |= {"limits": [(float(each.low), float(each.high), each.text) for each in limits]}
    return preprocessor, {
        "formula": formula.as_array(),
        "limited": Formula.of([each.value for each in limits], preprocessor).as_array(),
        **single_columns(frame, preprocessor),
        "details": text_array(json.dumps(details)),
    }


def _check(model: LifelinesModel, original: OriginalFitter, frame: pd.DataFrame) -> None:
    """Compare the copy with the original on the rows that both answer."""
    imputed = [name for name in frame if frame[name].hasnans and not original.answers_without(name, frame)]
    frame = frame.dropna(subset=imputed)
    refusals = model.encoded_refusals(encoded(model.preprocessor_, frame))
    if (answered := frame[~refused(refusals, len(frame))]).empty:
        raise InputError(f"{_NAME}: X: {refusals[0]}. Give the training rows.")
    curves, risk = Answer.curves(original.curves, _CHECKED_TIMES * original.follow_up), _risk(original)
    answers = [Answer("risks", risk), curves] if risk else [curves]
    check_copy(_NAME, model, answered, answers, takes=model.is_within_limits)


def _risk(original: OriginalFitter) -> Callable[[pd.DataFrame], Array] | None:
    """The original's own risk, where it has one."""
    if original.kind in _ACCELERATED:
        return lambda rows: -original.log_median(rows)
    return original.log_partial_hazard if hasattr(original.fitter, "predict_log_partial_hazard") else None


def _baseline_state(fitter: Any, strata: Sequence[Any]) -> State:
    """A `CoxPHFitter`'s baseline in each of the `strata`, as lifelines names them, or else in ``[None]``."""
    method = fitter.baseline_estimation_method
    curve = {"breslow": _breslow_baseline, "piecewise": _piecewise_baseline, "spline": _spline_baseline}[
        method
    ](fitter, strata)
    return {
        "baseline_breaks": curve.x,
        "baseline_coefficients": np.ascontiguousarray(curve.c),
        "baseline_logarithmic": np.array(method == "spline"),
    }


def _breslow_baseline(fitter: Any, strata: Sequence[Any]) -> PPoly:
    """lifelines draws lines between the training times, and is level before the first and after the last."""
    table = fitter.baseline_cumulative_hazard_
    if fitter.strata is not None:
        table = table.iloc[:, [list(table.columns).index(each) for each in strata]]
    times, values = table.index.to_numpy(float), table.to_numpy(float)
    breaks, values = np.array([times[0] - 1, *times, times[-1] + 1]), np.pad(values, ((1, 1), (0, 0)), "edge")
    return PPoly(np.array([np.diff(values, axis=0) / np.diff(breaks)[:, None], values[:-1]]), breaks)


def _piecewise_baseline(fitter: Any, strata: Sequence[Any]) -> PPoly:
    starts = np.array([0, *fitter.breakpoints], dtype=float)
    later = _parameters(fitter, strata, "log_lambda", range(2, len(starts) + 1))
    hazards = np.exp(np.pad(later, ((1, 0), (0, 0))))
    return PPoly(hazards[None], np.append(starts, starts[-1] + 1)).antiderivative()


def _spline_baseline(fitter: Any, strata: Sequence[Any]) -> PPoly:
    """Royston and Parmar's natural spline of the log of time."""
    # The outer fitter keeps the knots that it was given, and the inner one those that it used.
    knots, count = np.log(fitter._model.knots), fitter.n_baseline_knots
    weights = _parameters(fitter, strata, "phi", range(1, count + 1))

    def log_cumulative(points: Array) -> Array:
        basis = [fitter.basis(points, knot, knots[0], knots[-1]) for knot in knots[1:count]]
        return np.column_stack([points, *basis]) @ weights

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
