"""Imputers and encoders, which take text as well as numbers."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from robustsurv.bounds.formulas.expression import Expression
from robustsurv.errors import NoBoundsError
from robustsurv.importers.pipelines.inputs import Inputs, Value
from robustsurv.outcomes import Array


def simple_imputer(step: Any, values: list[Value], inputs: Inputs, singles: Array) -> list[Value]:
    """`singles` says which of its outputs are float32."""
    fills = step.statistics_.astype(np.float32).astype(float) if singles.all() else step.statistics_
    imputed = [
        inputs.imputed(value, step.missing_values, fill)
        for value, fill in zip(values, fills, strict=True)
        if not pd.isna(fill)  # a column that had no value is dropped
    ]
    return [*imputed, *(missing_indicator(step.indicator_, values, inputs) if step.add_indicator else ())]


def missing_indicator(step: Any, values: list[Value], inputs: Inputs) -> list[Expression]:
    return [inputs.holds(values[index], step.missing_values) for index in step.features_]


def one_hot(step: Any, values: list[Value], inputs: Inputs) -> list[Expression]:
    widths = []
    for index, categories in enumerate(step.categories_):
        # The attribute exists only if some option can make a level infrequent.
        rare = getattr(step, "infrequent_categories_", [None] * len(values))[index]
        dropped = step.drop_idx_ is not None and step.drop_idx_[index] is not None
        widths.append(len(categories) - (0 if rare is None else len(rare) - 1) - dropped)
    return _tabulated(step, values, inputs, widths)


def coded(step: Any, values: list[Value], inputs: Inputs) -> list[Expression]:
    """An ordinal or a target encoder."""
    width = len(step.classes_) if getattr(step, "target_type_", "") == "multiclass" else 1
    return _tabulated(step, values, inputs, [width] * len(values))


def survival_one_hot(step: Any, values: list[Value], inputs: Inputs) -> list[Value]:
    """scikit-survival's leaves numbers in their places, and drops each category's first level."""
    found: list[Value] = []
    for name, value in zip(step.feature_names_in_, values, strict=True):
        if name not in step.categories_:
            found.append(value)
        elif len(categories := list(step.categories_[name])) > 1:
            found += inputs.looked_up(value, categories, np.eye(len(categories))[:, 1:], None)
        elif not step.allow_drop:
            found.append(value)
    return found


def _tabulated(step: Any, values: list[Value], inputs: Inputs, widths: list[int]) -> list[Expression]:
    """The encoder is asked what it makes of each level, so none of its options needs restating."""
    longest = max(map(len, step.categories_))
    table = asked(step, [np.resize(categories, longest) for categories in step.categories_])
    refuses = getattr(step, "handle_unknown", "") == "error"
    unknown = None if refuses else asked(step, list(map(_stranger, step.categories_)))[0]
    if table.shape[1] != sum(widths):
        raise NoBoundsError(f"{type(step).__name__} gives other columns than its levels suggest")
    found: list[Expression] = []
    for value, categories, width in zip(values, step.categories_, widths, strict=True):
        own = slice(len(found), len(found) + width)
        other = None if unknown is None else unknown[own]
        found += inputs.looked_up(value, categories.tolist(), table[: len(categories), own], other)
    return found


def _stranger(categories: Array) -> Array:
    """One value that is none of the `categories`."""
    known = [each for each in categories if not pd.isna(each)]
    if known and not any(isinstance(each, str) for each in known):
        return np.array([2 * abs(float(max(known))) + 2], dtype=object if categories.dtype == bool else float)
    return np.array(["?" + max(map(str, known), key=len, default="")], dtype=object)


def asked(step: Any, columns: list[Array]) -> Array:
    """What a transformer makes of these columns."""
    names = getattr(step, "feature_names_in_", range(len(columns)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a level is unknown
        result = step.transform(pd.DataFrame(dict(zip(names, columns, strict=True))))
    return np.asarray(result.toarray() if issparse(result) else result, dtype=float)
