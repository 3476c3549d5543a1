"""What a run says of its models: the values that they used, their docstrings, and their grids."""

import json

import numpy as np
import pandas as pd
import pytest

from robustsurv import open_run
from robustsurv.benchmark.stages.train import used_options
from robustsurv.models import CauseSpecific, Cox
from robustsurv.models.building import build
from robustsurv.registry import MODELS
from robustsurv.runs.swept import View, swept
from robustsurv.training.schedule import default_batch_size

pytestmark = pytest.mark.xdist_group("workflow")

LAB = '''
from robustsurv import Metric
from robustsurv.models import Cox, ExponentialNet


class Net(ExponentialNet):
    """My network.

    Not this paragraph.
    """


def ridge():
    """Cox with a heavy penalty."""
    return Cox(alpha=100)


def twice(step):
    """Two steps of attack."""
    return step.loss(step.attack(steps=2))


def lower(trial, region):
    """Moves every number down."""
    return region.low


def _mean_risk(forecast, scoring):
    """The mean of the risks."""
    return forecast.risk.mean()


mean_risk = Metric(_mean_risk, higher_is_better=True, label="Mean risk")
'''


def cohort(causes=1):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(160, 2)), columns=["a", "b"])
    time = generator.exponential(np.exp(X["a"]))
    return X, pd.DataFrame({"time": time, "event": generator.integers(causes + 1, size=160)})


@pytest.mark.parametrize("name", MODELS)
def test_every_model_says_what_it_used(name):
    network = MODELS[name].network
    model = build(name, {"epochs": 2, "ramp_length": 1, "defence": "noise"} if network else {}).fit(*cohort())
    used = json.loads(json.dumps(used_options(model, 160), allow_nan=False))
    assert None not in used.values() and "random_state" not in used
    if network:
        assert {"batch_size", "patience", "learning_rate", "robust_weight", "time_unit"} < used.keys()
        assert (used["defence"], used["epochs_run"]) == ("noise", 2)


def test_a_later_cause_is_named_where_it_differs():
    model = CauseSpecific(Cox(alpha=[0.1, 1e4])).fit(*cohort(causes=2))
    model.estimators_[1].state_["alpha"], model.estimators_[2].state_["alpha"] = np.array(0.1), np.array(1e4)
    assert used_options(model, 160) == {
        "impute": "mean",
        "alpha": 0.1,
        "ties": "efron",
        "alpha (cause 2)": 1e4,
    }


def test_provenance_has_each_datasets_own_values_and_no_null(built):
    run = open_run(built.folder)
    provenance = json.loads((built / "results/provenance.json").read_text())
    used = provenance["used"]["baseline"]
    assert "null" not in json.dumps([provenance["used"], provenance["parameters"]["training"]])
    assert (used["epochs"], used["hidden"]) == (2, [50, 50])
    for dataset in run.results.datasets:
        trained = run.trained(dataset, "baseline", seed=3)
        assert used["batch_size"][dataset] == default_batch_size(len(trained.train.X))
        assert used["learning_rate"] == trained.model.usual_rate
        assert used["time_unit"][dataset]["3"] == pytest.approx(trained.model.state_["time_scale"][0], 1e-5)
        alpha = provenance["used"]["cox"]["alpha"]
        for key in (dataset, "3"):
            alpha = alpha[key] if isinstance(alpha, dict) else alpha
        assert alpha == run.trained(dataset, "cox", seed=3).model.state_["alpha"]


@pytest.mark.long
def test_plug_ins_speak_for_themselves_and_a_grid_is_plotted(project):
    (project / "lab.py").write_text(LAB)
    per_method = {
        "net": {"model": "lab:Net", "defence": "lab:twice", "options": {"ramp_length": 1}},
        "ridge": {"model": "lab:ridge"},
        "cox": {"grid": {"alpha": [1, 1000]}},
    }
    project.change(datasets=["stagec"], seeds=2, methods=list(per_method), per_method=per_method)
    project.change(attacks=["lab:lower"], metrics=["ibs", "lab:mean_risk"])
    project.benchmark()
    run = open_run(project.folder)
    assert run.results.provenance["plugins"] == {
        "methods": {"net": "My network. Two steps of attack.", "ridge": "Cox with a heavy penalty."},
        "attacks": {"lower": "Moves every number down."},
        "metrics": {"mean_risk": "The mean of the risks."},
    }
    assert run.results.provenance["used"]["net"]["defence"] == "twice"
    tuning = np.mean([run.trained("stagec", "cox", seed).tuning[["alpha", "ibs"]] for seed in (0, 1)], axis=0)
    (line,) = swept([run], "alpha", View()).figure().axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), tuning)
