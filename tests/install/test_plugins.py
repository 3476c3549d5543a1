"""A user's model, loss, defence, attack and metric in the benchmark, from a project without robustsurv."""

import json
import os
import py_compile
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from workflow.project import ROOT, Project, cells

from robustsurv import Threat, load, open_run
from robustsurv.cli import main
from robustsurv.errors import RobustSurvError

pytestmark = pytest.mark.install

FILES = {
    "lab/__init__.py": "",
    "lab/model.py": '''
import numpy as np
from lab.settings import SIGN

class Column:
    """Risk is one encoded column."""
    def __init__(self, column=0):
        self.column = column
    def fit(self, X, y):
        self.sign_ = SIGN
        return self
    def predict(self, X):
        return self.sign_ * np.asarray(X)[:, self.column]
''',
    "lab/settings.py": "SIGN = +1",
    "lab/defence.py": "def attacked(step, steps=1):\n    return step.loss(step.attack(steps=steps))",
    "lab/scores.py": '''
from robustsurv import Metric

def lower(trial, region, share=1.0):
    """Moves every number down."""
    return region.x + share * (region.low - region.x)

def _mean_risk(forecast, scoring, shift=0.0):
    return forecast.risk.mean() + shift

mean_risk = Metric(_mean_risk, higher_is_better=True, label="Mean risk")
''',
}
PARAMETERS = {
    "datasets": ["stagec"],
    "methods": ["mine", "boosted", "defended", "fgsm"],
    "seeds": 2,
    "attacks": ["strongest", "lab.scores:lower"],
    "eps": [0, 0.5],
    "metrics": ["concordance", "ibs", "lab.scores:mean_risk"],
    "training": {"epochs": 3, "ramp_length": 1},
    "report": False,
    "per_method": {
        "mine": {"model": "lab.model:Column"},
        "boosted": {
            "model": "sksurv.ensemble:GradientBoostingSurvivalAnalysis",
            "options": {"n_estimators": 30},
            "grid": {"max_depth": [1, 2]},
        },
        "defended": {"model": "exponential", "defence": "lab.defence:attacked"},
    },
}


def write_project(folder):
    own = Project(folder)
    for name, text in (FILES | {"params.yaml": json.dumps(PARAMETERS)}).items():
        (own / name).parent.mkdir(parents=True, exist_ok=True)
        (own / name).write_text(text)
    return own


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    own = write_project(tmp_path_factory.mktemp("plugins") / "my lab")
    own.benchmark()
    return own


@pytest.fixture
def lab(finished, tmp_path):
    return finished.copy(tmp_path / "my lab")


def jobs(rules, *methods):
    return cells(rules, ["stagec"], methods, "0-1")


def test_a_users_defence_gives_the_numbers_of_its_built_in_twin(finished):
    scores = finished.scores()["value"]["stagec"]
    assert scores["defended"].notna().all() and scores["defended"].equals(scores["fgsm"])


def test_an_outside_estimator_is_trained_on_encoded_rows_attacked_and_certified(finished):
    with pytest.raises(RobustSurvError, match="plugins=True"):
        open_run(finished.folder).trained("stagec", "boosted").model  # noqa: B018
    trained = open_run(finished.folder, plugins=True).trained("stagec", "boosted", seed=1)
    (depth,) = trained.tuning.query("chosen")["max_depth"]
    assert trained.tuning["max_depth"].tolist() == [1, 2]
    assert trained.tuning["chosen"].argmax() == trained.tuning["ibs"].argmin()
    encode, (X, y) = trained.model.preprocessor_.transform, trained.test
    direct = GradientBoostingSurvivalAnalysis(n_estimators=30, max_depth=depth, random_state=1)
    direct.fit(encode(trained.train.X), Surv.from_dataframe("event", "time", trained.train.y))
    scores = finished.scores()["value"]["stagec", "boosted", 1, "strongest"]
    expected = concordance_index_censored(y["event"], y["time"], direct.predict(encode(X)))[0]
    assert scores[0, "concordance"] == pytest.approx(expected)
    assert scores[0.5, "concordance"] < expected and scores[0.5, "ibs"] > scores[0, "ibs"]
    bound = trained.model.evaluate(X, y, Threat(eps=0.5), attacks=["certified"], metrics=["concordance"])
    assert 0 < bound["value"][1] < expected
    with pytest.raises(RobustSurvError, match="pickle"):
        load(trained.folder / "seed-1.safetensors")


def test_options_reach_an_attack_and_a_metric_and_train_nothing(lab):
    before = lab.scores()["value"]["stagec", "mine", 0, "lower"]
    assert before[0, "mean_risk"] - before[0.5, "mean_risk"] == pytest.approx(0.5)
    changes = ("methods=[mine]", "per_attack.lower.options.share=0.2", "per_metric.mean_risk.options.shift=7")
    assert lab.benchmark("--dir", ".", "--set", *changes) == jobs("sweep", "mine")
    after = lab.scores()["value"]["stagec", "mine", 0, "lower"]
    assert after[0.5, "mean_risk"] == pytest.approx(before[0, "mean_risk"] + 7 - 0.1)


def test_an_edit_to_a_helper_reruns_its_method_alone(lab):
    before = lab.scores().query("method == 'mine' and eps == 0 and metric == 'concordance'")["value"]
    (lab / "lab/unused.py").write_text("SIGN = 5")
    helper = lab / "lab/settings.py"
    py_compile.compile(helper)
    moment = helper.stat().st_mtime
    helper.write_text("SIGN = -1")
    os.utime(helper, (moment, moment))  # Python alone would take the bytecode for current
    assert lab.benchmark() == jobs("train sweep", "mine")
    np.testing.assert_allclose(lab.scores()["value"][before.index], 1 - before)


