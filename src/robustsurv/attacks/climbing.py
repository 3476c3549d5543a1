"""Finding the input in each row's region at which some value is highest, by gradients."""

from collections.abc import Callable, Sequence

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
# A point goes on while its next step promises this share of what a step across the box does, over its best.
_WORTH_A_STEP = 0.03
# Gathering the points that still move costs time too, so it waits until they are fewer than this share.
_WORTH_DROPPING = 0.8


def random_corner(region: Region, generator: torch.Generator) -> Tensor:
    direction = torch.randn(region.x.shape, dtype=region.x.dtype, generator=generator)
    return region.ascend(region.x, direction, 2)[0]


def by_gradient(value: RowValue, region: Region, starts: Sequence[Tensor]) -> Tensor:
    """`climb`, for a value that depends on a row's inputs alone."""
    return climb(lambda _: value, region, starts)


def climb(goal: Goal, region: Region, starts: Sequence[Tensor]) -> Tensor:
    """Projected gradient ascent from all the `starts` at once.

    A point drops out when, by its own gradient, its next step would not get well above its row's best.
    """
    rows, point = len(starts[0]), torch.cat(list(starts))
    best, highest = point.clone(), point.new_full((len(point),), -torch.inf)
    active, going = torch.arange(len(point)), torch.ones(len(point), dtype=torch.bool)
    value, part = goal((active % rows).numpy()), region.rows(active % rows)
    for share in (*_STEPS, None):
        values, gradient = (value(point), None) if share is None else _with_gradient(value, point)
        better = (going & (values > highest[active])).nonzero()[:, 0]
        best[active[better]], highest[active[better]] = point[better], values[better]
        if share is None or gradient is None:
            break
        before, point = point, part.ascend(point[None], gradient[None], share)[0]
        promised = values + (gradient * (point - before)).sum(1)
        margin = _WORTH_A_STEP * (gradient.abs() * part.radius[0]).sum(1)
        bar = highest.view(-1, rows).amax(0)[active % rows] + margin
        going &= promised > bar
        kept = going.nonzero()[:, 0]
        if len(kept) == 0:
            break
        if len(kept) < _WORTH_DROPPING * len(active):
            active, point, going = active[kept], point[kept], going[kept]
            value, part = goal((active % rows).numpy()), part.rows(kept)
    return best.view(len(starts), rows, -1)[highest.view(-1, rows).max(0).indices, torch.arange(rows)]


def _with_gradient(value: RowValue, point: Tensor) -> tuple[Tensor, Tensor | None]:
    """The gradient is None where autograd finds no path from the point to its value."""
    with torch.enable_grad():
        point = point.detach().requires_grad_()
        values = value(point)
        total = values.sum()
    gradient = torch.autograd.grad(total, point, allow_unused=True)[0] if total.requires_grad else None
    return values.detach(), None if gradient is None else gradient.nan_to_num(nan=0)
