"""The columns that a fitted transformer gives, as expressions of the raw ones."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing
from sksurv.preprocessing import OneHotEncoder

from robustsurv.bounds.formulas.expression import Expression, constant, in_single, single
from robustsurv.data.columns import as_frame
from robustsurv.errors import NoBoundsError
from robustsurv.importers.number_types import is_single
from robustsurv.importers.pipelines import encoders, numeric
from robustsurv.importers.pipelines.functions import function_transformer
from robustsurv.importers.pipelines.inputs import Inputs, Recorded, Value
from robustsurv.importers.plugins.pipelines import is_from, steps_of
from robustsurv.outcomes import Array


def features(transformer: Any, values: list[Value], inputs: Inputs, rows: Any) -> list[Value]:
    """What `transformer` makes of the `values`. Only exact types count, as a subclass can compute anything.

    Args:
        rows: A few rows as it gets them. They show whether it computes in float32, or on a sparse matrix.

    Raises:
        NoBoundsError: For any other transformer.
    """
    kind = type(transformer)
    if not hasattr(transformer, "transform"):  # None or "passthrough"
        return values
    if kind in _OF_STEPS:
        return _OF_STEPS[kind](transformer, values, inputs, rows)
    if kind in _OF_VALUES:
        return list(_OF_VALUES[kind](transformer, values, inputs))
    if kind in _OF_TYPED_VALUES:
        return _OF_TYPED_VALUES[kind](transformer, values, inputs, _singles(transformer, rows))
    if kind is preprocessing.SplineTransformer:
        # It computes in float64, and rounds once.
        curves = numeric.splines(transformer, [inputs.number(value) for value in values])
        return list(map(single, curves) if _singles(transformer, rows).all() else curves)
    if kind in _OF_NUMBERS:
        given, is_narrow = [inputs.number(value) for value in values], _singles(transformer, rows).all()
        given = list(map(single, given)) if is_narrow else given
        is_sparse = issparse(rows) and kind in _SPARSE_SCALERS
        found = (numeric.sparse_scaler if is_sparse else _OF_NUMBERS[kind])(transformer, given)
        return list(in_single(found, given) if is_narrow else found)
    if is_from(transformer, "sklearn.model_selection") and hasattr(transformer, "best_estimator_"):
        return features(transformer.best_estimator_, values, inputs, rows)
    if is_from(transformer, "sklearn.feature_selection") and hasattr(transformer, "get_support"):
        inputs.taken.update(value.column for value in values if isinstance(value, Recorded))
        return [values[index] for index in transformer.get_support(indices=True)]
    raise NoBoundsError(f"{kind.__name__} is not among the transformers that have bounds")


def in_turn(steps: Iterable[Any], values: list[Value], inputs: Inputs, rows: Any) -> list[Value]:
    """The `features` of one step after another."""
    for step in steps:
        values, rows = features(step, values, inputs, rows), _output(step, rows)
    return values


def _output(step: Any, rows: Any) -> Any:
    # A copy, since a scaler with ``copy=False`` overwrites its rows.
    return step.transform(rows.copy()) if hasattr(step, "transform") else rows


def _singles(step: Any, rows: Any) -> Array:
    """For each output, whether it is float32."""
    return np.array(list(map(is_single, as_frame(_output(step, rows)).dtypes)), dtype=bool)


def _columns(union: Any, values: list[Value], inputs: Inputs, rows: Any) -> list[Value]:
    places = pd.DataFrame([range(len(values))], columns=getattr(union, "feature_names_in_", None))
    branches = []
    for name, step, columns in union.transformers_:
        if union.output_indices_[name].stop > union.output_indices_[name].start:
            own = np.ravel(_safe_indexing(places, columns, axis=1))
            branches.append((name, step, [values[j] for j in own], _safe_indexing(rows, own, axis=1)))
    return _side_by_side(branches, union.transformer_weights, inputs)


def _union(union: Any, values: list[Value], inputs: Inputs, rows: Any) -> list[Value]:
    branches = ((name, step, values, rows) for name, step in union.transformer_list if step != "drop")
    return _side_by_side(branches, union.transformer_weights, inputs)


def _side_by_side(
    branches: Iterable[tuple[str, Any, list[Value], Any]], weights: dict[str, float] | None, inputs: Inputs
) -> list[Value]:
    """Every branch is read even if one fails, since a search must also know which columns are categories."""
    found: list[Value] = []
    failures = []
    for name, step, values, rows in branches:
        try:
            own = features(step, values, inputs, rows)
        except NoBoundsError as failure:
            failures.append(failure)
            continue
        if (weight := (weights or {}).get(name)) is None:
            found += own
            continue
        for value, is_narrow in zip(map(inputs.number, own), _singles(step, rows), strict=True):
            found.append(
                single(single(value) * single(constant(weight))) if is_narrow else value * float(weight)
            )
    if failures:
        raise failures[0]
    return found


_OF_NUMBERS: dict[type, Callable[[Any, list[Expression]], list[Expression]]] = {
    preprocessing.StandardScaler: numeric.standard_scaler,
    preprocessing.MinMaxScaler: numeric.min_max_scaler,
    preprocessing.MaxAbsScaler: numeric.max_abs_scaler,
    preprocessing.RobustScaler: numeric.robust_scaler,
    preprocessing.Binarizer: numeric.binarizer,
    preprocessing.KBinsDiscretizer: numeric.bins,
    preprocessing.PolynomialFeatures: numeric.polynomial,
    preprocessing.PowerTransformer: numeric.power,
    PCA: numeric.principal_components,
}
_SPARSE_SCALERS = (preprocessing.StandardScaler, preprocessing.MaxAbsScaler, preprocessing.RobustScaler)
_OF_STEPS: dict[type, Callable[[Any, list[Value], Inputs, Any], list[Value]]] = {
    Pipeline: lambda pipeline, *rest: in_turn(steps_of(pipeline), *rest),
    ColumnTransformer: _columns,
    FeatureUnion: _union,
    FrozenEstimator: lambda frozen, *rest: features(frozen.estimator, *rest),
}
_OF_TYPED_VALUES: dict[type, Callable[[Any, list[Value], Inputs, Array], list[Value]]] = {
    impute.SimpleImputer: encoders.simple_imputer,
    preprocessing.FunctionTransformer: function_transformer,
}
_OF_VALUES: dict[type, Callable[[Any, list[Value], Inputs], Iterable[Value]]] = {
    impute.MissingIndicator: encoders.missing_indicator,
    preprocessing.OneHotEncoder: encoders.one_hot,
    preprocessing.OrdinalEncoder: encoders.coded,
    preprocessing.TargetEncoder: encoders.coded,
    OneHotEncoder: encoders.survival_one_hot,
}
