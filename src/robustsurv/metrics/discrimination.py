"""Harrell's and Uno's concordance and the AUC up to one horizon, with each row's influence on them.

With a `fold` for each row, only the pairs within a fold count.
"""

from contextlib import suppress

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate, FollowUp
from robustsurv.metrics.pairs import Pairs
from robustsurv.outcomes import Array, Outcomes


def estimate_harrell(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    return _concordance(follow_up, follow_up.outcomes, risk, fold, power=0)


def estimate_uno(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    follow_up.require_horizon()
    return _concordance(follow_up, follow_up.outcomes, risk, fold, power=2)


def estimate_auc(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    follow_up.require_horizon()
    if not follow_up.event_free.any():
        raise UndefinedError("Nobody reaches the horizon without the event, so there is nobody to compare.")
    # With all events at one time, after the early censorings, the pairs are those of a case and a control.
    states = Outcomes(follow_up.event + 2.0 * follow_up.event_free, follow_up.event)
    return _concordance(follow_up, states, risk, fold, power=1)


def _concordance(
    follow_up: FollowUp, outcomes: Outcomes, risk: Array, fold: Array | None, power: int
) -> Estimate:
    """Each pair counts by its earlier row's censoring weight to the given power."""
    weight, parts = follow_up.weight**power, pairs_by_fold(outcomes, fold)
    credit, comparable = np.zeros((2, len(risk)))
    for rows, pairs in parts:
        counts = pairs.count(risk[rows])
        credit[rows], comparable[rows] = counts.concordant + counts.tied / 2, counts.comparable
    total = (weight * comparable).sum()
    value = float((weight * credit).sum() / total)

    def influence() -> Array:
        as_earlier, as_later = weight * (credit - value * comparable), np.zeros(len(risk))
        for rows, pairs in parts:
            as_later[rows] = _surplus_as_later(pairs, risk[rows], weight[rows], value)
        return (as_earlier + as_later + power * follow_up.through_weights(as_earlier)) / total

    return Estimate(value, influence)


def pairs_by_fold(outcomes: Outcomes, fold: Array | None) -> list[tuple[Array, Pairs]]:
    """The rows and the pairs of each fold that has some."""
    if fold is None:
        return [(np.arange(len(outcomes)), Pairs(outcomes))]
    parts = []
    for rows in (np.flatnonzero(fold == k) for k in np.unique(fold)):
        with suppress(UndefinedError):
            parts.append((rows, Pairs(outcomes[rows])))
    if not parts:
        raise UndefinedError("No two rows of one fold can be compared.")
    return parts


def _surplus_as_later(pairs: Pairs, risk: Array, weight: Array, value: float) -> Array:
    """For each row, the weighted credit less `value` of the pairs in which it is the later member."""
    # The earlier members of a row's pairs are the first so many of these.
    earlier = pairs.earlier_rows[::-1]
    lengths = np.empty(len(risk), dtype=np.int64)
    lengths[pairs.order] = np.searchsorted(-pairs.comparable[earlier], -np.arange(len(risk)))
    ranks = np.unique(risk, return_inverse=True)[1]
    credit = _weight_above(ranks[earlier], weight[earlier], lengths, ranks)
    return credit - value * np.append(0, weight[earlier].cumsum())[lengths]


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
