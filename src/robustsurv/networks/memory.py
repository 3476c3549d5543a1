"""Sparing loops of short-lived arrays the cost of fresh memory."""

from functools import cache

import torch


@cache
def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse. Page faults otherwise take up to half of a loop's time.

    It keeps twice the largest block of up to 32 MB that it has freed (see mallopt(3)). This block is
    never written to, so it costs nothing, and with another allocator it does nothing.
    """
    torch.empty(30_000_000, dtype=torch.uint8)
