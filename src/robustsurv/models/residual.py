"""A residual network, as a module for `TorchModel`."""

from torch import Tensor, nn


class Residual(nn.Module):
    """A residual network: each block adds two layers' correction to its input."""

    def __init__(self, columns: int, outputs: int = 1, width: int = 32, blocks: int = 2) -> None:
        super().__init__()
        self.first = nn.Linear(columns, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.last = nn.Sequential(nn.ReLU(), nn.Linear(width, outputs))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)
