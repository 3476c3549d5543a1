"""One category's true level given its reading, and a second reading of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from robustsurv.data.columns import label, numbers
from robustsurv.data.population import Marginal
from robustsurv.data.schema import OTHER_LEVEL, Schema, level_codes, level_numbers
from robustsurv.data.text import TRUTH, canonical_level, quoted
from robustsurv.data.values import PLAIN, Values
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.uncertainty.errors import CategoryError, ColumnError
from robustsurv.uncertainty.variable import Evidence, Variable

_POSITIVE_WORDS = ("positive", "pos", "present", "+")
# An error that explains more than this share of a level's training rows is too large for those to have had.
_MOST_FALSE = 0.95
# Other categories leave a level at least this share of its chance.
_LEAST_FACTOR = 0.1


@dataclass(frozen=True, eq=False)
class CategoryVariable(Variable):
    """Bayes' rule over its levels; or, for an error that was learnt, the table of the pairs as it is.

    Attributes:
        name: The column that holds it. That may be a number, whose `levels` are then its few values.
        error: Of the readings at hand.
        source: Of the training rows' readings.
    """

    name: str
    schema: Schema
    error: CategoryError
    source: CategoryError
    levels: list[str]

    @classmethod
    def of(cls, name: str, schema: Schema, error: CategoryError, source: ColumnError | None) -> Self:
        source = source if isinstance(source, CategoryError) and not source.pairs else error
        variable = cls(name, schema, error, source, _levels(name, schema, error))
        if not error.is_exact:  # now, so that a faulty statement is refused at once
            _ = variable._given_reading, variable._second
        if error.positive is not None:
            variable._known_place(error.positive)
        return variable

    @property
    def is_exact(self) -> bool:
        return self.error.is_exact

    def readings(self, frame: pd.DataFrame) -> Array:
        column = frame[self.name]
        if self.name in self.schema.levels:
            codes = level_codes(column, self.levels)
        else:
            codes = pd.Index(level_numbers(self.levels)).get_indexer(numbers(column))
        if (unknown := (codes < 0) & column.notna().to_numpy()).any() and OTHER_LEVEL in self.levels:
            codes[unknown] = self.levels.index(OTHER_LEVEL)
        elif unknown.any() and self.name not in self.schema.levels and not self.is_exact:
            self._refuse(
                f"is that of a category with the levels {quoted(self.levels)}, but {unknown.sum()} rows have "
                f"other values, such as {label(column[unknown].iloc[0])}. For a measurement, write it as "
                '"sd:1"'
            )
        return np.where(column.isna(), np.nan, codes)

    def scores(self, readings: Array) -> Array:
        return np.append(self._scores, 0)[np.nan_to_num(readings, nan=-1).astype(int)]

    @cached_property
    def noise_shares(self) -> tuple[float, float]:
        if self.error.pairs or self._recorded is None:
            return 0.0, 0.0

        def share(misreading: Array) -> float:
            return float(self._prevalence @ (misreading @ self._scores**2 - (misreading @ self._scores) ** 2))

        return share(self._table), share(self._source_misreading)

    @property
    def when_blank(self) -> Self:
        return self

    @property
    def notes(self) -> list[str]:
        found = []
        if self._outnumbers_population:
            found.append(
                f'With its errors, "{self.name}" would show a level more often than the training rows did, '
                "so those are taken as free of error. State the true shares, as in prevalence:0.2."
            )
        if unknown := [a for a in self.error.levels if self.error.pairs and self._place(a) is None]:
            found.append(
                f'The model lacks the level {quoted(unknown)} of "{self.name}", so its pairs are not used.'
            )
        return found

    def true(self, readings: Array, evidence: Evidence | None, scores: Array) -> Array:
        blank = bool(np.isnan(readings[0]))
        chances = self._prevalence[None] if blank else self._given_reading[readings.astype(int)]
        if evidence and (blank or not self.error.pairs):
            true_scores = self._scores if self.error.pairs else self._table @ self._scores
            likelihood = evidence.at(true_scores[None])
            # Where the others are categories too, that is far too sure. Then the shares are those that have
            # the mean score which the others predict.
            mean = evidence.slope / (1 + evidence.curvature * (self._prevalence @ true_scores**2))
            linear = np.log((1 + mean[:, None] * true_scores).clip(min=_LEAST_FACTOR))
            likelihood = likelihood + evidence.from_levels * (linear - likelihood)
            chances = chances * np.exp((likelihood - likelihood.max(axis=1, keepdims=True)).clip(min=-200))
        return _drawn(np.broadcast_to(chances, (len(readings), len(self.levels)))[:, None], scores)

    def second(self, readings: Array, true: Array, scores: Array) -> Array:
        # For each true level, what each draw's score makes of it.
        return _drawn(self._second[:, None], scores)[true, np.arange(len(scores))]

    def disturbed(self, readings: Array, scores: Array) -> Array:
        return _drawn(self._table[readings.astype(int), None], scores)

    def bins(self, values: Array) -> Array:
        return values

    def encoded(self, readings: Array, values: Array) -> list[tuple[int, Array]]:
        schema, found = self.schema, []
        if (category := schema.category_of.get(self.name, self.name)) in schema.levels:
            found += [(j, values == at) for at, j in enumerate(schema.positions[category])]
        if (number := schema.number_of.get(self.name, self.name)) not in schema.levels:
            found.append((schema.positions[number][0], level_numbers(self.levels)[values]))
        return found

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f'Uncertainty: the error of "{self.name}" {cause}.')

    def _place(self, level: str) -> int | None:
        """Among the model's levels, however it is spelt."""
        if level in self.levels:
            return self.levels.index(level)
        for reading in (PLAIN, self.schema.readings.get(self.name, PLAIN)):
            if (known := Values(pd.Series([level]), reading).known_levels(self.levels)[0]) in self.levels:
                return self.levels.index(known)
        return self.levels.index(OTHER_LEVEL) if OTHER_LEVEL in self.levels else None

    def _known_place(self, level: str) -> int:
        if (place := self._place(level)) is None:
            self._refuse(f'names the level "{level}", but its levels are {quoted(self.levels, 12)}')
        return place

    def _positive(self, error: CategoryError) -> int:
        if len(self.levels) != 2:
            self._refuse(
                f"is stated for two levels, but it has {len(self.levels)}: {quoted(self.levels)}. Write it "
                f'as "wrong:5%", or as "{self.levels[0]} as {self.levels[-1]}:10%" for each wrong reading'
            )
        if error.positive is not None:
            return self._known_place(error.positive)
        words = list(map(canonical_level, self.levels))
        meanings = [TRUTH.get(word) for word in words]
        found = [
            at
            for at in (0, 1)
            if words[at] in _POSITIVE_WORDS or meanings[at :: -1 if at else 1] == ["yes", "no"]
        ]
        if len(found) != 1:
            self._refuse(
                f"does not say which of {quoted(self.levels)} is the positive level. Add that, as in "
                f'"sens:0.9,spec:0.98,positive:{min(self.levels, key=lambda level: level == OTHER_LEVEL)}"'
            )
        return found[0]

    def _misreading(self, error: CategoryError) -> Array:
        """For each true level, the chance of each reading, by a stated error."""
        count = len(self.levels)
        table = np.full((count, count), error.wrong / max(count - 1, 1))
        if error.accuracy:
            positive = self._positive(error)
            table[positive, 1 - positive], table[1 - positive, positive] = 1 - np.array(error.accuracy)
        for true, row in error.table.items():
            for read, chance in row.items():
                table[self._known_place(true), self._known_place(read)] += chance
        np.fill_diagonal(table, 0)
        return table + np.diag((1 - table.sum(axis=1)).clip(min=0))

    @cached_property
    def _table(self) -> Array:
        """The `_misreading` of its own error, or the `_paired` readings."""
        return self._paired(self.error) if self.error.pairs else self._misreading(self.error)

    def _paired(self, error: CategoryError) -> Array:
        """For each first reading, the chance of each second one. One average pair joins each."""
        counts, places = np.zeros((len(self.levels),) * 2), {a: self._place(a) for a in error.levels}
        for first, row in error.pairs.items():
            for second, count in row.items():
                if places[first] is not None and places[second] is not None:
                    counts[places[first], places[second]] += count
        if not counts.any():
            self._refuse(
                f"was learnt on the levels {quoted(places)}, but the model's are {quoted(self.levels)}"
            )
        others = counts.sum(axis=0) * (1 - np.eye(len(counts)))
        others *= (1 - counts.trace() / counts.sum()) / others.sum(axis=1, keepdims=True).clip(min=1e-300)
        counts += others + np.diag(1 - others.sum(axis=1))
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def _recorded(self) -> Array | None:
        """The share of the training rows at each level."""
        population, name = self.schema.population, self.schema.category_of.get(self.name, self.name)
        if not (population and (marginal := population.marginal(name))):
            return None
        return (
            marginal.shares if name in self.schema.levels else marginal.shares_of(level_numbers(self.levels))
        )

    @cached_property
    def _scores(self) -> Array:
        count = len(self.levels)
        return (
            np.zeros(count) if self._recorded is None else Marginal(np.arange(count), self._recorded).scores
        )

    @cached_property
    def _outnumbers_population(self) -> bool:
        if self._recorded is None or self.source.pairs or self.source.is_exact or self.error.prevalence:
            return False
        return bool((self._unmixed(self._misreading(self.source)) < (1 - _MOST_FALSE) * self._recorded).any())

    @property
    def _source_misreading(self) -> Array:
        exact = self.source.pairs or self._outnumbers_population
        return np.eye(len(self.levels)) if exact else self._misreading(self.source)

    def _unmixed(self, misreading: Array) -> Array:
        """The true shares that give the recorded ones, as in Rogan and Gladen's estimate."""
        return np.linalg.lstsq(misreading.T, np.asarray(self._recorded))[0]

    @cached_property
    def _prevalence(self) -> Array:
        """The true shares. Levels without a stated one divide the rest as in training, or else equally."""
        shares = (
            np.ones(len(self.levels)) if self._recorded is None else self._unmixed(self._source_misreading)
        )
        shares, free = shares.clip(min=1e-9), np.ones(len(self.levels), dtype=bool)
        for level, share in self.error.prevalence.items():
            place = self._known_place(level) if level else self._positive(self.error)
            shares[place], free[place] = share, False
        if not free.any() and abs(shares.sum() - 1) > 0.01:
            self._refuse(
                f"gives its levels prevalences that add up to {shares.sum():g}, not 1. Leave one out"
            )
        shares[free] *= max(1 - shares[~free].sum(), 0) / max(shares[free].sum(), 1e-300)
        return (shares + 1e-12) / (shares + 1e-12).sum()

    @cached_property
    def _given_reading(self) -> Array:
        """For each reading, the chance of each true level."""
        error = self.error
        if error.pairs:
            return self._table if error.reference == "second" else np.eye(len(self.levels))
        misreading = self._table
        if self._recorded is None and len(error.prevalence) < len(self.levels) - 1:
            shares = ",".join(f"prevalence.{level}:{1 / len(self.levels):.2g}" for level in self.levels[1:])
            example = "sens:0.9,spec:0.98,prevalence:0.2" if error.accuracy else f"wrong:5%,{shares}"
            self._refuse(
                "tells of the true level only with the share of patients who have each, and the model keeps "
                f'no training rows\' shares. State them, as in "{example}"'
            )
        joint = misreading.T * self._prevalence + 1e-300 * np.eye(len(self.levels))
        return joint / joint.sum(axis=1, keepdims=True)

    @cached_property
    def _second(self) -> Array:
        """For each level that `true` gives, the chance of each second reading."""
        is_true = self.error.pairs and self.error.reference == "second"
        return np.eye(len(self.levels)) if is_true else self._table


