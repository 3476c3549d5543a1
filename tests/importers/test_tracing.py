"""Modules as people write them, traced into graphs. The truth is always the module's own output."""

import copy
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional

from robustsurv import Threat, UncertifiedWarning, from_torch, load
from robustsurv.bounds.graph import Graph
from robustsurv.bounds.network import MLP
from robustsurv.errors import NoBoundsError
from robustsurv.importers.networks.member import Member
from robustsurv.randomness import seeded_globals

X = pd.DataFrame(np.random.default_rng(0).normal(0.5, 1.5, (24, 4)), columns=list("abcd"))
MOVES = np.array([0.3, 0.1, 0, 0.2])
THREAT = Threat(tolerance={"a": 0.3, "b": 0.1, "d": 0.2})


class Parts(nn.Module):
    """Its `forward` is `function(self, x)`, on four columns."""

    def __init__(self, function, seed=0):
        super().__init__()
        self.function = function
        with seeded_globals(seed):
            self.a, self.b, self.c = (nn.Linear(4, 4) for _ in range(3))
            self.wide, self.joined, self.pair = nn.Linear(4, 8), nn.Linear(8, 1), nn.Linear(2, 4)
            self.gate, self.last = nn.Linear(4, 1), nn.Linear(4, 1)
            self.each = nn.ModuleList(
                nn.Sequential(nn.Linear(1, 3), nn.ReLU(), nn.Linear(3, 1)) for _ in range(4)
            )
            self.norm, self.drop, self.bend = nn.BatchNorm1d(4), nn.Dropout(0.3), nn.PReLU(4)
            self.norm.running_mean.normal_(), self.norm.running_var.uniform_(0.5, 2)
            self.scalar, self.vector = nn.Parameter(torch.tensor(0.4)), nn.Parameter(torch.randn(4))
            self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
            self.register_buffer("order", torch.randperm(4))
            self.mask = torch.rand(4, 4) < 0.5

    def forward(self, x):
        return self.function(self, x)


def aliased(m, x):
    h = m.a(x)
    same, view = h, h[:, :2]
    h += m.b(x).relu_()
    view.mul_(2).sub_(1)
    functional.silu(same, inplace=True)
    return m.last(h + same * x)


def assigned(m, x):
    h = x.clone()
    h[:, 1:3] = m.a(x)[:, :2].tanh()
    total = torch.zeros(len(x), 1)
    for part in (m.gate, m.last):
        total += part(h)
    return total


def additive(m, x):
    assert x.ndim == 2
    return torch.cat([m.each[i](x[:, i : i + 1]) for i in range(x.shape[1])], dim=-1).sum(1)


GRAPHS = {
    "residual": lambda m, x: m.last(x + m.b(m.drop(m.norm(m.a(x)).relu()))),
    "dense": lambda m, x: m.joined(torch.cat([x, functional.gelu(m.a(x))], 1)),
    "glu": lambda m, x: m.last(functional.glu(m.wide(x))),
    "swiglu": lambda m, x: m.last(functional.silu((h := m.wide(x).chunk(2, dim=-1))[0]) * h[1]),
    "highway": lambda m, x: m.last((t := m.a(x).sigmoid()) * m.b(x).tanh() + (1 - t) * x),
    "narrow gate": lambda m, x: m.last(torch.sigmoid(m.gate(x)) * functional.gelu(x, approximate="tanh")),
    "branches": lambda m, x: m.last(m.pair(x[:, :2]).relu() - m.pair(x.split([2, 2], 1)[1]).tanh()),
    "additive": additive,
    "stacked": lambda m, x: m.last(torch.stack([m.a(x).relu(), m.b(x).abs(), x]).mean(0)),
    "learnt": lambda m, x: m.last(m.vector * x / m.scalar.exp() - m.scalar * m.a(x).relu() - m.vector),
    "tied": lambda m, x: m.last(x + functional.linear(m.a(m.a(x).tanh()).relu(), m.a.weight.T)),
    "masked": lambda m, x: m.last(x[:, m.order] + (x @ (m.a.weight * m.mask)).tanh() + m.normed(x)),
    "aliased": aliased,
    "assigned": assigned,
    "cross": lambda m, x: m.last(x * (x @ m.vector)[:, None] + x**2 / math.sqrt(x.size(1))),
    "tokens": lambda m, x: m.last(m.a(x.unsqueeze(2) * m.b.weight).relu().sum(dim=1) + x),
    "token": lambda m, x: m.joined(torch.cat([m.vector.expand(x.shape[0], -1), x.tanh()], 1)),
    "prelu": lambda m, x: m.last(m.bend(m.a(x)) + torch.maximum(x, m.b(x)) + x.clamp(min=0.2).cumsum(1)),
    "options": lambda m, x: m.last(torch.add(x, x.flip(1).clamp(-1, 2), alpha=3).lerp(m.a(x), m.scalar)),
}
CHAINS = {
    "plain": lambda m, x: m.last(m.drop(m.norm(m.a(x.view(len(x), -1))).relu())).squeeze(),
    "picked": lambda m, x: functional.gelu(m.pair(x[:, [2, 0]]) * m.vector).sum(-1, keepdim=True) + m.scalar,
    "smooth": lambda m, x: functional.logsigmoid(m.last(functional.hardsigmoid(x.to(m.scalar.dtype)))),
    "column": lambda m, x: np.float64(2) * x.T[1],
}


