"""Columns that are computed from several others: sums, differences, products and ratios, and dummies.

A product of powers, such as a body mass index, is a sum on the log scale. So one linear test finds both.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from robustsurv.data.derived.relations import last_digit
from robustsurv.outcomes import Array

SUM, PRODUCT = "a sum or difference", "a product or ratio"
_SCREENED_ROWS, _FEWEST_ROWS = 96, 15
# Of three columns in one plane, some two have a correlation of at least a half. A sample may show less.
_CORRELATION = 0.35
# A wide table's screen keeps this many pairs, or two for each column, and tries so many cells at once.
_MOST_PAIRS, _CELLS = 300, 500_000
# What may be left of a column, as a share of its standard deviation: in the screen, and after rounding.
_SCREENED, _UNEXPLAINED = 0.3, 0.12
# The share of rows that may be mistyped.
_MISTAKES = 0.04
# So many rows would have both of two unrelated flags.
_EXPECTED_OVERLAP = 12


@np.errstate(all="ignore")
def find_combinations(table: Array, pairs: Collection[frozenset[int]]) -> Iterator[tuple[list[int], str]]:
    """Each set of three or more columns that follow from each other, with the relation in words.

    Args:
        table: The numbers, shape (columns, rows), with the rows shuffled and NaN for gaps.
        pairs: Columns of which one follows from the other alone. No set holds both.
    """
    if len(table) < 3:
        return
    known = set(pairs)
    logs = np.log(np.where(table > 0, table, np.nan))
    for words, values in ((SUM, table), (PRODUCT, logs)):
        for members in sorted({*_screened_threes(values), *_larger_set(values)}, key=lambda m: (len(m), m)):
            if any(each <= set(members) for each in known):
                continue
            rows = ~np.isnan(values[list(members)]).any(axis=0)
            raw = table[list(members)][:, rows]
            if rows.sum() < _FEWEST_ROWS + 2 * len(members):
                continue
            rounding = np.array([last_digit(own) / 2 for own in raw])[:, None]
            rounding = rounding / raw if words == PRODUCT else np.broadcast_to(rounding, raw.shape)
            if _holds(values[list(members)][:, rows], rounding):
                known.add(frozenset(members))
                yield list(members), words


def find_dummies(names: Sequence[str], flags: Array) -> list[tuple[str, str]]:
    """Each of the 0/1 columns `flags` (rows, columns) that excludes an earlier one, with the first such."""
    ones, known = (flags == 1).astype(np.float32), (~np.isnan(flags)).astype(np.float32)
    among = ones.T @ known
    expected = among * among.T / (known.T @ known).clip(min=1)
    apart = np.triu((ones.T @ ones == 0) & (expected >= _EXPECTED_OVERLAP))
    return [(names[apart[:, j].argmax()], names[j]) for j in np.flatnonzero(apart.any(axis=0))]


def _screened_threes(values: Array) -> Iterator[tuple[int, ...]]:
    """For each pair of related columns, any third that the two nearly give in the fullest few rows."""
    sample = values[:, np.argsort(np.isnan(values).sum(axis=0), kind="stable")[:_SCREENED_ROWS]]
    known = ~np.isnan(sample)
    sample = np.where(known, sample - np.nansum(sample, axis=1, keepdims=True) / known.sum(1)[:, None], 0)
    unit = np.nan_to_num(sample / np.linalg.norm(sample, axis=1, keepdims=True)).astype(np.float32)
    related = unit @ unit.T
    first, second = np.nonzero(np.triu((np.abs(related) > _CORRELATION) & (np.abs(related) < 0.99999), 1))
    closest = np.argsort(-np.abs(related[first, second]), kind="stable")[: max(_MOST_PAIRS, 2 * len(unit))]
    for part in np.array_split(closest, 1 + len(closest) * len(unit) // _CELLS):
        one, other, between = related[first[part]], related[second[part]], related[first[part], second[part]]
        # What is left of each third column, and then of the pair's own difference, which may be slight.
        partial = (other - between[:, None] * one) ** 2 / (1 - between**2)[:, None]
        left = np.nan_to_num((1 - one**2 - partial) / (1 - np.maximum(one**2, other**2)), nan=1, posinf=1)
        left[np.maximum(one**2, other**2) > 0.99998] = 1
        for at, third in zip(*np.nonzero(left < _SCREENED**2), strict=True):
            yield tuple(sorted(map(int, (first[part[at]], second[part[at]], third))))


def _larger_set(values: Array) -> Iterator[tuple[int, ...]]:
    """Where complete rows far outnumber the columns, each column with the earlier ones that give it."""
    columns = np.flatnonzero(np.isnan(values).mean(axis=1) < 0.2)
    whole = values[columns][:, ~np.isnan(values[columns]).any(axis=0)][:, : 20 * _SCREENED_ROWS]
    if whole.shape[1] < 3 * len(columns) + _FEWEST_ROWS:
        return
    columns, whole = columns[whole.std(axis=1) > 0], whole[whole.std(axis=1) > 0]
    if len(columns) < 4:
        return
    # The ridge keeps a column that follows exactly from making the later ones' coefficients arbitrary.
    root = np.linalg.cholesky(np.corrcoef(whole) + 1e-8 * np.eye(len(columns)))
    for weights in np.linalg.inv(root)[root.diagonal() < _UNEXPLAINED]:
        # A weight is in residual standard deviations, so chance gives about 1 / sqrt(rows).
        if len(members := columns[np.abs(weights) > 1]) > 3:
            yield tuple(members.tolist())


def _holds(values: Array, rounding: Array) -> bool:
    """Whether some weighted sum of the columns is constant but for their `rounding`, and needs them all."""
    if min(len(np.unique(own)) for own in values) < 2 or len(np.unique(values, axis=1).T) < _FEWEST_ROWS:
        return False
    kept = np.ones(values.shape[1], dtype=bool)
    for _ in range(3):
        spread = values[:, kept].std(axis=1, keepdims=True)
        if not spread.all():
            return False
        standard = (values - values[:, kept].mean(axis=1, keepdims=True)) / spread
        weights = np.linalg.eigh(np.cov(standard[:, kept]))[1][:, 0]
        error = np.abs(weights @ standard)
        kept = error <= np.quantile(error, 1 - _MISTAKES)
    allowed = 1.2 * np.abs(weights) @ (rounding / spread) + 1e-3 * np.abs(weights).max()
    size = np.sqrt(np.mean(error[kept] ** 2))
    # Without any one of the columns, the others must come nowhere near a constant sum.
    without = (
        np.linalg.eigvalsh(np.cov(np.delete(standard[:, kept], j, axis=0)))[0] for j in range(len(values))
    )
    return bool(
        (error <= allowed)[kept].all()
        and size <= _UNEXPLAINED * np.abs(weights).max()
        and min(without) > (3 * size) ** 2 + 1e-9
    )
