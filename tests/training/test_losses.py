import numpy as np
import pytest
import torch

from robustsurv.bounds.intervals import Interval
from robustsurv.survival.batch import Batch
from robustsurv.training.parametric import ExponentialLoss, ranking

NOTHING_SHARED = torch.zeros(2, 0)


def random_batch(seed, rows=40):
    generator = np.random.default_rng(seed)
    time = generator.integers(1, 12, (2, rows)) / 6
    event = generator.random((2, rows)) < [[0.2], [0.9]]
    weight = generator.integers(0, 3, (2, rows))
    g = torch.tensor(generator.normal(size=(2, rows)))
    return Batch(*(torch.tensor(a, dtype=torch.float64) for a in (time, event, weight))), g


def ranking_by_definition(earlier, later, cumulative, batch):
    comparable = batch.event[:, :, None] * (batch.time[:, :, None] < batch.time[:, None])
    weight = batch.weight[:, :, None] * batch.weight[:, None]
    own = torch.exp(-cumulative * earlier.exp())[:, :, None]
    other = torch.exp(-cumulative[:, :, None] * later.exp()[:, None])
    return (comparable * weight * torch.exp(own - other)).sum((1, 2))


@pytest.mark.parametrize("seed", range(4))
def test_ranking_and_its_gradient_match_the_definition(seed):
    batch, g = random_batch(seed)
    results = []
    for function in (ranking, ranking_by_definition):
        inputs = [tensor.clone().requires_grad_() for tensor in (g, g + 0.3, batch.time)]
        value = function(*inputs, batch)
        results.append([value, *torch.autograd.grad(value @ torch.tensor([1.0, -2.0]).double(), inputs)])
    torch.testing.assert_close(*results, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_no_output_in_an_interval_exceeds_the_closed_form_bound(seed):
    batch, g = random_batch(seed)
    generator, loss = torch.Generator().manual_seed(seed), ExponentialLoss()
    lower = g[..., None]
    upper = lower + torch.rand(lower.shape, generator=generator)
    bound = loss.worst_loss(Interval(lower, upper), NOTHING_SHARED, batch)
    for _ in range(50):
        share = (3 * torch.rand(lower.shape, generator=generator) - 1).clamp(0, 1).double()
        assert (loss.loss(lower.lerp(upper, share), NOTHING_SHARED, batch) <= bound).all()
    at_a_point = loss.worst_loss(Interval(lower, lower), NOTHING_SHARED, batch)
    torch.testing.assert_close(at_a_point, loss.loss(lower, NOTHING_SHARED, batch))
