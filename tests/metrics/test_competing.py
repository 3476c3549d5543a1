"""Scores for one of several causes, against R, other libraries, brute force and known incidences."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competing_cohort import mgus2, simulate
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sksurv.nonparametric import cumulative_incidence_competing_risks

from robustsurv import metrics
from robustsurv.assessment.measures import SCORES
from robustsurv.assessment.performance import performance, point_values
from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.metric import as_metric
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import CauseSpecific, Cox
from robustsurv.outcomes import as_outcomes

FROM_R = json.loads((Path(__file__).parents[1] / "reference/competing.json").read_text())
AT = 120.5


def as_in_r(times):
    table = mgus2().dropna(subset="mspike")
    y = table[["time", "event"]].assign(time=table["time"] + (times == "untied") * table["id"] / 1e4)
    return table, y, 1 - np.exp(-np.exp(-2.2 + 0.9 * table["mspike"] - 0.025 * table["age"])).to_numpy()


def small(seed, rows=40):
    """With many ties, in time and in risk."""
    generator = np.random.default_rng(seed)
    y = pd.DataFrame({"time": generator.integers(1, 9, rows), "event": generator.integers(0, 4, rows)})
    return y, generator.integers(1, 7, rows) / 8


@pytest.mark.parametrize("times", FROM_R)
def test_scores_are_those_of_r(times):
    (_, y, risk), known = as_in_r(times), FROM_R[times]
    found = {
        "observed": metrics.aalen_johansen(y, AT, cause=1)[0],
        "auc": metrics.auc(y, y, risk, AT, cause=1)[0],
        "brier": metrics.incidence_brier(y, risk, [AT], cause=1)[0],
        "scaled_brier": metrics.scaled_brier(y, risk, AT, cause=1),
        "concordance": metrics.concordance(y, risk, cause=1),
        "slope": metrics.calibration_slope(y, risk, AT, cause=1),
        "net_benefit": metrics.net_benefit(y, risk, AT, 0.08, cause=1),
    }
    assert found == pytest.approx({name: known[name] for name in found}, abs=1e-6)
    assert metrics.observed_expected(y, risk, AT, cause=1) == pytest.approx(known["observed"] / risk.mean())
    # pec reads G at the event in one of a pair's two weights, which shows where times tie.
    weighted = metrics.uno_concordance(y, y, risk, AT, cause=1)
    assert weighted == pytest.approx(known["weighted_concordance"], abs=1e-3 if times == "tied" else 1e-6)
    scores = performance(y, risk, AT, threshold=0.08, cause=1)
    for name in ("auc", "brier", "net_benefit"):
        assert scores.scores[name].value == pytest.approx(found[name])
    assert scores.scores["uno"].value == pytest.approx(weighted)
    for name, score in [("observed", scores.observed_risk), ("slope", scores.scores["calibration_slope"])] + [
        (name, scores.scores[name]) for name in ("auc", "brier")
    ]:
        assert (score.high - score.low) / 3.92 == pytest.approx(known[f"{name}_error"], rel=0.02)


@pytest.mark.parametrize("times", FROM_R)
def test_cox_incidences_are_those_of_rs_multistate_model(times):
    table, y, _ = as_in_r(times)
    X = table[["age", "mspike"]]
    model = CauseSpecific(Cox(alpha=0, ties="breslow")).fit(X, y)
    assert_allclose(
        model.predict_incidence(X[:4], [12, AT, 240], 1), FROM_R[times]["cox_incidence"], atol=1e-7
    )


@pytest.mark.parametrize("seed", range(5))
def test_observed_incidences_are_scikit_survivals(seed):
    y = small(seed)[0]
    times, known = cumulative_incidence_competing_risks(y["event"].to_numpy(), y["time"].to_numpy(float))
    for cause in (1, 2, 3):
        assert_allclose(metrics.aalen_johansen(y, times, cause=cause), known[cause], atol=1e-12)
    with pytest.raises(UndefinedError, match="no row is followed beyond 8"):
        metrics.aalen_johansen(y, [9], cause=1)


@pytest.mark.parametrize("seed", range(10))
def test_concordance_counts_wolbers_pairs(seed):
    (y, risk), credit = small(seed), []
    for (i, a), (j, b) in product(y.iterrows(), repeat=2):
        later = b.time > a.time or (b.time == a.time and b.event == 0)
        if a.event == 2 and (later or b.event in (1, 3)):
            credit.append((risk[i] > risk[j]) + (risk[i] == risk[j]) / 2)
    assert metrics.concordance(y, risk, cause=2) == pytest.approx(np.mean(credit))


def test_censored_scores_estimate_those_of_the_whole_follow_up():
    cohort = simulate(20_000)
    risk = cohort.incidence([1.5])[:, 0]
    had = ((cohort.uncensored["time"] <= 1.5) & (cohort.uncensored["event"] == 1)).to_numpy()
    found = point_values(cohort.y, risk, 1.5, threshold=0.3, cause=1)
    assert found["auc"] == pytest.approx(roc_auc_score(had, risk), abs=0.005)
    assert found["brier"] == pytest.approx(np.mean((had - risk) ** 2), abs=0.002)
    assert found["uno"] == pytest.approx(
        point_values(cohort.uncensored, risk, 1.5, cause=1)["concordance"], abs=0.004
    )
    assert found["net_benefit"] == pytest.approx(np.mean((risk >= 0.3) * (had - 0.3) / 0.7), abs=0.005)
    assert found["observed_expected"] == pytest.approx(1, abs=0.025) and found["ici"] < 0.01
    assert found["calibration_slope"] == pytest.approx(1, abs=0.05)


def test_the_true_incidence_has_the_best_brier_score():
    cohort = simulate(5000)
    times = metrics.brier_times(cohort.y, cause=1)
    true, as_if_censored = cohort.incidence(times), -np.expm1(-np.outer(cohort.rates[0], times))
    rivals = (true, as_if_censored, 0.8 * true, true**0.8, np.broadcast_to(true.mean(0), true.shape))
    best, *others = (metrics.integrated_incidence_brier(cohort.y, each, times, cause=1) for each in rivals)
    assert best < min(others)


def test_intervals_cover_the_truth():
    large = simulate(200_000)
    truth = point_values(large.uncensored, large.incidence([1.5])[:, 0], 1.5, threshold=0.3, cause=1)
    truth |= {"ici": 0, "calibration_slope": 1, "observed_expected": 1}
    names, covered = [name for name in SCORES if name not in ("concordance", "e50", "e90")], []
    for seed in range(1, 121):
        cohort = simulate(400, seed)
        scores = performance(cohort.y, cohort.incidence([1.5])[:, 0], 1.5, threshold=0.3, cause=1).scores
        covered.append([scores[name].low <= truth[name] <= scores[name].high for name in names])
    assert np.mean(covered, axis=0).min() >= 0.89, dict(zip(names, np.mean(covered, axis=0), strict=True))


@pytest.mark.parametrize("name", ["concordance", "uno", "auc", "brier", "net_benefit"])
def test_an_interval_is_as_wide_as_the_jackknifes(name):
    cohort = simulate(150)
    y, risk, fold = as_outcomes(cohort.y, 1), cohort.incidence([1.5])[:, 0], np.arange(150) % 2
    score = performance(y, risk, 1.5, threshold=0.3, fold=fold).scores[name]
    without = [np.delete(np.arange(150), row) for row in range(150)]
    values = [point_values(y[r], risk[r], 1.5, name, threshold=0.3, fold=fold[r])[name] for r in without]
    assert (score.high - score.low) / (2 * 1.976) == pytest.approx(np.std(values) * np.sqrt(149), rel=0.05)


def test_without_a_competing_event_a_cause_changes_no_score():
    y, risk = small(0, 200)
    y = y.assign(event=y["event"].clip(upper=1))
    plain, of_cause = (point_values(y, risk, 5, threshold=0.3, cause=cause) for cause in (None, 1))
    same = [name for name in SCORES if name not in ("calibration_slope", "ici", "e50", "e90")]
    assert [of_cause[name] for name in same] == pytest.approx([plain[name] for name in same])


@pytest.mark.parametrize("name", ["concordance", "uno", "ibs"])
@pytest.mark.parametrize("seed", range(4))
def test_no_choice_within_a_band_beats_its_certificate(name, seed):
    y, low = small(seed, 9)
    y.loc[:2, "time"], y.loc[:2, "event"] = [1, 2, 3], [2, 1, 1]
    outcomes, metric = as_outcomes(y, 1), as_metric(name)
    scoring = Scoring(outcomes, outcomes)

    def at(risk):
        return Forecast(risk, lambda times: np.outer(risk, times))

    worst = (min if metric.higher_is_better else max)(
        metric(at(low + 0.2 * np.array(ends)), scoring) for ends in product((0, 1), repeat=9)
    )
    certified = metric.certify(Band(at(low), at(low + 0.2)), scoring)
    assert certified <= worst + 1e-12 if metric.higher_is_better else certified >= worst - 1e-12
    assert metric.certify(Band(at(low), at(low)), scoring) == pytest.approx(metric(at(low), scoring))


def test_the_bootstrap_keeps_the_codes():
    y, risk = small(0, 200)
    found = metrics.bootstrap(lambda y, risk: metrics.concordance(y, risk, cause=3), y, risk, n_resamples=50)
    assert found.low < found.estimate == metrics.concordance(y, risk, cause=3) < found.high


def test_codes_need_a_cause_and_a_cause_needs_events():
    y, risk = small(0)
    with pytest.raises(InputError, match=r"0, 1, 2, 3.*cause="):
        metrics.concordance(y, risk)
    with pytest.raises(InputError, match="cause must be"):
        metrics.concordance(y, risk, cause=0)
    with pytest.raises(UndefinedError, match="No row has the cause 4"):
        metrics.concordance(y, risk, cause=4)
    with pytest.raises(InputError, match="incidence runs from"):
        metrics.incidence_brier(y, 9 * risk, [3], cause=1)
