"""A cause's cumulative incidence, from the cumulative hazards of all causes. See docs/competing.md.

Between two knots, survival's fall is shared among the causes in proportion to the rises of their hazards.
At a step with tied events, each cause takes its own chance.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.ties import Knots, Rises, rising_at, step_times

# Maps times to every row's cumulative hazard, shape (rows, times).
Hazard = Callable[[Tensor], Tensor]

# It bounds the work for each row. Beyond it, step curves are read at only some of their steps.
MOST_KNOTS = 2048
_STEPS = 40
# Powers of 2 of the first and of the last time, so that hazards are also followed outside the data.
_BEFORE, _AFTER = np.arange(-4.0, 0), np.arange(1, 81) / 16
# Survival is 0 long before this, and a difference of two such hazards is not NaN.
_LARGEST_HAZARD = 1e100
# A smaller rise shares out nothing, and dividing by its square keeps gradients finite.
_SMALLEST_RISE = 1e-150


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
