"""The changes of category that a coordinate search tries."""

import numpy as np
import torch

from robustsurv.bounds.switches import Switches
from robustsurv.outcomes import Array

_NONE = -1


class LevelTries:
    """A try takes back one level that the row holds, and takes up to two. Only at the end is it a whole row.

    Args:
        x, point: The recorded rows, and the search's own, which it changes in place.
        gains: What each level adds to a recorded row's goal, if fields add up. Tries that lose are left out.
    """

    def __init__(self, x: Array, switches: Switches, point: Array, gains: Array | None) -> None:
        self.x, self.point, self.budget, self.writes = x, point, switches.budget, switches.writes
        self.free, self.paid = switches.free[0].numpy() > 0, switches.paid[0].numpy() > 0
        self.field, self.owner = self.writes.field[0].numpy(), self.writes.owner[0].numpy()
        self.falls = self.writes.falls(torch.from_numpy(x)[None])[0].numpy()
        # The last column is that of `_NONE`.
        self.gains = None if gains is None else np.pad(gains, ((0, 0), (0, 1)))
        self.bought = np.full((len(x), min(self.budget, switches.fields)), _NONE)
        self.note_changes(np.arange(len(x)))

    def note_changes(self, rows: Array) -> None:
        """List anew the levels that these `rows` have paid for."""
        place, level = self.paid[rows].nonzero()
        held = self._holds(rows[place], level)
        place, level = place[held], level[held]
        self.bought[rows] = _NONE
        self.bought[rows[place], np.arange(len(place)) - place.searchsorted(place)] = level

    def of_field(self, rows: Array, field: int) -> tuple[Array, Array]:
        """Rows and points for each level. A row that has spent its budget takes back another change."""
        levels = self.writes.levels_by_field[field]
        cells = np.ix_(rows, levels)
        free, paid, bought = self.free[cells], self.paid[cells], self.bought[rows]
        held = (free | paid) & self._holds(*cells)
        others = (bought != _NONE) & (self.field[bought] != field)
        spent = others.sum(1, keepdims=True) >= self.budget
        place, own = held.nonzero()
        tries = [_tries(place, undone=levels[own])]
        place, own = (~held & (free | (paid & ~spent))).nonzero()
        tries.append(_tries(place, taken=levels[own]))
        place, own = (~held & paid & spent).nonzero()
        swap, slot = others[place].nonzero()
        place, taken, undone = place[swap], levels[own[swap]], bought[place[swap], slot]
        tries.append(_tries(place, undone, taken))
        # The field that gives up its change may still take a level that costs none. Only one with a twin has.
        swap = np.flatnonzero(self.writes.twin[0].numpy()[undone] != undone)
        some, second = (
            self.free[rows[place[swap]]] & (self.field == self.field[undone[swap], None])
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
        points, writes = self.point[rows], self.writes
        present, absent, twin, twin_value = (
            each[0].numpy() for each in (writes.present, writes.absent, writes.twin, writes.twin_value)
        )
        which = np.flatnonzero(undone != _NONE)
        points[which] = np.where(self._span(undone[which]), self.x[rows[which]], points[which])
        for levels in taken:
            which, level = np.flatnonzero(levels != _NONE), levels[levels != _NONE]
            points[which] = np.where(self._span(level), absent, points[which])
            points[which, twin[level]] = twin_value[level]
            points[which, level] = np.where(self.falls[rows[which], level], absent[level], present[level])
        return points

    def _span(self, levels: Array) -> Array:
        return self.owner == self.field[levels, None]


def _tries(
    place: Array, undone: Array | int = _NONE, taken: Array | int = _NONE, second: Array | int = _NONE
) -> Array:
    return np.array(np.broadcast_arrays(place, undone, taken, second))
