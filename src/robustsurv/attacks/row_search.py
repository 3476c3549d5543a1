"""Finding the input in each row's region at which some value is highest, with gradients and without."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.ascent import RowValue
from robustsurv.bounds.categories import Switches, Terms
from robustsurv.bounds.region import Region
from robustsurv.devices import CPU, moved
from robustsurv.outcomes import Array

# Gives the `RowValue` of the rows at some positions. A loss needs them to look up the rows' outcomes.
Goal = Callable[[Array], RowValue]

# Shares of the radius. Extremes of a piecewise-linear network lie mostly at corners, so the first steps
# jump between corners; the later ones close in on a ridge inside the box.
_STEPS = (2, 2, 1, 1, 0.5, 0.25, 0.1)
# A point goes on while its next step promises this share of what a step across the box does, over its best.
_WORTH_A_STEP = 0.03
# Gathering the points that still move costs time too, so it waits until they are fewer than this share.
_WORTH_DROPPING = 0.8
_NONE = -1
# A smaller relative gain is the rounding of a matrix product, which differs from call to call.
_ROUNDING = 1e-12
# A row goes on for a gain of at least this share of all that it has gained since the start.
_WORTH_GOING_ON = 0.1
_GOLDEN_SHARE = (5**0.5 - 1) / 2
# The positions of some rows, and a point for each. A row may come several times.
Proposals = tuple[Array, Array]


def random_corner(region: Region, generator: torch.Generator) -> Tensor:
    direction = torch.randn(region.x.shape, dtype=region.x.dtype, generator=generator)
    return region.ascend(region.x, direction, 2)[0]


def both_ways(value: RowValue, count: int) -> Goal:
    """For `count` rows that each come twice: minus the `value` for the first, and plus it for the second."""

    def goal(rows: Array) -> RowValue:
        sign = torch.from_numpy(np.where(rows < count, -1.0, 1.0))
        return lambda x: sign.to(x.device) * value(x)

    return goal


def by_gradient(value: RowValue, region: Region, starts: Sequence[Tensor]) -> Tensor:
    """`climb`, for a value that depends on a row's inputs alone."""
    return climb(lambda _: value, region, starts)


def climb(goal: Goal, region: Region, starts: Sequence[Tensor], device: torch.device = CPU) -> Tensor:
    """Projected gradient ascent from all the `starts` at once, with all its steps on `device`.

    A point drops out when, by its own gradient, its next step would not get well above its row's best.
    """
    rows, point = len(starts[0]), torch.cat(list(starts)).to(device)
    region = region if device == CPU else moved(region, device)
    best, highest = point.clone(), point.new_full((len(point),), -torch.inf)
    active, going = torch.arange(len(point), device=device), torch.ones_like(highest, dtype=torch.bool)
    value, part = goal((active % rows).cpu().numpy()), region.rows(active % rows)
    for share in (*_STEPS, None):
        values, gradient = (value(point), None) if share is None else _with_gradient(value, point)
        better = (going & (values > highest[active])).nonzero()[:, 0]
        best[active[better]], highest[active[better]] = point[better], values[better]
        if share is None or gradient is None:
            break
        before, point = point, part.ascend(point[None], gradient[None], share)[0]
        promised = values + (gradient * (point - before)).sum(1)
        margin = _WORTH_A_STEP * (gradient.abs() * part.radius[0]).sum(1)
        bar = highest.view(-1, rows).amax(0)[active % rows] + margin
        going &= promised > bar
        kept = going.nonzero()[:, 0]
        if len(kept) == 0:
            break
        if len(kept) < _WORTH_DROPPING * len(active):
            active, point, going = active[kept], point[kept], going[kept]
            value, part = goal((active % rows).cpu().numpy()), part.rows(kept)
    return best.view(len(starts), rows, -1)[highest.view(-1, rows).max(0).indices, torch.arange(rows)].cpu()


def _with_gradient(value: RowValue, point: Tensor) -> tuple[Tensor, Tensor | None]:
    """The gradient is None where autograd finds no path from the point to its value."""
    with torch.enable_grad():
        point = point.detach().requires_grad_()
        values = value(point)
        total = values.sum()
    gradient = torch.autograd.grad(total, point, allow_unused=True)[0] if total.requires_grad else None
    return values.detach(), None if gradient is None else gradient.nan_to_num(nan=0)


