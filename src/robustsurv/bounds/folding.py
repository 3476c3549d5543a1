"""Taking the columns that cannot move out of a bound, whose cost would otherwise grow with them."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.region import Region
from robustsurv.bounds.writes import Writes
from robustsurv.networks.mlp import MLP, Layer

# Fewer columns are not worth folding.
_FEWEST = 128


def folded(network: MLP, region: Region) -> tuple[MLP, Region]:
    """The same outputs over a narrower region, for a stack of one.

    The still columns give way to what they add to each neuron of the first layer. An identity passes that on.
    """
    (weight, bias), switches = network.layers[0], region.switches
    _, columns, neurons = weight.shape
    if columns < _FEWEST:
        return network, region
    moving = (region.below[0] > 0).any(0) | (region.above[0] > 0).any(0)
    if switches is not None:
        moving |= switches.writes.covered((switches.free + switches.paid).sum(1, keepdim=True))[0, 0] > 0
    (kept,) = moving.nonzero(as_tuple=True)
    if columns - len(kept) < max(_FEWEST, 2 * neurons):
        return network, region

    def narrowed(table: Tensor) -> Tensor:
        return pad(table[..., kept], (0, neurons))

    if switches is not None:
        writes = switches.writes
        numbers, owner = narrowed(writes.owner).unique(return_inverse=True)
        field = owner * (narrowed(writes.field) > 0)
        twin = torch.arange(len(kept) + neurons)[None]
        twin[:, : len(kept)] = torch.searchsorted(kept, writes.twin[:, kept])
        tables = {
            name: narrowed(getattr(writes, name)) for name in ("present", "absent", "twin_value", "flips")
        }
        writes = Writes(field=field, owner=owner, twin=twin, fields=len(numbers), **tables)
        switches = replace(
            switches, free=narrowed(switches.free), paid=narrowed(switches.paid), writes=writes
        )
    x = torch.cat([region.x[..., kept], region.x @ weight.masked_fill(moving[:, None], 0)], 2)
    first = Layer(torch.cat([weight[:, kept], torch.eye(neurons, dtype=weight.dtype)[None]], 1), bias)
    return (
        replace(network, layers=[first, *network.layers[1:]]),
        Region(x, narrowed(region.below), narrowed(region.above), switches),
    )
