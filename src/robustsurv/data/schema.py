"""What a model knows of its raw columns. It is fixed at fitting, and saved with the model."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, Self

import numpy as np
import pandas as pd

from robustsurv.archive import prefixed, under
from robustsurv.data.columns import (
    factorized,
    label,
    labels,
    number_table,
    numeric_columns,
    refuse_numbers_as_text,
)
from robustsurv.data.derived.categories import find_coupled
from robustsurv.data.derived.search import Derived, DerivedSearch
from robustsurv.data.population import Population
from robustsurv.data.text import NINES
from robustsurv.data.values import Reading, readings_from_json, readings_of, readings_to_json
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

# A column sits elsewhere only if at least this many of its values, and this share, were never reached.
_FEWEST_BEYOND, _SHARE_BEYOND = 3, 0.1
_SHORT_SCALE = 10
_CLIPPED_SHARE, _MOST_CLIPPED = 0.01, 50
# Stands for every level that an equation does not name, where nothing says which there are.
OTHER_LEVEL = "(any other)"


@dataclass(frozen=True)
class Ranges:
    """Three nested intervals for each column, each of the shape (2, columns).

    Attributes:
        usual: Holds nine in ten training values, zeros aside.
        seen: Holds all of those.
        plausible: Leaves room for the tails that training did not happen to reach.
    """

    usual: Array
    seen: Array
    plausible: Array

    @classmethod
    def of(cls, raw: Array) -> "Ranges":
        """From training values of the shape (rows, columns), with NaN where one is missing."""
        if not raw.shape[1]:
            return cls(*np.zeros((3, 2, 0)))
        ends = np.array([np.nanmin(raw, axis=0), np.nanmax(raw, axis=0)])
        # A few rows show less of a tail than many do.
        reach = 1 + 50 / (~np.isnan(raw)).sum(axis=0)
        tails = _with_tails(ends, np.nanmean(raw, axis=0).clip(*ends), reach)
        # Two values are codes, as for sex, and a third is another coding rather than a tail.
        coded = ((raw == ends[0]) | (raw == ends[1]) | np.isnan(raw)).all(axis=0)
        # 0 is the same in every unit, so it says nothing of where a column lies.
        telling = np.where((raw == 0) & (ends != 0).any(axis=0), np.nan, raw)
        lowest, low, high, highest = _quantiles(telling, [0, 0.05, 0.95, 1])
        return cls(np.array([low, high]), np.array([lowest, highest]), np.where(coded, ends, tails))

    @classmethod
    def from_moments(cls, mean: Array, deviation: Array, ends: Array | None = None) -> "Ranges":
        """For a model of format 1, which kept no more than these."""
        # Most of an amount whose mean exceeds its deviation lies above a tenth of that mean.
        floor = np.where(mean > deviation, mean / 10, -np.inf)
        # A column may be mostly 0. Its other values then lie near its mean square over its mean.
        sparse = (mean > 0) & (mean <= deviation)
        ceiling = 2 * np.divide(mean**2 + deviation**2, mean, out=np.full_like(mean, -np.inf), where=sparse)
        usual, seen = (
            np.array([np.maximum(mean - n * deviation, floor), np.maximum(mean + n * deviation, ceiling)])
            for n in (2, 3)
        )
        if ends is not None:
            return cls(
                usual.clip(*ends), np.array([np.maximum(ends[0], seen[0]), ends[1]]), _with_tails(ends, mean)
            )
        # Such an amount has no long lower tail either. Any column may have a long upper one.
        below = np.select([mean > 3 * deviation, mean > deviation], [6, 4], 20)
        return cls(usual, seen, np.array([mean - below * deviation, mean + 20 * deviation]))

    def stacked(self) -> Array:
        """Shape (3, 2, columns). ``Ranges(*stacked)`` undoes it."""
        return np.array(astuple(self))

    def with_zeros(self) -> Array:
        """The training values' ends, as far as these ranges show them. For a model that kept no others."""
        return np.array([np.where(self.plausible[0] == 0, 0, self.seen[0]), self.seen[1]])

    def unlike(self, raw: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each column that has `implausible` values or lies `elsewhere`, with the rows of both."""
        lowest, highest = np.fmin.reduce(raw, initial=np.inf), np.fmax.reduce(raw, initial=-np.inf)
        below, above = (np.count_nonzero(side, axis=0) for side in (raw < self.seen[0], raw > self.seen[1]))
        # Most columns are cleared by their ends, and by how few of their values are new.
        doubtful = (lowest < self.plausible[0]) | (highest > self.plausible[1])
        doubtful |= highest > np.maximum(min(NINES) - 1, 1.5 * np.abs(self.seen[1]))
        filled = np.count_nonzero((raw != 0) & ~np.isnan(raw), axis=0)
        doubtful |= np.maximum(below, above) >= np.maximum(_FEWEST_BEYOND, _SHARE_BEYOND * filled)
        if not doubtful.any():
            return
        own, raw = Ranges(*self.stacked()[..., doubtful]), raw[:, doubtful]
        implausible, elsewhere = own.implausible(raw), own.elsewhere(raw)
        columns = np.flatnonzero(doubtful).tolist()
        for at in np.flatnonzero((implausible | elsewhere).any(axis=0)).tolist():
            yield columns[at], implausible[:, at], elsewhere[:, at]

    def implausible(self, raw: Array) -> Array:
        """Whether each value is outside its column's plausible range, shape (rows, columns)."""
        slack = 1e-6 * np.abs(self.plausible).max(axis=0, initial=0)  # for values that went through float32
        low, high = self.plausible
        # An amount that comes close to 0 may be 0.
        below = (raw < low - slack) & ~((raw == 0) & (low < self.usual[1] / 20) & (low < self.seen[0]))
        nines = np.isin(raw, NINES) & (raw > 1.5 * np.abs(self.seen[1]))
        return below | nines | (raw > high + slack)

    def elsewhere(self, raw: Array) -> Array:
        """The values, zeros aside, of each column that lies to one side of the training values as a whole."""
        raw = np.where(raw == 0, np.nan, raw)
        filled = (~np.isnan(raw)).sum(axis=0)
        enough = np.maximum(_FEWEST_BEYOND, _SHARE_BEYOND * filled)
        sides = [(raw < self.usual[0], raw < self.seen[0]), (raw > self.usual[1], raw > self.seen[1])]
        low, high = ((2 * odd.sum(axis=0) > filled) & (new.sum(axis=0) >= enough) for odd, new in sides)
        return (low | high) & ~np.isnan(raw)


@dataclass(frozen=True, kw_only=True, eq=False)
class Schema:
    """The type of each column that a model takes. Every fitted model and import has one, as ``schema_``.

    One wrong record can change several categories: two of a variable's 0/1 indicators, or a stage and its
    group. So in a patient's band under ``category_changes``, an indicator may turn off at no cost, and a
    category that another determines may take any level. That is sound, but wider than a fit on the one
    variable. Scores count each column's change.

    The search for derived columns needs about 25 rows, and more for a 0/1 flag. It tries the 400 most
    correlated pairs of columns for a third. A relation of four or more is found only if the complete rows are
    several times as many as the columns. A change of a category in a relation is refused too, as of
    ``smoker`` beside ``age * smoker``.

    A model that was saved in format 1 knows no such relations, and one in format 2 only pairs. In both, 0/1
    numbers stay numbers, and the commands say so.

    Attributes:
        columns: Their names, in the training table's order.
        named: Whether later tables are matched by name, and not by position.
        levels: Those of each category. Every other column is one of the `numbers`.
        two_valued: The numbers that have just two values, such as 0 and 1, with those values. Each is encoded
            as one number, but a threat takes it for a category unless it gives it a tolerance.
        whole: The numbers that are always whole.
        number_of: Each category whose levels spell out a numeric column, with that column. The two are one
            variable, and move as one. `category_of` looks the other way.
        derived_search: Finds `derived` when that is first asked for.
        coupled: The categories that change together, as the indicators of one variable do. Each has the
            levels that it may take at no cost in a patient's band, where a threat changes categories.
        extremes: The lowest and highest training value of each number, shape (2, numbers).
        ranges: The values that each number can plausibly take.
        stated_ranges: The ranges that the model's author gave, as an equation does.
        readings: The missing codes, recodes and units with which `read_cohort` read the training rows.
        population: How the training values are spread, for an `Uncertainty`. None if there were few rows or
            none, or if the model was saved in format 1 or 2.

    Example:
        >>> import pandas as pd
        >>> from robustsurv import Preprocessor
        >>> X = pd.DataFrame({"nodes": [0, 3, 7], "smoker": [0, 1, 0], "sex": ["f", "m", "f"]})
        >>> schema = Preprocessor().fit(X).schema_
        >>> schema.levels, schema.two_valued, schema.whole
        ({'sex': ['f', 'm']}, {'smoker': (0.0, 1.0)}, ['nodes', 'smoker'])
    """

    columns: list[str]
    named: bool
    levels: dict[str, list[str]]
    two_valued: dict[str, tuple[float, float]]
    whole: list[str]
    number_of: dict[str, str]
    derived_search: DerivedSearch
    coupled: dict[str, list[str]]
    extremes: Array
    ranges: Ranges
    stated_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    readings: dict[str, Reading]
    population: Population | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, *, named: bool = True, unused_levels: bool = False) -> Self:
        """Of the training rows. `unused_levels` keeps those that a pandas category only declares."""
        if frame.shape[1] == 0:
            raise InputError("X has no columns. For a curve without features, give it one constant column.")
        numeric = numeric_columns(frame)
        for name in frame.columns[frame.isna().to_numpy().all(axis=0)]:
            raise InputError(f'X: column "{name}" has no value in the training rows. Drop it.')
        categories = frame.columns.difference(numeric, sort=False)
        levels = {name: _levels(frame[name], unused_levels) for name in categories}
        raw = number_table(frame, numeric)
        gaps, extremes = np.isnan(raw), np.array([np.nanmin(raw, axis=0), np.nanmax(raw, axis=0)])
        number_of = _numbers_of(frame, list(levels), numeric, raw)
        # Any two rows have two values, so it takes a third to show that there are no others.
        two = ((raw == extremes[0]) | (raw == extremes[1]) | gaps).all(axis=0) & (extremes[0] < extremes[1])
        flags = (extremes[0] == 0) & (extremes[1] == 1)
        two &= (flags | ((~gaps).sum(axis=0) > 2)) & ~np.isin(numeric, list(number_of.values()))
        codes = {name: factorized(frame[name])[0] for name in levels}
        places = {name: level_codes(frame[name], own) for name, own in levels.items()}
        stepwise = {*levels, *compress(numeric, two)}
        return cls(
            columns=list(frame.columns),
            named=named,
            levels=levels,
            two_valued={numeric[j]: tuple(extremes[:, j].tolist()) for j in np.flatnonzero(two)},
            whole=[numeric[j] for j in np.flatnonzero(((raw == raw.round()) | gaps).all(axis=0))],
            number_of=number_of,
            derived_search=DerivedSearch.of(numeric, raw, codes, number_of),
            coupled=find_coupled({name: labels(frame[name]) for name in frame if name in stepwise}),
            extremes=extremes,
            ranges=Ranges.of(raw),
            readings={name: reading for name, reading in readings_of(frame).items() if name in frame},
            population=Population.of(numeric, raw, places, {name: len(own) for name, own in levels.items()}),
        )

    @cached_property
    def numbers(self) -> list[str]:
        """The columns that are encoded as numbers, in order."""
        return [name for name in self.columns if name not in self.levels]

    @cached_property
    def positions(self) -> dict[str, Array]:
        """The encoded columns of each raw one: a number's own, or one for each level of a category."""
        sizes = dict.fromkeys(self.numbers, 1) | {name: len(own) for name, own in self.levels.items()}
        ends = accumulate(sizes.values())
        return {
            name: np.arange(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)
        }

    @cached_property
    def category_of(self) -> dict[str, str]:
        """Each numeric column that a category spells out, with that category."""
        return {number: category for category, number in self.number_of.items()}

    @property
    def derived(self) -> list[Derived]:
        """The columns that follow from others, such as a log, a band or a body mass index."""
        return self.derived_search.found()

    @property
    def has_categories(self) -> bool:
        """Whether a change of category can bear on any column."""
        return bool(self.levels or self.two_valued)

    @cached_property
    def linked(self) -> set[str]:
        """The columns that cannot be wrong alone, since they follow from others or others from them."""
        return {name for each in self.derived for name in (each.column, each.source)}.union(self.coupled)

    def is_category(self, name: str) -> bool:
        """Whether a column changes by levels: it has some, or two values, or a category spells it out."""
        return name in self.levels or name in self.two_valued or name in self.category_of

    def is_scale(self, name: str) -> bool:
        """Whether a number is a short scale such as a stage, with no values beyond its training range."""
        return name in self.whole and bool(np.ptp(self.extremes[:, self.numbers.index(name)]) <= _SHORT_SCALE)

    def stated_limits(self, name: str, threat: Threat) -> tuple[float, float]:
        """A number's range by the threat, or else by the model's author. An end that is open is infinite."""
        own, given = self.stated_ranges.get(name, (-np.inf, np.inf)), threat.ranges.get(name, (None, None))
        low = own[0] if given[0] is None else given[0]
        high = own[1] if given[1] is None else given[1]
        return (min(low, high) if given[0] is None else low), (max(low, high) if given[1] is None else high)

    def own_part(self, threat: Threat) -> Threat:
        """Of a threat to a wider table, what bears on these columns."""
        columns, changing = (
            set(self.columns),
            list(filter(self.is_category, threat.categories or self.columns)),
        )
        return replace(
            threat,
            tolerance={name: size for name, size in threat.tolerance.items() if name in columns},
            ranges={name: ends for name, ends in threat.ranges.items() if name in columns},
            fixed=[name for name in threat.fixed if name in columns],
            category_changes=threat.category_changes and threat.category_changes * bool(changing),
            categories=threat.categories and changing,
        )

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """As JSON content and arrays. The stated ranges are the model's to keep."""
        plain = ("columns", "named", "levels", "two_valued", "whole", "derived", "coupled")
        learnt = {name: getattr(self, name) for name in plain} | {"twins": self.number_of}
        content = {"learnt": learnt, "readings": readings_to_json(self.readings)}
        arrays = {"ranges": self.ranges.stacked(), "extremes": self.extremes}
        if self.population:
            content["population"], own = self.population.state()
            arrays |= prefixed("population", own)
        return content, arrays

    @classmethod
    def from_state(cls, content: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undoes `state`. Formats 1 and 2 know no whole or two-valued numbers, so theirs stay plain ones."""
        learnt, ranges = content["learnt"], Ranges(*arrays["ranges"])
        population = content.get("population")
        return cls(
            **{name: learnt[name] for name in ("columns", "named", "levels")},
            number_of=learnt["twins"],
            two_valued={name: tuple(ends) for name, ends in learnt.get("two_valued", {}).items()},
            whole=learnt.get("whole", []),
            derived_search=DerivedSearch([Derived(*each) for each in learnt.get("derived", ())]),
            coupled=learnt.get("coupled", {}),
            extremes=arrays.get("extremes", ranges.with_zeros()),
            ranges=ranges,
            readings=readings_from_json(content.get("readings", {})),
            population=population and Population(**population | under("population", arrays)),
        )


def _levels(column: pd.Series, unused: bool) -> list[str]:
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    cells = column.cat.categories if is_declared and unused else factorized(column)[1]
    levels = sorted(set(map(label, cells)))
    if not is_declared:
        refuse_numbers_as_text(column.name, np.array(levels, dtype=object))
    return levels


def _numbers_of(frame: pd.DataFrame, categories: list[str], numeric: list[str], raw: Array) -> dict[str, str]:
    def key(values: Array) -> bytes:  # NaN and zero have several spellings in bits
        return np.where(np.isnan(values), np.nan, values + 0.0).tobytes()

    if not (categories and numeric):
        return {}
    unclaimed: dict[bytes, list[str]] = {}
    for number, values in zip(numeric, raw.T, strict=True):
        if np.nanmin(values) < np.nanmax(values):
            unclaimed.setdefault(key(values), []).append(number)
    found: dict[str, str] = {}
    for name in categories:
        codes, cells = factorized(frame[name])
        if same := unclaimed.get(key(level_numbers([*map(label, cells), None])[codes])):
            found[name] = same.pop(0)
    return found


def level_codes(column: pd.Series, levels: list[str]) -> Array:
    """The place of each cell among the `levels`. It is -1 for a gap, and for a level that is not there."""
    return factorized(column).places(levels)


def level_numbers(levels: Any) -> Array:
    """The number that each level spells, or NaN."""
    return pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(float)


def clipping_ends(raw: Array) -> Array:
    """Each column's 1st and 99th percentiles, shape (2, columns). They leave at most 50 rows beyond each.

    A column that is constant between those keeps its lowest and highest value.
    """
    share = min(_CLIPPED_SHARE, _MOST_CLIPPED / len(raw))
    lowest, low, high, highest = _quantiles(raw, [0, share, 1 - share, 1])
    return np.where(low < high, [low, high], [lowest, highest])


def _quantiles(raw: Array, shares: list[float]) -> Array:
    """`np.nanquantile` of each column. That goes one by one, and this takes all with as many values."""
    rising, counts = np.sort(raw, axis=0), (~np.isnan(raw)).sum(axis=0)
    quantiles = np.full((len(shares), raw.shape[1]), np.nan)
    for count in np.unique(counts[counts > 0]):
        quantiles[:, counts == count] = np.quantile(rising[:count, counts == count], shares, axis=0)
    return quantiles


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _with_tails(seen: Array, mean: Array, reach: float | Array = 1.0) -> Array:
    """Each end goes twice as far again from the mean. An amount, which is never negative, falls by ratios."""
    lowest, highest = seen
    low, high = lowest - 2 * reach * (mean - lowest), highest + 2 * reach * (highest - mean)
    amount = (lowest >= 0) & (mean > 0)
    return np.array([np.where(amount, lowest * (lowest / mean) ** reach, low), high])
