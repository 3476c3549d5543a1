"""Lines around each activation, and bounds of random networks against torch's own outputs."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from bounds.random_cases import BOUNDERS, ball, contains, doubles, random_region, sampled_outputs
from scipy.optimize import minimize_scalar
from scipy.spatial import ConvexHull
from torch import nn

from robustsurv.bounds import intervals
from robustsurv.bounds.exact import exact_ranges
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.intervals import Activation, Interval
from robustsurv.bounds.output import output_bounds, tightest
from robustsurv.bounds.relaxation import enclose, parallel_lines
from robustsurv.importers.networks.tracing import traced_network
from robustsurv.randomness import seeded_globals

KINDS = [
    *map(Activation, ("tanh", "clip", "softplus", "sigmoid", "gelu", "gelu_tanh", "silu")),
    *(Activation("elu", alpha) for alpha in (1, 0.3, 0, 1.67, 20, -1)),
    *(Activation("leaky_relu", slope) for slope in (0, 0.2, 3, -1)),
]
DIPPING = ("gelu", "gelu_tanh", "silu")
MODULES = {
    "tanh": [nn.Tanh],
    "sigmoid": [nn.Sigmoid],
    "elu": [nn.ELU],
    "steep elu": [partial(nn.ELU, 4.0), partial(nn.ELU, -0.5)],
    "selu": [nn.SELU],
    "relu6": [nn.ReLU6, partial(nn.Hardtanh, -0.5, 2)],
    "softplus": [nn.Softplus, partial(nn.Softplus, 3)],
    "mixed": [nn.ReLU, nn.Tanh, partial(nn.LeakyReLU, 2.0)],
}


def on_grid(activation, ends, count, relaxation=enclose):
    """Points of each interval, the activation there, and its two lines."""
    lower, upper = doubles(ends).T
    share = torch.linspace(0, 1, count, dtype=torch.float64)[:, None]
    near_zero = (24 * share - 12).expand(-1, len(lower))
    z = torch.cat([lower * (1 - share) + upper * share, near_zero]).clamp(lower, upper)
    lines = [part[0, 0] for part in relaxation(Interval(lower[None, None], upper[None, None]), activation)]
    return z, activation(z), lines[0] * z + lines[3], lines[1] * z + lines[2]


def random_pair(seed, kinds, widths):
    """A torch network, and its layers."""
    with seeded_globals(seed):
        parts = []
        for depth in range(1, len(widths)):
            parts += [nn.Linear(widths[depth - 1], widths[depth]), kinds[depth % len(kinds)]()]
            parts[-2].weight.data *= 3
    module, columns = nn.Sequential(*parts[: -1 if seed % 2 else None]).double(), widths[0]
    network = traced_network(module, torch.zeros(8, columns).double(), np.eye(columns), np.zeros(columns))
    return module.requires_grad_(False), network


@pytest.mark.parametrize("activation", KINDS, ids=str)
def test_the_lines_enclose_huge_tiny_and_empty_intervals(activation):
    sizes = (0, 5e-324, 1e-200, 1e-9, 0.3, 1, 2.5, 19, 41, 800, 1e15, 1e300)
    ends = [(a, b) for a, b in product([*sizes, *(-size for size in sizes)], repeat=2) if a <= b]
    ends += [(a, a + width) for a in (-30, -1, -1e-7, 0.5, 1 - 1e-7, 7) for width in (2e-16, 1e-12, 1e-6)]
    z, value, below, above = on_grid(activation, ends, 301)
    slack = 4e-16 * (1 + value.abs() + z.abs() * (activation.kind not in ("tanh", "sigmoid")))
    assert (below <= value + slack).all() and (value <= above + slack).all()
    narrow = doubles(ends).diff()[:, 0] <= 1e-9
    assert ((above - below)[:, narrow] <= 1e-7 * (1 + value[:, narrow].abs())).all()
    lower, upper = activation.image(Interval(*doubles(ends).T))
    np.testing.assert_allclose(upper, value.amax(0), atol=1e-14)
    # The grid misses a smooth minimum.
    np.testing.assert_allclose(lower, value.amin(0), atol=4e-4 if activation.kind in DIPPING else 1e-14)


@pytest.mark.parametrize("kind", DIPPING)
def test_gelu_and_silu_have_the_shape_that_their_bounds_assume(kind):
    activation = Activation(kind)
    z = torch.linspace(-60, 60, 24_001, dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(activation(z).sum(), z, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), z)
    torch.testing.assert_close(activation.derivative(z), first, rtol=0, atol=1e-13)
    torch.testing.assert_close(second, second.flip(0), rtol=0, atol=1e-11)
    slope = torch.linspace(0.5, first.max().item(), 100_001, dtype=torch.float64)
    inner, outer = (activation.derivative(z) - slope for z in activation.turning_points(slope))
    assert max(inner.abs().max(), outer[slope > 1].abs().max()) < intervals._TABLE_STEP
    assert (second[second.abs() > 1e-11].sign().diff() != 0).sum() == 2
    least = minimize_scalar(lambda z: activation(doubles(z)).item(), (-3, -1, 0), tol=1e-12).fun
    assert activation.image(Interval(doubles(-3), doubles(3))).lower == pytest.approx(least, abs=1e-15)


@pytest.mark.parametrize("relaxation", [enclose, parallel_lines])
@pytest.mark.parametrize("activation", KINDS, ids=str)
def test_the_lines_hold_between_the_points_of_any_table(activation, relaxation):
    rng = np.random.default_rng(0)
    middle, half = rng.normal(0, 2, 100), 10 ** rng.uniform(-4, 1, 100)
    _, value, below, above = on_grid(activation, np.c_[middle - half, middle + half], 1501, relaxation)
    assert (below <= value + 1e-13).all() and (value <= above + 1e-13).all()


@pytest.mark.parametrize("activation", KINDS, ids=str)
def test_no_other_lines_leave_less_room(activation):
    """The best lines meet the curve's convex hull at the middle. Under GELU and SiLU, a quarter along."""
    ends = np.sort(np.random.default_rng(0).normal(0, 3, (25, 2)), axis=1)
    z, value, below, above = (each[:2001].numpy().T for each in on_grid(activation, ends, 2001))
    at = 500 if activation.kind in DIPPING else 1000
    for points, curve, gap in zip(z, value, above[:, 1000] - below[:, at], strict=True):
        faces = ConvexHull(np.c_[points, curve], qhull_options="QJ").equations
        top, bottom = -(faces[:, 0] * points[[1000, at], None] + faces[:, 2]) / faces[:, 1]
        least = top[faces[:, 1] > 0].min() - bottom[faces[:, 1] < 0].max()
        assert gap <= least + 0.01 * abs(least) + 5e-3


