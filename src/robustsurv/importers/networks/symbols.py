"""What a module's `forward` is given in place of tensors, and the record of the steps that it takes.

A symbol has a shape but no values, so code may loop over columns, and cannot branch on a patient.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any, NoReturn

import torch
from torch import Tensor

from robustsurv.bounds.graph import Concatenate, Node, Select
from robustsurv.errors import NoBoundsError
from robustsurv.importers.networks.program import Operand, Tensors

_PROPERTIES = {"T", "mT", "data"}


class Record:
    """The nodes so far. The columns of all values are numbered in one sequence, as cells.

    Attributes:
        call: Takes the record, a function's name, the function and its arguments, when it meets a symbol.
        saw_size: Whether the module has asked for a size, and so may know the number of rows.
    """

    def __init__(self, rows: int, inputs: int, dtype: torch.dtype, call: Callable[..., Any]) -> None:
        self.rows, self.dtype, self.call = rows, dtype, partial(call, self)
        self.nodes: list[Node] = []
        self.calls: list[str] = []
        self.smooth_widths: set[int] = set()
        self.saw_size = False
        self._cells = [range(inputs)]
        self._owners = [0] * inputs
        self._values = {tuple(range(inputs)): 0}
        self.input = self.symbol(0, (rows, inputs), 0)

    def add(self, node: Node, width: int) -> int:
        """The number of the value that it gives."""
        self.nodes.append(node)
        self._cells.append(range(len(self._owners), len(self._owners) + width))
        self._owners += [len(self.nodes)] * width
        self._values[tuple(self._cells[-1])] = len(self.nodes)
        return len(self.nodes)

    def symbol(self, value: int, shape: tuple[int, ...], axis: int) -> "SymbolicRows":
        """A value in a `shape` that has the rows on `axis`."""
        codes = self.rows * torch.tensor(self._cells[value]) + torch.arange(self.rows)[:, None]
        others = shape[:axis] + shape[axis + 1 :]
        return SymbolicRows(self, codes.reshape(self.rows, *others).movedim(0, axis).contiguous())

    def step(self, node: Node, shape: tuple[int, ...], axis: int) -> "SymbolicRows":
        return self.symbol(self.add(node, prod(shape) // self.rows), shape, axis)

    def value(self, cells: Tensor) -> int:
        """The number of a value that has these cells, which may take a `Concatenate` and a `Select`."""
        wanted = tuple(cells.flatten().tolist())
        if wanted not in self._values:
            owners = tuple(dict.fromkeys(self._owners[cell] for cell in wanted))
            joined = tuple(cell for owner in owners for cell in self._cells[owner])
            if joined not in self._values:
                self._values[joined] = self.add(Concatenate(owners), len(joined))
            if joined != wanted:
                places = {cell: place for place, cell in enumerate(joined)}
                columns = tuple(places[cell] for cell in wanted)
                self._values[wanted] = self.add(Select((self._values[joined],), columns), len(wanted))
        return self._values[wanted]


class Symbol:
    """Hands each of torch's functions, methods and operators to the record. `example` has its shape."""

    # NumPy's scalars then leave arithmetic to the symbol.
    __array_ufunc__ = None

    def __init__(self, record: Record, example: Tensor) -> None:
        self.record, self.example = record, example

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        first = next(each for each in leaves((arguments, options)) if isinstance(each, Symbol))
        # Another package's function may have any name.
        package = (getattr(function, "__module__", None) or "torch").partition(".")[0]
        name = function.__name__ if package == "torch" else f"{package}.{function.__name__}"
        return first.record.call(name, function, arguments, options or {})

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "numel"):
            self.record.saw_size |= isinstance(self, SymbolicRows)
        if name in ("shape", "size", "numel", "dim", "ndim", "ndimension", "device", "is_cuda"):
            return getattr(self.example, name)
        if name in ("dtype", "is_floating_point", "is_complex") and isinstance(self, SymbolicRows | Learnt):
            own = self.example.dtype if isinstance(self, Learnt) else self.record.dtype
            return getattr(torch.empty(0, dtype=own), name)
        if name in _PROPERTIES:
            return self.record.call(name, operator.attrgetter(name), (self,), {})
        if name.startswith("_") or not callable(getattr(Tensor, name, None)):
            raise AttributeError(f'a traced tensor has no "{name}"')
        return lambda *given, **options: self.record.call(
            name, getattr(Tensor, name), (self, *given), options
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unbind())

    def __bool__(self) -> NoReturn:
        raise NoBoundsError("the network's forward branches on a tensor's values, or reads them as numbers")

    __float__ = __int__ = __array__ = __bool__


