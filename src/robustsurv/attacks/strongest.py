"""The worst scores that we can reach with real inputs, chosen for each metric."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.climbing import Goal, RowValue, by_search, climb, random_corner
from robustsurv.attacks.fgsm import fgsm_points
from robustsurv.attacks.reordering import least_concordant
from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.data.blocks import NETWORK_CELLS
from robustsurv.errors import UndefinedError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.brier_score import brier_terms
from robustsurv.metrics.metric import Metric
from robustsurv.metrics.pairs import scoring_pairs
from robustsurv.networks.blocks import by_rows
from robustsurv.outcomes import Array
from robustsurv.predictors.base import rounded, tensor

# To swap a pair, a row may need a risk between its extremes. So many points between them are tried.
_POINTS_BETWEEN = 7
# The Brier score is climbed on this many of its grid's times, and then scored on all.
_BRIER_TIMES = 10


def strongest(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """The worst real inputs that we find, for each metric.

    It pushes each row's risk, and its losses, as far as they go. Then each metric picks its rows' points.
    """
    clean, gradients = regions[0].x[0], "gradients" in trial.predictor.abilities
    generator, goals = torch.Generator().manual_seed(trial.seed), _goals(trial, clean)
    stepped: Iterator[Tensor] = iter(())
    with suppress(
        UndefinedError, UnsupportedError
    ):  # then FGSM has no result either, so there is none to match
        stepped = fgsm_points(trial, regions) if gradients else stepped
    extremes = [clean] * len(goals)
    worst_so_far: dict[Metric, Array] = {}
    for region in regions:
        extremes = [
            _highest(goal, region, last, gradients, generator)
            for goal, last in zip(goals, extremes, strict=True)
        ]
        yield _Candidates(trial, region, [clean, *islice(stepped, 1)], extremes, worst_so_far).worst_score


def _goals(trial: Trial, clean: Tensor) -> list[Goal]:
    """What to maximise by row. Where the risk orders the curves, every loss follows from it."""
    predictor = trial.predictor
    goals: list[Goal] = [lambda _: lambda x: -predictor.risk(x), lambda _: predictor.risk]
    losses: list[Goal] = [partial(_brier_loss, trial), trial.likelihood_loss]
    for loss in [] if predictor.ordered_by_risk else losses:
        # One row shows whether the outcomes and the model give this loss. If not, the metric's cell says why.
        with suppress(UndefinedError, UnsupportedError):
            loss(np.arange(1))(clean[:1])
            goals.append(loss)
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
        return by_search(goal, region, start, generator)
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
        worst_so_far: dict[Metric, Array],
    ) -> None:
        self.trial, self.region, self.known, self.extremes = trial, region, known, extremes
        self.worst_so_far = worst_so_far

    def worst_score(self, metric: Metric) -> float:
        scoring, forecast = self.trial.scoring, self.trial.predictor.forecast
        if metric.higher_is_better is None:
            return metric(forecast(self._reordered), scoring)
        score = metric if metric.row_losses is None else metric.by_row
        if metric not in self.worst_so_far:
            clean = forecast(self.known[0])
            if metric.row_losses is not None and not metric.built_in:
                metric.check_parts(clean, scoring)
            self.worst_so_far[metric] = np.asarray(score(clean, scoring))
        found = np.array([self.worst_so_far[metric], *(score(each, scoring) for each in self._tried(metric))])
        self.worst_so_far[metric] = found.min(0) if metric.higher_is_better else found.max(0)
        with np.errstate(over="ignore"):
            return float(self.worst_so_far[metric].sum())

    def _tried(self, metric: Metric) -> list[Forecast]:
        if metric.row_losses is not None:
            return self._forecasts
        # Nothing is known of a user's metric. It may suffer most when every row moves the same way.
        others = self._forecasts[: len(self.known) - 1] if metric.built_in else self._forecasts
        return [self.trial.predictor.forecast(self._reordered), *others]

    @cached_property
    def _forecasts(self) -> list[Forecast]:
        return [self.trial.predictor.forecast(points) for points in (*self.known[1:], *self.extremes)]

    @cached_property
    def _reordered(self) -> Tensor:
        """The inputs with the fewest concordant pairs."""
        try:
            pairs = scoring_pairs(self.trial.scoring)
        except UndefinedError:  # a metric that needs pairs says so itself
            return self.known[-1]
        risks = np.array([rounded(self.trial.predictor.risk(points)) for points in self._spread()])
        start = np.full(risks.shape[1], len(self.known) - 1)
        generator = np.random.default_rng(self.trial.seed)
        choice = torch.from_numpy(least_concordant(pairs, risks, start, generator))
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
