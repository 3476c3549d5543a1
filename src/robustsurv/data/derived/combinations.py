"""Columns that are computed from several others: sums, differences, products and ratios.

A product of powers, such as a body mass index, is a sum on the log scale. So one linear test finds both.
"""

import warnings
from collections.abc import Collection, Iterator
from itertools import permutations

import numpy as np

from robustsurv.data.derived.pairs import last_digit
from robustsurv.outcomes import Array

SUM, PRODUCT = "a sum or difference", "a product or ratio"
_SCREENED_ROWS, _FEWEST_ROWS = 256, 15
# Of three columns in one plane, some two have a correlation of at least a half. A sample may show less.
_CORRELATION, _MOST_PAIRS = 0.2, 400
# What may be left of a column: of its variance in the screen, and of its standard deviation in the end.
_SCREENED, _UNEXPLAINED = 0.3, 0.12
# The share of rows that may be mistyped.
_MISTAKES = 0.04
# A flag with fewer rows in one level fits a relation by chance.
_FEWEST_MARKED = 5


@np.errstate(all="ignore")
def find_combinations(table: Array, pairs: Collection[frozenset[int]]) -> Iterator[tuple[list[int], str]]:
    """Each set of three or more columns that follow from each other, with the relation in words.

    Args:
        table: The numbers and the codes of two-level categories, shape (columns, rows), with the rows
            shuffled and NaN for gaps.
        pairs: Columns of which one follows from the other alone. No set holds both.
    """
    distinct = 1 + (np.diff(np.sort(table, axis=1), axis=1) > 0).sum(axis=1)
    ends = (table == end.reduce(table, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
    used = np.flatnonzero(
        (distinct > 2) | (np.min([each.sum(axis=1) for each in ends], axis=0) >= _FEWEST_MARKED)
    )
    used = used[distinct[used] > 1]
    if len(used) < 2:
        return
    table, is_flag, known = table[used], distinct[used] == 2, set(pairs)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # about rows that are all gaps
        products = list(_interactions(table, is_flag))
    yield from ((used[members].tolist(), PRODUCT) for members in products)
    positive = np.where((table > 0) & ~is_flag[:, None], table, np.nan)
    for words, values in ((SUM, _without_outliers(table)), (PRODUCT, _without_outliers(np.log(positive)))):
        for members in map(list, dict.fromkeys([*_screened_threes(values), *_larger_set(values)])):
            rows, columns = np.flatnonzero(~np.isnan(values[members]).any(axis=0)), used[members].tolist()
            if len(rows) < _FEWEST_ROWS + 2 * len(members) or is_flag[members].all():
                continue
            if any(each <= set(columns) for each in known):
                continue
            raw = table[members][:, rows]
            rounding = np.array([last_digit(own) / 2 for own in raw])[:, None] * ~is_flag[members, None]
            holds = _holds(
                values[members][:, rows], rounding / (raw if words == PRODUCT else np.ones_like(raw))
            )
            if holds or (words == SUM and len(members) == 3 and _is_shifted_ratio(raw, rounding)):
                known.add(frozenset(columns))
                # The last is named as the result, and that is no flag.
                yield (
                    [columns[j] for j in np.argsort(~is_flag[members], kind="stable")],
                    words if holds else PRODUCT,
                )


def _interactions(table: Array, is_flag: Array) -> Iterator[list[int]]:
    """Each number that is another in some rows and 0 in the rest, after any flag for those and the other."""
    sample = table[:, : 2 * _SCREENED_ROWS]
    zeros, others = (sample == 0).sum(axis=1), (np.abs(sample) > 0).sum(axis=1)
    for product in np.flatnonzero(~is_flag & (zeros >= _FEWEST_MARKED) & (others >= _FEWEST_ROWS)).tolist():
        marked, unmarked = np.abs(sample[product]) > 0, sample[product] == 0
        own, values = sample[product, marked], sample[:, marked]
        # The other may have been centred.
        close = np.nanstd(values - own, axis=1) < 1e-3 * own.std()
        close &= (~np.isnan(values)).sum(axis=1) >= _FEWEST_ROWS
        for source in np.flatnonzero(close & (np.nanstd(sample[:, unmarked], axis=1) > 0)).tolist():
            splits = (
                is_flag & (np.nanstd(values, axis=1) == 0) & (np.nanstd(sample[:, unmarked], axis=1) == 0)
            )
            yield [*np.flatnonzero(splits)[:1].tolist(), source, product]


def _is_shifted_ratio(raw: Array, rounding: Array) -> bool:
    """Whether one of three columns is the others' ratio, scaled and shifted, as a change in percent is."""
    for result, above, below in permutations(range(3)):
        ratio = raw[above] / raw[below]
        if np.isfinite(ratio).all() and abs(np.corrcoef(raw[result], ratio)[0, 1]) > 1 - _UNEXPLAINED**2:
            blur = (rounding[above] + rounding[below] * np.abs(ratio)) / np.abs(raw[below])
            if _holds(np.array([raw[result], ratio]), np.array([rounding[result] + 0 * blur, blur])):
                return True
    return False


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
    related = np.abs(single @ single.T).ravel()
    closest = np.flatnonzero(related > _CORRELATION)
    closest = closest[closest // len(z) < closest % len(z)]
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
    if (patterns := len(np.unique(values, axis=1).T)) <= len(values):
        return False
    # Short scales have few patterns, and any sum comes within their rounding. So it must be exact.
    rounding = rounding * (patterns >= _FEWEST_ROWS)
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
        np.linalg.eigvalsh(np.atleast_2d(np.cov(np.delete(standard[:, kept], j, axis=0))))[0]
        for j in range(len(values))
    )
    return bool(
        (error <= allowed)[kept].all()
        and size <= _UNEXPLAINED * np.abs(weights).max()
        and min(without) > (3 * size) ** 2 + 1e-9
    )