def _operator(name: str, function: Callable[..., Any], swapped: bool = False) -> Callable[..., Any]:
    def method(self: Symbol, *others: Any) -> Any:
        return self.record.call(name, function, (*others, self) if swapped else (self, *others), {})

    return method


for _name in ("add", "sub", "mul", "truediv", "matmul", "pow", "floordiv", "mod"):
    setattr(Symbol, f"__{_name}__", _operator(_name, getattr(operator, _name)))
    setattr(Symbol, f"__r{_name}__", _operator(_name, getattr(operator, _name), swapped=True))
    setattr(Symbol, f"__i{_name}__", _operator(f"{_name}_", getattr(operator, _name)))
for _name in ("neg", "abs", "getitem", "setitem", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Symbol, f"__{_name}__", _operator(_name, getattr(operator, _name)))


class SymbolicRows(Symbol):
    """A tensor that depends on the inputs. Each entry of its `example` is ``rows * cell + row``.

    So torch itself works out any reshaping, slicing and joining, and which views a change in place reaches.
    """

    def cells(self) -> tuple[Tensor, int]:
        """One row's cells, with the rows' axis kept at the size 1, and that axis."""
        codes, rows = self.example, self.record.rows
        for axis in (axis for axis, size in enumerate(codes.shape) if size == rows and codes.numel()):
            first = codes.narrow(axis, 0, 1)
            steps = torch.arange(rows).view(rows, *[1] * (codes.ndim - axis - 1))
            if not (first % rows).any() and torch.equal(codes, first + steps):
                return first // rows, axis
        raise NoBoundsError("does not keep the rows apart")

    def place(self) -> tuple[int, tuple[int, ...], int]:
        """Its value in the record, its shape, and the rows' axis."""
        cells, axis = self.cells()
        return self.record.value(cells), tuple(self.example.shape), axis


class Learnt(Symbol):
    """A tensor that training changes: one of that name, or a function of such."""

    def __init__(self, record: Record, example: Tensor, source: str | Callable[[Tensors], Tensor]) -> None:
        super().__init__(record, example)
        self.source = source

    def of(self, tensors: Tensors) -> Tensor:
        return tensors[self.source] if isinstance(self.source, str) else self.source(tensors)


def example_of(value: Any) -> Tensor:
    if isinstance(value, Symbol):
        return value.example
    return value.detach() if isinstance(value, Tensor) else torch.as_tensor(value, dtype=torch.float64)


def operand(value: Any, arranged: Callable[[Tensor], Tensor]) -> Operand:
    """Of a number, a tensor or a `Learnt`."""
    if isinstance(value, SymbolicRows):
        raise NoBoundsError("has no known bounds")
    example = example_of(value)
    if isinstance(value, Learnt):
        return Operand(value.source, tuple(example.shape), arranged)
    if example.isnan().any():
        raise NoBoundsError("uses a constant that is NaN, or that was overwritten in place")
    return Operand(example.to(torch.float64, copy=True), tuple(example.shape), arranged)


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, tuple | list | dict):
        for part in nested.values() if isinstance(nested, dict) else nested:
            yield from leaves(part)
    else:
        yield nested


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, dict):
        return {name: mapped(function, part) for name, part in nested.items()}
    if isinstance(nested, tuple | list):
        return (list if isinstance(nested, list) else tuple)(mapped(function, part) for part in nested)
    return function(nested)
