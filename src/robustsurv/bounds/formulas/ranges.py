"""The range of a formula over a region.

Terms that share nothing that moves are bounded apart, and added. So is a sum inside a term, such as the
points that are looked up in a table. What cannot be taken apart is searched, for each change of category.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from robustsurv.bounds.boxes import Change, affordable_changes, changes_by_category, recorded_box, widened
from robustsurv.bounds.formulas.formula import Formula, FormulaStep
from robustsurv.bounds.formulas.operations import Span
from robustsurv.bounds.formulas.search import GAP_SHARE, box_range, is_read_once
from robustsurv.bounds.region import Region
from robustsurv.data.preprocessing import GAP
from robustsurv.outcomes import Array

# Categories that interact are tried in each combination, unless there are more than this.
_MOST_COMBINATIONS = 256
# Covers the rounding of a sum that is taken in another order, as a share of its terms' sizes.
_PADDING = 1e-13
# A padded end that is moved inwards by this share of its size lies inside the true range.
_INSIDE = 1e-10


class _Inputs(NamedTuple):
    """A region in raw units. `x` and the ends of the continuous moves have the shape (rows, columns)."""

    x: Array
    lower: Array
    upper: Array
    categories: list[list[Change]]
    budget: int

    @property
    def moving(self) -> list[int]:
        return np.flatnonzero((self.lower < self.upper).any(axis=0)).tolist()

    def rows(self, rows: Array) -> "_Inputs":
        categories = [[each._replace(cost=each.cost[rows]) for each in own] for own in self.categories]
        kept = [[each for each in own if np.isfinite(each.cost).any()] for own in categories]
        return _Inputs(
            self.x[rows], self.lower[rows], self.upper[rows], [own for own in kept if own], self.budget
        )


def region_range(formula: Formula, region: Region, output: int = 0) -> Span:
    """The lowest and the highest value of an output for each row of the region.

    For a sum of curves of single columns, each end is within `GAP_SHARE` of the true range's width.
    A row whose value can be undefined gets infinite limits.
    """
    categories = changes_by_category(region)
    budget = min(region.switches.budget, len(categories)) if region.switches else 0
    inputs = _Inputs(region.x[0].numpy(), *recorded_box(region), categories, budget)
    variants = formula.of_steps([formula.outputs[output]]).variants
    lows, highs = zip(*(_ends(variant, inputs)[:, -1] for variant in variants), strict=True)
    return Span(np.min(lows, axis=0), np.max(highs, axis=0))


@np.errstate(all="ignore")
def _ends(formula: Formula, inputs: _Inputs) -> Array:
    """The lowest and the highest value for at most each number of changes, shape (2, budget + 1, rows)."""
    gains = np.zeros((2, inputs.budget + 1, len(inputs.x)))
    for part, own in _independent_parts(formula, inputs.moving, inputs.categories):
        gains = _best_share(gains, _gains(part, inputs._replace(categories=own)))
    fall, rise = np.where(np.isnan(gains), np.inf, gains)
    values = formula.values(formula.read(inputs.x))
    size = 1 + sum(np.abs(weight * values[step]) for step, weight in _terms(formula).items())
    clean = values[formula.outputs[0]]
    padding = np.where(fall + rise > 0, _PADDING * size, 0)
    return np.array([clean - fall * (1 + _PADDING) - padding, clean + rise * (1 + _PADDING) + padding])


def _terms(formula: Formula) -> dict[int, float]:
    """The one output as a weighted sum of steps that are no sums themselves, a constant aside."""
    weights = {formula.outputs[0]: 1.0}
    for place, step in reversed(list(enumerate(formula.steps))):
        divisor = formula.steps[step.arguments[1]] if step.operation == "quotient" else None
        if step.operation == "sum":
            factors = step.constants[1:]
        elif divisor and divisor.operation == "constant" and divisor.constants[0]:
            factors = [1 / divisor.constants[0]]
        else:
            continue
        if weight := weights.pop(place, 0):
            for argument, factor in zip(step.arguments, factors, strict=False):
                weights[argument] = weights.get(argument, 0) + weight * factor
    return {step: weight for step, weight in weights.items() if weight}


def _independent_parts(
    formula: Formula, moving: list[int], categories: list[list[Change]]
) -> Iterator[tuple[Formula, list[list[Change]]]]:
    """Sums of terms that share nothing that moves with each other, each with the categories that it reads."""
    owned = [changes[0].columns.tolist() for changes in categories]
    linked = DisjointSet([*moving, *(j for columns in owned for j in columns)])
    weights = _terms(formula)
    moved = {step: [j for j in formula.sources[step] if j in linked] for step in weights}
    for columns in [*owned, *moved.values()]:
        for j in columns[1:]:
            linked.merge(columns[0], j)
    # The terms in which nothing moves count too, as the part None, if their values are not known exactly.
    parts: dict[int | None, list[int]] = {}
    for step in (step for step in weights if moved[step] or formula.is_blurred):
        parts.setdefault(linked[moved[step][0]] if moved[step] else None, []).append(step)
    for root, terms in parts.items():
        added = FormulaStep("sum", tuple(terms), (0.0, *(weights[term] for term in terms)))
        part = Formula((*formula.steps, added), (len(formula.steps),)).of_steps()
        yield (
            part,
            [
                changes
                for changes, columns in zip(categories, owned, strict=True)
                if linked[columns[0]] == root
            ],
        )


def _gains(part: Formula, inputs: _Inputs) -> Array:
    """How far one part can fall and rise for at most each number of changes, shape (2, budget + 1, rows)."""
    if not (found := _inner_sum(part, inputs)):
        return _searched_gains(part, inputs)
    inner, outer = found
    ends, clean = _ends(inner, inputs), part(inputs.x)[:, 0]
    fixed = inputs.x[:, outer.columns[:-1]]
    fixed = np.where(fixed == GAP, np.nan, fixed)

    def outer_range(low: Array, high: Array) -> Array:
        others = np.tile(fixed, (len(low), 1))
        boxes = (np.column_stack([others, end.ravel()]) for end in (low, high))
        return np.reshape(box_range(outer, *boxes), ends.shape)

    low, high = outer_range(*ends)
    gains = np.where(np.isnan(ends).any(axis=0), np.inf, [clean - low, high - clean])
    # A sum of points skips values, so an extreme between its ends may be out of reach. A search decides.
    inside = np.minimum(_INSIDE * (1 + np.abs(ends).max(axis=0)), (ends[1] - ends[0]) / 2)
    reached = np.array([outer_range(end, end)[0] for end in (ends[0] + inside, ends[1] - inside)])
    is_tight = high - low <= np.ptp(reached, axis=0) * (1 + 3 * GAP_SHARE) + 100 * _INSIDE
    if len(rows := np.flatnonzero(~is_tight.all(axis=0) & ~np.isinf(ends).any(axis=(0, 1)))):
        gains[..., rows] = np.fmin(gains[..., rows], _searched_gains(part, inputs.rows(rows)))
    return gains


def _inner_sum(part: Formula, inputs: _Inputs) -> tuple[Formula, Formula] | None:
    """A sum of independent terms through which all that moves reaches the output, and what is made of it."""
    moving, categories = inputs.moving, inputs.categories
    if part.is_blurred or (not categories and is_read_once(part, moving)):
        return None
    changing = part.sources[part.outputs[0]] & {*moving, *(j for own in categories for j in own[0].columns)}
    for place, step in reversed(list(enumerate(part.steps[: part.outputs[0]]))):
        if step.operation == "sum" and changing <= part.sources[place]:
            inner, outer = part.of_steps([place]), part.beyond(place)
            parts = islice(_independent_parts(inner, moving, categories), 2)
            if changing.isdisjoint(outer.columns) and len(list(parts)) > 1:
                return inner, outer
    return None


def _searched_gains(part: Formula, inputs: _Inputs) -> Array:
    """`_gains`, from a box for each combination of changes."""
    x, lower, upper, categories, budget = inputs
    combinations = list(
        islice(
            affordable_changes(categories, budget), _MOST_COMBINATIONS + 1 if len(categories) > 1 else None
        )
    )
    if len(categories) > 1 and len(combinations) > _MOST_COMBINATIONS:
        (lower, upper), combinations = (
            widened(lower, upper, [change for changes in categories for change in changes]),
            [()],
        )
    clean, gains = part(x)[:, 0], np.zeros((2, budget + 1, len(x)))
    box = np.array([lower[:, part.columns], upper[:, part.columns]])
    box[box == GAP] = np.nan
    for combination in combinations:
        cost = sum((change.cost for change in combination), np.zeros(len(x)))
        if not len(rows := np.flatnonzero(cost <= budget)):
            continue
        changed = box[:, rows]
        for change in combination:
            _, read, written = np.intersect1d(part.columns, change.columns, return_indices=True)
            changed[:, :, read] = change.values[written]
        low, high = box_range(part, *changed)
        place = slice(None), cost[rows].astype(int), rows
        gains[place] = np.maximum(gains[place], [clean[rows] - low, high - clean[rows]])
    return np.maximum.accumulate(gains, axis=1)


def _best_share(first: Array, second: Array) -> Array:
    """The gains of two parts together, with each number of changes shared between them at best."""
    best = first + second[:, :1]
    for spent in range(1, first.shape[1]):
        best[:, spent:] = np.maximum(best[:, spent:], first[:, :-spent] + second[:, spent, None])
    return best
