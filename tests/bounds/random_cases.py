"""Seeded networks and regions, and the bounders that every test loops over."""

from itertools import pairwise

import torch

from robustsurv.bounds.crown import crown, crown_ibp
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.network import MLP, Layer
from robustsurv.bounds.output import tightest
from robustsurv.bounds.region import Region

BOUNDERS = {"ibp": ibp, "crown_ibp": crown_ibp, "crown": crown, "tightest": tightest}


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def network_of(*layers):
    """From pairs of a weight matrix, shape (inputs, outputs), and a bias."""
    return MLP([Layer(doubles(w)[None], doubles(b)[None, None]) for w, b in layers], torch.zeros(1, 0))


def random_network(seed, widths, stack=1):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(stack, *shape, generator=generator, dtype=torch.float64)

    return MLP([Layer(normal(a, b) / a**0.5, normal(1, b) / 2) for a, b in pairwise(widths)], normal(0))


def random_region(seed, rows, columns, radius, stack=1):
    """Lopsided boxes, with a fifth of the sides closed."""
    generator = torch.Generator().manual_seed(1000 + seed)
    x = torch.randn(stack, rows, columns, generator=generator, dtype=torch.float64)
    sides = torch.rand(2, *x.shape, generator=generator, dtype=torch.float64)
    return Region(x, *(radius * sides * (sides > 0.2)))


def ball(x, eps):
    return Region(x, torch.full_like(x, eps), torch.full_like(x, eps))


def outputs_at(network, points):
    """Maps (points, stack, rows, columns) to (points, stack, rows, outputs)."""
    count, stack, rows, _ = points.shape
    outputs = network(points.transpose(0, 1).reshape(stack, count * rows, -1))
    return outputs.reshape(stack, count, rows, -1).transpose(0, 1)


def sampled_outputs(network, region, count=400):
    """At random points of the box, of which about half the coordinates lie on a face."""
    share = torch.rand(
        count, *region.x.shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64
    )
    share = (4 * share - 2).clamp(-1, 1)
    return outputs_at(network, region.x + share * torch.where(share < 0, region.below, region.above))


def contains(outer, lower, upper, slack=1e-12):
    return bool(((outer.lower <= lower + slack) & (upper - slack <= outer.upper)).all())
