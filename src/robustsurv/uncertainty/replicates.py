"""Learning each column's error from two readings of the same patients."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import rankdata

from robustsurv.data.columns import as_frame, is_numeric, labels, numbers, refuse_numbers_as_text
from robustsurv.data.derived.pairs import last_digit
from robustsurv.data.population import nearest_covariance, pairwise_correlation
from robustsurv.data.text import find_column
from robustsurv.data.values import FEW_LEVELS, PLAIN, Values
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, check_aligned
from robustsurv.uncertainty.errors import (
    CategoryError,
    ColumnError,
    NormalMixture,
    NumberError,
    Reference,
    Scale,
    Table,
)

FEWEST_PAIRS = 10
_PLACE = "from_replicates"
_MOST_LEVELS, _MOST_COMPONENTS = 50, 3
# More differences than this are thinned for the fit, less so in their tail.
_FITTED = 400
# No component of an error is narrower or wider than its standard deviation by more than these factors.
_NARROWEST, _WIDEST = 1e-3, 30


def learn_errors(
    first: Any, second: Any, reference: Reference
) -> tuple[dict[str, ColumnError], dict[tuple[str, str], float]]:
    """The error of each column of `second`, and the correlations of the numbers' errors."""
    if reference not in (None, "first", "second"):
        raise InputError(f'{_PLACE}: reference must be "first", "second" or None, not {reference!r}.')
    check_aligned(first=first, second=second)
    first, second = (as_frame(t.to_frame() if isinstance(t, pd.Series) else t) for t in (first, second))
    if len(first) != len(second):
        raise InputError(
            f"{_PLACE}: first has {len(first):,} rows and second has {len(second):,}. Give the same "
            "patients in the same order, with empty cells where one has no second reading."
        )
    errors: dict[str, ColumnError] = {}
    differences: dict[str, Array] = {}
    for typed in second:
        name = find_column(typed, first.columns, f"{_PLACE}: second has a column that first lacks")
        if name in errors:
            raise InputError(f'{_PLACE}: second has two columns that mean "{name}". Keep one.')
        pair = first[name].reset_index(drop=True), second[typed].reset_index(drop=True)
        errors[name] = error = _column_error(name, *pair, reference)
        if isinstance(error, NumberError) and (error.noise or error.second_noise):
            differences[name] = error.scale.of(numbers(pair[1])) - error.scale.of(numbers(pair[0]))
    return errors, _correlations(differences)


def _column_error(name: str, first: pd.Series, second: pd.Series, reference: Reference) -> ColumnError:
    both = first.notna() & second.notna()
    if (pairs := int(both.sum())) < FEWEST_PAIRS:
        raise InputError(
            f'{_PLACE}: {pairs} patients have both readings of "{name}", and {FEWEST_PAIRS} are needed. '
            'Leave the column out of the second readings, and state its error, as in "cv:5%".'
        )
    first, second = first[both], second[both]
    if (first.to_numpy(object) == second.to_numpy(object)).all():
        return NumberError(pairs=pairs, reference=reference)
    try:
        numeric = is_numeric(first), is_numeric(second)
        if not all(numeric):
            for column in (column for column, own in zip((first, second), numeric, strict=True) if not own):
                refuse_numbers_as_text(name, pd.unique(labels(column)))
            return _category_error(name, first, second, reference)
        values = numbers(first), numbers(second)
    except InputError as error:
        raise InputError(str(error).replace("X:", f"{_PLACE}:", 1)) from None
    distinct = len(np.union1d(*values))
    as_category = _category_error(name, first, second, reference) if distinct <= FEW_LEVELS else None
    if as_category and distinct == 2:
        return as_category
    scale = _steady_scale(*values)
    noise, drift = _noise(scale, *values, both_err=reference is None)
    return NumberError(
        scale=scale,
        noise=None if reference == "first" else noise,
        second_noise=None if reference == "second" else noise,
        pairs=pairs,
        reference=reference,
        drift=drift,
        as_category=as_category,
    )


def _category_error(name: str, first: pd.Series, second: pd.Series, reference: Reference) -> CategoryError:
    """Levels are compared as in a file, so that "Yes" and "yes " do not differ."""
    values = Values(pd.concat([first.astype(object), second.astype(object)], ignore_index=True), PLAIN)
    spelt = pd.Series(labels(pd.Series(values.typed))).groupby(values.levels()).transform("first")
    readings = spelt.to_numpy(object)[values.codes].reshape(2, -1)
    counts = pd.crosstab(*readings)
    if counts.empty:
        raise InputError(f'{_PLACE}: no patient has both readings of "{name}". Leave that column out.')
    if (levels := len(counts.index.union(counts.columns))) > _MOST_LEVELS:
        raise InputError(
            f'{_PLACE}: "{name}" has {levels:,} levels, and at most {_MOST_LEVELS} can be compared. If it '
            "is no measurement, leave it out. If it names the patient, the two tables are in different "
            "orders."
        )
    pairs: Table = {str(a): {str(b): float(n) for b, n in row.items() if n} for a, row in counts.iterrows()}
    return CategoryError(pairs=pairs, reference=reference)


