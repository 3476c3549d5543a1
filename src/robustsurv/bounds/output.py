"""Bounding one fitted network over many rows."""

import sys
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.bounds.categories import LevelEncoding
from robustsurv.bounds.crown import ChainBounds, crown, crown_ibp
from robustsurv.bounds.graph import Graph, Linear
from robustsurv.bounds.graph_bounds import MIXING, graph_crown, merged
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Layer, Network, device_blocks, network_outputs
from robustsurv.bounds.region import Region

Bounder = Callable[[Network, Region], Interval]

# What a row is taken to need at the least and at the most, which makes blocks of 512 to 64 rows.
_FEWEST_CELLS, _MOST_CELLS = 512, 4096
# Well above the rounding error of float64 sums, and far below anything that matters.
_PADDING = 1e-12
# Fewer columns are not worth folding.
_FEWEST_FOLDED = 128


def tightest(network: Network, region: Region) -> Interval:
    """CROWN, CROWN-IBP and intervals together, widened against rounding where the result has any width."""
    if isinstance(network := network.bounded(), Graph):
        return _padded(graph_crown(network, region, tight=True).intersect(crown_ibp(network, region)))
    return _tightest(ChainBounds(network.as_mlp(), region))


def crown_and_tightest(network: Network, region: Region) -> tuple[Interval, Interval]:
    """Both bounds, which for a chain cost little more than the second."""
    if isinstance(network := network.bounded(), Graph):
        return crown(network, region), tightest(network, region)
    bounds = ChainBounds(network.as_mlp(), region)
    return bounds.crown(), _tightest(bounds)


def _tightest(bounds: ChainBounds) -> Interval:
    return _padded(bounds.tight_intervals()[-1].intersect(bounds.crown_ibp()))


def _padded(interval: Interval) -> Interval:
    lower, upper = interval
    padding = torch.where(upper > lower, _PADDING * (1 + lower.abs() + upper.abs()), 0)
    return Interval(lower - padding, upper + padding)


def output_bounds(network: Network, region: Region, bounder: Bounder) -> Interval:
    """Bounds of a stack of one, shape (rows, outputs).

    A row that cannot move gets its clean output, and an end that overflowed is infinite, never NaN.
    """
    network = network.bounded()
    narrow, moving = folded(network, region)
    # A CPU's blocks may outgrow its cache, but a GPU's must fit its memory.
    cells = _cells_each(narrow, moving.x.shape[2], _MOST_CELLS if region.x.is_cpu else sys.maxsize)
    blocks = device_blocks(region.x.shape[1], cells, region.x.device)
    parts = [bounder(narrow, moving.rows(rows)) for rows in blocks]
    lower, upper = (torch.cat(ends, dim=1)[0] for ends in zip(*parts, strict=True))
    clean, moves = network_outputs(network, region.x[0]), region.moves[0, :, None]
    lower = torch.where(lower.isfinite(), torch.minimum(lower, clean), -torch.inf)
    upper = torch.where(upper.isfinite(), torch.maximum(upper, clean), torch.inf)
    return Interval(torch.where(moves, lower, clean), torch.where(moves, upper, clean))


def _cells_each(network: Network, inputs: int, most: int) -> int:
    """The largest matrix that CROWN holds for a row: a layer's neurons by those it is traced back to."""
    if isinstance(network, Graph):
        widths = network.widths(inputs)
        traced = (w for node, w in zip(network.nodes, widths[1:], strict=True) if isinstance(node, MIXING))
        # A graph holds several such matrices at once, so a large one gets fewer rows than a chain would.
        largest = 2 * max(traced, default=1) * max(widths)
        return max(_FEWEST_CELLS, min(largest, most), largest // 4)
    widths = [layer.weight.shape[2] for layer in network.as_mlp().layers]
    # The second layer goes straight to the inputs. Later ones take both ends through every layer between.
    cells = [inputs * width for width in widths[1:2]]
    cells += [2 * width * max(inputs, *widths) for width in widths[2:]]
    return min(max([_FEWEST_CELLS, *cells]), most)


def folded(network: Network, region: Region) -> tuple[Network, Region]:
    """The same outputs over a narrower region, for a stack of one. A bound's cost grows with the columns."""
    if not isinstance(network, Graph):
        chain = network.as_mlp()
        (weight, bias), *later = chain.layers
        weight, region = _folded_weight(weight, region)
        return replace(chain, layers=[Layer(weight, bias), *later]), region
    graph = merged(network, region.x)
    readers = [node for node in graph.nodes if 0 in node.sources]
    weights = [node.weight for node in readers if isinstance(node, Linear)]
    if len(weights) < len(readers):
        return graph, region
    weight, region = _folded_weight(torch.cat(weights, 2), region)
    parts = iter(weight.split([each.shape[2] for each in weights], 2))
    nodes = [
        replace(node, weight=next(parts)) if isinstance(node, Linear) and 0 in node.sources else node
        for node in graph.nodes
    ]
    return Graph(nodes, graph.shared), region


def _folded_weight(weight: Tensor, region: Region) -> tuple[Tensor, Region]:
    """The still columns give way to what they add to each neuron. An identity passes that on."""
    switches = region.switches
    _, columns, neurons = weight.shape
    if columns < _FEWEST_FOLDED:
        return weight, region
    moving = (region.below[0] > 0).any(0) | (region.above[0] > 0).any(0)
    if switches is not None:
        moving |= (
            switches.encoding.covered((switches.uncounted + switches.counted).sum(1, keepdim=True))[0, 0] > 0
        )
    (kept,) = moving.nonzero(as_tuple=True)
    if columns - len(kept) < max(_FEWEST_FOLDED, 2 * neurons):
        return weight, region

    def narrowed(table: Tensor) -> Tensor:
        return pad(table[..., kept], (0, neurons))

    if switches is not None:
        encoding = switches.encoding
        numbers, owner = narrowed(encoding.owner).unique(return_inverse=True)
        variable = owner * (narrowed(encoding.variable) > 0)
        number_column = torch.arange(len(kept) + neurons, device=kept.device)[None]
        number_column[:, : len(kept)] = torch.searchsorted(kept, encoding.number_column[:, kept])
        tables = {
            name: narrowed(getattr(encoding, name)) for name in ("present", "absent", "number_value", "flips")
        }
        encoding = LevelEncoding(
            variable=variable, owner=owner, number_column=number_column, variables=len(numbers), **tables
        )
        switches = replace(
            switches,
            uncounted=narrowed(switches.uncounted),
            counted=narrowed(switches.counted),
            encoding=encoding,
        )
    x = torch.cat([region.x[..., kept], region.x @ weight.masked_fill(moving[:, None], 0)], 2)
    weight = torch.cat([weight[:, kept], torch.eye(neurons).to(weight)[None]], 1)
    return weight, Region(x, narrowed(region.below), narrowed(region.above), switches)
