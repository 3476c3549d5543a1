"""Each row's lowest risk, highest risk and largest losses, followed from one region to the next."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.ascent import RowValue
from robustsurv.attacks.profiles import Sides, both_sides, column_profiles, guessed_ends
from robustsurv.attacks.row_search import (
    Best,
    CoordinateSearch,
    Effort,
    Goal,
    SignedTerms,
    both_ways,
    climb,
    random_corner,
)
from robustsurv.attacks.trial import Trial
from robustsurv.blocks import NETWORK_CELLS
from robustsurv.bounds.categories import Terms
from robustsurv.bounds.network import device_blocks
from robustsurv.bounds.region import Region
from robustsurv.errors import UndefinedError, UnsupportedError
from robustsurv.metrics.brier_score import brier_terms
from robustsurv.outcomes import Array
from robustsurv.predictors.base import rounded, tensor

# The Brier score is climbed on this many of its grid's times, and then scored on all.
_BRIER_TIMES = 10
# A region that is at most about twice the one before is mostly known, and gets one pass of the search.
_WARM_SHARE = 0.45
# Where gradients or the risk's extremes have led the way, the tries are also spread over three regions.
_FULL, _ONE_PASS, _LIGHT = Effort(passes=3), Effort(passes=1), Effort(passes=1, stride=3)


class Extremes(NamedTuple):
    """The rows at their lowest and highest risks, those `risks`, and the rows at each largest loss."""

    ends: Sequence[Tensor]
    risks: Sequence[Array]
    losses: Sequence[Tensor]


def find_extremes(trial: Trial, regions: Sequence[Region]) -> Iterator[Extremes]:
    """One for each region. A block of rows takes all its steps while it is in the cache."""
    clean, risk = regions[0].x[0], trial.predictor.risk
    gradients, terms = "gradients" in trial.predictor.abilities, trial.predictor.terms
    losses, generator = _losses(trial, clean), torch.Generator().manual_seed(trial.seed)
    sides = both_sides(column_profiles(risk, regions[-1], np.random.default_rng(trial.seed), terms))
    # A gradient keeps every layer's values. A model without one may cost much for each call.
    parts = device_blocks(len(clean), (4 if gradients else 1) * NETWORK_CELLS, trial.predictor.device)
    found = [_at_clean(risk, losses, clean, rows) for rows in parts]
    for turn, (smaller, region) in enumerate(pairwise([regions[0], *regions])):
        corner = random_corner(region, generator) if gradients else None
        warm = turn > 0 and bool(smaller.radius.sum() >= _WARM_SHARE * region.radius.sum())
        for rows, bests in zip(parts, found, strict=True):
            start = None if corner is None else corner[rows]
            block = _Block(region.rows(rows), smaller.rows(rows), start, turn, warm, trial.predictor.device)
            bests[0] = block.risks(risk, terms, bests[0], sides)
            for index, loss in enumerate(losses, start=1):
                bests[index] = block.loss(partial(_from_row, loss, rows.start), bests[index], bests[0].point)
        yield _gathered(found)


@dataclass(frozen=True)
class _Block:
    """Some rows in the `turn`-th region, and in the `smaller` one before it.

    Attributes:
        corner: A random one of the region; None for a model without gradients.
        warm: Whether the searches before have covered much of this region.
    """

    region: Region
    smaller: Region
    corner: Tensor | None
    turn: int
    warm: bool
    device: torch.device

    def risks(self, risk: RowValue, terms: Terms | None, last: Best, sides: Sides) -> Best:
        """The lowest, and then the highest. Each row comes twice, so that one call serves both."""
        count = self.region.x.shape[1]
        goal = both_ways(risk, count)
        parts = None if terms is None else SignedTerms(terms, np.repeat([-1.0, 1.0], count))
        search = CoordinateSearch(goal, self.region.rows(torch.arange(count).repeat(2)), last, parts)
        guess, peaks = guessed_ends(sides, last.point, search.low, search.high)
        search.offer(self._stretched(last.point), guess)
        if self.corner is not None:
            starts = [torch.from_numpy(search.point), self.corner.repeat(2, 1)]
            search.offer(climb(goal, search.region, starts, self.device).numpy())
        # Gradients can be zero or wrong, so the search always has the last word.
        effort = _ONE_PASS if self.corner is None else _LIGHT
        search.run(effort if self.warm else _FULL, self.turn, peaks)
        return Best(search.point, search.value)

    def loss(self, goal: Goal, last: Best, extremes: Array) -> Best:
        """A loss is mostly largest at or near one of the risk's `extremes`."""
        search = CoordinateSearch(goal, self.region, last)
        search.offer(self._stretched(last.point), *np.split(extremes, 2))
        if self.corner is not None:
            search.offer(climb(goal, self.region, [torch.from_numpy(search.point)], self.device).numpy())
        if self.corner is None or not self.warm:
            search.run(_LIGHT if self.warm else _FULL, self.turn, {})
        return Best(search.point, search.value)

    def _stretched(self, points: Array) -> Array:
        """Points of the smaller region, with the values at its intervals' ends moved out to the new ends."""
        x = self.region.x.numpy()
        stretched = stacked = points.reshape(-1, *x.shape[1:])
        for old, new in zip(self.smaller.box, self.region.box, strict=True):
            stretched = np.where((stacked == old.numpy()) & (stacked != x), new.numpy(), stretched)
        return stretched.reshape(points.shape)


def _gathered(found: Sequence[Sequence[Best]]) -> Extremes:
    """From each block's bests."""
    parts = (
        [*np.split(own.point, 2), *np.split(own.value, 2), *(each.point for each in losses)]
        for own, *losses in found
    )
    low, high, negated, highest, *others = (
        torch.from_numpy(np.concatenate(each)) for each in zip(*parts, strict=True)
    )
    return Extremes([low, high], [rounded(-negated), rounded(highest)], others)


def _at_clean(risk: RowValue, losses: Sequence[Goal], clean: Tensor, rows: slice) -> list[Best]:
    """Where a block of `rows` starts. Any value is a gain on NaN."""
    x, own = clean[rows], risk(clean[rows])
    values = [loss(np.arange(rows.start, rows.stop))(x) for loss in losses]
    starts = [(x.repeat(2, 1), torch.cat([-own, own])), *((x, value) for value in values)]
    return [Best(point.numpy(), np.fmax(value.double().numpy(), -np.inf)) for point, value in starts]


def _losses(trial: Trial, clean: Tensor) -> list[Goal]:
    """The losses to maximise by row. Where the risk orders the curves, every loss follows from it."""
    wanted: list[Goal] = [partial(_brier_loss, trial), trial.likelihood_loss]
    losses: list[Goal] = []
    for loss in [] if trial.predictor.ordered_by_risk else wanted:
        # One row shows whether the outcomes and the model give this loss. If not, the metric's cell says why.
        with suppress(UndefinedError, UnsupportedError):
            loss(np.arange(1))(clean[:1])
            losses.append(loss)
    return losses


def _brier_loss(trial: Trial, rows: Array) -> RowValue:
    terms = brier_terms(trial.scoring)
    some = terms.part(rows, slice(None, None, max(len(terms.times) // _BRIER_TIMES, 1)))
    tables = [tensor(each) for each in (some.times, some.weight, some.alive)]

    def loss(x: Tensor) -> Tensor:
        times, weight, alive = (each.to(x.device) for each in tables)
        return (weight * (alive - torch.exp(-trial.predictor.rough_hazard(x, times))) ** 2).sum(1)

    return loss


def _from_row(goal: Goal, first: int, rows: Array) -> RowValue:
    return goal(first + rows)
