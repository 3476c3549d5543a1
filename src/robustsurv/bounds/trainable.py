"""IBP and CROWN-IBP with their gradients written out, for training on a box.

On networks this small, autograd's bookkeeping costs more than the arithmetic. `ibp` and `crown_ibp` come
here when they can. Their plain forms cover every other case, and the tests hold these to them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from robustsurv.bounds.region import Region
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP, Layer, through_activation


def trains_on_box(network: MLP, region: Region) -> bool:
    """Whether gradients are wanted for the weights alone, and no category can change."""
    fixed = not (region.x.requires_grad or region.below.requires_grad or region.above.requires_grad)
    return network.layers[0].weight.requires_grad and fixed and region.switches is None


def trainable_ibp(network: MLP, region: Region) -> Interval:
    return Interval(*_IBP.apply(network, region, *network.tensors))


def trainable_crown_ibp(network: MLP, region: Region) -> Interval:
    """For a network with one output and at least one hidden layer."""
    return Interval(*_CrownIBP.apply(network, region, *network.tensors))


class _Stage(NamedTuple):
    """A layer, the box that enters it, and the interval that leaves it."""

    weight: Tensor
    magnitude: Tensor
    centre: Tensor
    radius: Tensor
    lower: Tensor
    upper: Tensor


def _stages(layers: Sequence[Layer], slope: float, region: Region) -> list[_Stage]:
    stages: list[_Stage] = []
    centre, radius = region.centre, region.radius
    for weight, bias in layers:
        if stages:
            top = leaky_relu(stages[-1].upper, slope)
            centre = leaky_relu(stages[-1].lower, slope).lerp_(top, 0.5)
            radius = top.sub_(centre)
        magnitude = weight.abs()
        middle, spread = torch.baddbmm(bias, centre, weight), torch.bmm(radius, magnitude)
        stages.append(_Stage(weight, magnitude, centre, radius, middle - spread, middle.add_(spread)))
    return stages


def _through_stages(stages: Sequence[_Stage], slope: float, by_ends: list[Interval]) -> list[Tensor]:
    """The gradients of each weight and bias, from those of the last few stages' intervals."""
    gradients: list[Tensor] = []
    by_lower, by_upper = by_ends.pop()
    for depth, stage in reversed(list(enumerate(stages))):
        by_middle, by_spread = by_upper + by_lower, by_upper - by_lower
        by_weight = torch.bmm(stage.centre.mT, by_middle)
        by_weight.addcmul_(torch.bmm(stage.radius.mT, by_spread), stage.weight.sign())
        gradients[:0] = by_weight, by_middle.sum(1, keepdim=True)
        if depth:
            by_centre = torch.bmm(by_middle, stage.weight.mT)
            by_top = torch.bmm(by_spread, stage.magnitude.mT).lerp_(by_centre, 0.5)
            by_lower = through_activation(by_centre.sub_(by_top), stages[depth - 1].lower, slope)
            by_upper = through_activation(by_top, stages[depth - 1].upper, slope)
            if by_ends:
                direct = by_ends.pop()
                by_lower, by_upper = by_lower.add_(direct.lower), by_upper.add_(direct.upper)
    return gradients


