"""A `FunctionTransformer`, read by calling its function on a table that notes what is done to it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from robustsurv.bounds.formulas.expression import (
    Expression,
    applied,
    exp,
    in_single,
    log,
    maximum,
    minimum,
    single,
    sqrt,
)
from robustsurv.errors import NoBoundsError
from robustsurv.importers.pipelines.inputs import Inputs, Value
from robustsurv.outcomes import Array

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


def function_transformer(step: Any, values: list[Value], inputs: Inputs, singles: Array) -> list[Any]:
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
