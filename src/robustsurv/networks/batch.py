"""The outcomes of a batch, with what the losses derive from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class BatchPairs(NamedTuple):
    """The comparable pairs of a batch: an event, and a row that is followed for longer.

    Attributes:
        earlier: Shape (stack, events). The positions of the event rows, padded with other rows.
        weight: Shape (stack, events, rows). The product of both rows' weights, or 0 for no pair.
    """

    earlier: Tensor
    weight: Tensor


class BatchRiskSets:
    """The rows of a batch, latest first. So a risk set is a prefix, and never a difference of large sums.

    Attributes:
        order: Shape (stack, rows), as are the others. Each row's position in the batch.
        weight, event: In that order, in float64. Padding has no event.
        first, end: The range of the rows that share a row's time.
        passed: The share of the events at its time that come before an event.
        mean_weight: Of the events at a row's time.
    """

    def __init__(self, batch: "Batch") -> None:
        time, self.order = torch.sort(-batch.time, dim=1, stable=True)
        self.weight = batch.weight.gather(1, self.order).double()
        self.event = batch.event.gather(1, self.order).double() * self.weight.sign()
        self.first, self.end = torch.searchsorted(time, time), torch.searchsorted(time, time, right=True)
        count, before = self.tied(self.event).clamp(min=1), _running(self.event)
        self.passed = self.event * (before[:, :-1] - before.gather(1, self.first)) / count
        self.mean_weight = self.tied(self.event * self.weight) / count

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
        sums = -_remaining(values) if backwards else _running(values)
        return sums.gather(1, self.end) - sums.gather(1, self.first)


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
    def risk_sets(self) -> BatchRiskSets:
        return BatchRiskSets(self)

    @cached_property
    def pairs(self) -> BatchPairs:
        """Built once, however many losses of this batch a defence asks for."""
        earlier = self.earlier
        if earlier is None:
            earlier = self.event.argsort(dim=1, descending=True, stable=True)
        time, weight = self.time.gather(1, earlier), self.event_weight.gather(1, earlier)
        gap = self.time.unsqueeze(1) - time.unsqueeze(2)
        # The later row's weight where the gap is positive, and else 0, in one pass.
        later = torch.ops.aten.threshold_backward.default(self.weight.unsqueeze(1), gap, 0)
        return BatchPairs(earlier, later.mul_(weight.unsqueeze(2)))


def _running(values: Tensor) -> Tensor:
    return pad(values.cumsum(1), (1, 0))


def _remaining(values: Tensor) -> Tensor:
    return _running(values.flip(1)).flip(1)
