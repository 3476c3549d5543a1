import pytest
import torch
from bounds.random_cases import (
    BOUNDERS,
    ball,
    contains,
    doubles,
    network_of,
    random_network,
    random_region,
    sampled_outputs,
)

from robustsurv.bounds.exact import exact_bounder
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.network import MLP, Layer
from robustsurv.bounds.output import output_bounds, tightest
from robustsurv.bounds.region import Region

SHAPES = [(4, 2), (3, 9, 1), (5, 8, 6, 3), (2, 6, 7, 5, 2)]
WITH_EXACT = BOUNDERS | {"exact": exact_bounder(60)}


@pytest.mark.parametrize("name", WITH_EXACT)
@pytest.mark.parametrize(
    ("radius", "ends"), [([0.1, 0.1], [1.2, 1.8]), ([0.1, 0], [1.3, 1.7]), ([0, 0], [1.5, 1.5])]
)
def test_a_linear_score_has_its_known_range(name, radius, ends):
    region = Region(doubles([[[1, 1]]]), doubles([[radius]]), doubles([[radius]]))
    bounds = output_bounds(network_of(([[2], [-1]], [0.5])), region, WITH_EXACT[name])
    assert [end.item() for end in bounds] == pytest.approx(ends, abs=1e-10)


@pytest.mark.parametrize("name", BOUNDERS)
@pytest.mark.parametrize("bias", [-1, 0, 1])
@pytest.mark.parametrize("eps", [0, 0.5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_neuron_of_zero_width_has_finite_bounds_and_gradients(name, bias, eps, dtype):
    network = network_of(([[0, 1], [0, -1]], [bias, 0]), ([[1, 0], [2, 0]], [0, bias]), ([[1], [-1]], [0]))
    layers = [Layer(*(tensor.to(dtype).requires_grad_() for tensor in layer)) for layer in network.layers]
    lower, upper = BOUNDERS[name](MLP(layers, network.shared), ball(torch.ones(1, 1, 2, dtype=dtype), eps))
    gradients = torch.autograd.grad((upper - 2 * lower).sum(), [t for layer in layers for t in layer])
    assert all(tensor.isfinite().all() for tensor in (lower, upper, *gradients))


@pytest.mark.parametrize("widths", SHAPES, ids=str)
@pytest.mark.parametrize("radius", [1e-6, 0.1, 1, 100])
def test_no_sampled_input_leaves_any_bound(widths, radius):
    for seed in range(5):
        network, region = random_network(seed, widths, 3), random_region(seed, 8, widths[0], radius, 3)
        outputs = sampled_outputs(network, region)
        for name, bounder in BOUNDERS.items():
            assert contains(bounder(network, region), outputs, outputs), (name, seed)


@pytest.mark.parametrize("widths", SHAPES, ids=str)
def test_tightest_is_never_wider_than_intervals(widths):
    for seed in range(5):
        network, region = random_network(seed, widths), random_region(seed, 20, widths[0], 2)
        assert contains(ibp(network, region), *tightest(network, region), slack=1e-9)


@pytest.mark.parametrize("name", BOUNDERS)
def test_a_row_is_bounded_alike_in_any_company(name):
    network, region = random_network(0, (3, 8, 8, 2)), random_region(0, 150, 3, 0.5)
    together = output_bounds(network, region, BOUNDERS[name])
    for row in (0, 64, 149):
        alone = output_bounds(network, region.rows(slice(row, row + 1)), BOUNDERS[name])
        torch.testing.assert_close(torch.cat(alone), torch.stack(together)[:, row], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", WITH_EXACT)
def test_a_row_that_cannot_move_keeps_its_output_to_the_bit(name):
    network, region = random_network(0, (3, 8, 8, 2)), random_region(0, 10, 3, 0)
    for end in output_bounds(network, region, WITH_EXACT[name]):
        assert torch.equal(end, network(region.x)[0])


@pytest.mark.parametrize("name", BOUNDERS)
@pytest.mark.parametrize("widths", SHAPES, ids=str)
def test_huge_radii_give_sound_ends_and_never_nan(name, widths):
    # Most lie just under the largest float, where some steps of a bound overflow and others do not.
    radii = doubles([1e10, 1e100, 1e154, 1e200, 1e300, *torch.logspace(306, 308, 25, dtype=torch.float64)])
    for seed in range(5):
        network, unit = random_network(seed, widths), random_region(seed, len(radii), widths[0], 1)
        for region in (unit.scaled(radii[:, None]), ball(unit.x, 1).scaled(radii[:, None])):
            lower, upper = output_bounds(network, region, BOUNDERS[name])
            assert (lower <= upper).all()
            outputs = sampled_outputs(network, region, 50)[:, 0]
            slack = 1e-12 * radii[:, None]
            outside = (outputs < lower - slack) | (outputs > upper + slack)
            assert not (outside & outputs.isfinite()).any(), seed
