"""What each of torch's functions does to a row, restated as the nodes of a graph."""

import inspect
import re
from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import Tensor

from robustsurv.bounds.graph import Activate, Linear, Product, Scale, Sum
from robustsurv.bounds.intervals import Activation, Kind
from robustsurv.errors import NoBoundsError
from robustsurv.importers.networks.program import SELU_ALPHA, SELU_SCALE, BatchNorm, Dropout, Tensors
from robustsurv.importers.networks.symbols import (
    Learnt,
    Record,
    Symbol,
    SymbolicRows,
    example_of,
    leaves,
    mapped,
    operand,
)

# These only move entries about.
_ARRANGEMENTS = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "ravel", "squeeze", "unsqueeze"),
    *("getitem", "setitem", "select", "narrow", "index_select", "chunk", "split", "tensor_split", "unbind"),
    *("cat", "concat", "concatenate", "stack", "hstack", "column_stack", "flip", "roll"),
    *("expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile"),
    *("T", "mT", "t", "transpose", "swapaxes", "permute", "movedim", "contiguous", "clone", "detach", "data"),
}
_JOINS = {"cat", "concat", "concatenate", "stack", "hstack", "column_stack"}
_CASTS = {"float", "double", "cpu", "to", "type", "type_as"}
# These read a tensor's shape or type, and not its values.
_FILLS = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "new_tensor"}
_OTHER_NAMES = {
    **{"truediv": "div", "true_divide": "div", "divide": "div", "multiply": "mul", "subtract": "sub"},
    **{"mm": "matmul", "mv": "matmul", "clip": "clamp", "negative": "neg", "special_expit": "sigmoid"},
}
_OTHER_OPTIONS = {"axis": "dim", "keepdims": "keepdim", "train": "training"}
# Above its threshold torch's softplus is the identity. At the default that is a jump of 2e-9.
_SOFTPLUS_THRESHOLD = 20
# A layer on each of a row's tokens becomes one block-diagonal matrix. These are its most entries if it is
# fixed, and if it trains, where a larger one would be far slower than the module itself.
_LARGEST_SPREAD = 2**22, 2**18