def test_a_loss_in_a_module_of_its_own_is_tuned_certified_and_keyed(lab, monkeypatch):
    (lab / "lab/losses.py").write_text((ROOT / "examples/plugin/mylab.py").read_text())
    own = {"model": "robustsurv.models.residual:Residual", "defence": "sawar", "options": {"width": 4}}
    methods = {
        "own": own | {"grid": {"loss": ["lab.losses:TwoPhases"]}, "folds": 2},
        "named": own | {"options": {"width": 4, "loss": "deephit", "intervals": 5}},
    }
    lab.change(methods=list(methods), per_method=methods, metrics=["ibs"], attacks=["certified"])
    lab.benchmark()
    assert lab.scores()["value"].notna().all()
    monkeypatch.syspath_prepend(lab.folder)
    model = open_run(lab.folder, plugins=True).trained("stagec", "own").model
    assert model.loss.__name__ == "TwoPhases" and "bounds" in model.abilities
    with (lab / "lab/losses.py").open("a") as file:
        file.write("TwoPhases.change = 0.5\n")
    assert lab.benchmark() == jobs("train sweep", "own")


def test_a_job_that_loads_code_outside_its_key_or_exits_fails(lab):
    faults = {
        "imported": (
            "import importlib\nimportlib.import_module('lab.' + 'secret')",
            "lab/secret.py, which its key",
        ),
        "run": (
            "import runpy\nrunpy.run_path(__file__.replace('run.py', 'secret.py'))",
            "lab/secret.py, which its key",
        ),
        "library": (
            "import importlib\nimportlib.import_module('hypothesis')",
            "hypothesis/__init__.py, which its",
        ),
        "exits": ("import sys\nColumn.fit = lambda *_: sys.exit(0)", "its code called sys.exit(0)"),
    }
    (lab / "lab/secret.py").touch()
    for name, (code, _) in faults.items():
        (lab / f"lab/{name}.py").write_text(f"from lab.model import Column\n{code}")
    methods = {name: {"model": f"lab.{name}:Column"} for name in faults}
    lab.change(methods=list(faults), per_method=methods, metrics=["concordance"], attacks=["strongest"])
    lab.benchmark(status=1)
    for name, (_, message) in faults.items():
        assert re.search(f"train stagec/{name}/0-1: .*{re.escape(message)}", lab.said), lab.said
        assert not list(lab.folder.glob(f"results/store/train/stagec/{name}/*/receipt.json"))


READS_A_FILE = """
import os, pathlib
SIGN = int(pathlib.Path(__file__).with_name("sign.txt").read_text()) * int(os.environ.get("LUCK", 1))
"""


def test_what_no_key_foresees_is_not_left_stale(lab):
    def clean():
        return lab.scores()["value"]["stagec", "mine", 0, "strongest", 0, "concordance"]

    before = clean()
    lab.change(methods=["mine"], metrics=["concordance"], attacks=["strongest"])
    (lab / "lab/settings.py").write_text(READS_A_FILE)
    (lab / "lab/sign.txt").write_text("1")
    lab.benchmark()
    (lab / "lab/sign.txt").write_text("-1")
    assert lab.benchmark() == jobs("train sweep", "mine") and clean() == pytest.approx(1 - before)

    # A model is lost, and comes out otherwise when it is trained again.
    lab.environment["LUCK"] = "-1"
    (open_run(lab.folder).trained("stagec", "mine").folder / "seed-1.safetensors").unlink()
    lab.run("robustsurv", "init")
    assert "out of date" in lab.run("snakemake")
    with pytest.raises(RobustSurvError, match="trained again"):
        open_run(lab.folder).trained("stagec", "mine")
    assert lab.benchmark() == jobs("sweep", "mine") and clean() == pytest.approx(before)


def test_a_job_ends_without_waiting_for_the_workers_that_it_started():
    script = """
import multiprocessing, time
from robustsurv.benchmark.engine.launch import _leaving_no_child
worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(3600,))
_leaving_no_child(lambda _: worker.start(), None)
worker.join()
print(worker.exitcode)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) == -signal.SIGTERM


def test_a_finished_run_starts_no_other_python(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished.folder)
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert main(["benchmark"]) == 0
    assert "0 jobs to run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("per_method.mine.model=lab.py:Column", 'per_method.mine.model: "lab.py:Column" is not of the form'),
        ("methods=[lab.model:Column]", 'per_method: {mine: {model: "lab.model:Column"}}'),
        ("per_method.new.defence=lab.defence:attacked", "per_method.new: name the model"),
        ("attacks=[lab.scores:fgsm]", '"fgsm" is a built-in attack'),
        ("attacks=[lab.scores:lower,other:lower]", 'two are called "lower"'),
        ("per_method.mine.model=labs:Column", 'per_method.mine.model: there is no module "labs"'),
        ("per_method.mine.model=lab.model:Colum", 'unknown name "Colum". Did you mean "Column"?'),
        ("per_method.mine.model=lab.broken:Column", "broken.py, line 2: ZeroDivisionError"),
        ("per_method.mine.options.colum=1", 'unknown option "colum". Did you mean "column"?'),
    ],
)
def test_a_mistake_is_named_before_any_job(setting, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(write_project(tmp_path).folder)
    (tmp_path / "lab/broken.py").write_text("\n1 / 0")
    assert main(["benchmark", "--set", "methods=[mine]", setting]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "logs").exists()
