"""Counts of comparable, concordant and tied pairs, in O(n log n).

A pair is comparable if its earlier row had the event and its later row was followed for longer, or
was censored at that same time. It is concordant if the earlier row has the higher risk. Ties are
exact: a tolerance would make the count depend on the scale of the risks.

A row with a competing event never has the event, so it is the later row of a pair with every event.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.blocks import blocks
from robustsurv.errors import UndefinedError
from robustsurv.metrics.checks import as_predictions
from robustsurv.metrics.memo import once_per_scoring
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Array, Outcomes

# Up to this many values, a table of every answer is quicker than the passes of `_count_by_bits`.
TABULATED_VALUES = 400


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


@once_per_scoring
def scoring_pairs(scoring: Scoring) -> Pairs:
    """The comparable pairs of a split's test rows."""
    return Pairs(scoring.test)


def count_in_prefixes(values: Array, lengths: Array, queries: Array) -> tuple[Array, Array]:
    """For each k, how many of ``values[:lengths[k]]`` are below ``queries[k]``, and how many equal it."""
    if len(values) == 0:
        return np.zeros_like(lengths), np.zeros_like(lengths)
    distinct, ranks = np.unique(values, return_inverse=True)
    # In rising order, one query reads the memory that the one before it brought into the cache.
    order = queries.argsort()
    rising = queries.take(order)
    wanted = np.searchsorted(distinct, rising)
    count = _count_by_table if len(values) <= TABULATED_VALUES else _count_by_bits
    below, equal = np.empty((2, len(queries)), dtype=np.int64)
    below[order], at_rank = count(ranks, len(distinct), lengths.take(order), wanted)
    equal[order] = at_rank * (distinct.take(wanted, mode="clip") == rising)
    return below, equal


def _count_by_table(ranks: Array, distinct: int, lengths: Array, wanted: Array) -> tuple[Array, Array]:
    """`count_in_prefixes` for `ranks` below `distinct`, and `wanted` ranks up to it."""
    table = np.zeros((len(ranks) + 1, distinct + 2), dtype=np.int32)
    table[1:] = ranks[:, None] < np.arange(distinct + 2)
    table.cumsum(axis=0, out=table)
    below = table[lengths, wanted]
    return below, table[lengths, wanted + 1] - below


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
