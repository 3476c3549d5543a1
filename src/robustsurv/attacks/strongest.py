"""The worst scores that we can reach with real inputs, chosen for each metric."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.extremes import Extremes, find_extremes
from robustsurv.attacks.fgsm import fgsm_points
from robustsurv.attacks.reordering import least_concordant, pulled_both_ways
from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.errors import UndefinedError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.calibration import BINS, bin_shares, row_stretches, scored_survival
from robustsurv.metrics.calibration import score as calibration_score
from robustsurv.metrics.harrell import score as harrell_score
from robustsurv.metrics.metric import Metric
from robustsurv.metrics.scoring import Scoring, scoring_pairs
from robustsurv.outcomes import Array
from robustsurv.predictors.base import rounded

# The events are cut into early and late at the edges of so many equal shares.
_CUTS = 10
# So many points are tried on the line between a row's extremes, and so many off it.
_BLENDS, _MIXTURES = 7, 8
_CALIBRATION_ROUNDS = 10


def strongest(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """The worst real inputs that we find, for each metric.

    It pushes each row's risk, and its losses, as far as they go, by gradients and by a search that needs
    none. Then each metric picks its rows' points.
    """
    recorded, gradients = _Inputs(trial, regions[0].x[0]), "gradients" in trial.predictor.abilities
    stepped: Iterator[Tensor] = iter(())
    # If FGSM has no result, there is none to match.
    with suppress(UndefinedError, UnsupportedError):
        stepped = fgsm_points(trial, regions) if gradients else stepped
    worst_so_far: dict[Metric, Array] = {}
    for region, extremes in zip(regions, find_extremes(trial, regions), strict=True):
        known = [recorded, *(_Inputs(trial, points) for points in islice(stepped, 1))]
        yield _Candidates(trial, region, known, extremes, worst_so_far).worst_score


@dataclass
class _Inputs:
    """A point for every row. The model is asked about them once, and only if a metric reads them."""

    trial: Trial
    points: Tensor

    @cached_property
    def forecast(self) -> Forecast:
        return self.trial.predictor.forecast(self.points)


class _Candidates:
    """Real inputs for every row in one region. The `known` ones are the clean rows, and then FGSM's.

    `worst_so_far` carries each metric's worst score, or worst loss by row, over from the smaller regions,
    so scores never improve with eps. It covers the clean rows, which are therefore scored only once.
    """

    def __init__(
        self,
        trial: Trial,
        region: Region,
        known: Sequence[_Inputs],
        extremes: Extremes,
        worst_so_far: dict[Metric, Array],
    ) -> None:
        self.trial, self.region, self.known, self.worst_so_far = trial, region, known, worst_so_far
        self.end_risks = extremes.risks
        self.ends = [_Inputs(trial, points) for points in extremes.ends]
        self.losses = [_Inputs(trial, points) for points in extremes.losses]

    def worst_score(self, metric: Metric) -> float:
        scoring, clean = self.trial.scoring, self.known[0].forecast
        if metric.higher_is_better is None:
            return metric(self._reordered, scoring)
        score = metric if metric.row_losses is None else metric.by_row
        if metric not in self.worst_so_far:
            if metric.row_losses is not None and not metric.built_in:
                metric.check_parts(clean, scoring)
            self.worst_so_far[metric] = np.asarray(score(clean, scoring))
        found = np.array([self.worst_so_far[metric], *(score(each, scoring) for each in self._tried(metric))])
        self.worst_so_far[metric] = found.min(0) if metric.higher_is_better else found.max(0)
        with np.errstate(over="ignore"):
            return float(self.worst_so_far[metric].sum())

    def _tried(self, metric: Metric) -> Iterator[Forecast]:
        # Nothing is known of a user's metric. It may suffer most when every row moves the same way.
        whole = [*self.ends, *self.losses]
        if metric.built_in and metric.row_losses is not None:
            whole = self.losses or self.ends  # the search for a loss began at the ends
        elif metric.built_in and metric.higher_is_better:
            whole = []  # a ranking does not suffer from that
        yield from (each.forecast for each in (*self.known[1:], *whole) if self._moved(each))
        if metric.row_losses is not None or not any(map(self._moved, self.ends)):
            return
        if metric.score is calibration_score:
            forecasts = map(self.trial.predictor.forecast, self._spread())
            yield self._at(least_calibrated(self.trial.scoring, forecasts))
            return
        yield self._reordered
        if metric.score is not harrell_score:
            yield from self._cuts()

    def _cuts(self) -> Iterator[Forecast]:
        """The events up to some time at their lowest risks, and all other rows at their highest.

        That is the worst case of an AUC at that time, and suits any score that weighs distant pairs more.
        """
        test, (low, high) = self.trial.scoring.test, (each.points for each in self.ends)
        times = np.sort(test.time[test.event])
        for time in np.unique(times[len(times) * np.arange(1, _CUTS) // _CUTS] if len(times) else []):
            early = torch.from_numpy(test.event & (test.time <= time))
            yield self.trial.predictor.forecast(low.where(early[:, None], high))

    def _moved(self, inputs: _Inputs) -> bool:
        """False where no row has found anywhere to go, as under a model that ignores its inputs."""
        return not torch.equal(inputs.points, self.known[0].points)

    @cached_property
    def _reordered(self) -> Forecast:
        """At the inputs with the fewest concordant pairs."""
        try:
            pairs = scoring_pairs(self.trial.scoring)
        except UndefinedError:  # a metric that needs pairs says so itself
            return self.known[-1].forecast
        start = np.full(len(self.trial.scoring.test), len(self.known) - 1)
        risks, generator = self._risks(pulled_both_ways(pairs)), np.random.default_rng(self.trial.seed)
        return self._at(least_concordant(pairs, risks, start, generator))

    def _risks(self, torn: Array) -> Array:
        """Those of the `_spread`. Only the `torn` rows try points between; the others repeat their lowest."""
        low, high = self.end_risks
        risks, torn = [*(each.forecast.risk for each in self.known), low, high], torn[low[torn] < high[torn]]
        for points in self._between() if len(torn) else ():
            risks.append(low.copy())
            risks[-1][torn] = rounded(self.trial.predictor.risk(points[torn]))
        return np.array(risks)

    def _at(self, choice: Array) -> Forecast:
        """With each row at its `choice` from the `_spread`."""
        picked = self.known[0].points
        for index, points in enumerate(self._spread()):
            picked = points.where(torch.from_numpy(choice == index)[:, None], picked)
        return self.trial.predictor.forecast(picked)

    def _spread(self) -> Iterator[Tensor]:
        """Points across each row's range of risks. They are made anew each time, and so never all held."""
        yield from (each.points for each in (*self.known, *self.ends))
        yield from self._between()

    def _between(self) -> Iterator[Tensor]:
        low, high = (each.points for each in self.ends)
        rugged = "gradients" not in self.trial.predictor.abilities
        return points_between(low, high, self.region, rugged, self.trial.seed)