class LevelTries:
    """A try takes back one level that the row holds, and takes up to two. Only at the end is it a whole row.

    Args:
        x, point: The recorded rows, and the search's own, which it changes in place.
        gains: What each level adds to a recorded row's goal, if gains add up. Tries that lose are left out.
    """

    def __init__(self, x: Array, switches: Switches, point: Array, gains: Array | None) -> None:
        self.x, self.point, self.budget, self.encoding = x, point, switches.budget, switches.encoding
        self.uncounted, self.counted = switches.uncounted[0].numpy() > 0, switches.counted[0].numpy() > 0
        self.variable, self.owner = self.encoding.variable[0].numpy(), self.encoding.owner[0].numpy()
        self.falls = self.encoding.falls(torch.from_numpy(x)[None])[0].numpy()
        # The last column is that of `_NONE`.
        self.gains = None if gains is None else np.pad(gains, ((0, 0), (0, 1)))
        self.spent_on = np.full((len(x), min(self.budget, switches.variables)), _NONE)
        self.note_changes(np.arange(len(x)))

    def note_changes(self, rows: Array) -> None:
        """List anew the levels that these `rows` have spent their budget on."""
        place, level = self.counted[rows].nonzero()
        held = self._holds(rows[place], level)
        place, level = place[held], level[held]
        self.spent_on[rows] = _NONE
        self.spent_on[rows[place], np.arange(len(place)) - place.searchsorted(place)] = level

    def of_variable(self, rows: Array, variable: int) -> tuple[Array, Array]:
        """Rows and points for each level. A row that has spent its budget takes back another change."""
        levels = self.encoding.levels_by_variable[variable]
        cells = np.ix_(rows, levels)
        uncounted, counted, spent_on = self.uncounted[cells], self.counted[cells], self.spent_on[rows]
        held = (uncounted | counted) & self._holds(*cells)
        others = (spent_on != _NONE) & (self.variable[spent_on] != variable)
        spent = others.sum(1, keepdims=True) >= self.budget
        place, own = held.nonzero()
        tries = [_tries(place, undone=levels[own])]
        place, own = (~held & (uncounted | (counted & ~spent))).nonzero()
        tries.append(_tries(place, taken=levels[own]))
        place, own = (~held & counted & spent).nonzero()
        swap, slot = others[place].nonzero()
        place, taken, undone = place[swap], levels[own[swap]], spent_on[place[swap], slot]
        tries.append(_tries(place, undone, taken))
        # A variable that gives up its change may still take an uncounted level, if a number follows it.
        swap = np.flatnonzero(self.encoding.number_column[0].numpy()[undone] != undone)
        some, second = (
            self.uncounted[rows[place[swap]]] & (self.variable == self.variable[undone[swap], None])
        ).nonzero()
        tries.append(_tries(place[swap[some]], undone[swap[some]], taken[swap[some]], second))
        found = np.hstack(tries)
        if self.gains is not None:
            undone, taken, second = self.gains[rows[found[0]], found[1:]]
            replaced = np.where(held, self.gains[cells], 0).sum(1)[found[0]] * (found[2] != _NONE)
            found = found[:, taken + second > undone + replaced]
        return rows[found[0]], self._points(rows[found[0]], *found[1:])

    def _holds(self, rows: Array, levels: Array) -> Array:
        point, x = self.point[rows, levels], self.x[rows, levels]
        return ((point > x) | self.falls[rows, levels]) & ~np.isclose(point, x)

    def _points(self, rows: Array, undone: Array, *taken: Array) -> Array:
        points, encoding = self.point[rows], self.encoding
        present, absent, number_column, number_value = (
            each[0].numpy()
            for each in (encoding.present, encoding.absent, encoding.number_column, encoding.number_value)
        )
        which = np.flatnonzero(undone != _NONE)
        points[which] = np.where(self._span(undone[which]), self.x[rows[which]], points[which])
        for levels in taken:
            which, level = np.flatnonzero(levels != _NONE), levels[levels != _NONE]
            points[which] = np.where(self._span(level), absent, points[which])
            points[which, number_column[level]] = number_value[level]
            points[which, level] = np.where(self.falls[rows[which], level], absent[level], present[level])
        return points

    def _span(self, levels: Array) -> Array:
        return self.owner == self.variable[levels, None]


def _tries(
    place: Array, undone: Array | int = _NONE, taken: Array | int = _NONE, second: Array | int = _NONE
) -> Array:
    return np.array(np.broadcast_arrays(place, undone, taken, second))


class Best(NamedTuple):
    """Each row's highest point so far, shape (rows, columns), and its value."""

    point: Array
    value: Array


class Effort(NamedTuple):
    """At most so many `passes`. Besides its nearer end, a number makes one in `stride` of its tries."""

    passes: int
    stride: int = 1


