"""Nested cross-validation in which one model serves two folds.

The choice for fold k is made on the other folds, each predicted by a model that saw neither it nor k. The
model without j and k serves both the choice for k and that for j. So K folds take ``K (K + 1) / 2`` fits
of each candidate, in place of ``K * K``. Only the winner is fitted on all rows.
"""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from robustsurv.data.columns import label
from robustsurv.data.derived.search import DerivedSearch
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, assign_folds
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

# The folds that a model, or a choice, does not see, in rising order.
LeftOut = tuple[int, ...]


@dataclass(frozen=True)
class Folds:
    """A cohort, and each row's `fold` from 0 to ``count - 1``. Only a choice needs them `nested`."""

    cohort: Cohort
    fold: Array
    count: int
    nested: bool = True
    _fitted: dict[tuple[LeftOut, str, str], Preprocessor] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, cohort: Cohort, count: int, formula: str | None = None) -> Self:
        """Refuses a cohort in which some model would have nothing to learn from."""
        folds = cls(cohort, assign_folds(cohort, count, stratum=_strata(cohort, formula)), count, not formula)
        cases = len(set(cohort.patient[cohort.outcomes.event]))
        if cases < 3 or folds.fold.max() + 1 < count:
            raise InputError(
                f"{len(set(cohort.patient))} patients, {cases} of them with an event, are too few to "
                f"{'score' if formula else 'choose'} a model on {count} folds. That takes {count} patients, "
                "and an event in 3."
            )
        _check_competitors(cohort)
        filled = cohort.frame.notna().groupby(folds.fold).any().sum()
        for name in filled.index[filled < 3]:
            raise InputError(f'column "{name}" has too few values to learn from. Use --drop.')
        return folds

    @property
    def choices(self) -> list[LeftOut]:
        """The choice for each fold in turn, and last the one on all rows."""
        return [*((k,) for k in range(self.count) if self.nested), ()]

    @property
    def models(self) -> list[LeftOut]:
        """Every fit that those choices need. Fits of like size follow each other."""
        sizes = (2, 1) if self.nested else (1,)
        return [left_out for size in sizes for left_out in combinations(range(self.count), size)]

    @cached_property
    def checksum(self) -> str:
        """Of all that a fit can learn from: the cells, how they were read, the outcomes and the folds."""
        cohort, frame = self.cohort, self.cohort.frame
        arrays = (cohort.outcomes.time, cohort.outcomes.codes, cohort.patient, self.fold)
        columns = [
            (name, list(getattr(kind, "categories", [kind.name]))) for name, kind in frame.dtypes.items()
        ]
        content = sha256(repr([columns, frame.attrs]).encode())
        for array in (pd.util.hash_pandas_object(frame, index=False).to_numpy(), *arrays):
            content.update(np.ascontiguousarray(array).tobytes())
        return content.hexdigest()

    def without(self, left_out: LeftOut) -> Array:
        """Whether each row lies in another fold than these."""
        return ~np.isin(self.fold, left_out)

    def preprocessor(self, left_out: LeftOut, impute: Any = "mean", scale: Any = "standard") -> Preprocessor:
        """Of the rows `without` these folds. It is fitted once, and all candidates share it."""
        if (key := (left_out, impute, scale)) not in self._fitted:
            frame = self.cohort.frame[self.without(left_out)]
            fitted = Preprocessor(impute=impute, scale=scale).fit(frame)
            # Derived columns can only rule a threat out, which the slow search on all rows decides.
            self._fitted[key] = fitted.with_schema(derived_search=DerivedSearch([])) if left_out else fitted
        return self._fitted[key]


def _strata(cohort: Cohort, formula: str | None) -> Array | None:
    """Each row's stratum under the `formula`. A held-out patient needs another one there for a baseline."""
    if formula is None:
        return None
    from robustsurv.models.formula.design import matched  # which loads formulaic

    if not (names := matched(formula, list(cohort.frame)).strata):
        return None
    levels = cohort.frame[names].fillna(cohort.frame[names].mode().iloc[0])
    stratum = levels.groupby(names, observed=True).ngroup().to_numpy()
    alone = pd.Series(cohort.patient).groupby(stratum).transform("nunique").to_numpy() == 1
    if alone.any():
        first = " and ".join(f'{name} "{label(level)}"' for name, level in levels[alone].iloc[0].items())
        raise InputError(
            f"formula: the stratum with {first} has one patient, whom no fit without them can score "
            f"(such strata: {len(set(stratum[alone]))}). Merge small strata, as with --recode."
        )
    return stratum


def _check_competitors(cohort: Cohort) -> None:
    """Some models lack two folds, and each must still see a competing event."""
    outcomes = cohort.outcomes
    count = len(set(cohort.patient[outcomes.competes]) - set(cohort.patient[outcomes.event]))
    if outcomes.competing is not None and count < 3:
        raise InputError(
            f"{count} patient{' has' if count == 1 else 's have'} a competing event, and a model of that "
            "cause takes 3. So few change the risks little. Censor them instead: give "
            "--censor-value for --competing-value, or leave out --competing-event."
        )
