"""Scoring steps by clean and certified concordance, on the rows that chose them or on others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np

from robustsurv.bounds.region import Region
from robustsurv.data.moves import Moves, encode_threat
from robustsurv.data.splits import Cohort, Split, assign_folds
from robustsurv.errors import UndefinedError
from robustsurv.models.additive.curves import AdditiveCurves
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.pairs import Pairs
from robustsurv.threat import Threat

# Of the clean and of the certified concordance.
Weights = tuple[float, float]

_FOLDS = 5


@dataclass(frozen=True)
class EncodedRows:
    """Training rows as the model sees them, with the moves that a threat allows them."""

    x: Array
    outcomes: Outcomes
    weight: Array
    moves: Moves

    @classmethod
    def of(cls, split: Split, threat: Threat) -> Self:
        train = split.train
        return cls(
            split.x, train.outcomes, train.weight, encode_threat(threat, split.preprocessor, train.frame)
        )

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Array) -> "EncodedRows":
        levels = self.moves.levels
        if levels is not None:
            levels = replace(levels, uncounted=levels.uncounted[rows], counted=levels.counted[rows])
        moves = Moves(self.moves.below[rows], self.moves.above[rows], levels)
        return EncodedRows(self.x[rows], self.outcomes[rows], self.weight[rows], moves)

    def gain(self, curves: AdditiveCurves, weights: Weights) -> float:
        """The weighted clean and certified concordance, less that of a constant. 0 without any pair."""
        if self._pairs is None:
            return 0.0
        lower, upper = (end.numpy() for end in curves.bounds(self._region))
        counts = self._pairs.count(curves(tensor(self.x)).sum(1).numpy()), self._pairs.count(lower, upper)
        return float(np.dot(weights, [each.concordance(self.weight) - 0.5 for each in counts]))

    @cached_property
    def loss(self) -> CoxLoss:
        return CoxLoss(self.outcomes, self.weight)

    @cached_property
    def _region(self) -> Region:
        return Region.of(self.x, self.moves)

    @cached_property
    def _pairs(self) -> Pairs | None:
        try:
            return Pairs(self.outcomes)
        except UndefinedError:
            return None


class Fold(NamedTuple):
    train: EncodedRows
    held_out: EncodedRows


def folds_of(rows: EncodedRows, cohort: Cohort, seed: int) -> list[Fold]:
    """By the patients of the `cohort`, which holds the same rows. Each leaves an event to learn from."""
    fold = assign_folds(cohort, _FOLDS, seed)
    return [
        Fold(rows[~held], rows[held])
        for held in (fold == k for k in np.unique(fold))
        if rows.outcomes.event[~held].any() and (~held).sum() > 1
    ]


def held_out_gains(
    folds: list[Fold], candidates: Callable[[EncodedRows], Iterator[AdditiveCurves]], weights: Weights
) -> Iterator[float]:
    """For each candidate in turn, its mean `gain` on the rows that it was not made from. None without folds.

    `candidates` makes equally many from any rows, each only when its gain is asked for.
    """
    for made in zip(*(candidates(fold.train) for fold in folds), strict=True):
        yield fmean(fold.held_out.gain(curves, weights) for fold, curves in zip(folds, made, strict=True))
