"""The derived columns of a table, and the tolerances that they rule out.

A tolerance would move one such column and leave the others, so its bounds would hold for no real patient.
"""

import math
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from robustsurv.data.derived.combinations import PRODUCT, SUM, find_combinations
from robustsurv.data.derived.pairs import (
    BAND,
    MOST_BANDS,
    UNNAMED,
    band_sources,
    curve_sources,
    evidence,
    evidence_of_faulty_band,
    relation,
)
from robustsurv.data.text import quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_MOST_ROWS = 10_000
# The chance that a table of unrelated columns shows any pair.
_FALSE_ALARMS = 1e-4
# Real columns are related, so in few rows a flag often splits a number cleanly. A pair must beat these odds.
_LEAST_ODDS = 1e9


class Derived(NamedTuple):
    """`column` is `relation` of `source`, as in "the log". A sum or product has one for each source."""

    column: str
    relation: str
    source: str


class DerivedColumnError(InputError):
    """A tolerance names a column that others follow from, or that follows from them."""

    def __init__(self, named: str, groups: Sequence[Sequence[Derived]], moved: Collection[str] = ()) -> None:
        """Each of the `groups` is one relation. `moved` are the columns that have a tolerance."""
        super().__init__(named, groups, moved)
        self.named, self.groups = named, groups
        # Advice must not take away a column that keeps its tolerance, so it names those whose tolerance goes.
        others = [[name for name in _members(group) if name not in moved] for group in groups]
        others = [
            own or [n for n in _members(g) if n != named][:1] for own, g in zip(others, groups, strict=True)
        ]
        self.unwanted = list(dict.fromkeys(own[0] for own in others))
        self.partners = list(dict.fromkeys(name for own in others for name in own))
        self.released = [name for name in self.partners if name in moved]

    def __str__(self) -> str:
        return self._message("Threat", f"Fit without {quoted(self.unwanted)}", f"add fixed={self.partners!r}")

    def for_command_line(self) -> str:
        drop = f"Assess with --drop {shlex.join(self.unwanted)}"
        return self._message("--tolerance", drop, f"add --fixed {shlex.join(self.partners)}")

    @property
    def facts(self) -> str:
        """The relations, as a clause."""
        return ", and ".join(map(_fact, self.groups))

    def _message(self, place: str, drop: str, fix: str) -> str:
        release = f", and give {quoted(self.released)} no tolerance" * bool(self.released)
        return (
            f'{place}: in the rows, {self.facts}. The tolerance would move "{self.named}" on its own, which '
            f"no real error does, so the bounds would be wrong. {drop}{release}: the additive model bends by "
            "itself. Or let the model compute its terms from the raw column: fit with a formula for "
            "from_lifelines, or with a Pipeline for from_sksurv, or write it out for from_equation. "
            f"To move it alone all the same, {fix}{release}."
        )


def check_relations(
    threat: Threat, search: "DerivedSearch", fixed: Collection[str], categories: Collection[str]
) -> None:
    """Refuse an error in a column of a relation, unless the others that have none are all `fixed`.

    A wrong level of one of the `categories` counts if a number is computed from that category.
    """
    moved = [name for name in threat.tolerance if any(threat.parts(name)) and name not in fixed]
    changing = set(categories) - set(fixed) if threat.category_changes else set()
    if not (moved or changing):
        return
    relations: dict[tuple[str, ...], list[Derived]] = {}
    for each in search.found():
        relations.setdefault(each[:2] if each.relation in (SUM, PRODUCT) else each, []).append(each)

    def is_settled(group: list[Derived]) -> bool:
        still = set(_members(group)) - set(moved)
        return bool(still) and still <= set(fixed)

    for name in moved:
        if own := [g for g in relations.values() if name in _members(g) and not is_settled(g)]:
            raise DerivedColumnError(name, own, moved)
    for group in (group for group in relations.values() if group[0].column not in fixed):
        if names := [name for name in _members(group)[1:] if name in changing]:
            raise InputError(
                f"Threat: in the rows, {_fact(group)}. A wrong {quoted(names[:1])} would change both, so "
                f'the bounds would be wrong. Fit without "{group[0].column}", or let a formula compute it, '
                f"or list {quoted(names)} as fixed."
            )


