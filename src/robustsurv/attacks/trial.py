"""What an attack is given, and what it gives back."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from robustsurv.attacks.ascent import RowValue, input_gradient
from robustsurv.bounds.output import Bounder, tightest
from robustsurv.errors import UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.likelihood import SMALLEST_RISE, scoring_intervals
from robustsurv.metrics.metric import Metric
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor, tensor

Scores = Callable[[Metric], float]

NO_GRADIENTS = "This attack needs gradients, which this model does not have."
# The bare seed also draws splits and simulated cohorts. An attack's noise must not repeat their numbers.
_ATTACK_STREAM = 0xA77AC


@dataclass(frozen=True)
class Trial:
    """One fitted model and the outcomes of its test rows.

    Where a model imputes a gap from the row's other columns, ``predictor.forecast`` takes all rows in their
    order. To steer a search on some rows, use ``risk`` or ``cumulative_hazard``.

    Attributes:
        predictor: The model on encoded rows, with ``risk(x)`` and ``cumulative_hazard(x, times)``.
        scoring: Its `test` holds the attacked rows' outcomes.
        bounder: Bounds a network's outputs for a certificate.
        seed: Seeds the attacks.
        quick_regions: The positions of the regions whose certificates get only the quick budget.
    """

    predictor: Predictor
    scoring: Scoring
    _: KW_ONLY
    bounder: Bounder = tightest
    seed: int = 0
    quick_regions: Collection[int] = ()

    @cached_property
    def generator(self) -> torch.Generator:
        """For torch. Every call of an attack gets a new trial, so its draws depend on `seed` alone."""
        return torch.Generator().manual_seed(int(self._stream(0).generate_state(1)[0]))

    @cached_property
    def rng(self) -> np.random.Generator:
        """The same as `generator`, for NumPy."""
        return np.random.default_rng(self._stream(1))

    def loss(self, x: Tensor | ArrayLike) -> Tensor:
        """Each test row's negative log-likelihood at the inputs `x`, shape (rows,)."""
        return self.likelihood_loss(slice(None))(torch.as_tensor(x, dtype=torch.float64))

    def gradient(self, x: Tensor | ArrayLike, loss: RowValue | None = None) -> Tensor:
        """The gradient of ``loss(x).sum()`` at the rows `x`, in their shape. By default that of `loss`.

        Raises:
            UnsupportedError: The model has no gradients. In a sweep, that becomes the result rows' note.
        """
        if "gradients" not in self.predictor.abilities:
            raise UnsupportedError(NO_GRADIENTS)
        gradient = input_gradient(loss or self.loss, torch.as_tensor(x, dtype=torch.float64))
        # A row whose hazard overflows is as wrong as it can be already.
        return gradient if loss else gradient.nan_to_num(nan=0)

    def likelihood_loss(self, rows: slice | Array) -> RowValue:
        """The negative log-likelihood of these test rows under the protocol, as a function of the inputs."""
        scoring, predictor = self.scoring, self.predictor
        if scoring.protocol == "published" and "density" in predictor.abilities:
            outcomes = tensor(scoring.test.time[rows]), tensor(scoring.test.event[rows])
            return lambda x: predictor.density_nll(x, *(each.to(x.device) for each in outcomes))
        intervals = scoring_intervals(scoring)[rows]
        tables = [tensor(each) for each in (intervals.edges, intervals.exposure, intervals.event)]

        def loss(x: Tensor) -> Tensor:
            edges, exposure, event = (each.to(x.device) for each in tables)
            rise = predictor.rough_hazard(x, edges).diff(dim=1)
            return (exposure * rise - event * rise.clamp(min=SMALLEST_RISE).log()).sum(1)

        return loss

    def scores(self, forecast: Forecast) -> Scores:
        """Every metric reads the same forecast."""
        return lambda metric: metric(forecast, self.scoring)

    def _stream(self, index: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(_ATTACK_STREAM, index))
