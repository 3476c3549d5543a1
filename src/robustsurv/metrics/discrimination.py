"""Harrell's and Uno's concordance and the AUC up to one horizon, with each row's influence on them.

With a `fold` for each row, only the pairs within a fold count. Where causes compete, the two
concordances are those of Wolbers et al. (2009, 2014).
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.metrics.follow_up import Estimate, FollowUp
from robustsurv.metrics.pairs import Pairs
from robustsurv.metrics.weighted_pairs import PairSums, case_control_pairs, earlier_competitors, weight_above
from robustsurv.outcomes import Array, Outcomes

_NO_PAIRS = "No two rows of one fold can be compared."


def estimate_harrell(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    return _concordance(follow_up, risk, fold, weighted=False)


def estimate_uno(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    follow_up.require_horizon()
    return _concordance(follow_up, risk, fold, weighted=True)


def estimate_auc(follow_up: FollowUp, risk: Array, fold: Array | None = None) -> Estimate:
    follow_up.require_horizon()
    case, control, weight = follow_up.event, follow_up.spared, follow_up.weight
    if not control.any():
        raise UndefinedError("Nobody reaches the horizon without the event, so there is nobody to compare.")
    follow_up.require_events()
    credit, comparable = _by_fold(
        lambda rows: case_control_pairs(case[rows], control[rows], weight[rows], risk[rows]), len(risk), fold
    )
    if not (total := comparable[case].sum()):
        raise UndefinedError(_NO_PAIRS)
    value = float(credit[case].sum() / total)
    surplus = (credit - value * comparable) / total
    return Estimate(value, lambda: surplus + follow_up.through_weights(surplus))


def _concordance(follow_up: FollowUp, risk: Array, fold: Array | None, weighted: bool) -> Estimate:
    """If `weighted`, a pair counts by the inverse of the chance that censoring lets both rows be seen."""
    outcomes, event, power = follow_up.outcomes, follow_up.event, 2 * weighted
    credit, comparable, early_credit, early = np.zeros((4, len(risk)))
    if weighted and outcomes.competing is not None:
        # A row whose competing event came first was seen to its own time only, so it has its own weight.
        def competitors(rows: Array) -> PairSums:
            return earlier_competitors(follow_up.outcomes[rows], follow_up.weight[rows], *[risk[rows]] * 2)

        early_credit, early = _by_fold(competitors, len(risk), fold)
        outcomes = Outcomes(outcomes.time, event)
    weight, parts = follow_up.weight**power, pairs_by_fold(outcomes, fold)
    for rows, pairs in parts:
        counts = pairs.count(risk[rows])
        credit[rows], comparable[rows] = counts.concordant + counts.tied / 2, counts.comparable
    total = (weight * comparable).sum() + early[event].sum()
    value = float(((weight * credit).sum() + early_credit[event].sum()) / total)

    def influence() -> Array:
        as_earlier, as_later = weight * (credit - value * comparable), np.zeros(len(risk))
        for rows, pairs in parts:
            as_later[rows] = _surplus_as_later(pairs, risk[rows], weight[rows], value)
        others = early_credit - value * early
        return (
            as_earlier + as_later + others + follow_up.through_weights(power * as_earlier + others)
        ) / total

    return Estimate(value, influence)


def _by_fold(sums: Callable[[Array], PairSums], count: int, fold: Array | None) -> Array:
    """Each row's credit and weight from the pairs within its fold, shape (2, rows)."""
    found = np.zeros((2, count))
    for rows in _folds(count, fold):
        own = sums(rows)
        found[:, rows] = own.credit, own.weight
    return found


def _folds(count: int, fold: Array | None) -> list[Array]:
    return [np.arange(count)] if fold is None else [np.flatnonzero(fold == k) for k in np.unique(fold)]


def pairs_by_fold(outcomes: Outcomes, fold: Array | None) -> list[tuple[Array, Pairs]]:
    """The rows and the pairs of each fold that has some."""
    if fold is None:
        return [(np.arange(len(outcomes)), Pairs(outcomes))]
    parts = []
    for rows in _folds(len(outcomes), fold):
        with suppress(UndefinedError):
            parts.append((rows, Pairs(outcomes[rows])))
    if not parts:
        raise UndefinedError(_NO_PAIRS)
    return parts


def _surplus_as_later(pairs: Pairs, risk: Array, weight: Array, value: float) -> Array:
    """For each row, the weighted credit less `value` of the pairs in which it is the later member."""
    # The earlier members of a row's pairs are the first so many of these.
    earlier = pairs.earlier_rows[::-1]
    lengths = np.empty(len(risk), dtype=np.int64)
    lengths[pairs.order] = np.searchsorted(-pairs.comparable[earlier], -np.arange(len(risk)))
    ranks = np.unique(risk, return_inverse=True)[1]
    credit = weight_above(ranks[earlier], weight[earlier], lengths, ranks)
    return credit - value * np.append(0, weight[earlier].cumsum())[lengths]
