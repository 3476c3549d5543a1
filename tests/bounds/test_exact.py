import math

import pytest
import torch
from bounds.random_cases import (
    BOUNDERS,
    ball,
    contains,
    doubles,
    network_of,
    outputs_at,
    random_network,
    random_region,
    sampled_outputs,
)
from scipy.optimize import milp

from robustsurv.attacks.ascent import ascend
from robustsurv.bounds import exact
from robustsurv.bounds.exact import exact_bounder, exact_ranges
from robustsurv.bounds.output import output_bounds, tightest
from robustsurv.errors import InputError

# An exact end is widened for the solver's tolerances by less than this, on these networks.
PADDING = 2e-4


@pytest.mark.parametrize("radius", [1e-3, 1, 1e6, 1e200])
def test_the_absolute_value_has_its_known_range_at_any_scale(radius):
    network = network_of(([[1, -1]], [0, 0]), ([[1], [1]], [0]))  # 0.99 |x|
    region = ball(doubles([[[radius / 2]]]), radius)
    (lower, upper), solved = exact_ranges(network, region, math.inf)
    assert solved.all()
    assert -PADDING <= lower.item() / radius <= 0
    assert 1.485 <= upper.item() / radius * (1 + 1e-15) <= 1.485 + PADDING


@pytest.mark.parametrize("widths", [(2, 8, 2), (2, 6, 6, 1), (2, 4, 4, 4, 2)], ids=str)
def test_ranges_are_those_of_a_fine_grid(widths):
    network, region = random_network(1, widths, 2), random_region(1, 2, 2, 1.5, 2)
    share = torch.cartesian_prod(*[torch.linspace(0, 1, 201, dtype=torch.float64)] * 2)[:, None, None]
    outputs = outputs_at(network, torch.lerp(*region.box, share))
    bounds, solved = exact_ranges(network, region, math.inf)
    assert solved.all()
    assert contains(bounds, outputs, outputs)
    torch.testing.assert_close(tuple(bounds), tuple(outputs.aminmax(dim=0)), rtol=0, atol=3e-3)
    assert not contains(bounds, *tightest(network, region), slack=0.02)


@pytest.mark.parametrize("widths", [(5, 10, 3), (4, 7, 6, 2), (3, 5, 5, 5, 1)], ids=str)
@pytest.mark.parametrize("radius", [0.1, 0.6, 3])
def test_exact_ranges_lie_between_attacks_and_every_bound(widths, radius):
    seed = round(10 * radius)
    network, region = random_network(seed, widths), random_region(seed, 3, widths[0], radius)
    bounds, solved = exact_ranges(network, region, math.inf)
    assert solved.all()
    outputs = sampled_outputs(network, region)
    assert contains(bounds, outputs, outputs)
    for direction in torch.cat([torch.eye(widths[-1]), -torch.eye(widths[-1])]):
        attacked = network(ascend(lambda x, direction=direction: network(x) * direction, region, 20))
        assert contains(bounds, attacked, attacked)
    assert contains(tightest(network, region), *bounds, slack=0)
    for name, bounder in BOUNDERS.items():
        assert contains(bounder(network, region), *bounds, slack=PADDING), name


def test_a_row_out_of_time_says_so_and_keeps_a_sound_bound():
    network, region = random_network(0, (10, 30, 30, 1)), random_region(0, 2, 10, 3)
    bounds, solved = exact_ranges(network, region, 1e-4)
    outputs = sampled_outputs(network, region)
    assert not solved.any()
    assert contains(bounds, outputs, outputs)
    assert contains(tightest(network, region), *bounds, slack=0)


@pytest.mark.parametrize("found_a_point", [True, False])
def test_an_unfinished_search_gives_its_proved_bound_and_not_its_best_point(found_a_point, monkeypatch):
    network, region = random_network(2, (4, 8, 8, 1)), random_region(2, 2, 4, 3)
    truth = exact_ranges(network, region, math.inf).bounds

    def stopped_early(*arguments, options, **keywords):
        # A wide gap stops HiGHS midway, as a time limit does, but at the same point on every machine.
        result = milp(*arguments, options=options | {"mip_rel_gap": 10}, **keywords)
        if "integrality" in keywords:
            result.status, result.mip_dual_bound = 1, result.mip_dual_bound if found_a_point else None
        return result

    monkeypatch.setattr(exact, "milp", stopped_early)
    bounds, solved = exact_ranges(network, region, math.inf)
    assert not solved.any()
    assert contains(bounds, *truth, slack=1e-6)
    assert not contains(truth, *bounds, slack=0.01)
    assert not contains(bounds, *tightest(network, region), slack=0.01)


@pytest.mark.parametrize("radius", [1e30, 1e300, 1e307, 1e308])
def test_huge_radii_give_sound_ends_and_never_nan(radius):
    network, region = random_network(0, (3, 5, 4, 1)), random_region(0, 3, 3, radius)
    bounds = output_bounds(network, region, exact_bounder(60))
    outputs = sampled_outputs(network, region)[:, 0]
    outputs = outputs.where(outputs.isfinite(), network(region.x))
    assert contains(bounds, outputs, outputs, slack=1e-12 * radius)


@pytest.mark.parametrize("seconds", [0, -1, math.nan, "5", None])
def test_a_time_limit_must_be_a_positive_number(seconds):
    with pytest.raises(InputError, match="time limit per row"):
        exact_bounder(seconds)
