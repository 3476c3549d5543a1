"""Linear relaxation bounds: CROWN (Zhang et al., 2018) and CROWN-IBP (Zhang et al., 2020).

Each activation lies between two lines over its input's interval. Substituting those lines from the
output back to the input leaves a linear function, whose maximum over the region is exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from robustsurv.bounds.graph import Graph
from robustsurv.bounds.graph_bounds import graph_crown, graph_intervals
from robustsurv.bounds.ibp import ibp, layer_intervals, propagate
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Layer, Network, keep_freed_memory
from robustsurv.bounds.region import Region
from robustsurv.bounds.relaxation import Relaxation, enclose, relax
from robustsurv.bounds.trainable import trainable_crown_ibp, trainable_crown_ibp_and_ibp, trains_on_box


def back_substitute(layers: Sequence[Layer], relaxations: Sequence[Relaxation], region: Region) -> Interval:
    """Bounds of the last layer's outputs, given a relaxation of each activation before it."""
    keep_freed_memory()
    if not relaxations:
        return region.affine(layers[0]).rounded_outwards()
    if len(relaxations) == 1:
        return _second_layer(layers[0], relaxations[0], layers[1], region).rounded_outwards()
    weight, bias = layers[-1]
    # A lower bound is minus the upper bound of the negated output, so one pass serves both.
    slopes, constant = torch.cat([-weight, weight], 2).mT[:, None], torch.cat([-bias, bias], 2)
    for (weight, bias), lines in zip(layers[-2::-1], relaxations[::-1], strict=True):
        rising = slopes.relu()
        if lines.lower_intercept is not None:
            constant = constant + ((slopes - rising) * lines.lower_intercept).sum(-1)
        slopes = torch.addcmul(rising * lines.upper_slope, slopes - rising, lines.lower_slope)
        constant = constant + torch.addcmul(rising * lines.intercept, slopes, bias[:, None]).sum(-1)
        slopes = torch.bmm(slopes.flatten(1, 2), weight.mT).unflatten(1, slopes.shape[1:3])
    negated, upper = (region.maximum(slopes) + constant).chunk(2, dim=2)
    return Interval(-negated, upper).rounded_outwards()


def _second_layer(first: Layer, lines: Relaxation, second: Layer, region: Region) -> Interval:
    """`back_substitute` through one activation, where all rows start from the same slopes.

    An end takes the mean of the two lines, plus or minus half their gap by the sign of the weight. So both
    ends' slopes come from two matrix products, and no row needs a matrix of neurons by neurons.
    """
    lower_slope, upper_slope, intercept = (part.squeeze(2) for part in lines[:3])
    gap, lift, magnitude = (upper_slope - lower_slope) / 2, intercept / 2, second.weight.abs()
    mean, z = lower_slope + gap, torch.baddbmm(first.bias, region.centre, first.weight)
    height, clearance = lift.addcmul(mean, z), lift.addcmul(gap, z)
    if lines.lower_intercept is not None:
        drop = lines.lower_intercept.squeeze(2) / 2
        height, clearance = height + drop, clearance - drop
    middle, spread = torch.baddbmm(second.bias, height, second.weight), torch.bmm(clearance, magnitude)
    columns, moving = region.moving_part
    inward = first.weight[:, columns].mT.contiguous()[:, :, :, None]
    common, apart = (
        torch.bmm(rows, (inward * outward[:, :, None]).flatten(2)).unflatten(2, (inward.shape[2], -1)).mT
        for rows, outward in ((mean, second.weight), (gap, magnitude))
    )
    fall = moving.rise(apart - common)
    return Interval(middle - spread - fall, middle + spread + moving.rise(apart.add_(common)))


def crown_ibp(network: Network, region: Region) -> Interval:
    """One backward pass over interval bounds of the hidden layers: cheap enough to train with."""
    if isinstance(network := network.bounded(), Graph):
        return graph_intervals(network, region, crown=True, ibp=False)[0]
    network = network.as_mlp()
    if _trainable(network, region):
        return trainable_crown_ibp(network, region)
    return _over_intervals(network, layer_intervals(network, region, len(network.layers) - 1), region)


