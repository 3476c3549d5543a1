"""Adam for a stack of networks.

`torch.optim.Adam` has one step count for a whole tensor. Here a seed whose split has fewer batches
sits some steps out, and must not notice its neighbours' steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.outcomes import Array

_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8


class Factors(NamedTuple):
    """The numbers of one step, each of the shape (stack, 1)."""

    first: Tensor
    second: Tensor
    size: Tensor
    epsilon: Tensor
    shrink: Tensor
    average: Tensor


class Adam:
    """Kingma and Ba's (2015) update with PyTorch's defaults, and decoupled weight decay.

    Attributes:
        averaged: The moving average of the parameters over about `averaging` epochs. At 0, the parameters.
    """

    def __init__(
        self, parameters: Tensor, weight_decay: float, decayed: Tensor, averaging: float = 0
    ) -> None:
        self.parameters, self.averaging = parameters.detach(), averaging
        self.averaged = self.parameters.clone() if averaging else self.parameters
        self.weight_decay, self.decayed = weight_decay, decayed
        self.mean, self.square = torch.zeros_like(self.parameters), torch.zeros_like(self.parameters)
        self.steps = np.zeros(len(parameters))

    def keep(self, members: Array) -> None:
        """Go on with a copy of these networks of the stack alone."""
        index = torch.from_numpy(members).to(self.parameters.device)
        self.parameters, self.decayed = self.parameters[index], self.decayed[index]
        self.averaged = self.averaged[index] if self.averaging else self.parameters
        self.mean, self.square, self.steps = self.mean[index], self.square[index], self.steps[members]

    def epoch(self, active: Array, rate: float) -> Iterator[Factors]:
        """The factors of each step, given which seeds take part in it: shape (steps, stack)."""
        steps = np.maximum(self.steps + active.cumsum(0), 1)
        self.steps = self.steps + active.sum(0)
        correction = np.sqrt(1 - _SECOND**steps)
        size = rate * active * correction / (1 - _FIRST**steps)
        shrink = rate * self.weight_decay * active
        # A plain mean at first, so that the random start has no part in it.
        average = active / np.minimum(steps, np.maximum(self.averaging * active.sum(0), 1))
        table = [(1 - _FIRST) * active, (1 - _SECOND) * active, size, _EPSILON * correction, shrink, average]
        columns = torch.from_numpy(np.stack(table)[..., None]).to(self.parameters)
        return map(Factors, *(column.unbind() for column in columns))

    def step(self, gradient: Tensor, factors: Factors) -> None:
        self.mean.lerp_(gradient, factors.first)
        self.square.lerp_(gradient * gradient, factors.second)
        if self.weight_decay:
            self.parameters.addcmul_(self.parameters, self.decayed * factors.shrink, value=-1)
        # The floor spares the processor denormal numbers, and lies far below epsilon.
        root = self.square.clamp_(min=1e-30).sqrt().add_(factors.epsilon)
        self.parameters.addcdiv_(self.mean * factors.size, root, value=-1)
        if self.averaging:
            self.averaged.lerp_(self.parameters, factors.average)
