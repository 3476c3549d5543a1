"""A pass through a LeakyReLU network, and the way back, written out. Nothing here is for autograd to follow.

Values have the shape (stack, neurons, rows). With the rows last, sums over neurons and products with a
row's number fill whole vector registers, which 50 neurons do not.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_

from robustsurv.networks.mlp import MLP

_leaky_relu_backward = torch.ops.aten.leaky_relu_backward.grad_input


def through_activation_(gradient: Tensor, value: Tensor, slope: float) -> Tensor:
    """Carry a gradient back through a LeakyReLU, in place. `value` is its input or its output."""
    return _leaky_relu_backward(gradient, value, slope, False, grad_input=gradient)


def product(left: Tensor, right: Tensor, start: Tensor | None = None) -> Tensor:
    """``start + left @ right`` for a stack.

    One column avoids BLAS, which is slow there, and rounds a stack of one otherwise than a larger one.
    """
    if left.shape[2] == 1:
        found = left * right
    elif right.shape[2] == 1:
        found = (left * right.mT).sum(2, keepdim=True)
    else:
        return torch.bmm(left, right) if start is None else torch.baddbmm(start, left, right)
    return found if start is None else found.add_(start)


class Gradient:
    """The gradient of each layer's weight and bias, as a sum of parts."""

    def __init__(self) -> None:
        self.weights: dict[int, Tensor] = {}
        self.biases: dict[int, Tensor] = {}

    def add(self, depth: int, entering: Tensor, by_value: Tensor) -> None:
        """The layer at `depth` made values of what was `entering`, and they have the gradient `by_value`."""
        self.weights[depth] = product(entering, by_value.mT, self.weights.get(depth))
        by_bias = by_value.sum(2)
        self.biases[depth] = by_bias.add_(self.biases[depth]) if depth in self.biases else by_bias

    def tensors(self) -> list[Tensor]:
        """In the order and the shapes of `MLP.tensors`."""
        pairs = ((self.weights[depth], self.biases[depth].unsqueeze(1)) for depth in range(len(self.weights)))
        return [tensor for pair in pairs for tensor in pair]

    def flat(self) -> Tensor:
        """As a `Layout` orders the parameters."""
        pairs = ((self.weights[depth].flatten(1), self.biases[depth]) for depth in range(len(self.weights)))
        return torch.cat([tensor for pair in pairs for tensor in pair], 1)


class Pass:
    """A network at the inputs `x`, shape (stack, rows, columns).

    Attributes:
        ends: The outputs, shape (stack, outputs, rows), alone in a list: a pass of bounds has more.
    """

    def __init__(self, network: MLP, x: Tensor) -> None:
        self.network, self.entering = network, [x.mT]
        *hidden, last = network.transposed
        for weight, bias in hidden:
            self.entering.append(leaky_relu_(product(weight, self.entering[-1], bias), network.slope))
        self.ends = [product(last.weight, self.entering[-1], last.bias)]
        self._known: list[Tensor] = []

    def backward(self, by_ends: Sequence[Tensor]) -> Gradient:
        """Of a loss, given its gradient by the `ends`."""
        gradient = Gradient()
        for depth, by_value in enumerate(self._by_values(*by_ends)):
            gradient.add(depth, self.entering[depth], by_value)
        return gradient

    def by_input(self, by_output: Tensor) -> Tensor:
        """A loss's gradient by `x`, given that by the outputs. In memory its rows come last."""
        return product(self.network.layers[0].weight, self._by_values(by_output)[0]).mT

    def _by_values(self, by_output: Tensor) -> list[Tensor]:
        """The gradient by each layer's values. It is kept, as an attack and the weights both need it."""
        if not self._known or self._known[-1] is not by_output:
            network, self._known = self.network, [by_output]
            for (weight, _), value in zip(network.layers[:0:-1], self.entering[:0:-1], strict=True):
                self._known.insert(
                    0, through_activation_(product(weight, self._known[0]), value, network.slope)
                )
        return self._known