def crown_ibp_and_ibp(network: Network, region: Region) -> tuple[Interval, Interval]:
    """Both bounds, from one pass of intervals through the hidden layers."""
    if isinstance(network := network.bounded(), Graph):
        inner, outer = graph_intervals(network, region, crown=True, ibp=True)
        return inner, outer
    network = network.as_mlp()
    if _trainable(network, region):
        return trainable_crown_ibp_and_ibp(network, region)
    if network.layers[0].weight.requires_grad:
        # Autograd would sum both gradients inside a shared pass, and so round them otherwise than apart.
        return crown_ibp(network, region), ibp(network, region)
    *hidden, output = layer_intervals(network, region, len(network.layers))
    return _over_intervals(network, hidden, region), output


def _trainable(network: MLP, region: Region) -> bool:
    return len(network.layers) > 1 and trains_on_box(network, region)


def _over_intervals(network: MLP, hidden: Sequence[Interval], region: Region) -> Interval:
    relaxations = [_lines(network, depth, interval) for depth, interval in enumerate(hidden)]
    return back_substitute(network.layers, relaxations, region)


def _lines(network: MLP, depth: int, interval: Interval) -> Relaxation:
    """Around the activation that follows the layer at `depth`, from 0."""
    if network.activations:
        return enclose(interval, network.activations[depth])
    return relax(interval, network.slope)


def crown(network: Network, region: Region) -> Interval:
    """A backward pass for every layer, exactly as auto_LiRPA's method "backward"."""
    if isinstance(network := network.bounded(), Graph):
        return graph_crown(network, region)
    return ChainBounds(network.as_mlp(), region).crown()


def tight_intervals(network: MLP, region: Region) -> list[Interval]:
    """Bounds of every layer before its activation, each the tighter of CROWN's and the interval's."""
    return ChainBounds(network, region).tight_intervals()


@dataclass(frozen=True)
class ChainBounds:
    """Several bounds of one network over one region. They share their work on the first two layers."""

    network: MLP
    region: Region

    def crown(self) -> Interval:
        return self._by_layer(self._backward)[-1]

    def crown_ibp(self) -> Interval:
        def bound(intervals: list[Interval], lines: list[Relaxation]) -> Interval:
            is_last = len(intervals) == len(self.network.layers) - 1
            return self._backward(intervals, lines) if is_last else self._forward(intervals)

        return self._by_layer(bound)[-1]

    def tight_intervals(self) -> list[Interval]:
        return self._by_layer(
            lambda before, lines: self._backward(before, lines).intersect(self._forward(before))
        )

    def _by_layer(self, bound: Callable[[list[Interval], list[Relaxation]], Interval]) -> list[Interval]:
        """Each layer's `bound`, from the intervals and the lines of those before it."""
        intervals, lines = [self._first], []
        for depth in range(len(self.network.layers) - 1):
            lines.append(_lines(self.network, depth, intervals[-1]) if depth else self._first_lines)
            intervals.append(bound(intervals, lines))
        return intervals

    def _backward(self, before: list[Interval], lines: list[Relaxation]) -> Interval:
        if len(before) == 1:
            return self._second_backward
        return back_substitute(self.network.layers[: len(before) + 1], lines, self.region)

    def _forward(self, before: list[Interval]) -> Interval:
        return self._second_forward if len(before) == 1 else propagate(before[-1], self.network, len(before))

    @cached_property
    def _first(self) -> Interval:
        return back_substitute(self.network.layers[:1], [], self.region)

    @cached_property
    def _first_lines(self) -> Relaxation:
        return _lines(self.network, 0, self._first)

    @cached_property
    def _second_backward(self) -> Interval:
        return back_substitute(self.network.layers[:2], [self._first_lines], self.region)

    @cached_property
    def _second_forward(self) -> Interval:
        return propagate(self._first, self.network, 1)
