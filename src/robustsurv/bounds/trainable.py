"""IBP and CROWN-IBP with their gradients written out, for training on a box.

On networks this small, autograd's bookkeeping costs more than the arithmetic. `ibp` and `crown_ibp` come
here when they can. Their plain forms cover every other case, and the tests hold these to them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_

from robustsurv.bounds.region import Region
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP, Layer, affine, through_activation


def trains_on_box(network: MLP, region: Region) -> bool:
    """Whether gradients are wanted for a LeakyReLU network's weights alone, and no category can change."""
    fixed = not (region.x.requires_grad or region.below.requires_grad or region.above.requires_grad)
    learns = network.layers[0].weight.requires_grad and not network.activations
    return learns and fixed and region.switches is None


def trainable_ibp(network: MLP, region: Region) -> Interval:
    return Interval(*_IBP.apply(network, _stages(network.layers, network.slope, region), *network.tensors))


def trainable_crown_ibp(network: MLP, region: Region) -> Interval:
    """For a network with one output and at least one hidden layer."""
    hidden = _stages(network.layers[:-1], network.slope, region)
    return Interval(*_CrownIBP.apply(network, region, hidden, *network.tensors))


def trainable_crown_ibp_and_ibp(network: MLP, region: Region) -> tuple[Interval, Interval]:
    stages = _stages(network.layers, network.slope, region)
    inner = Interval(*_CrownIBP.apply(network, region, stages[:-1], *network.tensors))
    return inner, Interval(*_IBP.apply(network, stages, *network.tensors))


class _Stage(NamedTuple):
    """A layer between two boxes: `centre` and `radius` enter it, and `middle` and `spread` leave it.

    `ends` is the entering box again, where an activation made it.
    """

    weight: Tensor
    magnitude: Tensor
    ends: Interval | None
    centre: Tensor
    radius: Tensor
    middle: Tensor
    spread: Tensor


@torch.no_grad()
def _stages(layers: Sequence[Layer], slope: float, region: Region) -> list[_Stage]:
    stages: list[_Stage] = []
    ends, centre, radius = None, region.centre, region.radius
    for weight, bias in layers:
        if stages:
            *_, middle, spread = stages[-1]
            ends = Interval(leaky_relu_(middle - spread, slope), leaky_relu_(middle + spread, slope))
            centre = ends.lower.lerp(ends.upper, 0.5)
            radius = ends.upper - centre
        magnitude = weight.abs()
        middle, spread = affine(centre, weight, bias), affine(radius, magnitude)
        stages.append(_Stage(weight, magnitude, ends, centre, radius, middle, spread))
    return stages


def _through_stages(
    stages: Sequence[_Stage], slope: float, direct: list[tuple[Tensor, Tensor]]
) -> list[Tensor]:
    """The gradients of each weight and bias, from the `direct` ones of the last stages' middle and spread."""
    gradients: list[Tensor] = []
    by_middle, by_spread = direct.pop()
    for stage in reversed(stages):
        by_weight = affine(stage.centre.mT, by_middle)
        by_weight.addcmul_(affine(stage.radius.mT, by_spread), stage.weight.sign())
        gradients[:0] = by_weight, by_middle.sum(1, keepdim=True)
        if stage.ends is not None:
            by_centre = torch.bmm(by_middle, stage.weight.mT)
            by_upper = torch.bmm(by_spread, stage.magnitude.mT).lerp_(by_centre, 0.5)
            by_lower = through_activation(by_centre.sub_(by_upper), stage.ends.lower, slope)
            by_upper = through_activation(by_upper, stage.ends.upper, slope)
            by_middle, by_spread = torch.add(by_upper, by_lower, out=by_centre), by_upper.sub_(by_lower)
            for total, part in zip((by_middle, by_spread), direct.pop() if direct else (), strict=False):
                total.add_(part)
    return gradients


class _IBP(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, network: MLP, stages: list[_Stage], *_: Tensor) -> tuple[Tensor, Tensor]:
        context.stages, context.slope = stages, network.slope
        last = context.stages[-1]
        return last.middle - last.spread, last.middle + last.spread

    @staticmethod
    def backward(context: Any, by_lower: Tensor, by_upper: Tensor) -> tuple[Tensor | None, ...]:
        direct = [(by_upper + by_lower, by_upper - by_lower)]
        return None, None, *_through_stages(context.stages, context.slope, direct)


