"""Modules whose steps branch and join. Both sides build them from this file, which needs only torch."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]


class Residual(nn.Module):
    """Each block adds two layers' work to its input, and an activation follows the sum."""

    def __init__(
        self,
        columns: int,
        width: int = 32,
        blocks: int = 2,
        activation: Activation = nn.ReLU,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()

        def block() -> nn.Module:
            between = [nn.BatchNorm1d(width), activation(), nn.Dropout(0.1)] if batch_norm else [activation()]
            return nn.Sequential(nn.Linear(width, width), *between, nn.Linear(width, width))

        self.first, self.activation = nn.Linear(columns, width), activation()
        self.blocks = nn.ModuleList(block() for _ in range(blocks))
        self.last = nn.Linear(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.activation(self.first(x))
        for block in self.blocks:
            x = self.activation(x + block(x))
        return self.last(x)


class Dense(nn.Module):
    """Each layer reads the inputs and what every earlier layer gave."""

    def __init__(self, columns: int, width: int = 16, activation: Activation = nn.ReLU) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(columns + depth * width, width) for depth in range(3))
        self.activation, self.last = activation(), nn.Linear(columns + 3 * width, 1)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, self.activation(layer(x))], dim=1)
        return self.last(x)


class Gated(nn.Module):
    """Each block adds a product of two parallel branches to its input, as a gated linear unit does."""

    def __init__(self, columns: int, width: int = 32, activation: Activation = nn.Identity) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(columns, width), nn.Linear(width, 1)
        self.values = nn.ModuleList(nn.Sequential(nn.Linear(width, width), activation()) for _ in range(2))
        self.gates = nn.ModuleList(nn.Linear(width, width) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        x = torch.relu(self.first(x))
        for depth in range(2):
            x = x + self.values[depth](x) * torch.sigmoid(self.gates[depth](x))
        return self.last(x)


MODULES: dict[str, Callable[..., nn.Module]] = {
    "residual": Residual,
    "residual_batch_norm": partial(Residual, batch_norm=True),
    "residual_silu": partial(Residual, activation=nn.SiLU),
    "residual_gelu": partial(Residual, activation=nn.GELU),
    "residual_gelu_tanh": partial(Residual, activation=partial(nn.GELU, approximate="tanh")),
    "dense": partial(Dense, activation=nn.LeakyReLU),
    "dense_tanh": partial(Dense, activation=nn.Tanh),
    "gated": Gated,
    "gated_tanh": partial(Gated, activation=nn.Tanh),
}


def restored(name: str, columns: int, arrays: Mapping[str, np.ndarray], **options: int) -> nn.Module:
    """The module in eval mode and float64, with those `arrays` that its state names after ``module/``."""
    module = MODULES[name](columns, **options).double().eval()
    module.load_state_dict({key: torch.tensor(arrays[f"module/{key}"]) for key in module.state_dict()})
    return module