def points_between(low: Tensor, high: Tensor, region: Region, rugged: bool, seed: int) -> Iterator[Tensor]:
    """Points on the line from `low` to `high`, and for a `rugged` model also off it.

    Along that line a step function takes few values, and in no order. So the others take some numbers from
    each end, and draw one anew.
    """
    (least, most), numbers = (end[0] for end in region.box), region.radius[0] > 0

    def whole(point: Tensor, share: float) -> Tensor:
        # Only the box is convex. Categories come from the nearer end, whole.
        return point.clamp(least, most).where(numbers, low if share < 0.5 else high)

    for share in _shares(_BLENDS):
        yield whole(torch.lerp(low, high, share), share)
    if not rugged:
        return
    generator, differs = np.random.default_rng(seed), numbers & (low != high)
    for share in _shares(_MIXTURES):
        lots = torch.from_numpy(generator.random(low.shape)).where(differs, 2)
        # Each row puts the numbers in which its ends differ in a random order, and turns at one of them.
        turn = lots.sort(1).values.gather(1, (share * differs.sum(1, keepdim=True)).long())
        position = torch.from_numpy(generator.uniform(-1, 1, (len(low), 1)))
        drawn = region.centre[0].addcmul(position, region.radius[0])
        yield whole(drawn.where(differs & (lots == turn), high.where(lots < turn, low)), share)


def _shares(count: int) -> list[float]:
    return [step / (count + 1) for step in range(1, count + 1)]


def least_calibrated(scoring: Scoring, forecasts: Iterable[Forecast]) -> Array:
    """Each row's choice among the `forecasts`.

    The statistic is convex in the histogram, so it rises when every row at once moves towards the fullest
    bins. That is repeated from a start in each bin, and in all the bins below or above each edge.
    """
    own = np.array([scored_survival(each, scoring) for each in forecasts])
    low, width = row_stretches(scoring.test, own[:, :, 0], own[:, :, 1])
    rows, edges = np.arange(len(scoring.test)), np.arange(BINS + 1) / BINS
    own_bin = np.searchsorted(edges[1:-1], low, "right")

    def reply(weights: Array) -> Array:
        area = np.append(0, weights.cumsum()) / BINS
        covered = np.interp(low + width, edges, area) - np.interp(low, edges, area)
        return np.divide(covered, width, out=weights[own_bin], where=width > 1e-9).argmax(0)

    def histogram(choice: Array) -> Array:
        return bin_shares(low[choice, rows], width[choice, rows], BINS).sum(0)

    def settled(weights: Array) -> Array:
        choice = reply(weights)
        for _ in range(_CALIBRATION_ROUNDS):
            before, choice = choice, reply(histogram(choice))
            if (choice == before).all():
                break
        return choice

    starts = np.vstack([np.eye(BINS), np.tri(BINS)[1:-1], 1 - np.tri(BINS)[:-2]])
    return max(map(settled, starts), key=lambda choice: (histogram(choice) ** 2).sum())
