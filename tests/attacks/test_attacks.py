from itertools import product

import numpy as np
import pytest
import torch

from robustsurv import Threat
from robustsurv.attacks.fgsm import loss_gradient
from robustsurv.attacks.reordering import least_concordant
from robustsurv.attacks.trial import Trial
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import Cox, ExponentialNet, KaplanMeier
from robustsurv.outcomes import Outcomes, as_outcomes
from robustsurv.survival.pairs import Pairs

COHORT = simulate(200, "exponential")


def test_fgsm_climbs_the_papers_loss_with_a_ranking_weight_of_one():
    model = ExponentialNet(epochs=3, time_unit=1).fit(COHORT.X, COHORT.y)
    test = Outcomes(COHORT.y["time"].round(1) + 0.1, COHORT.y["event"])
    x = model.encode(COHORT.X).requires_grad_()
    time, event, g = torch.tensor(test.time), torch.tensor(test.event * 1.0), model.predictor_.risk(x)
    survival = torch.exp(-time[:, None] * g.exp())
    pairs = event[:, None] * (time[:, None] < time) * torch.exp(survival.diag()[:, None] - survival)
    (expected,) = torch.autograd.grad((time * g.exp() - event * g).sum() + pairs.sum(), x)
    trial = Trial(model.predictor_, Scoring(test, test, "published"))
    torch.testing.assert_close(loss_gradient(trial, x.detach()), expected)


def test_max_hazard_keeps_the_order_of_a_linear_model_that_real_inputs_destroy():
    model = Cox().fit(COHORT.X, COHORT.y)
    attacks = ["max_hazard", "strongest"]
    clean, raised, real = model.evaluate(
        COHORT.X, COHORT.y, Threat(eps=0.5), attacks=attacks, metrics=["concordance"]
    )["value"]
    assert raised == pytest.approx(clean)
    assert real < 0.5 < 0.7 < clean


def test_reordering_comes_close_to_the_best_of_all_choices():
    gaps = []
    for seed in range(15):
        generator, rows = np.random.default_rng(seed), np.arange(6)
        pairs = Pairs(
            Outcomes(generator.permutation(6) + 1.0, np.append(generator.random(4) < 0.7, [True, True]))
        )
        risks = generator.normal(size=6) + np.array([[0], [-0.7], [0.7]])
        scores = {c: pairs.count(risks[c, rows]).concordance() for c in product(range(3), repeat=6)}
        found = scores[tuple(least_concordant(pairs, risks, np.zeros(6, dtype=int), generator))]
        assert found <= scores[(0,) * 6]
        gaps.append(found - min(scores.values()))
    assert np.median(gaps) == 0
    assert np.mean(gaps) < 0.03


def test_a_linear_models_radius_is_its_margin_over_its_slope():
    model = Cox().fit(COHORT.X, COHORT.y)
    margin = np.abs(model.predict(COHORT.X) - 0.2)
    slope = np.abs(model.state_["weight_0"][: len(model.preprocessor_.numeric_)]).sum()
    radius = model.certified_radius(COHORT.X, 0.2)
    np.testing.assert_allclose(radius, np.minimum(margin / slope, 4), atol=1e-4)
    assert (radius <= margin / slope).all()
    in_units = model.certified_radius(COHORT.X, 0.2, threat=Threat(tolerance={"x0": 2}), limit=1)
    np.testing.assert_allclose(in_units, np.minimum(margin / abs(2 * model.coef_[0]), 1), atol=1e-4)


def test_a_band_at_the_certified_radius_stays_on_the_patients_side():
    model, rows = ExponentialNet(epochs=5).fit(COHORT.X, COHORT.y), COHORT.X[:8]
    radii = model.certified_radius(rows, 0.6, time=1)
    assert radii.min() > 0
    for row, radius in enumerate(radii):
        low, high = model.survival_bounds(rows[row : row + 1], [1], Threat(eps=radius))
        assert (low < 0.4) == (high < 0.4)


def test_a_constant_model_is_certified_up_to_the_limit():
    model = KaplanMeier().fit(COHORT.X, COHORT.y)
    assert (model.certified_radius(COHORT.X, 0.5, time=1, limit=7) == 7).all()
    with pytest.raises(InputError, match="probability"):
        model.certified_radius(COHORT.X, 50, time=1)


def test_rows_without_comparable_pairs_get_a_reason_for_every_attack():
    model = Cox().fit(COHORT.X, COHORT.y)
    y = as_outcomes(COHORT.y[:3])
    tied = Outcomes(0 * y.time + 0.5, y.event | True)
    scores = model.evaluate(COHORT.X[:3], tied, Threat(eps=0.1), y_train=COHORT.y).set_index("metric")
    assert scores.loc["concordance", "note"].str.contains("no comparable pairs").all()
    assert scores.loc["nll", "value"].notna().all()