class StepError(NoBoundsError):
    """A function without bounds. `reason` completes a clause that starts with its name."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f'the step "{name}" {reason}')
        self.reason = reason


def call(record: Record, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    """What a function of symbols gives."""
    in_place = bool(re.fullmatch(r"__i(add|sub|mul|truediv|div)__|[a-z].*_", name))
    name = name[3:-2] if in_place and name.startswith("__") else name.strip("_")
    name = _OTHER_NAMES.get(name, name)
    record.calls.append(name)
    try:
        if options.get("out") is not None:
            raise NoBoundsError("has an option without known bounds")
        if name in _CASTS:
            return _cast(record, function, arguments, options)
        if name in _FILLS:
            return function(*mapped(_blank, arguments), **options)
        in_place |= bool(options.get("inplace"))
        if not any(isinstance(each, SymbolicRows) for each in leaves((arguments, options))):
            if in_place or name == "setitem":
                raise NoBoundsError("changes a parameter in place")
            return _derived(record, function, arguments, options)
        if name in _ARRANGEMENTS and not in_place:
            return _arranged(record, name, function, arguments, options)
        options = {_OTHER_OPTIONS.get(k, k): v for k, v in options.items() if k not in ("inplace", "out")}
        if "input" in options:
            arguments = (options.pop("input"), *arguments)
        result = _computed(name, arguments, options)
        return _written(arguments[0], result) if in_place else result
    except NoBoundsError as error:
        raise StepError(name, getattr(error, "reason", str(error))) from None


def _computed(name: str, arguments: Any, options: Any) -> Any:
    if name.startswith("_") or (method := vars(_Functions).get(name)) is None:
        raise NoBoundsError("has no known bounds")
    try:
        inspect.signature(method).bind(*arguments, **options)
    except TypeError:
        raise NoBoundsError("has an option without known bounds") from None
    return method(*arguments, **options)


def _blank(value: Any) -> Any:
    return torch.zeros(value.shape, dtype=value.dtype) if isinstance(value, Symbol) else value


def _cast(record: Record, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    found = function(*mapped(_blank, arguments), **mapped(_blank, options))
    if not isinstance(arguments[0], Symbol) or not isinstance(found, Tensor):
        return found
    if found.dtype not in (torch.float32, torch.float64):
        raise NoBoundsError(f"rounds to {found.dtype}")
    if isinstance(arguments[0], Learnt) and not arguments[0].example.is_floating_point():
        return _derived(record, Tensor.to, (arguments[0], found.dtype), {})
    return arguments[0]


def _written(target: Any, result: SymbolicRows) -> SymbolicRows:
    if isinstance(target, SymbolicRows):
        target.example.copy_(result.example)
        return target
    if not isinstance(target, Tensor):
        raise NoBoundsError("changes a parameter in place")
    # ``total += h`` takes the result. Any other use of the old tensor would be wrong, and is then refused.
    target.fill_(torch.nan)
    return result


def _derived(record: Record, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    """A function of parameters alone, which may be any: it is computed anew at each step of training."""
    held = mapped(lambda each: each.clone() if isinstance(each, Tensor) else each, (arguments, options))

    def run(read: Callable[[Any], Any]) -> Any:
        given, named = mapped(read, held)
        return function(*given, **named)

    def compute(tensors: Tensors) -> Any:
        device = next(iter(tensors.values())).device
        return run(
            lambda v: v.of(tensors) if isinstance(v, Learnt) else v.to(device) if isinstance(v, Tensor) else v
        )

    found = run(lambda each: each.example if isinstance(each, Learnt) else each)
    if isinstance(found, Tensor):
        return Learnt(record, found, compute)
    if not (isinstance(found, tuple) and all(isinstance(part, Tensor) for part in found)):
        raise NoBoundsError("reads a parameter as a plain number")

    def part(index: int) -> Learnt:
        return Learnt(record, found[index], lambda tensors: compute(tensors)[index])

    return type(found)([part(index) for index in range(len(found))])


def _arranged(record: Record, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
    if name.endswith("_as"):
        first, other = arguments
        return getattr(first, name.removesuffix("_as"))(other.shape)
    if name in _JOINS and arguments:
        axis = next(part for part in arguments[0] if isinstance(part, SymbolicRows)).cells()[1]
        arguments = ([_as_rows(record, part, axis) for part in arguments[0]], *arguments[1:])
    data, rest = (arguments[::2], arguments[1]) if name == "setitem" else (arguments[:1], arguments[1:])
    if not all(isinstance(each, SymbolicRows) for each in leaves(data)):
        raise NoBoundsError("has no known bounds")
    if any(isinstance(each, Symbol) for each in leaves((rest, options))):
        raise NoBoundsError("picks entries by values that can change")
    found = function(
        *mapped(lambda each: each.example if isinstance(each, SymbolicRows) else each, arguments), **options
    )
    if isinstance(found, Tensor) and found.dtype != torch.int64:
        raise NoBoundsError("has an option without known bounds")
    return mapped(lambda each: each if each is None else SymbolicRows(record, each), found)


def _as_rows(record: Record, value: Any, axis: int) -> SymbolicRows:
    """A constant that has been repeated for each row, such as a learnt token, as a value of the graph."""
    if isinstance(value, SymbolicRows):
        return value
    first = record.input.example[:, 0].view(-1, *[1] * (value.ndim - axis - 1))
    return _scaled(SymbolicRows(record, first), 0, value)


def _scaled(x: SymbolicRows, factor: Any, shift: Any) -> SymbolicRows:
    shape = torch.broadcast_shapes(*(example_of(each).shape for each in (x, factor, shift)))
    source, _, axis = SymbolicRows(x.record, x.example.expand(shape)).place()
    one_row = (*shape[:axis], 1, *shape[axis + 1 :])

    def spread(value: Any) -> Any:
        example, at = example_of(value), axis - len(shape)
        if example.ndim >= -at and example.shape[at] > 1:
            # A learnt tensor's rows may be equal only until it trains.
            same = (example == example.narrow(at, 0, 1)).all() and isinstance(value, Tensor)
            if not same and example.stride(at):
                raise NoBoundsError(
                    "treats rows differently, or uses a constant that was overwritten in place"
                )
            value = value.narrow(at, 0, 1)
        size = (*[1] * (len(shape) - example.ndim), *example_of(value).shape)
        if prod(size) == prod(one_row):
            return operand(value, lambda stack: stack.reshape(len(stack), 1, -1))
        return operand(value, lambda stack: stack.reshape(-1, *size).expand(-1, *one_row).flatten(1)[:, None])

    return x.record.step(Scale((source,), spread(factor), spread(shift)), shape, axis)


def _joined(kind: type[Sum | Product], a: SymbolicRows, b: SymbolicRows) -> SymbolicRows:
    shape = torch.broadcast_shapes(a.example.shape, b.example.shape)
    (first, _, axis), (second, _, other) = (
        SymbolicRows(a.record, x.example.expand(shape)).place() for x in (a, b)
    )
    if axis != other:
        raise NoBoundsError("does not keep the rows apart")
    return a.record.step(kind((first, second)), shape, axis)


def _product(x: Any, weight: Any, bias: Any, transposed: bool) -> SymbolicRows:
    """``x @ weight + bias``, or with the weight `transposed`."""
    if not isinstance(x, SymbolicRows) or weight.ndim > 2:
        raise NoBoundsError("has no known bounds")
    source, shape, axis = x.place()
    if axis == len(shape) - 1:
        raise NoBoundsError("does not keep the rows apart")
    outputs = () if weight.ndim == 1 else (weight.shape[0 if transposed else 1],)
    width, times = prod(outputs), prod(shape[:-1]) // x.record.rows
    if times > 1 and times**2 * prod(weight.shape) > _LARGEST_SPREAD[isinstance(weight, Learnt)]:
        raise NoBoundsError(f"runs on {times} tokens of each row, which is too many at its size")

    def matrix(stack: Tensor) -> Tensor:
        one = stack[..., None] if not outputs else stack.mT if transposed else stack
        if times == 1:
            return one
        # The same layer on each of a row's tokens.
        blocks = torch.eye(times).to(one)[:, None, :, None] * one[:, None, :, None]
        return blocks.reshape(len(one), -1, times * width)

    def row(stack: Tensor) -> Tensor:
        one = stack.reshape(len(stack), 1, -1)
        return one if one.shape[2] == times * width else one.expand(-1, times, width).flatten(1)[:, None]

    tensors: Any = operand(weight, matrix), operand(0 if bias is None else bias, row)
    return x.record.step(Linear((source,), *tensors), (*shape[:-1], *outputs), axis)


def _summed(x: SymbolicRows, dim: Any, keepdim: bool, mean: bool) -> SymbolicRows:
    cells, axis = x.cells()
    dims = sorted(d % cells.ndim for d in leaves(dim) if d is not None)
    if not dims or axis in dims:
        raise NoBoundsError("does not keep the rows apart")
    shape = [1 if d in dims else size for d, size in enumerate(cells.shape)]
    targets = torch.arange(prod(shape)).view(shape).expand_as(cells).flatten()
    weight = (targets[:, None] == torch.arange(prod(shape))).double()
    flat = x.record.symbol(x.place()[0], (x.record.rows, cells.numel()), 0)
    total = _product(flat, weight / weight.sum(0) if mean else weight, None, transposed=False)
    shape[axis] = x.record.rows
    kept = x.record.symbol(total.place()[0], tuple(shape), axis)
    return kept if keepdim else kept.squeeze(dims)


def _activated(x: SymbolicRows, kind: Kind, alpha: float = 0.0) -> Any:
    source, shape, axis = x.place()
    if kind not in ("leaky_relu", "clip"):
        x.record.smooth_widths.add(prod(shape) // x.record.rows)
    return x.record.step(Activate((source,), Activation(kind, float(alpha))), shape, axis)


def _dropped(x: SymbolicRows, rate: float, training: bool, alpha: bool) -> SymbolicRows:
    if not (training and rate):
        return x
    source, shape, axis = x.place()
    return x.record.step(Dropout((source,), float(rate), prod(shape) // x.record.rows, alpha), shape, axis)


class _Functions:
    """Each does what torch's function of that name does, where one of its arguments is `SymbolicRows`."""

    @staticmethod
    def linear(x: Any, weight: Any, bias: Any = None) -> Any:
        if isinstance(bias, SymbolicRows) or getattr(bias, "ndim", 0) > 1:
            return _product(x, weight, None, transposed=True) + bias
        return _product(x, weight, bias, transposed=True)

    @staticmethod
    def matmul(x: Any, other: Any) -> Any:
        return _product(x, other, None, transposed=False)

    @staticmethod
    def addmm(bias: Any, x: Any, weight: Any) -> Any:
        return x @ weight + bias

    @staticmethod
    def sum(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return _summed(x, dim, keepdim, mean=False)

    @staticmethod
    def mean(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return _summed(x, dim, keepdim, mean=True)

    @staticmethod
    def cumsum(x: Any, dim: int) -> Any:
        moved = x.movedim(dim, -1)
        size = moved.example.shape[-1]
        return (moved @ torch.ones(size, size).triu()).movedim(-1, dim)

    @staticmethod
    def batch_norm(
        x: Any,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Any:
        names: Any = tuple(each.source for each in (running_mean, running_var) if isinstance(each, Learnt))
        if running_var is None or (training and [type(name) for name in names] != [str, str]):
            raise NoBoundsError("has no running statistics")
        source, shape, axis = x.place()
        if len(shape) != 2 or axis:
            raise NoBoundsError("works on more than rows and columns")
        given = (1 if weight is None else weight, 0 if bias is None else bias, running_mean, running_var)
        w, b, mean, variance = list[Any](operand(each, lambda s: s.reshape(len(s), 1, -1)) for each in given)
        node = BatchNorm((source,), w, b, mean, variance, eps, momentum, names if training else None)
        return x.record.step(node, shape, axis)

    @staticmethod
    def dropout(x: Any, p: float = 0.5, training: bool = True) -> Any:
        return _dropped(x, p, training, alpha=False)

    @staticmethod
    def alpha_dropout(x: Any, p: float = 0.5, training: bool = False) -> Any:
        return _dropped(x, p, training, alpha=True)

    @staticmethod
    def add(x: Any, other: Any, *, alpha: float = 1) -> Any:
        other = other if alpha == 1 else alpha * other
        x, other = (x, other) if isinstance(x, SymbolicRows) else (other, x)
        return _joined(Sum, x, other) if isinstance(other, SymbolicRows) else _scaled(x, 1, other)

    @staticmethod
    def sub(x: Any, other: Any, *, alpha: float = 1) -> Any:
        return _Functions.add(x, other, alpha=-alpha)

    @staticmethod
    def rsub(x: Any, other: Any) -> Any:
        return _Functions.sub(other, x)

    @staticmethod
    def mul(x: Any, other: Any) -> Any:
        x, other = (x, other) if isinstance(x, SymbolicRows) else (other, x)
        return _joined(Product, x, other) if isinstance(other, SymbolicRows) else _scaled(x, other, 0)

    @staticmethod
    def div(x: Any, other: Any) -> Any:
        if isinstance(other, SymbolicRows):
            raise NoBoundsError("divides by a value that depends on the inputs")
        return x * (other if isinstance(other, Learnt) else example_of(other).double()).reciprocal()

    @staticmethod
    def neg(x: Any) -> Any:
        return x * -1

    @staticmethod
    def square(x: Any) -> Any:
        return x * x

    @staticmethod
    def pow(x: Any, exponent: Any) -> Any:
        if not (isinstance(exponent, int | float) and exponent in (2, 3)):
            raise NoBoundsError("has no known bounds")
        return x * x if exponent == 2 else x * x * x

    @staticmethod
    def addcmul(x: Any, tensor1: Any, tensor2: Any, *, value: float = 1) -> Any:
        return _Functions.add(x, tensor1 * tensor2, alpha=value)

    @staticmethod
    def lerp(x: Any, end: Any, weight: Any) -> Any:
        return x + weight * (end - x)

    @staticmethod
    def relu(x: Any) -> Any:
        return _activated(x, "leaky_relu")

    @staticmethod
    def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
        return _activated(x, "leaky_relu", negative_slope)

    @staticmethod
    def prelu(x: Any, weight: Any) -> Any:
        slope = weight.reshape(-1, *[1] * (x.ndim - 2))
        return x.relu() * (1 - slope) + x * slope

    @staticmethod
    def abs(x: Any) -> Any:
        return _activated(x, "leaky_relu", -1)

    @staticmethod
    def maximum(x: Any, other: Any) -> Any:
        return (x - other).relu() + other

    @staticmethod
    def minimum(x: Any, other: Any) -> Any:
        return other - (other - x).relu()

    @staticmethod
    def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
        if any(
            isinstance(end, Symbol) or example_of(end).abs().max() > 1e6
            for end in (min, max)
            if end is not None
        ):
            raise NoBoundsError("has a limit that is learnt, or so large that it would cost precision")
        if isinstance(min, int | float) and isinstance(max, int | float) and min < max:
            return _Functions.hardtanh(x, min, max)
        x = x if min is None else _Functions.maximum(x, min)
        return x if max is None else _Functions.minimum(x, max)

    @staticmethod
    def clamp_min(x: Any, min: Any) -> Any:
        return _Functions.clamp(x, min)

    @staticmethod
    def clamp_max(x: Any, max: Any) -> Any:
        return _Functions.clamp(x, None, max)

    @staticmethod
    def hardtanh(x: Any, min_val: float = -1.0, max_val: float = 1.0) -> Any:
        span = max_val - min_val
        return _scaled(_activated(_scaled(x, 1 / span, -min_val / span), "clip"), span, min_val)

    @staticmethod
    def relu6(x: Any) -> Any:
        return _Functions.hardtanh(x, 0, 6)

    @staticmethod
    def hardsigmoid(x: Any) -> Any:
        return _activated(_scaled(x, 1 / 6, 0.5), "clip")

    @staticmethod
    def tanh(x: Any) -> Any:
        return _activated(x, "tanh")

    @staticmethod
    def sigmoid(x: Any) -> Any:
        return _activated(x, "sigmoid")

    @staticmethod
    def elu(x: Any, alpha: float = 1.0) -> Any:
        return _activated(x, "elu", alpha)

    @staticmethod
    def selu(x: Any) -> Any:
        return _activated(x, "elu", SELU_ALPHA) * SELU_SCALE

    @staticmethod
    def softplus(x: Any, beta: float = 1.0, threshold: float = _SOFTPLUS_THRESHOLD) -> Any:
        if threshold < _SOFTPLUS_THRESHOLD:
            raise NoBoundsError(f"jumps at its threshold of {threshold}")
        return _activated(x, "softplus") if beta == 1 else _activated(x * beta, "softplus") / beta

    @staticmethod
    def log_sigmoid(x: Any) -> Any:
        return -_activated(-x, "softplus")

    @staticmethod
    def gelu(x: Any, approximate: str = "none") -> Any:
        return _activated(x, "gelu" if approximate == "none" else "gelu_tanh")

    @staticmethod
    def silu(x: Any) -> Any:
        return _activated(x, "silu")

    @staticmethod
    def glu(x: Any, dim: int = -1) -> Any:
        value, gate = x.chunk(2, dim)
        return value * gate.sigmoid()
