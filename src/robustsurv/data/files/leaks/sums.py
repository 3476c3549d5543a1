"""Two or three columns that add up to the follow-up, such as age at last contact less age at entry.

Take from each column what the time explains. What is left of such columns is then the same but for its
scale, so only a column's closest partners need to be tried, and not every pair.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from math import comb

import numpy as np

from robustsurv.data.files.leaks.association import (
    AMONG_BOTH,
    FEWEST_ROWS,
    beyond_chance,
    correlation,
    follows_time,
)
from robustsurv.data.text import quoted
from robustsurv.outcomes import Array, Outcomes

# Each column of a sum must remove this share of the variance of the time that the others leave.
NEEDED_SHARE = 0.5

_PARTNERS = 3
# The search multiplies every column with every other, on as many rows as this many products allow.
_PRODUCTS = 5e10
_FEWEST_SEARCHED, _MOST_SEARCHED = 128, 5000
_BLOCK_CELLS = 1_000_000


def leaking_sums(numbers: Mapping[str, Array], outcomes: Outcomes) -> dict[str, str]:
    """The later column of each sum, until the columns that are left hold none."""
    found: dict[str, str] = {}
    while len(names := [name for name in numbers if name not in found]) > 1:
        before = len(found)
        for group in _candidates([numbers[name] for name in names], outcomes.time):
            columns = {names[position]: numbers[names[position]] for position in group}
            if found.keys().isdisjoint(columns):
                found |= _evidence(columns, outcomes, beyond_chance(comb(len(names), len(group))))
        if len(found) == before:
            break
    return found


def _evidence(columns: Mapping[str, Array], outcomes: Outcomes, chance: float) -> dict[str, str]:
    values = np.array(list(columns.values()))
    standard = _standardised(values)
    known = ~np.isnan(standard).any(axis=0)
    standard, time = standard[:, known], outcomes.time[known]

    def fit(chosen: Array) -> tuple[Array, float]:
        weights = np.linalg.lstsq((chosen - chosen.mean(axis=1, keepdims=True)).T, time - time.mean())[0]
        return weights, 1 - correlation(weights @ chosen, time) ** 2

    if len(time) < FEWEST_ROWS:
        return {}
    weights, unexplained = fit(standard)
    with_one_fewer = min(fit(np.array(rest))[1] for rest in combinations(standard, len(standard) - 1))
    strength = follows_time(weights @ standard, time, outcomes.event[known], chance)
    if not strength or unexplained > (1 - NEEDED_SHARE) * with_one_fewer:
        return {}
    added = [name for name, weight in zip(columns, weights, strict=True) if weight > 0] or list(columns)
    # A calendar year to which something is added, such as a year of birth, is where that starts from.
    later = [name for name in added if not 1800 < np.nanmedian(columns[name]) < 2200] or added
    kind = "sum with" if len(added) == len(columns) else "difference from"
    return {
        name: f"its {kind} {quoted([other for other in columns if other != name])} is the follow-up time "
        f"(correlation {strength:.2f} among rows with the event)"
        for name in later
    }


def _candidates(columns: list[Array], time: Array) -> Iterator[tuple[int, ...]]:
    """The pairs, then the triples, that explain the time in a sample of the rows. The best come first."""
    size = int(np.clip(_PRODUCTS / len(columns) ** 2, _FEWEST_SEARCHED, _MOST_SEARCHED))
    rows = np.random.default_rng(0).permutation(len(time))[:size]
    values, time = _standardised(np.array([column[rows] for column in columns])), time[rows]
    if len(rows) < FEWEST_ROWS or np.ptp(time) == 0:
        return
    time = (time - time.mean()) / time.std()
    rest = _without(values, time)
    own = np.arange(len(columns))[:, None]
    partners = _closest(rest, rest, own, min(_PARTNERS, len(columns) - 1))
    groups = [np.column_stack([own.repeat(partners.shape[1]), partners.ravel()])]
    if len(columns) > 2:
        pairs = np.column_stack([own, partners[:, 0]])
        left = _without(np.where(np.isnan(values[pairs]).any(axis=1), np.nan, rest), rest[partners[:, 0]])
        groups.append(np.column_stack([pairs, _closest(left, rest, pairs, 1)]))
    for group in groups:
        group = np.unique(np.sort(group, axis=1), axis=0)
        blocks = np.array_split(group, 1 + group.size * len(rows) // _BLOCK_CELLS)
        explained = np.concatenate([_explained(values[block], time) for block in blocks])
        order = np.argsort(-explained, kind="stable")
        yield from map(tuple, group[order[explained[order] > AMONG_BOTH**2]])


def _standardised(values: Array) -> Array:
    """Each row of `values` on one scale, without the stray values that would decide a least-squares fit."""
    rising, known = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1, keepdims=True)
    low, middle, high = (
        np.take_along_axis(rising, (share * (known - 1)).astype(int), axis=1) for share in (0.1, 0.5, 0.9)
    )
    standard = (values - middle) / np.where(high > low, high - low, np.nan)
    return np.where(np.abs(standard) < 5, standard, np.nan)


def _without(values: Array, other: Array) -> Array:
    """What a straight line in `other` leaves of each row of `values`: of length 1, and 0 where missing."""
    known = ~np.isnan(values)

    def centred(each: Array) -> Array:
        each = np.where(known, each, 0)
        return known * (each - each.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1))

    def unit(each: Array) -> Array:
        return each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-9)

    values, other = centred(values), unit(centred(other))
    return unit(values - other * (values * other).sum(axis=1, keepdims=True)).astype(np.float32)


def _closest(queries: Array, columns: Array, taken: Array, count: int) -> Array:
    """For each query, the `count` columns that correlate most with it, other than those `taken`."""
    closest = np.empty((len(queries), count), int)
    for block in np.array_split(np.arange(len(queries)), 1 + len(queries) // 256):
        strength, rows = queries[block] @ columns.T, np.arange(len(block))
        np.abs(strength, out=strength)
        strength[rows[:, None], taken[block]] = -1
        for rank in range(count):
            closest[block, rank] = strength.argmax(axis=1)
            strength[rows, closest[block, rank]] = -1
    return closest


def _explained(groups: Array, time: Array) -> Array:
    """The share of the time's variance that each group of columns explains, in its complete rows."""
    known = ~np.isnan(groups).any(axis=1, keepdims=True)
    count = known.sum(axis=2, keepdims=True)
    table = np.where(known, np.concatenate([groups, known * time], axis=1), 0)
    table = known * (table - table.sum(axis=2, keepdims=True) / count.clip(1))
    products = table @ table.transpose(0, 2, 1)
    among, with_time = products[:, :-1, :-1], products[:, :-1, -1:]
    weights = np.linalg.solve(among + 1e-9 * np.eye(groups.shape[1]), with_time)
    explained = (weights * with_time).sum(axis=(1, 2)) / products[:, -1, -1].clip(1e-9)
    return np.where(count[:, 0, 0] >= FEWEST_ROWS, explained, 0)
