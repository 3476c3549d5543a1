"""Counts and weighted sums of the pairs that risks put in the right order, in O(n log n).

A pair is comparable if its earlier row had the event and its later row was followed for longer, or
was censored at that same time. It is concordant if the earlier row has the higher risk. Ties are
exact: a tolerance would make the count depend on the scale of the risks.

A row with a competing event never has the event, so it is the later row of a pair with every event.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.blocks import blocks
from robustsurv.errors import UndefinedError
from robustsurv.forecast import as_predictions
from robustsurv.outcomes import Array, Outcomes

# Up to this many values, a table of their bits is quicker than the passes of `_count_by_bits`.
TABULATED_VALUES = 1600
_BITS = np.uint64(1) << np.arange(64, dtype=np.uint64)
NO_PAIRS_IN_FOLDS = "No two rows of one fold can be compared."


@dataclass(frozen=True)
class PairCounts:
    """For each row, the pairs in which it is the earlier member. Each has the shape (rows,)."""

    comparable: Array
    concordant: Array
    tied: Array

    def concordance(self, weight: Array | None = None, further: float = 0) -> float:
        """``(concordant + tied / 2 + further) / comparable``, each pair weighted by its earlier row."""
        credit = self.concordant + self.tied / 2
        if weight is None:
            return float((credit.sum() + further) / self.comparable.sum())
        return float(((weight * credit).sum() + further) / (weight * self.comparable).sum())


class Pairs:
    """The comparable pairs of some outcomes. Raises `UndefinedError` if there are none.

    Attributes:
        order: The rows from the latest to the earliest, censorings before events at equal times.
        comparable: Shape (rows,). Row i is the earlier member against ``order[:comparable[i]]``.
        earlier_rows: The rows that are the earlier member of some pair, latest first.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self.order = np.lexsort((outcomes.event, -outcomes.event_time))
        time, event = outcomes.event_time[self.order], outcomes.event[self.order]
        # Events that share a time are not comparable, so each looks back from the first of them.
        starts = np.append(True, (time[1:] != time[:-1]) | (event[1:] != event[:-1]))
        partners = np.maximum.accumulate(starts * np.arange(len(time))) * event
        if not partners.any():
            cause = "no row outlasts another row's event" if event.any() else "no row has an event"
            raise UndefinedError(
                f"Concordance is undefined: there are no comparable pairs, as {cause} "
                f"({len(time)} rows, {event.sum()} events). Score more rows."
            )
        self.comparable = np.empty_like(partners)
        self.comparable[self.order] = partners
        self.comparable.flags.writeable = False
        self.earlier_rows = self.order[partners > 0]

    def count(self, earlier: ArrayLike, later: ArrayLike | None = None) -> PairCounts:
        """Compare ``earlier[i]`` with ``later[j]`` in every comparable pair (i, j).

        Both have the shape (rows,), and `later` defaults to `earlier`. Lower bounds as `earlier` with
        upper bounds as `later` give what each pair earns for certain, judged alone.
        """
        earlier = as_predictions(earlier, self.order.shape, "risk")
        later = earlier if later is None else as_predictions(later, self.order.shape, "risk")
        rows = self.earlier_rows
        concordant, tied = np.zeros((2, len(earlier)), dtype=np.int64)
        concordant[rows], tied[rows] = count_in_prefixes(
            later[self.order], self.comparable[rows], earlier[rows]
        )
        return PairCounts(self.comparable, concordant, tied)


class PairSums(NamedTuple):
    """For each of some rows: the weighted `credit` of its pairs, and their `weight`."""

    credit: Array
    weight: Array

    @property
    def share(self) -> float:
        return float(self.credit.sum() / self.weight.sum())

    def surplus(self, share: float) -> Array:
        """The credit beyond that `share` of the weight."""
        return self.credit - share * self.weight


