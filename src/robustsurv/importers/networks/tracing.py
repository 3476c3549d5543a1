"""Reading a torch module as a graph, by running its `forward` on symbols."""

import copy
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robustsurv.bounds.graph import Graph, Linear, Node, Scale, pruned
from robustsurv.bounds.network import MLP
from robustsurv.errors import NoBoundsError
from robustsurv.importers.networks.chains import simplest
from robustsurv.importers.networks.operations import StepError, call
from robustsurv.importers.networks.program import Dropout, Program, Programs
from robustsurv.importers.networks.symbols import Learnt, Record, SymbolicRows
from robustsurv.outcomes import Array
from robustsurv.randomness import seeded_globals, watch_globals

# The largest difference from a module's output that rounding explains, relative to the largest output.
_TOLERANCES = {torch.float64: 1e-5, torch.float32: 1e-3}
# A module that asks for sizes must take the same steps on few rows and on many.
_FEW_ROWS, _MANY_ROWS = 11, 1009


def evaluating_copy(module: nn.Module) -> nn.Module:
    """A copy on the CPU and in eval mode."""
    # deepcopy refuses a tensor that autograd computed, such as the weight that `weight_norm` leaves.
    held = (value for part in module.modules() for value in vars(part).values())
    known = {id(value): value.detach().cpu().clone() for value in held if isinstance(value, Tensor)}
    return copy.deepcopy(module, known).cpu().eval().requires_grad_(False)


@torch.no_grad()
def traced_network(
    module: nn.Module, rows: Tensor, weight: Array, bias: Array, shared: Tensor | None = None
) -> MLP | Graph:
    """``module(x @ weight + bias)`` in eval mode, in float64. The caller must check that it is the same.

    Args:
        rows: A few rows that the module accepts.

    Raises:
        NoBoundsError: A step has no bounds. The message names it.
    """
    with seeded_globals(0):
        module = _without_hooks(module, rows)
    program = trace(module, rows.shape[1], rows.dtype)
    nodes = Programs([program], torch.float64, torch.device("cpu")).nodes({})
    matrix, shift = torch.tensor(weight, dtype=torch.float64)[None], torch.tensor(bias)[None, None].double()
    first: Node = Linear((0,), matrix, shift)
    if weight.shape[0] == weight.shape[1] and np.array_equal(weight, np.diag(weight.diagonal())):
        first = Scale((0,), matrix.diagonal(0, 1, 2)[:, None], shift)
    later = [replace(node, sources=tuple(source + 1 for source in node.sources)) for node in nodes]
    return simplest([first, *later], len(weight), shift[:, 0, :0] if shared is None else shared)


@torch.no_grad()
def trace(
    module: nn.Module, inputs: int, dtype: torch.dtype, learnt: Collection[str] = (), training: bool = False
) -> Program:
    """The steps of a module without hooks, as a function of the parameters and buffers named in `learnt`.

    Raises:
        NoBoundsError: A step has no bounds. The message names it.
    """
    program, saw_size = _trace_on(_FEW_ROWS, module, inputs, dtype, learnt, training)
    if saw_size and not program.is_like(_trace_on(_MANY_ROWS, module, inputs, dtype, learnt, training)[0]):
        raise NoBoundsError("the network's forward computes with the size of the batch")
    if not training and any(isinstance(node, Dropout) for node in program.nodes):
        raise NoBoundsError('the step "dropout" drops units in eval mode too')
    return program


def difference(found: Array, expected: Array, dtype: torch.dtype) -> float:
    """The largest gap to the outputs of a module that computes in `dtype`, or 0 if it is only rounding."""
    largest = float(np.abs(found - expected).max())
    return 0.0 if largest <= _TOLERANCES[dtype] * (1 + np.abs(found).max()) else largest


def hooks_of(module: nn.Module) -> list[tuple[str, dict[int, Callable[..., Any]]]]:
    """Each table of forward hooks that is not empty, with its module's name."""
    parts = module.named_modules(prefix="network")
    return [(name, hooks) for name, p in parts for hooks in (p._forward_pre_hooks, p._forward_hooks) if hooks]


