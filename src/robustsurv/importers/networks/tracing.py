"""Reading a torch module as an `MLP`, by tracing its `forward` with torch.fx.

What each of torch's modules and functions does to a row is restated as affine maps and activations.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.nn.utils.parametrize import type_before_parametrizations

from robustsurv.bounds.intervals import Activation, Kind, to_array
from robustsurv.errors import NoBoundsError
from robustsurv.outcomes import Array

_OTHER_NAMES = {"truediv": "div", "mm": "matmul", "alpha_dropout": "dropout"}
_SIZES = {"size", "dim", "getattr"}
_RESHAPES = {"view", "reshape", "flatten", "ravel", "squeeze", "unsqueeze", "getitem", "Flatten"}
_COPIES = {"contiguous", "clone", "detach", "float", "double", "cpu", "to"}
# The largest difference from a module's output that rounding explains, relative to the largest output.
_TOLERANCES = {torch.float64: 1e-5, torch.float32: 1e-3}
# Klambauer et al. (2017), to the digits that torch has.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Above its threshold torch's softplus is the identity. At the default that is a jump of 2e-9.
_SOFTPLUS_THRESHOLD = 20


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
    chain = _Chain(weight, bias)
    _GraphReader(graph, chain, len(rows)).run(rows.clone())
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


class _Chain:
    """Layers in the making. All that lies between two activations is merged into one affine layer.

    A public method does what torch's function of that name does, and takes its arguments after the first.
    """

    def __init__(self, weight: Array, bias: Array) -> None:
        self.layers: list[tuple[Array, Array]] = [(weight, bias)]
        self.activations: list[Activation] = []

    def linear(self, weight: Any, bias: Any = None) -> None:
        self.matmul(_array(weight).T)
        self._scale(1, 0 if bias is None else bias)

    def matmul(self, other: Any) -> None:
        weight, bias = self.layers[-1]
        matrix = _array(other).reshape(len(bias), -1)
        self.layers[-1] = weight @ matrix, bias @ matrix

    def batch_norm(
        self,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> None:
        if training or running_var is None:
            raise NoBoundsError("has no running statistics")
        factor = _array(1 if weight is None else weight) / np.sqrt(_array(running_var) + eps)
        self.sub(running_mean)
        self._scale(factor, 0 if bias is None else bias)

    def dropout(self, p: float = 0.5, training: bool = True, inplace: bool = False) -> None:
        if training and p:
            raise NoBoundsError("drops units in eval mode too")

    def add(self, other: Any) -> None:
        self._scale(1, other)

    def sub(self, other: Any) -> None:
        self._scale(1, -_array(other))

    def mul(self, other: Any) -> None:
        self._scale(other)

    def div(self, other: Any) -> None:
        self._scale(1 / _array(other))

    def neg(self) -> None:
        self._scale(-1)

    def relu(self, inplace: bool = False) -> None:
        self._activate("leaky_relu")

    def leaky_relu(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._activate("leaky_relu", negative_slope)

    def tanh(self) -> None:
        self._activate("tanh")

    def sigmoid(self) -> None:
        self._scale(0.5)
        self._activate("tanh")
        self._scale(0.5, 0.5)

    def elu(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._activate("elu", alpha)

    def selu(self, inplace: bool = False) -> None:
        self._activate("elu", _SELU_ALPHA)
        self._scale(_SELU_SCALE)

    def hardtanh(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self._scale(1 / (max_val - min_val), -min_val / (max_val - min_val))
        self._activate("clip")
        self._scale(max_val - min_val, min_val)

    def relu6(self, inplace: bool = False) -> None:
        self.hardtanh(0, 6)

    def softplus(self, beta: float = 1.0, threshold: float = _SOFTPLUS_THRESHOLD) -> None:
        if threshold < _SOFTPLUS_THRESHOLD:
            raise NoBoundsError(f"jumps at its threshold of {threshold}")
        self._scale(beta)
        self._activate("softplus")
        self._scale(1 / beta)

    def _scale(self, factor: Any, shift: Any = 0) -> None:
        weight, bias = self.layers[-1]
        factor, shift = _array(factor), _array(shift)
        if any(each.size not in (1, len(bias)) or each.shape[:-1] > (1,) for each in (factor, shift)):
            raise NoBoundsError("broadcasts a row to another shape")
        self.layers[-1] = weight * factor.ravel(), bias * factor.ravel() + shift.ravel()

    def _activate(self, kind: Kind, alpha: float = 0.0) -> None:
        width = len(self.layers[-1][1])
        self.activations.append(Activation(kind, float(alpha)))
        self.layers.append((np.eye(width), np.zeros(width)))


# Types must match exactly, since a subclass can compute anything. Tracing looks inside those.
_MODULES: dict[type, Callable[[_Chain, Any], None]] = {
    nn.Linear: lambda chain, m: chain.linear(m.weight, m.bias),
    nn.BatchNorm1d: lambda chain, m: chain.batch_norm(
        m.running_mean, m.running_var, m.weight, m.bias, m.training, eps=m.eps
    ),
    nn.Dropout: lambda chain, m: chain.dropout(m.p, m.training),
    nn.AlphaDropout: lambda chain, m: chain.dropout(m.p, m.training),
    nn.Identity: lambda chain, m: None,
    nn.ReLU: lambda chain, m: chain.relu(),
    nn.LeakyReLU: lambda chain, m: chain.leaky_relu(m.negative_slope),
    nn.Tanh: lambda chain, m: chain.tanh(),
    nn.Sigmoid: lambda chain, m: chain.sigmoid(),
    nn.ELU: lambda chain, m: chain.elu(m.alpha),
    nn.SELU: lambda chain, m: chain.selu(),
    nn.ReLU6: lambda chain, m: chain.relu6(),
    nn.Hardtanh: lambda chain, m: chain.hardtanh(m.min_val, m.max_val),
    nn.Softplus: lambda chain, m: chain.softplus(m.beta, m.threshold),
}


def _add_module(chain: _Chain, module: nn.Module) -> None:
    if (kind := type_before_parametrizations(module)) not in _MODULES:
        raise NoBoundsError("has no known bounds")
    _MODULES[kind](chain, module)


def _array(values: Any) -> Array:
    if isinstance(values, Tensor):
        return values.detach().to("cpu", torch.float64, copy=True).numpy()
    return np.asarray(values, dtype=float)


class _GraphReader(fx.Interpreter):
    """Runs the graph, and adds each step that the rows take to a chain.

    Every step must take the result of the one before. That also rules out changes in place to other values.
    """

    def __init__(self, graph: fx.GraphModule, chain: _Chain, rows: int) -> None:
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
            _add_module(self.chain, self.submodules[str(node.target)])
        else:
            self._add_function(node, name)

    def _add_function(self, node: fx.Node, name: str) -> None:
        name, last = _OTHER_NAMES.get(name, name), self.steps[-1]
        if name.startswith("_") or name not in vars(_Chain):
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
