"""Stacks of networks whose steps branch and join, as in residual, dense and gated blocks.

Every value has the shape (stack, rows, width). Value 0 is the input, and value i + 1 is what step i gives.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.archive import prefixed, under
from robustsurv.bounds.intervals import Activation, Interval, from_array, to_array
from robustsurv.bounds.network import Layer, Network
from robustsurv.bounds.trainable import product
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.outcomes import Array


@dataclass(frozen=True, eq=False)
class Node:
    """One step, of the earlier values that its `sources` number. `tensors` names its fields that are such."""

    sources: tuple[int, ...]
    tensors: ClassVar[tuple[str, ...]] = ()

    def __call__(self, *values: Tensor) -> Tensor:
        raise NotImplementedError

    def image(self, *intervals: Interval) -> Interval:
        """Its range over its sources' intervals. Most steps rise with each source."""
        return Interval(*(self(*ends) for ends in zip(*intervals, strict=True)))

    def backward(self, slopes: Tensor, widths: Sequence[int]) -> tuple[Sequence[Tensor], Tensor | None]:
        """Linear functions of an affine step, as slopes for each of its sources and a constant.

        Slopes are (stack, rows or 1, functions, width). `widths` are those of all the graph's values.
        """
        raise NotImplementedError

    def mapped(self, function: Callable[[Tensor], Tensor]) -> Self:
        changed: dict[str, Any] = {name: function(getattr(self, name)) for name in self.tensors}
        return replace(self, **changed)


@dataclass(frozen=True, eq=False)
class Linear(Node):
    """`weight` has the shape (stack, inputs, outputs), and `bias` (stack, 1, outputs)."""

    weight: Tensor
    bias: Tensor
    tensors = ("weight", "bias")

    def __call__(self, *values: Tensor) -> Tensor:
        return _times(values[0], self.weight, self.bias)

    def image(self, *intervals: Interval) -> Interval:
        lower, upper = intervals[0]
        half = self.weight / 2
        middle, spread = _times(upper + lower, half, self.bias), _times(upper - lower, half.abs())
        return Interval(middle - spread, middle + spread).rounded_outwards()

    def backward(self, slopes: Tensor, widths: Sequence[int]) -> tuple[Sequence[Tensor], Tensor | None]:
        rows, shape = slopes.flatten(1, 2), slopes.shape[1:3]
        return [_times(rows, self.weight.mT).unflatten(1, shape)], dot(slopes, self.bias[:, None])


@dataclass(frozen=True, eq=False)
class Scale(Node):
    """``factor * value + shift``, as of batch norm. Both are (stack, 1, width), or for dropout have rows."""

    factor: Tensor
    shift: Tensor
    tensors = ("factor", "shift")

    def __call__(self, *values: Tensor) -> Tensor:
        return torch.addcmul(self.shift, values[0], self.factor)

    def image(self, *intervals: Interval) -> Interval:
        lower, upper = map(self, intervals[0])
        return Interval(lower.minimum(upper), lower.maximum(upper))

    def backward(self, slopes: Tensor, widths: Sequence[int]) -> tuple[Sequence[Tensor], Tensor | None]:
        return [slopes * self.factor[:, :, None]], dot(slopes, self.shift[:, :, None])

    @property
    def has_rows(self) -> bool:
        return max(self.factor.shape[1], self.shift.shape[1]) > 1


@dataclass(frozen=True, eq=False)
class Activate(Node):
    activation: Activation

    def __call__(self, *values: Tensor) -> Tensor:
        return self.activation(values[0])

    def image(self, *intervals: Interval) -> Interval:
        return self.activation.image(intervals[0])


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """Of values of one width."""

    def __call__(self, *values: Tensor) -> Tensor:
        return reduce(torch.add, values)

    def backward(self, slopes: Tensor, widths: Sequence[int]) -> tuple[Sequence[Tensor], Tensor | None]:
        return [slopes] * len(self.sources), None


@dataclass(frozen=True, eq=False)
class Product(Node):
    """Elementwise, of two values of one width."""

    def __call__(self, *values: Tensor) -> Tensor:
        return values[0] * values[1]

    def image(self, *intervals: Interval) -> Interval:
        lower, upper = intervals[0].times(intervals[1])
        if self.is_square:
            lower = intervals[0].lower.clamp(min=0).minimum(intervals[0].upper).square()
        return Interval(lower, upper)

    @property
    def is_square(self) -> bool:
        return self.sources[0] == self.sources[1]


@dataclass(frozen=True, eq=False)
class Concatenate(Node):
    def __call__(self, *values: Tensor) -> Tensor:
        return torch.cat(values, dim=2)

    def backward(self, slopes: Tensor, widths: Sequence[int]) -> tuple[Sequence[Tensor], Tensor | None]:
        return slopes.split([widths[source] for source in self.sources], 3), None


@dataclass(frozen=True, eq=False)
class Select(Node):
    """Some of a value's columns. They may repeat, as when a gate of width 1 is spread over a wider value."""

    columns: tuple[int, ...]

    def __call__(self, *values: Tensor) -> Tensor:
        return values[0].index_select(-1, self.index(values[0]))

    def backward(self, slopes: Tensor, widths: Sequence[int]) -> tuple[Sequence[Tensor], Tensor | None]:
        zeros = slopes.new_zeros(*slopes.shape[:3], widths[self.sources[0]])
        return [zeros.index_add(3, self.index(slopes), slopes)], None

    def index(self, like: Tensor) -> Tensor:
        return torch.tensor(self.columns).to(like.device)


