"""The outcomes of a batch, with what the losses derive from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from torch import Tensor


class BatchPairs(NamedTuple):
    """The comparable pairs of a batch: an event, and a row that is followed for longer.

    Attributes:
        earlier: Shape (stack, events). The positions of the event rows, padded with other rows.
        weight: Shape (stack, events, rows). The product of both rows' weights, or 0 for no pair.
    """

    earlier: Tensor
    weight: Tensor


@dataclass(frozen=True)
class Batch:
    """`time`, `event` (0 or 1) and `weight`, each of the shape (stack, rows). Padding has weight 0.

    `earlier` is that of `BatchPairs`, for a caller that has worked it out for many batches at once.
    """

    time: Tensor
    event: Tensor
    weight: Tensor
    earlier: Tensor | None = None

    @cached_property
    def log_time(self) -> Tensor:
        return self.time.log()

    @cached_property
    def event_weight(self) -> Tensor:
        return self.event * self.weight

    @cached_property
    def pairs(self) -> BatchPairs:
        """Built once, however many losses of this batch a defence asks for."""
        earlier = self.earlier
        if earlier is None:
            earlier = self.event.argsort(dim=1, descending=True, stable=True)
        time, weight = self.time.gather(1, earlier), self.event_weight.gather(1, earlier)
        later = (self.time.unsqueeze(1) - time.unsqueeze(2)).sign_().relu_()
        return BatchPairs(earlier, later.mul_(weight.unsqueeze(2)).mul_(self.weight.unsqueeze(1)))
