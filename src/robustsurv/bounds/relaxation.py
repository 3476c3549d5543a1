"""Lines below and above an activation over an interval, and planes below and above a product.

For any slope k, ``f(z) - k z`` is highest at an end of the interval or at one of f's turning points. That
gives the intercept, so a line is sound however its slope was found. The line that leaves the least area is
the one that is lowest at the interval's middle.

A product takes, on each side, the flattest mean of McCormick's two planes. Training puts two parallel lines
around a smooth activation, which is cheaper and wider, and which no certificate uses.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Activation, Interval

# Over a shorter run, float32 rounds a chord's slope too much to differentiate it.
_SHORTEST_RUN = 0.1
# Dinkelbach's iteration, which finds the tangent through an end, converges faster than linearly.
_REFINEMENTS = 3


class Relaxation(NamedTuple):
    """``lower_slope * z + lower_intercept <= activation(z) <= upper_slope * z + intercept``.

    Each is (stack, rows, 1, neurons). Without a `lower_intercept` the lower line passes through 0.
    """

    lower_slope: Tensor
    upper_slope: Tensor
    intercept: Tensor
    lower_intercept: Tensor | None = None


def relax(interval: Interval, slope: float) -> Relaxation:
    """For a LeakyReLU: the chord above, and below it the piece that leaves the smaller gap.

    This is auto_LiRPA's rule. A stable neuron gets its own line twice, with no special case.
    """
    positive, negative = interval.upper.relu()[:, :, None], (-interval.lower).relu()[:, :, None]
    half_width = positive.lerp(negative, 0.5).clamp(min=1e-18)  # the plain sum could overflow
    steepening = (1 - slope) / 2 * positive / half_width
    chord = steepening + slope
    return Relaxation((chord.detach() - 0.5).sign_().clamp_(min=slope), chord, steepening * negative)


def enclose(interval: Interval, activation: Activation) -> Relaxation:
    """For any activation: on each side the chord, the tangent at the middle, or a tangent through an end."""
    ends = Interval(interval.lower[:, :, None], interval.upper[:, :, None])
    lower_slope, lower_intercept = _Side(activation, ends, -1).best_line()
    upper_slope, intercept = _Side(activation, ends, 1).best_line()
    return Relaxation(lower_slope, upper_slope, intercept, lower_intercept)


class _Side:
    """The lines above an activation if `sign` is 1, and those below it if -1."""

    def __init__(self, activation: Activation, interval: Interval, sign: int) -> None:
        self.activation, self.sign, (self.lower, self.upper) = activation, sign, interval
        self.middle = self.lower / 2 + self.upper / 2
        if activation.dips and sign < 0:
            # A lower line counts where the activation is pushed down, and mostly its input with it. Bounds of
            # trained networks are narrowest with the line that is best about a quarter of the way along.
            self.middle = self.lower / 2 + self.middle / 2
        self.at_lower, self.at_upper = activation(self.lower), activation(self.upper)
        self.left, self.right = (self.lower, self.at_lower), (self.upper, self.at_upper)

    def best_line(self) -> tuple[Tensor, Tensor]:
        """Its slope and intercept."""
        tangent = self.activation.derivative(self.middle)
        slope = self._secant(self.upper, self.at_upper, tangent)
        for _ in range(_REFINEMENTS):
            slope = self._secant(*self._touching(slope), tangent)
        intercept, of_tangent = self._intercept(slope), self._intercept(tangent)
        better = self.sign * ((tangent - slope) * self.middle + of_tangent - intercept) <= 0
        return tangent.where(better, slope), of_tangent.where(better, intercept)

    def _secant(self, z: Tensor, value: Tensor, otherwise: Tensor) -> Tensor:
        """The slope from `z` to the point on the other side. `otherwise` serves an interval without width.

        That point is the farther end. Under GELU and SiLU two places compete to touch the line, and the
        iteration would swing between them. So there it is the latest `z` on that side.
        """
        right = z > self.middle
        other, at_other = (a.where(right, b) for a, b in zip(self.left, self.right, strict=True))
        run, rise = z / 2 - other / 2, value / 2 - at_other / 2
        if self.activation.dips:
            self.left = self.left[0].where(right, z), self.left[1].where(right, value)
            self.right = z.where(right, self.right[0]), value.where(right, self.right[1])
        return (rise / run).where(run != 0, otherwise)

    def _touching(self, slope: Tensor) -> tuple[Tensor, Tensor]:
        """Where the enclosing line of this slope touches the activation, and the value there."""
        inner = [z.clamp(self.lower, self.upper) for z in self.activation.turning_points(slope)]
        best, height = self.lower, self.at_lower
        for z, value in [(self.upper, self.at_upper), *((z, self.activation(z)) for z in inner)]:
            # Each point's own intercept: a difference from a far end would round the near ones away.
            further = self.sign * (value - slope * z) > self.sign * (height - slope * best)
            best, height = z.where(further, best), value.where(further, height)
        return best, height

    def _intercept(self, slope: Tensor) -> Tensor:
        z, value = self._touching(slope)
        rounding = 4 * torch.finfo(z.dtype).eps * (value.abs() + (slope * z).abs())
        rounding = rounding + self.activation.turning_error(Interval(self.lower, self.upper))
        # An interval that overflowed has no line. NaN makes the bound yield to interval arithmetic.
        return (value - slope * z + self.sign * rounding).where(self.middle.isfinite(), torch.nan)


def parallel_lines(interval: Interval, activation: Activation) -> Relaxation:
    """For any activation in training: two lines with the chord's slope. Cheaper and wider than `enclose`."""
    ends = lower, upper = Interval(interval.lower[:, :, None], interval.upper[:, :, None])
    middle, half = lower.lerp(upper, 0.5), ((upper - lower) / 2).clamp(min=_SHORTEST_RUN / 2)
    slope = (activation(middle + half) - activation(middle - half)) / (2 * half)
    # At a turning point the intercept does not change with the point, so that needs no gradient.
    z = torch.stack([*ends, *(z.clamp(*ends) for z in activation.turning_points(slope.detach()))])
    intercepts, error = activation(z) - slope * z, activation.turning_error(ends)
    return Relaxation(slope, slope, intercepts.max(0).values + error, intercepts.min(0).values - error)


