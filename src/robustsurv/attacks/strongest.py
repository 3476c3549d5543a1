"""The worst scores that we can reach with real inputs, chosen for each metric."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.climbing import RowValue, by_gradient, by_search, random_corner
from robustsurv.attacks.fgsm import fgsm_points, likelihood_loss
from robustsurv.attacks.reordering import least_concordant
from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.errors import UndefinedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.brier_score import brier_terms
from robustsurv.metrics.likelihood import scoring_intervals
from robustsurv.metrics.pairs import scoring_pairs
from robustsurv.predictors.base import rounded, tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.registry import Metric

# To swap a pair, a row may need a risk between its extremes. So many points between them are tried.
_POINTS_BETWEEN = 7
# The Brier score is climbed on this many of its grid's times, and then scored on all.
_BRIER_TIMES = 10


def strongest(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """Push each row's risk, and its losses, as far as they go. Then let each metric pick its rows' points."""
    generator, goals = torch.Generator().manual_seed(trial.seed), _goals(trial)
    clean, gradients = regions[0].x[0], "gradients" in trial.abilities
    simple = [[clean] for _ in regions]
    with suppress(UndefinedError):  # then FGSM has no result either, so there is none to match
        for points, attacked in zip(simple, fgsm_points(trial, regions) if gradients else [], strict=False):
            points.append(attacked)
    extremes = [clean] * len(goals)
    worst_so_far: dict[Metric, Tensor] = {}
    for region, known in zip(regions, simple, strict=True):
        extremes = [
            by_gradient(goal, region, [last, random_corner(region, generator)])
            if gradients
            else by_search(goal, region, last, generator)
            for goal, last in zip(goals, extremes, strict=True)
        ]
        yield _Candidates(trial, region, known, extremes, worst_so_far).worst_score


def _goals(trial: Trial) -> list[RowValue]:
    """What to maximise by row. Under proportional hazards every loss follows from the risk."""
    predictor = trial.predictor
    goals: list[RowValue] = [lambda x: -predictor.risk(x), predictor.risk]
    if not isinstance(predictor, Proportional):
        with suppress(UndefinedError):  # the metric's own cell will say why
            terms = brier_terms(trial.scoring)
            some = slice(None, None, len(terms.times) // _BRIER_TIMES)
            times, weight, alive = (tensor(a[..., some]) for a in (terms.times, terms.weight, terms.alive))
            goals.append(
                lambda x: (weight * (alive - torch.exp(-predictor.cumulative_hazard(x, times))) ** 2).sum(1)
            )
        with suppress(UndefinedError):
            scoring_intervals(trial.scoring)
            goals.append(partial(likelihood_loss, trial))
    return goals


class _Candidates:
    """Real inputs for every row in one region.

    `worst_so_far` carries each metric's worst inputs over from the smaller regions, so scores never improve with eps.
    """

    def __init__(
        self,
        trial: Trial,
        region: Region,
        known: Sequence[Tensor],
        extremes: Sequence[Tensor],
        worst_so_far: dict[Metric, Tensor],
    ) -> None:
        self.trial, self.region, self.known, self.extremes = trial, region, known, extremes
        self.worst_so_far = worst_so_far

    def worst_score(self, metric: Metric) -> float:
        scoring, forecast = self.trial.scoring, self.trial.predictor.forecast
        earlier = [self.worst_so_far[metric]] if metric in self.worst_so_far else []
        if metric.offers("row_losses"):
            forecasts = [*self._forecasts, *map(forecast, earlier)]
            losses = np.array([metric.load("row_losses")(each, scoring) for each in forecasts])
            points = _pick([*self.known, *self.extremes, *earlier], losses.argmax(0))
            self.worst_so_far[metric] = points
            with np.errstate(over="ignore"):
                return float(losses.max(0).sum())
        if metric.higher_is_better is None:
            return metric.load()(forecast(self._reordered), scoring)
        options = [self._reordered, *self.known, *earlier]
        scores = np.array([metric.load()(forecast(points), scoring) for points in options])
        worst = scores.argmin() if metric.higher_is_better else scores.argmax()
        self.worst_so_far[metric] = options[worst]
        return float(scores[worst])

    @cached_property
    def _forecasts(self) -> list[Forecast]:
        return [self.trial.predictor.forecast(points) for points in (*self.known, *self.extremes)]

    @cached_property
    def _reordered(self) -> Tensor:
        """The inputs with the fewest concordant pairs."""
        low, high = self.extremes[:2]
        between = []
        for share in np.arange(1, _POINTS_BETWEEN + 1) / (_POINTS_BETWEEN + 1):
            # Only the box is convex. Categories come from the nearer end, whole.
            blend = torch.lerp(low, high, share).clamp(*(end[0] for end in self.region.box))
            between.append(blend.where(self.region.radius[0] > 0, low if share < 0.5 else high))
        points = [*self.known, low, high, *between]
        risks = np.array([rounded(self.trial.predictor.risk(each)) for each in points])
        start = np.full(len(low), len(self.known) - 1)
        generator = np.random.default_rng(self.trial.seed)
        return _pick(points, least_concordant(scoring_pairs(self.trial.scoring), risks, start, generator))


def _pick(candidates: Sequence[Tensor], choice: np.ndarray) -> Tensor:
    """Each row from the candidate that `choice` names."""
    return torch.stack(list(candidates))[torch.from_numpy(choice), torch.arange(len(choice))]