class WeightedPairs:
    """The pairs of Uno's concordance, or without a `weight` those of Harrell's.

    Args:
        outcomes: Raises `UndefinedError` if they have no comparable pair.
        weight: Each row's censoring weight, ``1 / G(T-)``. An event's pairs with the rows that outlast it
            count by its square. A row whose competing event came first was seen to its own time only, so such
            a pair counts by the product of both weights (Wolbers et al., 2014).
        fold: Of each row. Only the pairs within a fold then count.

    Attributes:
        by_fold: The rows of each fold that has some `Pairs`, and those.
        weight: Of these pairs, for the row that is their earlier member.
        total: The weight of them all.
    """

    def __init__(self, outcomes: Outcomes, weight: Array | None = None, fold: Array | None = None) -> None:
        self._outcomes, self._fold = outcomes, fold
        self._own_weight = weight if outcomes.competes.any() else None
        self.by_fold = pairs_by_fold(
            outcomes if weight is None else Outcomes(outcomes.time, outcomes.event), fold
        )
        self.weight = np.ones(len(outcomes)) if weight is None else weight**2
        self._weight_as_earlier = np.zeros(len(outcomes))
        for rows, pairs in self.by_fold:
            self._weight_as_earlier[rows] = self.weight[rows] * pairs.comparable
        self.total = float(self._weight_as_earlier.sum())

    def as_earlier(self, risk: Array) -> PairSums:
        """For each row, the pairs of `by_fold` in which it is the earlier member."""
        credit = np.zeros(len(self.weight))
        for rows, pairs in self.by_fold:
            counts = pairs.count(risk[rows])
            credit[rows] = counts.concordant + counts.tied / 2
        return PairSums(self.weight * credit, self._weight_as_earlier)

    def as_later(self, risk: Array) -> PairSums:
        """For each row, the pairs of `by_fold` in which it is the later member."""
        credit, total = np.zeros((2, len(risk)))
        for rows, pairs in self.by_fold:
            # The earlier members of a row's pairs are the first so many of these.
            earlier, lengths = pairs.earlier_rows[::-1], np.empty_like(pairs.order)
            lengths[pairs.order] = np.searchsorted(-pairs.comparable[earlier], -np.arange(len(lengths)))
            ranks, weight = np.unique(risk[rows], return_inverse=True)[1], self.weight[rows][earlier]
            credit[rows] = _weight_above(ranks[earlier], weight, lengths, ranks)
            total[rows] = np.append(0, weight.cumsum())[lengths]
        return PairSums(credit, total)

    def with_competitors(self, low: Array, high: Array) -> PairSums | None:
        """Every event, at its `low` risk, against every competing event before it, at its `high` one.

        Each pair counts for both of its rows. None without a `weight`, or if nothing competes.
        """
        if self._own_weight is None:
            return None
        sums = np.zeros((2, len(low)))
        for rows in fold_rows(self._fold):
            sums[:, rows] = _earlier_competitors(
                self._outcomes[rows], self._own_weight[rows], low[rows], high[rows]
            )
        return PairSums(*sums)

    def pooled(self, concordance: float, competitors: PairSums | None) -> float:
        """The `concordance` of the pairs of `by_fold`, joined by the events' pairs `with_competitors`."""
        if competitors is None:
            return concordance
        credit, weight = (each[self._outcomes.event].sum() for each in competitors)
        return float((concordance * self.total + credit) / (self.total + weight))

    def concordance(self, risk: ArrayLike) -> float:
        risk = as_predictions(risk, self.weight.shape, "risk")
        return self.pooled(self.as_earlier(risk).share, self.with_competitors(risk, risk))


def fold_rows(fold: Array | None) -> Iterator[Array | slice]:
    """The rows of each fold. Without folds, all rows are one."""
    return iter([slice(None)]) if fold is None else (np.flatnonzero(fold == k) for k in np.unique(fold))


def pairs_by_fold(outcomes: Outcomes, fold: Array | None) -> list[tuple[Array | slice, Pairs]]:
    """The rows and the pairs of each fold that has some."""
    if fold is None:
        return [(slice(None), Pairs(outcomes))]
    parts = []
    for rows in fold_rows(fold):
        with suppress(UndefinedError):
            parts.append((rows, Pairs(outcomes[rows])))
    if not parts:
        raise UndefinedError(NO_PAIRS_IN_FOLDS)
    return parts


def outranking(risk: Array, weight: Array, own: Array, others: Array) -> PairSums:
    """For each of the rows that `own` marks, its pairs with all `others`, as in an AUC.

    A pair counts by the product of its weights, and earns that if the own risk is higher, or half for a tie.
    """
    own, others = np.flatnonzero(own), np.flatnonzero(others)
    values, queries = risk[others], risk[own]
    order, asked = values.argsort(), queries.argsort()
    values, running = values[order], np.append(0, weight[others[order]].cumsum())
    below, own_weight = np.empty(len(queries)), weight[own]
    # Searching in ascending order stays in the cache, which matters on large inputs.
    below[asked] = sum(running[values.searchsorted(queries[asked], side)] for side in ("left", "right")) / 2
    return PairSums(own_weight * below, own_weight * running[-1])


def count_in_prefixes(values: Array, lengths: Array, queries: Array) -> tuple[Array, Array]:
    """For each k, how many of ``values[:lengths[k]]`` are below ``queries[k]``, and how many equal it."""
    if len(values) == 0:
        return np.zeros_like(lengths), np.zeros_like(lengths)
    if len(values) <= TABULATED_VALUES:
        return _count_by_table(values, lengths, queries)
    distinct, ranks = np.unique(values, return_inverse=True)
    # In rising order, one query reads the memory that the one before it brought into the cache.
    order = queries.argsort()
    rising = queries.take(order)
    wanted = np.searchsorted(distinct, rising)
    below, equal = np.empty((2, len(queries)), dtype=np.int64)
    below[order], at_rank = _count_by_bits(ranks, len(distinct), lengths.take(order), wanted)
    equal[order] = at_rank * (distinct.take(wanted, mode="clip") == rising)
    return below, equal