def relax_product(first: Interval, second: Interval) -> tuple[Relaxation, Relaxation]:
    """For each factor, lines whose sums enclose the product: a mean of McCormick's (1976) planes.

    With ``x = a + r u`` and ``y = b + s v`` for u and v in [-1, 1], ``x y = a y + b x - a b + r s u v``.
    For any t in [-1, 1], ``t (u + v) - 1 <= u v <= t (v - u) + 1``, since that holds at the four corners.
    Every t leaves the same gap at the middle. Each side takes the t that makes its plane flattest.
    """
    (a, r), (b, s) = ((x.lower.lerp(x.upper, 0.5), (x.upper - x.lower) / 2) for x in (first, second))
    a, r, b, s = (part[:, :, None] for part in (a, r, b, s))
    area = r * s
    scale = (-2 * area).clamp(max=-1e-12)
    low, high = (((a * s + sign * b * r) / scale).clamp(-1, 1) for sign in (1, -1))
    lower_x, lower_y, upper_x, upper_y = b + low * s, a + low * r, b - high * s, a + high * r
    zero = torch.zeros_like(area)
    below, above = (a * (b - x) - b * y for x, y in ((lower_x, lower_y), (upper_x, upper_y)))
    return Relaxation(lower_x, upper_x, above + area, below - area), Relaxation(lower_y, upper_y, zero)


def relax_square(interval: Interval) -> Relaxation:
    """The chord above. Below, the tangent nearest the middle that does not fall under 0."""
    lower, upper = interval.lower[:, :, None], interval.upper[:, :, None]
    z = lower.lerp(upper, 0.5).clamp(2 * upper.clamp(max=0), 2 * lower.clamp(min=0))
    return Relaxation(2 * z, lower + upper, -lower * upper, -z * z)
