"""pairwise <= halves <= the joint bound <= the true worst concordance."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from robustsurv.attacks.reordering import least_concordant
from robustsurv.errors import InputError
from robustsurv.metrics.joint import BUDGETS, JointBudget, gain_by_halves, joint_bound, risk_cells
from robustsurv.outcomes import Outcomes
from robustsurv.survival.pairs import Pairs

FULL = BUDGETS["full"]
HALVES = FULL._replace(rounds=0)


def comparable(y):
    later = (y.time[:, None] < y.time) | ((y.time[:, None] == y.time) & ~y.event)
    return later & y.event[:, None]


def true_worst(y, lower, upper, weight):
    """Try every order, for bounds that are whole numbers: each gap has a place for each row that spans it."""
    places = []
    for low, high in zip(lower, upper, strict=True):
        own = [np.arange(low, high + 1.0)]
        for gap in range(low, high):
            crowd = ((lower <= gap) & (gap < upper)).sum()
            own.append(gap + np.arange(1, crowd + 1) / (crowd + 1))
        places.append(np.concatenate(own))
    risk = np.meshgrid(*places, indexing="ij", sparse=True)
    first, second = np.nonzero(comparable(y))
    credit = sum(weight[i] * (1 + np.sign(risk[i] - risk[j])) / 2 for i, j in zip(first, second, strict=True))
    return credit.min() / weight[first].sum()


def handfuls(count):
    """Five or six rows with tied times, shared ends, touching intervals and intervals without width."""
    generator = np.random.default_rng(0)
    while count:
        rows = generator.integers(5, 7)
        y = Outcomes(generator.integers(1, 6, rows).astype(float), generator.random(rows) < 0.8)
        lower = generator.integers(0, 5, rows)
        if comparable(y).any():
            count -= 1
            weight = generator.choice([0.3, 1, 7.1], 6)[y.time.astype(int)]
            yield y, lower, lower + generator.choice([0, 1, 1, 2], rows), weight


@pytest.fixture
def wide(cohort):
    """Intervals of uneven width around the true risks."""

    def draw(rows, decimals=12):
        c = cohort(rows, decimals)
        width = np.random.default_rng(1).uniform(0.2, 0.8, rows).round(decimals)
        return c.test, c.risk - width, c.risk + width

    return draw


def test_no_order_of_a_handful_of_rows_scores_below_the_bound():
    budgets = [FULL, HALVES, JointBudget(2, 2, 10**6), JointBudget(5, 3, 10**6), JointBudget(16, 2, 100)]
    gaps = []
    for y, lower, upper, weights in handfuls(80):
        pairs = Pairs(y)
        # Only the order of the bounds matters, so the extreme ones may as well be infinite.
        low, high = (
            np.select([end == lower.min(), end == upper.max()], [-np.inf, np.inf], end)
            for end in (lower, upper)
        )
        for weight in (None, weights):
            truth = true_worst(y, lower, upper, np.ones(len(y)) if weight is None else weight)
            pairwise = pairs.count(lower, upper).concordance(weight)
            found = [joint_bound(pairs, low, high, budget, weight) for budget in budgets]
            assert pairwise <= min(found) and found[1] <= found[0]
            assert max(found) <= truth * (1 + 1e-12)
            gaps.append(truth - np.array([pairwise, found[1], found[0]]))
    pairwise, by_halves, iterated = np.mean(gaps, 0)
    assert iterated < by_halves < pairwise / 2 and iterated < pairwise / 10


@pytest.mark.parametrize("budget", [HALVES, *BUDGETS.values()])
def test_a_row_cannot_be_both_above_an_earlier_row_and_below_a_later_one(written, budget):
    pairs, lower, upper = Pairs(written("1e 2e 3c")), [2, 0, 1], [2, 3, 1]
    assert pairs.count(lower, upper).concordance() == 1 / 3
    assert joint_bound(pairs, lower, upper, budget) == 2 / 3


def test_the_ascent_reaches_the_optimum_of_the_linear_programme(wide):
    """Each row is spread over ranks, and a pair loses at least the largest gap between its two spreads."""
    y, lower, upper = wide(14)
    ends = np.sort([*lower, *upper])
    places = np.sort([*ends, *(ends[1:] + ends[:-1]) / 2])
    first, second = np.nonzero(comparable(y))
    size, above = len(y) * len(places), np.triu(np.ones((len(places),) * 2))
    parted = np.kron(np.eye(len(y))[first] - np.eye(len(y))[second], above)
    inside = (lower[:, None] <= places) & (places <= upper[:, None])
    best = linprog(
        np.append(np.zeros(size), np.ones(len(first))),
        A_ub=np.hstack((parted, -np.repeat(np.eye(len(first)), len(places), axis=0))),
        b_ub=np.zeros(len(parted)),
        A_eq=np.pad(np.repeat(np.eye(len(y)), len(places), axis=1), ((0, 0), (0, len(first)))),
        b_eq=np.ones(len(y)),
        bounds=[(0, int(each)) for each in inside.ravel()] + [(0, 1)] * len(first),
    ).fun / len(first)
    pairs = Pairs(y)
    assert pairs.count(lower, upper).concordance() < best - 0.05
    assert joint_bound(pairs, lower, upper, FULL, np.ones(len(y))) == pytest.approx(best, abs=0.005)


@pytest.mark.parametrize("decimals", [12, 1, 0])
def test_it_closes_most_of_the_bracket_and_still_beats_halves_over_budget(wide, decimals):
    y, lower, upper = wide(600, decimals)
    pairs, risks = Pairs(y), np.linspace(lower, upper, 21)
    choice = least_concordant(pairs, risks, np.zeros(600, dtype=int), np.random.default_rng(0))
    reached = pairs.count(risks[choice, np.arange(600)]).concordance()
    budgets = (FULL, FULL._replace(pairs=300_000), HALVES)
    full, grouped, by_halves = (reached - joint_bound(pairs, lower, upper, each) for each in budgets)
    pairwise = reached - pairs.count(lower, upper).concordance()
    assert 0 <= full <= grouped < by_halves < 0.7 * pairwise
    assert full < pairwise / 4


def test_halves_equal_their_definition_in_blocks_of_any_size(wide, monkeypatch):
    y, lower, upper = wide(40, decimals=0)
    pairs, weight = Pairs(y), 1 + y.time
    share, paired = np.where(lower == upper, 1, 0.5), comparable(y) * weight[:, None]
    counted, expected = np.sign(lower[:, None] - upper), 0
    for i in range(len(y)):
        risk = np.arange(lower[i], upper[i] + 0.25, 0.5)[:, None]
        as_earlier = (np.sign(risk - upper) - counted[i]) @ (share * paired[i])
        as_later = (np.sign(lower - risk) - counted[:, i]) @ (share * paired[:, i])
        expected += (as_earlier + as_later).min() / 2
    order = pairs.order
    given = risk_cells(lower[order], upper[order], 128), pairs.comparable[order], paired.max(1)[order]
    assert gain_by_halves(*given) == pytest.approx(expected) != 0
    monkeypatch.setattr("robustsurv.blocks.BLOCK_CELLS", 200)
    assert gain_by_halves(*given) == pytest.approx(expected)


@pytest.mark.parametrize("decimals", [1, 12])
def test_tiles_of_any_size_give_one_bound(wide, decimals, monkeypatch):
    y, lower, upper = wide(200, decimals)
    found = set()
    for rows in (1, 7, 200):
        monkeypatch.setattr("robustsurv.metrics.joint._TILE_ROWS", rows)
        found.add(joint_bound(Pairs(y), lower, upper, FULL))
    assert len(found) == 1


@pytest.mark.parametrize(("budget", "weighted"), list(product([FULL, JointBudget(32, 3, 9000)], [0, 1])))
def test_the_order_of_the_rows_changes_nothing(wide, budget, weighted):
    y, lower, upper = wide(200, decimals=1)
    weight, mixed = 1 + y.time, np.random.default_rng(2).permutation(200)
    found = [
        joint_bound(Pairs(y[rows]), lower[rows], upper[rows], budget, weight[rows] if weighted else None)
        for rows in (np.arange(200), mixed)
    ]
    assert found[0] == pytest.approx(found[1], rel=1e-13 * weighted, abs=0)


@pytest.mark.parametrize("decimals", [12, 0])
def test_without_room_to_pass_another_row_it_is_exactly_the_clean_score(cohort, decimals):
    c = cohort(80, decimals)
    pairs, weight, upper = Pairs(c.test), 1 + c.test.time, c.risk.copy()
    assert joint_bound(pairs, c.risk, c.risk, FULL) == pairs.count(c.risk).concordance()
    assert joint_bound(pairs, c.risk, c.risk, FULL, weight) == pairs.count(c.risk).concordance(weight)
    risk = np.where(np.arange(80) == 0, 100, c.risk)
    upper[0] = np.inf
    assert joint_bound(pairs, risk, upper, FULL) == pairs.count(risk).concordance()


def test_many_rows_with_few_events_stay_within_bounded_memory(wide):
    y, lower, upper = wide(30_000)
    pairs = Pairs(Outcomes(y.time, y.event & (np.arange(len(y)) % 500 == 0)))
    tracemalloc.start()
    try:
        found = joint_bound(pairs, lower, upper, FULL)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pairs.count(lower, upper).concordance() <= found < pairs.count(lower + upper).concordance()
    assert peak < 150e6


def test_swapped_ends_are_read_as_an_interval_and_nan_is_refused(wide):
    y, lower, upper = wide(30)
    assert joint_bound(Pairs(y), upper, lower, FULL) == joint_bound(Pairs(y), lower, upper, FULL)
    with pytest.raises(InputError, match="risk is NaN in 1 of 30 rows"):
        joint_bound(Pairs(y), lower, np.append(upper[1:], np.nan), FULL)