def _steady_scale(first: Array, second: Array) -> Scale:
    """That on which a difference's size depends least on the pair's level, as in a Bland-Altman plot."""
    values = np.concatenate([first, second])
    if values.min() < 0:
        return Scale()
    knees = (
        [0.0] if values.min() > 0 else np.unique(np.quantile(values[values > 0], [0.1, 0.3, 0.6])).tolist()
    )

    def trend(scale: Scale) -> float:
        a, b = scale.of(first), scale.of(second)
        size, level = (
            rankdata(each) - (len(a) + 1) / 2 for each in (np.abs(b - a - np.median(b - a)).round(9), a + b)
        )
        return abs(size @ level) / math.sqrt(max((size @ size) * (level @ level), 1e-12))

    return min([Scale(), *map(Scale, knees)], key=trend)


def _noise(scale: Scale, first: Array, second: Array, both_err: bool) -> tuple[NormalMixture | None, float]:
    """One reading's noise, and the mean difference.

    The noise is the mixture of normal distributions, with as many as Akaike's criterion allows, that makes
    the differences likeliest. A second reading stands for all that is rounded to it.
    """
    start, step = scale.of(first), last_digit(np.concatenate([first, second]))
    differences = scale.of(second) - start
    drift, spread = float(differences.mean()), float(differences.std(ddof=1))
    if spread <= 1e-9 * abs(drift):
        return None, drift
    width = (scale.of(second + step / 2) - scale.of(second - step / 2)).clip(min=_NARROWEST * spread)
    order = np.argsort(np.abs(differences - drift), kind="stable")
    # The ranks that are kept lie closer towards the largest, and each stands for those around it.
    edges = np.unique(np.rint(len(order) * (1 - np.linspace(1, 0, _FITTED + 1) ** 2)).astype(int))
    edges = edges if len(order) > _FITTED else np.arange(len(order) + 1)
    kept, counts = order[(edges[:-1] + edges[1:]) // 2], np.diff(edges)
    size, half = np.abs(differences - drift)[kept, None] / spread, width[kept, None] / spread / 2

    def mixture(parameters: Array) -> tuple[Array, Array]:
        count = (len(parameters) + 1) // 2
        return softmax(np.append(0, parameters[count:])), np.exp(parameters[:count])

    def loss(parameters: Array) -> float:
        weights, deviations = mixture(parameters)
        if both_err:
            weights, deviations = (
                np.outer(weights, weights).ravel(),
                np.hypot.outer(deviations, deviations).ravel(),
            )
        chance = (ndtr((half - size) / deviations) - ndtr((-half - size) / deviations)) @ weights
        return float(-counts @ np.log(chance + 1e-300))

    fits = []
    for count in range(1, _MOST_COMPONENTS + 1):
        initial = np.append(np.linspace(-1, 0.5, count) if count > 1 else 0.0, -1.5 * np.arange(1, count))
        limits = [np.log([_NARROWEST, _WIDEST])] * count + [(-10, 10)] * (count - 1)
        found = minimize(loss, initial, method="L-BFGS-B", bounds=limits, options={"ftol": 1e-7})
        fits.append((found.fun + len(initial), found.x))
        if count > 1 and fits[-1][0] > fits[-2][0]:
            break
    weights, deviations = mixture(min(fits, key=lambda fit: fit[0])[1])
    return NormalMixture(tuple((spread * deviations).tolist()), tuple(weights.tolist())), drift


def _correlations(differences: dict[str, Array]) -> dict[tuple[str, str], float]:
    """Those of the differences' normal scores, shrunk where there are few pairs for so many columns."""
    if len(names := list(differences)) < 2:
        return {}
    table = np.array(list(differences.values())).T
    table[~np.isfinite(table)] = np.nan
    scores = ndtri((rankdata(table, axis=0, nan_policy="omit") - 0.5) / (~np.isnan(table)).sum(axis=0))
    correlation, pairs = pairwise_correlation(scores - np.nanmean(scores, axis=0))
    correlation *= np.where(np.eye(len(names)), 1, pairs / (pairs + len(names)))
    correlation = nearest_covariance(correlation, 0.01)
    return {
        (names[j], names[k]): float(correlation[j, k])
        for j, k in zip(*np.triu_indices(len(names), 1), strict=True)
    }
