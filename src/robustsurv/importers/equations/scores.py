"""A fitted model's inputs in their own units, and an additive score as a term for each of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import numpy as np

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.importers.equations.terms import Entries, ScoreTerm, Spline, column_text, roundest
from robustsurv.models.additive.curves import CurveScore
from robustsurv.outcomes import Array
from robustsurv.predictors.base import RiskScore, tensor

# In standard deviations: how far a centre may lie from the mean, and a cut from a shorter number.
_CENTRE, _ON_CUT = 0.25, 1e-11
# A range ends on multiples of a round step, which is at most this share of the training values' range.
_STEP = 0.25
# The cubic terms of two pieces that differ by less than this share are one, split at a turning point.
_SAME_CUBIC = 1e-9
# In standard deviations, how far a mean or a median may be rounded, if the score allows it.
_FILL_ROUNDINGS = np.array([1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-9, 0])
_VALUES, _CORNERS = 48, 64


@dataclass(frozen=True)
class EquationInputs:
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
        fitted, centres = self.fitted, self.fitted.fill_.copy()
        for name, (low, high) in self.ranges.items():
            (j,), is_flag = fitted.positions[name], name in fitted.schema_.two_valued
            room = np.minimum(_CENTRE * fitted.deviation_[j], [centres[j] - low, high - centres[j]])
            centres[j] = low if is_flag else roundest(centres[j], *room)
        return centres

    @cached_property
    def reference(self) -> Array:
        """The encoded row of the patient whose score is 0, who has the `centres` and the commonest levels."""
        fitted = self.fitted
        usual = [level == fitted.commonest_[name] for name, own in fitted.levels_.items() for level in own]
        return (np.append(self.centres, usual) - fitted.offset_) / fitted.divisor_

    def commonest(self, name: str) -> str:
        return self.levels[name][self.fitted.levels_[name].index(self.fitted.commonest_[name])]

    def varied(self, name: str, rows: Array, values: Array | None = None) -> Array:
        """Encoded `rows` with each level of a column, or each of a number's `values`, along a first axis.

        By default those run over its range.
        """
        fitted, own = self.fitted, self.fitted.positions[name]
        if name in self.ranges:
            raw = (np.linspace(*self.ranges[name], _VALUES) if values is None else values)[:, None]
        else:
            raw = np.eye(len(own))
        found = np.tile(rows, (len(raw), 1, 1))
        found[..., own] = ((raw - fitted.offset_[own]) / fitted.divisor_[own])[:, None]
        return found

    def fills(self, scores: Sequence[RiskScore], allowed: float) -> dict[str, float]:
        """Each number's mean or median, as round as can be if together they move the scores by `allowed`."""
        fitted, rows, found = self.fitted, self.reference[None], {}
        if scores[0].terms is None:  # inputs may interact
            rows, rng = rows.repeat(_CORNERS, axis=0), np.random.default_rng(0)
            for name in (*self.ranges, *self.levels):
                each = self.varied(name, rows, np.array(self.ranges.get(name)))
                rows = each[rng.integers(len(each), size=_CORNERS), range(_CORNERS)]
        for name in self.ranges:
            (j,) = fitted.positions[name]
            values = np.array(
                [roundest(fitted.fill_[j], own) for own in _FILL_ROUNDINGS * fitted.deviation_[j]]
            )
            moved = np.array([scored(score, self.varied(name, rows, values)) for score in scores])
            errors = np.nan_to_num(np.abs(moved - moved[:, -1:])).max(axis=2).sum(axis=0)
            found[name] = float(values[(errors <= allowed / len(self.ranges)).argmax()])
        return found

    def terms(self, score: RiskScore) -> Iterator[ScoreTerm]:
        """Of an additive score, in the order of the columns. Those that have no effect are left out."""
        for name in (name for name in self.fitted.columns_ if name in self.levels or name in self.ranges):
            own = self.fitted.positions[name]
            if name in self.ranges:
                yield from self._number(score, name)
            elif (values := self._added(score, own, np.eye(len(own)))).any():
                yield Entries(name, dict(zip(self.levels[name], values, strict=True)))

    def _added(self, score: RiskScore, columns: Array, raw: Array) -> Array:
        """To the reference's score, by rows of values of some encoded `columns`."""
        assert score.terms is not None
        x = (raw - self.fitted.offset_[columns]) / self.fitted.divisor_[columns]
        found = score.terms(columns, tensor(np.vstack([x, self.reference[columns]]))).numpy()
        return (found[:-1] - found[-1]).sum(axis=1)

    def _number(self, score: RiskScore, name: str) -> Iterator[ScoreTerm]:
        fitted, own = self.fitted, self.fitted.positions[name]
        (j,), deviation = own, fitted.deviation_[own[0]]

        def curve(values: Array) -> Array:
            return self._added(score, own, values[:, None])

        span = self.ranges[name]
        line = Spline(
            columns=(name,), argument=column_text(name), curve=curve, centre=self.centres[j], span=span
        )
        knots = score.curves.knots[j].numpy() if isinstance(score, CurveScore) else np.zeros(0)
        if not len(knots := knots[np.isfinite(knots)] * fitted.divisor_[j] + fitted.offset_[j]):
            yield from [line] * bool(curve(np.array(span)).any())
            return
        assert isinstance(score, CurveScore)
        powers = score.curves.powers[j, : len(knots) + 1].numpy()
        if powers[:, 1:].any():
            is_knot = ~np.isclose(powers[:-1, 3], powers[1:, 3], rtol=_SAME_CUBIC, atol=0)
            is_knot[[0, -1]] = True
            degree, first = 3 if powers[:, 2:].any() else 1, int(powers[0, 1] != 0)
            kept = knots[is_knot].tolist()
            yield replace(line, knots=kept, degree=degree, first_degree=first, is_clipped=True)
        elif np.ptp(powers[:, 0]):
            yield Entries.of_steps(
                name, curve, [roundest(cut, _ON_CUT * deviation) for cut in knots], deviation
            )


def scored(score: RiskScore, x: Array) -> Array:
    """Of encoded rows along any leading axes."""
    return score(tensor(x.reshape(-1, x.shape[-1]))).numpy().reshape(x.shape[:-1])


def _widened(low: float, high: float) -> tuple[float, float]:
    """An end above 0 stays so, since a formula may take its log."""
    first, last, most = (Decimal(f"{each:.15g}") for each in (low, high, _STEP * (high - low)))
    step = max(each for digit in (1, 2, 5) if (each := Decimal(digit).scaleb(most.adjusted())) <= most)
    lower = Decimal(1).scaleb(first.adjusted()) if 0 < first < step else step
    return float(math.floor(first / lower) * lower), float(math.ceil(last / step) * step)
