"""Linear relaxation bounds: CROWN (Zhang et al., 2018) and CROWN-IBP (Zhang et al., 2020).

Each activation lies between two lines over its input's interval. Substituting those lines from the
output back to the input leaves a linear function, whose maximum over the region is exact.
"""

from collections.abc import Sequence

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
    inward = first.weight.mT.contiguous()[:, :, :, None]
    common, apart = (
        torch.bmm(rows, (inward * outward[:, :, None]).flatten(2)).unflatten(2, (inward.shape[2], -1)).mT
        for rows, outward in ((mean, second.weight), (gap, magnitude))
    )
    fall = region.rise(apart - common)
    return Interval(middle - spread - fall, middle + spread + region.rise(apart.add_(common)))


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
    network = network.as_mlp()
    relaxations: list[Relaxation] = []
    for depth in range(1, len(network.layers)):
        interval = back_substitute(network.layers[:depth], relaxations, region)
        relaxations.append(_lines(network, depth - 1, interval))
    return back_substitute(network.layers, relaxations, region)


def tight_intervals(network: MLP, region: Region) -> list[Interval]:
    """Bounds of every layer before its activation, each the tighter of CROWN's and the interval's."""
    intervals = [back_substitute(network.layers[:1], [], region)]
    relaxations: list[Relaxation] = []
    for depth in range(1, len(network.layers)):
        relaxations.append(_lines(network, depth - 1, intervals[-1]))
        backward = back_substitute(network.layers[: depth + 1], relaxations, region)
        intervals.append(backward.intersect(propagate(intervals[-1], network, depth)))
    return intervals
