import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from sksurv.metrics import concordance_index_censored, concordance_index_ipcw

from robustsurv import metrics
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics import times as reading
from robustsurv.metrics import uno
from robustsurv.metrics.scoring import Scoring
from robustsurv.survival import pairs


def comparable(y):
    time, event = y.time[:, None], y.event[:, None]
    return event & ((time < y.time) | ((time == y.time) & ~y.event))


@pytest.mark.parametrize("rows", [30, 900])
@pytest.mark.parametrize("decimals", [1, 12])
def test_harrell_and_its_ties_match_scikit_survival(cohort, rows, decimals):
    c = cohort(rows, decimals)
    expected, concordant, discordant, tied, _ = concordance_index_censored(c.test.event, c.test.time, c.risk)
    assert metrics.concordance(c.test, c.risk) == pytest.approx(expected, abs=1e-12)
    assert metrics.tied_pairs(c.test, c.risk) == pytest.approx(tied / (concordant + discordant + tied))


def test_harrell_matches_lifelines(cohort):
    c = cohort(3000, 2)
    expected = concordance_index(c.test.time, -c.risk, c.test.event)
    assert metrics.concordance(c.test, c.risk) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("tabulated", [0, 10**9])
@pytest.mark.parametrize("levels", [1, 2, 3, 4, 7, 8, 64])
def test_counts_with_separate_risks_match_brute_force(cohort, monkeypatch, tabulated, levels):
    monkeypatch.setattr(pairs, "TABULATED_VALUES", tabulated)
    y, generator = cohort(200, 1).test, np.random.default_rng(levels)
    later = generator.integers(levels, size=200).astype(float)
    earlier = later + generator.choice([-np.inf, -1, -0.5, 0, 0.5, 1, np.inf], 200)
    counts, mask = pairs.Pairs(y).count(earlier, later), comparable(y)
    np.testing.assert_array_equal(counts.comparable, mask.sum(1))
    np.testing.assert_array_equal(counts.concordant, (mask & (earlier[:, None] > later)).sum(1))
    np.testing.assert_array_equal(counts.tied, (mask & (earlier[:, None] == later)).sum(1))


@pytest.mark.parametrize("scale", [1, 1e-10, 1e-300])
def test_the_scale_of_risks_and_times_does_not_matter(scale):
    y = pd.DataFrame({"time": np.array([1, 2, 3, 4]) * scale, "event": 1})
    assert metrics.concordance(y, np.array([4, 3, 2, 1]) * scale) == 1


@pytest.mark.parametrize("tabulated", [0, 10**9])
def test_infinite_risks_rank_and_tie(written, monkeypatch, tabulated):
    monkeypatch.setattr(pairs, "TABULATED_VALUES", tabulated)
    assert metrics.concordance(written("1e 2e 3e 4e"), [np.inf, np.inf, 0, -np.inf]) == 5.5 / 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [("2e 2e 2e", "no row outlasts"), ("1c 2c 3e", "no row outlasts"), ("1c 2c 3c", "no row has")],
)
def test_without_comparable_pairs_concordance_says_why(written, text, cause):
    with pytest.raises(UndefinedError, match=cause):
        metrics.concordance(written(text), [1, 2, 3])


@pytest.mark.parametrize(
    ("risk", "message"), [([1, np.nan, 0], "NaN in 1 of 3"), ([1, 2], "shape"), (list("abc"), "numbers")]
)
def test_bad_risks_are_refused(written, risk, message):
    with pytest.raises(InputError, match=message):
        metrics.concordance(written("1e 2e 3c"), risk)


def test_event_codes_are_never_guessed():
    with pytest.raises(InputError, match="which codes"):
        metrics.concordance(pd.DataFrame({"time": [1, 2, 3], "event": [0, 1, 2]}), [3, 2, 1])


