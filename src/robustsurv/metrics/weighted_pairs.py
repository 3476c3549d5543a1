"""Pairs whose weight is a product of one weight for each of their rows, as censoring weights make them."""

from dataclasses import dataclass

import numpy as np

from robustsurv.outcomes import Array, Outcomes


@dataclass(frozen=True)
class PairSums:
    """For each row, shape (rows,): the weighted `credit` of its pairs, and their `weight`."""

    credit: Array
    weight: Array


def case_control_pairs(case: Array, control: Array, weight: Array, risk: Array) -> PairSums:
    """Every case against every control. Each pair counts for both of its rows."""
    share, total = np.zeros(len(risk)), weight * (case * weight[control].sum() + control * weight[case].sum())
    if total.any():
        share[case] = share_below(risk[control], weight[control], risk[case])
        share[control] = share_below(-risk[case], weight[case], -risk[control])
    return PairSums(share * total, total)


def earlier_competitors(outcomes: Outcomes, weight: Array, low: Array, high: Array) -> PairSums:
    """Every event, at its `low` risk, against every competing event before it, at its `high` one.

    Each pair counts for both of its rows.
    """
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
            credit[own] = weight_above(rank[partners], weight[partners], lengths, rank[own])
            total[own] = np.append(0, weight[partners].cumsum())[lengths]
    return PairSums(weight * credit, weight * total)


def weight_above(ranks: Array, weight: Array, lengths: Array, queries: Array) -> Array:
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


def share_below(values: Array, weight: Array, queries: Array) -> Array:
    """For each query, the weighted share of the `values` below it, with half for a tie."""
    order, asked = values.argsort(), queries.argsort()
    values, running, found = values[order], np.append(0, weight[order].cumsum()), np.empty(len(queries))
    # Searching in ascending order stays in the cache, which matters on large inputs.
    found[asked] = sum(running[values.searchsorted(queries[asked], side)] for side in ("left", "right")) / 2
    return found / running[-1]
