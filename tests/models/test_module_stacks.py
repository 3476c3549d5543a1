"""Torch modules with certified defences, and several seeds of them in one stack."""

from functools import partial

import numpy as np
import pytest
import simulated_gpu
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import robustsurv
from robustsurv import Preprocessor, Threat
from robustsurv.bounds.crown import crown_ibp
from robustsurv.bounds.ibp import ibp
from robustsurv.data.splits import Split, make_cohort
from robustsurv.errors import UnsupportedError
from robustsurv.importers.networks.layout import ModuleLayout
from robustsurv.importers.networks.module import FittedModule, fitted_network
from robustsurv.importers.networks.program import Dropout
from robustsurv.importers.networks.stacks import Traced, Untraced, Vectorised
from robustsurv.models import TorchModel
from robustsurv.randomness import seeded_globals
from robustsurv.registry import DEFENCES

SMALL = {"epochs": 3, "ramp_length": 1, "batch_size": 32, "learning_rate": 0.01}
THREAT = Threat(eps=0.2, category_changes=1)


class Gated(nn.Module):
    """A residual block with a gate, and a learnt scalar."""

    def __init__(self, columns, width=13, outputs=1, norm=nn.BatchNorm1d, rate=0.2):
        super().__init__()
        self.first, self.gate = nn.Linear(columns, width), nn.Linear(columns, 1)
        self.block = nn.Sequential(norm(width), nn.GELU(), nn.Dropout(rate), nn.Linear(width, width))
        self.share, self.last = nn.Parameter(torch.zeros(())), nn.Linear(width, outputs)

    def forward(self, x):
        h = self.first(x)
        return self.last(h + self.share.sigmoid() * self.gate(x).sigmoid() * self.block(h).relu())


def chain(columns):
    layers = nn.Linear(columns, 13), nn.BatchNorm1d(13, momentum=None), nn.SiLU(), nn.Linear(13, 1)
    return nn.Sequential(*layers)


class Bagged(nn.Module):
    """Each seed takes other columns."""

    def __init__(self, columns):
        super().__init__()
        self.columns, self.last = torch.randperm(columns)[:3].tolist(), nn.Linear(3, 1)

    def forward(self, x):
        return self.last(x[:, self.columns])


normed = partial(Gated, norm=nn.LayerNorm, rate=0)


def split_of(X, y, rows):
    cohort = make_cohort(X, y)
    return Split(cohort[np.arange(rows)], cohort[np.arange(130, 160)], Preprocessor().fit(X[:rows]))


def layout_of(module, seeds, offset=(0.0,), shared=()):
    layout, start = ModuleLayout(module, torch.device("cpu")), (torch.tensor(offset), torch.tensor(shared))
    with seeded_globals(0):
        initial = [layout.initial(4, *start, torch.Generator().manual_seed(seed)) for seed in seeds]
    return layout, torch.stack(initial)


@pytest.mark.parametrize(
    ("module", "defence", "batch_size"),
    [
        *((Gated, defence, 32) for defence in (None, *DEFENCES)),
        (Gated, "sawar", 16),
        (chain, "ibp", 32),
        (Bagged, "sawar", 32),
        (normed, "fgsm", 32),
    ],
)
def test_a_seed_gives_the_same_bytes_beside_other_sizes_and_columns(module, defence, batch_size, X, y):
    options = {"epochs": 6, "patience": 1, "learning_rate": 0.1, "batch_size": batch_size}
    model = TorchModel(module=module, defence=defence, threat=defence and THREAT, **SMALL | options)
    own, narrow = split_of(X, y, 65), split_of(X[["x0", "arm"]], y, 70)  # its last batch has one row
    (alone,) = model.fit_splits([own], [7])
    stacked = model.fit_splits([split_of(X, y, 120), narrow, own, own], [1, 2, 7, 8])
    for name, value in alone.state_.items():
        assert_array_equal(stacked[2].state_[name], value, err_msg=name)
    assert not np.array_equal(stacked[3].predict(X), alone.predict(X))


@pytest.mark.parametrize(
    ("module", "kind", "seeds"),
    [(Gated, Traced, 2), (normed, Vectorised, 2), (partial(Gated, norm=nn.LayerNorm), Untraced, 1)],
)
def test_seeds_share_a_stack_where_torch_allows_it(module, kind, seeds):
    assert type(layout_of(module, range(seeds))[0].stack) is kind


@pytest.mark.parametrize("module", [partial(Gated, rate=0), chain, normed])
def test_a_stack_trains_as_a_plain_torch_loop(module, X, y):
    split, options = split_of(X, y, 72), {"loss": "exponential", "ranking_weight": 0}
    # At this rate a bias before batch norm, whose gradient is only rounding, hardly moves.
    model = TorchModel(module=module, **SMALL | options | {"learning_rate": 0.003})
    fitted = model.fit_splits([split_of(X, y, 120), split], [0, 3])[1]
    time = y["time"][:72] / fitted.state_["time_scale"][0]
    x, time, event = (torch.tensor(a).float() for a in (split.x, time, y["event"][:72].copy()))
    with seeded_globals(int(fitted.state_["module_seed"])):
        plain = module(x.shape[1])
    optimiser, shuffle = torch.optim.Adam(plain.parameters(), 0.003), np.random.default_rng([3, 1])
    for _ in range(int(fitted.state_["best_epoch"])):
        for rows in torch.from_numpy(shuffle.permutation(72)).split(32):
            g = plain(x[rows])[:, 0]
            optimiser.zero_grad()
            (time[rows] * g.exp() - event[rows] * g).sum().backward()
            optimiser.step()
    for name, value in plain.state_dict().items():
        if not (module is chain and name in ("0.bias", "1.running_mean")):
            assert_allclose(fitted.state_[f"module/{name}"], value, atol=2e-5, err_msg=name)


