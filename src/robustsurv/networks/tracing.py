"""Reading a torch module as an `MLP`, by tracing its `forward` with torch.fx."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from robustsurv.bounds.intervals import to_array
from robustsurv.errors import NoBoundsError
from robustsurv.networks.torch_operations import Chain, add_module
from robustsurv.outcomes import Array

_OTHER_NAMES = {"truediv": "div", "mm": "matmul", "alpha_dropout": "dropout"}
_SIZES = {"size", "dim", "getattr"}
_RESHAPES = {"view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze", "getitem", "Flatten"}
_COPIES = {"contiguous", "clone", "detach", "float", "double", "cpu", "to"}
# The largest difference from a module's output that rounding explains, relative to the largest output.
_TOLERANCES = {torch.float64: 1e-5, torch.float32: 1e-3}


def evaluating_copy(module: nn.Module) -> nn.Module:
    """A copy on the CPU and in eval mode."""
    # deepcopy refuses a tensor that autograd computed, such as the weight that `weight_norm` leaves.
    held = (value for part in module.modules() for value in vars(part).values())
    known = {id(value): value.detach().cpu().clone() for value in held if isinstance(value, Tensor)}
    return copy.deepcopy(module, known).cpu().eval().requires_grad_(False)


@torch.no_grad()
def traced_layers(module: nn.Module, rows: Tensor, weight: Array, bias: Array) -> dict[str, Array]:
    """The arrays of an `MLP` that computes ``module(x @ weight + bias)``. The caller must check that it does.

    Args:
        rows: A few rows that the module accepts. They show the shapes.

    Raises:
        NoBoundsError: The module is not one chain of known layers.
    """
    # Inside a Sequential, a lone Linear is a layer too, and `forward` keeps its other arguments' defaults.
    root = nn.Sequential()
    root.add_module("network", _without_hooks(module, rows))
    try:
        graph = fx.symbolic_trace(root)
    except Exception as error:  # the user's `forward` can fail on a symbol in any way
        raise NoBoundsError(f"torch.fx cannot trace the network's forward ({error})") from error
    chain = Chain(weight, bias)
    _Reader(graph, chain, len(rows)).run(rows.clone())
    state = {"shared": np.zeros(0)}
    for depth, layer in enumerate(chain.layers):
        state[f"weight_{depth}"], state[f"bias_{depth}"] = layer
    slope = chain.activations[0].alpha if chain.activations else 0.0
    if 0 <= slope < 1 and all((each.kind, each.alpha) == ("leaky_relu", slope) for each in chain.activations):
        return state | {"slope": np.array(slope)}
    # Whatever took this for a LeakyReLU network would get NaN, and no wrong number.
    return state | {"slope": np.array(np.nan), "activations": to_array(chain.activations)}


def difference(found: Array, expected: Array, dtype: torch.dtype) -> float:
    """The largest gap to the outputs of a module that computes in `dtype`, or 0 if it is only rounding."""
    largest = float(np.abs(found - expected).max())
    return 0.0 if largest <= _TOLERANCES[dtype] * (1 + np.abs(found).max()) else largest


def _without_hooks(module: nn.Module, rows: Tensor) -> nn.Module:
    """A copy whose hooks have run once, which sets a normalised weight. Tracing does not see hooks."""

    def watched(hook: Callable[..., Any], name: str) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            if hook(*arguments) is not None:
                raise NoBoundsError(f"a hook on {name} replaces its values")

        return run

    module = evaluating_copy(module)
    tables = [
        (name, hooks)
        for name, part in module.named_modules(prefix="network")
        for hooks in (part._forward_pre_hooks, part._forward_hooks)
    ]
    for name, hooks in tables:
        hooks.update({key: watched(hook, name) for key, hook in hooks.items()})
    module(rows.clone())
    for _, hooks in tables:
        hooks.clear()
    return module


class _Reader(fx.Interpreter):
    """Runs the graph, and adds each step that the rows take to a chain.

    Every step must take the result of the one before. That also rules out changes in place to other values.
    """

    def __init__(self, graph: fx.GraphModule, chain: Chain, rows: int) -> None:
        super().__init__(graph, garbage_collect_values=False)
        self.extra_traceback = False
        self.chain, self.rows = chain, rows
        self.steps: list[fx.Node] = []
        self.sizes: set[fx.Node] = set()

    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        taken = [node for node in n.all_input_nodes if node in self.steps]
        if n.op == "placeholder":
            self.steps.append(n)
        elif not taken:
            if self.sizes.intersection(n.all_input_nodes):
                self.sizes.add(n)
        elif self._name(n) in _SIZES and not isinstance(result, Tensor):
            self.sizes.add(n)
        else:
            try:
                self._follow(n, taken, result)
            except NoBoundsError as error:
                place = f"{n.target} ({self._name(n)})" if n.op == "call_module" else f'"{self._name(n)}"'
                raise NoBoundsError(f"the step {place} {error}") from None
            self.steps.append(n)
        return result

    def _follow(self, node: fx.Node, taken: list[fx.Node], result: Any) -> None:
        last, name = self.steps[-1], self._name(node)
        if taken != [last]:
            raise NoBoundsError("uses an earlier value again, as a skip connection or a second branch does")
        if node.op == "output":
            return
        before = self.env[last]
        if not (
            isinstance(result, Tensor) and result.shape[:1] == (self.rows,) and result.dtype in _TOLERANCES
        ):
            raise NoBoundsError("does not give numbers row by row")
        if name in _RESHAPES | _COPIES:
            # A list of indices can reorder or repeat, and a slice can stop at a row.
            index = node.args[1] if name == "getitem" else ()
            parts = index if isinstance(index, tuple) else (index,)
            if result.numel() != before.numel() or any(
                p not in (slice(None), ..., 0, -1, None) for p in parts
            ):
                raise NoBoundsError("picks among the values")
        elif before.ndim > 2:
            raise NoBoundsError("works on more than rows and columns")
        elif node.op == "call_module":
            add_module(self.chain, self.submodules[str(node.target)])
        else:
            self._add_function(node, name)

    def _add_function(self, node: fx.Node, name: str) -> None:
        name, last = _OTHER_NAMES.get(name, name), self.steps[-1]
        if name.startswith("_") or name not in vars(Chain):
            raise NoBoundsError("has no known bounds")
        if self.sizes.intersection(node.all_input_nodes):
            raise NoBoundsError("computes with the size of the batch")
        given = [*node.args, *node.kwargs.values()]
        position = given.index(last)
        swapped = position == 1 and len(node.args) == 2 and name in ("add", "sub", "mul")
        if given.count(last) > 1 or not node.args or not (position == 0 or swapped):
            raise NoBoundsError("has no known bounds")
        arguments, options = self.fetch_args_kwargs_from_env(node)
        if swapped and name == "sub":
            self.chain.neg()
            name = "add"
        method = getattr(self.chain, name)
        try:
            bound = inspect.signature(method).bind(
                *arguments[:position], *arguments[position + 1 :], **options
            )
        except TypeError:
            raise NoBoundsError("has an option without known bounds") from None
        method(*bound.args, **bound.kwargs)

    def _name(self, node: fx.Node) -> str:
        """The module's class, or the function without the mark of working in place."""
        if node.op == "call_module":
            return type(self.submodules[str(node.target)]).__name__
        if isinstance(node.target, str):
            return node.target.removesuffix("_")
        package = (node.target.__module__ or "torch").partition(".")[0]
        # `fx.wrap` leaves a user's function whole, whatever it is called.
        prefix = "" if package in ("torch", "_operator", "builtins") else f"{package}."
        return prefix + node.target.__name__.removesuffix("_")
