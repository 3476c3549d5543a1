"""Bounds of random graphs, against their outputs at sampled, attacked and enumerated inputs."""

from dataclasses import replace

import pytest
import torch
from bounds.random_cases import BOUNDERS, ball, contains, random_network, random_region, sampled_outputs
from bounds.random_graphs import as_graph, random_graph

from robustsurv.attacks.ascent import ascend
from robustsurv.bounds.intervals import Activation
from robustsurv.bounds.output import output_bounds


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
