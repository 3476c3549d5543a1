"""From a user's object and YAML's options to a model, into the job store and out again."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sksurv.ensemble import ExtraSurvivalTrees
from sksurv.linear_model import CoxPHSurvivalAnalysis
from torch import nn

import robustsurv
from robustsurv import Preprocessor, Threat
from robustsurv.analysis.selection import fit_best
from robustsurv.data.splits import Split, make_cohort
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.networks.model import TorchModel
from robustsurv.methods.candidates import store_model, stored_model
from robustsurv.models import Cox, DeepCox
from robustsurv.models.building import build
from robustsurv.models.network import NetworkModel

SMALL = {"epochs": 2, "ramp_length": 1, "batch_size": 64}
PIPELINE = Pipeline(
    [("halve", FunctionTransformer(lambda x: x / 2)), ("cox", CoxPHSurvivalAnalysis(alpha=1))]
)


class Net(nn.Sequential):
    def __init__(self, columns, hidden, epochs=1):
        (width,) = [] + hidden  # noqa: RUF005
        super().__init__(nn.Linear(columns, width), nn.Tanh(), nn.Linear(width, 1))


@dataclass(kw_only=True, repr=False, eq=False)
class Sized(DeepCox):
    sizes: list


def attacked(step, steps=1, epochs=0):
    return step.loss(step.attack(steps))


def module(columns, width=3) -> nn.Module:
    return Net(columns, [width])


def penalised(alpha):
    return CoxPHSurvivalAnalysis(alpha=alpha)


def narrow(width) -> DeepCox:
    return DeepCox(hidden=(width,))


def wrapping(**options):
    return TorchModel(module=module, **options)


DEFENDED = SMALL | {"defence": attacked, "steps": 2, "threat": {"eps": 0.1}}
SOURCES = [
    ("cox", {"alpha": 2, "defence": None}, False),
    ("deep_cox", DEFENDED | {"hidden": [4]}, True),
    (Sized, DEFENDED | {"sizes": [1]}, True),
    (Sized(sizes=[2]), SMALL, True),
    (Net, DEFENDED | {"hidden": [4]}, True),
    (module, DEFENDED | {"width": 2}, True),
    (narrow, DEFENDED | {"width": 2}, True),
    (wrapping, DEFENDED | {"module__width": 2}, True),
    (ExtraSurvivalTrees, {"n_estimators": 2, "defence": None}, False),
    (PIPELINE, {"cox__alpha": 3}, False),
    (penalised, {"alpha": 3, "ties": "efron"}, False),
]


@pytest.mark.parametrize(("source", "options", "network"), SOURCES)
def test_any_source_is_stored_and_opens_again(source, options, network, X, y, tmp_path):
    assert network == isinstance(build(source, options), NetworkModel)
    paths = [tmp_path / f"{name}.safetensors" for name in ("first", "again")]
    for path in paths:
        model = build(source, options).fit(X, y)
        store_model(model, path)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    as_json = options | {"defence": "mylab:attacked"} if options.get("defence") else options
    loaded = stored_model(paths[0], None if isinstance(source, str) else source, as_json)
    assert type(loaded) is type(model) and loaded.follow_up_ == model.follow_up_
    assert_array_equal(loaded.predict_survival(X, [0.5]), model.predict_survival(X, [0.5]))


def test_only_the_source_opens_a_pickle(X, y, tmp_path, monkeypatch):
    path = tmp_path / "seed-0.safetensors"
    store_model(build(penalised, {"alpha": 5}).fit(X, y), path)
    assert stored_model(path, penalised, {}).get_params()["estimator__alpha"] == 5
    monkeypatch.delattr(pickle, "loads")
    for reader in (robustsurv.load, stored_model, lambda path: robustsurv.load(path, model=penalised)):
        with pytest.raises(UnsupportedError, match="load runs no pickle"):
            reader(path)
    with pytest.raises(InputError, match="not a Cox"):
        stored_model(path, Cox, {})


def test_a_built_in_model_is_stored_as_it_is_saved(fitted, tmp_path):
    store_model(fitted, tmp_path / "stored")
    fitted.save(tmp_path / "saved")
    assert (tmp_path / "stored").read_bytes() == (tmp_path / "saved").read_bytes()


def test_each_option_reaches_its_owner():
    model = build(Net, DEFENDED | {"hidden": [4], "module__epochs": 8, "defence__epochs": 9})
    assert (model.epochs, model.threat) == (2, Threat(eps=0.1))
    assert model.module_options == {"hidden": [4], "epochs": 8}
    assert model.defence.options == {"steps": 2, "epochs": 9}
    own = build(Sized, {"hidden": [4], "sizes": [1]})
    assert (own.hidden, own.sizes) == ((4,), [1])
    assert build(PIPELINE, {"cox__alpha": [1]})._unfitted(0)[-1].alpha == [1] and PIPELINE[-1].alpha == 1


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("cocks", {}, 'Did you mean "cox"'),
        ("cox", {"alfa": 1}, 'unknown option "alfa". Did you mean "alpha"'),
        ("deep_cox", {"defence": attacked, "step": 1}, 'Did you mean "steps"'),
        ("deep_cox", {"threat": {"epsilon": 1}}, 'Did you mean "eps"'),
        (Sized, {"size": 1}, 'Did you mean "sizes"'),
        (Sized, {}, '"sizes" has no default'),
        (module, {"widht": 1}, 'Did you mean "width"'),
        (module, {"module__widht": 1}, 'Did you mean "width"'),
        (module, {"defence": lambda step, width=1: 0, "width": 1}, "defence__width or module__width"),
        (ExtraSurvivalTrees, {"n_estimator": 1}, 'Did you mean "n_estimators"'),
        (PIPELINE, {"alpha": 1}, 'Did you mean "cox__alpha"'),
        (penalised, {"alfa": 1}, 'Did you mean "alpha"'),
        (lambda columns: nn.Linear(columns, 1), {}, "annotate it with -> nn.Module"),
        (3, {}, "3 is no model. Give a registered name"),
        (dict, {}, "dict is no model"),
        (nn.Linear(3, 1), {}, "Give its class"),
        (lambda: 3, {}, "must give an estimator"),
    ],
)
def test_mistakes_are_named(source, options, message):
    with pytest.raises(InputError, match=message):
        build(source, options)


def test_an_outside_estimator_takes_no_defence():
    with pytest.raises(UnsupportedError, match="takes no defence"):
        build(ExtraSurvivalTrees, {"defence": "pgd"})


def test_candidates_need_not_be_comparable(X, y):
    cohort = make_cohort(X, y)
    split = Split(cohort, None, Preprocessor().fit(X))
    candidates = [build(CoxPHSurvivalAnalysis, {"alpha": np.full(split.x.shape[1], a)}) for a in (1e5, 1.0)]
    (found,) = fit_best(candidates, [split], [0], 2)
    assert found.records[1]["ibs"] < found.records[0]["ibs"] and (found.model.estimator_.alpha == 1).all()
