"""Recurrent networks over a patient's visits, in the form that the training loop takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.func import functional_call

from robustsurv.archive import prefixed
from robustsurv.errors import UnsupportedError
from robustsurv.networks.base import Network, NetworkLayout
from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP, Layout
from robustsurv.networks.objective import Objective, Start
from robustsurv.outcomes import Array, Outcomes

CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class Encoder(nn.Module):
    """Maps (patients, visits, inputs) to each visit's hidden state, followed by its own inputs.

    It runs forwards only, so neither later visits nor the padding after them reach a state. With the
    inputs beside the state, the cell has to learn only what the history adds to the latest visit.
    It holds no numbers itself: `states` takes them.
    """

    def __init__(self, cell: str, widths: Sequence[int]) -> None:
        super().__init__()
        layers = [CELLS[cell](a, b, batch_first=True, device="meta") for a, b in pairwise(widths)]
        self.layers = nn.ModuleList(layers)
        self.shapes = {name: parameter.shape for name, parameter in self.named_parameters()}
        self.hidden, self.outputs = widths[1:], widths[0] + widths[-1]

    def forward(self, x: Tensor) -> Tensor:
        state = x
        for layer in self.layers:
            state = layer(state)[0]
        return torch.cat([state, x], dim=-1)

    def states(self, parameters: Mapping[str, Tensor], x: Tensor) -> Tensor:
        # Copies, because cuDNN moves the tensors that it is given into a buffer of its own.
        return functional_call(self, {name: value.clone() for name, value in parameters.items()}, x)


@dataclass(frozen=True)
class Recurrent(Network):
    """A stack of encoders, each with a linear head."""

    encoder: Encoder
    parameters: Sequence[Mapping[str, Tensor]]
    head: MLP
    shared: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        """Maps (stack, patients, visits, inputs) to (stack, patients * visits, outputs)."""
        states = [self.encoder.states(own, rows) for own, rows in zip(self.parameters, x, strict=True)]
        return self.head(torch.stack(states).flatten(1, 2))

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        """One network as plain arrays. The head is named as an `MLP`, so that any predictor reads it."""
        arrays = {name: value.detach().cpu().numpy().copy() for name, value in self.parameters[index].items()}
        return prefixed("encoder", arrays) | self.head.member(index, self.encoder.outputs)


class RecurrentLayout(NetworkLayout):
    """The layout of a `Recurrent`."""

    def __init__(self, encoder: Encoder, start: Start) -> None:
        self.encoder = encoder
        self.head = Layout((encoder.outputs, len(start.offset)), len(start.shared))
        self.sizes = [shape.numel() for shape in encoder.shapes.values()]

    def __call__(self, parameters: Tensor) -> Recurrent:
        *pieces, head = parameters.split([*self.sizes, parameters.shape[1] - sum(self.sizes)], dim=1)
        named = list(zip(self.encoder.shapes.items(), pieces, strict=True))
        members = [
            {name: piece[index].view(shape) for (name, shape), piece in named}
            for index in range(len(parameters))
        ]
        last = self.head(head)
        return Recurrent(self.encoder, members, last, last.shared)

    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        """One network's parameters, drawn as `torch.nn` draws them, but from the seed's own generator."""
        pieces = [
            (2 * torch.rand(parameter.numel(), generator=generator) - 1) / width**0.5
            for layer, width in zip(self.encoder.layers, self.encoder.hidden, strict=True)
            for parameter in layer.parameters()
        ]
        return torch.cat([*pieces, self.head.initial(self.encoder.outputs, offset, shared, generator)])


@dataclass(frozen=True)
class EveryVisit(Objective):
    """An objective of rows, applied to every visit of every patient. Padding has weight 0."""

    of_rows: Objective

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        return self.of_rows.start(outcomes[weight > 0], weight[weight > 0])

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        rows = Batch(batch.time.flatten(1), batch.event.flatten(1), batch.weight.flatten(1))
        return self.of_rows.loss(output, shared, rows)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        raise UnsupportedError("A recurrent network's outputs have no bounds.")
