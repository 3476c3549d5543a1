"""A cause's cumulative incidence, from the cumulative hazards of all causes. See docs/competing.md.

Between two knots, survival's fall is shared among the causes in proportion to the rises of their hazards.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.data.blocks import blocks
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import Predictor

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
# However many rows there are, a model is asked about at least this many knots at a time.
_FEWEST_KNOTS = 8


def incidence(own: Hazard, others: Hazard, rows: int, knots: Tensor, times: Tensor) -> Tensor:
    """Shape (rows, times). It rises with `own` at any time, and falls with `others`.

    Each time is reached in one step from the last knot up to it, so it does not depend on the other times.
    """
    place = torch.searchsorted(knots, times.contiguous(), right=True)
    knots = knots[: int(place.max()) if len(times) else 0]
    # The two hazards and the incidence: at the latest knot so far, and at the knot before each time.
    latest = [torch.zeros(rows, 1, dtype=torch.float64)] * 3
    before = [each.expand(rows, len(times)).clone() for each in latest]
    for part in blocks(len(knots), min(4 * rows, 2**18 // _FEWEST_KNOTS)) if len(knots) else ():
        hazards = [_read(hazard, knots[part]) for hazard in (own, others)]
        starts = [torch.cat([last, each[:, :-1]], 1) for last, each in zip(latest, hazards, strict=False)]
        values = [*hazards, latest[2] + _share(*starts, *hazards).cumsum(1)]
        asked = ((place > part.start) & (place <= part.stop)).nonzero()[:, 0]
        for kept, value in zip(before, values, strict=True):
            kept[:, asked] = value[:, place[asked] - 1 - part.start]
        latest = [value[:, -1:] for value in values]
    return (before[2] + _share(before[0], before[1], _read(own, times), _read(others, times))).clamp(max=1)


def incidence_on_grid(own: Tensor, others: Tensor) -> Tensor:
    """The same from the hazards at rising times, each (rows, times), which are then the only knots."""
    hazards = [each.clamp(max=_LARGEST_HAZARD) for each in (own, others)]
    return _share(*(pad(each[:, :-1], (1, 0)) for each in hazards), *hazards).cumsum(1).clamp(max=1)


def choose_knots(predictors: Sequence[Predictor], train: Outcomes) -> Array:
    """For step curves, the ends of the stretches in which one cause alone rises. That loses nothing.

    Smooth curves are read at quantiles of the event times, at equal steps of the follow-up, and at powers.
    """
    steps = [each.step_times for each in predictors]
    known = [each for each in steps if each is not None]
    if len(known) < len(steps):
        last = train.time.max()
        times = np.append(train.time[train.ended & (train.time > 0)], last)
        shares = np.linspace(0, 1, _STEPS + 1)
        parts = times.min() * 2**_BEFORE, np.quantile(times, shares), last * shares[1:], last * 2**_AFTER
        return np.unique(np.concatenate(parts))
    times = np.unique(np.concatenate(known))
    rising = np.array([np.isin(times, each) for each in known])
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


def _share(own_start: Tensor, others_start: Tensor, own_end: Tensor, others_end: Tensor) -> Tensor:
    own = (own_end - own_start).clamp(min=0)
    rise = (own + (others_end - others_start).clamp(min=0)).clamp(min=_SMALLEST_RISE)
    return torch.exp(-own_start - others_start) * torch.expm1(-rise) * (-own / rise)
