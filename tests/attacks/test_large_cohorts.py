import numpy as np
import pytest
import torch

from robustsurv import Threat, blocks
from robustsurv.attacks.fgsm import loss_gradient, ranking_gradient
from robustsurv.attacks.row_search import climb, random_corner
from robustsurv.attacks.trial import Trial
from robustsurv.data.simulation import simulate
from robustsurv.metrics import brier_score
from robustsurv.metrics import times as reading
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import DeepCoxMixtures, DeepSurvivalMachines, ExponentialNet
from robustsurv.outcomes import as_outcomes


def trial_of(model, cohort):
    outcomes = as_outcomes(cohort.y)
    return Trial(model.predictor_, Scoring(outcomes, outcomes))


@pytest.mark.parametrize("family", [ExponentialNet, DeepSurvivalMachines, DeepCoxMixtures])
def test_the_size_of_the_blocks_changes_no_result(family, monkeypatch):
    cohort, threat = simulate(70, "mixture"), Threat(eps=0.2, category_changes=1)
    model = family(hidden=(8, 8), epochs=3).fit(cohort.X, cohort.y)
    attacks, times = ["fgsm", "max_hazard", "random", "strongest", "certified"], np.linspace(0, 2, 40)

    def results():
        scores = model.evaluate(cohort.X, cohort.y, threat, attacks=attacks)["value"].to_numpy()
        curves = model.predict_survival(cohort.X, times), *model.survival_bounds(cohort.X, times, threat)
        return np.concatenate([scores, model.predict(cohort.X), np.ravel(curves)])

    whole = results()
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 5000)
    monkeypatch.setattr(brier_score, "KEPT_CELLS", 0)
    np.testing.assert_allclose(results(), whole, rtol=1e-9, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("family", [ExponentialNet, DeepSurvivalMachines])
def test_fgsm_on_the_coarsest_time_grid_is_close_to_the_exact_attack(family, monkeypatch):
    cohort = simulate(1500, "mixture", linear=False)
    model = family(hidden=(8, 8), epochs=5).fit(cohort.X, cohort.y)
    trial, x = trial_of(model, cohort), model.encode(cohort.X)

    def attack():
        scores = model.evaluate(cohort.X, cohort.y, Threat(eps=0.3), attacks=["fgsm"])
        return loss_gradient(trial, x), scores["value"].to_numpy()

    exact, exact_scores = attack()
    monkeypatch.setattr(reading, "EXACT_VALUES", 0)
    gridded, scores = attack()
    assert 0 < (gridded - exact).norm() / exact.norm() < 0.01
    assert (gridded.sign() == exact.sign()).double().mean() > 0.995
    np.testing.assert_allclose(scores, exact_scores, rtol=0.005)


def test_the_ranking_term_keeps_event_times_apart_that_differ_in_their_last_bit():
    cohort = simulate(30, "exponential")
    model = ExponentialNet(epochs=1).fit(cohort.X, cohort.y)
    x, gradients = model.encode(cohort.X), []
    for gap in (np.spacing(0.3), 1e-11):
        cohort.y["time"], cohort.y["event"] = 0.3 + gap * np.arange(30), True
        gradients.append(ranking_gradient(trial_of(model, cohort), x, cohort.y["time"]))
    torch.testing.assert_close(*gradients)


def test_points_that_stop_early_keep_their_own_rows_goal():
    cohort = simulate(50, "exponential")
    region = ExponentialNet(epochs=1).fit(cohort.X, cohort.y).region(cohort.X, Threat(eps=0.5))
    generator = torch.Generator().manual_seed(0)
    # Most targets lie outside the box, so those rows stop at a corner while the others go on.
    far = torch.rand(50, 1, generator=generator) < 0.7
    direction = torch.randn(region.x[0].shape, generator=generator).sign()
    target = region.x[0] + direction * torch.where(far, 3.0, 0.2)
    starts = [region.x[0], random_corner(region, generator)]
    found = climb(lambda rows: lambda x: -((x - target[rows]) ** 2).sum(1), region, starts)
    nearest = target.clamp(*(end[0] for end in region.box))
    torch.testing.assert_close(found[far[:, 0]], nearest[far[:, 0]])
    torch.testing.assert_close(found, nearest, atol=0.1, rtol=0)
