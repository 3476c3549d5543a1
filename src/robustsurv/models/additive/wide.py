"""Steps for a table with many numbers to an event, of which cross-validation keeps a few or none.

Among many numbers, some separate the training rows by chance, and leave a gap there that new rows fall into.
So the certificate of the rows that chose the steps says little.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from robustsurv.data.splits import Split
from robustsurv.models.additive.curves import AdditiveCurves
from robustsurv.models.additive.judging import EncodedRows, folds_of, held_out_gains
from robustsurv.models.additive.steps import ExpectedConcordance, StepSearch
from robustsurv.models.additive.stumps import stumps
from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.solver import RidgeCox

# All chosen on validation rows of the ten default datasets and of SurvSet's wide tables.
# A table is wide with more numbers that can move than this, and with fewer events to each than this.
_MOST_NUMBERS, _FEWEST_EVENTS = 10, 5
# Clean concordance counts by this share of its weight, so that by default both count about alike.
_CLEAN_SHARE = 0.25
# More numbers are tried until so many counts in a row were no better.
_PATIENCE = 2
# A priori, the numbers together give the log-hazard a variance of 1, and so do the other columns. But none
# has a larger log hazard ratio per standard deviation than about this.
_LARGEST_EFFECT = 0.2
_GRADIENT = 1e-5


def is_wide(split: Split, rows: EncodedRows) -> bool:
    """Whether more numbers move in the `split`'s training `rows` than their events can choose steps for."""
    most = max(_MOST_NUMBERS, rows.outcomes.event.sum() / _FEWEST_EVENTS)
    return len(_moving_numbers(split, rows)) > most


def fit_few_steps(
    split: Split, rows: EncodedRows, changes: int, robust_weight: float, shrinkage: float, seed: int
) -> AdditiveCurves:
    """Steps for as many numbers as do best on held-out folds of the training `rows`."""
    weights = (1 - robust_weight) * _CLEAN_SHARE, robust_weight
    search = StepSearch(split.preprocessor, changes, weights, seed, quick=True)
    screen, gains, best = _Screen(search, _moving_numbers(split, rows), shrinkage), [], 0
    for gain in held_out_gains(folds_of(rows, split.train, seed), screen, weights):
        gains.append(gain)
        best = int(np.argmax(gains))
        if len(gains) > best + _PATIENCE:
            break
    return next(islice(screen(rows), best, None))


def _moving_numbers(split: Split, rows: EncodedRows) -> Array:
    """The encoded columns of those that move in most rows. A few imputed values can move in any column."""
    moves = np.maximum(rows.moves.below, rows.moves.above) > 0
    if rows.moves.levels is not None:
        moves |= rows.moves.levels.counted
    return np.flatnonzero(moves[:, : len(split.preprocessor.numeric_)].mean(0) > 0.5)


@dataclass(frozen=True)
class _Screen:
    search: StepSearch
    moving: Array
    shrinkage: float

    def __call__(self, rows: EncodedRows) -> Iterator[AdditiveCurves]:
        """Steps for none of the `moving` numbers, for the best one, the best two, four and so on."""
        learnt, centred = self.search.preprocessor, rows.x - rows.x.mean(0)
        centred /= learnt.deviation_ / learnt.divisor_
        others = np.setdiff1d(np.arange(centred.shape[1]), self.moving)
        prior = np.full(centred.shape[1], min(len(self.moving) ** -0.5, _LARGEST_EFFECT))
        prior[others] = min(max(len(others), 1) ** -0.5, _LARGEST_EFFECT)
        design = centred * prior
        log_hazard = design @ RidgeCox(CoxLoss(rows.outcomes, rows.weight), design).fit(
            self.shrinkage, _GRADIENT
        )
        expected = ExpectedConcordance.of(log_hazard, rows.outcomes, rows.weight, np.arange(len(rows)))
        earlier, later = (each / each.sum() for each in expected.members)
        found = stumps(rows, self.moving, earlier, later, self.search.weights)
        ranked = found.best_first
        for count in (0, *2 ** np.arange((len(ranked) - 1).bit_length() + 1)):
            kept, parts = np.union1d(others, self.moving[ranked[:count]]), np.zeros_like(centred)
            own = centred[:, kept]
            parts[:, kept] = own * np.linalg.solve(own.T @ own + np.eye(len(kept)), own.T @ log_hazard)
            cuts = {self.moving[place]: found.best_cuts(place)[:1] for place in ranked[:count]}
            yield self.search(
                rows, log_hazard, parts, {j: cuts.get(j, []) for j in kept[kept < len(learnt.numeric_)]}
            )
