"""A user's torch module in the one training loop."""

import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.linear_model import CoxPHSurvivalAnalysis
from torch import nn

import robustsurv
from robustsurv import Preprocessor, Threat
from robustsurv.analysis import CounterfactualModel, select_model
from robustsurv.bounds.crown import crown
from robustsurv.data.splits import Split, make_cohort
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.networks.model import TorchModel
from robustsurv.importers.networks.module import FittedModule
from robustsurv.randomness import seeded_globals
from robustsurv.registry import DEFENCES

SMALL = {"epochs": 3, "ramp_length": 1, "batch_size": 32, "learning_rate": 0.01}
THREAT = Threat(eps=0.3, category_changes=1)


class Net(nn.Module):
    """Every ordinary kind of layer."""

    def __init__(self, columns, width=6, activation=nn.Tanh):
        super().__init__()
        self.frozen = nn.Linear(columns, width).requires_grad_(False)
        self.rest = nn.Sequential(nn.BatchNorm1d(width), activation(), nn.Dropout(0.2), nn.LazyLinear(1))
        self.register_buffer("mask", torch.ones(width, dtype=torch.bool))
        self.shift = torch.randn(width)

    def forward(self, x):
        # A row of padding has no length.
        return self.rest((self.frozen(x / x.norm(dim=1, keepdim=True)) + self.shift) * self.mask).squeeze()


def linear(columns):
    return nn.Linear(columns, 1)


def split_of(X, y, rows):
    cohort = make_cohort(X, y)
    return Split(cohort[np.arange(rows)], cohort[np.arange(130, 160)], Preprocessor().fit(X[:rows]))


def test_a_linear_module_is_scikit_survivals_cox(X, y):
    X = X.select_dtypes("number")
    model = TorchModel(module=linear, batch_size=256, learning_rate=0.03).fit(X, y, validation=(X, y))
    x = model.encode(X).numpy()
    reference = CoxPHSurvivalAnalysis(ties="efron").fit(x, y)
    expected = [curve([0.3, 1]) for curve in reference.predict_survival_function(x)]
    assert_allclose(model.predict_survival(X, [0.3, 1]), expected, atol=2e-3)


def test_training_is_that_of_a_plain_torch_loop(X, y):
    """With batch norm, and with a last batch that is mostly padding."""

    def normed(columns):
        return nn.Sequential(nn.Linear(columns, 5, bias=False), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 1))

    split, options = split_of(X, y, 72), {"loss": "exponential", "ranking_weight": 0, "time_unit": 1}
    model = TorchModel(module=normed, **SMALL | options | {"epochs": 12, "learning_rate": 0.1})
    (fitted,) = model.fit_splits([split], [3])
    kept = int(fitted.state_["best_epoch"])
    assert 1 < kept < 12
    x, time, event = (
        torch.tensor(a).float() for a in (split.x, y["time"][:72].copy(), y["event"][:72].copy())
    )
    with torch.random.fork_rng():
        torch.manual_seed(int(fitted.state_["module_seed"]))
        module = normed(x.shape[1])
    optimiser, shuffle = torch.optim.Adam(module.parameters(), 0.1), np.random.default_rng([3, 1])
    for _ in range(kept):
        for rows in torch.from_numpy(shuffle.permutation(72)).split(32):
            g = module(x[rows])[:, 0]
            optimiser.zero_grad()
            (time[rows] * g.exp() - event[rows] * g).sum().backward()
            optimiser.step()
    assert_allclose(fitted.predict(X[:72]), module.eval()(x).detach()[:, 0], atol=1e-4)


@pytest.mark.parametrize("loss", ["cox", "exponential"])
@pytest.mark.parametrize("defence", [None, "noise", "fgsm", "pgd"])
def test_a_seed_gives_the_same_bytes_alone_and_in_a_stack(defence, loss, X, y, tmp_path):
    model = TorchModel(module=Net, loss=loss, defence=defence, threat=defence and THREAT, **SMALL)
    own, before = split_of(X[["x0", "arm"]], y, 65), torch.get_rng_state()  # its last batch has one row
    fits = *model.fit_splits([own], [7]), *model.fit_splits([split_of(X, y, 120), own, own], [1, 7, 8])
    assert torch.equal(before, torch.get_rng_state())
    for index, fitted in enumerate(fits):
        fitted.save(tmp_path / str(index))
    alone, _, stacked, other = ((tmp_path / str(index)).read_bytes() for index in range(4))
    assert alone == stacked != other
    loaded = robustsurv.load(tmp_path / "0", model=Net)
    assert_array_equal(loaded.predict_survival(X, [1]), fits[0].predict_survival(X, [1]))
    assert_allclose(loaded.predict(X[:1]), loaded.predict(X)[:1], atol=1e-9)


