"""Bounds of random graphs, against their outputs at sampled, attacked and enumerated inputs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from bounds.random_cases import (
    BOUNDERS,
    ball,
    contains,
    doubles,
    random_network,
    random_region,
    sampled_outputs,
)
from bounds.random_graphs import RELUS, STEPS, as_graph, random_graph

from robustsurv.attacks.ascent import ascend
from robustsurv.blocks import BLOCK_CELLS
from robustsurv.bounds import output
from robustsurv.bounds.crown import crown, crown_ibp, crown_ibp_and_ibp
from robustsurv.bounds.exact import exact_ranges
from robustsurv.bounds.graph import Activate, Concatenate, Graph, Linear, Product
from robustsurv.bounds.graph_bounds import merged
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.intervals import Activation, Interval
from robustsurv.bounds.network import MLP, Layer
from robustsurv.bounds.output import output_bounds, tightest
from robustsurv.bounds.region import Region
from robustsurv.bounds.relaxation import relax_product
from robustsurv.bounds.trainable_graph import is_written_out
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.predictors.proportional import NetworkScore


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
    for name in found:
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
    expected = BOUNDERS[name](chain, region)
    if name == "tightest":  # a graph's takes in plain CROWN too
        expected = expected.intersect(crown(chain, region))
    torch.testing.assert_close(BOUNDERS[name](as_graph(chain), region), expected)


@pytest.mark.parametrize("seed", range(12))
def test_a_region_that_overflows_is_still_bounded(seed):
    graph, x = random_graph(seed, 3), random_region(seed, 3, 3, 0).x
    outputs = sampled_outputs(graph, ball(x, 1e3), 30)
    for radius in (1e160, 1.7e308):
        for bounder in BOUNDERS.values():
            assert contains(output_bounds(graph, ball(x, radius), bounder), outputs.amin(0), outputs.amax(0))


@pytest.mark.parametrize("name", BOUNDERS)
def test_an_end_near_zero_is_not_lost_beside_a_huge_one(name):
    """``tanh(x ** 32 - 1)`` for x from -2 to 4, and ``-relu(0.5 - relu(x))``. Both are least at 0."""
    one, none = doubles([[[1]]]), doubles([[]])
    squares = [Product((value, value)) for value in range(5)]
    graph = Graph([*squares, Linear((5,), one, -one), Activate((6,), Activation("tanh"))], none)
    assert BOUNDERS[name](graph, ball(one, 3)).lower <= np.tanh(-1)
    chain = MLP([Layer(one, 0 * one), Layer(-one, one / 2), Layer(-one, 0 * one)], none, 0.0)
    assert BOUNDERS[name](chain, ball(one, 1e17)).lower <= -0.5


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
    graph = learning(random_graph(seed, 3, 1 + seed % 3, 10, stack=2, rows=5, activations=RELUS, kinds=kinds))
    region = random_region(seed, 5, 3, 0.5, stack=2)
    followed = replace(region, x=region.x.clone().requires_grad_())
    assert is_written_out(merged(graph, region.x), region, crown=seed % 4 > 0)
    for bounder in (ibp, crown_ibp, crown_ibp_and_ibp):
        found, expected = (loss_and_gradient(bounder, graph, each) for each in (region, followed))
        torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("seed", range(1, 24))
def test_gradients_are_those_of_finite_differences(seed):
    """Along one random direction in all the tensors at once. Dropout's zeros would sit on a kink."""
    graph, region = learning(random_graph(seed, 3, stack=2)), random_region(seed, 4, 3, 0.4, stack=2)

    def moved(size):
        generator = torch.Generator().manual_seed(seed)

        def step(each):
            return each + size * torch.randn(each.shape, generator=generator, dtype=each.dtype)

        return Graph([node.mapped(step) for node in graph.nodes], graph.shared)

    direction = [far - near for far, near in zip(moved(1).tensors, graph.tensors, strict=True)]
    for bounder in (ibp, crown_ibp):
        _, gradient = loss_and_gradient(bounder, graph, region)
        slope = sum((part * along).sum() for part, along in zip(gradient, direction, strict=True))
        after, before = (loss_and_gradient(bounder, moved(size), region)[0] for size in (1e-6, -1e-6))
        torch.testing.assert_close(slope, (after - before) / 2e-6, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("radius", [0, 1e-7, 0.3, 30])
def test_training_in_float32_is_sound_with_finite_gradients(radius):
    for seed in range(1, 16):
        graph, region = random_graph(seed, 3, stack=2, rows=4), random_region(seed, 4, 3, radius, stack=2)
        outputs = torch.stack([graph(x) for x in (region.x, *region.box)])
        single = learning(Graph([node.mapped(torch.Tensor.float) for node in graph.nodes], graph.shared))
        region = Region(region.x.float(), region.below.float(), region.above.float())
        for bounder in (ibp, crown_ibp):
            bounds = bounder(single, region)
            assert contains(bounds, outputs.amin(0), outputs.amax(0), 1e-4 * (1 + outputs.abs().max()))
            gradient = loss_and_gradient(bounder, single, region)[1]
            assert all(part.isfinite().all() for part in gradient)
            assert radius > 1e-7 or max(part.abs().max() for part in gradient) < 1e3


def test_the_planes_of_a_product_hold_at_the_corners_and_leave_the_least_gap():
    ends = torch.randn(2, 2, 1, 1, 300, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    first, second = (Interval(*pair.sort(0).values) for pair in ends)
    of_first, of_second = relax_product(first, second)
    gaps = []
    for x, y in product(first, second):
        below = of_first.lower_slope * x + of_second.lower_slope * y + of_first.lower_intercept
        above = of_first.upper_slope * x + of_second.upper_slope * y + of_first.intercept
        assert (below <= x * y + 1e-14).all() and (x * y <= above + 1e-14).all()
        gaps.append(above - below)
    mccormick = (first.upper - first.lower) * (second.upper - second.lower) / 2
    torch.testing.assert_close(sum(gaps)[0] / 4, mccormick)


def test_a_square_is_never_negative():
    graph = Graph([Product((0, 0))], torch.zeros(1, 0))
    for bounder in BOUNDERS.values():
        bounds = bounder(graph, ball(doubles([[[0.5, 3]]]), 1))
        assert bounds.lower[0, 0, 0] == pytest.approx(0, abs=1e-9) and bounds.lower[0, 0, 1] > 0
        assert bounds.upper[0, 0].tolist() == pytest.approx([2.25, 16])


@pytest.mark.parametrize("seed", range(1, 9))
def test_blocks_of_rows_and_folded_columns_change_no_bound(seed, monkeypatch):
    graph, region = random_graph(seed, 150), random_region(seed, 5, 150, 0.2).only(np.array([3, 70]))
    monkeypatch.setattr(output, "_FEWEST_CELLS", BLOCK_CELLS // 2)
    found, whole = output_bounds(graph, region, crown), crown(graph, region)
    torch.testing.assert_close(tuple(found), (whole.lower[0], whole.upper[0]))


def test_a_wide_input_is_folded_though_a_connection_skips_to_the_output():
    (first,), (last,) = (random_network(0, widths).layers for widths in ((300, 4), (304, 1)))
    nodes = [Linear((0,), *first), Activate((1,), RELUS[0]), Concatenate((0, 2)), Linear((3,), *last)]
    graph, region = Graph(nodes, torch.zeros(1, 0)), random_region(0, 5, 300, 0.2).only(np.array([3]))
    narrow = output.folded(graph, region)
    assert narrow[1].x.shape[2] == 1 + 4 + 1
    torch.testing.assert_close(tightest(*narrow), tightest(graph, region))


def test_what_needs_a_chain_says_so_or_falls_back():
    graph, region = random_graph(1, 3, outputs=1), random_region(0, 3, 3, 0.5)
    bounds, solved = exact_ranges(graph, region, 1)
    assert not solved.any() and torch.equal(bounds.upper, tightest(graph, region).upper)
    score = NetworkScore(graph)
    assert score.has_bounds and score.terms is None and not score.is_constant
    with pytest.raises(NoBoundsError, match="branch and join"):
        graph.as_mlp()
    with pytest.raises(InputError, match="does not know"):
        Graph.from_arrays(graph.member(0, 3) | {"kinds": np.array([99])})
