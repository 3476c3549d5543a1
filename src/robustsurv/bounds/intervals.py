"""Intervals, and the activations that they pass through.

Scaled and shifted, these activations also give SELU and ReLU6.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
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
# These are ``z F(z)`` for a symmetric distribution function F. Each falls to its minimum at this z, and then
# rises. Its derivative less a half is odd, and from 0 on that rises to one peak and then falls.
_MINIMUM_AT = {"gelu": -0.7517915246935645, "gelu_tanh": -0.7524614220710163, "silu": -1.2784645427610737}
# Their turning points are tabulated for slopes so far apart. Beyond the end they are within 1e-19 of a ReLU.
_TABLE_STEP, _TABLE_END = 2**-17, 48
# A share of an interval's width that is some hundred times the rounding of a float64 sum. Up to the width
# beside it, ends round as the network's own values do, which a certificate's last padding allows for.
_ROUNDING, _USUAL_WIDTH = 1e-13, 100


class Interval(NamedTuple):
    lower: Tensor
    upper: Tensor

    def intersect(self, other: "Interval") -> "Interval":
        """The tighter end on each side. An end that overflowed to NaN yields to the other."""
        return Interval(torch.fmax(self.lower, other.lower), torch.fmin(self.upper, other.upper))

    def rounded_outwards(self) -> "Interval":
        """For ends that were found as a middle and a spread, or by one sum. Training's float32 needs none.

        Each such end is rounded at the size of the larger. A ReLU or a tanh can then cut the larger one off,
        and leave a narrow interval that is wrong. Products make such sizes of ordinary errors.
        """
        if self.lower.dtype != torch.float64:
            return self
        padding = _ROUNDING * (self.upper - self.lower - _USUAL_WIDTH).relu()
        return Interval(self.lower - padding, self.upper + padding)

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
                return functional.gelu(z, approximate=self._approximation)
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
            case "sigmoid":
                return (z / 2).cosh().pow(-2) / 4
            case "gelu" | "gelu_tanh":
                ones, z = torch.ones_like(z), z.clamp(-_TABLE_END, _TABLE_END)
                return torch.ops.aten.gelu_backward(ones, z, approximate=self._approximation)
            case "silu":
                return z.sigmoid() * (1 + z * (-z).sigmoid())

    @property
    def dips(self) -> bool:
        """Whether it is GELU or SiLU, which fall below 0 before they rise."""
        return self.kind in _MINIMUM_AT

    @property
    def is_rectifier(self) -> bool:
        """Whether it is a ReLU, or a LeakyReLU that is nearer to one than to the identity."""
        return self.kind == "leaky_relu" and 0 <= self.alpha < 0.5

    @property
    def _approximation(self) -> str:
        return "tanh" if self.kind == "gelu_tanh" else "none"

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
            case "sigmoid":
                return [2 * z for z in Activation("tanh").turning_points(4 * slope)]
            case "gelu" | "gelu_tanh" | "silu":
                tilt, tables = (slope - 0.5).nan_to_num(), _turning_tables(self).to(slope)
                index = (tilt.abs() / _TABLE_STEP).round_().clamp_(max=tables.shape[1] - 1).long()
                return [table.take(index).copysign_(tilt) for table in tables]
            case _:
                return [zero]

    def turning_error(self, interval: Interval) -> Tensor | float:
        """How far ``activation(z) - slope * z`` can go past its values at the ends and the `turning_points`.

        Its derivative is within a step of 0 at a tabulated point, and is monotone from there to the true one.
        So their values differ by at most a step times their distance. The constant is for torch's rounding.
        """
        if not self.dips:
            return 0.0
        distance = (interval.upper - interval.lower).clamp(max=_TABLE_END)
        return _TABLE_STEP * distance + 4 * _TABLE_END * torch.finfo(torch.float64).eps

    def image(self, interval: Interval) -> Interval:
        """The exact range over an interval. Each kind is monotone, or falls to one minimum and then rises."""
        lower = interval.lower.where(interval.lower.isfinite(), -torch.inf)
        upper = interval.upper.where(interval.upper.isfinite(), torch.inf)
        if self.dips:
            z = torch.stack([lower.clamp(min=_MINIMUM_AT[self.kind]).minimum(upper), lower, upper])
            # At an infinite z torch gives NaN, and from 1,000 on it gives a ReLU.
            least, left, right = self(z.clamp(-1000, 1000)).where(z < 1000, z)
            return Interval(least, left.maximum(right))
        if self.alpha >= 0:
            return Interval(self(lower), self(upper))
        return Interval(self(lower.clamp(min=0).minimum(upper)), self(lower).maximum(self(upper)))


@cache
def _turning_tables(activation: Activation) -> Tensor:
    """Where the derivative is a half and so many steps: before its peak, and after it. Shape (2, slopes)."""
    z = np.linspace(0, _TABLE_END, 2**16)
    tilt = activation.derivative(torch.from_numpy(z)).numpy() - 0.5
    peak = tilt.argmax()
    tilts, pieces = (
        np.arange(0, tilt[peak] + _TABLE_STEP, _TABLE_STEP),
        (np.s_[: peak + 1], np.s_[: peak - 1 : -1]),
    )
    return torch.from_numpy(
        np.stack([np.interp(tilts, np.maximum.accumulate(tilt[at]), z[at]) for at in pieces])
    )


def to_array(activations: Sequence[Activation]) -> Array:
    """Shape (hidden layers, 2): the kind's number, and alpha."""
    return np.array([(_KINDS.index(each.kind), each.alpha) for each in activations], dtype=float)


def from_array(array: Array) -> tuple[Activation, ...]:
    if not np.isin(array[:, 0], range(len(_KINDS))).all():
        raise InputError("the network has an activation that this robustsurv does not know. Upgrade it.")
    return tuple(Activation(_KINDS[int(kind)], float(alpha)) for kind, alpha in array)
