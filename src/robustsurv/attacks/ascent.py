"""Projected gradient ascent over a region (Madry et al., 2018), for defences and attacks alike."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from robustsurv.bounds.region import Region

# Maps rows (rows, columns) to one value per row.
RowValue = Callable[[Tensor], Tensor]


def input_gradient(loss: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The gradient of the summed loss with respect to `x`."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(loss(x).sum(), x)[0]


def ascend(loss: Callable[[Tensor], Tensor], region: Region, steps: int) -> Tensor:
    """The point after `steps` signed steps of radius / `steps` from the clean rows.

    One step is FGSM, which goes to a corner even where a valid range has made the box lopsided.
    """
    return follow(partial(input_gradient, loss), region, steps)


def follow(gradient: Callable[[Tensor], Tensor], region: Region, steps: int) -> Tensor:
    """`ascend`, for a loss whose `gradient` at a point is known."""
    point = region.x
    for _ in range(steps):
        point = region.ascend(point, gradient(point), 1 / steps if steps > 1 else 2)
    return point
