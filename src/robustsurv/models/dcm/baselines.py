"""Breslow's baselines with their steps spread over pieces of time, so that they have a density."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from robustsurv.networks.batch import Batch
from robustsurv.outcomes import Array, Outcomes

PIECES = 24
_LEAST_EVENTS_PER_PIECE = 8
# Each piece of each baseline gets this share of an event at the baseline's mean level, so none is ever 0.
_PRIOR_EVENTS = 0.5


class Baselines(NamedTuple):
    """Several baseline hazards that are constant on the same pieces of time. The last piece never ends.

    Attributes:
        starts: Shape (stack, pieces), rising from 0. Unused pieces come first, and have no length.
        log_rates: Shape (stack, pieces, baselines).
    """

    starts: Tensor
    log_rates: Tensor

    @classmethod
    def initial(cls, outcomes: Outcomes, weight: Array, count: int) -> "Baselines":
        """A stack of one: `count` copies of the pooled hazard, on pieces with equal shares of events."""
        times, weights = outcomes.time[outcomes.event], weight[outcomes.event]
        pieces = int(np.clip(len(times) // _LEAST_EVENTS_PER_PIECE, 1, PIECES))
        cuts = np.quantile(times, np.arange(1, pieces) / pieces, weights=weights, method="inverted_cdf")
        cuts = np.unique(cuts[cuts < times.max()])
        starts = torch.from_numpy(np.pad(cuts, (PIECES - len(cuts), 0)))[None]
        rows = Batch(*(torch.from_numpy(c * 1.0)[None] for c in (outcomes.time, outcomes.event, weight)))
        flat = cls(starts, starts.new_zeros(1, PIECES, count))
        ones = starts.new_ones(1, len(outcomes), count)
        return flat.refitted(rows, ones, ones, smoothing=0)

    @classmethod
    def of(cls, shared: Tensor) -> "Baselines":
        """Read a network's shared parameters, as constants: `refitted` trains them, not gradients."""
        table = shared.detach().unflatten(1, (PIECES, -1))
        return cls(table[..., 0].contiguous(), table[..., 1:])

    def flat(self) -> Tensor:
        """The shared parameters that `of` reads, shape (stack, n)."""
        return torch.cat([self.starts[..., None], self.log_rates], -1).flatten(1)

    def exposure(self, time: Tensor) -> Tensor:
        """How much of each time, shape (stack, rows), lies in each piece: (stack, rows, pieces)."""
        lengths = pad(self.starts.diff(), (0, 1), value=torch.inf)
        return torch.minimum((time[..., None] - self.starts[:, None]).relu(), lengths[:, None])

    def piece(self, time: Tensor) -> Tensor:
        """The piece that each positive time falls in. A piece holds its end."""
        return torch.searchsorted(self.starts, time.contiguous()) - 1

    def log_cumulative(self, time: Tensor) -> Tensor:
        """``log H0``, shape (stack, rows, baselines)."""
        return torch.bmm(self.exposure(time), self.log_rates.exp()).log()

    def log_hazard(self, time: Tensor) -> Tensor:
        """``log h0``, shape (stack, rows, baselines)."""
        return self.log_rates.take_along_dim(self.piece(time)[..., None], dim=1)

    def refitted(self, rows: Batch, share: Tensor, hazard: Tensor, smoothing: float) -> "Baselines":
        """The M step: events over time at risk, in each piece.

        Args:
            share: How far each row belongs to each baseline, shape (stack, rows, baselines).
            hazard: Its relative hazard there, in the same shape.
            smoothing: The width, in pieces, of a Gaussian kernel. What is smoothed is each baseline's
                ratio to the pooled hazard, so a sharp change that all of them share survives.
        """
        position = torch.arange(PIECES, device=share.device)
        weight = rows.weight[..., None] * share
        inside = (self.piece(rows.time)[..., None] == position) * rows.event[..., None]
        events, at_risk = inside.mT @ weight, self.exposure(rows.time).mT @ (weight * hazard)
        pooled = (events.sum(2, True) + 1e-12) / (at_risk.sum(2, True) + 1e-12)
        expected = pooled * at_risk
        level = (events.sum(1, True) + _PRIOR_EVENTS) / (expected.sum(1, True) + _PRIOR_EVENTS)
        kernel = torch.exp(-(((position[:, None] - position) / max(smoothing, 1e-3)) ** 2) / 2).to(events)
        ratio = (kernel @ events + _PRIOR_EVENTS) / (kernel @ expected + _PRIOR_EVENTS / level)
        return Baselines(self.starts, (pooled * ratio).log())
