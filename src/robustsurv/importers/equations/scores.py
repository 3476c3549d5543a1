"""A fitted Cox or additive model's score, taken apart into a term for each input in its own units."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.importers.equations.terms import Levels, Spline, Steps, roundest
from robustsurv.models.additive.curves import CurveScore
from robustsurv.outcomes import Array
from robustsurv.predictors.base import RiskScore, tensor

# In standard deviations: how far a centre may lie from the mean, and a cut from a shorter number.
_CENTRE, _ON_CUT = 0.25, 1e-11
# A range ends on multiples of a round step, which is at most this share of the training values' range.
_STEP = 0.25
# The cubic terms of two pieces that differ by less than this share are one, split at a turning point.
_SAME_CUBIC = 1e-9


@dataclass(frozen=True)
class Inputs:
    """What an equation says of a model's columns.

    Attributes:
        spellings: By column, the word that is written for a level.
    """

    fitted: Preprocessor
    spellings: Mapping[str, Mapping[str, str]]

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Of the numbers that vary. Those of a short scale are exact, and others show no patient's value."""
        schema = self.fitted.schema_
        return {
            name: (low, high) if name in schema.two_valued or schema.is_scale(name) else _widened(low, high)
            for name, (low, high) in zip(schema.numbers, schema.extremes.T.tolist(), strict=True)
            if low < high
        }

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """Of the categories that vary. They stay sorted, since a tie in imputing goes to the first."""
        found = {}
        for name, own in self.fitted.levels_.items():
            spelt = [self.spellings.get(name, {}).get(level, level) for level in own]
            if len(own) > 1:
                found[name] = spelt if spelt == sorted(set(spelt)) else own
        return found

    @cached_property
    def centres(self) -> Array:
        """A round number near each mean, or the lower of two values."""
        fitted, flags = self.fitted, self.fitted.schema_.two_valued
        return np.array(
            [
                flags[name][0] if name in flags else roundest(fill, _CENTRE * deviation)
                for name, fill, deviation in zip(
                    fitted.numeric_, fitted.fill_, fitted.deviation_, strict=False
                )
            ]
        )

    @cached_property
    def reference(self) -> Array:
        """The encoded row of the patient whose score is 0, who has the `centres` and the commonest levels."""
        fitted = self.fitted
        usual = [level == fitted.commonest_[name] for name, own in fitted.levels_.items() for level in own]
        return (np.append(self.centres, usual) - fitted.offset_) / fitted.divisor_

    def commonest(self, name: str) -> str:
        return self.levels[name][self.fitted.levels_[name].index(self.fitted.commonest_[name])]

    def fill(self, name: str, allowed: float) -> float:
        """A number's mean or median, to within so many standard deviations."""
        (j,) = self.fitted.positions[name]
        return roundest(self.fitted.fill_[j], allowed * self.fitted.deviation_[j])

    def terms(self, score: RiskScore, allowed: float) -> Iterator[Levels | Spline | Steps]:
        """In the order of the columns, without those that have no effect."""
        for name in self.fitted.columns_:
            if name in self.levels or name in self.ranges:
                term = (
                    self._levels(score, name) if name in self.levels else self._number(score, name, allowed)
                )
                if np.ptp(term.reached()) > 0:
                    yield term

    def _added(self, score: RiskScore, columns: Array, raw: Array) -> Array:
        """To the reference's score, by rows of values of some encoded `columns`."""
        assert score.terms is not None
        x = (raw - self.fitted.offset_[columns]) / self.fitted.divisor_[columns]
        found = score.terms(columns, tensor(np.vstack([x, self.reference[columns]]))).numpy()
        return (found[:-1] - found[-1]).sum(axis=1)

    def _levels(self, score: RiskScore, name: str) -> Levels:
        own = self.fitted.positions[name]
        return Levels(
            name, dict(zip(self.levels[name], self._added(score, own, np.eye(len(own))), strict=True))
        )

    def _number(self, score: RiskScore, name: str, allowed: float) -> Spline | Steps:
        fitted, own = self.fitted, self.fitted.positions[name]
        (j,), centre = own, self.centres[own[0]]
        fill = (centre, centre) if fitted.regression_ else (fitted.fill_[j], self.fill(name, allowed))
        number = name, lambda x: self._added(score, own, x[:, None]), centre, self.ranges[name], fill
        if not isinstance(score, CurveScore):
            return Spline(*number, np.zeros(0), 1, False)
        knots = score.curves.knots[j].numpy()
        knots = knots[np.isfinite(knots)] * fitted.divisor_[j] + fitted.offset_[j]
        powers = score.curves.powers[j, : len(knots) + 1].numpy()
        if not powers[:, 1:].any():
            return Steps(*number, np.array([roundest(cut, _ON_CUT * fitted.deviation_[j]) for cut in knots]))
        is_knot = ~np.isclose(powers[:-1, 3], powers[1:, 3], rtol=_SAME_CUBIC, atol=0)
        is_knot[:1] = is_knot[-1:] = True
        return Spline(*number, knots[is_knot], 3 if powers[:, 2:].any() else 1, not powers[0, 1])


def _widened(low: float, high: float) -> tuple[float, float]:
    """An end above 0 stays so, since a formula may take its log."""
    first, last, most = (Decimal(f"{each:.15g}") for each in (low, high, _STEP * (high - low)))
    step = max(each for digit in (1, 2, 5) if (each := Decimal(digit).scaleb(most.adjusted())) <= most)
    lower = Decimal(1).scaleb(first.adjusted()) if 0 < first < step else step
    return float(math.floor(first / lower) * lower), float(math.ceil(last / step) * step)
