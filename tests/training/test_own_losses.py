"""A user's module with a built-in loss by name, or with an `Objective` of their own."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from robustsurv import Objective, Threat, load
from robustsurv.data.simulation import simulate
from robustsurv.errors import CertificateError, DivergedError, InputError, UnsupportedError
from robustsurv.methods.definition import MethodDefinition, Tuning
from robustsurv.models import TorchModel, build
from robustsurv.models.residual import Residual
from robustsurv.registry import DEFENCES

TwoPhases = runpy.run_path(str(Path(__file__).parents[2] / "examples/plugin/mylab.py"))["TwoPhases"]
COHORT = simulate(120)
X, Y, TIMES = COHORT.X, COHORT.y, [0.1, 0.5, 1]
THREAT = Threat(tolerance={"x0": 0.3, "x1": 0.1})
SMALL = {"epochs": 2, "ramp_length": 1, "batch_size": 64, "learning_rate": 0.01}
GRADIENTS = ["noise", "fgsm", "pgd"]


def model(loss, module=Residual, **options):
    sizes = {"width": 4, "blocks": 1} if module is Residual else None
    return TorchModel(module=module, module_options=sizes, loss=loss, **SMALL | options)


def variant(*without, **own):
    """`TwoPhases` without some of its methods, or with others."""
    kept = {name: part for name, part in vars(TwoPhases).items() if name not in without and name[0] != "_"}
    return type("Mine", (Objective,), kept | own)


def assert_certified(fitted):
    low, high = fitted.survival_bounds(X, TIMES, THREAT)
    for move in (-1, 0.3, 1):
        survival = fitted.predict_survival(X.assign(x0=X.x0 + 0.3 * move, x1=X.x1 - 0.1 * move), TIMES)
        assert (low <= survival + 1e-12).all() and (survival <= high + 1e-12).all()


@pytest.mark.parametrize("loss", ["weibull", "logistic_hazard", "deephit", "dsm", "dcm", TwoPhases])
def test_a_loss_is_defended_certified_and_saved(loss, tmp_path):
    fitted = model(loss, defence="separation", threat=THREAT).fit(X, Y)
    assert_certified(fitted)
    scores = fitted.evaluate(
        X, Y, THREAT, attacks=["fgsm", "certified"], metrics=["concordance", "ibs", "nll"]
    )
    assert np.isfinite(scores["value"]).all()
    fitted.save(tmp_path / "model")
    code = Residual if isinstance(loss, str) else TorchModel(module=Residual, loss=loss)
    assert_array_equal(
        load(tmp_path / "model", code).predict_survival(X, TIMES), fitted.predict_survival(X, TIMES)
    )
    if loss is TwoPhases:
        with pytest.raises(InputError, match=r"held TwoPhases.*TorchModel\(..., loss=...\)"):
            load(tmp_path / "model", Residual)
        with pytest.raises(InputError, match="one is the class, and the other an instance"):
            load(tmp_path / "model", TorchModel(module=Residual, loss=TwoPhases()))
        edited = type("TwoPhases", (TwoPhases,), {"change": 0.5})
        with pytest.raises(InputError, match="TwoPhases is not the loss that was trained"):
            load(tmp_path / "model", TorchModel(module=Residual, loss=edited))


@pytest.mark.parametrize("loss", ["weibull", "logistic_hazard"])
def test_a_linear_module_reaches_the_built_in_model(loss):
    options = {"epochs": 250, "batch_size": 128, "learning_rate": 0.05, "patience": 250, "weight_decay": 0}
    options |= {"intervals": 3} if loss == "logistic_hazard" else {}
    fits = build(nn.Linear, options | {"loss": loss}), build(loss, options | {"hidden": ()})
    assert_allclose(
        *(each.fit(X, Y, validation=(X, Y)).predict_survival(X, TIMES) for each in fits), atol=0.01
    )


@pytest.mark.parametrize("defence", DEFENCES)
def test_a_worst_case_decides_which_defences_a_loss_takes(defence):
    model(TwoPhases(), defence=defence).fit(X, Y)
    plain = model(variant("worst_loss", "hazard_bounds"), defence=defence)
    if defence in GRADIENTS:
        assert plain.fit(X, Y).abilities == ("gradients",)
        assert "Mine has no hazard_bounds" in plain.why_uncertified
    else:
        with pytest.raises(UnsupportedError, match=f'"{defence}": Mine has no (worst_loss|hazard_bounds)'):
            plain.check_options()


def test_shared_parameters_are_learnt_and_options_reach_the_class():
    class Weibull(Objective):
        def __init__(self, shape):
            self.shape = shape

        def start(self, outcomes, weight):
            return torch.zeros(1), torch.tensor([self.shape]).log()

        def loss(self, output, shared, batch):
            log_hazard = output[..., 0] + shared.exp() * batch.time.log()
            return (batch.weight * (log_hazard.exp() - batch.event * (log_hazard + shared))).sum(1)

        def cumulative_hazard(self, output, shared, times):
            return output.exp() * times ** shared.exp()[..., None]

    cohort = simulate(1000, "weibull", linear=True)
    fitted = build(nn.Linear, {"loss": Weibull, "shape": 1.0, "learning_rate": 0.05, "epochs": 30})
    assert np.exp(fitted.fit(cohort.X, cohort.y).state_["shared"]) == pytest.approx(2, abs=0.15)
    assert np.abs(fitted.predict_survival(cohort.X, TIMES) - cohort.survival(TIMES)).mean() < 0.03


def test_proportional_hazards_need_no_curves():
    class Poisson(Objective):
        proportional_hazards = True

        def loss(self, output, shared, batch):
            return (batch.weight * (batch.time * output[..., 0].exp() - batch.event * output[..., 0])).sum(1)

    own, named = model(Poisson).fit(X, Y), model("exponential", ranking_weight=0).fit(X, Y)
    assert_allclose(own.predict(X), named.predict(X), atol=1e-4)
    assert_certified(own)


def at_both_ends(self, output, shared, batch):
    return torch.maximum(*(self.terms(end, batch).sum(2) for end in output)).sum(1)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (variant("loss"), r"Mine has no loss\(self, output, shared, batch\)"),
        (variant("cumulative_hazard"), "no cumulative_hazard.*proportional_hazards = True"),
        (variant(proportional_hazards=True), "is for one output"),
        (variant(outputs=0), "outputs must be a whole number"),
        (variant(start=lambda *_: (torch.zeros(3), torch.zeros(0))), "3 offsets, but outputs is 2"),
        (variant(loss=lambda s, o, _, b: s.terms(o, b).sum()), r"shape \(stack,\).*gives \(\)"),
        (variant(loss=lambda s, o, b: 0), r"loss\(self, output, shared, batch\) fails.*TypeError"),
        (variant(loss=lambda s, o, _, b: (o**2).sum((1, 2))), "counts rows of weight 0"),
        (variant(loss=lambda s, o, _, b: o.log().sum((1, 2))), "not finite"),
        (variant(loss=lambda s, o, _, b: s.terms(o, b).sum((1, 2)) / b.event.sum(1)), "without events"),
        (variant(loss=lambda s, o, _, b: s.terms(o, b).sum((1, 2)) / b.weight.sum(1)), "without rows"),
        (variant(__init__=lambda s: setattr(s, "shape", nn.Parameter(torch.ones(1)))), '"shape" would be'),
        (variant(loss=lambda s, o, _, b: b.time.sum(1)), "no gradient"),
        (variant(worst_loss=lambda s, o, *rest: s.loss(o.upper, *rest)), "no upper bound"),
        (variant(worst_loss=at_both_ends), "no upper bound"),
        (variant(cumulative_hazard=lambda s, o, _, t: (-t * o[..., :1].exp()).exp()), "never falls"),
        (variant(cumulative_hazard=lambda s, o, _, t: t), r"shape \(stack, rows, times\)"),
        (variant(hazard_bounds=lambda s, o, *r: [s.cumulative_hazard(o.lower, *r)] * 2), "does not enclose"),
        (variant(risk_bounds=lambda s, o, *_: o), r"risk_bounds must give.*\(stack, rows\)"),
        (nn.MSELoss(), "subclass of robustsurv.Objective, not MSELoss"),
        ("deep_hit", 'Did you mean "deephit"'),
    ],
)
def test_a_mistake_is_named_before_any_data(loss, message):
    with pytest.raises((InputError, UnsupportedError), match=message):
        model(loss).check_options()


def test_a_loss_without_a_minimum_is_suspected():
    unbounded = variant("worst_loss", loss=lambda s, o, _, b: -s.terms(o, b).sum((1, 2)))
    with pytest.raises(DivergedError, match="the loss Mine has a minimum"):
        model(unbounded, epochs=50, patience=50, learning_rate=1).fit(X, Y)


def test_out_features_is_the_number_of_outputs_unless_it_has_a_default():
    def hidden(columns, out_features=5):
        return torch.nn.Sequential(torch.nn.Linear(columns, out_features), torch.nn.Linear(out_features, 1))

    cohort = simulate(60)
    linear = TorchModel(module=torch.nn.Linear, loss="deephit", epochs=1).fit(cohort.X, cohort.y)
    assert len(linear.state_["module/bias"]) == 20
    assert len(TorchModel(module=hidden, epochs=1).fit(cohort.X, cohort.y).state_["module/0.bias"]) == 5


def test_wrong_sizes_and_options_are_named():
    with pytest.raises(InputError, match=r"the 20 outputs.*parameter named outputs"):
        model("deephit", lambda columns: nn.Linear(columns, 1)).fit(X, Y)
    with pytest.raises(InputError, match='Did you mean "intervals"'):
        model("deephit", loss_options={"interval": 3}).check_options()
    with pytest.raises(InputError, match="intervals must be a whole number"):
        model("deephit", loss_options={"intervals": 0}).check_options()


def test_an_inherited_bound_is_not_trusted():
    class Doubled(TwoPhases):
        def loss(self, output, shared, batch):
            return 2 * super().loss(output, shared, batch)

        def cumulative_hazard(self, output, shared, times):
            return super().cumulative_hazard(-output, shared, times)

    assert "bounds" not in model(Doubled, defence="pgd").fit(X, Y).abilities
    with pytest.raises(InputError, match="no upper bound"):
        model(Doubled, defence="ibp").check_options()


def test_a_bound_that_fails_only_far_from_the_start_gives_no_certificate():
    def clipped(self, output, shared, times):
        return [self.cumulative_hazard(end.clamp(min=-8), shared, times) for end in output]

    fitted = model(variant(hazard_bounds=clipped), nn.Linear).fit(X, Y)
    with pytest.raises(CertificateError, match="does not enclose"):
        fitted.survival_bounds(X, TIMES, Threat(eps=100))


def test_a_job_is_keyed_on_the_losses_that_it_tries():
    tuning = Tuning(grids=[{"loss": ["cox", "deephit", "lab:Mine"]}])
    method = MethodDefinition(method="mine", model="nets:Net", tuning=tuning)
    assert method.model_code == (("model", "nets:Net"), ("model", "deephit"), ("loss", "lab:Mine"))
