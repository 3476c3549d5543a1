"""A graph's IBP and CROWN-IBP with their gradients written out, as `trainable` has them for a chain.

It covers LeakyReLUs and affine steps on a box. Autograd follows `graph_bounds` in every other case, and the
tests hold this to that. Values have the shape (stack, neurons, rows), or (stack, neurons, ends, rows) where
each end of an output has its own.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from robustsurv.bounds.graph import Activate, Concatenate, Graph, Linear, Node, Product, Scale, Select, Sum
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.region import Region
from robustsurv.bounds.trainable import (
    Lines,
    Pair,
    activated,
    before_activation_,
    is_fixed_box,
    own_ends,
    product,
    unwatched,
)


def is_written_out(graph: Graph, region: Region, crown: bool) -> bool:
    """Whether this is training, and `trainable_bounds` covers it. The graph has been `merged`."""
    trains = region.x.dtype != torch.float64 or any(tensor.requires_grad for tensor in graph.tensors)
    if not (trains and is_fixed_box(region)):
        return False
    for node in graph.nodes:
        if isinstance(node, Product) or (isinstance(node, Activate) and not node.activation.is_rectifier):
            return False
    last = next((node for node in reversed(graph.nodes) if not isinstance(node, Scale)), None)
    return not crown or isinstance(last, Linear | Sum)


def trainable_bounds(graph: Graph, region: Region, crown: bool, ibp: bool) -> list[Interval]:
    """CROWN-IBP's bounds, IBP's, or both in that order."""
    ends = _Bounds.apply(graph, region, crown, ibp, *graph.tensors)
    return [Interval(*ends[first : first + 2]) for first in range(0, len(ends), 2)]


class _Step:
    """An affine step on values that have the rows last. This one has no tensors: it moves or adds values.

    Attributes:
        gradient: By each of the node's tensors, so far.
    """

    def __init__(self, node: Node, widths: Sequence[int]) -> None:
        self.node, self.widths = node, widths
        self.gradient: list[Tensor] = []

    def forward(self, *values: Tensor) -> Tensor:
        if isinstance(self.node, Select):
            return values[0].index_select(1, self.node.index(values[0]))
        if isinstance(self.node, Concatenate):
            return torch.cat(values, 1)
        return reduce(torch.add, values)

    def backward(self, by_value: Tensor) -> Sequence[Tensor]:
        """The gradients by its sources. They may share memory with `by_value`."""
        sources = self.node.sources
        if isinstance(self.node, Select):
            zeros = by_value.new_zeros(len(by_value), self.widths[sources[0]], *by_value.shape[2:])
            return [zeros.index_add_(1, self.node.index(by_value), by_value)]
        if isinstance(self.node, Concatenate):
            return by_value.split([self.widths[source] for source in sources], 1)
        return [by_value] * len(sources)

    def spread(self, *radii: Tensor) -> Tensor:
        return self.forward(*radii)

    def spread_backward(self, by_spread: Tensor) -> Sequence[Tensor]:
        return self.backward(by_spread)

    def learn(self, entering: Tensor, by_value: Tensor) -> None:
        """Add to the `gradient` what comes through `forward`."""

    def learn_spread(self, radius: Tensor, by_spread: Tensor) -> None:
        """Add what comes through `spread`, after `learn`."""


class _Linear(_Step):
    def __init__(self, node: Linear, widths: Sequence[int]) -> None:
        super().__init__(node, widths)
        self.weight, self.bias = node.weight.detach(), node.bias.detach().mT
        self.magnitude = self.weight.abs()

    def forward(self, *values: Tensor) -> Tensor:
        return _times(self.weight.mT, values[0], self.bias)

    def backward(self, by_value: Tensor) -> Sequence[Tensor]:
        return [_times(self.weight, by_value)]

    def spread(self, *radii: Tensor) -> Tensor:
        return product(self.magnitude.mT, radii[0])

    def spread_backward(self, by_spread: Tensor) -> Sequence[Tensor]:
        return [product(self.magnitude, by_spread)]

    def learn(self, entering: Tensor, by_value: Tensor) -> None:
        by_value = by_value.flatten(2)
        by_weight, by_bias = self.gradient or (None, None)
        summed = by_value.sum(2).unsqueeze(1)
        self.gradient = [
            product(entering.flatten(2), by_value.mT, by_weight),
            summed if by_bias is None else summed.add_(by_bias),
        ]

    def learn_spread(self, radius: Tensor, by_spread: Tensor) -> None:
        self.gradient[0].addcmul_(product(radius, by_spread.mT), self.weight.sign())


def _times(matrix: Tensor, values: Tensor, start: Tensor | None = None) -> Tensor:
    if values.ndim == 3:
        return product(matrix, values, start)
    return product(matrix, values.flatten(2), start).view(len(values), -1, *values.shape[2:])


class _Scale(_Step):
    def __init__(self, node: Scale, widths: Sequence[int]) -> None:
        super().__init__(node, widths)
        self.factor, self.shift = (each.detach().mT.contiguous() for each in (node.factor, node.shift))
        self.magnitude, self.learns = self.factor.abs(), node.factor.requires_grad or node.shift.requires_grad

    def forward(self, *values: Tensor) -> Tensor:
        return torch.addcmul(_like(self.shift, values[0]), values[0], _like(self.factor, values[0]))

    def backward(self, by_value: Tensor) -> Sequence[Tensor]:
        return [by_value * _like(self.factor, by_value)]

    def spread(self, *radii: Tensor) -> Tensor:
        return radii[0] * self.magnitude

    def spread_backward(self, by_spread: Tensor) -> Sequence[Tensor]:
        return [by_spread * self.magnitude]

    def learn(self, entering: Tensor, by_value: Tensor) -> None:
        if self.learns:
            parts = [_summed(entering * by_value, self.factor), _summed(by_value, self.shift)]
            self.gradient = list(map(torch.add, parts, self.gradient)) if self.gradient else parts

    def learn_spread(self, radius: Tensor, by_spread: Tensor) -> None:
        if self.learns:
            self.gradient[0].addcmul_(_summed(radius * by_spread, self.factor), self.factor.sign().mT)


def _like(tensor: Tensor, values: Tensor) -> Tensor:
    return tensor if values.ndim == 3 else tensor.unsqueeze(2)


def _summed(values: Tensor, tensor: Tensor) -> Tensor:
    """To a gradient by a `Scale`'s `tensor`, with the width last again."""
    return (values if values.ndim == 3 else values.sum(2)).sum_to_size(tensor.shape).mT


