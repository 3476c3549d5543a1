"""The lowest and highest predictions that search reaches for each row. They need no outcomes."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.ascent import RowValue
from robustsurv.attacks.profiles import Sides, both_sides, column_profiles, guessed_ends
from robustsurv.attacks.random_errors import drawn_rows
from robustsurv.attacks.row_search import Best, CoordinateSearch, Effort, both_ways, climb, random_corner
from robustsurv.blocks import NETWORK_CELLS
from robustsurv.bounds.network import device_blocks
from robustsurv.bounds.region import Region
from robustsurv.devices import CPU
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor, tensor

_EFFORT = Effort(passes=3)
# Random starts lead off a plateau that no single column can leave.
_DRAWS = 8
# The last pass stays within this share of each interval's half-width.
_NEAR = 0.2


def searched_survival(predictor: Predictor, region: Region, times: Array) -> tuple[Array, Array]:
    """The lowest and the highest survival at the inputs that were found, each (rows, times)."""
    at = tensor(times)
    low = high = predictor.forecast(region.x[0]).survival(times)
    values = [partial(_log_hazard, predictor, time) for time in at.unique()]
    for value in [predictor.risk] if predictor.ordered_by_risk and len(values) > 1 else values:
        # Every input is read at every time, so that both ends fall as the curves do.
        for points in extreme_inputs(value, region, predictor.has_gradients, device=predictor.device):
            survival = predictor.forecast(points).survival(times)
            low, high = np.minimum(low, survival), np.maximum(high, survival)
    return low, high


def extreme_inputs(
    value: RowValue, region: Region, gradients: bool, seed: int = 0, device: torch.device = CPU
) -> tuple[Tensor, Tensor]:
    """Each row where its `value` is lowest, and where it is highest. A call of `value` serves many rows."""
    sides = both_sides(column_profiles(value, region, np.random.default_rng(seed)))
    parts = device_blocks(region.x.shape[1], (4 if gradients else 1) * NETWORK_CELLS, device)
    found = [_both_ends(value, region.rows(rows), sides, gradients, seed) for rows in parts]
    lowest, highest = torch.from_numpy(np.concatenate(found, axis=1))
    return lowest, highest


def _both_ends(value: RowValue, region: Region, sides: Sides, gradients: bool, seed: int) -> Array:
    """Shape (2, rows, columns). Each row comes twice, so that one call serves both of its ends."""
    count, clean = region.x.shape[1], value(region.x[0])
    goal, both = both_ways(value, count), region.rows(torch.arange(count).repeat(2))
    search = CoordinateSearch(
        goal, both, Best(both.x[0].numpy(), torch.cat([-clean, clean]).double().numpy())
    )
    guess, peaks = guessed_ends(sides, search.point, search.low, search.high)
    search.offer(guess)
    generator = torch.Generator().manual_seed(seed)
    if gradients:
        starts = [torch.from_numpy(search.point), random_corner(both, generator)]
        search.offer(climb(goal, both, starts).numpy())
    else:
        search.offer(*(rows.numpy() for rows in drawn_rows(both, _DRAWS, seed)))
    search.run(_EFFORT, 0, peaks)
    # Where columns interact, a better place may lie two changes away, past worse ones. So the search starts
    # again from the best of some random corners.
    again = CoordinateSearch(goal, both, Best(search.point, np.full(2 * count, -np.inf)))
    again.offer(*(random_corner(both, generator).numpy() for _ in range(_DRAWS)))
    again.run(_EFFORT, _EFFORT.passes, peaks)
    search.offer(again.point)
    search.offer(_refined(search))
    return search.point.reshape(2, count, -1)


def _refined(search: CoordinateSearch) -> Array:
    """A pass near each point closes in on a peak between an interval's ends."""
    point, (low, high) = torch.from_numpy(search.point)[None], search.region.box
    near = _NEAR * search.region.radius
    around = Region(point, near.minimum(point - low), near.minimum(high - point))
    closer = CoordinateSearch(search.goal, around, Best(search.point, search.value))
    closer.run(Effort(passes=1), 1, {})
    return closer.point.clip(search.low, search.high)


def _log_hazard(predictor: Predictor, time: Tensor, x: Tensor) -> Tensor:
    """On this scale the columns of most models add up, which their profiles rely on."""
    return predictor.rough_hazard(x, time[None])[:, 0].clamp(1e-300, 1e300).log()
