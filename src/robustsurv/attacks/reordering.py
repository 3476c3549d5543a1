"""Choosing one of several risks for each row, so that as few pairs as possible stay concordant."""

import numpy as np

from robustsurv.metrics.pairs import Pairs, count_in_prefixes
from robustsurv.outcomes import Array

_ROUNDS = 12


def least_concordant(pairs: Pairs, risks: Array, start: Array, generator: np.random.Generator) -> Array:
    """Each row's choice among `risks`, shape (candidates, rows). It is never worse than the choice `start`.

    This is coordinate descent on the true count. Every row finds its best reply to the others at once,
    in O(n log n). Replies can clash, so a round is kept only if the count falls, and after a round
    that fails, fewer rows move.
    """
    rows = np.arange(risks.shape[1])
    # How many events are earlier than each row, i.e. the pairs in which it is the later member.
    position = pairs.order.argsort()
    preceding = len(pairs.earlier_rows) - np.searchsorted(
        pairs.comparable[pairs.earlier_rows], position, "right"
    )

    def total(choice: Array) -> float:
        return pairs.count(risks[choice, rows]).concordance()

    def replies(choice: Array) -> Array:
        current = risks[choice, rows]
        credit = _credit(-current[pairs.earlier_rows[::-1]], preceding, -risks)
        early = pairs.earlier_rows
        credit[:, early] += _credit(current[pairs.order], pairs.comparable[early], risks[:, early])
        return np.where(credit.min(0) < credit[choice, rows], credit.argmin(0), choice)

    opposed = np.where(pairs.comparable > preceding, risks.argmin(0), risks.argmax(0))
    choice = min(start, opposed, key=total)
    lowest, wanted, share = total(choice), replies(choice), 0.7
    for _ in range(_ROUNDS):
        if (wanted == choice).all():
            break
        tried = np.where(generator.random(len(rows)) < share, wanted, choice)
        if (score := total(tried)) < lowest:
            choice, lowest, wanted = tried, score, replies(tried)
        elif score > lowest:
            share /= 2
    return choice


def _credit(values: Array, lengths: Array, queries: Array) -> Array:
    """For each query, twice the number of its prefix of `values` that it exceeds, plus the number it ties."""
    below, equal = count_in_prefixes(values, np.tile(lengths, len(queries)), queries.ravel())
    return (2 * below + equal).reshape(queries.shape)
