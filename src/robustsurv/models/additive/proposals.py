"""The values that the search for steps tries next for one variable's pieces."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustsurv.outcomes import Array

_FRESH_SCALES = (0.25, 0.5, 1.0)
_FRESH_STEPS = (2, 3, 4, 6, 10)
_RESCALES = (0.6, 0.8, 1.25)
_NUDGES = (-3, -1, 1, 3)
# More levels or plateaus than this are not nudged one by one.
_MOST_NUDGED = 8
# A level of so many rows takes over half of what the other variables leave out.
_HALF_TRUSTED = 5


@dataclass(frozen=True)
class Proposer:
    """Values have the shape (pieces,), and candidates the shape (pieces, candidates).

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
            found.append(values[:, None] + np.kron(np.eye(plateau[-1] + 1)[plateau], _NUDGES))
        if not self.is_number:
            found.append(np.outer(self._standing_in(missing), (0.5, 1, 1.5)))
        elif len(values) > 1:
            found += [np.kron(self._coarse, _FRESH_SCALES), *self._edits(values, plateau)]
        whole = np.hstack(found).round().astype(np.int32)
        # A shift of all values changes no order.
        return np.array(list({(each - each[0]).tobytes(): each for each in whole.T}.values())).T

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
