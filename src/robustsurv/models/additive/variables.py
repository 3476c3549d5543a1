"""Each raw variable as a few pieces, with the pieces that each row's errors can reach."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from robustsurv.bounds.boxes import padded
from robustsurv.data.moves import Moves
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.models.additive.curves import Curve
from robustsurv.outcomes import Array

# A number has pieces of about equal size, as many as the root of the rows, and smaller ones in its tails.
_MOST_PIECES = 30
_TAILS = np.array([0.01, 0.025])
# A cut keeps this share of an error's size away from the farthest that the error reaches.
_CLEARANCE = 1e-6
# A new value exactly halfway between two observed ones stays below their cut, however its encoding rounds.
_ABOVE_HALFWAY = 1e-13
_BEYOND = np.iinfo(np.int32).max // 2


class Reach(NamedTuple):
    """Rows that reach the same pieces share a pattern.

    Attributes:
        pattern: Shape (rows,).
        free, paid: Shape (patterns, pieces). Which are reached at no cost, and with one change of category.
    """

    pattern: Array
    free: Array
    paid: Array | None

    @classmethod
    def of(cls, free: Array, paid: Array | None = None) -> Self:
        packed = np.packbits(free if paid is None else np.hstack([free, paid]), axis=1)
        _, first, pattern = np.unique(packed, return_index=True, return_inverse=True, axis=0)
        return cls(pattern, free[first], None if paid is None or not paid.any() else (free | paid)[first])

    def highest(self, values: Array) -> tuple[Array, Array | None]:
        """For `values` (pieces, candidates): each row's highest free one, and what a change would add."""
        free = np.where(self.free[..., None], values, -_BEYOND).max(1)
        if self.paid is None:
            return free[self.pattern], None
        paid = np.where(self.paid[..., None], values, -_BEYOND).max(1)
        return free[self.pattern], (paid - free)[self.pattern]


@dataclass(frozen=True)
class Variable:
    """A number, whose pieces lie between `cuts`; or a category, whose pieces are its levels.

    Attributes:
        columns: The encoded columns that hold it. Those of a category are its levels', then any twin's.
        cuts: Of a number; or for each level, the value above which its encoded column indicates it.
    """

    is_number: bool
    columns: Array
    cuts: Array
    reach: Reach

    @property
    def pieces(self) -> int:
        return len(self.cuts) + self.is_number

    def locate(self, x: Array) -> Array:
        """The piece of each encoded training row."""
        if self.is_number:
            return np.searchsorted(self.cuts, x[:, self.columns[0]])
        return (x[:, self.columns[: self.pieces]] > self.cuts).argmax(1)

    def curves(self, values: Array) -> list[Curve]:
        """One for each of `columns`, for the pieces' `values`."""
        if self.is_number:
            steps = np.flatnonzero(np.diff(values))
            return [Curve.steps(self.cuts[steps], values[np.append(0, steps + 1)])]
        levels = [Curve.steps(cut[None], np.array([0, v])) for cut, v in zip(self.cuts, values, strict=True)]
        return levels + [Curve.line(0)] * (len(self.columns) - self.pieces)


def variables(x: Array, preprocessor: Preprocessor, moves: Moves) -> list[Variable]:
    """Of the encoded rows `x`, which can make these `moves`."""
    twins, positions = preprocessor.schema_.twins, preprocessor.positions
    following = set(twins.values())
    found = [_number(x, j, moves) for j, name in enumerate(preprocessor.numeric_) if name not in following]
    halfway = (0.5 - preprocessor.offset_) / preprocessor.divisor_
    for name in preprocessor.levels_:
        own = positions[name]
        columns = np.append(own, positions[twins[name]]) if name in twins else own
        reach = _levels_reached(x[:, own] - halfway[own], own, moves)
        found.append(Variable(False, columns, halfway[own], reach))
    return found


@np.errstate(over="ignore", invalid="ignore")
def _number(x: Array, column: int, moves: Moves) -> Variable:
    values = x[:, column]
    ends = values - moves.below[:, column], values + moves.above[:, column]
    cuts = _cuts(values, *ends)
    pieces = np.arange(len(cuts) + 1)
    first, last = np.searchsorted(cuts, padded(values, *ends))[..., None]
    paid = None
    if moves.levels is not None and moves.levels.writes.flips[column]:
        paid = np.repeat(moves.levels.paid[:, [column]], len(pieces), axis=1)
    return Variable(True, np.array([column]), cuts, Reach.of((first <= pieces) & (pieces <= last), paid))


def _cuts(values: Array, lowest: Array, highest: Array) -> Array:
    """Halfway between observed values, and out of reach of each value that many rows share."""
    distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
    middles = (distinct[:-1] + distinct[1:]) / 2 + np.minimum(np.diff(distinct) / 4, _ABOVE_HALFWAY)
    # Before and after each distinct value.
    halfway = np.pad(middles, 1, constant_values=(-np.inf, np.inf))
    pieces = min(round(len(values) ** 0.5), _MOST_PIECES)
    shares = np.concatenate([_TAILS, np.arange(1, pieces) / pieces, 1 - _TAILS])
    even = np.searchsorted(counts.cumsum(), shares * len(values)).clip(max=len(distinct) - 2) + 1
    common = np.flatnonzero(counts > max(len(values) / pieces, 2))
    low, high = lowest[first[common]], highest[first[common]]
    margin = _CLEARANCE * (high - low)
    clear = np.minimum(low - margin, halfway[common]), np.maximum(high + margin, halfway[common + 1])
    cuts = np.concatenate([halfway[even], *clear])
    return np.unique(cuts[(distinct[0] < cuts) & (cuts < distinct[-1])])


def _levels_reached(offset: Array, columns: Array, moves: Moves) -> Reach:
    # In the paper's ball, an indicator that can pass halfway is taken to reach any level.
    crosses = np.where(offset > 0, moves.below[:, columns], moves.above[:, columns]) >= np.abs(offset)
    free = (offset > 0) | crosses.any(1, keepdims=True)
    if moves.levels is None:
        return Reach.of(free)
    return Reach.of(free | moves.levels.free[:, columns], moves.levels.paid[:, columns])
