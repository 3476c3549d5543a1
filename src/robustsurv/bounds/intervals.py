"""Intervals, and the activations that they pass through.

Scaled and shifted, these activations also give sigmoid, SELU and ReLU6.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robustsurv.errors import InputError
from robustsurv.outcomes import Array

Kind = Literal["leaky_relu", "tanh", "elu", "clip", "softplus", "sigmoid", "gelu", "gelu_tanh", "silu"]
# A saved network names a kind by its position, so a new one goes last.
_KINDS: tuple[Kind, ...] = (
    "leaky_relu",
    "tanh",
    "elu",
    "clip",
    "softplus",
    "sigmoid",
    "gelu",
    "gelu_tanh",
    "silu",
)


class Interval(NamedTuple):
    lower: Tensor
    upper: Tensor

    def intersect(self, other: "Interval") -> "Interval":
        """The tighter end on each side. An end that overflowed to NaN yields to the other."""
        return Interval(torch.fmax(self.lower, other.lower), torch.fmin(self.upper, other.upper))

    def times(self, other: "Interval") -> "Interval":
        """The range of a product, whose extremes lie at the corners."""
        a, b, c, d = (mine * theirs for mine in self for theirs in other)
        return Interval(
            torch.minimum(torch.minimum(a, b), torch.minimum(c, d)),
            torch.maximum(torch.maximum(a, b), torch.maximum(c, d)),
        )


@dataclass(frozen=True)
class Activation:
    """A function of each neuron. "clip" cuts off at 0 and 1.

    Attributes:
        alpha: LeakyReLU's slope below 0, or ELU's alpha. It may be any number.
    """

    kind: Kind
    alpha: float = 0.0

    def __call__(self, z: Tensor) -> Tensor:
        match self.kind:
            case "leaky_relu":
                return functional.leaky_relu(z, self.alpha)
            case "tanh":
                return z.tanh()
            case "elu":
                return functional.elu(z, self.alpha)
            case "clip":
                return z.clamp(0, 1)
            case "softplus":
                # From 40 on, the linear branch is exact in float64.
                return functional.softplus(z, threshold=40)
            case "sigmoid":
                return z.sigmoid()
            case "gelu" | "gelu_tanh":
                return functional.gelu(z, approximate="none" if self.kind == "gelu" else "tanh")
            case "silu":
                return functional.silu(z)

    def derivative(self, z: Tensor) -> Tensor:
        match self.kind:
            case "leaky_relu":
                return torch.ones_like(z).masked_fill_(z <= 0, self.alpha)
            case "tanh":
                return z.cosh().pow(-2)
            case "elu":
                return torch.where(z > 0, 1, self.alpha * z.clamp(max=0).exp())
            case "clip":
                return ((z > 0) & (z < 1)).to(z.dtype)
            case "softplus":
                return z.sigmoid()

    def turning_points(self, slope: Tensor) -> list[Tensor]:
        """Every z where ``activation(z) - slope * z`` can turn: a kink, or where the derivative is `slope`.

        Where there is no such point, it is infinite or some other number, and never NaN.
        """
        zero = torch.zeros_like(slope)
        match self.kind:
            case "tanh":
                z = slope.clamp(0, 1).rsqrt().acosh()
                return [-z, z]
            case "elu" if self.alpha:
                return [zero, (slope / self.alpha).clamp(0, 1).log()]
            case "clip":
                return [zero, zero + 1]
            case "softplus":
                return [slope.clamp(0, 1).logit()]
            case _:
                return [zero]

    def image(self, interval: Interval) -> Interval:
        """The exact range over an interval. Each kind is monotone on either side of 0."""
        lower = interval.lower.where(interval.lower.isfinite(), -torch.inf)
        upper = interval.upper.where(interval.upper.isfinite(), torch.inf)
        if self.alpha >= 0:
            return Interval(self(lower), self(upper))
        return Interval(self(lower.clamp(min=0).minimum(upper)), self(lower).maximum(self(upper)))


def to_array(activations: Sequence[Activation]) -> Array:
    """Shape (hidden layers, 2): the kind's number, and alpha."""
    return np.array([(_KINDS.index(each.kind), each.alpha) for each in activations], dtype=float)


def from_array(array: Array) -> tuple[Activation, ...]:
    if not np.isin(array[:, 0], range(len(_KINDS))).all():
        raise InputError("the network has an activation that this robustsurv does not know. Upgrade it.")
    return tuple(Activation(_KINDS[int(kind)], float(alpha)) for kind, alpha in array)
