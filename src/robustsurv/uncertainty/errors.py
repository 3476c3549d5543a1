"""The error of one column: of a number, or of a category."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from robustsurv.outcomes import Array

Reference = Literal["first", "second"] | None
Table = dict[str, dict[str, float]]

_MOST_GRADES, _PAIRS_FOR_EACH_GRADE = 7, 8
_SCORES = np.linspace(-8, 8, 801)


@dataclass(frozen=True)
class NormalMixture:
    """A distribution that is one of several normal ones, each with its weight. One alone is normal."""

    deviations: tuple[float, ...]
    weights: tuple[float, ...] = (1.0,)
    means: tuple[float, ...] = (0.0,)

    @cached_property
    def parts(self) -> Array:
        """The weights, means and standard deviations, shape (3, components)."""
        return np.array(np.broadcast_arrays(self.weights, self.means, self.deviations))

    @property
    def deviation(self) -> float:
        weights, means, deviations = self.parts
        return math.sqrt(weights @ (deviations**2 + (means - weights @ means) ** 2))

    @property
    def usual_size(self) -> float:
        """A quarter of the width of its middle 95%: a normal one's `deviation`, which ignores a rare slip."""
        return float(np.ptp(self.at_scores(np.array([-2.0, 2.0])))) / 4

    def scaled(self, factor: float) -> Self:
        deviations, means = (tuple(factor * each for each in own) for own in (self.deviations, self.means))
        return replace(self, deviations=deviations, means=means)

    def log_density(self, values: Array) -> Array:
        """Up to a constant."""
        terms = [math.log(weight / sd) - ((values - mean) / sd) ** 2 / 2 for weight, mean, sd in self.parts.T]
        if len(terms) == 1:
            return terms[0]
        largest = np.maximum.reduce(terms)
        return largest + np.log(sum(np.exp(term - largest) for term in terms))

    def log_tail(self, values: Array, sign: Array) -> Array:
        """Of the chance of these values or less; or, where the `sign` is -1, or more."""
        terms = [
            math.log(weight) + log_ndtr(sign * (values - mean) / sd) for weight, mean, sd in self.parts.T
        ]
        return np.logaddexp.reduce(terms)

    def at_scores(self, scores: Array) -> Array:
        """The quantiles that have these normal scores."""
        weights, means, deviations = self.parts
        if len(weights) == 1:
            return means[0] + deviations[0] * scores
        return np.interp(scores, *_quantile_table(self))


@lru_cache(maxsize=64)
def _quantile_table(mixture: NormalMixture) -> tuple[Array, Array]:
    """Normal scores, and the mixture's quantile at each."""
    weights, means, deviations = mixture.parts
    values = np.sort(means + deviations * _SCORES[:, None], axis=None)
    below = ndtr((values[:, None] - means) / deviations) @ weights
    return ndtri(below.clip(1e-15, 1 - 1e-15)), values


@dataclass(frozen=True)
class ErrorScale:
    """On which an error has the same size at every value.

    Attributes:
        knee: None for the values themselves, and 0 for their logarithm. Otherwise errors are a constant
            amount well below this value and a share well above it, and the scale is ``asinh(value / knee)``.
    """

    knee: float | None = None

    def of(self, values: Array) -> Array:
        if self.knee is None:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.arcsinh(values / self.knee) if self.knee else np.log(values)

    def back(self, values: Array) -> Array:
        if self.knee is None:
            return values
        return self.knee * np.sinh(values) if self.knee else np.exp(values)

    def added(self, values: Array, errors: Array | float) -> Array:
        """The `values` with `errors` added on this scale."""
        return values * np.exp(errors) if self.knee == 0 else self.back(self.of(values) + errors)


