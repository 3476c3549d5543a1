"""The steps of a pipeline, and the columns that each fitted transformer gives, as expressions.

A `FunctionTransformer` is read by calling its function on a table that notes what is done to it.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.sparse import issparse
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import _safe_indexing
from sksurv.preprocessing import OneHotEncoder

from robustsurv.bounds.formulas.expression import (
    Expression,
    applied,
    constant,
    exp,
    in_single,
    log,
    maximum,
    minimum,
    single,
    sqrt,
)
from robustsurv.data.columns import as_frame
from robustsurv.errors import NoBoundsError
from robustsurv.importers.number_types import is_single
from robustsurv.importers.pipelines import numeric
from robustsurv.importers.pipelines.inputs import (
    Inputs,
    Recorded,
    Value,
    coded,
    missing_indicator,
    one_hot,
    simple_imputer,
    survival_one_hot,
)
from robustsurv.outcomes import Array

LINEAR_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
_UFUNCS: dict[np.ufunc, Callable[..., Expression]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: abs,
    np.fabs: abs,
    np.square: lambda value: value**2,
    np.reciprocal: lambda value: 1 / value,
    np.sqrt: sqrt,
    np.exp: exp,
    np.log: log,
    np.minimum: minimum,
    np.maximum: maximum,
    **{ufunc: partial(applied, ufunc.__name__) for ufunc in (np.log1p, np.log2, np.log10, np.expm1)},
}


class PipelineParts(NamedTuple):
    """`unknown_wrappers` are pipelines and searches that are not scikit-learn's own, and may do more."""

    transformers: list[Any]
    final: Any
    unknown_wrappers: list[Any]


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps without their names. Any other estimator is its one step."""
    return [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]


def is_from(estimator: Any, package: str) -> bool:
    """Whether its own class, and not merely a parent, is defined in this package or module."""
    return f"{type(estimator).__module__}.".startswith(f"{package}.")


def unwrapped(estimator: Any) -> PipelineParts:
    """The transformers, and the estimator behind them. A search hands on `predict`, but not the curves."""
    steps: list[Any] = []
    if hasattr(estimator, "best_estimator_") and not hasattr(estimator, "predict_survival_function"):
        inner, is_known = estimator.best_estimator_, is_from(estimator, "sklearn.model_selection")
    elif isinstance(estimator, Pipeline):
        *steps, inner = steps_of(estimator)
        is_known = type(estimator) is Pipeline
    elif is_from(estimator, "sksurv.metrics"):  # a wrapper that changes only `score`
        inner, is_known = getattr(estimator, "estimator_", estimator.estimator), True
    else:
        return PipelineParts([], estimator, [])
    later, final, unknown_wrappers = unwrapped(inner)
    transformers = [step for step in steps if hasattr(step, "transform")]
    return PipelineParts(
        [*transformers, *later], final, unknown_wrappers if is_known else [estimator, *unknown_wrappers]
    )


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


@dataclass(frozen=True, eq=False)
class _Table(NDArrayOperatorsMixin):
    """It allows arithmetic on every cell alike. It has no values, so nothing can depend on them."""

    columns_: list[Expression]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> "_Table":
        if method != "__call__" or options or ufunc not in _UFUNCS:
            raise TypeError(f"it uses numpy.{ufunc.__name__}")
        if not all(isinstance(each, _Table | Real) for each in arguments):
            raise TypeError(f"it gives numpy.{ufunc.__name__} more than a plain number")
        sides = (
            each.columns_ if isinstance(each, _Table) else [float(each)] * len(self.columns_)
            for each in arguments
        )
        return _Table(list(map(_UFUNCS[ufunc], *sides)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "_Table":
        if function is not np.clip or options or len(arguments) != 3:
            raise TypeError(f"it uses numpy.{function.__name__}")
        table, low, high = arguments
        table = table if low is None else np.maximum(table, low)
        return table if high is None else np.minimum(table, high)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("it reads the values")

    def __bool__(self) -> NoReturn:
        raise TypeError("it branches on the values")


def _function_transformer(step: Any, values: list[Value], inputs: Inputs, singles: Array) -> list[Any]:
    """`singles` says which of its outputs are float32."""
    if step.func is None:
        return values
    name = getattr(step.func, "__name__", type(step.func).__name__)
    given = [inputs.number(value) for value in values]
    # Their numbers differ only for a function that has no bounds.
    narrow = {each: single(each) for each, is_narrow in zip(given, singles, strict=False) if is_narrow}
    table = _Table([narrow.get(each, each) for each in given])
    try:
        result = step.func(table, **(step.kw_args or {}))
    except Exception as error:  # the user's code, given something that it does not expect
        cause = str(error) if str(error).startswith("it ") else "it does more than arithmetic on each cell"
        raise NoBoundsError(f"the function {name} of a FunctionTransformer has no bounds: {cause}") from error
    if not isinstance(result, _Table):
        raise NoBoundsError(f"the function {name} of a FunctionTransformer does not give a table")
    return values if result is table else in_single(result.columns_, narrow.values())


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
    impute.SimpleImputer: simple_imputer,
    preprocessing.FunctionTransformer: _function_transformer,
}


_OF_VALUES: dict[type, Callable[[Any, list[Value], Inputs], Iterable[Value]]] = {
    impute.MissingIndicator: missing_indicator,
    preprocessing.OneHotEncoder: one_hot,
    preprocessing.OrdinalEncoder: coded,
    preprocessing.TargetEncoder: coded,
    OneHotEncoder: survival_one_hot,
}
