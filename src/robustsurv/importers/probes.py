"""Where a copy is most likely to be wrong: past each column's ends, and on both sides of each cut.

A cut is a threshold, a knot, a bin's edge or a kink. It is found in the raw column by bisection.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustsurv.data.columns import numbers
from robustsurv.expressions.formula import Formula, Step
from robustsurv.expressions.subdivision import last_before
from robustsurv.importers.number_types import next_in_type, typed
from robustsurv.outcomes import Array
from robustsurv.predictors.trees import Trees

# How far past an end, as shares of the column's range.
_BEYOND = np.array([1e-3, 0.1, 1, 4])
_GRID = np.linspace(0, 1, 33)
# In an interaction, one row may hide a cut.
_ROWS_PER_CUT = 3
# The neighbours of 0 are taken this far from it, so that scaling them does not underflow.
_LEAST = 1e-30
# A cut may lie far outside the training values, as a code for a missing value does.
_FURTHEST = 1e9
_MOST_CELLS = 2**22
_TWO_SIDED = ("less", "at_most", "equal", "minimum", "maximum")


class Probe(NamedTuple):
    """Some `rows` of a table, each with one of the `values` in an encoded `column`.

    Attributes:
        upwards: Whether a value must be rounded up or down, to stay on its side in a narrower type.
    """

    column: int
    rows: Array
    values: Array
    upwards: Array


def ends_of(frame: pd.DataFrame, names: Sequence[str]) -> list[Array]:
    """For each column, rising values from far below its training values to far above them."""
    grids = []
    for name in names:
        low, *_, high = inside = np.nanquantile(numbers(frame[name]), _GRID)
        beyond = _BEYOND * (high - low or 1 + abs(low))
        grids.append(np.concatenate([low - beyond[::-1], inside, high + beyond]))
    return grids


def past_ends(grids: Sequence[Array], rows: int) -> Iterator[Probe]:
    """Each column's two ends, and what lies past them."""
    random, count = np.random.default_rng(0), len(_BEYOND) + 1
    for column, grid in enumerate(grids):
        values = np.append(grid[:count], grid[-count:])
        yield Probe(column, random.integers(rows, size=2 * count), values, np.arange(2 * count) >= count)


def on_cuts(
    formula: Formula, trees: Trees | None, x: Array, grids: Sequence[Array], most_splits: int
) -> Iterator[Probe]:
    """The last float before each cut, and the first after it.

    Args:
        trees: They split on the formula's outputs. Of more than `most_splits` thresholds, so many are drawn.
        x: Encoded rows, whose first columns are the numbers that have `grids`.
    """
    random = np.random.default_rng(0)
    cuts = [
        (part, np.tile(at, _ROWS_PER_CUT), random.integers(len(x), size=_ROWS_PER_CUT * len(at)))
        for part, at in _formula_cuts(formula)
    ]
    for part, at, rows in [*cuts, *(_splits(formula, trees, x, most_splits) if trees else ())]:
        if movable := [j for j in part.columns if j < len(grids)]:
            moved = random.choice(movable, len(at))
            for j in np.unique(moved).tolist():
                yield _crossings(part, at[moved == j], x, rows[moved == j], j, grids[j])


def probed_rows(frame: pd.DataFrame, names: Sequence[str], probes: Iterable[Probe]) -> pd.DataFrame:
    """A row for each value of the `probes`, in the types of `frame`. The index is the column that moved."""
    column, row, value, upwards = map(
        np.concatenate, zip(*((np.full(len(p.rows), p.column), *p[1:]) for p in probes), strict=True)
    )
    chosen = np.sort(np.random.default_rng(0).permutation(len(row))[: _MOST_CELLS // frame.shape[1]])
    column, value, upwards = column[chosen], value[chosen], upwards[chosen]
    columns = dict(frame.iloc[row[chosen]].reset_index(drop=True).items())
    for j, name in enumerate(names):
        own, values, dtype = column == j, numbers(columns[name]), frame[name].dtype
        values[own] = next_in_type(value[own], dtype, upwards[own]) if dtype.kind in "iuf" else value[own]
        columns[name] = typed(values, dtype)
    return pd.DataFrame(columns).set_axis(column)


def _formula_cuts(formula: Formula) -> Iterator[tuple[Formula, Array]]:
    """A value, and the last ones that it takes before a cut."""
    found: dict[tuple[int, ...], set[float]] = {}
    for step in formula.steps:
        if step.operation in ("piecewise", "periodic"):
            found.setdefault(step.arguments, set()).update(np.nextafter(step.constants[0], -np.inf))
        elif step.operation in (*_TWO_SIDED, "abs"):
            found.setdefault(step.arguments, set()).update([np.nextafter(0, -1), 0])
    for arguments, at in found.items():
        difference = Step("sum", arguments, (0.0, *(1.0, -1.0)[: len(arguments)]))
        yield Formula((*formula.steps, difference), (len(formula.steps),)).of_steps(), np.array(sorted(at))


def _splits(formula: Formula, trees: Trees, x: Array, most: int) -> Iterator[tuple[Formula, Array, Array]]:
    """A feature, its thresholds, and for each a row that comes to a node with it, if there is one."""
    row = np.full(len(trees.children), -1)
    row[np.flatnonzero(trees.is_leaf)[trees.leaves(formula(x))]] = np.arange(len(x))[:, None]
    for nodes in reversed(trees.levels):
        row[nodes] = row[trees.children[nodes]].max(axis=1)
    nodes = np.flatnonzero(~trees.is_leaf)
    nodes = nodes[np.argsort(row[nodes] < 0, kind="stable")]
    nodes = nodes[np.unique(trees.last_left[nodes], return_index=True)[1]]
    nodes = np.random.default_rng(0).permutation(nodes)[:most]
    for feature in np.unique(trees.feature[nodes]):
        own = nodes[trees.feature[nodes] == feature]
        yield formula.of_steps([formula.outputs[feature]]), trees.threshold[own], row[own] % len(x)


def _crossings(part: Formula, at: Array, x: Array, rows: Array, column: int, grid: Array) -> Probe:
    """Where each row's value passes its own number of `at`, as one column runs along its `grid`."""
    grid = np.unique([*grid, -_FURTHEST, -_LEAST, _LEAST, _FURTHEST])
    recorded = {j: values[rows] for j, values in part.read(x).items()}

    def value(cuts: Array, points: Array) -> Array:
        return part.values({j: own[cuts] for j, own in recorded.items()} | {column: points})[part.outputs[0]]

    sides = np.sign(value(np.arange(len(at))[:, None], np.tile(grid, (len(at), 1))) - at[:, None])
    is_above, is_known = sides > 0, ~np.isnan(sides)
    cuts, cell = np.nonzero(np.diff(is_above) & is_known[:, 1:] & is_known[:, :-1])
    rises = is_above[cuts, cell + 1]
    before = last_before(lambda points: (value(cuts, points) > at[cuts]) == rises, grid[cell], grid[cell + 1])
    values = np.append(before, np.nextafter(before, np.inf))
    values = np.sign(values) * np.maximum(np.abs(values), _LEAST)
    return Probe(column, np.tile(rows[cuts], 2), values, np.arange(len(values)) >= len(cuts))