@dataclass(frozen=True)
class CategoryError:
    """How often a category is misread. It has `accuracy`, or `wrong`, or a `table`, or `pairs`.

    Attributes:
        accuracy: The sensitivity and the specificity, for the `positive` level of two.
        wrong: The chance of any other level than the true one. They are equally likely.
        table: For a true level, the chance of each other reading.
        prevalence: The true share of each level, where "" stands for the positive one.
        pairs: For a first reading, how often each second one was seen.
        reference: Which of those two readings is the true level, if either.
    """

    accuracy: tuple[float, float] | None = None
    positive: str | None = None
    wrong: float = 0.0
    table: Table = field(default_factory=dict)
    prevalence: dict[str, float] = field(default_factory=dict)
    pairs: Table = field(default_factory=dict)
    reference: Reference = None
    kind: Literal["category"] = "category"

    @property
    def levels(self) -> list[str]:
        """Those that it names, apart from the positive one."""
        rows = (self.pairs | self.table).items()
        return sorted({*(level for first, row in rows for level in (first, *row)), *self.prevalence} - {""})

    @property
    def rate(self) -> float:
        """The chance of a wrong reading at the level where it is highest; or that two readings differ."""
        if self.pairs:
            agreeing = sum(row.get(first, 0) for first, row in self.pairs.items())
            return 1 - agreeing / sum(sum(row.values()) for row in self.pairs.values())
        misread = [sum(row.values()) for row in self.table.values()]
        return max([self.wrong, *misread, *(1 - each for each in self.accuracy or ())])

    @property
    def highest_rate(self) -> float:
        """The `rate`; or for pairs, that after the first reading where it is highest."""
        differing = (1 - row.get(first, 0) / sum(row.values()) for first, row in self.pairs.items())
        return max([self.rate, *differing])

    @property
    def is_exact(self) -> bool:
        return self.rate == 0

    def scaled(self, factor: float) -> Self:
        """Each wrong reading is so many times as likely, as far as it stays less likely than a right one."""

        def times(chance: float) -> float:
            return min(chance * factor, max(chance, 0.5))

        def misread(row: dict[str, float]) -> dict[str, float]:
            total = sum(row.values())
            return {level: total and chance * times(total) / total for level, chance in row.items()}

        def counted(first: str, row: dict[str, float]) -> dict[str, float]:
            total = sum(row.values())
            others = misread({level: count / total for level, count in row.items() if level != first})
            shares = others | {first: 1 - sum(others.values())}
            return {level: total * share for level, share in shares.items()}

        accuracy = self.accuracy and (1 - times(1 - self.accuracy[0]), 1 - times(1 - self.accuracy[1]))
        return replace(
            self,
            accuracy=accuracy,
            wrong=times(self.wrong),
            table={level: misread(row) for level, row in self.table.items()},
            pairs={first: counted(first, row) for first, row in self.pairs.items()},
        )


@dataclass(frozen=True)
class NumberError:
    """A reading is ``(true value with noise) * (1 + relative_bias) + bias``. Noise adds on the `scale`.

    Attributes:
        noise: Of the reading at hand, or None if that is exact.
        second_noise: Of a second reading.
        population: The mean and the standard deviation of the readings among patients, if they were stated.
        pairs: From how many pairs of readings it was learnt. 0 if it was stated.
        reference: Which of those two readings is the true value, if either.
        drift: By how much, on the `scale`, the second readings were typically higher.
        step: The unit of the pairs' last digit, or 0.
        lowest_sign: That of the lowest value among the pairs.
        as_category: The same pairs counted by value, if they have few.
    """

    scale: ErrorScale = ErrorScale()
    noise: NormalMixture | None = None
    second_noise: NormalMixture | None = None
    bias: float = 0.0
    relative_bias: float = 0.0
    population: tuple[float, float] | None = None
    pairs: int = 0
    reference: Reference = None
    drift: float = 0.0
    step: float = 0.0
    lowest_sign: int = 1
    as_category: CategoryError | None = None
    kind: Literal["number"] = "number"

    @property
    def is_exact(self) -> bool:
        return not (self.noise or self.second_noise or self.bias or self.relative_bias or self.drift)

    @property
    def is_graded(self) -> bool:
        """Whether so many pairs show so few values that there are no others, as of a stage."""
        grades = len(self.as_category.levels) if self.as_category else 0
        return 0 < grades <= min(_MOST_GRADES, self.pairs / _PAIRS_FOR_EACH_GRADE)

    @property
    def shift(self) -> float:
        """The part of the `drift` that lies between the reading at hand and the true value."""
        return self.drift if self.reference == "second" else 0.0

    def unbiased(self, readings: Array) -> Array:
        """What they would be without the bias, in their own unit."""
        values = (readings - self.bias) / (1 + self.relative_bias)
        return self.scale.added(values, self.shift) if self.shift else values

    def biased(self, values: Array) -> Array:
        """What the laboratory reads for these, apart from its noise."""
        return values * (1 + self.relative_bias) + self.bias if self.bias or self.relative_bias else values

    def scaled(self, factor: float) -> Self:
        """With so many times the noise. Its bias stays."""
        first, second = (each.scaled(factor) if each and factor else None for each in self._noises)
        levels = self.as_category and self.as_category.scaled(factor)
        return replace(self, noise=first, second_noise=second, as_category=levels)

    def tolerance(self, chance: float) -> tuple[float, float]:
        """An amount plus a share of the reading, within which the true value lies with this `chance`.

        Where the reading at hand is the reference, it is the other reading that lies within them.
        """
        noise, shift = (
            (self.second_noise, self.drift) if self.reference == "first" else (self.noise, self.shift)
        )
        ends = noise.at_scores(ndtri((1 + chance * np.array([-1, 1])) / 2)) if noise else np.zeros(1)
        reach = abs(shift) + float(np.abs(ends).max())
        amount, share = reach + self.step / 2 * bool(noise), 0.0
        if (knee := self.scale.knee) is not None:
            amount, share = knee * math.sinh(reach) + self.step / 2 * bool(knee), math.expm1(reach)
        # The true value is within those of the unbiased reading, which is (reading - bias) * gain.
        gain = 1 / (1 + self.relative_bias)
        return amount + abs(self.bias) * gain * (1 + share), abs(gain - 1) + gain * share

    @property
    def _noises(self) -> tuple[NormalMixture | None, NormalMixture | None]:
        return self.noise, self.second_noise


ColumnError = NumberError | CategoryError
