"""A cause's cumulative incidence, from the cumulative hazards of all causes.

Between two knots the hazards add up, and survival's fall is shared among the causes in proportion to their
rises. At a step with tied events the causes' chances add up, as in Aalen and Johansen's estimate.
`CauseSpecific` gives those chances.

Why the bands hold. Let V be the chance that the cause comes first, for a patient who reaches a step. It is
``q + s V'``, where q is the cause's share of the step, s the share that goes on, and V' the next step's V.
Since V' lies in [0, 1], V rises with the cause's own increment and falls with every other's, at tied steps
too, scaled down or not. The band's low end takes the cause's lowest curve and the others' highest, and the
high end the reverse. There are three cases:

1. Proportional hazards. The lowest curve has the smallest increment at every step, and the highest the
   largest. That settles it.
2. Other curves, without ties or with two causes. Raising another cause's curve at one time moves some d of
   its hazard from the next step into this one. That lowers this step's V by at least ``d s V'``, and raises
   V' by at most ``d V'``. So the incidence does not rise. The same holds for ``1 - V`` and the cause's own
   curve.
3. Other curves, with ties among three or more causes. There a higher competing curve can give a higher
   incidence, so each increment is bounded too. The incidence is the integral of a weight over the fall of the
   cause's own curve. The weight is the product of the others' curves, of what each earlier tie leaves beside
   what the curves alone would leave, and of this step's scaling. It never rises with time, and its last two
   factors fall with every increment. So the low end takes those from the largest increments, and the high end
   from the smallest.

Overall survival is the product of the causes' curves and of those factors for ties, and is bounded as in the
third case.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.blocks import BLOCK_CELLS, blocks
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import Predictor, finite_exp, tensor
from robustsurv.survival.risk_sets import RiskSets

# Maps times to every row's cumulative hazard, shape (rows, times).
Hazard = Callable[[Tensor], Tensor]
# Maps k + 1 rising times to the rises of each cause's cumulative hazard between them, each (rows, k).
Rises = Callable[[Tensor], list[Tensor]]

# It bounds the work for each row. Beyond it, only the largest ties are read as ties.
MOST_TIES = 1024
# The share of survival that is left where the chances add up to 1 or more. It keeps the hazard finite.
_LEAST_LEFT = 2.0**-53
# However many rows there are, a model is asked about at least this many knots at a time.
_FEWEST_KNOTS = 8

# It bounds the work for each row. Beyond it, step curves are read at only some of their steps.
MOST_KNOTS = 2048
_STEPS = 40
# Powers of 2 of the first and of the last time, so that hazards are also followed outside the data.
_BEFORE, _AFTER = np.arange(-4.0, 0), np.arange(1, 81) / 16
# Survival is 0 long before this, and a difference of two such hazards is not NaN.
_LARGEST_HAZARD = 1e100
# A smaller rise shares out nothing, and dividing by its square keeps gradients finite.
_SMALLEST_RISE = 1e-150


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
        left = (1 - total) * finite_exp(sum(rises[1:], rises[0]))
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
    sets = RiskSets(train.time)
    events = sets.ending(train.ended, weight)
    times, events, at_risk = (each[events > 0] for each in (sets.times, events, sets.at_risk(weight)))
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


def incidence(
    hazards: Sequence[Hazard], rows: int, knots: Knots, times: Tensor, at_ties: Rises | None = None
) -> Tensor:
    """Of the first of the causes, shape (rows, times).

    Each time is reached in one step from the last knot up to it, so it does not depend on the other times.

    Args:
        at_ties: Bounds that stand for the hazards' own rises where a tied step adds up the causes' chances.
    """
    knots, place = knots.up_to(times)
    # Each hazard, the ties' excess and the incidence: at the latest knot, and at the one before each time.
    latest = [torch.zeros(rows, 1, dtype=torch.float64)] * (len(hazards) + 2)
    before = [each.expand(rows, len(times)).clone() for each in latest]
    for part, tied in knots.parts(rows):
        ends = [_read(hazard, knots.times[part]) for hazard in hazards]
        starts = [torch.cat([last, each[:, :-1]], 1) for last, each in zip(latest, ends, strict=False)]
        rises = [(end - start).clamp(min=0) for start, end in zip(starts, ends, strict=True)]
        excess = latest[-2].expand_as(ends[0])
        passed = sum(starts, excess)
        if len(tied):
            chance, added = _with_ties(knots, tied, rises, at_ties(knots.edges(part)) if at_ties else rises)
            passed, excess = passed + pad(added[:, :-1], (1, 0)), excess + added
        else:
            chance = _chance(rises)
        values = [*ends, excess, latest[-1] + (torch.exp(-passed) * chance).cumsum(1)]
        asked = ((place > part.start) & (place <= part.stop)).nonzero()[:, 0]
        for kept, value in zip(before, values, strict=True):
            kept[:, asked] = value[:, place[asked] - 1 - part.start]
        latest = [value[:, -1:] for value in values]
    *starts, excess, found = before
    rises = [(_read(each, times) - start).clamp(min=0) for each, start in zip(hazards, starts, strict=True)]
    return (found + torch.exp(-sum(starts, excess)) * _chance(rises)).clamp(max=1)


def incidence_on_grid(hazards: Sequence[Hazard], grid: Tensor) -> Tensor:
    """The same with these rising times as the only knots, none of them tied."""
    values = [pad(_read(hazard, grid), (1, 0)) for hazard in hazards]
    chance = _chance([each.diff().clamp(min=0) for each in values])
    return (torch.exp(-sum(values[1:], values[0])[:, :-1]) * chance).cumsum(1).clamp(max=1)


def rises_of(hazards: Sequence[Hazard], edges: Tensor) -> list[Tensor]:
    return [_read(hazard, edges).diff().clamp(min=0) for hazard in hazards]


def choose_knots(predictors: Sequence[Predictor], train: Outcomes) -> Array:
    """For step curves, the ends of the stretches in which one cause alone rises. That loses nothing.

    Smooth curves are read at quantiles of the event times, at equal steps of the follow-up, and at powers.
    """
    if (times := step_times(predictors)) is None:
        last = train.time.max()
        times = np.append(train.time[train.ended & (train.time > 0)], last)
        shares = np.linspace(0, 1, _STEPS + 1)
        parts = times.min() * 2**_BEFORE, np.quantile(times, shares), last * shares[1:], last * 2**_AFTER
        return np.unique(np.concatenate(parts))
    rising = rising_at(times, predictors)
    goes_on = (rising[:, :-1] == rising[:, 1:]).all(0) & (rising[:, 1:].sum(0) == 1)
    knots = times[np.append(~goes_on, True)[: len(times)]]
    if len(knots) <= MOST_KNOTS or all(each.ignores_inputs for each in predictors):
        return knots
    # Half of them by rank. The rest go by the log of the number of knots that remain, since a late step
    # rests on few rows and is large.
    by_rank, late = np.linspace(1, len(knots), MOST_KNOTS // 2), np.geomspace(1, len(knots), MOST_KNOTS // 2)
    return knots[np.unique(len(knots) - np.append(by_rank, late).round().astype(int))]


def _read(hazard: Hazard, times: Tensor) -> Tensor:
    return hazard(times).clamp(max=_LARGEST_HAZARD)


def _with_ties(
    knots: Knots, tied: Tensor, rises: Sequence[Tensor], bounds: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """`_chance` where the steps at the positions `tied` are ties, and the excess hazard up to each step."""
    everywhere = len(tied) == rises[0].shape[1]  # as with coarse times, which then need no copies
    own, *bounds = (each if everywhere else each.index_select(1, tied) for each in (rises[0], *bounds))
    total, added = knots.step(bounds)
    chance = knots.chance(own) / total.clamp(min=1)
    if not everywhere:
        chance = _chance(rises).index_copy(1, tied, chance)
        added = torch.zeros_like(chance).index_copy_(1, tied, added)
    return chance, added.cumsum(1)


def _chance(rises: Sequence[Tensor]) -> Tensor:
    """Of the first cause between two knots, among those who reach the first of them."""
    total = sum(rises[1:], rises[0]).clamp(min=_SMALLEST_RISE)
    return torch.expm1(-total) * (-rises[0] / total)
