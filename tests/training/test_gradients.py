"""Every gradient that is written out by hand, against autograd on the plain formulas in float64."""

from dataclasses import dataclass, replace
from functools import partial

import pytest
import torch
from bounds.random_cases import random_network, random_region

from robustsurv.attacks.ascent import ascend, input_gradient
from robustsurv.bounds.crown import back_substitute, crown_ibp, crown_ibp_and_ibp, relax
from robustsurv.bounds.ibp import ibp, layer_intervals
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Layout
from robustsurv.bounds.region import Region
from robustsurv.bounds.trainable import Pass
from robustsurv.models.weibull import WeibullLoss
from robustsurv.registry import DEFENCES
from robustsurv.survival.batch import Batch
from robustsurv.training.losses import Differentiable
from robustsurv.training.objective import Objective
from robustsurv.training.parametric import ExponentialLoss, ranking, worst_nll
from robustsurv.training.partial_likelihood import PartialLikelihood, partial_nll
from robustsurv.training.step import Defence, Step

STACK, ROWS = 3, 40
WIDTHS = [(4, 1), (4, 7, 1), (4, 7, 6, 1), (4, 7, 6, 5, 1), (4, 7, 6, 3)]
LOSSES = [ExponentialLoss(), ExponentialLoss(0), WeibullLoss(2.5), WeibullLoss(0)]


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def tied_and_weighted_batch():
    time, event, weight = normal(0, 3, STACK, ROWS)
    return Batch((3 * time.abs()).ceil() / 4, (event > 0.3).double(), (2 * weight.abs()).floor())


