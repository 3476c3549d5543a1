"""Each raw variable as a few pieces: those that a row's errors can reach, and the values to try for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robustsurv.bounds.boxes import padded
from robustsurv.data.moves import Moves
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.models.additive.curves import AdditiveCurves, PiecewiseCubic
from robustsurv.outcomes import Array

# A number has pieces of about equal size, as many as the root of the rows, and smaller ones in its tails.
_MOST_PIECES = 30
_TAILS = np.array([0.01, 0.025])
# A cut keeps this share of an error's size away from the farthest that the error reaches.
_CLEARANCE = 1e-6
# A new value exactly halfway between two observed ones stays below their cut, however its encoding rounds.
_ABOVE_HALFWAY = 1e-13
# Candidates: multiples of the target, also in so many steps; and the present values times or plus these.
_FRESH_SCALES = (0.25, 0.5, 1.0)
_FRESH_STEPS = (2, 3, 4, 6, 10)
_RESCALES = (0.6, 0.8, 1.25)
_NUDGES = (-3, -1, 1, 3)
# More levels or plateaus than this are not nudged one by one.
_MOST_NUDGED = 8
# A level of so many rows takes over half of what the other variables leave out.
_HALF_TRUSTED = 5


@dataclass(frozen=True)
class ReachablePieces:
    """Rows that reach the same pieces share a pattern.

    Attributes:
        pattern: Shape (rows,).
        uncounted, counted: Shape (patterns, pieces). Which are reached without a change of category that
            counts, and with one.
    """

    pattern: Array
    uncounted: Array
    counted: Array | None

    @classmethod
    def of(cls, uncounted: Array, counted: Array | None = None) -> Self:
        packed = np.packbits(uncounted if counted is None else np.hstack([uncounted, counted]), axis=1)
        whole_rows = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
        _, first, pattern = np.unique(whole_rows, return_index=True, return_inverse=True)
        more = None if counted is None or not counted.any() else (uncounted | counted)[first]
        return cls(pattern, uncounted[first], more)

    @cached_property
    def is_own_piece(self) -> bool:
        """Whether no error takes any row to another piece."""
        return self.counted is None and bool((self.uncounted.sum(1) == 1).all())

    def highest(self, values: Array) -> tuple[Array, Array | None]:
        """For `values` (pieces, candidates): each row's highest without a change, and what one would add."""
        highest = _highest(self.uncounted, values)
        gain = None if self.counted is None else _highest(self.counted, values) - highest
        return highest.take(self.pattern, axis=0), None if gain is None else gain.take(self.pattern, axis=0)


def _highest(reached: Array, values: Array) -> Array:
    """For each pattern, which reaches at least one piece."""
    pattern, piece = np.nonzero(reached)
    return np.maximum.reduceat(values[piece], np.searchsorted(pattern, np.arange(len(reached))))


@dataclass(frozen=True)
class StepVariable:
    """A number, whose pieces lie between `cuts`; or a category, whose pieces are its levels.

    Attributes:
        columns: The encoded columns that hold it. Those of a category are its levels', then any twin's.
        cuts: Of a number; or for each level, the value above which its encoded column indicates it.
    """

    is_number: bool
    columns: Array
    cuts: Array
    reachable: ReachablePieces

    @property
    def pieces(self) -> int:
        return len(self.cuts) + self.is_number

    def locate(self, x: Array) -> Array:
        """The piece of each encoded training row."""
        if self.is_number:
            return np.searchsorted(self.cuts, x[:, self.columns[0]])
        return (x[:, self.columns[: self.pieces]] > self.cuts).argmax(1)

    def curves(self, values: Array) -> list[PiecewiseCubic]:
        """One for each of `columns`, for the pieces' `values`."""
        if self.is_number:
            steps = np.flatnonzero(np.diff(values))
            return [PiecewiseCubic.steps(self.cuts[steps], values[np.append(0, steps + 1)])]
        levels = [
            PiecewiseCubic.steps(cut[None], np.array([0, v]))
            for cut, v in zip(self.cuts, values, strict=True)
        ]
        return levels + [PiecewiseCubic.line(0)] * (len(self.columns) - self.pieces)


def flat_except(own: Mapping[int, PiecewiseCubic], columns: int) -> AdditiveCurves:
    """Some of so many encoded `columns` have their `own` curves. The others are 0, and cost no loop."""
    place = np.zeros(columns, dtype=int)
    place[list(own)] = np.arange(len(own)) + 1
    distinct = AdditiveCurves.of([PiecewiseCubic.line(0), *own.values()]).arrays()
    return AdditiveCurves.from_arrays({name: each[place] for name, each in distinct.items()})


def variables(
    x: Array, preprocessor: Preprocessor, moves: Moves, numbers: Mapping[int, Sequence[float]]
) -> list[StepVariable]:
    """Of the encoded rows `x`, which can make these `moves`: the categories, and some `numbers`.

    Those are encoded columns, each with any further cuts.
    """
    twins, positions = preprocessor.schema_.number_of, preprocessor.positions
    following = set(twins.values())
    found = [
        _number(x, j, moves, more) for j, more in numbers.items() if preprocessor.numeric_[j] not in following
    ]
    halfway = (0.5 - preprocessor.offset_) / preprocessor.divisor_
    for name in preprocessor.levels_:
        own = positions[name]
        columns = np.append(own, positions[twins[name]]) if name in twins else own
        reachable = _levels_reached(x[:, own] - halfway[own], own, moves)
        found.append(StepVariable(False, columns, halfway[own], reachable))
    return found