class SignedTerms(NamedTuple):
    """A goal that is a constant plus the sum of the `terms`, times a `sign` for each row."""

    terms: Terms
    sign: Array

    def at(self, rows: Array, column: int, values: Array) -> Array:
        """One column's term, for `values` of the shape (tries, rows)."""
        found = self.terms(slice(column, column + 1), torch.from_numpy(values).reshape(-1, 1))
        return self.sign[rows] * found.numpy().reshape(values.shape)

    def by_level(self, region: Region) -> Array:
        """What each level adds to each recorded row's goal."""
        assert region.switches is not None
        values, encoding = (
            self.terms(slice(None), region.x[0])[None],
            region.switches.encoding.through(self.terms),
        )
        return (
            self.sign[:, None]
            * encoding.change(values, torch.ones_like(values[:, :1, None]))[0, :, 0].numpy()
        )


class CoordinateSearch:
    """Coordinate search. It changes one number or one categorical variable at a time, in all rows at once.

    Asking the model about a try costs as much as a row is wide. If the goal's `parts` are known, it is only
    asked about those tries that gain.

    Attributes:
        point, value: As in `Best`, beginning with a copy of `start`.
    """

    def __init__(self, goal: Goal, region: Region, start: Best, parts: SignedTerms | None = None) -> None:
        self.goal, self.region, self.start, self.parts = goal, region, start, parts
        self.point, self.value = start.point.copy(), start.value.copy()
        self.low, self.high = (end[0].numpy() for end in region.box)

    def offer(self, *points: Array) -> None:
        """Move each row to the highest of the `points`, if that is a gain. Repeats cost no call."""
        stacked = np.array([self.point, *points])
        which, rows = np.nonzero([(stacked[:k] != stacked[k]).any(2).all(0) for k in range(1, len(stacked))])
        self._take(rows, stacked[which + 1, rows])

    def run(self, effort: Effort, turn: int, hints: Mapping[int, Array]) -> None:
        """Numbers try other values, and categories their levels. A row stops when a pass gains it little.

        Args:
            turn: Counts the searches of a sweep. Each has other tries due, and other values between the ends.
            hints: For some columns, a value for each row to try; NaN for none.
        """
        coordinates = [(column, True) for column in np.flatnonzero((self.low < self.high).any(0)).tolist()]
        if (switches := self.region.switches) is not None:
            gains = None if self.parts is None else self.parts.by_level(self.region)
            tries = LevelTries(self.region.x[0].numpy(), switches, self.point, gains)
            levels = (switches.uncounted + switches.counted)[0].any(0)
            coordinates += [(variable, False) for variable in switches.variable[0, levels].unique().tolist()]
        count, until = len(coordinates), np.full(len(self.point), len(coordinates))
        for step, (index, is_number) in enumerate(coordinates * effort.passes):
            if len(rows := np.flatnonzero(step < until)) == 0:
                break
            before, beat = self.value.copy(), turn + step // count
            if is_number:
                due = (beat + step % count + np.arange(3)) % effort.stride == 0
                share = (0.5 + beat * _GOLDEN_SHARE) % 1
                gained = self._take(*self._numbers(rows, index, share, hints.get(index), due))
            else:
                gained = self._take(*tries.of_variable(rows, index))
                tries.note_changes(gained)
            now = self.value[gained]
            with np.errstate(invalid="ignore", over="ignore"):
                worth = now - before[gained] >= _WORTH_GOING_ON * (now - self.start.value[gained])
            until[gained[worth]] = step + count + 1

    def _numbers(self, rows: Array, column: int, share: float, hint: Array | None, due: Array) -> Proposals:
        """The nearer end; and, as far as they are `due`, the far end, a value between and the hint."""
        low, high, now = (each[rows, column] for each in (self.low, self.high, self.point))
        ends = np.where(now <= low / 2 + high / 2, [low, high], [high, low])
        tries = np.array([*ends, (1 - share) * low + share * high, low if hint is None else hint[rows]])
        new = (tries != now) & np.append(True, due)[:, None] & (low < high)
        new[2:] &= (low < tries[2:]) & (tries[2:] < high)
        if self.parts is not None:
            terms = self.parts.at(rows, column, np.vstack([now, tries]))
            new &= terms[1:] > terms[0]
        which, place = new.nonzero()
        points = self.point[rows[place]]
        points[:, column] = tries[which, place]
        return rows[place], points

    def _take(self, rows: Array, points: Array) -> Array:
        """One call of the model for all proposals. Each row takes its highest, if that is a gain."""
        if len(rows) == 0:
            return rows
        values, known = self.goal(rows)(torch.from_numpy(points)).numpy(), self.value[rows]
        better = np.flatnonzero(values > known * (1 + _ROUNDING * np.sign(known)))
        ranked = better[np.argsort(-values[better], kind="stable")]
        gained, first = np.unique(rows[ranked], return_index=True)
        self.point[gained], self.value[gained] = points[ranked[first]], values[ranked[first]]
        return gained
