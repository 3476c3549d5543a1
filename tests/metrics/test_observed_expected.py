"""The interval of observed over expected: its variance, its coverage and its power."""

import numpy as np
import pytest
from lifelines import AalenJohansenFitter
from scipy.stats import t as student

from robustsurv.assessment.measures import _score
from robustsurv.assessment.performance import performance
from robustsurv.assessment.sample import Sample
from robustsurv.metrics.follow_up import FollowUp
from robustsurv.outcomes import Outcomes


def draw(generator, patients=200, risk=0.4, censoring=3.0, spread=0.5, competing=0.0, visits=1):
    """Outcomes, the true risks by time 1, and each row's patient, whose rows share their luck."""
    patient = np.arange(patients).repeat(visits)
    hazard = -np.log1p(-risk) * np.exp(spread * generator.normal(size=len(patient)))
    total = hazard + competing
    time, own = generator.exponential(size=patients)[patient] / total, generator.random(patients)[patient]
    end = generator.uniform(0, censoring, patients)[patient]
    codes = (time <= end) * np.where(own < hazard / total, 1, 2)
    y = Outcomes.of_codes(np.minimum(time, end), codes, 1)
    return y if competing else Outcomes(y.time, y.event), hazard / total * -np.expm1(-total), patient


def intervals(repeats, predicted=None, **setting):
    generator, found = np.random.default_rng(0), []
    for _ in range(repeats):
        y, risk, patient = draw(generator, **setting)
        sample = Sample(FollowUp(y, 1.0), risk if predicted is None else 0 * risk + predicted, patient)
        score = _score(sample, "observed_expected", None)
        found += [] if score.low is None else [(score.low, score.high)]
    assert len(found) > 0.8 * repeats
    return np.array(found).T


def log_variance(y):
    """Of the observed risk, as the interval of the ratio has it."""
    rows, score = len(y), performance(y, np.full(len(y), 0.3), 1).scores["observed_expected"]
    return (np.log(score.high / score.low) / 2 / student.ppf(0.975, rows - 1)) ** 2 * (rows - 1) / rows


@pytest.mark.parametrize("decimals", [1, 9])
def test_the_variance_is_greenwoods(decimals):
    y = draw(np.random.default_rng(1), risk=0.7)[0]
    y = Outcomes(y.time.round(decimals), y.event)
    times, events = np.unique(y.time[y.event & (y.time <= 1)], return_counts=True)
    at_risk = (y.time >= times[:, None]).sum(1)
    survival = np.prod(1 - events / at_risk)
    greenwood = survival**2 * np.sum(events / at_risk / (at_risk - events))
    assert log_variance(y) == pytest.approx(greenwood / (1 - survival) ** 2)


def test_where_causes_compete_it_is_aalen_johansens():
    y = draw(np.random.default_rng(1), competing=1)[0]
    fitted = AalenJohansenFitter().fit(y.time, y.codes, 1)
    risk, variance = (each.loc[:1].iloc[-1].item() for each in (fitted.cumulative_density_, fitted.variance_))
    assert log_variance(y) == pytest.approx(variance / risk**2, rel=1e-6)


def test_it_shows_67_percent_predicted_where_78_is_true():
    assert (intervals(400, 0.67, risk=0.78, spread=0, censoring=1e9)[0] > 1).mean() > 0.93


@pytest.mark.parametrize(
    "setting",
    [
        {"risk": 0.78, "spread": 0, "censoring": 1e9},
        {"spread": 1},
        {"risk": 0.02},
        {"censoring": 1.1},
        {"risk": 0.97, "spread": 0, "censoring": 1e9},
        {"competing": 1},
        {"patients": 60, "visits": 4},
    ],
    ids=str,
)
def test_it_holds_the_true_ratio_95_times_in_100(setting):
    low, high = intervals(600, **setting)
    assert 0.92 < ((low <= 1) & (high >= 1)).mean() < 0.98


def test_where_all_have_the_event_it_follows_the_rule_of_three():
    y = Outcomes(np.linspace(0.1, 1, 100), np.ones(100, bool))
    score = performance(y, np.full(100, 0.98), 1).scores["observed_expected"]
    assert 0.98 * score.low == pytest.approx(0.97, abs=0.001)