@np.errstate(over="ignore", invalid="ignore")
def _number(x: Array, column: int, moves: Moves, more_cuts: Sequence[float]) -> StepVariable:
    values = x[:, column]
    ends = values - moves.below[:, column], values + moves.above[:, column]
    cuts = np.union1d(_cuts(values, *ends), more_cuts)
    pieces = np.arange(len(cuts) + 1)
    first, last = np.searchsorted(cuts, padded(values, *ends))[..., None]
    counted = None
    if moves.levels is not None and moves.levels.encoding.flips[column]:
        counted = np.repeat(moves.levels.counted[:, [column]], len(pieces), axis=1)
    return StepVariable(
        True, np.array([column]), cuts, ReachablePieces.of((first <= pieces) & (pieces <= last), counted)
    )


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


def _levels_reached(offset: Array, columns: Array, moves: Moves) -> ReachablePieces:
    # In the paper's ball, an indicator that can pass halfway is taken to reach any level.
    crosses = np.where(offset > 0, moves.below[:, columns], moves.above[:, columns]) >= np.abs(offset)
    uncounted = (offset > 0) | crosses.any(1, keepdims=True)
    if moves.levels is None:
        return ReachablePieces.of(uncounted)
    return ReachablePieces.of(
        uncounted | moves.levels.uncounted[:, columns], moves.levels.counted[:, columns]
    )


@dataclass(frozen=True)
class Proposer:
    """The values that the search for steps tries next for one variable.

    Values have the shape (pieces,), and candidates the shape (pieces, candidates).

    Attributes:
        piece, share: Of each of the searched rows.
        target: The smooth model's mean over each piece, centred.
    """

    is_number: bool
    piece: Array
    share: Array
    target: Array

    @cached_property
    def mass(self) -> Array:
        """Each piece's share of the rows, and never 0."""
        return np.bincount(self.piece, self.share, len(self.target)) + 1e-9

    def __call__(self, values: Array, missing: Array) -> Array:
        """Whole numbers, without repeats. `missing` is each row's smooth risk less its other variables'."""
        centred = values - self.mass @ values
        found = [np.outer(self.target, (0, *_FRESH_SCALES, 1.5)), np.outer(centred, _RESCALES)]
        plateau = np.append(0, np.diff(values) != 0).cumsum() if self.is_number else np.arange(len(values))
        if plateau[-1] < _MOST_NUDGED:
            found.append(values[:, None] + _multiples(np.eye(plateau[-1] + 1)[plateau], _NUDGES))
        if not self.is_number:
            found.append(np.outer(self._standing_in(missing), (0.5, 1, 1.5)))
        elif len(values) > 1:
            found += [_multiples(self._coarse, _FRESH_SCALES), *self._edits(values, plateau)]
        whole = np.hstack(found).round().astype(np.int32)
        # A shift of all values changes no order.
        places = {shifted.tobytes(): k for k, shifted in enumerate((whole - whole[0]).T)}
        return whole[:, list(places.values())]

    def _standing_in(self, missing: Array) -> Array:
        """A category that goes with a flattened number can carry some of that number's effect."""
        count = np.bincount(self.piece, minlength=len(self.target))
        centred = self.share * (missing - self.share @ missing)
        means = np.bincount(self.piece, centred, len(self.target)) / self.mass
        return self.target + (means - self.target) * count / (count + _HALF_TRUSTED)

    @cached_property
    def _coarse(self) -> Array:
        """The target in a few steps of about equal height."""
        height = (self.target - self.target.min()) / (np.ptp(self.target) * (1 + 1e-9) or 1)
        groups = [(height * count).astype(int) for count in _FRESH_STEPS]
        sums = [(np.bincount(g, self.mass * self.target)[g], np.bincount(g, self.mass)[g]) for g in groups]
        return np.divide(*np.transpose(sums, (1, 2, 0)))

    def _edits(self, values: Array, plateau: Array) -> list[Array]:
        """A step is added, halved, taken away or moved. Candidate c acts at the cut after piece c."""
        is_left = np.arange(len(values))[:, None] <= np.arange(len(values) - 1)
        # The rest of the plateau on either side of each cut.
        left = is_left & (plateau[:, None] == plateau[:-1])
        right = ~is_left & (plateau[:, None] == plateau[1:])
        below, above, weighted = self.mass @ left, self.mass @ right, self.mass * self.target
        unit_step = (right * below - left * above) / (below + above)
        rise, step = weighted @ right / above - weighted @ left / below, np.diff(values)
        present, heights = values[:, None], values[np.append(0, np.flatnonzero(step) + 1)]
        return [
            present + unit_step * np.where(step == 0, rise, -step),
            present + unit_step * (0.4 * rise - step / 2),
            np.where(left, heights.take(plateau[:-1] - 1, mode="clip"), present),
            np.where(right, heights.take(plateau[1:] + 1, mode="clip"), present),
        ]


def _multiples(candidates: Array, factors: tuple[float, ...]) -> Array:
    return (candidates[..., None] * factors).reshape(len(candidates), -1)
