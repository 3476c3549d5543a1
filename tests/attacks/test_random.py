"""The attack `random`: what it draws, and what it reports."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from robustsurv import Metric, Threat
from robustsurv.attacks.attack import as_attack
from robustsurv.attacks.random_errors import drawn_rows
from robustsurv.attacks.row_region import RowRegion
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import Cox, KaplanMeier

COHORT = simulate(120, "weibull")
MODEL = Cox().fit(COHORT.X, COHORT.y)


def drawn(model, threat, rows=2000):
    """Raw values of two draws for many copies of one patient, who is at stage 2 and site a."""
    stage = np.resize([2, 1, 3, 4, 3], 120)
    X = pd.DataFrame({"age": COHORT.X["x0"] - COHORT.X["x0"][0], "stage": stage, "grade": stage.astype(str)})
    model.fit(X.assign(site=np.resize(list("abc"), 120)), COHORT.y)
    region = model.region(X.assign(site="a").iloc[[0] * rows].reset_index(drop=True), threat)
    points = list(drawn_rows(region, 2, seed=0))
    for each in points:
        torch.testing.assert_close(RowRegion(region).project(each), each, rtol=0, atol=1e-12)
    encoder = model.preprocessor_
    raw = torch.cat(points).numpy() * encoder.divisor_ + encoder.offset_
    return raw[:, 0], raw[:, 1].round(9), raw[:, 2:6].argmax(1) + 1, raw[:, 6:].argmax(1)


def test_a_number_is_uniform_on_what_its_range_leaves_and_a_twin_on_the_levels_within_reach():
    threat = Threat(tolerance={"age": 2, "stage": 1}, ranges={"age": (-0.5, None)})
    age, stage, grade, site = drawn(KaplanMeier(), threat)
    assert stats.kstest(age[:2000], stats.uniform(-0.5, 2.5).cdf).pvalue > 0.01
    assert age.mean() == pytest.approx(0.75)
    assert (stage == grade).all()
    assert np.bincount(grade, minlength=5) / 4000 == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3, 0], abs=0.025)
    assert (site == 0).all()


def test_a_change_picks_a_field_and_then_any_of_its_levels():
    _, stage, grade, site = drawn(KaplanMeier(), Threat(category_changes=1))
    assert (stage == grade).all()
    expected = {
        (2, 0): 1 / 8 + 1 / 6,
        (1, 0): 1 / 8,
        (3, 0): 1 / 8,
        (4, 0): 1 / 8,
        (2, 1): 1 / 6,
        (2, 2): 1 / 6,
    }
    shares = {levels: count / 4000 for levels, count in Counter(zip(grade, site, strict=True)).items()}
    assert shares == pytest.approx(expected, abs=0.025)


def risks_seen(model, radii, seed=0, **options):
    seen = []
    spy = Metric(lambda forecast, scoring: seen.append(forecast.risk) or 0, higher_is_better=None)
    trial = Trial(model.predictor_, Scoring(COHORT.y, COHORT.y), seed=seed)
    regions = {eps: model.region(COHORT.X, Threat(eps=eps)) for eps in radii}
    sweep_trial(trial, regions, [as_attack("random", options)], [spy])
    return np.array(seen[1:]) - seen[0]


def test_every_eps_and_every_model_of_a_seed_meets_the_same_draws():
    small, large = np.split(risks_seen(MODEL, [0.1, 0.4], draws=3), 2)
    np.testing.assert_allclose(large, 4 * small, atol=1e-8)
    np.testing.assert_array_equal(risks_seen(MODEL, [0.4], draws=3), large)
    assert np.abs(risks_seen(MODEL, [0.4], seed=1, draws=3) - large).mean() > 0.05
    other = Cox().fit(COHORT.X, COHORT.y)
    other.predictor_.network.layers[0].weight.mul_(2)
    np.testing.assert_allclose(risks_seen(other, [0.4], draws=3), 2 * large, atol=1e-8)


def test_the_score_is_the_mean_over_draws():
    hazard = Metric(lambda forecast, scoring: np.exp(forecast.risk).mean(), higher_is_better=None)
    many = as_attack("random", {"draws": 200})
    threat = Threat(tolerance={"x0": 2})
    clean, noisy = MODEL.evaluate(COHORT.X, COHORT.y, threat, attacks=[many], metrics=[hazard])["value"]
    reach = 2 * MODEL.coef_[0]
    assert np.sinh(reach) / reach > 1.1
    assert noisy == pytest.approx(clean * np.sinh(reach) / reach, rel=0.01)


def test_a_model_that_ignores_its_inputs_keeps_its_exact_scores():
    model = KaplanMeier().fit(COHORT.X, COHORT.y)
    table = model.evaluate(COHORT.X, COHORT.y, Threat(eps=1), attacks=["random", "strongest"])
    assert (table.groupby("metric")["value"].nunique() == 1).all()


@pytest.mark.parametrize("draws", [0, 2.5, "4", True])
def test_a_bad_number_of_draws_is_named(draws):
    with pytest.raises(InputError, match="draws must be a whole number"):
        risks_seen(MODEL, [0.1], draws=draws)
