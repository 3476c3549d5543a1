"""The range of a formula over boxes.

Interval arithmetic alone lets each use of a column take its own value. So boxes are cut up, until the limit
that is proved lies next to a value that is reached. Wherever the cutting stops, the limit is sound.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import ZERO, Span, point, product
from robustsurv.outcomes import Array

# Each end is settled once it is within this share of the range that has been reached.
GAP_SHARE = 0.002
_ROUNDING = 1e-13
_PIECES = 4
# The boxes that one end of one row may take. Closing in on a jump takes about 110.
_MOST_BOXES_ALONG_ONE, _MOST_BOXES = 4096, 400
_ROWS_AT_ONCE = 2048
# Each that stands in for its columns takes a level of recursion.
_MOST_FLOORS = 50
_LEAST_INTEGER = np.iinfo(np.int64).min


class _Boxes(NamedTuple):
    """Ends of the shape (columns, boxes). The `goal` counts the rows' highest values, then their lowest."""

    goal: Array
    low: Array
    high: Array

    def take(self, index: Array) -> "_Boxes":
        return _Boxes(self.goal[index], self.low[:, index], self.high[:, index])

    def in_whole(self, is_whole: Array) -> "_Boxes":
        """Narrowed to the whole numbers that they hold in some columns. Those that hold none are gone."""
        if not is_whole.any():
            return self
        low = np.where(is_whole[:, None], np.ceil(self.low), self.low)
        high = np.where(is_whole[:, None], np.floor(self.high), self.high)
        return _Boxes(self.goal, low, high).take(np.flatnonzero(~(low > high).any(axis=0)))


@np.errstate(all="ignore")
def box_range(formula: Formula, lower: Array, upper: Array, whole: Collection[int] = ()) -> Span:
    """Limits of the formula's one output. The boxes' ends have the shape (rows, `formula.columns`).

    A row whose value can be undefined gets infinite limits. The `whole` columns take only whole numbers.
    """
    moving = [formula.columns[index] for index in np.flatnonzero((lower < upper).any(axis=0))]
    if is_read_once(formula, moving):
        spans = formula.spans(dict(zip(formula.columns, map(Span, lower.T, upper.T), strict=True)))
        low, high = np.broadcast_arrays(*spans[formula.outputs[0]], np.empty(len(lower)))[:2]
    elif shared := _shared_part(formula, moving):
        return _range_through(formula, *shared, np.array([lower, upper]), whole)
    else:
        # Measurements are rounded, so many rows have the same box.
        both = np.ascontiguousarray(np.hstack([lower, upper]))
        _, first, inverse = np.unique(both.view(f"V{both.strides[0]}").ravel(), True, True)
        parts = np.array_split(first, -(-len(first) // _ROWS_AT_ONCE))
        is_whole = np.isin(formula.columns, list(whole))
        found = [_search(formula, moving, is_whole, lower[rows].T, upper[rows].T) for rows in parts]
        low, high = np.hstack(found)[:, inverse]
    return Span(np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high))


def is_read_once(formula: Formula, moving: Collection[int]) -> bool:
    """Whether nothing that moves is used twice, so that interval arithmetic is exact."""
    return all(formula.sources[step].isdisjoint(moving) for step in _repeated(formula))


def _repeated(formula: Formula) -> set[int]:
    uses = Counter(each for step in formula.steps for each in step.arguments)
    return {step for step, count in uses.items() if count > 1}


def _shared_part(formula: Formula, moving: list[int]) -> tuple[int, Formula] | None:
    """A step that is the only way of several moving columns to the output, as a body mass index may be.

    It has no jumps, so it takes every value of its range, and can stand in for those columns. Cuts along it
    then meet its thresholds, which cuts along its columns never do. A value that has been rounded, to a whole
    number or to float32, stands in even for one column, since its slope says nothing.

    Returns:
        The step, and the formula that reads it from a new last column.
    """
    floors = {place for place, step in enumerate(formula.steps) if step.operation == "floor"}
    for step in sorted(_repeated(formula).union(floors if len(floors) <= _MOST_FLOORS else ()), reverse=True):
        own = formula.sources[step].intersection(moving)
        if len(own) < (1 if formula.steps[step].operation in ("single", "floor") else 2):
            continue
        if own.isdisjoint((rest := formula.beyond(step)).columns):
            inner = formula.of_steps([step])
            parts = zip(inner.operations, inner.sources, strict=True)
            if step in floors or all(each.smooth or own.isdisjoint(columns) for each, columns in parts):
                return step, rest
    return None


def _range_through(formula: Formula, step: int, rest: Formula, ends: Array, whole: Collection[int]) -> Span:
    """`box_range` by way of a `_shared_part`. The `ends` have the shape (2, rows, columns)."""
    is_floor = formula.steps[step].operation == "floor"
    inner = formula.of_steps(formula.steps[step].arguments if is_floor else [step])
    own = ends[:, :, np.searchsorted(formula.columns, inner.columns)]
    rough = inner.spans(dict(zip(inner.columns, map(Span, own[0].T, own[1].T), strict=True)))[-1]
    is_missing = np.isnan(rough.low) & np.isnan(rough.high)
    span, whole = box_range(inner, own[0], own[1], whole), set(whole).intersection(rest.columns[:-1])
    if is_floor:
        span, whole = formula.operations[step].enclose(span), whole | {rest.columns[-1]}
    ends = np.dstack([ends, np.where(is_missing, np.nan, span)])
    lower, upper = ends[:, :, np.searchsorted(formula.columns, rest.columns)]
    return box_range(rest, lower, upper, whole)


@np.errstate(all="ignore")
def _search(formula: Formula, moving: list[int], is_whole: Array, lower: Array, upper: Array) -> Array:
    """The lowest and the highest, shape (2, rows). Both are sought as the highest of a signed value."""
    rows = lower.shape[1]
    boxes = _Boxes(np.arange(2 * rows), np.tile(lower, 2), np.tile(upper, 2))
    reached, proved, spent = np.full(2 * rows, -np.inf), np.full(2 * rows, -np.inf), np.zeros(2 * rows)
    most = _MOST_BOXES_ALONG_ONE if len(moving) == 1 else _MOST_BOXES
    while len(boxes.goal):
        boxes, value, limit, doubt = _examine(
            formula, moving, is_whole, boxes, np.where(boxes.goal < rows, 1.0, -1.0)
        )
        np.maximum.at(reached, boxes.goal, value)
        slack = GAP_SHARE * np.tile(reached[:rows] + reached[rows:], 2).clip(0) + _ROUNDING * np.abs(reached)
        is_open = (limit > (reached + slack)[boxes.goal]) & (boxes.low < boxes.high).any(axis=0)
        spent += _PIECES * np.bincount(boxes.goal[is_open], minlength=2 * rows)
        is_open &= spent[boxes.goal] <= most
        np.maximum.at(proved, boxes.goal[~is_open], limit[~is_open])
        boxes = _cut(boxes.take(is_open), doubt[:, is_open]).in_whole(is_whole)
    proved = np.maximum(proved, reached)
    return np.array([-proved[rows:], proved[:rows]])


def _examine(
    formula: Formula, moving: list[int], is_whole: Array, boxes: _Boxes, sign: Array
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
    middle[is_whole] = np.floor(middle[is_whole])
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