def assert_same_with_gradients(found, expected, inputs):
    results = []
    for outputs in (found, expected):
        total = sum((output * normal(seed, *output.shape)).sum() for seed, output in enumerate(outputs))
        results.append([*outputs, *torch.autograd.grad(total, inputs, materialize_grads=True)])
    torch.testing.assert_close(*results, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("slope", [0.01, 0, 0.3])
@pytest.mark.parametrize("radius", [0, 0.1, 2])
@pytest.mark.parametrize("widths", WIDTHS)
def test_the_trainable_bounds(widths, radius, slope):
    network = replace(random_network(0, widths, STACK), slope=slope)
    region = random_region(0, ROWS, widths[0], radius, STACK)
    inputs = [tensor.requires_grad_() for tensor in network.tensors]
    plain = layer_intervals(network, region, len(network.layers))[-1]
    assert_same_with_gradients(ibp(network, region), plain, inputs)
    hidden = layer_intervals(network, region, len(network.layers) - 1)
    plain = back_substitute(network.layers, [relax(interval, slope) for interval in hidden], region)
    assert_same_with_gradients(crown_ibp(network, region), plain, inputs)
    both = [end for bound in crown_ibp_and_ibp(network, region) for end in bound]
    assert_same_with_gradients(both, [*crown_ibp(network, region), *ibp(network, region)], inputs)


@pytest.mark.parametrize("bounder", [ibp, crown_ibp])
def test_bounds_still_have_a_gradient_by_the_region(bounder):
    network, region = random_network(0, (4, 7, 6, 1)), random_region(0, ROWS, 4, 0.3)

    def by_rows():
        return input_gradient(lambda x: bounder(network, replace(region, x=x)).upper, region.x)

    frozen = by_rows()
    for tensor in network.tensors:
        tensor.requires_grad_()
    torch.testing.assert_close(by_rows(), frozen)


def by_definition(objective, lower, upper, shared, batch):
    g, (cumulative, log_rate) = Interval(lower[..., 0], upper[..., 0]), objective.baseline(shared, batch)
    likelihood = (batch.weight * (worst_nll(g, cumulative, batch.event) - batch.event * log_rate)).sum(1)
    return likelihood + objective.ranking_weight / ROWS * ranking(*g, cumulative, batch)


@pytest.mark.parametrize("objective", LOSSES)
def test_the_loss_and_its_bound(objective):
    batch, lower = tied_and_weighted_batch(), normal(1, STACK, ROWS, 1)
    upper, shared = lower + normal(2, STACK, ROWS, 1).relu(), normal(3, STACK, 1) / 20
    inputs = [tensor.requires_grad_() for tensor in (lower, upper, shared)]

    def losses():
        return objective.loss(lower, shared, batch), objective.worst_loss(
            Interval(lower, upper), shared, batch
        )

    expected = [by_definition(objective, lower, end, shared, batch) for end in (lower, upper)]
    assert_same_with_gradients(losses(), expected, inputs)
    with torch.no_grad():
        torch.testing.assert_close(losses(), expected, rtol=1e-10, atol=1e-10)


@dataclass(frozen=True)
class Defined(Objective):
    """The same losses by their plain formulas, with no closed form."""

    of: Objective

    @property
    def has_baseline(self):
        return self.of.has_baseline

    def baseline(self, shared, batch):
        return self.of.baseline(shared, batch)

    def loss(self, output, shared, batch):
        return self.worst_loss(Interval(output, output), shared, batch)

    def worst_loss(self, output, shared, batch):
        if self.has_baseline:
            return by_definition(self.of, *output, shared, batch)
        return partial_nll(output.lower[..., 0], output.upper[..., 0], batch, self.of.ties)


def steps(widths, objective, radius=0.5, ball=False):
    """A step of training with its `Differentiable`, and the same by definition with its flat parameters."""
    layout = Layout(widths, shared=int(isinstance(objective, WeibullLoss)))
    shapes = layout.initial(widths[0], torch.zeros(1), torch.zeros(layout.shared), torch.Generator())
    parameters = (normal(4, STACK, len(shapes)) / 3).requires_grad_()
    model, region = Differentiable(layout, parameters), random_region(0, ROWS, widths[0], radius, STACK)
    if ball:
        same = region.below[:, :1].expand_as(region.x)
        region = Region(region.x, same, same)
    noise = partial(normal, 5, *region.x.shape)
    # A region that asks for a gradient takes the plain bounds.
    plain = replace(region, below=region.below.clone().requires_grad_())
    return (
        (Step(model.network(), objective, tied_and_weighted_batch(), region, noise), model),
        (Step(layout(parameters), Defined(objective), tied_and_weighted_batch(), plain, noise), parameters),
    )


def own_mixture(step):
    """It changes terms in place, and meets again what the written-out passes have used."""
    attacked, bound = step.attack(steps=2), step.bound_loss(crown_ibp)
    bound *= 2
    plain = layer_intervals(step.network, step.region, len(step.network.layers))[-1]
    own = (step.network(attacked) * step.region.box.lower).sum((1, 2))
    pairs = (step.batch.pairs.weight * step.network(attacked).mT).sum((1, 2)) / ROWS
    return torch.maximum(bound, step.loss(attacked)).square() / ROWS + step.worst_loss(plain) + own + pairs


@pytest.mark.parametrize("objective", [*LOSSES, PartialLikelihood(), PartialLikelihood("breslow")])
@pytest.mark.parametrize("widths", WIDTHS[:-1])
@pytest.mark.parametrize("defence", [*DEFENCES, own_mixture])
@pytest.mark.parametrize("ball", [False, True])
def test_a_step_of_every_defence(ball, defence, widths, objective):
    (step, model), (defined, parameters) = steps(widths, objective, 0.1, ball)
    found, expected = ([each.loss(each.region.x), Defence.of(defence).loss(each)] for each in (step, defined))
    torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)
    share = torch.linspace(0.1, 0.9, STACK, dtype=torch.float64)
    by_autograd = torch.autograd.grad(((1 - share) * expected[0] + share * expected[1]).sum(), parameters)[0]
    torch.testing.assert_close(model.gradient(found, [1 - share, share]), by_autograd, rtol=1e-9, atol=1e-9)
    with torch.no_grad():
        validated = Defence.of(defence).loss(replace(step))
    torch.testing.assert_close(validated, expected[1], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("objective", [*LOSSES, PartialLikelihood()])
@pytest.mark.parametrize("widths", WIDTHS[:-1])
def test_the_attacks_input_gradient(widths, objective):
    (step, _), (defined, _) = steps(widths, objective)
    way = Pass(step.network, step.region.x)
    with torch.no_grad():
        found = way.by_input(step.losses.form.gradient(*way.ends))
    expected = input_gradient(defined.loss, step.region.x)
    torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-10)
    torch.testing.assert_close(input_gradient(step.loss, step.region.x), expected, rtol=1e-10, atol=1e-10)
    torch.testing.assert_close(step.attack(steps=10), ascend(defined.loss, step.region, 10))


@pytest.mark.parametrize("kind", [ExponentialLoss, PartialLikelihood])
def test_a_subclass_trains_on_its_own_loss(kind):
    class Doubled(kind):
        def loss(self, output, shared, batch):
            return 2 * super().loss(output, shared, batch)

    gradients = []
    for objective in (kind(), Doubled()):
        (step, model), _ = steps(WIDTHS[2], objective)
        gradients.append(model.gradient([step.loss(step.region.x)]))
    torch.testing.assert_close(2 * gradients[0], gradients[1])


@pytest.mark.parametrize("shared", [0, 2])
def test_the_flat_gradient_follows_parameters_that_change_in_place(shared):
    layout, x = Layout((4, 5, 2), shared), normal(0, STACK, ROWS, 4)
    parameters = normal(1, STACK, 37 + shared).requires_grad_()
    model = Differentiable(layout, parameters)

    def loss(network):
        return network(x).square().sum((1, 2)) + network.shared.square().sum(1)

    for _ in range(2):
        expected = torch.autograd.grad(loss(layout(parameters)).sum(), parameters)[0]
        torch.testing.assert_close(model.gradient([loss(model.network())]), expected)
        parameters.detach().sub_(0.01 * expected)
