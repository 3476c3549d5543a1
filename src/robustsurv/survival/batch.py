"""The outcomes of a batch, with what the losses derive from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor


class BatchPairs(NamedTuple):
    """The comparable pairs of a batch: an event, and a row that is followed for longer.

    Attributes:
        earlier: Shape (stack, events). The positions of the event rows, padded with other rows.
        weight: Shape (stack, events, rows). The product of both rows' weights, or 0 for no pair.
    """

    earlier: Tensor
    weight: Tensor


class BatchRiskSets(NamedTuple):
    """The rows of a batch, latest first. So a risk set is a prefix, and never a difference of large sums.

    Attributes:
        order: Shape (stack, rows), as are the others. Each row's position in the batch.
        weight, event: In that order, in float64. Padding has no event.
        first, end: The range of the rows that share a row's time.
        passed: The share of the events at its time that come before an event.
        mean_weight: Of the events at a row's time.
    """

    order: Tensor
    weight: Tensor
    event: Tensor
    first: Tensor
    end: Tensor
    passed: Tensor
    mean_weight: Tensor

    @classmethod
    def of(cls, batch: "Batch") -> "BatchRiskSets":
        time, order = torch.sort(-batch.time, dim=1, stable=True)
        weight = batch.weight.gather(1, order).double()
        event = batch.event.gather(1, order).double() * weight.sign()
        first, end = torch.searchsorted(time, time), torch.searchsorted(time, time, right=True)
        before = _running(event)
        count = _between(before, first, end).clamp(min=1)
        passed = event * (before[:, :-1] - before.gather(1, first)) / count
        mean_weight = _between(_running(event * weight), first, end) / count
        return cls(order, weight, event, first, end, passed, mean_weight)

    def at_risk(self, values: Tensor) -> Tensor:
        """The sum of `values` over each row's risk set."""
        return _running(values).gather(1, self.end)

    def up_to(self, values: Tensor) -> Tensor:
        """The sum of `values` over the rows whose risk sets hold each row."""
        return _remaining(values).gather(1, self.first)

    def tied(self, values: Tensor, backwards: bool = False) -> Tensor:
        """The sum of `values` over the rows that share each row's time.

        It is a difference of running sums. `backwards` suits values that are largest at the latest times.
        """
        if backwards:
            return _between(_remaining(values), self.end, self.first)
        return _between(_running(values), self.first, self.end)


@dataclass(frozen=True)
class Batch:
    """`time`, `event` (0 or 1) and `weight`, each of the shape (stack, rows). Padding has weight 0.

    `earlier` is that of `BatchPairs`, and `sets` gives the `risk_sets`. Both are for a caller that works them
    out for many batches at once.
    """

    time: Tensor
    event: Tensor
    weight: Tensor
    earlier: Tensor | None = None
    sets: Callable[[], BatchRiskSets] | None = field(default=None, kw_only=True)

    @cached_property
    def log_time(self) -> Tensor:
        return self.time.log()

    @cached_property
    def event_weight(self) -> Tensor:
        return self.event * self.weight

    @cached_property
    def risk_sets(self) -> BatchRiskSets:
        return self.sets() if self.sets else BatchRiskSets.of(self)

    @cached_property
    def pairs(self) -> BatchPairs:
        """Built once, however many losses of this batch a defence asks for."""
        earlier = self.earlier
        if earlier is None:
            earlier = self.event.argsort(dim=1, descending=True, stable=True)
        time, weight = self.time.gather(1, earlier), self.event_weight.gather(1, earlier)
        later = self.weight.new_empty(*earlier.shape, self.time.shape[1])
        torch.gt(self.time.unsqueeze(1), time.unsqueeze(2), out=later)  # as numbers, in one pass
        return BatchPairs(earlier, later.mul_(weight.unsqueeze(2)).mul_(self.weight.unsqueeze(1)))


def _between(sums: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    return sums.gather(1, stop) - sums.gather(1, start)


def _running(values: Tensor) -> Tensor:
    return torch.constant_pad_nd(values.cumsum(1), (1, 0))


def _remaining(values: Tensor) -> Tensor:
    return _running(values.flip(1)).flip(1)
