"""Stacks of networks: what training and bounds may ask of any, and the perceptron that bounds pass through.

The first axis of every tensor counts the networks of the stack.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_, pad

from robustsurv.blocks import NETWORK_CELLS, blocks
from robustsurv.bounds.intervals import Activation, from_array, to_array
from robustsurv.devices import CPU
from robustsurv.errors import NoBoundsError
from robustsurv.outcomes import Array
from robustsurv.survival.batch import Batch

NEGATIVE_SLOPE = 0.01
# A GPU takes so many of the CPU's blocks at once: 128 MB in float64.
_GPU_BLOCKS = 64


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

    def bounded(self) -> "Network":
        """The form that bounds pass through: an `MLP` if it is a chain, and otherwise a `Graph`."""
        return self.as_mlp()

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

    def checkpoint(self, best: Sequence[int]) -> None:  # noqa: B027
        """This epoch is these seeds' best so far. Keep whatever is learnt outside the flat parameters."""

    def start_epoch(self, running: Sequence[int]) -> None:  # noqa: B027
        """The stack now holds these of the seeds that it started with."""

    def ignoring_constants(self, member: dict[str, Array], x: Array) -> dict[str, Array]:
        """A trained `member` that does not react to the columns which are constant in its training rows."""
        return member


class Layer(NamedTuple):
    """`weight` has the shape (stack, inputs, outputs), and `bias` (stack, 1, outputs)."""

    weight: Tensor
    bias: Tensor


def affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A single column avoids BLAS, which is slow there, and rounds a stack of one otherwise than others."""
    if weight.shape[-1] > 1:
        return torch.baddbmm(bias, x, weight)
    return (x * weight.mT).sum(-1, keepdim=True) + bias


@dataclass(frozen=True)
class MLP(Network):
    """Affine layers with LeakyReLU between them. One layer alone is a linear model.

    `shared`, shape (stack, n), holds the parameters that no input affects, such as a Weibull shape.
    A network from elsewhere may have `activations`, one for each hidden layer, in place of the LeakyReLU.
    """

    layers: Sequence[Layer]
    shared: Tensor
    slope: float = NEGATIVE_SLOPE
    activations: tuple[Activation, ...] = ()

    has_bounds = True

    def __call__(self, x: Tensor) -> Tensor:
        """Maps (stack, rows, inputs) to (stack, rows, outputs)."""
        for depth, (weight, bias) in enumerate(self.layers[:-1]):
            z = torch.baddbmm(bias, x, weight)
            x = self.activations[depth](z) if self.activations else leaky_relu_(z, self.slope)
        return affine(x, *self.layers[-1])

    def as_mlp(self) -> "MLP":
        return self

    def activates_like(self, other: "MLP") -> bool:
        """Whether both have the same activations, and as many."""
        same = len(self.layers) == len(other.layers) and self.activations == other.activations
        return same and (bool(self.activations) or self.slope == other.slope)

    def on_leaves(self) -> tuple["MLP", list[Tensor]]:
        layers = [Layer(*(view.detach().requires_grad_() for view in layer)) for layer in self.layers]
        network = replace(self, layers=layers, shared=self.shared.detach().requires_grad_())
        return network, [*network.tensors, network.shared] if self.shared.numel() else network.tensors

    @property
    def tensors(self) -> list[Tensor]:
        """Each layer's weight and bias, in order."""
        return [tensor for layer in self.layers for tensor in layer]

    @cached_property
    def transposed(self) -> list[Layer]:
        """Views of the layers for values that have the rows last. No gradient passes through them."""
        return [Layer(weight.detach().mT, bias.detach().mT) for weight, bias in self.layers]

    def detach(self) -> "MLP":
        layers = [Layer(weight.detach(), bias.detach()) for weight, bias in self.layers]
        return MLP(layers, self.shared.detach(), self.slope, self.activations)

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        """One network of the stack as plain arrays, without the padding of its inputs."""
        tensors = {"shared": self.shared[index]}
        for depth, (weight, bias) in enumerate(self.layers):
            tensors[f"weight_{depth}"] = weight[index, :inputs] if depth == 0 else weight[index]
            tensors[f"bias_{depth}"] = bias[index, 0]
        arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
        return arrays | ({"activations": to_array(self.activations)} if self.activations else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "MLP":
        """A stack of one network in float64, from what `member` returned."""

        def stacked(name: str) -> Tensor:
            return torch.tensor(arrays[name], dtype=torch.float64)[None]

        depth = sum(name.startswith("weight_") for name in arrays)
        layers = [Layer(stacked(f"weight_{i}"), stacked(f"bias_{i}")[None]) for i in range(depth)]
        activations = from_array(arrays["activations"]) if "activations" in arrays else ()
        return cls(layers, stacked("shared"), float(arrays.get("slope", NEGATIVE_SLOPE)), activations)


@dataclass(frozen=True)
class Layout(NetworkLayout):
    """The layout of an `MLP`.

    Attributes:
        widths: Inputs (padded to the widest split), hidden layers and outputs.
        shared: The number of parameters that no input affects.
    """

    widths: Sequence[int]
    shared: int

    def __call__(self, parameters: Tensor) -> MLP:
        shapes = [shape for a, b in pairwise(self.widths) for shape in ((a, b), (1, b))]
        *pieces, shared = parameters.split([a * b for a, b in shapes] + [self.shared], dim=1)
        views = [piece.view(-1, *shape) for piece, shape in zip(pieces, shapes, strict=True)]
        return MLP([Layer(*pair) for pair in zip(views[::2], views[1::2], strict=True)], shared)

    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        """One network's parameters, drawn as `torch.nn.Linear` draws them, with `offset` added to its output.

        Padded inputs start at weight 0 and use no random numbers, so a seed ignores its neighbours.
        """
        pieces = []
        for (fan_in, outputs), padded in zip(pairwise([inputs, *self.widths[1:]]), self.widths, strict=False):
            drawn = (2 * torch.rand(fan_in + 1, outputs, generator=generator) - 1) / fan_in**0.5
            pieces += [pad(drawn[:-1], (0, 0, 0, padded - fan_in)).flatten(), drawn[-1]]
        pieces[-1] = pieces[-1] + offset
        return torch.cat([*pieces, shared]).float()

    def ignoring_constants(self, member: dict[str, Array], x: Array) -> dict[str, Array]:
        """Such a column has kept its random first weights."""
        weight = member["weight_0"].copy()
        weight[np.ptp(x, axis=0) == 0] = 0
        return member | {"weight_0": weight}


def device_blocks(rows: int, cells_each: int, device: torch.device) -> list[slice]:
    """`blocks` that suit the device. A GPU needs large ones to be busy."""
    return blocks(rows, cells_each if device.type == "cpu" else -(-cells_each // _GPU_BLOCKS))


def by_rows(
    function: Callable[[slice], Tensor],
    rows: int,
    cells_each: int = NETWORK_CELLS,
    device: torch.device = CPU,
) -> Tensor:
    """``function(slice(0, rows))``, for a function that treats each row on its own."""
    first, *rest = device_blocks(rows, cells_each, device)
    part = function(first)
    if not rest:
        return part
    # Filled in place, since concatenating would hold the result twice.
    whole = part.new_empty(rows, *part.shape[1:])
    whole[first] = part
    for block in rest:
        whole[block] = function(block)
    return whole


def network_outputs(network: Network, x: Tensor) -> Tensor:
    """Maps (rows, inputs) to (rows, outputs), for a stack of one."""
    return by_rows(lambda rows: network(x[None, rows])[0], len(x), device=x.device)


@cache
def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse. Page faults otherwise take up to half of a loop's time.

    It keeps twice the largest block of up to 32 MB that it has freed (see mallopt(3)). This block is
    never written to, so it costs nothing, and with another allocator it does nothing.
    """
    torch.empty(30_000_000, dtype=torch.uint8)
