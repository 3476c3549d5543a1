"""The gradient of a loss by a stack's flat parameters."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from robustsurv.networks.mlp import MLP, Layer


class Differentiable:
    """Reads flat parameters, which the optimiser changes in place, as a network that autograd follows.

    An `MLP` is cut out of them once, as leaves that share their memory, which spares every step a graph of
    views. Any other network is read anew at each step.
    """

    def __init__(self, read: Callable[[Tensor], Any], parameters: Tensor) -> None:
        parameters = parameters.detach().requires_grad_()
        self.network: Callable[[], Any] = lambda: read(parameters)
        self.leaves = [parameters]
        self.ones = parameters.new_ones(len(parameters))
        views = read(parameters.detach())
        if isinstance(views, MLP):
            layers = [Layer(*(view.detach().requires_grad_() for view in layer)) for layer in views.layers]
            network = replace(views, layers=layers, shared=views.shared.detach().requires_grad_())
            self.network = lambda: network
            self.leaves = [*network.tensors, network.shared] if views.shared.numel() else network.tensors

    def gradient(self, loss: Tensor) -> Tensor:
        """Of each network's own `loss`, in the shape of the parameters."""
        pieces = torch.autograd.grad(loss, self.leaves, self.ones, materialize_grads=True)
        return torch.cat([piece.flatten(1) for piece in pieces], 1)