def attributes(module: nn.Module) -> dict[tuple[str, str], object]:
    """The numbers and tensors that its parts hold, except parameters, in a form that can be compared."""
    found: dict[tuple[str, str], object] = {}
    for place, part in module.named_modules():
        for name, value in (vars(part) | part._buffers).items():
            if isinstance(value, Tensor):
                found[place, name] = value.detach().to_dense().double().numpy().tobytes()
            elif name != "training" and isinstance(value, np.ndarray | int | float):
                found[place, name] = np.asarray(value).tobytes()
    return found


def _trace_on(
    rows: int, module: nn.Module, inputs: int, dtype: torch.dtype, learnt: Collection[str], training: bool
) -> tuple[Program, bool]:
    module, record = evaluating_copy(module), Record(rows, inputs, dtype, call)
    module.train(training)
    named = dict(module.named_parameters()) | dict(module.named_buffers())
    symbols = {id(named[name]): Learnt(record, named[name], name) for name in learnt}
    inside: list[tuple[str, nn.Module]] = []
    for name, part in module.named_modules(prefix="network"):
        tables: Any = part._parameters, part._buffers
        for table in tables:
            table.update({key: symbols[id(value)] for key, value in table.items() if id(value) in symbols})
        if isinstance(part, nn.BatchNorm1d):
            # Training counts the batches itself.
            part.num_batches_tracked, part.momentum = (
                None,
                math.nan if part.momentum is None else part.momentum,
            )
        part.register_forward_pre_hook(lambda part, _, name=name: inside.append((name, part)))
        part.register_forward_hook(lambda *_: inside.__delitem__(-1))
    before = attributes(module) if learnt else {}
    with seeded_globals(0):
        drew = watch_globals()
        try:
            output = _output(module(record.input))
        except Exception as error:  # the user's `forward` can fail on a symbol in any way
            raise _named(error, inside) from error
        if drew():
            raise NoBoundsError("the network's forward draws random numbers other than dropout's")
    after = attributes(module) if learnt else {}
    if changed := next((key for key, value in before.items() if after.get(key, value) != value), None):
        raise NoBoundsError(f'the network\'s forward changes its own "{changed[1]}"')
    return Program(pruned(record.nodes, output), record.calls, record.smooth_widths), record.saw_size


def _output(found: Any) -> int:
    if not isinstance(found, SymbolicRows):
        raise NoBoundsError("the network's output does not follow from its input by known steps")
    try:
        value = found.place()[0]
    except NoBoundsError as error:
        raise NoBoundsError(f"the network's output {error}") from None
    return value or found.mul(1).place()[0]


def _named(error: Exception, inside: Sequence[tuple[str, nn.Module]]) -> NoBoundsError:
    """The reason, with the name of torch's own layer if it arose in one, since the user wrote no more."""
    for name, part in inside:
        if type(part).__module__.startswith("torch.") and not isinstance(part, nn.Sequential):
            reason = error.reason if isinstance(error, StepError) else "has no known bounds"
            return NoBoundsError(f"the step {name} ({type(part).__name__}) {reason}")
    if isinstance(error, NoBoundsError):
        return NoBoundsError(str(error))
    return NoBoundsError(f"the network's forward cannot be traced ({error})")


def _without_hooks(module: nn.Module, rows: Tensor) -> nn.Module:
    """A copy whose hooks have run once, which sets a normalised weight. A user's hook gets no symbols."""

    def watched(hook: Callable[..., Any], name: str) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            if hook(*arguments) is not None:
                raise NoBoundsError(f"a hook on {name} replaces its values")

        return run

    module = evaluating_copy(module)
    tables = hooks_of(module)
    for name, hooks in tables:
        hooks.update({key: watched(hook, name) for key, hook in hooks.items()})
    module(rows.clone())
    for _, hooks in tables:
        hooks.clear()
    return module
