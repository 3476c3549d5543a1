"""Finding, for each row on its own, the input in its region at which some value is highest."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array

# Maps rows (rows, columns) to one value per row.
RowValue = Callable[[Tensor], Tensor]
# Gives the `RowValue` of the rows at some positions. A loss needs them to look up the rows' outcomes.
Goal = Callable[[Array], RowValue]

# Shares of the radius. Extremes of a piecewise-linear network lie mostly at corners, so the first steps
# jump between corners; the later ones close in on a ridge inside the box.
_STEPS = (2, 2, 1, 1, 0.5, 0.25, 0.1)
_SEARCH_PASSES = 2
# A search asks about this many points at once, or as many as there are rows. More only cost memory.
_ROWS_PER_CALL = 2048
# Gathering the points that still move costs time too, so it waits until they are fewer than this share.
_WORTH_DROPPING = 0.8


class Best:
    """Each row's highest point so far."""

    def __init__(self, point: Tensor, value: Tensor) -> None:
        self.point, self.value = point, value.nan_to_num(nan=-torch.inf)

    def offer(self, point: Tensor, value: Tensor) -> Tensor:
        better = value > self.value
        self.point, self.value = point.where(better[:, None], self.point), value.where(better, self.value)
        return better


def random_corner(region: Region, generator: torch.Generator) -> Tensor:
    direction = torch.randn(region.x.shape, dtype=region.x.dtype, generator=generator)
    return region.ascend(region.x, direction, 2)[0]


def by_gradient(value: RowValue, region: Region, starts: Sequence[Tensor]) -> Tensor:
    """`climb`, for a value that depends on a row's inputs alone."""
    return climb(lambda _: value, region, starts)


def climb(goal: Goal, region: Region, starts: Sequence[Tensor]) -> Tensor:
    """Projected gradient ascent from all the `starts` at once.

    Where a step leaves a point in place, so would every later, shorter step. Such points drop out.
    """
    rows, point = len(starts[0]), torch.cat(list(starts))
    best, highest = point.clone(), point.new_full((len(point),), -torch.inf)
    active = torch.arange(len(point))
    value, part = goal((active % rows).numpy()), region.rows(active % rows)
    for share in (*_STEPS, None):
        with torch.set_grad_enabled(share is not None):
            moving = point.detach().requires_grad_()
            values = value(moving)
            total = values.sum()
        better = (values > highest[active]).nonzero()[:, 0]
        best[active[better]], highest[active[better]] = point[better], values.detach()[better]
        if share is None:
            break
        gradient = torch.autograd.grad(total, moving)[0].nan_to_num(nan=0)
        point = part.ascend(point[None], gradient[None], share)[0]
        moved = (point != moving).any(1).nonzero()[:, 0]
        if len(moved) == 0:
            break
        if len(moved) < _WORTH_DROPPING * len(active):
            active, point = active[moved], point[moved]
            value, part = goal((active % rows).numpy()), part.rows(moved)
    return best.view(len(starts), rows, -1)[highest.view(-1, rows).argmax(0), torch.arange(rows)]


def by_search(goal: Goal, region: Region, start: Tensor, generator: torch.Generator) -> Tensor:
    """Coordinate search, for a model without gradients: each column tries both ends and a value between."""

    def point_at(position: Tensor) -> Tensor:
        point = region.centre.addcmul(position[None], region.radius).clamp(*region.box)
        return (point if region.switches is None else region.switches.best(point, position[None]))[0]

    movable = region.radius[0] > 0
    if region.switches is not None:
        movable |= (region.switches.free + region.switches.paid)[0] > 0
    offset = (start - region.centre[0]) / region.radius[0]
    best = Best(start, goal(np.arange(len(start)))(start))
    position = offset.where(region.radius[0] > 0, 0).clamp(-1, 1)
    for column in movable.any(0).nonzero()[:, 0].tolist() * _SEARCH_PASSES:
        between = 2 * torch.rand(len(start), dtype=start.dtype, generator=generator) - 1
        # The proposals differ from the best position in this column alone, so none waits for another's value.
        tried = position.repeat(3, 1, 1)
        tried[0, :, column], tried[1, :, column], tried[2, :, column] = -1, 1, between
        points = [point_at(each) for each in tried]
        for each, point, value in zip(tried, points, _new_values(goal, points, best.point), strict=True):
            position = each.where(best.offer(point, value)[:, None], position)
    return best.point


def _new_values(goal: Goal, points: Sequence[Tensor], known: Tensor) -> Tensor:
    """Shape (points, rows), in few calls of the model. A repeat cannot be better, and gets minus infinity."""
    new = torch.ones(len(points), len(known), dtype=torch.bool)
    for index, point in enumerate(points):
        for earlier in (known, *points[:index]):
            new[index] &= (point != earlier).any(1)
    values, stacked = known.new_full(new.shape, -torch.inf), torch.stack(list(points))
    for part in new.nonzero().split(max(len(known), _ROWS_PER_CALL)) if new.any() else ():
        which, rows = part.T
        values[which, rows] = goal(rows.numpy())(stacked[which, rows]).to(values.dtype)
    return values
