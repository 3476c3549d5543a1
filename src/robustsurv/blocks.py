"""Cutting work into blocks, so that temporary arrays stay in the cache however many rows there are."""

# 2 MB in float64.
BLOCK_CELLS = 2**18
# A hidden layer's width, and as much again for what a pass keeps of the layer before: 2,048 rows a block.
NETWORK_CELLS = 128


def blocks(length: int, cells_each: int) -> list[slice]:
    """Slices that cover `length` items of so many cells each. No items give one empty slice."""
    size = max(BLOCK_CELLS // max(cells_each, 1), 1)
    return [slice(start, min(start + size, length)) for start in range(0, max(length, 1), size)]
