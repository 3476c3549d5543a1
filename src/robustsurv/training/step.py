"""One batch, as a defence sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from robustsurv.attacks.search import ascend, follow
from robustsurv.bounds.region import Region
from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP
from robustsurv.networks.objective import Objective
from robustsurv.networks.parametric import ExponentialLoss


@dataclass(frozen=True)
class Step:
    """Every loss has the shape (stack,). `region` is already scaled by the ramp.

    `normal` draws standard normal numbers in the shape of the batch's inputs, from each seed's own stream.
    """

    network: MLP
    objective: Objective
    batch: Batch
    region: Region
    normal: Callable[[], Tensor]

    def loss(self, x: Tensor) -> Tensor:
        return self.objective.loss(self.network(x), self.network.shared, self.batch)

    def worst_loss(self, output: Interval) -> Tensor:
        return self.objective.worst_loss(output, self.network.shared, self.batch)

    def attack(self, steps: int) -> Tensor:
        """The inputs after `steps` signed steps up the loss."""
        if isinstance(self.objective, ExponentialLoss):
            with torch.no_grad():
                by_output = self.objective.output_gradient(self.network.shared, self.batch)
                return follow(partial(self.network.input_gradient, by_output), self.region, steps)
        frozen = self.network.detach()
        return ascend(lambda x: self.objective.loss(frozen(x), frozen.shared, self.batch), self.region, steps)


@dataclass(frozen=True)
class Defence:
    """Training minimises ``(1 - weight) * clean loss + weight * robust_loss``.

    `weight` and `learning_rate` are defaults, which a model's own options override.
    """

    robust_loss: Callable[[Step], Tensor]
    weight: float = 0.1
    learning_rate: float | None = None


def stacked_normal(like: Tensor, widths: Sequence[int], generators: Sequence[torch.Generator]) -> Tensor:
    """Standard normal numbers for each seed's own columns, so that padding does not shift its stream.

    They are drawn on the CPU, so that a seed trains the same model on a GPU.
    """
    noise = torch.zeros_like(like)
    for member, width, generator in zip(noise, widths, generators, strict=True):
        member[:, :width] = torch.randn(len(member), width, generator=generator).to(like, non_blocking=True)
    return noise
