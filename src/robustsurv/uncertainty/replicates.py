"""Learning each column's error from two readings of the same patients."""

import math
from dataclasses import replace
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
    ErrorScale,
    NormalMixture,
    NumberError,
    Reference,
    Table,
)

FEWEST_PAIRS = 10
_PLACE = "from_replicates"
_MOST_LEVELS = 50
# Differences are amounts, unless their trend with the level is of so many standard errors.
_CLEAR = 2
# More differences than this are thinned for the fit, less so in their tails.
_FITTED = 400
# No component of an error is narrower or wider than its standard deviation by more than these factors.
_NARROWEST, _WIDEST = 1e-3, 30
# Of the differences' variance, those that a reading may have unless the other is the reference.
_SHARES = np.linspace(0.05, 0.95, 91)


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
        example = "cv:5%" if is_numeric(first) and first.nunique() > 2 else "wrong:5%"
        raise InputError(
            f'{_PLACE}: {pairs} patients have both readings of "{name}", and {FEWEST_PAIRS} are needed. '
            f'Leave the column out of the second readings, and state its error, as in "{example}".'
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
    scale, step = _steady_scale(*values), last_digit(np.concatenate(values))
    share = _share_of_first(*map(scale.of, values)) if reference is None else float(reference == "second")
    own, other = _noises(scale, *values, step, share)
    drift = float(np.mean(scale.of(values[1]) - scale.of(values[0])))
    # A typical reading has no error. Otherwise the mean of a few slips is charged to every patient.
    (own, up), (other, down) = _centred(own), _centred(other)
    return NumberError(
        scale=scale,
        noise=own,
        second_noise=other,
        pairs=pairs,
        reference=reference,
        drift=drift + down - up,
        step=step,
        lowest_sign=int(np.sign(np.min(values))),
        as_category=as_category,
    )


def _centred(noise: NormalMixture | None) -> tuple[NormalMixture | None, float]:
    """With the median 0, and what its median was."""
    if not (noise and any(noise.means)):
        return noise, 0.0
    median = float(noise.at_scores(np.zeros(1))[0])
    return replace(noise, means=tuple(mean - median for mean in noise.means)), median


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


def _steady_scale(first: Array, second: Array) -> ErrorScale:
    """That on which a difference's size depends least on the pair's level, as in a Bland-Altman plot."""
    values = np.concatenate([first, second])
    if values.min() < 0:
        return ErrorScale()
    knees = (
        [0.0] if values.min() > 0 else np.unique(np.quantile(values[values > 0], [0.1, 0.3, 0.6])).tolist()
    )

    if values.min() == 0:  # where differences are small just because no reading can be lower
        clear = (first + second) / 2 > np.std(second - first)
        first, second = (first[clear], second[clear]) if clear.sum() >= 2 * FEWEST_PAIRS else (first, second)

    def trend(scale: ErrorScale) -> float:
        a, b = scale.of(first), scale.of(second)
        size, level = (
            rankdata(each) - (len(a) + 1) / 2 for each in (np.abs(b - a - np.median(b - a)).round(9), a + b)
        )
        return abs(size @ level) / math.sqrt(max((size @ size) * (level @ level), 1e-12))

    is_steady = trend(ErrorScale()) * math.sqrt(len(first)) < _CLEAR
    return ErrorScale() if is_steady else min([ErrorScale(), *map(ErrorScale, knees)], key=trend)


def _share_of_first(first: Array, second: Array) -> float:
    """Of the variance of the differences. A later reading often has the more, since patients change.

    Grubbs' estimate goes by which of the two readings is more spread out, and is rough. So this is its
    posterior mean, where a half is as likely beforehand as all other shares together.
    """
    apart = second - first  # A slip is left out, since it alone would decide.
    low, high = np.quantile(apart, [0.1, 0.9])
    usual = (low - 3 * (high - low) <= apart) & (apart <= high + 3 * (high - low)) | (low == high)
    first, second = first[usual], second[usual]
    total, difference = (each - each.mean() for each in (first + second, second - first))
    terms = 0.5 - total * difference / max(2 * difference.var(), 1e-300)
    error = max(terms.std(ddof=1) / math.sqrt(len(terms)), _SHARES[1] - _SHARES[0])
    distance = (np.append(_SHARES, 0.5) - terms.mean()) / error
    weights = softmax(-(distance**2) / 2 + np.append(np.zeros_like(_SHARES), math.log(len(_SHARES))))
    return float(weights @ np.append(_SHARES, 0.5))


def _noises(
    scale: ErrorScale, first: Array, second: Array, step: float, share: float
) -> list[NormalMixture | None]:
    """Those of the two readings, where the first has this `share` of the variance.

    They are the same mixture of normal distributions in two sizes, and any skew is the larger's. It makes the
    differences likeliest, with as many parameters as Akaike's criterion allows. A second reading stands for
    all that is rounded to it, by the `step` of its last digit.
    """
    differences = scale.of(second) - scale.of(first)
    if (spread := float(differences.std(ddof=1))) <= 1e-9 * abs(differences.mean()):
        return [None, None]
    width = (scale.of(second + step / 2) - scale.of(second - step / 2)).clip(min=_NARROWEST * spread)
    # The ranks that are kept lie closer towards both ends, and each stands for those around it.
    edges = np.unique(np.rint(len(first) * np.sin(np.linspace(0, np.pi / 2, _FITTED + 1)) ** 2).astype(int))
    kept, counts = np.argsort(differences, kind="stable")[(edges[:-1] + edges[1:]) // 2], np.diff(edges)
    centred, half = (differences - differences.mean())[kept, None] / spread, width[kept, None] / spread / 2
    larger = max(share, 1 - share)

    def mixture(parameters: Array, count: int) -> tuple[Array, Array, Array]:
        deviations, odds, means = np.split(parameters, [count, 2 * count - 1])
        weights, means = softmax(np.append(0, odds)), np.append(np.zeros(count - len(means)), means)
        return np.exp(deviations), weights, means - weights @ means

    def loss(parameters: Array, count: int) -> float:
        deviations, weights, means = mixture(parameters, count)
        both = np.sqrt(np.add.outer(larger * deviations**2, (1 - larger) * deviations**2)).ravel()
        size = np.abs(centred - means.repeat(count))
        chance = (ndtr((half - size) / both) - ndtr((-half - size) / both)) @ np.outer(
            weights, weights
        ).ravel()
        return float(-counts @ np.log(chance + 1e-300))

    def fit(count: int, skewed: bool) -> tuple[float, tuple[Array, Array, Array]]:
        means = count - 1 if skewed else 0
        initial = [*np.linspace(-0.6, 0.8, count), *(-1.5 * np.arange(1, count)), *np.zeros(means)]
        limits = [np.log([_NARROWEST, _WIDEST])] * count + [(-10, 10)] * (count - 1 + means)
        found = minimize(loss, initial, (count,), "L-BFGS-B", bounds=limits, options={"ftol": 1e-7})
        # Errors that are alike give no skew, so that needs twice the evidence.
        return found.fun + len(initial) + means, mixture(found.x, count)

    fits = [fit(1, False), fit(2, False), fit(2, True)]
    if best := int(np.argmin([criterion for criterion, _ in fits])):
        fits.append(fit(3, skewed=best == 2))
    deviations, weights, means = min(fits, key=lambda each: each[0])[1]

    def noise(own: float, skew: float) -> NormalMixture | None:
        parts = spread * math.sqrt(own) * deviations, weights, spread * skew * means + 0.0
        return NormalMixture(*(tuple(each.tolist()) for each in parts)) if own else None

    return [noise(share, -1.0 * (share > 0.5)), noise(1 - share, 1.0 * (share <= 0.5))]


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