def test_frozen_parameters_stay_and_an_attack_leaves_no_trace(X, y):
    clean, still, weightless = (
        TorchModel(module=Net, weight_decay=1, **SMALL | {"epochs": 1} | options).fit(X, y).state_
        for options in ({}, {"learning_rate": 1e-12}, {"defence": "pgd", "robust_weight": 0})
    )
    assert_array_equal(clean["module/frozen.weight"], still["module/frozen.weight"])
    assert not np.allclose(clean["module/rest.3.weight"], still["module/rest.3.weight"])
    for name in clean:
        assert_allclose(weightless[name], clean[name], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("loss", ["cox", "exponential"])
def test_a_defence_lowers_the_attacked_loss(loss, X, y):
    def attacked(**defence):
        model = TorchModel(module=linear, loss=loss, **SMALL | {"epochs": 25} | defence).fit(X, y)
        return model.evaluate(X, y, Threat(eps=0.5), attacks=["strongest"], metrics=["nll"]).value.iloc[-1]

    assert attacked(defence="fgsm", robust_weight=0.8) < 0.95 * attacked()


@pytest.mark.parametrize(
    "defence",
    [
        *sorted(DEFENCES.keys() - {"noise", "fgsm", "pgd"}),
        lambda step: step.worst_loss(crown(step.network, step.region)),
    ],
)
def test_a_defence_that_needs_bounds_is_refused_before_training(defence):
    with pytest.raises(UnsupportedError, match=r'needs bounds, but in Net the step "norm".*"pgd"'):
        TorchModel(module=Net, defence=defence).check_options()


def test_it_has_gradients_but_no_bounds(X, y):
    model = TorchModel(module=Net, **SMALL)
    arms = CounterfactualModel(model).fit(X, y, np.arange(len(y)) % 2)
    assert (
        model.fit(X, y).abilities == ("gradients",) and model.description == "Every ordinary kind of layer."
    )
    for bounds in (model.survival_bounds, arms.survival_benefit_bounds):
        with pytest.raises(UnsupportedError, match="has no bounds"):
            bounds(X, [1], THREAT)


def test_a_chain_of_known_layers_is_certified_and_any_other_module_says_why_not(X, y):
    def chain(columns):
        return nn.Sequential(nn.Linear(columns, 5), nn.SELU(), nn.BatchNorm1d(5), nn.Linear(5, 1), nn.Tanh())

    X = X.assign(same=1.0)
    model = TorchModel(module=chain, **SMALL).fit(X, y)
    module, region = FittedModule(chain, model.state_), model.region(X, Threat(eps=0.1))
    band, moves = model.band(region), torch.randn(30, *region.x.shape, generator=torch.Generator())
    assert_allclose(model.predict(X), module(region.x).ravel(), atol=1e-9)
    for move in moves.sign():
        risk = module(region.x + move * region.radius).ravel().numpy()
        assert (band.low.risk - 1e-10 <= risk).all() and (risk <= band.high.risk + 1e-10).all()
    arms = CounterfactualModel(model).fit(X, y, np.arange(len(y)) % 2)
    (low, high), benefit = arms.survival_benefit_bounds(X, [0.5], THREAT), arms.survival_benefit(X, [0.5])
    assert (low <= benefit).all() and (benefit <= high).all() and (high - low).max() < 1
    assert model.why_uncertified is None
    assert 'the step "norm"' in TorchModel(module=Net, **SMALL).fit(X, y).why_uncertified


@pytest.mark.parametrize("after", [nn.ReLU, nn.Mish])
def test_a_patient_alone_has_their_risk_though_the_module_skips_batch_norm_for_one_row(after, X, y):
    class Guarded(nn.Module):
        def __init__(self, columns):
            super().__init__()
            self.first, self.norm = nn.Linear(columns, 4), nn.BatchNorm1d(4)
            self.last = nn.Sequential(after(), nn.Linear(4, 1))

        def forward(self, x):
            return self.last(self.norm(self.first(x)) if len(x) > 1 else self.first(x))

    model = TorchModel(module=Guarded, **SMALL).fit(X, y)
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1])


