"""Steps at which events are tied. There the causes' chances add up, as in Aalen and Johansen's estimate.

Elsewhere their hazards add up. docs/competing.md has the formulas, and the proof of the bands.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.data.blocks import BLOCK_CELLS, blocks
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import LARGEST_LOG, Predictor, tensor

# Maps k + 1 rising times to the rises of each cause's cumulative hazard between them, each (rows, k).
Rises = Callable[[Tensor], list[Tensor]]

# It bounds the work for each row. Beyond it, only the largest ties are read as ties.
MOST_TIES = 1024
# The share of survival that is left where the chances add up to 1 or more. It keeps the hazard finite.
_LEAST_LEFT = 2.0**-53
# However many rows there are, a model is asked about at least this many knots at a time.
_FEWEST_KNOTS = 8


@dataclass(frozen=True)
class Knots:
    """The rising `times` at which the causes' hazards are read.

    Attributes:
        tied: Whether all that happens since the knot before is one step, at which events are tied.
        steps_are_chances: See `Predictor`.
    """

    times: Tensor
    tied: Tensor
    steps_are_chances: bool

    @classmethod
    def of(cls, predictors: Sequence[Predictor], knots: Array, ties: Array) -> Self:
        """The `knots`, with each of the `ties` and a time from which the curves are flat until that."""
        steps, are_chances = step_times(predictors), all(each.steps_are_chances for each in predictors)
        if steps is None:
            before = np.nextafter(ties[ties > np.finfo(float).tiny], 0)
        else:
            # Alone, a cause whose chance is the fall of its curve is read rightly without the cost of a tie.
            ties = ties if are_chances else ties[rising_at(ties, predictors).sum(0) > 1]
            before = steps[:-1][np.isin(steps[1:], ties)]
        times = np.unique(np.concatenate([knots, ties, before]))
        tied = torch.from_numpy(np.isin(times, ties))
        return cls(tensor(times), tied, are_chances)

    def up_to(self, times: Tensor) -> tuple[Self, Tensor]:
        """The knots that these times need, and how many of them each time has reached."""
        place = torch.searchsorted(self.times, times.contiguous(), right=True)
        count = int(place.max()) if len(times) else 0
        return replace(self, times=self.times[:count], tied=self.tied[:count]), place

    def parts(self, rows: int) -> Iterator[tuple[slice, Tensor]]:
        """A few knots at a time, with the positions among them of the tied ones."""
        if len(self.times):
            for part in blocks(len(self.times), min(4 * rows, BLOCK_CELLS // _FEWEST_KNOTS)):
                yield part, self.tied[part].nonzero()[:, 0]

    def edges(self, part: slice) -> Tensor:
        """The times of a part, after the knot before it."""
        return pad(self.times, (1, 0))[part.start : part.stop + 1]

    def chance(self, rise: Tensor) -> Tensor:
        """Of one cause at a tied step, among those who reach it."""
        return rise if self.steps_are_chances else -torch.expm1(-rise)

    def step(self, rises: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The sum of the causes' chances, and how much more hazard that is than the sum of their rises.

        Both grow with each of the rises.
        """
        total = sum(map(self.chance, rises[1:]), self.chance(rises[0]))
        left = (1 - total) * sum(rises[1:], rises[0]).clamp(max=LARGEST_LOG).exp()
        return total, -left.clamp(_LEAST_LEFT, 1).log()

    def excess(self, rises: Rises, rows: int, times: Tensor) -> Tensor:
        """The hazard that the tied steps have added by each time, shape (rows, times)."""
        knots, place = self.up_to(times)
        found, latest = (torch.zeros(rows, width, dtype=torch.float64) for width in (len(times), 1))
        for part, tied in knots.parts(rows):
            added = self.step([each[:, tied] for each in rises(knots.edges(part))])[1]
            values = latest + pad(added, (1, 0)).cumsum(1)
            asked = ((place > part.start) & (place <= part.stop)).nonzero()[:, 0]
            found[:, asked] = values[:, torch.searchsorted(tied, place[asked] - part.start)]
            latest = values[:, -1:]
        return found


def step_times(predictors: Sequence[Predictor]) -> Array | None:
    """The times at which any cause's curves step. None unless every cause's are known."""
    known = [steps for each in predictors if (steps := each.step_times) is not None]
    return np.unique(np.concatenate(known)) if len(known) == len(predictors) else None


def rising_at(steps: Array, predictors: Sequence[Predictor]) -> Array:
    """Whether each cause has each of the steps, shape (causes, steps)."""
    return np.array([np.isin(steps, np.asarray(each.step_times)) for each in predictors])


def choose_ties(predictors: Sequence[Predictor], train: Outcomes, weight: Array) -> Array:
    """The rising times of the steps at which training events are tied, whether or not of one cause."""
    if len(predictors) == 1 or any(each.has_density for each in predictors):
        return np.zeros(0)
    times, group = np.unique(train.time, return_inverse=True)
    events, at_risk = (
        np.bincount(group, weight * train.ended),
        np.bincount(group, weight)[::-1].cumsum()[::-1],
    )
    times, events, at_risk = (each[events > 0] for each in (times, events, at_risk))
    # By weight, so that a row with twice the weight equals two rows.
    tied = np.flatnonzero(_widened(events >= 2 * weight[weight > 0].min()))
    if not all(each.ignores_inputs for each in predictors):
        # What a tie changes is about survival times the square of its chance.
        tied = tied[np.argsort(-(events**2 / at_risk)[tied], kind="stable")[:MOST_TIES]]
    if (steps := step_times(predictors)) is None:
        return np.unique(times[tied].clip(min=np.finfo(float).tiny))
    # A forest may move events up to its next step. scikit-survival's curves take their first step at once.
    return np.unique(steps[np.append(np.searchsorted(steps[:-1], times[tied]), tied[tied == 0])])


def shared_steps(predictors: Sequence[Predictor]) -> Array:
    """The ties that the curves alone show, for a stored model that did not keep them."""
    if (steps := step_times(predictors)) is None:
        return np.zeros(0)
    return steps[_widened(rising_at(steps, predictors).sum(0) > 1)]


def _widened(tied: Array) -> Array:
    """Where most steps are tied, time is discrete, and a late step with one event is no different."""
    return tied | (2 * tied.sum() > len(tied))