@pytest.mark.parametrize("module", [Gated, chain])
def test_a_bound_in_training_holds_for_the_clean_batchs_statistics_and_masks(module, X, y):
    checked, generator = [], torch.Generator().manual_seed(0)

    def defence(step):
        region, bounds = step.region, [each(step.network, step.region) for each in (ibp, crown_ibp)]
        for _ in range(4):
            moved = step.network(
                region.centre + region.radius * torch.randn(region.x.shape, generator=generator).sign()
            )
            checked.extend(((low - 1e-5 <= moved) & (moved <= high + 1e-5)).all() for low, high in bounds)
        return step.worst_loss(bounds[1])

    model = TorchModel(module=module, defence=defence, threat=Threat(eps=0.02), **SMALL | {"epochs": 1})
    model.fit_splits([split_of(X, y, 65), split_of(X, y, 120)], [0, 1])
    assert len(checked) >= 32 and all(checked)


@pytest.mark.parametrize("layer", [nn.Dropout(0.3), nn.AlphaDropout(0.3), nn.Dropout(1)])
def test_a_mask_acts_as_torchs_own(layer):
    x = torch.linspace(1, 2, 200).view(1, 20, 10)
    with seeded_globals(0):
        expected = layer(x)
    with seeded_globals(0):
        other = layer(x + 1)
    node = Dropout((0,), layer.p, 10, isinstance(layer, nn.AlphaDropout))
    assert_allclose(node.with_mask((other != expected).float())(x), expected, atol=1e-6)


def test_sawar_narrows_a_graphs_band_which_holds_after_saving_and_ignores_a_constant_column(X, y, tmp_path):
    X, threat = X.assign(same=1.0), Threat(eps=0.2)
    plain, defended = (
        TorchModel(module=Gated, **SMALL | {"epochs": 8} | options).fit(X, y)
        for options in ({}, {"defence": "sawar", "threat": threat, "robust_weight": 0.8})
    )
    defended.save(tmp_path / "model")
    loaded = robustsurv.load(tmp_path / "model", model=Gated)
    region, module = loaded.region(X, threat), FittedModule(Gated, loaded.state_)
    band, wide = loaded.band(region), plain.band(region)
    assert (band.high.risk - band.low.risk).mean() < 0.7 * (wide.high.risk - wide.low.risk).mean()
    for move in torch.randn(20, *region.x.shape, generator=torch.Generator()).sign():
        risk = module(region.x + move * region.radius).ravel().numpy()
        assert (band.low.risk - 1e-10 <= risk).all() and (risk <= band.high.risk + 1e-10).all()
    column = torch.tensor(~np.isnan(loaded.state_["held_at"])).double().expand_as(region.x)
    still = loaded.band(type(region)(region.x, 5 * column, 5 * column))
    assert column.any()
    assert_allclose(still.low.risk, still.high.risk, atol=1e-12)


@pytest.mark.parametrize("module", [Gated, normed, partial(Gated, norm=nn.LayerNorm)])
def test_the_layout_takes_any_outputs_with_their_offset_and_shared_parameters(module):
    module, x = partial(module, outputs=3), torch.randn(1, 5, 4, generator=torch.Generator())
    plain, started = (layout_of(module, [0], *start) for start in ([(0.0,) * 3], [(1.0, -2, 3), (7.0, 8)]))
    before, after = (layout(parameters) for layout, parameters in (plain, started))
    assert_allclose(after(x) - before(x), torch.tensor([1.0, -2, 3]).expand(1, 5, 3), atol=1e-6)
    fitted, _ = fitted_network(module, after.member(0, 4))
    assert_allclose(fitted(x.double()), after(x), atol=1e-6)
    assert fitted.shared.tolist() == after.shared.tolist() == [[7, 8]]


def test_a_certified_defence_is_refused_in_training_if_only_the_real_columns_show_why(X, y):
    def fixed(columns):
        return nn.Sequential(nn.Linear(2, 3), nn.LayerNorm(3), nn.Linear(3, 1))

    with pytest.raises(UnsupportedError, match=r'"sawar" needs bounds.*network.1 \(LayerNorm\).*"pgd"'):
        TorchModel(module=fixed, defence="sawar", **SMALL).fit(X[["x0", "x1"]], y)


@pytest.mark.parametrize("module", [Gated, chain])
def test_a_gpu_trains_the_same_model_without_waiting_at_each_batch(module, X, y):
    model = TorchModel(module=module, defence="sawar", **SMALL | {"epochs": 2, "learning_rate": 0.002})
    expected = model.fit(X, y).state_
    with simulated_gpu.as_cuda() as gpu:
        found = model.set_params(device="cuda").fit(X, y).state_
    assert gpu.operations > 100 and gpu.waits <= 2 * model.epochs + len(found) + 2
    assert_allclose(found["training_loss"], expected["training_loss"], rtol=1e-4)
