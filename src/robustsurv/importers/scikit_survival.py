"""`from_sksurv`: a fitted model of scikit-survival, alone or at the end of a pipeline or a search."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sksurv import ensemble, linear_model, tree

from robustsurv.bounds.formulas.expression import Expression, total
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.base import ImportedModel
from robustsurv.importers.checking import Answer
from robustsurv.importers.pipelines.features import LINEAR_SCALERS
from robustsurv.importers.pipelines.model import PipelineModel
from robustsurv.importers.pipelines.original import OriginalPipeline
from robustsurv.importers.pipelines.trees import Nodes, joined
from robustsurv.importers.searched import fall_back
from robustsurv.models.base import State
from robustsurv.outcomes import Array

Copy = tuple[State, list[Expression]]
_CHECKED_CURVES, _CHECKED_TIMES = 50, 100
# A cumulative hazard that leaves no survival at any risk, and is still finite.
_NO_SURVIVAL = 1e200


def from_sksurv(estimator: Any, X: Any) -> ImportedModel:
    """A copy of a fitted Cox model, boosting model or forest, with the steps that prepare its columns.

    These parts of scikit-survival and scikit-learn have a certificate:

    - The linear models ``CoxPHSurvivalAnalysis``, ``CoxnetSurvivalAnalysis`` at its last alpha, and
      ``ComponentwiseGradientBoostingSurvivalAnalysis``.
    - The trees ``GradientBoostingSurvivalAnalysis``, ``SurvivalTree``, ``RandomSurvivalForest`` and
      ``ExtraSurvivalTrees``.
    - ``Pipeline``, ``ColumnTransformer``, ``FeatureUnion``, ``FrozenEstimator``, and grid, randomised and
      halving searches.
    - ``SimpleImputer``, ``MissingIndicator``, both libraries' ``OneHotEncoder``, ``OrdinalEncoder`` and
      ``TargetEncoder``.
    - The standard, min-max, max-abs and robust scalers, ``SplineTransformer``, ``KBinsDiscretizer``,
      ``Binarizer``, ``PolynomialFeatures``, ``PowerTransformer``, ``PCA`` and feature selectors.
    - A ``FunctionTransformer`` that does arithmetic on each cell, with NumPy's logs, ``exp``, ``expm1``,
      ``sqrt``, ``square``, ``abs``, ``minimum``, ``maximum`` and ``clip``.

    Any other step, and any subclass of these, raises an `UncertifiedWarning` that names it, and gives a model
    that is only searched. A model without survival curves is refused, and the error names the option that
    gives it some, such as ``fit_baseline_model``. The copy reads rows as follows:

    - Columns match by name if the original was fitted with names. One that an encoder reads is a category,
      even if it holds numbers. Every other column is a number, even a boolean.
    - Missing values go as in the original. Where that would refuse one, the copy fills in the training mean
      or the commonest level. A code that the original reads as missing, such as -99, has no error.
    - A new level is encoded as the original encodes it. If that has no value for it, the row is refused.
    - Before the first training time the copy's survival is 1, where scikit-survival repeats its first value.
      A spline with ``extrapolation="error"`` goes on beyond its knots.
    - A float32 column is rounded as in the original, whatever type later rows have. A band holds the
      original's answers both for float32 rows and for float64 ones.

    The import never changes `X`. A scaler with ``copy=False`` overwrites the rows that it is fitted on, so
    fit it on a copy. Rows that are already scaled raise a warning.

    Two kinds of pipeline get no certificate, and the way out is ``astype(float)`` and a new fit. One computes
    in float16, or on small integers that can overflow, so its answers depend on the type. The other has a
    float32 log, power transform or PCA before xgboost or quantile bins: training rows then lie on the
    thresholds, and the last bit decides their side.

    Args:
        estimator: The model, or a `Pipeline`, a fitted search or a scorer wrapper that ends in it.
        X: The training rows as `estimator` takes them. They name the columns, and give `eps` its unit.

    Returns:
        A fitted model with the methods of `SurvivalModel`. Tolerances are in the units of `X`.

    Example:
        >>> import numpy as np
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.preprocessing import StandardScaler
        >>> from sksurv.linear_model import CoxPHSurvivalAnalysis
        >>> from robustsurv import from_sksurv
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> X = cohort.X[["x0", "x1"]]
        >>> pipeline = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()).fit(X, cohort.y)
        >>> np.allclose(from_sksurv(pipeline, X).predict(X), pipeline.predict(X))
        True
    """
    original = OriginalPipeline("from_sksurv", estimator, X)
    original.answered(partial(_risks, original))
    if reason := _without_curves(original.final):
        raise InputError(f"from_sksurv: {reason}.")
    _warn_if_overwritten(original)
    try:
        return certified_copy(original)
    except NoBoundsError as reason:
        times = getattr(original.final, "unique_times_", None)
        return fall_back(
            "from_sksurv",
            str(reason),
            partial(_survival, original),
            original.rows,
            risk=partial(_risks, original),
            categories=list(original.inputs.levels),
            follow_up=None if times is None else float(times[-1]),
        )


def _warn_if_overwritten(original: OriginalPipeline) -> None:
    """Rows that a new scaler would leave alone, and the fitted one would not, have been through it."""
    scaler = next(iter(original.transformers), None)
    if not isinstance(scaler, LINEAR_SCALERS) or scaler.copy or original.sparse:
        return
    x = original.frame.to_numpy(dtype=float)
    anew, fitted = clone(scaler).fit_transform(x.copy()), scaler.transform(original.taken(x))
    if np.allclose(anew, x, atol=1e-4, equal_nan=True) and not np.allclose(
        fitted, x, atol=1e-4, equal_nan=True
    ):
        warnings.warn(
            f"from_sksurv: X is already scaled: fitting {scaler!r} seems to have overwritten it. The copy "
            "predicts as the original does, but takes eps and each column's range from X. Give the raw rows.",
            RuntimeWarning,
            stacklevel=3,
        )


def certified_copy(original: OriginalPipeline) -> PipelineModel:
    """Raises `NoBoundsError` if a step has no bounds, and `UnsupportedError` if the copy differs."""
    final, values = original.final, original.features()
    if type(final) not in _MODELS:
        raise NoBoundsError(f"{type(final).__name__} is not among the models that have bounds")
    if reason := _without_curves(final):
        raise NoBoundsError(reason)
    state, outputs = _MODELS[type(final)](final, [original.inputs.number(value) for value in values])
    if "leaf_risk" not in state:
        state |= _baseline(original)
    times = np.asarray(final.unique_times_, dtype=float)
    some = times[:: -(len(times) // _CHECKED_TIMES + 1)]
    curves = Answer.curves(partial(_survival, original), some, most_rows=_CHECKED_CURVES)
    return original.copy(
        outputs, state, [Answer("risks", partial(_risks, original)), curves], float(times[-1])
    )


def _without_curves(final: Any) -> str | None:
    """Why a model has no survival curves, if it has none."""
    name = type(final).__name__
    if not hasattr(final, "predict_survival_function"):
        return f"{name} has no survival curves"
    for option, needed in (("fit_baseline_model", True), ("low_memory", False), ("loss", "coxph")):
        if isinstance(final, tuple(_MODELS)) and getattr(final, option, needed) != needed:
            return f"this {name} has no survival curves. Fit it with {option}={needed!r}"
    return None


def _risks(original: OriginalPipeline, rows: Any) -> Array:
    return np.asarray(original.estimator.predict(original.taken(rows)), dtype=float)


def _survival(original: OriginalPipeline, rows: Any, times: Array) -> Array:
    """The original's curves, which are 1 before their first time and flat after their last."""
    if original.unknown_wrappers and hasattr(original.estimator, "predict_survival_function"):
        curves = original.estimator.predict_survival_function(original.taken(rows))
    else:
        curves = original.final.predict_survival_function(original.transformed(rows))
    if np.ndim(curves) != 1 or not all(map(callable, curves)):
        raise UnsupportedError(
            f"{original.importer}: predict_survival_function must give one function of time per row. "
            "from_function takes curves as an array."
        )
    first = np.array([getattr(curve, "x", [0])[0] for curve in curves])
    return np.where(times < first[:, None], 1, read_curves(curves, times, np.inf))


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


