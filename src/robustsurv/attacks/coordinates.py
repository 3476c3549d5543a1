"""Finding the input in each row's region at which some value is highest, without gradients."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch

from robustsurv.attacks.climbing import Goal
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array

# A smaller relative gain is the rounding of a matrix product, which differs from call to call.
_ROUNDING = 1e-12
# A row goes on for a gain of at least this share of all that it has gained since the start.
_WORTH_GOING_ON = 0.1
_GOLDEN_SHARE = (5**0.5 - 1) / 2

# The positions of some rows, and a point for each. A row may come several times.
Proposals = tuple[Array, Array]


class Best(NamedTuple):
    """Each row's highest point so far, shape (rows, columns), and its value."""

    point: Array
    value: Array


class Effort(NamedTuple):
    """At most so many `passes`. Besides its nearer end, a number makes one in `stride` of its tries."""

    passes: int
    stride: int = 1


class Search:
    """Coordinate search. It changes one number or one categorical field at a time, in all rows at once.

    Attributes:
        point, value: As in `Best`, beginning with a copy of `start`.
    """

    def __init__(self, goal: Goal, region: Region, start: Best) -> None:
        self.goal, self.region, self.start = goal, region, start
        self.point, self.value = start.point.copy(), start.value.copy()
        self.low, self.high = (end[0].numpy() for end in region.box)

    def offer(self, *points: Array) -> None:
        """Move each row to the highest of the `points`, if that is a gain. Repeats cost no call."""
        stacked = np.array([self.point, *points])
        which, rows = np.nonzero([(stacked[:k] != stacked[k]).any(2).all(0) for k in range(1, len(stacked))])
        self._take(rows, stacked[which + 1, rows])

    def run(self, effort: Effort, turn: int, hints: Mapping[int, Array]) -> None:
        """Each number tries other values, and each field its levels. A row stops when a pass gains it little.

        Args:
            turn: Counts the searches of a sweep. Each has other tries due, and other values between the ends.
            hints: For some columns, a value for each row to try; NaN for none.
        """
        coordinates = [(column, True) for column in np.flatnonzero((self.low < self.high).any(0)).tolist()]
        if (switches := self.region.switches) is not None:
            levels = (switches.free + switches.paid)[0].any(0)
            coordinates += [(field, False) for field in switches.field[0, levels].unique().tolist()]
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
                gained = self._take(*map(np.concatenate, zip(*self._levels(rows, index), strict=True)))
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
        which, place = new.nonzero()
        points = self.point[rows[place]]
        points[:, column] = tries[which, place]
        return rows[place], points

    def _levels(self, rows: Array, field: int) -> Iterator[Proposals]:
        """Each level of one field. A row that has spent its budget takes back another change for it."""
        switches = self.region.switches
        assert switches is not None
        owner, span, target = (each[0].numpy() for each in (switches.field, switches.span, switches.target))
        x, free, paid = (each[0].numpy()[rows] for each in (self.region.x, switches.free, switches.paid))
        point = self.point[rows]
        held = (free + paid > 0) & (point > x) & ~np.isclose(point, x)
        others = held & (paid > 0) & (owner != field)
        spent = others.sum(1, keepdims=True) >= switches.budget
        place, level = (held & (owner == field)).nonzero()
        yield rows[place], np.where(span[level], x[place], point[place])
        untried = ~held & (owner == field)
        place, level = (untried & (free + paid * ~spent > 0)).nonzero()
        yield rows[place], np.where(span[level], target[level], point[place])
        place, level = (untried & (paid * spent > 0)).nonzero()
        swap, undone = others[place].nonzero()
        place, level = place[swap], level[swap]
        swapped = np.where(span[level], target[level], np.where(span[undone], x[place], point[place]))
        yield rows[place], swapped
        # The field that gives up its change may still take a level that costs none.
        swap, level = ((free[place] > 0) & (owner == owner[undone, None])).nonzero()
        yield rows[place[swap]], np.where(span[level], target[level], swapped[swap])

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