class _IBP(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, network: MLP, region: Region, *_: Tensor) -> tuple[Tensor, Tensor]:
        context.stages, context.slope = _stages(network.layers, network.slope, region), network.slope
        # An output that its own context holds would never be freed.
        return context.stages[-1].lower.clone(), context.stages[-1].upper.clone()

    @staticmethod
    def backward(context: Any, *by_ends: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *_through_stages(context.stages, context.slope, [Interval(*by_ends)])


class _Lines(NamedTuple):
    """The line that each end of the output takes through a layer's activations.

    Shapes are (stack, 2, rows, neurons) or broadcast to it; the second axis is the lower and the upper end.

    Attributes:
        negative, width, share: The interval's part below zero, both parts, and the share above zero.
        lift: The chord's intercept, over ``1 - slope``. It is 0 for a stable neuron.
        chord: 1 where the end takes the chord, and 0 where it takes the lower line.
        slopes: The slope of the line taken.
        after, before: The derivative of the end by the activation's output, and by its input.
    """

    negative: Tensor
    width: Tensor
    share: Tensor
    lift: Tensor
    chord: Tensor
    slopes: Tensor
    after: Tensor
    before: Tensor

    @classmethod
    def through(cls, stage: _Stage, slope: float, after: Tensor) -> "_Lines":
        positive, negative = stage.upper.relu().unsqueeze(1), stage.lower.neg().relu_().unsqueeze(1)
        width = (positive + negative).clamp_(min=1e-18)
        share = positive.div_(width)
        steep = (share - (0.5 - slope) / (1 - slope)).sign_().relu_()
        chord = after.sign().relu_()
        slopes = torch.add(after.new_full((), slope), steep.lerp(share, chord), alpha=1 - slope)
        return cls(negative, width, share, share * negative, chord, slopes, after, after * slopes)

    def by_ends(self, by_output: Tensor, z: Tensor) -> Interval:
        """The gradient of the stage's interval, whose chord is read at `z`. Only unstable neurons have one."""
        pull = self.after.relu() * by_output
        by_lift = torch.add(*pull.unbind(1)).unsqueeze(1)
        by_share = torch.add(*pull.mul_(z).unbind(1)).unsqueeze(1).addcmul_(by_lift, self.negative)
        unstable = self.lift.sign()
        tilt = by_share.mul_(unstable).div_(self.width)
        by_lower = torch.addcmul(tilt, by_lift, unstable, value=-1).mul_(self.share)
        return Interval(by_lower.squeeze(1), tilt.addcmul_(tilt, self.share, value=-1).squeeze(1))


class _CrownIBP(torch.autograd.Function):
    """Once its lines are chosen, each end is a linear network, read at the box's worst corner.

    So a weight's gradient is the usual one of that network, plus what reaches it through the chords.
    As in `back_substitute`, the lower end is minus the upper end of the negated output.
    """

    @staticmethod
    def forward(context: Any, network: MLP, region: Region, *_: Tensor) -> tuple[Tensor, Tensor]:
        *hidden, last = network.layers
        slope, both = network.slope, (len(region.x), 2, region.x.shape[1], -1)
        stages = _stages(hidden, slope, region)
        after = torch.stack([-last.weight, last.weight], 1).mT
        lines: list[_Lines] = []
        for stage in reversed(stages):
            lines.insert(0, _Lines.through(stage, slope, after))
            after = torch.bmm(lines[0].before.flatten(1, 2), stage.weight.mT).view(both)
        x = torch.addcmul(region.centre.unsqueeze(1), after.sign_(), region.radius.unsqueeze(1))
        inputs, values = [x.flatten(1, 2)], []
        for (weight, bias), line in zip(hidden, lines, strict=True):
            values.append(torch.baddbmm(bias, inputs[-1], weight).view(both))
            x = (values[-1] * line.slopes).addcmul_(line.chord, line.lift, value=1 - slope)
            inputs.append(x.flatten(1, 2))
        context.kept = slope, stages, lines, inputs, values
        ends = torch.baddbmm(last.bias, last.weight.mT, inputs[-1].mT).view(both)
        return ends[:, 0], ends[:, 1]

    @staticmethod
    def backward(context: Any, by_lower: Tensor, by_upper: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        slope, stages, lines, inputs, values = context.kept
        by_output = torch.stack([-by_lower, by_upper], 1)
        by_chord = by_output * (1 - slope)
        by_ends = [line.by_ends(by_chord, z) for line, z in zip(lines, values, strict=True)]
        gradients = _through_stages(stages, slope, by_ends)
        for line, x, by_weight, by_bias in zip(lines, inputs, gradients[::2], gradients[1::2], strict=False):
            by_value = (line.before * by_output).flatten(1, 2)
            by_weight.baddbmm_(x.mT, by_value)
            by_bias.add_(by_value.sum(1, keepdim=True))
        by_last = torch.cat([by_lower, by_upper], 1)
        return None, None, *gradients, torch.bmm(by_last.mT, inputs[-1]).mT, by_last.sum(1, keepdim=True)
