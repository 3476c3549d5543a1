"""A fitted preprocessor with further columns, which leave its own as they were."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from robustsurv.data.derived.search import DerivedSearch
from robustsurv.data.population import Population
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.regression import Regression
from robustsurv.data.schema import Ranges, Schema
from robustsurv.errors import InputError
from robustsurv.outcomes import Array


def with_added(own: Preprocessor, added: Preprocessor, rows: pd.DataFrame) -> Preprocessor:
    """An added column is imputed on its own, and plays no part in imputing the others.

    Args:
        rows: With the columns of both, to show which follow from each other.
    """
    first, second = own.schema_, added.schema_
    # Numbers come before levels, so the two preprocessors' encoded columns interleave.
    is_level = [np.arange(len(each.offset_)) >= len(each.numeric_) for each in (own, added)]
    order = np.concatenate(is_level).argsort(kind="stable")
    joined = copy(own)
    for name in ("offset_", "divisor_", "deviation_"):
        setattr(joined, name, np.append(getattr(own, name), getattr(added, name))[order])
    joined.fill_, joined.commonest_ = np.append(own.fill_, added.fill_), own.commonest_ | added.commonest_
    joined.neighbours_ = np.pad(own.neighbours_, [(0, 0), (0, len(second.numbers))], constant_values=np.nan)
    joined.regression_ = own.regression_ and _unrelated(own.regression_, added, order)
    together, new = Schema.of(rows.dropna(axis=1, how="all")), set(second.columns)
    for pair in (pair for pair in together.number_of.items() if len(new.intersection(pair)) == 1):
        raise InputError(f'--add: "{pair[0]}" spells out "{pair[1]}", so one of them adds nothing.')
    derived = [each for each in together.derived if new & {each.column, each.source}]
    joined.schema_ = replace(
        first,
        **{name: getattr(first, name) + getattr(second, name) for name in ("columns", "whole")},
        **{
            name: getattr(first, name) | getattr(second, name)
            for name in ("levels", "two_valued", "number_of", "readings")
        },
        coupled=(together.coupled if new & together.coupled.keys() else {}) | first.coupled,
        derived_search=DerivedSearch([*first.derived, *derived]),
        extremes=np.hstack([first.extremes, second.extremes]),
        ranges=Ranges(*np.concatenate([first.ranges.stacked(), second.ranges.stacked()], axis=2)),
        population=first.population
        and second.population
        and _side_by_side(first.population, second.population),
    )
    return joined


def _unrelated(regression: Regression, added: Preprocessor, order: Array) -> Regression:
    """Without loadings, a column tells nothing of others, and a gap in it gets its mean."""
    usual = added.encode(pd.DataFrame(np.nan, [0], added.columns_))[0] * added.divisor_ + added.offset_
    ones = np.ones(len(usual))
    return Regression(
        ends=np.hstack([regression.ends, [usual, usual]])[:, order],
        mean=np.append(regression.mean, usual)[order],
        deviation=np.append(regression.deviation, ones)[order],
        noise=np.append(regression.noise, ones)[order],
        loadings=np.pad(regression.loadings, [(0, len(usual)), (0, 0)])[order],
    )


def _side_by_side(first: Population, second: Population) -> Population:
    """They come from two cohorts, so no column of one is correlated with a column of the other."""
    joined = Population(
        first.numbers + second.numbers,
        np.append(first.present, second.present),
        np.hstack([first.means, second.means]),
        first.level_counts | second.level_counts,
        np.zeros((0, 0), np.float32),
    )
    if not (first.correlation.size and second.correlation.size):
        return joined
    order = np.argsort([joined.columns[name] for name in (*first.columns, *second.columns)])
    return replace(
        joined, correlation=block_diag(first.correlation, second.correlation)[np.ix_(order, order)]
    )
