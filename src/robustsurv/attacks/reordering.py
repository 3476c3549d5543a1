"""Choosing one of several risks for each row, so that as few pairs as possible stay concordant."""

import numpy as np

from robustsurv.outcomes import Array
from robustsurv.survival.pairs import Pairs, count_in_prefixes

_ROUNDS = 12
# The search ends when all replies together promise to lower concordance by less than this.
_SLIGHT = 2e-4


def pulled_both_ways(pairs: Pairs) -> Array:
    """The rows that are earlier in one pair and later in another. Every other row is worst at an extreme."""
    return np.flatnonzero((pairs.comparable > 0) & (_preceding(pairs) > 0))


def least_concordant(pairs: Pairs, risks: Array, start: Array, generator: np.random.Generator) -> Array:
    """Each row's choice among `risks`, shape (candidates, rows). It is never worse than the choice `start`.

    This is coordinate descent on the true count. Every row finds its best reply to the others at once,
    in O(n log n). Replies can clash, so a round is kept only if the count falls, and after a round
    that fails, fewer rows move.
    """
    rows, preceding, torn = np.arange(risks.shape[1]), _preceding(pairs), pulled_both_ways(pairs)
    # Only the events take turns, latest first. The censored rows stay at their highest risks.
    events, censored = pairs.earlier_rows, pairs.comparable[pairs.order] == 0
    opposed = np.where(pairs.comparable > preceding, risks.argmin(0), risks.argmax(0))
    choice = opposed.copy()
    choice[torn] = start[torn]
    if len(torn) == 0:
        return choice
    own, place = risks[:, events], np.arange(len(events))
    later_censored = np.append(0, censored.cumsum())[pairs.comparable[events]]
    later_events = pairs.comparable[events] - later_censored
    settled = _credit(risks[opposed, rows][pairs.order[censored]], later_censored, own)

    def judged(picks: Array) -> tuple[int, Array, Array]:
        """Twice the credit of all pairs; each event's best reply; and what that alone would take from it."""
        current = own[picks, place]
        credit = settled + _credit(current, later_events, own)
        total = int(credit[picks, place].sum())
        credit += _credit(-current[::-1], preceding[events], -own)
        return total, credit.argmin(0), credit[picks, place] - credit.min(0)

    picks = min(choice, opposed, key=lambda each: pairs.count(risks[each, rows]).concordance())[events]
    (lowest, wanted, gain), share = judged(picks), 0.7
    for _ in range(_ROUNDS):
        if gain.sum() <= _SLIGHT * 2 * pairs.comparable.sum():
            break
        tried = np.where((generator.random(len(events)) < share) & (gain > 0), wanted, picks)
        if (tried == picks).all():
            continue
        total, *replies = judged(tried)
        if total < lowest:
            picks, lowest, (wanted, gain) = tried, total, replies
        elif total > lowest:
            share /= 2
    choice[events] = picks
    return choice


def _preceding(pairs: Pairs) -> Array:
    """How many events are earlier than each row, i.e. the pairs in which it is the later member."""
    partners = pairs.comparable[pairs.earlier_rows]
    return len(partners) - np.searchsorted(partners, pairs.order.argsort(), "right")


def _credit(values: Array, lengths: Array, queries: Array) -> Array:
    """For each query, twice the number of its prefix of `values` that it exceeds, plus the number it ties."""
    below, equal = count_in_prefixes(values, np.tile(lengths, len(queries)), queries.ravel())
    return (2 * below + equal).reshape(queries.shape)