class _Lines(NamedTuple):
    """The line that each end of the output takes through a layer's activations.

    Over ``middle +- spread``, the chord of a ReLU is ``(1 + tilt) / 2 * z + spread * sag``, where
    ``tilt = middle / spread`` within [-1, 1], and ``sag = (1 - tilt ** 2) / 2`` is 0 for a stable neuron.

    Attributes:
        spread, tilt, sag, lift: Shape (stack, rows, neurons). `lift` is the chord's intercept.
        chord: 1 where an end takes the chord, and 0 where it takes the lower line. This and the rest
            broadcast to (stack, 2, rows, neurons), for the lower and the upper end.
        slopes: The slope of the line taken.
        rising: The derivative of the end by the activation's output, where it takes the chord.
        before: The derivative of the end by the activation's input.
    """

    spread: Tensor
    tilt: Tensor
    sag: Tensor
    lift: Tensor
    chord: Tensor
    slopes: Tensor
    rising: Tensor
    before: Tensor

    @classmethod
    def through(cls, stage: _Stage, slope: float, after: Tensor) -> "_Lines":
        """`after` is the derivative of each end by the activations' outputs."""
        spread, half = stage.spread.clamp(min=1e-18), after.new_full((), 0.5)
        tilt = (stage.middle / spread).clamp_(-1, 1)
        sag = torch.addcmul(half, tilt, tilt, value=-0.5)
        steep = torch.add(half + slope / 2, tilt, alpha=(1 - slope) / 2).unsqueeze(1)
        rising = after.relu()
        chord = rising.sign()
        slopes = (steep - half).sign_().clamp_(min=slope).lerp(steep, chord)
        return cls(spread, tilt, sag, stage.spread * sag, chord, slopes, rising, after * slopes)

    def by_stage(self, by_chord: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the stage's middle and spread, through the chords that each end reads at `z`."""
        (pull, other), (at, other_at) = (self.rising * by_chord).unbind(1), z.unbind(1)
        by_slope, by_lift = (pull * at).addcmul_(other, other_at), pull.add_(other)
        unstable = self.lift.sign()
        by_middle = (self.tilt * by_lift).neg_().addcdiv_(by_slope, self.spread, value=0.5).mul_(unstable)
        return by_middle, by_lift.mul_(self.sag).addcmul_(self.tilt, by_middle, value=-1)


class _CrownIBP(torch.autograd.Function):
    """Once its lines are chosen, each end is a linear network, read at the box's worst corner.

    So a weight's gradient is the usual one of that network, plus what reaches it through the chords.
    As in `back_substitute`, the lower end is minus the upper end of the negated output.
    """

    @staticmethod
    def forward(
        context: Any, network: MLP, region: Region, stages: list[_Stage], *_: Tensor
    ) -> tuple[Tensor, Tensor]:
        *hidden, last = network.layers
        slope, both = network.slope, (len(region.x), 2, region.x.shape[1], -1)
        after = torch.stack([-last.weight, last.weight], 1).mT
        lines: list[_Lines] = []
        for stage in reversed(stages):
            lines.insert(0, _Lines.through(stage, slope, after))
            after = torch.bmm(lines[0].before.flatten(1, 2), stage.weight.mT).view(both)
        x = torch.addcmul(region.centre.unsqueeze(1), after.sign_(), region.radius.unsqueeze(1))
        inputs, values = [x.flatten(1, 2)], []
        for (weight, bias), line in zip(hidden, lines, strict=True):
            values.append(torch.baddbmm(bias, inputs[-1], weight).view(both))
            x = (values[-1] * line.slopes).addcmul_(line.chord, line.lift.unsqueeze(1), value=1 - slope)
            inputs.append(x.flatten(1, 2))
        context.kept = slope, stages, lines, inputs, values
        ends = affine(inputs[-1], *last).view(both)
        return ends[:, 0], ends[:, 1]

    @staticmethod
    def backward(context: Any, by_lower: Tensor, by_upper: Tensor) -> tuple[Tensor | None, ...]:
        slope, stages, lines, inputs, values = context.kept
        by_output = torch.stack([-by_lower, by_upper], 1)
        by_chord = by_output * (1 - slope)
        direct = [line.by_stage(by_chord, z) for line, z in zip(lines, values, strict=True)]
        gradients = _through_stages(stages, slope, direct)
        for line, x, by_weight, by_bias in zip(lines, inputs, gradients[::2], gradients[1::2], strict=False):
            by_value = (line.before * by_output).flatten(1, 2)
            by_weight.baddbmm_(x.mT, by_value)
            by_bias.add_(by_value.sum(1, keepdim=True))
        by_last = torch.cat([by_lower, by_upper], 1)
        return None, None, None, *gradients, affine(inputs[-1].mT, by_last), by_last.sum(1, keepdim=True)
