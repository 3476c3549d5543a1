"""A LeakyReLU network's outputs, IBP and CROWN-IBP with their gradients written out, for training on a box.

On networks this small, autograd's bookkeeping costs more than the arithmetic. `ibp` and `crown_ibp` come
here when they can. Their plain forms cover every other case, and the tests hold these to them.

Values have the shape (stack, neurons, rows). With the rows last, sums over neurons and products with a
row's number fill whole vector registers, which 50 neurons do not.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP
from robustsurv.bounds.region import Region

_leaky_relu_backward = torch.ops.aten.leaky_relu_backward.grad_input
Pair = tuple[Tensor, Tensor]


def through_activation_(gradient: Tensor, value: Tensor, slope: float) -> Tensor:
    """Carry a gradient back through a LeakyReLU, in place. `value` is its input or its output."""
    return _leaky_relu_backward(gradient, value, slope, False, grad_input=gradient)


def product(left: Tensor, right: Tensor, start: Tensor | None = None) -> Tensor:
    """``start + left @ right`` for a stack.

    One column avoids BLAS, which is slow there, and rounds a stack of one otherwise than a larger one.
    """
    if left.shape[2] == 1:
        found = left * right
    elif right.shape[2] == 1:
        found = (left * right.mT).sum(2, keepdim=True)
    else:
        return torch.bmm(left, right) if start is None else torch.baddbmm(start, left, right)
    return found if start is None else found.add_(start)


def unwatched(on: Tensor) -> AbstractContextManager[Any]:
    """Inference mode makes each small operation cheaper, which counts on a CPU.

    Autograd refuses the tensors of that mode, so whatever a defence may meet again is made before it or
    copied after it.
    """
    if torch.is_inference_mode_enabled():
        return nullcontext()
    return torch.inference_mode() if on.is_cpu else torch.no_grad()


class Gradient:
    """The gradient of each layer's weight and bias, as a sum of parts."""

    def __init__(self) -> None:
        self.weights: dict[int, Tensor] = {}
        self.biases: dict[int, Tensor] = {}

    def add(self, depth: int, entering: Tensor, by_value: Tensor) -> None:
        """The layer at `depth` made values of what was `entering`, and they have the gradient `by_value`."""
        self.weights[depth] = product(entering, by_value.mT, self.weights.get(depth))
        by_bias = by_value.sum(2)
        self.biases[depth] = by_bias.add_(self.biases[depth]) if depth in self.biases else by_bias

    def tensors(self) -> list[Tensor]:
        """In the order and the shapes of `MLP.tensors`."""
        pairs = ((self.weights[depth], self.biases[depth].unsqueeze(1)) for depth in range(len(self.weights)))
        return [tensor for pair in pairs for tensor in pair]

    def flat(self) -> Tensor:
        """As a `Layout` orders the parameters."""
        pairs = ((self.weights[depth].flatten(1), self.biases[depth]) for depth in range(len(self.weights)))
        return torch.cat([tensor for pair in pairs for tensor in pair], 1)


class Pass:
    """A network at the inputs `x`, shape (stack, rows, columns).

    Attributes:
        ends: The outputs, shape (stack, outputs, rows), alone in a list: a pass of bounds has more.
    """

    def __init__(self, network: MLP, x: Tensor) -> None:
        self.network, self.entering = network, [x.mT]
        *hidden, last = network.transposed
        for weight, bias in hidden:
            self.entering.append(leaky_relu_(product(weight, self.entering[-1], bias), network.slope))
        self.ends = [product(last.weight, self.entering[-1], last.bias)]
        self._known: list[Tensor] = []

    def backward(self, by_ends: Sequence[Tensor]) -> Gradient:
        """Of a loss, given its gradient by the `ends`."""
        gradient = Gradient()
        for depth, by_value in enumerate(self._by_values(*by_ends)):
            gradient.add(depth, self.entering[depth], by_value)
        return gradient

    def by_input(self, by_output: Tensor) -> Tensor:
        """A loss's gradient by `x`, given that by the outputs. In memory its rows come last."""
        return product(self.network.layers[0].weight, self._by_values(by_output)[0]).mT

    def _by_values(self, by_output: Tensor) -> list[Tensor]:
        """The gradient by each layer's values. It is kept, as an attack and the weights both need it."""
        if not self._known or self._known[-1] is not by_output:
            network, self._known = self.network, [by_output]
            for (weight, _), value in zip(network.layers[:0:-1], self.entering[:0:-1], strict=True):
                self._known.insert(
                    0, through_activation_(product(weight, self._known[0]), value, network.slope)
                )
        return self._known


def is_fixed_box(region: Region) -> bool:
    """Whether no category can change, and no gradient is wanted for the region."""
    learns = region.x.requires_grad or region.below.requires_grad or region.above.requires_grad
    return not learns and region.switches is None


def trains_on_box(network: MLP, region: Region) -> bool:
    """Whether gradients are wanted for a LeakyReLU network's weights alone, and no category can change."""
    return network.layers[0].weight.requires_grad and not network.activations and is_fixed_box(region)


