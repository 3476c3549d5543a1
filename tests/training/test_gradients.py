"""Every gradient that is written out by hand, against autograd on the plain formulas in float64."""

from dataclasses import replace

import pytest
import torch
from bounds.random_cases import random_network, random_region

from robustsurv.attacks.search import ascend, input_gradient
from robustsurv.bounds.crown import back_substitute, crown_ibp, relax
from robustsurv.bounds.ibp import ibp, layer_intervals
from robustsurv.models.weibull import WeibullLoss
from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import Layout
from robustsurv.networks.parametric import ExponentialLoss, ranking, worst_nll
from robustsurv.training.gradient import Differentiable
from robustsurv.training.step import Step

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
    g, (clock, baseline) = Interval(lower[..., 0], upper[..., 0]), objective.clock(shared, batch)
    likelihood = (batch.weight * (worst_nll(g, clock, batch.event) - batch.event * baseline)).sum(1)
    return likelihood + objective.ranking_weight / ROWS * ranking(*g, clock, batch)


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


@pytest.mark.parametrize("objective", LOSSES)
@pytest.mark.parametrize("widths", WIDTHS[:-1])
def test_the_attacks_input_gradient(widths, objective):
    network = replace(random_network(0, widths, STACK), shared=normal(3, STACK, 1) / 20)
    batch, region = tied_and_weighted_batch(), random_region(0, ROWS, widths[0], 0.5, STACK)

    def loss(x):
        return by_definition(objective, network(x), network(x), network.shared, batch)

    found = network.input_gradient(objective.output_gradient(network.shared, batch), region.x)
    torch.testing.assert_close(found, input_gradient(loss, region.x), rtol=1e-10, atol=1e-10)
    attacked = Step(network, objective, batch, region, None).attack(steps=10)
    torch.testing.assert_close(attacked, ascend(loss, region, 10))


@pytest.mark.parametrize("shared", [0, 2])
def test_the_flat_gradient_follows_parameters_that_change_in_place(shared):
    layout, x = Layout((4, 5, 2), shared), normal(0, STACK, ROWS, 4)
    parameters = normal(1, STACK, 37 + shared).requires_grad_()
    model = Differentiable(layout, parameters)

    def loss(network):
        return network(x).square().sum((1, 2)) + network.shared.square().sum(1)

    for _ in range(2):
        expected = torch.autograd.grad(loss(layout(parameters)).sum(), parameters)[0]
        torch.testing.assert_close(model.gradient(loss(model.network())), expected)
        parameters.detach().sub_(0.01 * expected)
