"""Interval bound propagation (Gowal et al., 2018)."""

from torch.nn.functional import leaky_relu

from robustsurv.bounds.graph import Graph, Linear
from robustsurv.bounds.graph_bounds import graph_intervals
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Network
from robustsurv.bounds.region import Region
from robustsurv.bounds.trainable import trainable_ibp, trains_on_box


def ibp(network: Network, region: Region) -> Interval:
    """Bounds of the outputs, shape (stack, rows, outputs)."""
    if isinstance(network := network.bounded(), Graph):
        return graph_intervals(network, region, crown=False, ibp=True)[0]
    network = network.as_mlp()
    if trains_on_box(network, region):
        return trainable_ibp(network, region)
    return layer_intervals(network, region, len(network.layers))[-1]


def layer_intervals(network: MLP, region: Region, depth: int) -> list[Interval]:
    """Bounds of the first `depth` layers' values before their activation."""
    intervals = [region.affine(layer).rounded_outwards() for layer in network.layers[: min(depth, 1)]]
    for later in range(1, depth):
        intervals.append(propagate(intervals[-1], network, later))
    return intervals


def propagate(before: Interval, network: MLP, depth: int) -> Interval:
    """Push an interval through an activation and the layer after it, which is at `depth`, from 0."""
    layer = network.layers[depth]
    if network.activations:
        lower, upper = network.activations[depth - 1].image(before)
    else:
        lower, upper = leaky_relu(before.lower, network.slope), leaky_relu(before.upper, network.slope)
    return Linear((), *layer).image(Interval(lower, upper))