def trainable_ibp(network: MLP, region: Region) -> Interval:
    return Interval(*_Bounds.apply(network, region, False, True, *network.tensors))


def trainable_crown_ibp(network: MLP, region: Region) -> Interval:
    return Interval(*_Bounds.apply(network, region, True, False, *network.tensors))


def trainable_crown_ibp_and_ibp(network: MLP, region: Region) -> tuple[Interval, Interval]:
    ends = _Bounds.apply(network, region, True, True, *network.tensors)
    return Interval(*ends[:2]), Interval(*ends[2:])


def activated(middle: Tensor, spread: Tensor, slope: float) -> tuple[Interval, Pair]:
    """The box after a LeakyReLU: its ends, and its centre and radius."""
    ends = Interval(*(leaky_relu_(z, slope) for z in (middle - spread, middle + spread)))
    centre = ends.lower.lerp(ends.upper, 0.5)
    return ends, (centre, ends.upper - centre)


def before_activation_(by_centre: Tensor, by_radius: Tensor, ends: Interval, slope: float) -> Pair:
    """From the gradients by an `activated` box, which it overwrites, to those by the middle and spread."""
    by_upper = by_radius.lerp_(by_centre, 0.5)
    by_lower = through_activation_(by_centre.sub_(by_upper), ends.lower, slope)
    by_upper = through_activation_(by_upper, ends.upper, slope)
    return by_upper + by_lower, by_upper.sub_(by_lower)


class _Stage(NamedTuple):
    """A layer between two boxes: `centre` and `radius` enter it, and `middle` and `spread` leave it.

    `ends` is the entering box again, where an activation made it. `magnitude` is the weight's.
    """

    magnitude: Tensor
    ends: Interval | None
    centre: Tensor
    radius: Tensor
    middle: Tensor
    spread: Tensor


class Lines:
    """The line that each end of the output takes through a layer's activations.

    Over ``middle +- spread``, the chord of a ReLU is ``(1 + tilt) / 2 * z + spread * sag``, where
    ``tilt = middle / spread`` within [-1, 1], and ``sag = (1 - tilt ** 2) / 2`` is 0 for a stable neuron.

    Attributes:
        spread, tilt, sag, lift: Shape (stack, neurons, rows). `lift` is the chord's intercept.
        chord: 1 where an end takes the chord, and 0 where it takes the lower line. This and the rest
            broadcast to (stack, neurons, ends, rows): each output's lower end, and then each upper one.
        slopes: The slope of the line taken. The pass overwrites it.
        rising: The derivative of the end by the activation's output, where it takes the chord.
        before: The derivative of the end by the activation's input.
    """

    def __init__(self, middle: Tensor, spread: Tensor, slope: float, after: Tensor) -> None:
        """`after` is the derivative of each end by the activations' outputs."""
        half, level = after.new_full((), 0.5), after.new_full((), (1 + slope) / 2)
        self.slope, self.spread = slope, spread.clamp(min=1e-18)
        self.tilt = (middle / self.spread).clamp_(-1, 1)
        self.sag = torch.addcmul(half, self.tilt, self.tilt, value=-0.5)
        self.lift = spread * self.sag
        steep = torch.add(level, self.tilt, alpha=(1 - slope) / 2).unsqueeze(2)
        self.rising = after.relu()
        self.chord = self.rising.sign()
        # The lower line is the side of the activation whose slope is nearer the chord's.
        self.slopes = steep.round().clamp_(min=slope).lerp(steep, self.chord)
        self.before = self.slopes * after

    def at(self, z: Tensor) -> Tensor:
        """Each end's line at its own `z`. It can be called once."""
        return self.slopes.mul_(z).addcmul_(self.chord, self.lift.unsqueeze(2), value=1 - self.slope)

    def by_stage(self, by_chord: Tensor, z: Tensor, others: Pair | None) -> Pair:
        """The gradients of the stage's middle and spread: `others`, and those through the chords at `z`."""
        pulls = self.rising * by_chord
        if pulls.shape[2] == 2:  # quicker than a sum over so short an axis
            (pull, other), (at, other_at) = pulls.unbind(2), z.unbind(2)
            by_slope, by_lift = (pull * at).addcmul_(other, other_at), pull.add_(other)
        else:
            by_lift, by_slope = pulls.sum(2), pulls.mul_(z).sum(2)
        twice = by_slope.div_(self.spread).addcmul_(self.tilt, by_lift, value=-2)  # the middle's gradient
        through_activation_(twice, self.lift, 0)  # a stable neuron has no chord
        by_spread = others[1].addcmul_(by_lift, self.sag) if others else by_lift * self.sag
        by_spread.addcmul_(self.tilt, twice, value=-0.5)
        return others[0].add_(twice, alpha=0.5) if others else twice.mul_(0.5), by_spread


def own_ends(outputs: Tensor) -> list[Tensor]:
    """The lower and the upper ends, from all outputs along each end's lines: (stack, outputs, ends, rows)."""
    if outputs.shape[1] == 1:
        return list(outputs.unbind(2))
    return list(outputs.unflatten(2, (2, -1)).diagonal(0, 1, 3).mT.unbind(1))


