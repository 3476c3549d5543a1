"""The worst scores that we can reach with real inputs, chosen for each metric."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.climbing import Goal, RowValue, by_search, climb, random_corner
from robustsurv.attacks.fgsm import fgsm_points, likelihood_loss
from robustsurv.attacks.reordering import least_concordant
from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.data.blocks import NETWORK_CELLS
from robustsurv.entries import MetricEntry
from robustsurv.errors import UndefinedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.brier_score import brier_terms
from robustsurv.metrics.likelihood import scoring_intervals
from robustsurv.metrics.pairs import scoring_pairs
from robustsurv.networks.blocks import by_rows
from robustsurv.outcomes import Array
from robustsurv.predictors.base import rounded, tensor
from robustsurv.predictors.proportional import Proportional

# To swap a pair, a row may need a risk between its extremes. So many points between them are tried.
_POINTS_BETWEEN = 7
# The Brier score is climbed on this many of its grid's times, and then scored on all.
_BRIER_TIMES = 10


def strongest(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """Push each row's risk, and its losses, as far as they go. Then let each metric pick its rows' points."""
    generator, goals = torch.Generator().manual_seed(trial.seed), _goals(trial)
    clean, gradients = regions[0].x[0], "gradients" in trial.abilities
    stepped: Iterator[Tensor] = iter(())
    with suppress(UndefinedError):  # then FGSM has no result either, so there is none to match
        stepped = fgsm_points(trial, regions) if gradients else stepped
    extremes = [clean] * len(goals)
    worst_so_far: dict[MetricEntry, Array] = {}
    for region in regions:
        extremes = [
            _highest(goal, region, last, gradients, generator)
            for goal, last in zip(goals, extremes, strict=True)
        ]
        yield _Candidates(trial, region, [clean, *islice(stepped, 1)], extremes, worst_so_far).worst_score


def _goals(trial: Trial) -> list[Goal]:
    """What to maximise by row. Under proportional hazards every loss follows from the risk."""
    predictor = trial.predictor
    goals: list[Goal] = [lambda _: lambda x: -predictor.risk(x), lambda _: predictor.risk]
    if not isinstance(predictor, Proportional):
        with suppress(UndefinedError):  # the metric's own cell will say why
            brier_terms(trial.scoring)
            goals.append(partial(_brier_loss, trial))
        with suppress(UndefinedError):
            scoring_intervals(trial.scoring)
            goals.append(partial(likelihood_loss, trial))
    return goals


def _brier_loss(trial: Trial, rows: Array) -> RowValue:
    terms = brier_terms(trial.scoring)
    some = terms.part(rows, slice(None, None, max(len(terms.times) // _BRIER_TIMES, 1)))
    times, weight, alive = map(tensor, (some.times, some.weight, some.alive))
    return lambda x: (weight * (alive - torch.exp(-trial.predictor.cumulative_hazard(x, times))) ** 2).sum(1)


def _highest(
    goal: Goal, region: Region, start: Tensor, gradients: bool, generator: torch.Generator
) -> Tensor:
    """Each row's highest point. A block of rows takes all its steps while it is in the cache."""
    if not gradients:
        return by_search(goal(np.arange(len(start))), region, start, generator)
    corner = random_corner(region, generator)

    def in_block(rows: slice) -> Tensor:
        return climb(lambda some: goal(rows.start + some), region.rows(rows), [start[rows], corner[rows]])

    # Two starts, each with a forward and a backward pass.
    return by_rows(in_block, len(start), 4 * NETWORK_CELLS)


class _Candidates:
    """Real inputs for every row in one region. The first of the `known` ones are the clean rows.

    `worst_so_far` carries each metric's worst score, or worst loss by row, over from the smaller regions,
    so scores never improve with eps. It covers the clean rows, which are therefore scored only once.
    """

    def __init__(
        self,
        trial: Trial,
        region: Region,
        known: Sequence[Tensor],
        extremes: Sequence[Tensor],
        worst_so_far: dict[MetricEntry, Array],
    ) -> None:
        self.trial, self.region, self.known, self.extremes = trial, region, known, extremes
        self.worst_so_far = worst_so_far

    def worst_score(self, metric: MetricEntry) -> float:
        scoring, forecast = self.trial.scoring, self.trial.predictor.forecast
        if metric.offers("row_losses"):
            score, forecasts = metric.load("row_losses"), self._forecasts
        elif metric.higher_is_better is None:
            return metric.load()(forecast(self._reordered), scoring)
        else:
            score = metric.load()
            forecasts = [forecast(self._reordered), *self._forecasts[: len(self.known) - 1]]
        if metric not in self.worst_so_far:
            self.worst_so_far[metric] = score(forecast(self.known[0]), scoring)
        found = np.array([self.worst_so_far[metric], *(score(each, scoring) for each in forecasts)])
        self.worst_so_far[metric] = found.min(0) if metric.higher_is_better else found.max(0)
        with np.errstate(over="ignore"):
            return float(self.worst_so_far[metric].sum())

    @cached_property
    def _forecasts(self) -> list[Forecast]:
        return [self.trial.predictor.forecast(points) for points in (*self.known[1:], *self.extremes)]

    @cached_property
    def _reordered(self) -> Tensor:
        """The inputs with the fewest concordant pairs."""
        risks = np.array([rounded(self.trial.predictor.risk(points)) for points in self._spread()])
        start = np.full(risks.shape[1], len(self.known) - 1)
        generator = np.random.default_rng(self.trial.seed)
        choice = torch.from_numpy(
            least_concordant(scoring_pairs(self.trial.scoring), risks, start, generator)
        )
        picked = self.known[0]
        for index, points in enumerate(self._spread()):
            picked = points.where((choice == index)[:, None], picked)
        return picked

    def _spread(self) -> Iterator[Tensor]:
        """Points across each row's range of risks. They are made anew each time, and so never all held."""
        low, high = self.extremes[:2]
        yield from (*self.known, low, high)
        for share in np.arange(1, _POINTS_BETWEEN + 1) / (_POINTS_BETWEEN + 1):
            # Only the box is convex. Categories come from the nearer end, whole.
            blend = torch.lerp(low, high, share).clamp(*(end[0] for end in self.region.box))
            yield blend.where(self.region.radius[0] > 0, low if share < 0.5 else high)
