"""An additive model's hazard ratios, variable by variable, in the raw columns' own units."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import pandas as pd

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.models.additive.curves import Curves
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor

# A model keeps these percentiles of each number, and the standard error of its curve there.
PERCENTILES = np.array([0, 1, *range(5, 100, 5), 99, 100])
_MEDIAN = len(PERCENTILES) // 2
_TABULATED = np.isin(PERCENTILES, (5, 25, 50, 75, 95))
_PLOTTED_POINTS = 200


@dataclass(frozen=True)
class Probes:
    """Encoded rows that differ from a reference patient in one variable.

    That patient has each number's median and each category's commonest level.

    Attributes:
        percentiles: Encoded, shape (percentiles, numbers).
    """

    preprocessor: Preprocessor
    percentiles: Array

    @cached_property
    def reference(self) -> Array:
        learnt = self.preprocessor
        indicators = [
            level == learnt.commonest_[name] for name, own in learnt.levels_.items() for level in own
        ]
        row = (np.append(np.zeros(len(learnt.numeric_)), indicators) - learnt.offset_) / learnt.divisor_
        row[: len(learnt.numeric_)] = self.percentiles[_MEDIAN]
        for name in learnt.schema_.twins:
            self._write_twin(row[None], name, [learnt.commonest_[name]])
        return row

    @cached_property
    def rows(self) -> dict[str, Array]:
        """By raw column: a row per percentile, or per level. A number's twin category stands for both."""
        learnt, rows = self.preprocessor, {}
        for j, name in enumerate(learnt.numeric_):
            if name not in learnt.schema_.twins.values():
                rows[name] = self.with_number(j, self.percentiles[:, j])
        positions = learnt.positions
        for name in learnt.levels_:
            own = positions[name]
            rows[name] = np.tile(self.reference, (len(own), 1))
            rows[name][:, own] = (np.eye(len(own)) - learnt.offset_[own]) / learnt.divisor_[own]
            if name in learnt.schema_.twins:
                self._write_twin(rows[name], name, learnt.levels_[name])
        return {name: rows[name] for name in learnt.columns_ if name in rows}

    def with_number(self, column: int, values: Array) -> Array:
        rows = np.tile(self.reference, (len(values), 1))
        rows[:, column] = values
        return rows

    def _write_twin(self, rows: Array, category: str, levels: list[str]) -> None:
        learnt = self.preprocessor
        j = learnt.numeric_.index(learnt.schema_.twins[category])
        values = np.nan_to_num(pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(float))
        rows[:, j] = (values - learnt.offset_[j]) / learnt.divisor_[j]


@dataclass(frozen=True)
class Effects:
    """`errors` are those of the log hazard ratios at all of the probes' rows in turn, or None for steps."""

    curves: Curves
    probes: Probes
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
        return list(self.probes.rows)

    def is_category(self, name: str) -> bool:
        return name in self.probes.preprocessor.levels_

    def levels(self, name: str) -> pd.DataFrame:
        learnt = self.probes.preprocessor
        levels = np.array(learnt.levels_[name], dtype=object)
        ratios = self._ratios(self.probes.rows[name], self._errors[name])
        return pd.DataFrame({"value": levels, **ratios, "reference": levels == learnt.commonest_[name]})

    def curve(self, name: str) -> pd.DataFrame:
        """A number's hazard ratios, from its 1st to its 99th percentile, and at both sides of each step."""
        j, percentiles, knots = self._place(name)
        low, high = percentiles[[1, -2] if percentiles[1] < percentiles[-2] else [0, -1]]
        knots = knots if self.curves.are_steps else knots[(low < knots) & (knots < high)]
        x = np.concatenate([np.linspace(low, high, _PLOTTED_POINTS), knots, np.nextafter(knots, np.inf)])
        x = np.union1d(x, percentiles[_MEDIAN])
        ratios = self._ratios(self.probes.with_number(j, x), np.interp(x, percentiles, self._errors[name]))
        return pd.DataFrame({"value": self._raw(j, x), **ratios})

    def deciles(self, name: str) -> Array:
        j, percentiles, _ = self._place(name)
        return self._raw(j, percentiles[np.isin(PERCENTILES, range(10, 100, 10))])

    def _number(self, name: str) -> pd.DataFrame:
        j, percentiles, knots = self._place(name)
        if self.curves.are_steps:
            ratios = self._ratios(self.probes.with_number(j, np.append(knots, np.inf)), np.nan)
            reference = np.arange(len(knots) + 1) == np.searchsorted(knots, percentiles[_MEDIAN])
            return pd.DataFrame({"value": _ranges(self._raw(j, knots)), **ratios, "reference": reference})
        # A number with few values, such as a 0/1 code, shows them all.
        kept = np.flatnonzero(_TABULATED | (len(set(percentiles)) <= _TABULATED.sum()))
        kept = kept[np.unique(percentiles[kept], return_index=True)[1]]
        ratios = self._ratios(self.probes.rows[name][kept], self._errors[name][kept])
        labels = [_written(value) for value in self._raw(j, percentiles[kept])]
        return pd.DataFrame(
            {"value": labels, **ratios, "reference": percentiles[kept] == percentiles[_MEDIAN]}
        )

    def _place(self, name: str) -> tuple[int, Array, Array]:
        """A number's encoded column, with its percentiles and its curve's knots."""
        j = self.probes.preprocessor.numeric_.index(name)
        knots = self.curves.knots[j].numpy()
        return j, self.probes.percentiles[:, j], knots[np.isfinite(knots)]

    def _raw(self, column: int, x: Array) -> Array:
        learnt = self.probes.preprocessor
        # Encoding leaves an error in the last bits, which would turn a 0 into 1e-17.
        return (
            np.round(x + learnt.offset_[column] / learnt.divisor_[column], 12) * learnt.divisor_[column] + 0.0
        )

    def _ratios(self, rows: Array, errors: Array | float) -> dict[str, Array]:
        log_ratio = (
            (self.curves(tensor(rows)) - self.curves(tensor(self.probes.reference[None]))).sum(1).numpy()
        )
        margin = NormalDist().inv_cdf((1 + self.level) / 2) * errors
        return {
            "hazard_ratio": np.exp(log_ratio),
            "low": np.exp(log_ratio - margin),
            "high": np.exp(log_ratio + margin),
        }

    @cached_property
    def _errors(self) -> dict[str, Array]:
        ends = np.cumsum([len(rows) for rows in self.probes.rows.values()])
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
