"""Predictions that come from several folds' models, or that reach 0 or 1."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sksurv.metrics import concordance_index_censored

from robustsurv import metrics
from robustsurv.assessment.performance import performance, point_values
from robustsurv.errors import InputError
from robustsurv.metrics.follow_up import FollowUp, estimate_auc, estimate_uno
from robustsurv.metrics.recalibration import cloglog, estimate_slope
from robustsurv.outcomes import Outcomes

ROWS = 200
FOLD = np.arange(ROWS) % 5


def cohort(rate=0.7, rows=ROWS):
    """Outcomes, and the true risks by time 1."""
    generator = np.random.default_rng(0)
    hazard = rate * np.exp(generator.normal(size=rows))
    event, censoring = generator.exponential(1 / hazard), generator.uniform(0, 3, rows)
    return Outcomes(np.minimum(event, censoring), event <= censoring), -np.expm1(-hazard)


def test_a_cross_validated_constant_ranks_like_chance_and_has_no_slope():
    y = cohort()[0]
    risk = np.array([FollowUp(y[k != FOLD], 1).risk().value for k in range(5)])[FOLD]
    assert point_values(y, risk, 1, "auc")["auc"] < 0.48
    scores = performance(y, risk, 1, fold=FOLD, groups={"half": np.arange(ROWS) < 100}).subgroups[0].scores
    assert [scores[name].value for name in ("concordance", "uno", "auc")] == [0.5] * 3
    assert all("in a fold" in scores[name].note for name in ("calibration_slope", "ici"))
    with pytest.raises(InputError, match="fold is missing in 40"):
        performance(y, risk, 1, fold=np.where(FOLD, FOLD, np.nan))


def test_scores_within_folds_are_those_of_other_libraries():
    y, risk = cohort()
    cut = FollowUp(y, 1)
    time, found = cut.outcomes.time, point_values(y, risk, 1, fold=FOLD)
    counts = [concordance_index_censored(*(v[k == FOLD] for v in (cut.event, time, risk))) for k in range(5)]
    right, wrong = np.sum(counts, axis=0)[1:3]
    assert found["concordance"] == pytest.approx(right / (right + wrong))
    table = pd.DataFrame({"time": time, "event": cut.event, "score": cloglog(risk), "fold": FOLD})
    fitted = CoxPHFitter().fit(table, "time", "event", strata="fold", robust=True)
    assert found["calibration_slope"] == pytest.approx(fitted.params_["score"], rel=1e-4)
    error = np.linalg.norm(estimate_slope(cut, risk, FOLD).influence())
    assert error == pytest.approx(fitted.standard_errors_["score"], rel=1e-3)


@pytest.mark.parametrize("estimate", [estimate_uno, estimate_auc])
def test_errors_within_folds_are_the_jackknifes(estimate):
    y, risk = cohort()
    cut = FollowUp(y, 1)
    without = [estimate(cut[rows], risk[rows], FOLD[rows]).value for rows in ~np.eye(ROWS, dtype=bool)]
    error = np.linalg.norm(estimate(cut, risk, FOLD).influence())
    assert error == pytest.approx(np.std(without) * np.sqrt(ROWS - 1), rel=0.07)


@pytest.mark.parametrize(("rate", "step"), [(0.05, 0.01), (0.7, 0.1), (3, 0.02)])
def test_risks_that_round_to_an_end_hardly_change_the_calibration(rate, step):
    y, risk = cohort(rate, 2000)
    rounded = (risk / step).round() * step
    exact, found = (performance(y, each, 1) for each in (risk, rounded))
    for name, tolerance in (("calibration_slope", 0.06), ("ici", 0.01)):
        assert found.scores[name].value == pytest.approx(exact.scores[name].value, abs=tolerance)
        assert f"0 or 1 in {np.isin(rounded, (0, 1)).sum()} of 2,000" in found.scores[name].note
        assert (exact.scores[name].note is None) == (risk.max() < 1)
    assert np.isfinite([found.calibration.low, found.calibration.high]).all()


def test_one_wrong_zero_does_not_decide_the_slope():
    y, risk = cohort()
    before = metrics.calibration_slope(y, risk, 1)
    risk[np.flatnonzero(y.event & (y.time < 1))[0]] = 0
    assert metrics.calibration_slope(y, risk, 1) > 0.85 * before
