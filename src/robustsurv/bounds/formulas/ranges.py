"""The range of a formula over a region, and the rows for which it has no value there.

Terms that share nothing that moves are bounded apart, and added. Within a term, interval arithmetic alone
lets each use of a column take its own value. So boxes are cut up, until the limit that is proved lies next to
a value that is reached. Wherever the cutting stops, the limit is sound.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from robustsurv.bounds.boxes import Change, affordable_changes, changes_by_category, recorded_box, widened
from robustsurv.bounds.formulas.formula import Formula, FormulaStep
from robustsurv.bounds.formulas.operations import ZERO, Span, point, product
from robustsurv.bounds.region import Region
from robustsurv.data.new_rows import Refusal
from robustsurv.data.preprocessing import GAP
from robustsurv.outcomes import Array

# Categories that interact are tried in each combination, unless there are more than this.
_MOST_COMBINATIONS = 256
# Covers the rounding of a sum that is taken in another order, as a share of its terms' sizes.
_PADDING = 1e-13
# Each end is settled once it is within this share of the range that has been reached.
_GAP_SHARE = 0.002
_ROUNDING = 1e-13
_PIECES = 4
# The boxes that one end of one row may take. Closing in on a jump takes about 110.
_MOST_BOXES_ALONG_ONE, _MOST_BOXES = 4096, 400
_ROWS_AT_ONCE = 2048
_LEAST_INTEGER = np.iinfo(np.int64).min
_WORDS = {"quotient": "a division", "power": "a power or root"}
_FAULTS = {"of 0 or more": "can fall below 0", "above -1": "can reach -1"}


def region_range(formula: Formula, region: Region, output: int = 0) -> Span:
    """The lowest and the highest value of an output for each row of the region.

    For a sum of curves of single columns, each end is within `_GAP_SHARE` of the true range's width.
    A row whose value can be undefined gets infinite limits.
    """
    variants = formula.of_steps([formula.outputs[output]]).variants
    lows, highs = zip(*(_range(variant, region) for variant in variants), strict=True)
    return Span(np.min(lows, axis=0), np.max(highs, axis=0))


@np.errstate(all="ignore")
def _range(formula: Formula, region: Region) -> Span:
    x, (lower, upper), categories = region.x[0].numpy(), recorded_box(region), changes_by_category(region)
    budget = min(region.switches.budget, len(categories)) if region.switches else 0
    # How far the value can fall and rise for at most each number of changes, shape (2, budget + 1, rows).
    gains = np.zeros((2, budget + 1, len(x)))
    for part, own in _independent_parts(formula, np.flatnonzero((lower < upper).any(axis=0)), categories):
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
    formula: Formula, moving: Array, categories: list[list[Change]]
) -> Iterator[tuple[Formula, list[list[Change]]]]:
    """Sums of terms that share nothing that moves with each other, each with the categories that it reads."""
    owned = [changes[0].columns.tolist() for changes in categories]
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


def _gains(
    part: Formula, categories: list[list[Change]], x: Array, lower: Array, upper: Array, budget: int
) -> Array:
    """How far one part can fall and rise for at most each number of changes."""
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
        low, high = _box_range(part, *changed)
        place = slice(None), cost[rows].astype(int), rows
        gains[place] = np.maximum(gains[place], [clean[rows] - low, high - clean[rows]])
    return np.maximum.accumulate(gains, axis=1)


def _best_share(first: Array, second: Array) -> Array:
    """The gains of two parts together, with each number of changes shared between them at best."""
    best = first + second[:, :1]
    for spent in range(1, first.shape[1]):
        best[:, spent:] = np.maximum(best[:, spent:], first[:, :-spent] + second[:, spent, None])
    return best


class _Boxes(NamedTuple):
    """Ends of the shape (columns, boxes). The `goal` counts the rows' highest values, then their lowest."""

    goal: Array
    low: Array
    high: Array

    def take(self, index: Array) -> "_Boxes":
        return _Boxes(self.goal[index], self.low[:, index], self.high[:, index])