def _step(node: Node, widths: Sequence[int]) -> _Step:
    if isinstance(node, Linear):
        return _Linear(node, widths)
    return _Scale(node, widths) if isinstance(node, Scale) else _Step(node, widths)


class _Pass:
    """The method is that of `trainable.BoundsPass`.

    Attributes:
        ends: The lower and the upper end of each bound, CROWN-IBP's first. Shape (stack, outputs, rows).
        boxes: Each value's middle and spread.
        slopes: The derivative by each value of the upper end, and of minus the lower one.
        values: Each value at the corner of the box where each end lies, along that end's lines.
    """

    def __init__(self, graph: Graph, region: Region, crown: bool, ibp: bool) -> None:
        widths = graph.widths(region.x.shape[2])
        self.steps = list(enumerate((_step(node, widths) for node in graph.nodes), 1))
        self.crown, self.ibp = crown, ibp
        self.boxes: list[Pair] = [(region.centre.mT.contiguous(), region.radius.mT.contiguous())]
        self.activated: dict[int, Interval] = {}
        relaxed = (node.sources[0] for node in graph.nodes if isinstance(node, Activate))
        for value, step in self.steps if ibp else self.steps[: max(relaxed, default=0)]:
            middles, spreads = zip(*(self.boxes[source] for source in step.node.sources), strict=True)
            if isinstance(step.node, Activate):
                self.activated[value], box = activated(middles[0], spreads[0], step.node.activation.alpha)
            else:
                box = step.forward(*middles), step.spread(*spreads)
            self.boxes.append(box)
        self.ends = self._crown(widths[-1]) if crown else []
        if ibp:
            middle, spread = self.boxes[-1]
            self.ends += [middle - spread, middle + spread]

    def _crown(self, outputs: int) -> list[Tensor]:
        centre, radius = self.boxes[0]
        identity = torch.eye(outputs, dtype=centre.dtype, device=centre.device)[..., None]
        self.slopes = {len(self.steps): torch.cat([-identity, identity], 1).expand(len(centre), -1, -1, -1)}
        self.lines: dict[int, Lines] = {}
        for value, step in reversed(self.steps):
            node, after = step.node, self.slopes[value]
            if isinstance(node, Activate):
                self.lines[value] = Lines(*self.boxes[node.sources[0]], node.activation.alpha, after)
            parts = [self.lines[value].before] if value in self.lines else step.backward(after)
            for source, part in zip(node.sources, parts, strict=True):
                self.slopes[source] = self.slopes[source] + part if source in self.slopes else part
        self.values = [torch.addcmul(centre.unsqueeze(2), self.slopes[0].sign(), radius.unsqueeze(2))]
        for value, step in self.steps:
            entering = [self.values[source] for source in step.node.sources]
            self.values.append(
                self.lines[value].at(*entering) if value in self.lines else step.forward(*entering)
            )
        return own_ends(self.values[-1])

    def backward(self, by_ends: Sequence[Tensor]) -> list[Tensor | None]:
        """A loss's gradient by each of the graph's tensors, given that by each of the `ends`."""
        by_boxes: dict[int, Pair] = {}
        if self.ibp:
            by_boxes[len(self.steps)] = by_ends[-1] + by_ends[-2], by_ends[-1] - by_ends[-2]
        if self.crown:
            by_output = torch.cat([-by_ends[0], by_ends[1]], 1).unsqueeze(1)
        # The values whose gradients may share memory with another's.
        shared: set[int] = set()
        for value, step in reversed(self.steps):
            node, first, by_box = step.node, step.node.sources[0], by_boxes.pop(value, None)
            step.gradient = []
            if isinstance(node, Activate):
                slope = node.activation.alpha
                if by_box:
                    own = [part.clone() for part in by_box] if value in shared else by_box
                    by_box = before_activation_(own[0], own[1], self.activated[value], slope)
                if self.crown:
                    by_chord = by_output * (1 - slope) if slope else by_output
                    by_box = self.lines[value].by_stage(by_chord, self.values[first], by_box)
                parts = [by_box] if by_box else []
            else:
                if self.crown and node.tensors:
                    step.learn(self.values[first], self.slopes[value] * by_output)
                if by_box:
                    step.learn(self.boxes[first][0], by_box[0])
                    step.learn_spread(self.boxes[first][1], by_box[1])
                if not (by_box and any(node.sources)):
                    continue
                parts = list(zip(step.backward(by_box[0]), step.spread_backward(by_box[1]), strict=True))
            for source, part in zip(node.sources, parts, strict=False):
                if other := by_boxes.get(source):
                    part = other[0] + part[0], other[1] + part[1]
                    shared.discard(source)
                elif isinstance(node, Sum | Concatenate):
                    shared.add(source)
                by_boxes[source] = part
        gradients: list[Tensor | None] = []
        for _, step in self.steps:
            gradients += step.gradient if step.gradient else [None] * len(step.node.tensors)
        return gradients


class _Bounds(torch.autograd.Function):
    """A `_Pass` as one step of autograd, with ends of the usual shape (stack, rows, outputs)."""

    @staticmethod
    def forward(context: Any, graph: Graph, region: Region, crown: bool, ibp: bool, *_: Tensor) -> Any:
        _ = region.centre, region.radius  # the region keeps them, and autograd may meet them later
        with unwatched(region.x):
            context.bounds = _Pass(graph, region, crown, ibp)
        return tuple(end.mT.clone(memory_format=torch.contiguous_format) for end in context.bounds.ends)

    @staticmethod
    def backward(context: Any, *by_ends: Tensor) -> tuple[Tensor | None, ...]:
        with unwatched(by_ends[0]):
            gradient = context.bounds.backward([each.mT.contiguous() for each in by_ends])
        return None, None, None, None, *(None if part is None else part.clone() for part in gradient)
