"""Scores on times that were recorded in steps, and the size of the calibration test."""

import numpy as np
import pytest
from scipy.stats import chisquare

from robustsurv import Threat, metrics
from robustsurv.errors import InputError
from robustsurv.metrics.brier_score import brier_terms
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import RandomSurvivalForest
from robustsurv.outcomes import Outcomes
from robustsurv.registry import METRICS
from robustsurv.survival.risk_sets import kaplan_meier, step

VISITS = np.array([3, 6, 12, 24, 48, 1000])
RECORDS = {"exact": lambda t: t, "whole": np.ceil, "visits": lambda t: VISITS[np.searchsorted(VISITS, t)]}


def draw(generator, record, hazard=0.1, spread=0, follow_up=1e9, rows=300):
    rate = hazard * np.exp(spread * generator.normal(size=rows))
    death, censoring = RECORDS[record](generator.exponential(1 / rate)), generator.uniform(0, follow_up, rows)
    return rate, Outcomes(np.minimum(death, censoring), death <= censoring)


def rejected(trials, power=1, **design):
    generator, count = np.random.default_rng(0), 0
    for _ in range(trials):
        rate, y = draw(generator, **design)
        test = metrics.d_calibration_test(y, lambda t, rate=rate: np.exp(-power * rate[:, None] * t))
        count += test.p_value < 0.05
    return count / trials


DESIGNS = pytest.mark.parametrize(
    "design",
    [
        {"record": "whole"},
        {"record": "whole", "hazard": 0.7, "spread": 0.7},
        {"record": "whole", "hazard": 0.3, "spread": 0.7, "follow_up": 8},
        {"record": "visits", "spread": 0.5},
        {"record": "exact", "spread": 0.5, "follow_up": 5},
    ],
    ids=["whole units", "few steps", "censored between steps", "visits", "four in five censored"],
)


@DESIGNS
def test_the_true_curves_are_rejected_one_time_in_twenty(design):
    assert 0.025 <= rejected(500, **design) <= 0.08


@DESIGNS
@pytest.mark.parametrize("power", [0.5, 2])
def test_wrong_curves_are_rejected(design, power):
    assert rejected(40, power, **design) > 0.9


def test_kaplan_meier_is_flat_on_its_own_tied_rows():
    y = draw(np.random.default_rng(0), "visits")[1]
    result = metrics.d_calibration_test(y, lambda t: np.tile(step(*kaplan_meier(y), t, 1.0), (len(y), 1)))
    assert result.histogram == pytest.approx(np.full(10, 30))


def test_exact_uncensored_times_get_pearsons_test():
    rate, y = draw(np.random.default_rng(0), "exact")
    result = metrics.d_calibration_test(y, lambda t: np.exp(-rate[:, None] * t))
    counts = np.histogram(np.exp(-rate * y.time), 10, (0, 1))[0]
    assert (result.statistic, result.p_value) == pytest.approx(tuple(chisquare(counts)))


def test_an_array_must_hold_both_ends_of_each_step(exponential):
    rate, y = draw(np.random.default_rng(0), "whole")
    truth = exponential(np.log(rate))
    own = metrics.own_time_survival(y, truth.survival)
    interval = metrics.bootstrap(metrics.d_calibration, y, own, n_resamples=10)
    assert interval.estimate == metrics.d_calibration(y, truth.survival)
    with pytest.raises(InputError, match="events share the time"):
        metrics.d_calibration(y, np.exp(-rate * y.time))


def test_the_published_statistic_spreads_no_event(exponential):
    rate, y = draw(np.random.default_rng(0), "whole")
    expected = chisquare(np.histogram(np.exp(-rate * y.time), 10, (0, 1))[0]).statistic
    found = METRICS["d_calibration"].load()(exponential(np.log(rate)), Scoring(y, y, "published"))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", ["ibs", "nll"])
def test_the_true_curves_score_best_on_whole_units(exponential, name):
    rate, y = draw(np.random.default_rng(0), "whole", hazard=0.4, spread=0.5, rows=20_000)
    scoring, risk = Scoring(y[::2], y[1::2]), np.log(rate[1::2])
    scores = [METRICS[name].load()(exponential(risk + np.log(k)), scoring) for k in (1, 0.85, 1.15)]
    assert np.argmin(scores) == 0


def test_a_grid_of_few_times_can_be_attacked_and_certified():
    rate, y = draw(np.random.default_rng(0), "whole", hazard=0.7, spread=0.5, rows=100)
    X = np.log(rate)[:, None]
    assert len(metrics.brier_times(y)) < 10
    table = RandomSurvivalForest().fit(X, y).evaluate(X, y, Threat(eps=0.3), metrics=["ibs"])
    ibs = table.set_index("attack").value
    assert ibs["clean"] < ibs["strongest"] <= ibs["certified"]


def test_with_two_visits_the_true_curves_beat_nobody_dying():
    time = np.random.default_rng(0).exponential(3, 1000)
    y = Outcomes(np.ceil(time).clip(max=2), time <= 2)
    losses = brier_terms(Scoring(y, y)).read_losses
    true, immortal = (
        losses(lambda part, r=r: np.exp(-r * part.times) + np.zeros((1000, 1))) for r in (1 / 3, 0)
    )
    assert true.sum() == pytest.approx(np.exp(-1 / 3) * (1 - np.exp(-1 / 3)), abs=0.015)
    assert true.sum() < immortal.sum()