def _count_by_table(values: Array, lengths: Array, queries: Array) -> tuple[Array, Array]:
    """For each k, a bit marks the position of each of the k lowest values.

    A prefix is some whole words of those bits, whose counts are summed beforehand, and a part of the next.
    """
    order, width = values.argsort(), len(values) + 1
    bits = np.zeros((len(values) // 64 + 1, width), dtype=np.uint64)
    bits[order >> 6, np.arange(1, width)] = _BITS.take(order & 63)
    bits.cumsum(axis=1, out=bits)
    before = np.zeros(bits.shape, dtype=np.int64)
    np.bitwise_count(bits[:-1]).cumsum(axis=0, out=before[1:])
    rising, word, part = values.take(order), (lengths >> 6) * width, _BITS.take(lengths & 63) - np.uint64(1)
    first = rising.searchsorted(queries)
    ties = rising.searchsorted(rising, "right") - np.arange(len(rising))
    end = first + ties.take(first, mode="clip") * (rising.take(first, mode="clip") == queries)
    below, up_to = (
        before.take(at) + np.bitwise_count(bits.take(at) & part) for at in (word + first, word + end)
    )
    return below, up_to - below


def _count_by_bits(ranks: Array, distinct: int, lengths: Array, wanted: Array) -> tuple[Array, Array]:
    """Answer all queries at once on a wavelet matrix, in one O(n) pass per bit of the values' ranks.

    From the top bit down, the ranks are stably split into those with a 0 and those with a 1. The part
    of a prefix that agrees with its query so far stays one slice. Where the query has a 1, the values
    that leave the slice are below it. What is left after the last bit equals it.
    """
    # Where a slice starts depends on the wanted rank alone, so it is followed once for each rank.
    starts = distinct + 1
    followed = np.concatenate((np.arange(starts), wanted))
    position = np.concatenate((np.zeros(starts, dtype=np.int64), lengths))
    passed = np.zeros_like(position)
    # Where each position goes next, for a query with a 0 and with a 1. It is read at random, so it is small.
    moves = np.zeros((len(ranks) + 1, 2), dtype=np.int32)
    unmoved, parts = np.arange(len(moves), dtype=np.int32), blocks(len(followed), cells_each=16)
    for bit in reversed(range(distinct.bit_length())):
        zero = (ranks & (1 << bit)) == 0
        zero.cumsum(out=moves[1:, 0])
        moves[:, 1] = unmoved - moves[:, 0] + moves[-1, 0]
        ranks = np.concatenate((ranks.compress(zero), ranks.compress(~zero)))
        for part in parts:
            one, here = (followed[part] >> bit) & 1, position[part]
            there = moves.take(2 * here + one)
            passed[part] += one * (here - there)
            position[part] = there
    return passed[starts:] - passed.take(wanted), position[starts:] - position.take(wanted)


def _earlier_competitors(outcomes: Outcomes, weight: Array, low: Array, high: Array) -> PairSums:
    credit, total = np.zeros((2, len(weight)))
    events, others = (np.flatnonzero(rows & (weight > 0)) for rows in (outcomes.event, outcomes.competes))
    if len(events) and len(others):
        ranks = np.unique(np.where(outcomes.event, low, high), return_inverse=True)[1]
        # A competitor's partners come later and rank above it. For an event, both are the other way round.
        for own, partners, time, rank in (
            (events, others, outcomes.time, ranks.max() - ranks),
            (others, events, -outcomes.time, ranks),
        ):
            partners = partners[time[partners].argsort()]
            lengths = np.searchsorted(time[partners], time[own])
            credit[own] = _weight_above(rank[partners], weight[partners], lengths, rank[own])
            total[own] = np.append(0, weight[partners].cumsum())[lengths]
    return PairSums(weight * credit, weight * total)


def _weight_above(ranks: Array, weight: Array, lengths: Array, queries: Array) -> Array:
    """For each k, the weight of those ``ranks[:lengths[k]]`` above ``queries[k]``, with half for a tie.

    A prefix is made of one aligned block for each 1 among the bits of its length. One pass for each bit
    sorts within all blocks of that size, and searches them.
    """
    span, total = max(ranks.max(), queries.max()) + 1, np.zeros(len(queries))
    for bit in range(len(ranks).bit_length()):
        keys = (np.arange(len(ranks)) >> bit) * span + ranks
        order = keys.argsort()
        keys, running = keys[order], np.append(0, weight[order].cumsum())
        asking = np.flatnonzero((lengths >> bit) & 1)
        block = (lengths[asking] >> bit) - 1
        wanted = block * span + queries[asking]
        below, up_to = running[keys.searchsorted(wanted)], running[keys.searchsorted(wanted, "right")]
        total[asking] += running[(block + 1) << bit] - (below + up_to) / 2
    return total
