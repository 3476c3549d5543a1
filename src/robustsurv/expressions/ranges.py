"""The range of a formula over a region: terms that share nothing that moves are bounded apart, and added."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from robustsurv.bounds.region import Region
from robustsurv.data.preprocessing import GAP
from robustsurv.expressions.boxes import Change, changes_by_field, recorded_box, ways_to_change, widened
from robustsurv.expressions.formula import Formula, Step
from robustsurv.expressions.spans import Span
from robustsurv.expressions.subdivision import box_range
from robustsurv.outcomes import Array

# Categories that interact are tried in each combination, unless there are more than this.
_MOST_COMBINATIONS = 256
# Covers the rounding of a sum that is taken in another order, as a share of its terms' sizes.
_PADDING = 1e-13


def region_range(formula: Formula, region: Region, output: int = 0) -> Span:
    """The lowest and the highest value of an output for each row of the region.

    For a sum of curves of single columns, each end is within `subdivision.GAP_SHARE` of the true range's
    width. A row whose value can be undefined gets infinite limits.
    """
    variants = formula.of_steps([formula.outputs[output]]).variants
    lows, highs = zip(*(_range(variant, region) for variant in variants), strict=True)
    return Span(np.min(lows, axis=0), np.max(highs, axis=0))


@np.errstate(all="ignore")
def _range(formula: Formula, region: Region) -> Span:
    x, (lower, upper), fields = region.x[0].numpy(), recorded_box(region), changes_by_field(region)
    budget = min(region.switches.budget, len(fields)) if region.switches else 0
    # How far the value can fall and rise for at most each number of changes, shape (2, budget + 1, rows).
    gains = np.zeros((2, budget + 1, len(x)))
    for part, own in _independent_parts(formula, np.flatnonzero((lower < upper).any(axis=0)), fields):
        gains = _best_share(gains, _gains(part, own, x, lower, upper, budget))
    fall, rise = np.where(np.isnan(gains[:, -1]), np.inf, gains[:, -1])
    values = formula.values(formula.read(x))
    size = 1 + sum(np.abs(weight * values[step]) for step, weight in _terms(formula).items())
    clean = values[formula.outputs[0]]
    padding = np.where(fall + rise > 0, _PADDING * size, 0)
    return Span(clean - fall * (1 + _PADDING) - padding, clean + rise * (1 + _PADDING) + padding)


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
    formula: Formula, moving: Array, fields: list[list[Change]]
) -> Iterator[tuple[Formula, list[list[Change]]]]:
    """Sums of terms that share nothing that moves with each other, each with the fields that it reads."""
    owned = [changes[0].columns.tolist() for changes in fields]
    linked = DisjointSet([*moving.tolist(), *(j for columns in owned for j in columns)])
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
        added = Step("sum", tuple(terms), (0.0, *(weights[term] for term in terms)))
        part = Formula((*formula.steps, added), (len(formula.steps),)).of_steps()
        yield (
            part,
            [changes for changes, columns in zip(fields, owned, strict=True) if linked[columns[0]] == root],
        )


def _gains(
    part: Formula, fields: list[list[Change]], x: Array, lower: Array, upper: Array, budget: int
) -> Array:
    """How far one part can fall and rise for at most each number of changes."""
    ways = list(islice(ways_to_change(fields, budget), _MOST_COMBINATIONS + 1 if len(fields) > 1 else None))
    if len(fields) > 1 and len(ways) > _MOST_COMBINATIONS:
        (lower, upper), ways = (
            widened(lower, upper, [change for changes in fields for change in changes]),
            [()],
        )
    clean, gains = part(x)[:, 0], np.zeros((2, budget + 1, len(x)))
    box = np.array([lower[:, part.columns], upper[:, part.columns]])
    box[box == GAP] = np.nan
    for way in ways:
        cost = sum((change.cost for change in way), np.zeros(len(x)))
        if not len(rows := np.flatnonzero(cost <= budget)):
            continue
        changed = box[:, rows]
        for change in way:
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