@pytest.mark.parametrize(
    ("weights", "protocol", "expected"), [("before", "default", 0.7838), ("at", "published", 0.6538)]
)
def test_uno_with_an_event_and_a_censoring_at_one_time(written, exponential, weights, protocol, expected):
    y, risk = written("1e 2e 2c 3e 4e"), np.array([5.0, 1, 2, 3, 0])
    assert metrics.uno_concordance(y, y, risk, weights=weights) == pytest.approx(expected, abs=5e-5)
    assert uno.score(exponential(risk), Scoring(y, y, protocol)) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("decimals", "weights"), [(1, "at"), (12, "before")])
def test_uno_matches_scikit_survival(cohort, decimals, weights):
    c = cohort(500, decimals)
    expected = concordance_index_ipcw(c.train.structured(), c.test.structured(), c.risk, tau=1.5)[0]
    assert metrics.uno_concordance(c.train, c.test, c.risk, 1.5, weights=weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"horizon": 3, "weights": "before"}, UndefinedError, r"\[0, 3\)"),
        ({"weights": "before"}, UndefinedError, r"event at 4 .*\[0, 3\)"),
        ({"horizon": 1}, UndefinedError, "horizon after 1"),
        ({"horizon": [1, 2]}, InputError, "one time"),
        ({"horizon": 2, "weights": "befor"}, InputError, 'mean "before"'),
    ],
)
def test_uno_refuses_what_it_cannot_weight(written, options, error, message):
    with pytest.raises(error, match=message):
        metrics.uno_concordance(written("1e 2e 3c"), written("1e 4e 5c"), [3, 2, 1], **options)


def test_uno_needs_no_weight_for_an_event_without_pairs(written):
    assert metrics.uno_concordance(written("1e 2e 3c"), written("1e 2e 5e"), [3, 2, 1]) == 1


def crossing_curves(risk):
    shape = np.random.default_rng(1).choice([0.5, 2], len(risk))
    return lambda times: np.exp(-np.exp(risk)[:, None] * times ** shape[:, None])


def antolini_by_brute_force(y, survival, read_at):
    at_earlier = survival(read_at).T
    credit = (np.sign(at_earlier - np.diag(at_earlier)[:, None]) + 1) / 2
    return credit[comparable(y)].mean()


@pytest.mark.parametrize("decimals", [1, 12])
def test_antolini_matches_brute_force_on_crossing_curves(cohort, monkeypatch, decimals):
    monkeypatch.setattr(reading, "BLOCK_VALUES", 2000)
    c = cohort(300, decimals)
    survival, times = crossing_curves(c.risk), c.test.time
    expected = pytest.approx(antolini_by_brute_force(c.test, survival, times), abs=1e-12)
    assert metrics.antolini_concordance(c.test, survival) == expected
    assert metrics.antolini_concordance(c.test, survival(times), times) == expected


def test_antolini_on_a_grid_reads_the_next_time(cohort):
    c, grid = cohort(300, 1), np.array([0.2, 0.25, 0.26, 1, 1.5])
    survival, read_at = crossing_curves(c.risk), grid.take(grid.searchsorted(c.test.time), mode="clip")
    expected = antolini_by_brute_force(c.test, survival, read_at)
    assert metrics.antolini_concordance(c.test, survival(grid), grid) == pytest.approx(expected, abs=1e-12)


def test_antolini_on_its_own_grid_is_close_to_exact(cohort, monkeypatch):
    c = cohort(2000)
    exact = metrics.antolini_concordance(c.test, crossing_curves(c.risk))
    monkeypatch.setattr(reading, "EXACT_VALUES", 0)
    assert len(metrics.antolini_times(c.test)) == 200
    assert metrics.antolini_concordance(c.test, crossing_curves(c.risk)) == pytest.approx(exact, abs=1e-3)


def test_antolini_is_harrell_under_proportional_hazards(cohort):
    c = cohort(300)
    assert metrics.antolini_concordance(c.test, c.truth.survival) == metrics.concordance(c.test, c.risk)


def test_antolini_needs_the_times_of_an_array(written):
    with pytest.raises(InputError, match="times is missing"):
        metrics.antolini_concordance(written("1e 2e"), [[0.5], [0.6]])