@pytest.mark.parametrize("name", MODULES)
def test_bounds_hold_at_sampled_points_and_corners(name):
    corners = doubles(list(product((0, 1), repeat=3)))[:, None, None]
    shapes = ([3, 6, 1], [3, 5, 4, 2], [3, 4, 4, 4, 1])
    for seed, (widths, radius) in enumerate(product(shapes, (1e-6, 0.3, 20))):
        module, network = random_pair(seed, MODULES[name], widths)
        region = random_region(seed, 6, 3, radius)
        at_corners = module(region.box.lower + corners * (region.below + region.above))
        outputs = torch.cat([sampled_outputs(module, region, 150), at_corners])
        for bounder in BOUNDERS.values():
            # torch's softplus jumps by 2e-9 at its threshold.
            slack = 1e-7 if name == "softplus" else 1e-11
            assert contains(bounder(network, region), outputs.amin(0), outputs.amax(0), slack)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "elu", "selu", "softplus"])
def test_bounds_are_close_to_the_true_range_and_far_inside_intervals(name):
    module, network = random_pair(1, MODULES[name], [3, 16, 16, 1])
    region = ball(random_region(0, 20, 3, 0).x, 0.05)
    outputs = sampled_outputs(module, region)
    width, loose = (
        (upper - lower).sum() for lower, upper in (tightest(network, region), ibp(network, region))
    )
    assert width < 1.25 * (outputs.amax(0) - outputs.amin(0)).sum() and width < loose / 3


@pytest.mark.parametrize("name", MODULES)
def test_a_region_that_overflows_is_still_bounded(name):
    module, network = random_pair(1, MODULES[name], [3, 5, 5, 1])
    x = random_region(0, 4, 3, 0).x
    outputs = sampled_outputs(module, ball(x, 1e6), 50)
    for radius in (1e300, 1.7e308):
        bounds = output_bounds(network, ball(x, radius), tightest)
        assert contains(bounds, outputs.amin(0)[0], outputs.amax(0)[0])
        assert name not in ("tanh", "sigmoid") or bounds.upper.isfinite().all()


def test_the_exact_solver_does_not_take_a_tanh_for_a_relu():
    network, region = random_pair(1, [nn.Tanh], [3, 4, 1])[1], random_region(0, 3, 3, 0.5)
    bounds, solved = exact_ranges(network, region, 1)
    assert not solved.any() and torch.equal(bounds.upper, tightest(network, region).upper)
