"""What a model knows of its raw columns. It is fixed at fitting, and saved with the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, Self

import numpy as np
import pandas as pd

from robustsurv.data.columns import labels, number_table, numeric_columns, refuse_numbers_as_text
from robustsurv.data.derived.categories import find_coupled
from robustsurv.data.derived.pairs import Derived, DerivedSearch
from robustsurv.data.files.reading import Reading, from_json, readings_of, to_json
from robustsurv.data.ranges import Ranges
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


@dataclass(frozen=True, kw_only=True, eq=False)
class Schema:
    """The type of each column that a model takes. Every fitted model and import has one, as ``schema_``.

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
        number_of = _numbers_of(frame[categories], numeric, raw)
        # Any two rows have two values, so it takes a third to show that there are no others.
        two = ((raw == extremes[0]) | (raw == extremes[1]) | gaps).all(axis=0) & (extremes[0] < extremes[1])
        flags = (extremes[0] == 0) & (extremes[1] == 1)
        two &= (flags | ((~gaps).sum(axis=0) > 2)) & ~np.isin(numeric, list(number_of.values()))
        codes = {name: pd.factorize(frame[name])[0] for name in levels}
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

    def stated_limits(self, name: str, threat: Threat) -> tuple[float, float]:
        """A number's range by the threat, or else by the model's author. An end that is open is infinite."""
        own, given = self.stated_ranges.get(name, (-np.inf, np.inf)), threat.ranges.get(name, (None, None))
        low = own[0] if given[0] is None else given[0]
        high = own[1] if given[1] is None else given[1]
        return (min(low, high) if given[0] is None else low), (max(low, high) if given[1] is None else high)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """As JSON content and arrays. The stated ranges are the model's to keep."""
        plain = ("columns", "named", "levels", "two_valued", "whole", "derived", "coupled")
        learnt = {name: getattr(self, name) for name in plain} | {"twins": self.number_of}
        content = {"learnt": learnt, "readings": to_json(self.readings)}
        return content, {"ranges": self.ranges.stacked(), "extremes": self.extremes}

    @classmethod
    def from_state(cls, content: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Undoes `state`. Formats 1 and 2 know no whole or two-valued numbers, so theirs stay plain ones."""
        learnt, ranges = content["learnt"], Ranges(*arrays["ranges"])
        return cls(
            **{name: learnt[name] for name in ("columns", "named", "levels")},
            number_of=learnt["twins"],
            two_valued={name: tuple(ends) for name, ends in learnt.get("two_valued", {}).items()},
            whole=learnt.get("whole", []),
            derived_search=DerivedSearch([Derived(*each) for each in learnt.get("derived", ())]),
            coupled=learnt.get("coupled", {}),
            extremes=arrays.get("extremes", ranges.with_zeros()),
            ranges=ranges,
            readings=from_json(content.get("readings", {})),
        )


def _levels(column: pd.Series, unused: bool) -> list[str]:
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    cells = column.cat.categories.to_series() if is_declared and unused else column.dropna()
    levels = sorted(set(labels(cells)))
    if not is_declared:
        refuse_numbers_as_text(column.name, np.array(levels, dtype=object))
    return levels


def _numbers_of(categories: pd.DataFrame, numeric: list[str], raw: Array) -> dict[str, str]:
    def key(values: Array) -> bytes:  # NaN and zero have several spellings in bits
        return np.where(np.isnan(values), np.nan, values + 0.0).tobytes()

    if categories.empty:
        return {}
    unclaimed: dict[bytes, list[str]] = {}
    for number, values in zip(numeric, raw.T, strict=True):
        if np.nanmin(values) < np.nanmax(values):
            unclaimed.setdefault(key(values), []).append(number)
    found: dict[str, str] = {}
    for name in categories:
        if same := unclaimed.get(key(level_numbers(labels(categories[name])))):
            found[name] = same.pop(0)
    return found


def level_numbers(levels: Any) -> Array:
    """The number that each level spells, or NaN."""
    return pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(float)
