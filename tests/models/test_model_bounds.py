"""Every model's band holds every real input, and every network trains under every defence."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from robustsurv import Preprocessor, Threat
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.output import tightest
from robustsurv.data.simulation import simulate
from robustsurv.data.splits import Split, make_cohort
from robustsurv.outcomes import as_outcomes
from robustsurv.registry import DEFENCES, MODELS
from robustsurv.survival.batch import Batch

EDGES = np.array([0, 0.05, 0.2, 0.5, 1, 2, 5, 1e4])
NETWORKS = [(name, {}) for name, entry in MODELS.items() if entry.network] + [
    ("weibull", {"ranking_weight": 1}),
    ("deep_cox", {"ties": "breslow"}),
    ("dsm", {"distribution": "lognormal", "discount": 0.5}),
    ("dsm", {"loss": "lower_bound"}),
]


def assert_band_holds(model, X, size):
    tolerance = {"x0": size, "x1": size, "x2": size / 2}
    threat = Threat(tolerance=tolerance, category_changes=1)
    band = model.predictor_.band(model.region(X, threat), tightest)
    low, high = model.survival_bounds(X, EDGES, threat)
    generator = np.random.default_rng(0)
    draws = pd.concat([X] * 25, ignore_index=True)
    # Clipping puts most points on a face or a corner.
    moves = {c: draws[c] + t * generator.uniform(-2, 2, len(draws)).clip(-1, 1) for c, t in tolerance.items()}
    real = model.forecast(draws.assign(**moves, arm=generator.choice(["a", "b"], len(draws))))
    risk, survival, hazard = (
        each.reshape(25, len(X), *each.shape[1:])
        for each in (real.risk, real.survival(EDGES), real.cumulative_hazard(EDGES))
    )
    assert (band.low.risk <= risk).all() and (risk <= band.high.risk).all()
    assert (low <= survival + 1e-14).all() and (survival <= high + 1e-14).all()
    if band.smallest_rise:
        assert (band.smallest_rise(EDGES) <= np.diff(hazard) * (1 + 1e-9) + 1e-9).all()


@pytest.mark.parametrize("size", [0.01, 0.5, 1e6])
def test_the_band_holds_sampled_inputs(fitted, X, size):
    assert_band_holds(fitted, X, size)


def test_the_band_of_a_lognormal_mixture(quick, X, y):
    assert_band_holds(quick("dsm", distribution="lognormal").fit(X, y), X, 0.2)


@pytest.mark.parametrize("name", ["dsm", "dcm"])
def test_a_components_smallest_rise_holds_sampled_outputs(fitted):
    mixture, generator, edges = fitted.predictor_, torch.Generator().manual_seed(0), torch.tensor(EDGES)
    width = mixture.network.layers[-1].bias.shape[-1] - mixture.components
    centre, *moves = torch.randn(21, 200, width, generator=generator, dtype=torch.float64)
    least = mixture.smallest_rise(Interval(centre - 0.3, centre + 0.3), edges)
    for move in moves:
        rise = -mixture.log_survival(centre + 0.3 * move.clamp(-1, 1), edges).diff(dim=1)
        assert (least <= rise * (1 + 1e-9) + 1e-12).all()


def test_without_a_threat_the_band_is_the_prediction(fitted, X):
    band = fitted.predictor_.band(fitted.region(X, Threat()), tightest)
    for end in (band.low, band.high):
        assert_array_equal(end.risk, fitted.predict(X))
        assert_allclose(end.survival(EDGES), fitted.predict_survival(X, EDGES), atol=1e-14)
    if band.smallest_rise:
        assert_allclose(
            band.smallest_rise(EDGES[:-1]), np.diff(band.low.cumulative_hazard(EDGES[:-1])), atol=1e-8
        )


def test_an_overflowing_threat_gives_no_nan(fitted, X):
    band = fitted.predictor_.band(fitted.region(X, Threat(eps=1e300)), tightest)
    survival = fitted.predict_survival(X, EDGES)
    assert (band.high.survival(EDGES) <= survival).all() and (survival <= band.low.survival(EDGES)).all()
    assert (band.low.risk <= band.high.risk).all()
    assert band.smallest_rise is None or (band.smallest_rise(EDGES) >= 0).all()


@pytest.mark.parametrize(("name", "options"), NETWORKS)
def test_the_worst_loss_and_risk_bounds_hold_sampled_outputs(name, options, quick, y):
    objective, outcomes = quick(name, **options)._objective(), as_outcomes(y)
    weight = np.linspace(0.5, 1.5, len(y))
    offset, shared = (part.double()[None] for part in objective.start(outcomes, weight))
    # One row at a time as well, since a sum over many rows would hide one row's violation.
    for shape in ((1, len(y)), (len(y), 1)):
        batch = Batch(*(torch.tensor(c * 1.0).view(shape) for c in (outcomes.time, outcomes.event, weight)))
        generator, common = torch.Generator().manual_seed(0), shared.expand(shape[0], -1)
        centre = offset + torch.randn(*shape, offset.shape[1], generator=generator)
        box, point = Interval(centre - 0.3, centre + 0.3), Interval(centre, centre)
        assert (
            objective.worst_loss(point, common, batch) >= objective.loss(centre, common, batch) - 1e-9
        ).all()
        worst, risk = objective.worst_loss(box, common, batch), objective.risk_bounds(box, common, batch)
        for _ in range(20):
            output = (
                centre + 0.3 * torch.randn(centre.shape, generator=generator).mul(2).clamp(-1, 1).double()
            )
            assert (objective.loss(output, common, batch) <= worst + 1e-9).all()
            real = objective.risk_bounds(Interval(output, output), common, batch).lower
            assert real.shape == shape and ((risk.lower <= real + 1e-9) & (real <= risk.upper + 1e-9)).all()


@pytest.mark.parametrize("defence", DEFENCES)
def test_every_defence_trains_every_network(network, quick, X, y, defence):
    threat = Threat(eps=0.2, category_changes=1)
    model = quick(network, defence=defence, threat=threat, epochs=3, ramp_length=1).fit(X, y)
    losses = model.state_["validation_loss"]
    assert np.isfinite(losses).all() and losses[-1] < losses[0]
    assert np.isfinite(model.survival_bounds(X, EDGES, threat)).all()


def test_a_split_ignores_its_neighbours(name, quick):
    splits = []
    for seed, rows in enumerate((70, 130)):
        simulated = simulate(rows + 30, random_state=seed)
        cohort, train = make_cohort(simulated.X.iloc[:, : 3 + seed], simulated.y), np.arange(rows + 30) < rows
        splits.append(Split(cohort[train], cohort[~train], Preprocessor().fit(cohort.frame[train])))
    model, frame = quick(name), splits[0].train.frame
    (alone,), (together, _) = model.fit_splits(splits[:1], [3]), model.fit_splits(splits, [3, 4])
    assert_allclose(alone.predict_survival(frame, EDGES), together.predict_survival(frame, EDGES), atol=1e-4)
