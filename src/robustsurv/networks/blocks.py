"""Evaluating a fitted network, or any function of rows, one block of rows at a time."""

from collections.abc import Callable

from torch import Tensor

from robustsurv.data.blocks import NETWORK_CELLS, blocks
from robustsurv.networks.base import Network


def by_rows(function: Callable[[slice], Tensor], rows: int, cells_each: int = NETWORK_CELLS) -> Tensor:
    """``function(slice(0, rows))``, for a function that treats each row on its own."""
    first, *rest = blocks(rows, cells_each)
    part = function(first)
    if not rest:
        return part
    # Filled in place, since concatenating would hold the result twice.
    whole = part.new_empty(rows, *part.shape[1:])
    whole[first] = part
    for block in rest:
        whole[block] = function(block)
    return whole


def network_outputs(network: Network, x: Tensor) -> Tensor:
    """Maps (rows, inputs) to (rows, outputs), for a stack of one."""
    return by_rows(lambda rows: network(x[None, rows])[0], len(x))
