"""The discrete-time models against their definitions, and their bounds against every corner of a box."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from robustsurv import Threat
from robustsurv.bounds.intervals import Interval
from robustsurv.data.simulation import simulate
from robustsurv.models import CauseSpecific
from robustsurv.models.deephit import DeepHitLoss
from robustsurv.models.discrete import Place, choose_grid
from robustsurv.models.logistic_hazard import LogisticHazardLoss
from robustsurv.outcomes import Outcomes
from robustsurv.survival.batch import Batch

GRID = torch.tensor([[1.0, 2.0, 4.0, 5.0]], dtype=torch.float64)
TIMES = torch.tensor([[[0.3, 0.8, 1.0, 1.5, 3.9, 4.0, 4.5, 5.0]]], dtype=torch.float64)
CORNERS = torch.tensor(list(product([-1.0, 1.0], repeat=4)), dtype=torch.float64)
LOSSES = [LogisticHazardLoss(4), DeepHitLoss(4, 0, 1)]
NAMES = ["logistic_hazard", "deephit"]


def drawn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def survival(objective, output, times):
    """Of one row, by the papers' definitions."""
    if isinstance(objective, DeepHitLoss):
        at_ends = 1 - torch.cat([output, torch.zeros(1)]).softmax(0).cumsum(0)[:-1]
    else:
        at_ends = (1 - output.sigmoid()).cumprod(0)
    return np.interp(times, [0, *GRID[0]], [1, *at_ends])


def batch_of(time, event):
    time = torch.tensor([time], dtype=torch.float64)
    return Batch(time, torch.tensor([event]).double(), torch.ones_like(time))


@pytest.mark.parametrize("objective", LOSSES)
def test_curves_and_likelihood_are_the_definitions(objective):
    output = drawn(1, 1, 4)

    def curve(times):
        return survival(objective, output[0, 0], times)

    assert_allclose((-objective.cumulative_hazard(output, GRID, TIMES)).exp()[0, 0], curve(TIMES[0, 0]))
    assert_allclose((-objective.cumulative_hazard(output, GRID, 2 * GRID[None, :, -1:])).exp(), curve(5) ** 2)
    cases = [(3, 1, curve(2) - curve(4)), (2, 1, curve(1) - curve(2)), (3, 0, curve(3)), (9, 1, curve(5))]
    for time, event, chance in cases:
        assert_allclose(objective.loss(output, GRID, batch_of([time], [event])), -np.log(chance))


@pytest.mark.parametrize("objective", LOSSES)
def test_bounds_are_the_extremes_over_the_corners(objective):
    centre, radius = drawn(1, 1, 4), drawn(1, 1, 4, seed=1).abs()
    box, corners = Interval(centre - radius, centre + radius), centre + radius * CORNERS
    hazards = objective.cumulative_hazard(corners, GRID, TIMES)
    assert_allclose(
        torch.cat(objective.hazard_bounds(box, GRID, TIMES), 1)[0], torch.stack(hazards[0].aminmax(dim=0))
    )
    places = Place.of(GRID, TIMES[..., :-1]), Place.of(GRID, TIMES[..., 1:])
    for largest, extreme in enumerate(hazards[0].diff().aminmax(dim=0)):
        assert_allclose(objective.rise(box, *places, bool(largest))[0, 0], extreme)
    for time, event in product([0.5, 2, 3, 5, 9], [0, 1]):
        batch = batch_of([time], [event])
        worst = max(objective.loss(corner[None, None], GRID, batch) for corner in corners[0])
        assert_allclose(objective.worst_loss(box, GRID, batch), worst)


def test_the_softmaxs_mean_survival_is_bounded_exactly():
    centre, radius = drawn(1, 30, 4), drawn(1, 30, 4, seed=1).abs()
    means = [
        LOSSES[1].cumulative_hazard(centre + radius * c, GRID, TIMES).neg().exp().mean(2) for c in CORNERS
    ]
    bounds = LOSSES[1].mean_survival_bounds(Interval(centre - radius, centre + radius), Place.of(GRID, TIMES))
    assert_allclose(torch.stack(bounds), torch.stack(torch.stack(means).aminmax(dim=0)))


