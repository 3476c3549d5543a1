"""The gradient of a loss by a stack's flat parameters."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from robustsurv.networks.base import Network, NetworkLayout
from robustsurv.training.losses import Term


class Differentiable:
    """Reads flat parameters, which the optimiser changes in place, as a network that autograd follows.

    A network that can is cut out of them once, as leaves that share their memory, which spares every step a
    graph of views. Any other is read anew at each step.
    """

    def __init__(self, layout: NetworkLayout, parameters: Tensor) -> None:
        parameters = parameters.detach().requires_grad_()
        self.network: Callable[[], Network] = lambda: layout(parameters)
        self.leaves = [parameters]
        self.ones = parameters.new_ones(len(parameters))
        self._cut = layout(parameters.detach())
        if cut := self._cut.on_leaves():
            self._cut, self.leaves = cut
            self.network = lambda: cut[0]

    def gradient(self, *parts: tuple[float, Tensor]) -> Tensor:
        """Of the sum of ``share * loss``, for each network's own losses. In the shape of the parameters."""
        found: list[tuple[float, Tensor]] = []
        followed: list[tuple[float, Tensor]] = []
        for share, loss in parts:
            if (term := Term.of(loss)) and term.way.network is self._cut:
                found.append((share, term.gradient().flat()))
            elif loss.requires_grad or not (found or followed):  # a defence's loss may be a constant
                followed.append((share, loss))
        if followed:
            total = _weighted_sum(followed)
            pieces = torch.autograd.grad(total, self.leaves, self.ones, materialize_grads=True)
            found.append((1, torch.cat([piece.reshape(len(total), -1) for piece in pieces], 1)))
        return _weighted_sum(found)


def _weighted_sum(parts: Sequence[tuple[float, Tensor]]) -> Tensor:
    (share, total), *rest = parts
    if len(rest) == 1 and share == 1 - rest[0][0]:  # the usual case, in one operation
        return total.lerp(rest[0][1], rest[0][0])
    total = total if share == 1 else share * total
    for share, part in rest:
        total = total.add(part, alpha=share)
    return total
