"""Bounds of random graphs, against their outputs at sampled, attacked and enumerated inputs."""

from dataclasses import replace

import pytest
import torch
from bounds.random_cases import BOUNDERS, ball, contains, random_network, random_region, sampled_outputs
from bounds.random_graphs import RELUS, STEPS, as_graph, random_graph

from robustsurv.attacks.ascent import ascend
from robustsurv.bounds.crown import crown_ibp, crown_ibp_and_ibp
from robustsurv.bounds.graph import Graph
from robustsurv.bounds.graph_bounds import merged
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.intervals import Activation
from robustsurv.bounds.output import output_bounds
from robustsurv.bounds.trainable_graph import is_written_out


def attacked_outputs(graph, region):
    """After steps up and down the first output."""
    points = (ascend(lambda x, sign=sign: sign * graph(x)[..., 0].sum(1), region, 5) for sign in (-1, 1))
    return torch.stack([graph(point) for point in points])


@pytest.mark.parametrize("seed", range(40))
def test_bounds_hold_at_sampled_and_attacked_inputs(seed):
    graph, region = random_graph(seed, 3, stack=2), random_region(seed, 5, 3, (0.01, 0.3, 3)[seed % 3], 2)
    outputs = torch.cat([sampled_outputs(graph, region, 100), attacked_outputs(graph, region)])
    found = {name: bounder(graph, region) for name, bounder in BOUNDERS.items()}
    for name, bounds in found.items():
        assert contains(bounds, outputs.amin(0), outputs.amax(0), 1e-10), name
    for name in ("ibp", "crown_ibp"):
        assert contains(found[name], *found["tightest"], 1e-9 * (1 + outputs.abs().max()))


@pytest.mark.parametrize("seed", range(12))
def test_bounds_have_no_width_at_zero_radius(seed):
    graph, x = random_graph(seed, 3, stack=2, rows=4), random_region(seed, 4, 3, 0, 2).x
    for bounder in BOUNDERS.values():
        for end in bounder(graph, ball(x, 0)):
            torch.testing.assert_close(end, graph(x), atol=1e-10, rtol=1e-10)


@pytest.mark.parametrize("activations", [(), (Activation("tanh"), Activation("gelu"))])
@pytest.mark.parametrize("name", BOUNDERS)
def test_a_chain_has_the_same_bounds_as_a_graph(name, activations):
    chain = replace(random_network(0, [4, 7, 6, 2], stack=2), activations=activations)
    region = random_region(0, 9, 4, 0.4, stack=2)
    torch.testing.assert_close(BOUNDERS[name](as_graph(chain), region), BOUNDERS[name](chain, region))


@pytest.mark.parametrize("seed", range(12))
def test_a_region_that_overflows_is_still_bounded(seed):
    graph, x = random_graph(seed, 3), random_region(seed, 3, 3, 0).x
    outputs = sampled_outputs(graph, ball(x, 1e3), 30)
    for radius in (1e160, 1.7e308):
        for bounder in BOUNDERS.values():
            assert contains(output_bounds(graph, ball(x, radius), bounder), outputs.amin(0), outputs.amax(0))


def learning(graph):
    return Graph(
        [node.mapped(lambda each: each.clone().requires_grad_()) for node in graph.nodes], graph.shared
    )


def loss_and_gradient(bounder, graph, region):
    found = bounder(graph, region)
    ends = torch.stack([*found[0], *found[1]] if bounder is crown_ibp_and_ibp else found)
    weights = torch.randn(ends.shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    loss = (ends * weights).sum()
    return loss, torch.autograd.grad(loss, graph.tensors, materialize_grads=True)


@pytest.mark.parametrize("seed", range(1, 40))
def test_written_out_gradients_are_autograds(seed):
    """Autograd takes over where a gradient by the region is wanted too."""
    kinds = [kind for kind in STEPS if kind != "product"]
    graph = learning(random_graph(seed, 3, 1, 10, stack=2, rows=5, activations=RELUS, kinds=kinds))
    region = random_region(seed, 5, 3, 0.5, stack=2)
    followed = replace(region, x=region.x.clone().requires_grad_())
    assert is_written_out(merged(graph, region.x), region, crown=seed % 4 > 0)
    for bounder in (ibp, crown_ibp, crown_ibp_and_ibp):
        found, expected = (loss_and_gradient(bounder, graph, each) for each in (region, followed))
        torch.testing.assert_close(found, expected)