class BoundsPass:
    """CROWN-IBP's bounds, IBP's, or both from the same intervals.

    Once its lines are chosen, each end of CROWN-IBP is a linear network, read at the box's worst corner.
    So a weight's gradient is the usual one of that network, plus what reaches it through the chords.

    Attributes:
        ends: The lower and the upper end of each bound, CROWN-IBP's first. Shape (stack, outputs, rows).
    """

    def __init__(self, network: MLP, centre: Tensor, radius: Tensor, crown: bool, ibp: bool) -> None:
        """`centre` and `radius` are the box's, shape (stack, rows, columns). All rows may share a radius."""
        self.network, self.crown, self.ibp = network, crown, ibp
        self.stages: list[_Stage] = []
        ends, centre, radius = None, centre.mT, radius.mT
        if crown:  # it finds the box's corners element by element
            centre, radius = centre.contiguous(), radius.contiguous()
        box = centre, radius
        for weight, bias in network.transposed if ibp else network.transposed[:-1]:
            if self.stages:
                *_, middle, spread = self.stages[-1]
                ends, (centre, radius) = activated(middle, spread, network.slope)
            magnitude = weight.abs()
            middle, spread = product(weight, centre, bias), product(magnitude, radius)
            self.stages.append(_Stage(magnitude, ends, centre, radius, middle, spread))
        self.ends = self._crown(*box) if crown else []
        if ibp:
            self.ends += [middle - spread, middle + spread]

    def backward(self, by_ends: Sequence[Tensor]) -> Gradient:
        """Of a loss, given its gradient by each of the `ends`."""
        network, gradient = self.network, Gradient()
        by_stage = None
        if self.ibp:
            by_stage = by_ends[-1] + by_ends[-2], by_ends[-1] - by_ends[-2]
        if self.crown:
            by_own = list(by_ends[:2])
            if by_own[0].shape[1] > 1:  # each end is of one output
                by_own = [each.mT.diag_embed(0, 1, 2).flatten(2) for each in by_own]
            gradient.add(len(self.lines), self.entering[-1], torch.cat(by_own, 2))
            by_output = torch.cat([-by_ends[0], by_ends[1]], 1).unsqueeze(1)
            by_chord = by_output * (1 - network.slope)
        for depth, stage in reversed(list(enumerate(self.stages))):
            if self.crown and depth < len(self.lines):
                lines = self.lines[depth]
                gradient.add(depth, self.entering[depth], (lines.before * by_output).flatten(2))
                by_stage = lines.by_stage(by_chord, self.values[depth], by_stage)
            assert by_stage is not None
            (by_middle, by_spread), weight = by_stage, network.layers[depth].weight
            gradient.add(depth, stage.centre, by_middle)
            by_magnitude = product(stage.radius, by_spread.sum_to_size(stage.spread.shape).mT)
            gradient.weights[depth].addcmul_(by_magnitude, weight.sign())
            if stage.ends is not None:
                by_box = product(weight, by_middle), product(stage.magnitude.mT, by_spread)
                by_stage = before_activation_(*by_box, stage.ends, network.slope)
        return gradient

    def _crown(self, centre: Tensor, radius: Tensor) -> list[Tensor]:
        """As in `back_substitute`, the lower end is minus the upper end of the negated output."""
        network, (stack, _, rows) = self.network, centre.shape
        *hidden, last = network.layers
        both = stack, -1, 2 * last.weight.shape[2], rows
        after = torch.cat([-last.weight, last.weight], 2).unsqueeze(3)
        self.lines: list[Lines] = []
        for stage, layer in reversed(list(zip(self.stages, hidden, strict=False))):
            self.lines.insert(0, Lines(stage.middle, stage.spread, network.slope, after))
            after = product(layer.weight, self.lines[0].before.flatten(2)).view(both)
        corner = torch.addcmul(centre.unsqueeze(2), after.sign_(), radius.unsqueeze(2))
        self.entering, self.values = [corner.flatten(2)], []
        for (weight, bias), lines in zip(network.transposed, self.lines, strict=False):
            self.values.append(product(weight, self.entering[-1], bias).view(both))
            self.entering.append(lines.at(self.values[-1]).flatten(2))
        weight, bias = network.transposed[-1]
        return own_ends(product(weight, self.entering[-1], bias).view(both))


class _Bounds(torch.autograd.Function):
    """A `BoundsPass` as one step of autograd, with ends of the usual shape (stack, rows, outputs)."""

    @staticmethod
    def forward(context: Any, network: MLP, region: Region, crown: bool, ibp: bool, *_: Tensor) -> Any:
        context.bounds = BoundsPass(network, region.centre, region.radius, crown, ibp)
        return tuple(end.mT.clone(memory_format=torch.contiguous_format) for end in context.bounds.ends)

    @staticmethod
    def backward(context: Any, *by_ends: Tensor) -> tuple[Tensor | None, ...]:
        gradient = context.bounds.backward([each.mT.contiguous() for each in by_ends])
        return None, None, None, None, *gradient.tensors()
