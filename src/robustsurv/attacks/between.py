"""Real inputs whose risks lie between a row's extremes. To swap a pair, a row may need one of those."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.region import Region

_BLENDS, _MIXTURES = 7, 8


def points_between(low: Tensor, high: Tensor, region: Region, rugged: bool, seed: int) -> Iterator[Tensor]:
    """Points on the line from `low` to `high`, and for a `rugged` model also off it.

    Along that line a step function takes few values, and in no order. So the others take some numbers from
    each end, and draw one anew.
    """
    (least, most), numbers = (end[0] for end in region.box), region.radius[0] > 0

    def whole(point: Tensor, share: float) -> Tensor:
        # Only the box is convex. Categories come from the nearer end, whole.
        return point.clamp(least, most).where(numbers, low if share < 0.5 else high)

    for share in _shares(_BLENDS):
        yield whole(torch.lerp(low, high, share), share)
    if not rugged:
        return
    generator, differs = np.random.default_rng(seed), numbers & (low != high)
    for share in _shares(_MIXTURES):
        lots = torch.from_numpy(generator.random(low.shape)).where(differs, 2)
        # Each row puts the numbers in which its ends differ in a random order, and turns at one of them.
        turn = lots.sort(1).values.gather(1, (share * differs.sum(1, keepdim=True)).long())
        position = torch.from_numpy(generator.uniform(-1, 1, (len(low), 1)))
        drawn = region.centre[0].addcmul(position, region.radius[0])
        yield whole(drawn.where(differs & (lots == turn), high.where(lots < turn, low)), share)


def _shares(count: int) -> list[float]:
    return [step / (count + 1) for step in range(1, count + 1)]
