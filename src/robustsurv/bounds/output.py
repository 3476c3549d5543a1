"""Bounding one fitted network over many rows."""

from collections.abc import Callable

import torch

from robustsurv.bounds.crown import crown_ibp, tight_intervals
from robustsurv.bounds.folding import folded
from robustsurv.bounds.region import Region
from robustsurv.data.blocks import blocks
from robustsurv.networks.base import Network
from robustsurv.networks.blocks import network_outputs
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP

Bounder = Callable[[MLP, Region], Interval]

# What a row is taken to need at the least and at the most, which makes blocks of 512 to 64 rows.
_FEWEST_CELLS, _MOST_CELLS = 512, 4096
# Well above the rounding error of float64 sums, and far below anything that matters.
_PADDING = 1e-12


def tightest(network: MLP, region: Region) -> Interval:
    """CROWN, CROWN-IBP and intervals together, widened against rounding where the result has any width."""
    lower, upper = tight_intervals(network, region)[-1].intersect(crown_ibp(network, region))
    padding = torch.where(upper > lower, _PADDING * (1 + lower.abs() + upper.abs()), 0)
    return Interval(lower - padding, upper + padding)


def output_bounds(network: Network, region: Region, bounder: Bounder) -> Interval:
    """Bounds of a stack of one, shape (rows, outputs).

    A row that cannot move gets its clean output, and an end that overflowed is infinite, never NaN.
    """
    narrow, moving = folded(network.as_mlp(), region)
    parts = [bounder(narrow, moving.rows(rows)) for rows in blocks(region.x.shape[1], _cells_each(narrow))]
    lower, upper = (torch.cat(ends, dim=1)[0] for ends in zip(*parts, strict=True))
    clean, moves = network_outputs(network.as_mlp(), region.x[0]), region.moves[0, :, None]
    lower = torch.where(lower.isfinite(), torch.minimum(lower, clean), -torch.inf)
    upper = torch.where(upper.isfinite(), torch.maximum(upper, clean), torch.inf)
    return Interval(torch.where(moves, lower, clean), torch.where(moves, upper, clean))


def _cells_each(network: MLP) -> int:
    """The largest matrix that CROWN holds for a row: a layer's neurons by those it is traced back to."""
    inputs = network.layers[0].weight.shape[1]
    widths = [layer.weight.shape[2] for layer in network.layers]
    # The second layer goes straight to the inputs. Later ones take both ends through every layer between.
    cells = [inputs * width for width in widths[1:2]]
    cells += [2 * width * max(inputs, *widths) for width in widths[2:]]
    return min(max([_FEWEST_CELLS, *cells]), _MOST_CELLS)
