"""What torch's modules and functions do to each row, as affine maps and activations."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import type_before_parametrizations

from robustsurv.bounds.intervals import Activation, Kind
from robustsurv.errors import NoBoundsError
from robustsurv.outcomes import Array

# Klambauer et al. (2017), to the digits that torch has.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Above its threshold torch's softplus is the identity. At the default that is a jump of 2e-9.
_SOFTPLUS_THRESHOLD = 20


class Chain:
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
_MODULES: dict[type, Callable[[Chain, Any], None]] = {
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


def add_module(chain: Chain, module: nn.Module) -> None:
    if (kind := type_before_parametrizations(module)) not in _MODULES:
        raise NoBoundsError("has no known bounds")
    _MODULES[kind](chain, module)


def _array(values: Any) -> Array:
    if isinstance(values, Tensor):
        return values.detach().to("cpu", torch.float64, copy=True).numpy()
    return np.asarray(values, dtype=float)
