"""An additive model's hazard ratios, variable by variable, in the raw columns' own units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.models.additive.curves import AdditiveCurves
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor
from robustsurv.survival.cox import hazard_ratios

# A model keeps these percentiles of each number, and the standard error of its curve there.
PERCENTILES = np.array([0, 1, *range(5, 100, 5), 99, 100])
_MEDIAN = len(PERCENTILES) // 2
_TABULATED = np.isin(PERCENTILES, (5, 25, 50, 75, 95))
_PLOTTED_POINTS = 200


class Variation(NamedTuple):
    """Values of one variable's encoded `columns`, shape (values, columns)."""

    columns: Array
    values: Array

    @classmethod
    def of_number(cls, column: int, values: Array) -> "Variation":
        return cls(np.array([column]), values[:, None])


@dataclass(frozen=True)
class Comparisons:
    """A reference patient, and patients who differ from that one in one variable.

    The reference has each number's median and each category's commonest level.

    Attributes:
        percentiles: Encoded, shape (percentiles, numbers).
    """

    preprocessor: Preprocessor
    percentiles: Array

    @cached_property
    def reference(self) -> Array:
        """The encoded row."""
        learnt = self.preprocessor
        row = np.empty(len(learnt.divisor_))
        row[: len(learnt.numeric_)] = self.percentiles[_MEDIAN]
        for name, levels in learnt.levels_.items():
            columns, values = self.variations[name]
            row[columns] = values[levels.index(learnt.commonest_[name])]
        return row

    @cached_property
    def variations(self) -> dict[str, Variation]:
        """By raw column: its percentiles, or its levels. A number's twin category stands for both."""
        learnt, twins, positions = (
            self.preprocessor,
            self.preprocessor.schema_.number_of,
            self.preprocessor.positions,
        )
        found = {
            name: Variation.of_number(j, self.percentiles[:, j])
            for j, name in enumerate(learnt.numeric_)
            if name not in twins.values()
        }
        for name, levels in learnt.levels_.items():
            columns, values = positions[name], np.eye(len(levels))
            if name in twins:
                numbers = pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(float)
                columns = np.append(columns, positions[twins[name]])
                values = np.column_stack([values, np.nan_to_num(numbers)])
            found[name] = Variation(columns, (values - learnt.offset_[columns]) / learnt.divisor_[columns])
        return {name: found[name] for name in learnt.columns_ if name in found}


@dataclass(frozen=True)
class Effects:
    """`errors` are those of the log hazard ratios of all variations in turn, or None for steps."""

    curves: AdditiveCurves
    comparisons: Comparisons
    errors: Array | None
    level: float

    def table(self) -> pd.DataFrame:
        """See `AdditiveCox.effects`."""
        parts = {
            name: self.levels(name) if self.is_category(name) else self._number(name) for name in self.names
        }
        return pd.concat(parts, names=["column"]).reset_index(0).reset_index(drop=True)

    @property
    def names(self) -> list[str]:
        return list(self.comparisons.variations)

    def is_category(self, name: str) -> bool:
        return name in self.comparisons.preprocessor.levels_

    def levels(self, name: str) -> pd.DataFrame:
        learnt = self.comparisons.preprocessor
        levels = np.array(learnt.levels_[name], dtype=object)
        ratios = self._ratios(self.comparisons.variations[name], self._errors[name])
        return pd.DataFrame({"value": levels, **ratios, "reference": levels == learnt.commonest_[name]})

    def curve(self, name: str) -> pd.DataFrame:
        """A number's hazard ratios, from its 1st to its 99th percentile, and at both sides of each step."""
        j, percentiles, knots = self._place(name)
        low, high = percentiles[[1, -2] if percentiles[1] < percentiles[-2] else [0, -1]]
        knots = knots if self.curves.are_steps else knots[(low < knots) & (knots < high)]
        x = np.concatenate([np.linspace(low, high, _PLOTTED_POINTS), knots, np.nextafter(knots, np.inf)])
        x = np.union1d(x, percentiles[_MEDIAN])
        ratios = self._ratios(Variation.of_number(j, x), np.interp(x, percentiles, self._errors[name]))
        return pd.DataFrame({"value": self._raw(j, x), **ratios})

    def deciles(self, name: str) -> Array:
        j, percentiles, _ = self._place(name)
        return self._raw(j, percentiles[np.isin(PERCENTILES, range(10, 100, 10))])

    def _number(self, name: str) -> pd.DataFrame:
        j, percentiles, knots = self._place(name)
        if self.curves.are_steps:
            ratios = self._ratios(Variation.of_number(j, np.append(knots, np.inf)), np.nan)
            reference = np.arange(len(knots) + 1) == np.searchsorted(knots, percentiles[_MEDIAN])
            return pd.DataFrame({"value": _ranges(self._raw(j, knots)), **ratios, "reference": reference})
        # A number with few values, such as a 0/1 code, shows them all.
        kept = np.flatnonzero(_TABULATED | (len(set(percentiles)) <= _TABULATED.sum()))
        kept = kept[np.unique(percentiles[kept], return_index=True)[1]]
        ratios = self._ratios(Variation.of_number(j, percentiles[kept]), self._errors[name][kept])
        labels = [_written(value) for value in self._raw(j, percentiles[kept])]
        return pd.DataFrame(
            {"value": labels, **ratios, "reference": percentiles[kept] == percentiles[_MEDIAN]}
        )

    def _place(self, name: str) -> tuple[int, Array, Array]:
        """A number's encoded column, with its percentiles and its curve's knots."""
        j = int(self.comparisons.variations[name].columns[0])
        knots = self.curves.knots[j].numpy()
        return j, self.comparisons.percentiles[:, j], knots[np.isfinite(knots)]

    def _raw(self, column: int, x: Array) -> Array:
        learnt = self.comparisons.preprocessor
        # Encoding leaves an error in the last bits, which would turn a 0 into 1e-17.
        return (
            np.round(x + learnt.offset_[column] / learnt.divisor_[column], 12) * learnt.divisor_[column] + 0.0
        )

    def _ratios(self, variation: Variation, errors: Array | float) -> dict[str, Array]:
        columns, values = variation
        terms = self.curves.terms(columns, tensor(np.vstack([values, self.comparisons.reference[columns]])))
        return hazard_ratios((terms[:-1] - terms[-1]).sum(1).numpy(), errors, self.level)

    @cached_property
    def _errors(self) -> dict[str, Array]:
        ends = np.cumsum([len(each.values) for each in self.comparisons.variations.values()])
        errors = np.full(ends[-1], np.nan) if self.errors is None else self.errors
        return dict(zip(self.names, np.split(errors, ends[:-1]), strict=True))


def _ranges(cuts: Array) -> list[str]:
    """The plateaus between `cuts`, in words."""
    starts, ends = (
        ["", *(f"above {_written(c)}" for c in cuts)],
        [*(f"up to {_written(c)}" for c in cuts), ""],
    )
    return [", ".join(filter(None, pair)) or "any" for pair in zip(starts, ends, strict=True)]


def _written(value: float) -> str:
    # Enough digits to tell on which side of a cut a recorded value lies.
    return f"{value:.7g}"
