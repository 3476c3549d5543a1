"""What tracing a module gives: a graph's nodes, whose tensors are yet to be read from its parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from robustsurv.bounds.graph import Node, Scale

Tensors = Mapping[str, Tensor]
# Of SELU (Klambauer et al., 2017), to the digits that torch has.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@dataclass(frozen=True, eq=False)
class Operand:
    """Stands for one of a node's tensors.

    Attributes:
        source: A fixed tensor, the name of one that training changes, or a function of those by name.
        shape: That of the source.
        arranged: Gives a stack of sources the shape that the node takes.
    """

    source: Tensor | str | Callable[[Tensors], Tensor]
    shape: tuple[int, ...]
    arranged: Callable[[Tensor], Tensor]

    def __repr__(self) -> str:
        return f"{self.source if isinstance(self.source, str) else callable(self.source)}{self.shape}"


@dataclass(frozen=True, eq=False)
class BatchNorm(Node):
    """It becomes a `Scale` once the statistics are chosen.

    Attributes:
        updates: In training mode, the names of the running mean and variance.
        momentum: NaN for a plain average over the batches.
    """

    weight: Tensor
    bias: Tensor
    mean: Tensor
    variance: Tensor
    eps: float
    momentum: float
    updates: tuple[str, str] | None
    tensors = ("weight", "bias", "mean", "variance")

    def with_statistics(self, mean: Tensor, variance: Tensor) -> Scale:
        factor = self.weight / (variance + self.eps).sqrt()
        return Scale(self.sources, factor, self.bias - mean * factor)


@dataclass(frozen=True, eq=False)
class Dropout(Node):
    """In training mode. It becomes a `Scale` once the mask is drawn. `alpha` marks the kind for SELU."""

    rate: float
    width: int
    alpha: bool

    def with_mask(self, kept: Tensor) -> Scale:
        """`kept` is 0 or 1, in the shape (stack, rows, width)."""
        if not self.alpha or self.rate == 1:
            return Scale(self.sources, kept / (1 - self.rate or 1), torch.zeros_like(kept))
        lowest = SELU_ALPHA * SELU_SCALE
        size = ((1 - self.rate) * (1 + self.rate * lowest**2)) ** -0.5
        return Scale(self.sources, size * kept, size * lowest * (kept - 1 + self.rate))


@dataclass(frozen=True, eq=False)
class Program:
    """One module's `nodes`, with an `Operand` for each tensor, and the `calls` that they came from.

    Attributes:
        smooth_widths: Those of its activations that are not piecewise linear.
    """

    nodes: Sequence[Node]
    calls: Sequence[str]
    smooth_widths: set[int]

    @property
    def operands(self) -> list[Operand]:
        return [getattr(node, name) for node in self.nodes for name in node.tensors]

    @property
    def structure(self) -> list[object]:
        """Programs of the same structure differ only in their tensors, so they can be stacked."""
        described = [(type(n), *(repr(getattr(n, f.name)) for f in fields(n))) for n in self.nodes]
        return [*self.calls, *described]

    def is_like(self, other: "Program") -> bool:
        """Whether both take the same steps with the same tensors."""
        pairs = zip(self.operands, other.operands, strict=False)
        fixed = [(a.source, b.source) for a, b in pairs if isinstance(a.source, Tensor)]
        return self.structure == other.structure and all(a.equal(b) for a, b in fixed)  # type: ignore[arg-type]


class Programs:
    """A stack of programs of one structure."""

    def __init__(self, members: Sequence[Program], dtype: torch.dtype, device: torch.device) -> None:
        self.template, self.size, self.dtype = members[0].nodes, len(members), dtype
        self.fixed: dict[Operand, Tensor] = {}
        self.functions: dict[Operand, list[Any]] = {}
        for operands in zip(*(member.operands for member in members), strict=True):
            first, sources = operands[0], list[Any](operand.source for operand in operands)
            if isinstance(first.source, Tensor):
                self.fixed[first] = first.arranged(torch.stack(sources).to(device, dtype)).contiguous()
            elif callable(first.source):
                self.functions[first] = sources

    def nodes(self, tensors: Tensors) -> list[Node]:
        """With these stacked tensors. Batch norm in eval mode takes its running statistics."""
        apart = {name: value.unbind() for name, value in tensors.items()} if self.functions else {}
        members = [{name: parts[i] for name, parts in apart.items()} for i in range(self.size)]

        def read(operand: Any) -> Tensor:
            if operand in self.fixed:
                return self.fixed[operand]
            if operand not in self.functions:
                return operand.arranged(tensors[operand.source])
            found = [function(own) for function, own in zip(self.functions[operand], members, strict=True)]
            return operand.arranged(torch.stack(found).to(self.dtype))

        nodes = [node.mapped(read) if node.tensors else node for node in self.template]
        return [
            n.with_statistics(n.mean, n.variance) if isinstance(n, BatchNorm) and not n.updates else n
            for n in nodes
        ]


def normalised(
    nodes: Sequence[Node], x: Tensor, statistics: Callable[[BatchNorm, Tensor], tuple[Tensor, Tensor]]
) -> tuple[list[Node], Tensor]:
    """The nodes, with each batch norm fixed at the `statistics` of its input from `x`; and the output."""
    fixed, values = [], [x]
    for node in nodes:
        given = [values[source] for source in node.sources]
        fixed.append(node.with_statistics(*statistics(node, *given)) if isinstance(node, BatchNorm) else node)
        values.append(fixed[-1](*given))
    return fixed, values[-1]
