"""Columns that are computed from several others: sums, differences, products and ratios, and dummies.

A product of powers, such as a body mass index, is a sum on the log scale. So one linear test finds both.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from robustsurv.data.derived.relations import last_digit
from robustsurv.outcomes import Array

SUM, PRODUCT = "a sum or difference", "a product or ratio"
_SCREENED_ROWS, _FEWEST_ROWS = 256, 15
# Of three columns in one plane, some two have a correlation of at least a half. A sample may show less.
_CORRELATION, _MOST_PAIRS = 0.2, 400
# What may be left of a column: of its variance in the screen, and of its standard deviation in the end.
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
    known = set(pairs)
    # A flag gives no rounding to judge a relation by, and rare ones would fill the screen.
    varied = np.flatnonzero((np.diff(np.sort(table, axis=1), axis=1) > 0).sum(axis=1) > 1)
    if len(varied) < 3:
        return
    table = table[varied]
    for words, values in ((SUM, table), (PRODUCT, np.log(np.where(table > 0, table, np.nan)))):
        values = _without_outliers(values)
        for members in map(list, dict.fromkeys([*_screened_threes(values), *_larger_set(values)])):
            rows, columns = np.flatnonzero(~np.isnan(values[members]).any(axis=0)), varied[members].tolist()
            if len(rows) < _FEWEST_ROWS + 2 * len(members):
                continue
            if any(each <= set(columns) for each in known):
                continue
            raw = table[members][:, rows]
            rounding = np.array([last_digit(own) / 2 for own in raw])[:, None]
            if _holds(values[members][:, rows], rounding / (raw if words == PRODUCT else np.ones_like(raw))):
                known.add(frozenset(columns))
                yield columns, words


def find_dummies(names: Sequence[str], flags: Array) -> list[tuple[str, str]]:
    """Each of the 0/1 columns `flags` (rows, columns) that excludes an earlier one, with the first such."""
    ones, known = (flags == 1).astype(np.float32), (~np.isnan(flags)).astype(np.float32)
    among = ones.T @ known
    expected = among * among.T / (known.T @ known).clip(min=1)
    apart = np.triu((ones.T @ ones == 0) & (expected >= _EXPECTED_OVERLAP))
    return [(names[int(own.argmax())], name) for name, own in zip(names, apart.T, strict=True) if own.any()]


def _without_outliers(values: Array) -> Array:
    """One slipped decimal point would hide a relation from every correlation."""
    ordered, counts = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1, keepdims=True)
    low, high = (np.take_along_axis(ordered, (counts * share).astype(int), axis=1) for share in (0.1, 0.9))
    far = (values < 3 * low - 2 * high) | (values > 3 * high - 2 * low)
    return np.where(far & (low < high), np.nan, values)


def _screened_threes(values: Array) -> Iterator[tuple[int, ...]]:
    """For the most closely related pairs of columns, the third that they give best, if they nearly do."""
    sample = values[:, np.argsort(np.isnan(values).sum(axis=0), kind="stable")[:_SCREENED_ROWS]]
    known = 1.0 * ~np.isnan(sample)
    z = np.nan_to_num(sample - np.nansum(sample, axis=1, keepdims=True) / known.sum(axis=1, keepdims=True))
    z = np.nan_to_num(z / np.linalg.norm(z, axis=1, keepdims=True))
    single = z.astype(np.float32)
    related = np.triu(np.abs(single @ single.T), 1).ravel()
    closest = np.flatnonzero(related > _CORRELATION)
    if len(closest) > _MOST_PAIRS:
        closest = closest[np.argpartition(-related[closest], _MOST_PAIRS)[:_MOST_PAIRS]]
    first, second = np.divmod(np.sort(closest), len(z))
    # Each figure has the shape (pairs, thirds), and comes from the rows in which all three are known.
    both = known[first] * known[second]
    x, y, count = z[first] * both, z[second] * both, both @ known.T
    sum_x, sum_y, sum_z = x @ known.T, y @ known.T, both @ z.T
    xx, yy, xy = (
        (a * b) @ known.T - one * other / count
        for a, b, one, other in ((x, x, sum_x, sum_x), (y, y, sum_y, sum_y), (x, y, sum_x, sum_y))
    )
    xz, yz = x @ z.T - sum_x * sum_z / count, y @ z.T - sum_y * sum_z / count
    zz = both @ (z**2).T - sum_z**2 / count
    left = zz - xz**2 / xx - (yz - xy * xz / xx) ** 2 / (yy - xy**2 / xx)
    # Against what the closer of the two leaves alone, since two near copies explain any third one.
    alone = zz - np.maximum(xz**2 / xx, yz**2 / yy)
    left = np.where((alone > 1e-9 * zz) & (count > _FEWEST_ROWS) & np.isfinite(left), left / alone, 1)
    for at in np.flatnonzero(left.min(axis=1, initial=1) < _SCREENED):
        yield tuple(sorted(map(int, (first[at], second[at], left[at].argmin()))))


def _larger_set(values: Array) -> Iterator[tuple[int, ...]]:
    """Where complete rows far outnumber the columns, each column with the earlier ones that give it."""
    columns = np.flatnonzero(np.isnan(values).mean(axis=1) < 0.2)
    whole = values[columns][:, ~np.isnan(values[columns]).any(axis=0)][:, : 8 * _SCREENED_ROWS]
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