def outputs(module, rows):
    with torch.no_grad():
        return copy.deepcopy(module).double().eval()(torch.tensor(np.asarray(rows))).numpy().ravel()


def assert_certified(module, model):
    np.testing.assert_allclose(model.predict(X), outputs(module, X), atol=1e-9)
    band = model.band(model.region(X, THREAT))
    moved = X.to_numpy() + np.random.default_rng(0).uniform(-2, 2, (60, *X.shape)).clip(-1, 1) * MOVES
    risk = outputs(module, moved.reshape(-1, 4)).reshape(60, -1)
    assert (band.low.risk - 1e-9 <= risk).all() and (risk <= band.high.risk + 1e-9).all()


@pytest.mark.parametrize("name", [*GRAPHS, *CHAINS])
def test_a_module_is_certified_after_saving_and_can_train_as_a_graph(name, tmp_path):
    module = Parts((GRAPHS | CHAINS)[name])
    from_torch(module, X).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert type(model.predictor_.network) is (Graph if name in GRAPHS else MLP)
    assert_certified(module, model)
    Member(module.eval(), 4, 1, 0).programs()


def random_forward(seed, m, x):
    random, values = np.random.default_rng(seed), [x]
    bends = torch.relu, torch.tanh, torch.sigmoid, functional.gelu, functional.silu, functional.elu, m.norm
    for _ in range(8):
        first, second = values[-1], values[random.integers(len(values))]
        match random.integers(5):
            case 0:
                found = first - second
            case 1:
                found = first * m.gate(second).sigmoid()
            case 2:
                found = torch.cat([first[:, 1:], second[:, :1]], 1)
            case 3:
                found = first.tanh() * second
            case _:
                found = bends[random.integers(7)]((m.a, m.b, m.c)[random.integers(3)](first))
        values.append(found)
    return m.last(values[-1])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_module_never_leaves_its_band(seed):
    module = Parts(partial(random_forward, seed), seed)
    assert_certified(module, from_torch(module, X))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(2, 1, batch_first=True)

    def forward(self, x):
        tokens = x.view(-1, 2, 2)
        return self.attention(tokens, tokens, tokens)[0].sum((1, 2))


def overwritten(m, x):
    total = torch.zeros(len(x), 4, dtype=x.dtype)
    total.add_(x)
    return m.last(total + x)


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (Attention(), r"the step network.attention \(MultiheadAttention\) has no known bounds"),
        (Parts(lambda m, x: m.last(x / (1 + x * x))), '"div" divides by a value'),
        (Parts(lambda m, x: m.last(x * (x > 0))), '"gt" has no known bounds'),
        (Parts(lambda m, x: m.last(x.exp())), '"exp" has no known bounds'),
        (Parts(lambda m, x: m.last(x.half().to(x))), '"half" has no known bounds'),
        (Parts(lambda m, x: m.last(x.to(torch.int32).to(x))), "rounds to torch.int32"),
        (Parts(lambda m, x: m.last(x if x[0, 0] else -x)), "branches on a tensor's values"),
        (Parts(lambda m, x: m.last(x if len(x) < 500 else -x)), "the size of the batch"),
        (Parts(lambda m, x: m.last(x + 0 * x.mean(0))), '"mean" does not keep the rows apart'),
        (Parts(lambda m, x: m.last(x + 0 * x.flip(0))), "does not keep the rows apart"),
        (Parts(lambda m, x: m.last(x + 1e-9 * torch.randn(4))), "draws random numbers"),
        (Parts(lambda m, x: m.last(torch.from_numpy(x.numpy()))), '"numpy" has no known bounds'),
        (Parts(overwritten), "overwritten in place"),
    ],
)
def test_a_step_without_bounds_is_named(module, reason):
    with pytest.warns(UncertifiedWarning, match=reason):
        assert "bounds" not in from_torch(module, X).abilities


def counting(m, x):
    m.calls = getattr(m, "calls", 0) + m.training
    return m.last(x) * (1 + m.calls / 1e6)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda m, x: m.last(m.a(x).detach() + m.b(x)), "gradients differ"),
        (lambda m, x: m.last(x + torch.randn_like(x) if m.training else x), '"randn_like"'),
        (lambda m, x: m.last(x[:, m.vector.argsort()]), "picks entries by values that can change"),
        (lambda m, x: m.last(x * m.scalar.item()), "reads a parameter as a plain number"),
        (counting, 'changes its own "calls"'),
    ],
)
def test_some_modules_have_bounds_only_once_they_are_fitted(function, reason):
    module = Parts(function).eval()
    module(torch.zeros(2, 4))
    assert_certified(module, from_torch(module, X))
    with pytest.raises(NoBoundsError, match=reason):
        Member(module, 4, 1, 0).programs()