def _levels(name: str, schema: Schema, error: CategoryError) -> list[str]:
    """The model's own. A number has its two values, its short scale's, or those that the error names."""
    if (category := schema.category_of.get(name, name)) in schema.levels:
        return schema.levels[category]
    if name in schema.two_valued:
        return list(map(label, schema.two_valued[name]))
    lowest, highest = schema.extremes[:, schema.numbers.index(name)]
    named = level_numbers(error.levels)
    values = np.union1d(
        np.arange(lowest, highest + 1) if schema.is_scale(name) else [], named[np.isfinite(named)]
    )
    if len(values) < 2 and (schema.population is None or error.pairs):  # an equation's 0 and 1
        values = np.union1d(values, [0, 1])
    if len(values) < 2:
        raise InputError(
            f'Uncertainty: "{name}" is a measurement in the model, from {lowest:g} to {highest:g}, so it has '
            'no wrong levels. Write its error as "sd:1" or "cv:5%".'
        )
    return list(map(label, values))


def _drawn(chances: Array, scores: Array) -> Array:
    """The level that each score picks, from `chances` whose last axis holds the levels."""
    below, shares = chances.cumsum(axis=-1), ndtr(scores)
    picked = np.zeros(np.broadcast_shapes(chances.shape[:-1], scores.shape), dtype=np.intp)
    for level in range(chances.shape[-1] - 1):
        picked += shares >= below[..., level] / below[..., -1]
    return picked
