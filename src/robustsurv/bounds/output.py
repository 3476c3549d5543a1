"""Bounding one fitted network over many rows."""

from collections.abc import Callable

import torch

from robustsurv.bounds.crown import crown_ibp, tight_intervals
from robustsurv.bounds.region import Region
from robustsurv.networks.blocks import network_outputs
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP

Bounder = Callable[[MLP, Region], Interval]

# CROWN holds a matrix per row. This many rows of them stay in the processor's cache.
_ROWS_AT_ONCE = 128
# Well above the rounding error of float64 sums, and far below anything that matters.
_PADDING = 1e-12


def tightest(network: MLP, region: Region) -> Interval:
    """CROWN, CROWN-IBP and intervals together, widened against rounding where the result has any width."""
    lower, upper = tight_intervals(network, region)[-1].intersect(crown_ibp(network, region))
    padding = torch.where(upper > lower, _PADDING * (1 + lower.abs() + upper.abs()), 0)
    return Interval(lower - padding, upper + padding)


def output_bounds(network: MLP, region: Region, bounder: Bounder) -> Interval:
    """Bounds of a stack of one, shape (rows, outputs).

    A row that cannot move gets its clean output, and an end that overflowed is infinite, never NaN.
    """
    at_once = _ROWS_AT_ONCE if len(network.layers) > 2 else 16 * _ROWS_AT_ONCE
    starts = range(0, region.x.shape[1], at_once)
    parts = [bounder(network, region.rows(slice(start, start + at_once))) for start in starts]
    lower, upper = (torch.cat(ends, dim=1)[0] for ends in zip(*parts, strict=True))
    clean, moves = network_outputs(network, region.x[0]), region.moves[0, :, None]
    lower = torch.where(lower.isfinite(), torch.minimum(lower, clean), -torch.inf)
    upper = torch.where(upper.isfinite(), torch.maximum(upper, clean), torch.inf)
    return Interval(torch.where(moves, lower, clean), torch.where(moves, upper, clean))
