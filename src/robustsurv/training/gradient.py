"""The gradient of a loss by a stack's flat parameters."""

from collections.abc import Callable

import torch
from torch import Tensor

from robustsurv.networks.base import Network, NetworkLayout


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
        if cut := layout(parameters.detach()).on_leaves():
            network, self.leaves = cut
            self.network = lambda: network

    def gradient(self, loss: Tensor) -> Tensor:
        """Of each network's own `loss`, in the shape of the parameters."""
        pieces = torch.autograd.grad(loss, self.leaves, self.ones, materialize_grads=True)
        return torch.cat([piece.reshape(len(loss), -1) for piece in pieces], 1)