def _fact(group: Sequence[Derived]) -> str:
    return f'"{group[0].column}" is {group[0].relation} of {quoted(_members(group)[1:])}'


def _members(group: Sequence[Derived]) -> list[str]:
    return list(dict.fromkeys([group[0].column, *(each.source for each in group)]))


class DerivedSearch:
    """The search for a table's derived columns. It is slow in a wide table, so it waits until it is needed.

    Until then it holds a sample of the rows. A pickle holds only what was found.
    """

    def __init__(self, found: list[Derived] | Callable[[], list[Derived]]) -> None:
        self._found = found

    @classmethod
    def of(
        cls, numeric: Sequence[str], raw: Array, codes: Mapping[str, Array], number_of: Mapping[str, str]
    ) -> Self:
        """Of a table's rows.

        Args:
            numeric, raw: The names and values of the numbers, shape (rows, numbers), with NaN for gaps.
            codes: The level of each category as a number from 0, and -1 for a gap.
            number_of: Categories that spell out a number. They move with it, and are no pair.
        """
        if not numeric:
            return cls([])
        # Shuffled, so that the first rows of a sorted table are a fair sample.
        rows = np.random.default_rng(0).permutation(len(raw))[:_MOST_ROWS]
        levels = [np.where(own[rows] < 0, np.nan, own[rows]) for own in codes.values()]
        return cls(partial(_find_derived, numeric, list(codes), np.vstack([raw[rows].T, *levels]), number_of))

    def found(self) -> list[Derived]:
        if callable(self._found):
            self._found = self._found()
        return self._found

    def __reduce__(self) -> tuple[type, tuple[list[Derived]]]:
        return DerivedSearch, (self.found(),)

    def __deepcopy__(self, memo: object) -> Self:
        return self


@np.errstate(all="ignore")
def _find_derived(
    numeric: Sequence[str], categories: Sequence[str], table: Array, number_of: Mapping[str, str]
) -> list[Derived]:
    """`table` has the shape (columns, rows): the numbers, and then the codes of the categories."""
    names, table = [*numeric, *categories], table.copy()
    distinct = 1 + (np.diff(np.sort(table, axis=1), axis=1) > 0).sum(axis=1)
    # Any column that differs between two values is a function of them.
    sources = np.flatnonzero(distinct[: len(numeric)] > 2)
    if not len(sources):
        return []
    needed = math.log(max(len(sources) * len(names) / _FALSE_ALARMS, _LEAST_ODDS))
    stepped = np.flatnonzero((distinct > 1) & (distinct <= MOST_BANDS))
    candidates = {
        *curve_sources(table, sources, np.union1d(sources, stepped)),
        *band_sources(table, sources, stepped),
    }
    found: dict[frozenset[int], Derived] = {}
    # The column with more values is tried as the source first, and then the earlier one.
    for source, target in sorted(candidates, key=lambda pair: (-distinct[pair[0]], pair)):
        key = frozenset((source, target))
        if number_of.get(names[target]) == names[source] or (key in found and found[key].relation != UNNAMED):
            continue
        both = ~np.isnan(table[[source, target]]).any(axis=0)
        x, y, ordered = table[source, both], table[target, both], target < len(numeric)
        if evidence(x, y, ordered) >= needed:
            words = relation(x, y) if ordered else BAND
        elif distinct[target] <= MOST_BANDS and evidence_of_faulty_band(x, y) >= needed:
            words = f"{BAND}, in all but a few rows,"
        else:
            continue
        if words != UNNAMED or key not in found:
            found[key] = Derived(names[target], words, names[source])
    table[len(numeric) :][distinct[len(numeric) :] > 2] = np.nan
    combined = [
        Derived(names[members[-1]], words, names[source])
        for members, words in find_combinations(table, found)
        for source in members[:-1]
    ]
    return [*found.values(), *combined]
