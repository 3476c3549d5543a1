"""The curves by predicted risk, against lifelines, a jackknife and the scores at the horizon."""

import numpy as np
import pytest
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit

from robustsurv.assessment import observed_curves
from robustsurv.assessment.performance import performance
from robustsurv.outcomes import Outcomes


def cohort(seed, rows=240, competing=False):
    generator = np.random.default_rng(seed)
    risk = generator.uniform(0.1, 0.7, rows)
    other = generator.exponential(12 if competing else 1e9, rows)
    ends = np.array([generator.uniform(0, 14, rows), generator.exponential(-5 / np.log1p(-risk)), other])
    return Outcomes.of_flags(
        ends.min(0), ends.argmin(0) == 1, ends.argmin(0) == 2 if competing else None
    ), risk


def curves(y, risk, at=5, **options):
    return performance(y, risk, at, cause=y.cause, **options).observed_curves


def members(group, risk):
    return (risk >= (group.lowest or 0)) & (risk < (group.below or 2))


def variances(group, patients):
    """What the intervals imply, or NaN without one."""
    risk, high = np.array([group.risk, group.high], dtype=float)
    with np.errstate(all="ignore"):
        error = (logit(high) - logit(risk)) * risk * (1 - risk) / stats.t.ppf(0.975, patients - 1)
    return error**2 * (patients - 1) / patients


@pytest.mark.parametrize(("seed", "threshold"), [(0, None), (1, 0.3), (2, 0.55)])
def test_survival_its_variance_and_the_numbers_at_risk_are_lifelines(seed, threshold):
    y, risk = cohort(seed)
    y = Outcomes(y.time.round(1), y.event)  # ties, also with the curve's own times
    found = curves(y, risk, threshold=threshold)
    assert len(found.groups) == (2 if threshold else 4) and 5 in found.times and found.times[-1] > 5
    assert sum(group.at_risk[0] for group in found.groups) == len(y)
    for group in found.groups:
        own, times = y[members(group, risk)], found.times[: len(group.risk)]
        fit = KaplanMeierFitter().fit(own.time, own.event)
        survival, table = fit.predict(times).to_numpy(), fit.event_table
        assert_allclose(group.risk, 1 - survival, atol=1e-12)
        assert group.at_risk == tuple(table["removed"][table.index >= time].sum() for time in found.times)
        sums = (table["observed"] / table["at_risk"] / (table["at_risk"] - table["observed"])).cumsum()
        greenwood, ours = survival**2 * sums.asof(list(times)).to_numpy(), variances(group, len(own))
        assert np.isfinite(ours).sum() > 40
        assert_allclose(ours[np.isfinite(ours)], greenwood[np.isfinite(ours)])


def test_where_causes_compete_it_is_aalen_and_johansens():
    y, risk = cohort(3, competing=True)
    found = curves(y, risk, threshold=0.4)
    for group in found.groups:
        own, times = y[members(group, risk)], list(found.times[: len(group.risk)])
        fit = AalenJohansenFitter().fit(own.time, own.codes, event_of_interest=1)
        assert_allclose(group.risk, fit.cumulative_density_.iloc[:, 0].asof(times), atol=1e-12)
        ours = variances(group, len(own))
        assert_allclose(ours[np.isfinite(ours)], fit.variance_.asof(times)[np.isfinite(ours)], rtol=1e-6)


@pytest.mark.parametrize("competing", [False, True])
def test_one_curve_passes_through_the_observed_risk_of_patients_with_several_rows(competing, monkeypatch):
    monkeypatch.setattr(observed_curves, "_CELLS_AT_ONCE", 5000)
    y, _ = cohort(4, competing=competing)
    y = Outcomes(y.time.round(), y.event, y.competing, y.cause)
    patient = y.time.argsort().argsort() // 3
    measured = performance(y, np.full(len(y), 0.4), 4.7, threshold=0.3, patient=patient, cause=y.cause)
    (group,), place = measured.observed_curves.groups, measured.observed_curves.times.index(4.7)
    score = measured.observed_risk
    assert_allclose(
        [group.risk[place], group.low[place], group.high[place]], [score.value, score.low, score.high]
    )


def test_no_group_is_small_and_equal_risks_stay_together():
    y, risk = cohort(5)
    few_above = curves(y, risk, threshold=float(np.sort(risk)[-9]))
    assert [group.at_risk[0] for group in few_above.groups] == pytest.approx([60] * 4, abs=2)
    tied = curves(y, np.repeat([0.2, 0.5, 0.9], [200, 35, 5]))
    assert [(group.below, group.at_risk[0]) for group in tied.groups] == [(0.35, 200), (None, 40)]
    assert len(curves(y[:59], risk[:59]).groups) == 1 and curves(y[:9], risk[:9], at=1) is None


def test_a_curve_ends_with_its_follow_up_and_shows_no_patients_time():
    y, risk = cohort(6)
    short = np.where(risk < 0.3, y.time.clip(max=2.0137), y.time)
    found = curves(Outcomes(short, y.event & (short == y.time)), risk, threshold=0.3)
    assert found.times[len(found.groups[0].risk) - 1] == 2 and found.groups[0].at_risk[-1] == 0
    assert not set(found.times) & set(short) and set(found.ticks) <= set(found.times)
    everyone = curves(Outcomes(short, y.event | (risk < 0.3)), risk, threshold=0.3).groups[0]
    assert everyone.risk[-1] == pytest.approx(1) and everyone.low[-1] is None
