"""What the training loop, the defences and the bounds may ask of any kind of network."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from robustsurv.errors import NoBoundsError
from robustsurv.networks.batch import Batch
from robustsurv.outcomes import Array

if TYPE_CHECKING:
    from robustsurv.networks.mlp import MLP


class Network(ABC):
    """A stack of networks. `shared`, shape (stack, n), holds the parameters that no input affects."""

    shared: Tensor
    has_bounds = False

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """Maps (stack, rows, inputs) to (stack, rows, outputs)."""

    def as_mlp(self) -> "MLP":
        """The layers that bounds pass through."""
        raise NoBoundsError("Bounds pass only through affine layers and known activations.")

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        """One network of the stack as plain arrays, without the padding of its inputs."""
        raise NotImplementedError

    def detach(self) -> "Network":
        """The function that an attack climbs. No gradient reaches the parameters through it."""
        raise NotImplementedError

    def on(self, batch: Batch, training: bool) -> "Network":
        """The network for one batch of training or of validation. Most are the same for all."""
        return self

    def on_leaves(self) -> tuple["Network", list[Tensor]] | None:
        """The same network on new leaves of autograd that share its memory, and those leaves, if it can."""
        return None


class NetworkLayout(ABC):
    """Reads one flat row of parameters per network as a `Network`, so an optimiser step is few operations."""

    @abstractmethod
    def __call__(self, parameters: Tensor) -> Network: ...

    @abstractmethod
    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        """One network's parameters, drawn from `generator`, with `offset` added to its output."""

    def checkpoint(self) -> None:  # noqa: B027
        """This epoch is a seed's best so far. Keep whatever is learnt outside the flat parameters."""

    def ignoring_constants(self, member: dict[str, Array], x: Array) -> dict[str, Array]:
        """A trained `member` that does not react to the columns which are constant in its training rows."""
        return member
