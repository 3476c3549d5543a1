"""Defences that no registry knows, and the options that a checkpoint rule no longer implies."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import robustsurv
from robustsurv import Defence, Preprocessor
from robustsurv.analysis import select_model
from robustsurv.archive import read_archive, write_archive
from robustsurv.data.simulation import simulate
from robustsurv.data.splits import Split, make_cohort
from robustsurv.errors import InputError
from robustsurv.models import DeepCox, ExponentialNet
from robustsurv.registry import DEFENCES

COHORT = simulate(120)
X, Y = COHORT.X, COHORT.y
SMALL = {"hidden": (6,), "epochs": 2, "ramp_length": 1, "batch_size": 40}


def attacked(step, steps=1):
    return step.loss(step.attack(steps))


def risks(model):
    return model.fit(X, Y).predict(X)


@pytest.mark.parametrize("kind", [DeepCox, ExponentialNet])
@pytest.mark.parametrize("defence", [attacked, Defence(attacked)])
def test_an_object_trains_as_the_name_does(kind, defence):
    model = kind(defence=defence, **SMALL)
    assert_array_equal(risks(model), risks(kind(defence="fgsm", **SMALL)))
    stronger = clone(clone(model).set_params(defence__steps=10))
    assert_array_equal(risks(stronger), risks(kind(defence="pgd", **SMALL)))
    assert (model.get_params()["defence__steps"], stronger.get_params()["defence__steps"]) == (1, 10)


def test_searches_reach_a_defences_options():
    defence = Defence(attacked, weight=0.5)
    model, grid = DeepCox(defence=defence, **SMALL), {"defence__steps": [2, 3]}
    search = GridSearchCV(model, grid, cv=2).fit(X, Y)
    assert search.best_estimator_.defence.options == {"steps": search.best_params_["defence__steps"]}
    assert select_model(model, grid, X, Y, folds=2).scores.ibs.nunique() == 2
    assert (
        select_model(model, {"defence": [None, "noise", attacked]}, X, Y, folds=2).scores.ibs.nunique() == 3
    )
    assert model.defence is defence and defence.options == {}


def test_a_loaded_model_predicts_without_its_defence(tmp_path):
    model = DeepCox(defence=Defence(attacked, 0.3, options={"steps": 2}), **SMALL).fit(X, Y)
    model.save(tmp_path / "model")
    loaded = robustsurv.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.get_params()["defence__steps"] == 2
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    with pytest.raises(InputError, match=r"code of its defence attacked.*set_params\(defence="):
        clone(loaded).fit(X, Y)
    assert_array_equal(risks(loaded.set_params(defence=model.defence)), model.predict(X))


def test_a_defence_may_draw_from_the_global_generators():
    def jittered(step):
        return step.loss(step.region.x + np.random.rand() * torch.randn_like(step.region.x))  # noqa: NPY002

    cohort, before = make_cohort(X, Y), torch.get_rng_state()
    split = Split(cohort[np.arange(90)], cohort[np.arange(90, 120)], Preprocessor().fit(X[:90]))
    model = ExponentialNet(defence=jittered, **SMALL)
    (alone,), (_, stacked) = model.fit_splits([split], [7]), model.fit_splits([split] * 2, [1, 7])
    assert_array_equal(stacked.predict(X), alone.predict(X))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defence": 3}, "a function of one Step"),
        ({"defence": lambda: 0}, "a function of one Step"),
        ({"defence": attacked, "defence__step": 2}, 'Did you mean "steps"'),
        ({"defence": "pgd", "defence__steps": 2}, "has no options"),
        ({"defence__steps": 2}, "unknown option"),
        ({"defence": lambda step, size: 0}, "Set defence__size"),
        ({"defence": lambda step: attacked(step).mean()}, "one loss per seed"),
        ({"averaging": -1}, "averaging"),
        ({"clip_validation": "no"}, "True or False"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        DeepCox(**SMALL).set_params(**options).fit(X, Y)


@pytest.mark.filterwarnings("ignore::robustsurv.data.preprocessing.ExtrapolationWarning")
@pytest.mark.parametrize("checkpoint", ["objective", "published"])
def test_the_checkpoint_rule_switches_nothing_else(checkpoint):
    rows = X.assign(constant=1.0)
    far = rows.assign(x0=rows.x0.max() + 0.5)

    def fit(validation=rows, **options):
        model = ExponentialNet(**SMALL | {"epochs": 4, "checkpoint": checkpoint} | options)
        return model.fit(rows, Y, validation=(validation, Y))

    def losses(*validation, **options):
        return fit(*validation, **options).training_curve().validation_loss

    assert_array_equal(losses(), losses(checkpoint="objective"))
    assert (losses(rate_decay=0.5) == losses()).tolist() == [True, True, False, False]
    assert_array_equal(losses(far), losses(rows.assign(x0=rows.x0.max())))
    assert not np.allclose(losses(far), losses(far, clip_validation=False))
    for zeroed in (True, False):
        model = fit(zero_constant_columns=zeroed)
        x = model.encode(rows)
        shift = torch.tensor(model.preprocessor_.get_feature_names_out() == "constant")
        assert torch.equal(model.predictor_.risk(x), model.predictor_.risk(x + shift)) == zeroed


@pytest.mark.parametrize(
    ("checkpoint", "implied"), [("published", (0.01, False, False)), ("objective", (0, True, True))]
)
def test_an_earlier_file_says_how_it_was_trained(checkpoint, implied, tmp_path):
    path, names = tmp_path / "model", ("rate_decay", "clip_validation", "zero_constant_columns")
    model = ExponentialNet(checkpoint=checkpoint, **SMALL).fit(X, Y)
    model.save(path)
    assert robustsurv.load(path).get_params() == model.get_params()
    content, arrays = read_archive(path, "model")
    del content["subclass"], arrays["state/training_loss"]
    options = {name: value for name, value in model.get_params().items() if name not in names}
    write_archive(path, "model", content | {"options": options}, arrays)
    loaded = robustsurv.load(path)
    assert loaded.get_params() == options | dict(zip(names, implied, strict=True))
    assert_allclose(loaded.training_curve().validation_loss, model.state_["validation_loss"])


def test_an_earlier_deep_cox_was_trained_without_averaging(tmp_path):
    model = DeepCox(averaging=0, **SMALL).fit(X, Y)
    model.save(tmp_path / "model")
    content, arrays = read_archive(tmp_path / "model", "model")
    del content["subclass"]
    options = {name: value for name, value in model.get_params().items() if name != "averaging"}
    write_archive(tmp_path / "model", "model", content | {"options": options}, arrays)
    assert robustsurv.load(tmp_path / "model").get_params() == model.get_params()


def test_a_constant_robust_loss_leaves_the_clean_one():
    model = ExponentialNet(defence=lambda step: step.region.x.new_zeros(1), **SMALL)
    assert_allclose(risks(model), risks(ExponentialNet(**SMALL)), atol=1e-5)


@pytest.mark.parametrize("scale", [None, 2])
def test_inputs_that_change_after_their_loss_was_taken_are_refused(scale):
    def overwriting(step):
        x = step.attack(steps=1)
        loss = step.loss(x)
        x += 1
        return loss if scale is None else scale * loss

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        ExponentialNet(defence=overwriting, **SMALL).fit(X, Y)


def test_a_defence_describes_itself():
    def one_step(step):
        """The loss after
        one step.

        More.
        """
        return step.loss(step.attack(steps=1))

    assert Defence.of(one_step).description == "The loss after one step."
    assert Defence(one_step, description="Mine.").description == "Mine."
    assert all(Defence.of(name).description for name in DEFENCES)
    with pytest.raises(InputError, match="description must be text"):
        Defence(one_step, description=3)
