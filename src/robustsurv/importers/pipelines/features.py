"""The columns that a fitted transformer gives, as expressions of the raw ones."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing
from sksurv.preprocessing import OneHotEncoder

from robustsurv.errors import NoBoundsError
from robustsurv.expressions.expression import Expression
from robustsurv.importers.pipelines import encoders, numeric
from robustsurv.importers.pipelines.functions import function_transformer
from robustsurv.importers.pipelines.inputs import Inputs, Recorded, Value
from robustsurv.models.plugins.pipelines import is_from


def features(transformer: Any, values: list[Value], inputs: Inputs) -> list[Value]:
    """What `transformer` makes of the `values`. Only exact types count, as a subclass can compute anything.

    Raises:
        NoBoundsError: For any other transformer.
    """
    kind = type(transformer)
    if transformer is None or (kind is str and transformer == "passthrough"):
        return values
    if kind in _OF_NUMBERS:
        return list(_OF_NUMBERS[kind](transformer, [inputs.number(value) for value in values]))
    if kind in _OF_VALUES:
        return list(_OF_VALUES[kind](transformer, values, inputs))
    if is_from(transformer, "sklearn.model_selection") and hasattr(transformer, "best_estimator_"):
        return features(transformer.best_estimator_, values, inputs)
    if is_from(transformer, "sklearn.feature_selection") and hasattr(transformer, "get_support"):
        inputs.taken.update(value.column for value in values if isinstance(value, Recorded))
        return [values[index] for index in transformer.get_support(indices=True)]
    raise NoBoundsError(f"{kind.__name__} is not among the transformers that have bounds")


def _pipeline(pipeline: Any, values: list[Value], inputs: Inputs) -> list[Value]:
    for _, step in pipeline.steps:
        values = features(step, values, inputs)
    return values


def _columns(union: Any, values: list[Value], inputs: Inputs) -> list[Value]:
    places = pd.DataFrame([range(len(values))], columns=getattr(union, "feature_names_in_", None))
    branches = (
        (name, step, [values[index] for index in np.ravel(_safe_indexing(places, columns, axis=1))])
        for name, step, columns in union.transformers_
        if union.output_indices_[name].stop > union.output_indices_[name].start
    )
    return _side_by_side(branches, union.transformer_weights, inputs)


def _union(union: Any, values: list[Value], inputs: Inputs) -> list[Value]:
    branches = ((name, step, values) for name, step in union.transformer_list if step != "drop")
    return _side_by_side(branches, union.transformer_weights, inputs)


def _side_by_side(
    branches: Iterable[tuple[str, Any, list[Value]]], weights: dict[str, float] | None, inputs: Inputs
) -> list[Value]:
    """Every branch is read even if one fails, since a search must also know which columns are categories."""
    found: list[Value] = []
    failures = []
    for name, step, values in branches:
        try:
            own, weight = features(step, values, inputs), (weights or {}).get(name)
            found += own if weight is None else [inputs.number(value) * float(weight) for value in own]
        except NoBoundsError as failure:
            failures.append(failure)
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
    preprocessing.SplineTransformer: numeric.splines,
    PCA: numeric.principal_components,
}
_OF_VALUES: dict[type, Callable[[Any, list[Value], Inputs], Iterable[Value]]] = {
    Pipeline: _pipeline,
    ColumnTransformer: _columns,
    FeatureUnion: _union,
    FrozenEstimator: lambda frozen, values, inputs: features(frozen.estimator, values, inputs),
    impute.SimpleImputer: encoders.simple_imputer,
    impute.MissingIndicator: encoders.missing_indicator,
    preprocessing.OneHotEncoder: encoders.one_hot,
    preprocessing.OrdinalEncoder: encoders.coded,
    preprocessing.TargetEncoder: encoders.coded,
    preprocessing.FunctionTransformer: function_transformer,
    OneHotEncoder: encoders.survival_one_hot,
}
