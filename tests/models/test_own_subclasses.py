"""Subclasses that no registry knows."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import robustsurv
from robustsurv import Threat
from robustsurv.analysis import select_model
from robustsurv.archive import read_archive, write_archive
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models import Cox, ExponentialNet
from robustsurv.models.base import SurvivalModel
from robustsurv.models.semiparametric import linear_state, step_predictor, with_baseline
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import Proportional

THREAT = Threat(eps=0.1)


@dataclass(kw_only=True, repr=False, eq=False)
class FirstColumn(SurvivalModel):
    """The log-hazard is the first
    encoded column.

    And nothing else.
    """

    slope: float = 1.0
    note: object = None

    def _fit(self, splits, seeds):
        states = [linear_state(self.slope * np.eye(s.x.shape[1])[0]) for s in splits]
        scales = [TimeScale.of(s.train.outcomes, s.train.weight) for s in splits]
        return list(map(with_baseline, states, splits, scales))

    def _predictor(self, state):
        return step_predictor(state)


@dataclass
class WithField(ExponentialNet):
    slope: float = 1.0


class WithInit(ExponentialNet):
    def __init__(self, slope=1.0, **options):
        super().__init__(**options)
        self.slope = slope


class Narrow(ExponentialNet):
    def __init__(self, width=4):
        super().__init__(hidden=(width,), epochs=2)
        self.width = width


class InNumpy(Predictor):
    has_gradients = False

    def risk(self, x):
        return torch.from_numpy(x.numpy()[:, 0].copy())

    def cumulative_hazard(self, x, times):
        return self.risk(x).exp()[:, None] * times


class Unbounded(FirstColumn):
    def _predictor(self, state):
        return InNumpy()


SUBCLASSES = [
    FirstColumn(slope=0.5),
    *(kind(slope=2, epochs=2, hidden=(4,)) for kind in (WithField, WithInit)),
]


@pytest.mark.parametrize("model", SUBCLASSES, ids=lambda model: type(model).__name__)
def test_a_subclass_is_selected_certified_and_saved(model, X, y, tmp_path):
    fitted = select_model(model, {"slope": [0.25]}, X, y, folds=2).model
    assert fitted.get_params() == model.get_params() | {"slope": 0.25}
    scores = fitted.evaluate(X, y, THREAT, metrics=["concordance"]).set_index("attack").value
    assert scores["certified"] <= scores["strongest"] < scores["clean"]
    assert fitted.certified_radius(X, 0.0).max() > 0
    fitted.save(tmp_path / "model")
    loaded = robustsurv.load(tmp_path / "model", model=type(model))
    assert type(loaded) is type(model) and loaded.get_params() == fitted.get_params()
    assert_array_equal(loaded.predict_survival(X, [1]), fitted.predict_survival(X, [1]))
    for other in (None, ExponentialNet, Narrow):
        with pytest.raises(InputError, match=rf"load\(path, model={type(model).__name__}\)"):
            robustsurv.load(tmp_path / "model", model=other)


def test_a_plain_constructor_loses_no_option_in_a_clone(X, y):
    assert clone(WithInit(slope=3, epochs=7)).epochs == 7
    wider = clone(Narrow().set_params(patience=9)).set_params(width=6)
    assert (wider.hidden, wider.patience) == ((6,), 9)
    assert wider.fit(X, y).state_["bias_0"].shape == (6,)


def test_a_constructor_that_drops_an_argument_is_told():
    class Forgetful(ExponentialNet):
        def __init__(self, width=4):
            super().__init__(hidden=(width,))

    with pytest.raises(InputError, match=r"Add self\.width = width"):
        clone(Forgetful())


def test_a_namesake_does_not_open_as_its_parent(X, y, tmp_path):
    namesake = type("Cox", (Cox,), {"__module__": "models.cox"})
    namesake().fit(X, y).save(tmp_path / "own")
    for other in (None, Cox):
        with pytest.raises(InputError, match="class of your own"):
            robustsurv.load(tmp_path / "own", model=other)
    Cox().fit(X, y).save(tmp_path / "ours")
    with pytest.raises(InputError, match="holds a Cox"):
        robustsurv.load(tmp_path / "ours", model=namesake)


def test_a_file_cannot_name_a_module_to_import(X, y, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Model: ...")
    monkeypatch.syspath_prepend(tmp_path)
    Cox().fit(X, y).save(tmp_path / "model")
    content, arrays = read_archive(tmp_path / "model", "model")
    for subclass in (True, False):
        write_archive(
            tmp_path / "model", "model", content | {"model": "planted:Model", "subclass": subclass}, arrays
        )
        with pytest.raises(InputError):
            robustsurv.load(tmp_path / "model")
    assert "planted" not in sys.modules


def test_options_come_back_as_they_were_and_code_from_an_instance(X, y, tmp_path):
    path, note = tmp_path / "model", {1: [2, (3, np.inf)], "link": np.tanh}
    FirstColumn(slope=2, note=note).fit(X, y).save(path)
    loaded = robustsurv.load(path, model=FirstColumn(note={"link": np.tanh}))
    assert (loaded.slope, loaded.note) == (2, note)
    for other in (FirstColumn, FirstColumn(note={"link": np.sin})):
        with pytest.raises(InputError, match=r'"note" held .*tanh.*FirstColumn\(..., note='):
            robustsurv.load(path, model=other)


def test_a_state_that_is_no_array_is_refused(X, y, tmp_path):
    model = FirstColumn().fit(X, y)
    model.state_["tree"] = object()
    with pytest.raises(UnsupportedError, match='state "tree"'):
        model.save(tmp_path / "model")


def test_a_predictor_without_a_band_lacks_bounds(X, y):
    model = Unbounded().fit(X, y)
    assert model.abilities == ()
    for certify in (lambda: model.survival_bounds(X, [1], THREAT), lambda: model.certified_radius(X, 0)):
        with pytest.raises(UnsupportedError, match="Unbounded has no bounds"):
            certify()
    scores = model.evaluate(X, y, THREAT, metrics=["concordance"]).set_index("attack")
    assert "bounds" in scores.note["certified"] and "gradients" in scores.note["fgsm"]
    assert scores.value["strongest"] < scores.value["clean"]


def test_an_inherited_band_does_not_certify_another_risk(X, y):
    class Squared(Proportional):
        def risk(self, x):
            return super().risk(x) ** 2

    parent = Cox().fit(X, y).predictor_
    assert "bounds" in parent.abilities and "bounds" not in Squared(parent.score, parent.baseline).abilities


def test_descriptions():
    class Told(FirstColumn):
        description = "In its own words."

    assert (
        FirstColumn.description == FirstColumn().description == "The log-hazard is the first encoded column."
    )
    assert (WithField.description, Told().description) == ("WithField", "In its own words.")


def test_the_training_curve(quick, X, y):
    model = quick("exponential", epochs=6).fit(X, y)
    curve = model.training_curve()
    assert curve.epoch.tolist() == [1, 2, 3, 4, 5, 6]
    assert curve.index[curve.kept].tolist() == [curve.validation_loss.idxmin()]
    empty = Cox().fit(X, y).training_curve()
    assert empty.empty and list(empty) == list(curve)
    # A network that cannot move has the same loss on the same rows, however they are dealt out.
    still = quick("exponential", learning_rate=1e-12, ranking_weight=0).fit(X, y, validation=(X, y))
    assert_allclose(still.training_curve().training_loss, still.training_curve().validation_loss, rtol=1e-5)