@np.errstate(all="ignore")
def _box_range(formula: Formula, lower: Array, upper: Array) -> Span:
    """Limits of the formula's one output. The boxes' ends have the shape (rows, `formula.columns`).

    A row whose value can be undefined gets infinite limits.
    """
    moving = [formula.columns[index] for index in np.flatnonzero((lower < upper).any(axis=0))]
    uses = Counter(each for step in formula.steps for each in step.arguments)
    if all(count == 1 or formula.sources[step].isdisjoint(moving) for step, count in uses.items()):
        spans = formula.spans(dict(zip(formula.columns, map(Span, lower.T, upper.T), strict=True)))
        low, high = np.broadcast_arrays(*spans[formula.outputs[0]], np.empty(len(lower)))[:2]
    elif shared := _shared_part(formula, moving, uses):
        return _range_through(formula, *shared, np.array([lower, upper]))
    else:
        # Measurements are rounded, so many rows have the same box.
        both = np.ascontiguousarray(np.hstack([lower, upper]))
        _, first, inverse = np.unique(both.view(f"V{both.strides[0]}").ravel(), True, True)
        parts = np.array_split(first, -(-len(first) // _ROWS_AT_ONCE))
        low, high = np.hstack([_search(formula, moving, lower[rows].T, upper[rows].T) for rows in parts])[
            :, inverse
        ]
    return Span(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high))


def _shared_part(formula: Formula, moving: list[int], uses: Counter[int]) -> tuple[int, Formula] | None:
    """A step that is the only way of several moving columns to the output, as a body mass index may be.

    It has no jumps, so it takes every value of its range, and can stand in for those columns. Cuts along it
    then meet its thresholds, which cuts along its columns never do. A value that has been rounded to float32
    stands in even for one column, since its slope says nothing.

    Returns:
        The step, and the formula that reads it from a new last column.
    """
    for step in sorted((step for step, count in uses.items() if count > 1), reverse=True):
        own = formula.sources[step].intersection(moving)
        if len(own) < (1 if formula.steps[step].operation == "single" else 2):
            continue
        stand_in = FormulaStep("column", (), (formula.columns[-1] + 1,))
        steps = (*formula.steps[:step], stand_in, *formula.steps[step + 1 :])
        if own.isdisjoint((rest := Formula(steps, formula.outputs).of_steps()).columns):
            inner = formula.of_steps([step])
            parts = zip(inner.operations, inner.sources, strict=True)
            if all(operation.smooth or own.isdisjoint(columns) for operation, columns in parts):
                return step, rest
    return None


def _range_through(formula: Formula, step: int, rest: Formula, ends: Array) -> Span:
    """`_box_range` by way of a `_shared_part`. The `ends` have the shape (2, rows, columns)."""
    inner = formula.of_steps([step])
    own = ends[:, :, np.searchsorted(formula.columns, inner.columns)]
    rough = inner.spans(dict(zip(inner.columns, map(Span, own[0].T, own[1].T), strict=True)))[-1]
    is_missing = np.isnan(rough.low) & np.isnan(rough.high)
    ends = np.dstack([ends, np.where(is_missing, np.nan, _box_range(inner, *own))])
    return _box_range(rest, *ends[:, :, np.searchsorted(formula.columns, rest.columns)])


@np.errstate(all="ignore")
def _search(formula: Formula, moving: list[int], lower: Array, upper: Array) -> Array:
    """The lowest and the highest, shape (2, rows). Both are sought as the highest of a signed value."""
    rows = lower.shape[1]
    boxes = _Boxes(np.arange(2 * rows), np.tile(lower, 2), np.tile(upper, 2))
    reached, proved, spent = np.full(2 * rows, -np.inf), np.full(2 * rows, -np.inf), np.zeros(2 * rows)
    most = _MOST_BOXES_ALONG_ONE if len(moving) == 1 else _MOST_BOXES
    while len(boxes.goal):
        boxes, value, limit, doubt = _examine(formula, moving, boxes, np.where(boxes.goal < rows, 1.0, -1.0))
        np.maximum.at(reached, boxes.goal, value)
        slack = _GAP_SHARE * np.tile(reached[:rows] + reached[rows:], 2).clip(0) + _ROUNDING * np.abs(reached)
        is_open = (limit > (reached + slack)[boxes.goal]) & (boxes.low < boxes.high).any(axis=0)
        spent += _PIECES * np.bincount(boxes.goal[is_open], minlength=2 * rows)
        is_open &= spent[boxes.goal] <= most
        np.maximum.at(proved, boxes.goal[~is_open], limit[~is_open])
        boxes = _cut(boxes.take(is_open), doubt[:, is_open])
    proved = np.maximum(proved, reached)
    return np.array([-proved[rows:], proved[:rows]])


def _examine(
    formula: Formula, moving: list[int], boxes: _Boxes, sign: Array
) -> tuple[_Boxes, Array, Array, Array]:
    """The part of each box that holds its highest value, a value in it, a limit, and each column's doubt."""
    (output,), columns = formula.outputs, formula.columns
    spans = formula.spans(dict(zip(columns, map(Span, boxes.low, boxes.high), strict=True)))
    slopes = formula.slopes(spans, moving)[output]
    least, most = np.zeros_like(boxes.low), np.zeros_like(boxes.low)
    for index, j in enumerate(columns):
        slope = slopes.get(j, ZERO)
        least[index], most[index] = Span.between(sign * slope.low, sign * slope.high)
    # Where the value only rises or only falls along a column, its highest lies at that end.
    low = np.where(least >= 0, boxes.high, boxes.low)
    high = np.where(most <= 0, low, boxes.high)
    middle = (low / 2 + high / 2).clip(low, high)
    if formula.is_blurred:
        at_middle = formula.spans(dict(zip(columns, map(point, middle), strict=True)))[output]
        value = np.where(sign > 0, at_middle.high, -at_middle.low)
    else:
        value = sign * formula.values(dict(zip(columns, middle, strict=True)))[output]
    value = np.where(np.isnan(value), np.inf, value)
    rise = np.maximum(product(most, high - middle), product(least, low - middle))
    doubt = np.where(low < high, np.where(np.isnan(rise), np.inf, rise), 0)
    enclosed = np.where(sign > 0, spans[output].high, -spans[output].low)
    return _Boxes(boxes.goal, low, high), value, np.fmin(enclosed, value + doubt.sum(axis=0)), doubt


def _cut(boxes: _Boxes, doubt: Array) -> _Boxes:
    """Each box in pieces that share no float, along its most doubtful column.

    A jump is closed in on until it lies between two pieces. Pieces then hold equally many floats, which
    takes 32 cuts at most, also near 0.
    """
    first, last = _as_count(boxes.low), _as_count(boxes.high)
    stride = np.maximum(last // _PIECES - first // _PIECES, 1)
    urgency = np.where(np.isinf(doubt), 1e280 * stride, doubt)
    along = np.where(boxes.low < boxes.high, urgency, -1).argmax(axis=0), np.arange(len(boxes.goal))
    first, last, steps = first[along], last[along], np.arange(1, _PIECES)[:, None]
    even = _as_count(boxes.low[along] * (1 - steps / _PIECES) + boxes.high[along] * (steps / _PIECES))
    edges = np.sort(
        np.where(np.isinf(doubt[along]), first + stride[along] * steps, even).clip(first + 1, last), axis=0
    )
    starts, ends = np.vstack([first, edges]), np.vstack([edges - 1, last])
    piece, box = np.nonzero(starts <= ends)
    pieces, place = boxes.take(box), (along[0][box], np.arange(len(box)))
    pieces.low[place], pieces.high[place] = _as_float(starts[piece, box]), _as_float(ends[piece, box])
    return pieces


def last_before(has_crossed: Callable[[Array], Array], before: Array, after: Array) -> Array:
    """Between each pair of floats, one that has not crossed while the next has. The ends are not tried."""
    before, after = _as_count(before), _as_count(after)
    while (is_open := before + 1 < after).any():
        middle = before // 2 + after // 2 + (before & after & 1)
        crossed = has_crossed(_as_float(middle))
        before, after = (
            np.where(is_open & ~crossed, middle, before),
            np.where(is_open & crossed, middle, after),
        )
    return _as_float(before)


def _as_count(values: Array) -> Array:
    """Floats as integers in the same order, so that neighbours differ by 1."""
    bits = np.ascontiguousarray(values).view(np.int64)
    return np.where(bits < 0, _LEAST_INTEGER - bits, bits)


def _as_float(counts: Array) -> Array:
    return np.where(counts < 0, _LEAST_INTEGER - counts, counts).view(float)


_WORDS |= dict.fromkeys(("log", "log2", "log10", "log1p"), "a log")


def undefined_rows(formula: Formula, x: Array) -> Iterator[Refusal]:
    """Steps such as a log of 0. What is undefined only because an earlier step is, is not named again."""
    restricted = _restricted(formula)
    arguments = formula.of_steps(formula.steps[place].arguments[-1] for place in restricted)
    for place, argument in zip(restricted, arguments(x).T, strict=True):
        if (rows := formula.operations[place].undefined(point(argument)) & np.isfinite(argument)).any():
            yield _undefined(formula, place, rows, f"is {argument[rows][0]:g}")


def undefined_nearby(formula: Formula, region: Region) -> Refusal | None:
    """The first step that some input of the region can make undefined."""
    if not (restricted := _restricted(formula)):
        return None
    arguments = formula.of_steps(formula.steps[place].arguments[-1] for place in restricted)
    every = [change for changes in changes_by_category(region) for change in changes]
    lower, upper = arguments.enclose(*widened(*recorded_box(region), every))
    for index, place in enumerate(restricted):
        undefined = formula.operations[place].undefined
        rows = undefined(Span(lower[:, index], upper[:, index]))
        if rows.any() and (rows := rows & undefined(region_range(arguments, region, index))).any():
            reach = _FAULTS.get(formula.operations[place].needs, "can reach 0")
            return _undefined(formula, place, rows, reach)
    return None


def _restricted(formula: Formula) -> list[int]:
    return [place for place, operation in enumerate(formula.operations) if operation.needs]


def _undefined(formula: Formula, place: int, rows: Array, fault: str) -> Refusal:
    step = formula.steps[place]
    read = formula.of_steps(step.arguments[-1:]).steps
    columns = list(dict.fromkeys(each.text for each in read if each.operation == "column"))
    source = f"a value from {', '.join(columns)}" if columns else "the value"
    value = f'"{read[-1].text}"' if read[-1].text else source
    needs = formula.operations[place].needs
    return Refusal(
        columns, rows, f"{step.text or _WORDS[step.operation]} needs a value {needs}, but {value} {fault}"
    )