def _baseline(original: OriginalPipeline) -> State:
    row = original.transformed(original.frame.head(1))
    (hazard,) = original.final.predict_cumulative_hazard_function(row)
    with np.errstate(divide="ignore"):
        # Its curves are powers of the baseline's survival, which can round to 0 or 1 where risks are extreme.
        cumulative = np.minimum(0 - np.log(np.exp(-hazard.y)), _NO_SURVIVAL)
        log_baseline = np.log(cumulative) + np.log(hazard.a) - original.final.predict(row)[0]
    return {"baseline_times": np.array(hazard.x, dtype=float), "baseline_log_hazard": log_baseline}


def _cox(model: Any, features: Sequence[Expression]) -> Copy:
    return {}, [total(features, model.coef_)]


def _coxnet(model: Any, features: Sequence[Expression]) -> Copy:
    return {}, [total(features, model.coef_[:, -1], -model.offset_[-1])]


def _componentwise(model: Any, features: Sequence[Expression]) -> Copy:
    return {}, [total(features, model.coef_[1:], model.coef_[0])]


def _boosting(model: Any, features: Sequence[Expression]) -> Copy:
    trees = [each.tree_ for each in model.estimators_[:, 0]]
    # Dropout leaves each tree with a weight, which scikit-survival keeps nowhere else.
    weights = model.learning_rate * getattr(model, "_scale", np.ones(len(trees)))
    state, used = joined(list(map(_nodes, trees)), features)
    values = [w * each.value[each.children_left < 0, 0, 0] for w, each in zip(weights, trees, strict=False)]
    return state | {"leaf_value": np.concatenate(values)}, used


def _forest(model: Any, features: Sequence[Expression]) -> Copy:
    """Of each leaf's curve only the few steps are kept. The original holds it at every training time."""
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    state, used = joined(list(map(_nodes, trees)), features)
    parts, leaves = [], 0
    for each in trees:
        hazard, curves = (each.value[each.children_left < 0, :, which] for which in (0, 1))
        leaf, time = np.nonzero(np.diff(curves, prepend=1))
        parts.append((hazard[:, model.is_event_time_].sum(axis=1), leaf + leaves, time, curves[leaf, time]))
        leaves += len(curves)
    risk, leaf, time, after = map(np.concatenate, zip(*parts, strict=True))
    steps = {"step_leaf": leaf.astype(np.int32), "step_time": time.astype(np.int32), "step_survival": after}
    return state | steps | {"leaf_risk": risk, "times": np.array(model.unique_times_, dtype=float)}, used


def _nodes(each: Any) -> Nodes:
    return Nodes(
        each.children_left, each.children_right, each.feature, each.threshold, each.missing_go_to_left
    )


_MODELS = {
    linear_model.CoxPHSurvivalAnalysis: _cox,
    linear_model.CoxnetSurvivalAnalysis: _coxnet,
    ensemble.ComponentwiseGradientBoostingSurvivalAnalysis: _componentwise,
    ensemble.GradientBoostingSurvivalAnalysis: _boosting,
    ensemble.RandomSurvivalForest: _forest,
    ensemble.ExtraSurvivalTrees: _forest,
    tree.SurvivalTree: _forest,
    tree.ExtraSurvivalTree: _forest,
}
