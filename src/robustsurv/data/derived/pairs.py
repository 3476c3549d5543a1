"""The derived columns of a table, and the tolerances that they rule out.

A tolerance would move one column of a pair and leave the other, so its bounds would hold for no real patient.
"""

import math
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robustsurv.data.derived.evidence import MOST_BANDS, evidence, evidence_of_faulty_band
from robustsurv.data.derived.relations import BAND, UNNAMED, relation
from robustsurv.data.derived.screens import band_sources, curve_sources
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_MOST_ROWS = 10_000
# The chance that a table of unrelated columns shows any pair.
_FALSE_ALARMS = 1e-4
# Real columns are related, so in few rows a flag often splits a number cleanly. A pair must beat these odds.
_LEAST_ODDS = 1e9


class Derived(NamedTuple):
    """`column` is `relation` of `source`, as in "the log" or "a band"."""

    column: str
    relation: str
    source: str


class DerivedColumnError(InputError):
    """A tolerance names a column that another one follows from, or follows."""

    def __init__(self, named: str, pairs: Sequence[Derived]) -> None:
        super().__init__(named, pairs)
        self.named, self.pairs = named, pairs
        self.derived = list(dict.fromkeys(pair.column for pair in pairs))
        self.partners = [pair.source if pair.column == named else pair.column for pair in pairs]

    def __str__(self) -> str:
        drop = " and ".join(f'"{name}"' for name in self.derived)
        return self._message("Threat", f"Fit without {drop}", f"add fixed={self.partners!r}")

    def for_command_line(self) -> str:
        drop = f"Assess with --drop {shlex.join(self.derived)}"
        return self._message("--tolerance", drop, f"add --fixed {shlex.join(self.partners)}")

    def _message(self, place: str, drop: str, fix: str) -> str:
        facts = ", and ".join(f'"{p.column}" is {p.relation} of "{p.source}"' for p in self.pairs)
        return (
            f'{place}: in the training rows {facts}. The tolerance would move "{self.named}" alone, which no '
            f"real error does, so the bounds would be wrong. {drop}: the additive model bends by itself. "
            "Or let the model compute its terms from the raw column: fit with a formula for from_lifelines, "
            "or with a Pipeline for from_sksurv, or write it out for from_equation. "
            f"To move it alone all the same, {fix}."
        )


def check_tolerances(threat: Threat, pairs: Sequence[Derived], fixed: Collection[str]) -> None:
    """Refuse a tolerance on one column of a pair, unless the other is among the `fixed` ones."""
    for name in threat.tolerance:
        own = [p for p in pairs if name in (p.column, p.source) and not {p.column, p.source} & set(fixed)]
        if own and threat.allowance(name)[0] > 0:
            raise DerivedColumnError(name, own)


@np.errstate(all="ignore")
def find_derived(
    numeric: Sequence[str], raw: Array, codes: Mapping[str, Array], twins: Mapping[str, str]
) -> list[Derived]:
    """The pairs among a table's columns.

    Args:
        numeric, raw: The names and values of the numbers, shape (rows, numbers), with NaN for gaps.
        codes: The level of each category as a number from 0, and -1 for a gap.
        twins: Categories that spell out a number. They move with it, and are no pair.
    """
    if not numeric:
        return []
    # Shuffled, so that the first rows of a sorted table are a fair sample.
    rows = np.random.default_rng(0).permutation(len(raw))[:_MOST_ROWS]
    levels = [np.where(own[rows] < 0, np.nan, own[rows]) for own in codes.values()]
    names, table = [*numeric, *codes], np.vstack([raw[rows].T, *levels])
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
        if twins.get(names[target]) == names[source] or (key in found and found[key].relation != UNNAMED):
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
    return list(found.values())
