"""What an attack is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from robustsurv.bounds.output import Bounder, tightest
from robustsurv.entries import Ability, MetricEntry
from robustsurv.forecast import Forecast
from robustsurv.metrics.scoring import Scoring
from robustsurv.predictors.base import Predictor

Scores = Callable[[MetricEntry], float]


@dataclass(frozen=True)
class Trial:
    """One fitted model and the outcomes of its test rows.

    An attack is a function ``(trial, regions) -> Iterator[Scores]``. The regions grow, and each holds
    the one before it, so work can carry over from one to the next.
    """

    predictor: Predictor
    scoring: Scoring
    abilities: tuple[Ability, ...] = ("gradients", "bounds")
    bounder: Bounder = tightest
    seed: int = 0

    def scores(self, forecast: Forecast) -> Scores:
        """Every metric reads the same forecast."""
        return lambda metric: metric.load()(forecast, self.scoring)