def test_the_ranking_term_and_its_worst_case():
    ranked, plain = DeepHitLoss(4, 3, 0.2), LOSSES[1]
    batch, centre = batch_of([1.5, 3], [1, 0]), drawn(1, 2, 4)

    def term(output):
        first, second = (1 - survival(plain, row, 2) for row in output[0])
        return 3 / 2 * np.exp((second - first) / 0.2)

    assert_allclose(ranked.loss(centre, GRID, batch) - plain.loss(centre, GRID, batch), term(centre))
    box = Interval(centre - 0.5, centre + 0.5)
    worst = max(term(centre + 0.5 * torch.stack(pair)) for pair in product(CORNERS, repeat=2))
    assert_allclose(ranked.worst_loss(box, GRID, batch) - plain.worst_loss(box, GRID, batch), worst)


@pytest.mark.parametrize("objective", [LOSSES[0], DeepHitLoss(4, 4, 0.02)])
def test_a_very_wide_interval_has_a_finite_loss_and_gradient(objective):
    radius = torch.full((1, 3, 4), 1e4, requires_grad=True)
    batch = Batch(torch.tensor([[0.5, 2, 9]]), torch.tensor([[1.0, 0, 1]]), torch.ones(1, 3))
    loss = objective.worst_loss(Interval(-radius, radius), GRID.float(), batch)
    assert loss.isfinite() and torch.autograd.grad(loss, radius)[0].isfinite().all()


def test_the_grid_shares_out_the_events_and_keeps_tied_times():
    time = np.arange(1.0, 101)
    assert_allclose(choose_grid(Outcomes(time, time <= 80), np.ones(100), 4), [20, 40, 60, 100])
    tied = np.ceil(time / 50) ** 2
    assert_allclose(choose_grid(Outcomes(tied, time > 0), np.ones(100), 4), [1, 2, 3, 4])


@pytest.mark.parametrize("name", NAMES)
def test_training_leaves_the_grid_at_the_training_times(name, quick, X, y):
    model = quick(name, defence="sawar", ramp_length=1).fit(X, y, validation=(X, y))
    assert np.abs(model.grid_[:, None] / y["time"] - 1).min(1).max() < 1e-6


@pytest.mark.parametrize("name", NAMES)
def test_an_event_at_a_point_of_the_grid_has_the_density_of_the_interval_that_it_ends(name, quick, X):
    y = pd.DataFrame({"time": np.arange(len(X)) % 10 + 1.0, "event": True}, X.index)
    model = quick(name, intervals=10).fit(X, y, validation=(X, y))
    chance = -np.diff(model.predict_survival(X[:10], np.arange(11.0))).diagonal()
    x = torch.from_numpy(model.preprocessor_.transform(X[:10]))
    found = model.predictor_.density_nll(x, torch.arange(1.0, 11).double(), torch.ones(10).double())
    assert_allclose(found, -np.log(chance), atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_incidences_add_up_and_lie_in_their_bands(name, quick):
    cohort, times = simulate(200), [0.2, 1, 1.5]
    y = {"time": cohort.y["time"], "event": cohort.y["event"] * (1 + np.arange(200) % 3)}
    model, X = CauseSpecific(quick(name)).fit(cohort.X, pd.DataFrame(y)), cohort.X[:20]
    total = sum(model.predict_incidence(X, times, cause) for cause in (1, 2, 3))
    assert_allclose(total + model.predict_survival(X, times), 1, atol=1e-9)
    low, high = model.incidence_bounds(X, times, Threat(tolerance={"x0": 0.3}), cause=1)
    for move in (-0.3, 0.1, 0.3):
        moved = model.predict_incidence(X.assign(x0=X.x0 + move), times, 1)
        assert (low <= moved + 1e-12).all() and (moved <= high + 1e-12).all()
