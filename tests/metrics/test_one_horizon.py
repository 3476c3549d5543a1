"""The measures of a predicted probability at one horizon, against other libraries and closed forms."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from sksurv import metrics as sksurv

from robustsurv import metrics
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics import decisions, recalibration
from robustsurv.metrics.follow_up import (
    FollowUp,
    estimate_auc,
    estimate_brier,
    estimate_harrell,
    estimate_scaled_brier,
    estimate_uno,
)
from robustsurv.outcomes import Outcomes

AT = 1.0
ESTIMATES = [
    estimate_harrell,
    estimate_uno,
    estimate_auc,
    estimate_brier,
    estimate_scaled_brier,
    recalibration.estimate_ratio,
    lambda follow_up, probability: decisions.estimate_benefit(follow_up, probability, 0.5),
]


@pytest.fixture
def draw(cohort):
    def outcomes_and_truth(rows, decimals=12):
        drawn = cohort(rows, decimals)
        return drawn.test, -np.expm1(-np.exp(drawn.risk.clip(max=3)) * AT)

    return outcomes_and_truth


def cut_table(y, **columns):
    return pd.DataFrame({"time": y.time.clip(max=AT), "event": y.event & (y.time <= AT), **columns})


def kaplan_meier_risk(y):
    return 1 - KaplanMeierFitter().fit(y.time, y.event).predict(AT)


@pytest.mark.parametrize("decimals", [1, 12])
def test_ratio_and_net_benefit_follow_kaplan_meier(draw, decimals):
    y, probability = draw(300, decimals)
    risk = kaplan_meier_risk(y)
    assert metrics.observed_expected(y, probability, AT) == pytest.approx(risk / probability.mean())
    thresholds = np.array([np.sort(probability)[150], 0.2, 1 - 1e-12])
    curve, odds = metrics.decision_curve(y, probability, AT, thresholds), thresholds / (1 - thresholds)
    for place in (0, 1):
        treated = probability >= thresholds[place]
        ill = kaplan_meier_risk(y[treated])
        expected = treated.mean() * (ill - (1 - ill) * odds[place])
        assert curve.model[place] == pytest.approx(expected)
        assert metrics.net_benefit(y, probability, AT, thresholds[place]) == pytest.approx(expected)
    assert curve.treat_all == pytest.approx(risk - (1 - risk) * odds)
    assert curve.model[2] == 0 and not curve.treat_none.any()


@pytest.mark.parametrize("decimals", [1, 12])
def test_slope_matches_lifelines(draw, decimals):
    y, probability = draw(200, decimals)
    table = cut_table(y, score=np.log(-np.log1p(-probability)))
    fitted = CoxPHFitter().fit(table, "time", "event", robust=decimals == 12)
    assert metrics.calibration_slope(y, probability, AT) == pytest.approx(fitted.params_["score"], abs=1e-4)
    if decimals == 12:
        influence = recalibration.estimate_slope(FollowUp(y, AT), probability).influence()
        assert np.linalg.norm(influence) == pytest.approx(fitted.standard_errors_["score"], rel=1e-3)


def test_curve_matches_lifelines_on_a_natural_spline(draw):
    y, truth = draw(300)
    probability = truth**2
    score = np.log(-np.log1p(-probability))
    low, middle, high = np.quantile(score, [0.1, 0.5, 0.9])

    def piece(knot):
        return ((score - knot).clip(0) ** 3 - (score - high).clip(0) ** 3) / (high - knot)

    table = cut_table(y, score=score, bend=piece(low) - piece(middle))
    fitted = CoxPHFitter().fit(table, "time", "event")
    expected = 1 - fitted.predict_survival_function(table, [AT]).to_numpy()[0]
    assert metrics.calibration_curve(y, probability, AT) == pytest.approx(expected, abs=1e-4)
    assert metrics.calibration_curve(y, probability, AT, probability[3]) == pytest.approx(expected[3], 1e-3)
    errors, index = np.abs(expected - probability), metrics.ici(y, probability, AT)
    assert [index.ici, index.e50, index.e90] == pytest.approx(
        [errors.mean(), *np.quantile(errors, [0.5, 0.9])], abs=1e-4
    )


def test_scaled_brier_matches_scikit_survival(draw):
    y, probability = draw(300)
    rows = y.structured()
    model, null = (
        sksurv.brier_score(rows, rows, 1 - risk, AT)[1][0]
        for risk in (probability, np.full(300, kaplan_meier_risk(y)))
    )
    assert metrics.scaled_brier(y, probability, AT) == pytest.approx(1 - model / null)


def test_estimates_equal_the_general_metrics_under_ties(draw):
    y, probability = draw(500, decimals=1)
    follow_up = FollowUp(y, AT)
    cut = follow_up.outcomes
    assert [estimate(follow_up, probability).value for estimate in ESTIMATES[:4]] == pytest.approx(
        [
            metrics.concordance(cut, probability),
            metrics.uno_concordance(cut, cut, probability),
            metrics.auc(cut, cut, probability, [AT])[0],
            metrics.brier(cut, cut, 1 - probability, [AT])[0],
        ]
    )


@pytest.mark.parametrize("estimate", ESTIMATES)
def test_influence_is_the_derivative_by_a_rows_weight(draw, estimate):
    y, probability = draw(40, decimals=1)
    copies = np.tile(np.arange(40), 30)

    def value(rows):
        return estimate(FollowUp(y[rows], AT), probability[rows]).value

    differences = [(value(np.append(copies, row)) - value(np.delete(copies, row))) * 15 for row in range(40)]
    assert estimate(FollowUp(y, AT), probability).influence() == pytest.approx(differences, abs=2e-5)


def test_the_curves_influence_is_close_to_the_jackknifes(draw):
    y, probability = draw(150, decimals=1)
    follow_up = FollowUp(y, AT)
    curve = recalibration.SmoothCurve(follow_up, probability)
    columns, rows = curve.design(probability)[1:], np.arange(150)
    without = [recalibration.CoxFit(follow_up.outcomes[rows != row], columns[:, rows != row]) for row in rows]
    changes = np.array([curve.fit.parameters - fit.parameters for fit in without]).T
    errors = np.linalg.norm(curve.fit.influence() - changes, axis=1)
    assert (errors < 0.2 * np.linalg.norm(changes, axis=1)).all()


def test_true_risks_are_calibrated_and_distorted_ones_are_not(draw):
    y, truth = draw(20_000)
    assert metrics.observed_expected(y, truth, AT) == pytest.approx(1, abs=0.02)
    assert metrics.calibration_slope(y, truth, AT) == pytest.approx(1, abs=0.03)
    assert metrics.ici(y, truth, AT).ici < 0.01
    timid = -np.expm1(-np.sqrt(-np.log1p(-truth)))
    assert metrics.calibration_slope(y, timid, AT) == pytest.approx(2, abs=0.06)
    assert metrics.ici(y, timid, AT).ici == pytest.approx(np.abs(truth - timid).mean(), abs=0.01)


@pytest.mark.parametrize("shares", [(0.3, 0.7), (0.8, 0.15, 0.05)])
def test_a_score_with_few_levels_gets_each_levels_risk(shares):
    generator = np.random.default_rng(0)
    level = generator.choice(len(shares), 10_000, p=shares)
    hazard, levels = np.array([0.2, 1.0, 1.2])[: len(shares)], np.array([0.1, 0.2, 0.6])[: len(shares)]
    y = Outcomes(generator.exponential(1 / hazard[level]), np.ones(10_000, bool))
    assert metrics.calibration_curve(y, levels[level], AT, levels) == pytest.approx(-np.expm1(-hazard), 0.06)


def test_a_threshold_whose_treated_rows_all_leave_early_has_no_benefit(written):
    y, probability = written("1e 2c 3e 5c"), [0.8, 0.9, 0.3, 0.1]
    assert np.isnan(metrics.decision_curve(y, probability, 4, [0.2, 0.5]).model).tolist() == [False, True]
    with pytest.raises(UndefinedError, match="or more is followed"):
        metrics.net_benefit(y, probability, 4, 0.5)


@pytest.mark.parametrize(
    ("outcomes", "probability", "reason"),
    [
        ("1c 2c 5c 6e", [0.4, 0.3, 0.2, 0.1], "Nobody has the event"),
        ("1e 2e 3c 3e", [0.4, 0.1, 0.2, 0.3], "Nobody is followed"),
        ("1e 2e 5c 6e", [0.3, 0.3, 0.3, 0.1 + 0.2], "same predicted risk"),
        ("1e 2e 5c 6e", [0, 1, 1, 0], "Every predicted risk is exactly 0 or 1"),
        ("1e 2e 5c 6e", [0.4, 0.3, 0.2, 0.1], "does not converge"),
    ],
)
@pytest.mark.parametrize("metric", [metrics.calibration_slope, metrics.ici])
def test_an_undefined_fit_says_why(written, metric, outcomes, probability, reason):
    with pytest.raises(UndefinedError, match=reason):
        metric(written(outcomes), probability, 4)


@pytest.mark.parametrize(
    ("probability", "at", "threshold", "problem"),
    [
        ([20, 30], 1, 0.2, "outside"),
        ([0.2, np.nan], 1, 0.2, "NaN"),
        ([0.2], 1, 0.2, "shape"),
        ([0.2, 0.3], [1, 2], 0.2, "one time"),
        ([0.2, 0.3], 0, 0.2, "after 0"),
        ([0.2, 0.3], 1, 20, "For 20%, give 0.2"),
        ([0.2, 0.3], 1, np.nan, "above 0 and below 1, not nan"),
    ],
)
def test_bad_input_is_refused(written, probability, at, threshold, problem):
    with pytest.raises(InputError, match=problem):
        metrics.net_benefit(written("1e 2c"), probability, at, threshold)