@pytest.mark.parametrize("defence", [None, "pgd", "sawar"])
def test_batch_norm_after_a_relu_trains_with_a_last_batch_of_two_rows(defence, X, y):
    def network(columns):
        blocks = ([nn.Linear(n, 8), nn.ReLU(), nn.BatchNorm1d(8), nn.Dropout(0.1)] for n in (columns, 8))
        return nn.Sequential(*(layer for block in blocks for layer in block), nn.Linear(8, 1))

    options = SMALL | {"epochs": 10, "batch_size": 16, "defence": defence}
    model = TorchModel(module=network, loss="exponential", **options)
    assert np.isfinite(model.fit(X[:34], y[:34], validation=(X, y)).predict(X)).all()


def test_a_constant_column_is_ignored(X, y):
    model = TorchModel(module=Net, **SMALL).fit(X[["x0", "x1"]].assign(same=1.0), y)
    x = model.encode(X.assign(same=1.0))
    assert torch.equal(model.predictor_.risk(x), model.predictor_.risk(x + torch.tensor([0, 0, 5])))


def test_its_options_are_searched_and_saved(X, y, tmp_path):
    model = TorchModel(module=Net, module_options={"activation": nn.ELU}, **SMALL)
    selection, path = select_model(model, {"module__width": [3, 4]}, X, y, folds=2), tmp_path / "model"
    assert selection.model.state_["module/mask"].shape == (selection.options["module__width"],)
    selection.model.save(path)
    assert_array_equal(robustsurv.load(path, model=model).predict(X), selection.model.predict(X))
    changed = type("Net", (nn.Linear,), {"__init__": lambda self, n, **_: nn.Linear.__init__(self, n, 1)})
    for other, message in (
        (None, r"load\(path, model=Net\)"),
        (Net, "held ELU"),
        (TorchModel(module=changed, module_options=model.module_options), "not the module that was trained"),
    ):
        with pytest.raises(InputError, match=message):
            robustsurv.load(path, model=other)


def test_a_module_that_insists_on_float32(X, y):
    class Casting(nn.Linear):
        def __init__(self, columns):
            super().__init__(columns, 1)

        def forward(self, x):
            return super().forward(x.float().mul_(1))

    found, expected = (
        TorchModel(module=module, **SMALL).fit(X, y).predict(X) for module in (Casting, linear)
    )
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (None, "module must be"),
        (nn.Linear(3, 1), "not an instance of Linear"),
        (lambda columns, width: None, "Set module__width"),
        (lambda columns: 3, "must give a torch.nn.Module"),
        (lambda columns: nn.Linear(columns, 2), r"one log-hazard per row.*\(8, 2\)"),
        (lambda columns: nn.Linear(99, 1), "Size its first layer"),
        (lambda columns: linear(columns).requires_grad_(False), "none can train"),
        (lambda n: nn.Sequential(nn.BatchNorm1d(n, track_running_stats=False), linear(n)), "other rows"),
    ],
)
def test_mistakes_are_named(module, message, X, y):
    with pytest.raises(InputError, match=message):
        TorchModel(module=module, **SMALL).fit(X, y)


def test_tied_weights_train_as_one_and_a_change_in_place_does_not_last(X, y):
    class Tied(nn.Module):
        def __init__(self, columns):
            super().__init__()
            self.first = self.second = linear(columns)

        def forward(self, x):
            return self.first(x) + self.second(x)

    class TiedByParameter(Tied):
        def __init__(self, columns):
            super().__init__(columns)
            self.second = nn.Linear(columns, 1)
            self.second.weight, self.second.bias = self.first.weight, self.first.bias

        def forward(self, x):
            if self.training:
                self.first.bias.data.add_(1)
                return super().forward(x) - 2
            return super().forward(x)

    found, expected = (
        TorchModel(module=module, loss="exponential", **SMALL).fit(X, y).predict(X)
        for module in (TiedByParameter, Tied)
    )
    assert_allclose(found, expected, atol=1e-5)


def test_a_module_may_draw_from_any_global_generator(X, y):
    class Noisy(nn.Linear):
        def __init__(self, columns):
            super().__init__(columns, 1)

        def forward(self, x):
            noise = random.random() + np.random.rand() + torch.rand(())  # noqa: NPY002
            return super().forward(x * (1 + self.training * noise))

    def states():
        _, key, *position = np.random.get_state()  # noqa: NPY002
        return random.getstate(), key.tolist(), position, torch.get_rng_state().tolist()

    before, model = states(), TorchModel(module=Noisy, defence="fgsm", **SMALL)
    first = model.fit(X, y).predict(X)
    assert states() == before
    with seeded_globals(5):
        assert_array_equal(model.fit(X, y).predict(X), first)
