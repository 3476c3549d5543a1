"""Finding the input in each row's region at which some value is highest, without gradients."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from robustsurv.attacks.climbing import Goal
from robustsurv.attacks.level_tries import LevelTries
from robustsurv.bounds.region import Region
from robustsurv.bounds.writes import Terms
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
        values, writes = (
            self.terms(slice(None), region.x[0])[None],
            region.switches.writes.through(self.terms),
        )
        return (
            self.sign[:, None] * writes.change(values, torch.ones_like(values[:, :1, None]))[0, :, 0].numpy()
        )


class Search:
    """Coordinate search. It changes one number or one categorical field at a time, in all rows at once.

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
        """Each number tries other values, and each field its levels. A row stops when a pass gains it little.

        Args:
            turn: Counts the searches of a sweep. Each has other tries due, and other values between the ends.
            hints: For some columns, a value for each row to try; NaN for none.
        """
        coordinates = [(column, True) for column in np.flatnonzero((self.low < self.high).any(0)).tolist()]
        if (switches := self.region.switches) is not None:
            gains = None if self.parts is None else self.parts.by_level(self.region)
            tries = LevelTries(self.region.x[0].numpy(), switches, self.point, gains)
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
                gained = self._take(*tries.of_field(rows, index))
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