def widened(weight: Tensor, bias: Tensor) -> Layer:
    """With outputs of 0 added, where a network's rounding would otherwise depend on its place in the stack.

    BLAS takes other code for a single column, and for a narrow gradient that is not aligned to 16 bytes.
    """
    _, inputs, outputs = weight.shape
    if outputs > 1 and not (weight.requires_grad and 1 < min(inputs, outputs) < 12 and inputs * outputs % 4):
        return Layer(weight, bias)
    return Layer(pad(weight, (0, -outputs % 4)), pad(bias, (0, -outputs % 4)))


def _times(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    outputs = weight.shape[2]
    if outputs > 1 and weight.requires_grad:
        wide = widened(weight, weight.new_zeros(1, 1, outputs) if bias is None else bias)
        if wide.weight is not weight:
            return product(x, *wide)[..., :outputs]
    return product(x, weight, bias)


def dot(slopes: Tensor, values: Tensor) -> Tensor:
    """(stack, rows or 1, functions, width) times (stack, rows or 1, 1, width), summed over the width."""
    if slopes.shape[2] <= 2:
        return (slopes * values).sum(3)
    return torch.einsum("srnw,srw->srn", slopes, values.squeeze(2))


def ancestors(nodes: Sequence[Node], values: Iterable[int], reads: Callable[[int], bool] = bool) -> list[int]:
    """The `values` and, where one `reads` them, its sources and theirs. In order."""
    found = set(values)
    for value in range(len(nodes), 0, -1):
        if value in found and reads(value):
            found.update(nodes[value - 1].sources)
    return sorted(found)


def pruned(nodes: Sequence[Node], output: int) -> list[Node]:
    """The steps that the value `output` depends on, numbered anew."""
    kept = ancestors(nodes, [0, output])
    if len(kept) > len(nodes):
        return list(nodes)
    numbers = {value: place for place, value in enumerate(kept)}
    steps = (nodes[value - 1] for value in kept[1:])
    return [replace(node, sources=tuple(numbers[source] for source in node.sources)) for node in steps]


# A saved network names a kind by its position, so a new one goes last.
_KINDS: tuple[type[Node], ...] = (Linear, Scale, Activate, Sum, Product, Concatenate, Select)


@dataclass(frozen=True, eq=False)
class Graph(Network):
    """The last of its `nodes` gives the outputs. A plain chain is faster as an `MLP`."""

    nodes: Sequence[Node]
    shared: Tensor

    has_bounds = True

    def __call__(self, x: Tensor) -> Tensor:
        values = [x]
        for node in self.nodes:
            values.append(node(*(values[source] for source in node.sources)))
        return values[-1]

    def as_mlp(self) -> NoReturn:
        raise NoBoundsError("This needs a plain chain of layers, and the network's steps branch and join.")

    def bounded(self) -> "Graph":
        return self

    @cached_property
    def tensors(self) -> list[Tensor]:
        """Those of each step, in order."""
        return [getattr(node, name) for node in self.nodes for name in node.tensors]

    def widths(self, inputs: int) -> list[int]:
        """Of each value."""
        widths = [inputs]
        for node in self.nodes:
            if isinstance(node, Linear):
                widths.append(node.weight.shape[2])
            elif isinstance(node, Select):
                widths.append(len(node.columns))
            elif isinstance(node, Concatenate):
                widths.append(sum(widths[source] for source in node.sources))
            else:
                widths.append(widths[node.sources[0]])
        return widths

    def detach(self) -> "Graph":
        return Graph([node.mapped(Tensor.detach) for node in self.nodes], self.shared.detach())

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        """One network of the stack as plain arrays. A graph's inputs have no padding."""
        arrays = {"shared": self.shared[index].detach().cpu().numpy().copy()}
        arrays["kinds"] = np.array([_KINDS.index(type(node)) for node in self.nodes])
        for place, node in enumerate(self.nodes):
            own = {name: getattr(node, name)[index].detach().cpu().numpy().copy() for name in node.tensors}
            own |= {"activation": to_array([node.activation])} if isinstance(node, Activate) else {}
            own |= {"columns": np.array(node.columns)} if isinstance(node, Select) else {}
            arrays |= prefixed(f"node_{place}", own | {"sources": np.array(node.sources)})
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Graph":
        """A stack of one network in float64, from what `member` returned."""

        def node(place: int, kind: type[Node]) -> Node:
            own = under(f"node_{place}", arrays)
            rest: list[object] = [torch.tensor(own[name], dtype=torch.float64)[None] for name in kind.tensors]
            rest += from_array(own["activation"]) if kind is Activate else []
            rest += [tuple(own["columns"].tolist())] if kind is Select else []
            return kind(tuple(own["sources"].tolist()), *rest)

        if not np.isin(arrays["kinds"], range(len(_KINDS))).all():
            raise InputError("the network has a step that this robustsurv does not know. Upgrade it.")
        nodes = [node(place, _KINDS[kind]) for place, kind in enumerate(arrays["kinds"])]
        return cls(nodes, torch.tensor(arrays["shared"], dtype=torch.float64)[None])
