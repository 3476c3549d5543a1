"""Training, bounds and attacks on a GPU: on a simulated one, and on CUDA where there is one."""

import os
import runpy
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulated_gpu
import torch
from scripts import run_jobs

from robustsurv import Threat, load
from robustsurv.analysis import select_model
from robustsurv.benchmark import dataset_jobs
from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.plan import make_plan
from robustsurv.bounds import output
from robustsurv.bounds.exact import exact_bounder
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models import TorchModel
from robustsurv.models.building import build
from robustsurv.registry import DEFENCES, ESTIMATORS, MODELS

NETWORKS = [name for name, entry in ESTIMATORS.items() if entry.network]
DEFENDED = [(name, defence) for name in MODELS if MODELS[name].network for defence in DEFENCES]
PAIRS = [*((name, None) for name in NETWORKS), *DEFENDED]
# The simulation is slow. These pairs reach every defence, and each network's loss and its bound.
COVERING = [(name, defence) for name, defence in PAIRS if name == "exponential" or defence in (None, "ibp")]
TIMES = [0.3, 0.7, 1.2]
REAL = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
BOTH = ["simulated", pytest.param("cuda", marks=REAL)]


@pytest.fixture
def gpu(request):
    """A context that checks that the device "cuda" was used within it."""

    @contextmanager
    def real():
        torch.cuda.init()
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        yield
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > before + 10

    return real if request.param == "cuda" else simulated_gpu.as_cuda


def cohort(name):
    made = simulate(120)
    if name in MODELS:
        return made.X, made.y
    patient = np.arange(120) // 2
    y = made.y[2 * patient]
    visit = np.arange(120) % 2 * y[y.dtype.names[1]] / 2
    return made.X.assign(id=patient, visit=visit), y


def model(name, defence=None, **options):
    usual = {"hidden": (8, 8), "epochs": 3, "batch_size": 40, "learning_rate": 0.01, "random_state": 0}
    if defence:
        usual |= {"defence": defence, "threat": Threat(eps=0.2, category_changes=1), "ramp_length": 1}
    return build(name, usual | options)


@pytest.mark.parametrize(
    ("gpu", "name", "defence"),
    [
        *(("simulated", *pair) for pair in COVERING),
        *(pytest.param("cuda", *pair, marks=REAL) for pair in PAIRS),
    ],
    indirect=["gpu"],
)
def test_training_agrees_with_the_cpu(gpu, name, defence, tmp_path):
    X, y = cohort(name)
    expected = model(name, defence).fit(X, y).predict_survival(X, TIMES)
    untrained = model(name, defence, learning_rate=1e-9).fit(X, y).predict_survival(X, TIMES)
    with gpu() as counts:
        fitted = model(name, defence, device="cuda").fit(X, y)
    fitted.save(tmp_path / "model")
    found = load(tmp_path / "model").predict_survival(X, TIMES)
    # Waiting at every batch would leave a GPU idle: there are two reads an epoch, and the saved arrays.
    assert counts is None or counts.waits <= 2 * fitted.epochs + len(fitted.state_) + 2
    # Rounding is small beside what the training changes. cuDNN's recurrent cells keep only ten bits.
    share = 0.02 if name not in MODELS else 0.002
    assert np.abs(found - expected).max() < share * np.abs(untrained - expected).max()


CATEGORIES = Threat(eps=0.2, category_changes=1)


@pytest.mark.parametrize(
    ("gpu", "name", "threat"),
    [
        ("simulated", "weibull", CATEGORIES),
        ("simulated", "deephit", Threat(eps=0.2)),
        ("simulated", "dcm", Threat(eps=0.2, category_changes=None)),
        *(
            pytest.param("cuda", name, threat, marks=REAL)
            for name in ("cox", *(name for name in NETWORKS if name in MODELS))
            for threat in (CATEGORIES, Threat(eps=0.2, category_changes=None))
        ),
    ],
    indirect=["gpu"],
)
def test_bounds_and_attacks_agree_with_the_cpu(gpu, name, threat):
    def results(fitted):
        scores = fitted.evaluate(X, y, threat, attacks=["fgsm", "max_hazard", "strongest", "certified"])
        assert not scores["note"].any()
        bands = fitted.survival_bounds(blank, TIMES, threat), fitted.risk_bounds(blank, threat)
        return [*bands, scores["value"], fitted.searched_range(X[:4], [1], threat), fitted.predict(X)]

    fitted = (model(name) if name in NETWORKS else build(name, {})).fit(*cohort(name))
    X, y = (part[:40] for part in cohort(name))
    blank = X.assign(x0=X["x0"].where(X.index > 3))
    with gpu():
        found = results(fitted.on_device("cuda"))
    for one, other in zip(found, results(fitted), strict=True):
        assert np.asarray(one).dtype == np.float64
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-9)


@pytest.mark.parametrize("gpu", BOTH, indirect=True)
def test_exact_bounds_and_folded_columns_agree_with_the_cpu(gpu, monkeypatch):
    monkeypatch.setattr(output, "_FEWEST_FOLDED", 1)
    X, y = cohort("exponential")
    fitted, threat = model("exponential", hidden=(1, 3)).fit(X, y), replace(CATEGORIES, fixed=["x1", "x2"])
    with gpu():
        found = fitted.on_device("cuda").risk_bounds(X[:9], threat, exact_bounder(5))
    np.testing.assert_allclose(found, fitted.risk_bounds(X[:9], threat, exact_bounder(5)), atol=1e-6)


@pytest.mark.parametrize("gpu", BOTH, indirect=True)
def test_a_users_module_is_bounded_as_on_the_cpu(gpu):
    class Gated(torch.nn.Module):
        def __init__(self, inputs):
            super().__init__()
            self.first, self.last = torch.nn.Linear(inputs, 4), torch.nn.Linear(2, 1)

        def forward(self, x):
            z = self.first(x)
            return self.last(torch.nn.functional.gelu(z[:, :2]) * z[:, 2:].sigmoid())

    X, y = cohort("exponential")
    X = X.assign(x0=X["x0"].where(X.index > 3))
    fitted = TorchModel(module=Gated, epochs=1, impute="regression").fit(X, y)
    with gpu():
        found = fitted.on_device("cuda").survival_bounds(X[:9], TIMES, CATEGORIES)
    np.testing.assert_allclose(found, fitted.survival_bounds(X[:9], TIMES, CATEGORIES), rtol=0, atol=1e-9)


def test_a_model_that_no_gpu_takes_says_so():
    fitted = build("boosting", {}).fit(*cohort("exponential"))
    assert fitted.on_device("cpu").predictor_ is fitted.predictor_
    with pytest.raises(UnsupportedError, match="Only a network"), simulated_gpu.as_cuda():
        fitted.on_device("cuda")


@pytest.mark.filterwarnings("ignore:.*a level not seen in training")
@pytest.mark.parametrize("gpu", BOTH, indirect=True)
def test_a_benchmarks_jobs_score_as_on_the_cpu(gpu, tmp_path, monkeypatch):
    def scores(device):
        settings = ["datasets=[stagec]", "methods=[baseline]", "seeds=1", "eps=[0,0.1]", "training.epochs=2"]
        settings += ["attacks=[fgsm,certified]", "report=false", "studies={}", f"device={device}"]
        jobs = make_plan(validate(read_parameters(WORKFLOW, settings=settings)), Path("results")).jobs
        *_, train, sweep = run_jobs(jobs, ("download", "split", "train", "sweep"))
        assert train.spec.options["device"] == sweep.spec.device == device
        return pd.concat(map(pd.read_parquet, sweep.folder.glob("*.parquet")))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dataset_jobs, "_GPU_STACK", 0)
    monkeypatch.setattr(dataset_jobs, "_GPU_ROWS", 0)
    with gpu():
        found = scores("cuda")
    pd.testing.assert_frame_equal(found, scores("cpu"), rtol=1e-3)


@pytest.mark.parametrize("gpu", BOTH, indirect=True)
def test_a_grids_stack_chooses_as_on_the_cpu(gpu):
    def scores(device):
        own = model("deep_cox", "ibp", epochs=2, batch_size=8, device=device)
        grid = [{"learning_rate": [0.003]}, {"robust_weight": [0.6], "weight_decay": [1]}]
        return select_model(own, grid, *(part[:60] for part in cohort("deep_cox")), folds=2).scores

    with gpu():
        found = scores("cuda")
    pd.testing.assert_frame_equal(found, scores("cpu"), rtol=1e-3)


def test_bench_gpu_fills_its_tables_or_says_that_there_is_no_gpu(monkeypatch):
    monkeypatch.syspath_prepend(WORKFLOW / "benchmarks")
    bench = import_module("gpu")
    sizes = {"COLUMNS": 3, "STACKS": [(30, 2)], "BOUNDED_ROWS": [30], "ATTACKED_ROWS": [30]}
    for name, size in (sizes | {"DEFENCES": ["sawar"]}).items():
        monkeypatch.setattr(bench, name, size)
    bench.trained()  # on the CPU, which the simulation would slow down
    with simulated_gpu.as_cuda():
        for _, header, measured in bench.TABLES.values():
            row = next(measured())
            assert len(row) == len(header) and float(row[-4]) > 0 and float(row[-3]) > 0
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--only"])
    with pytest.raises(SystemExit, match="There is no GPU to measure"):
        runpy.run_path(bench.__file__, run_name="__main__")


PREDICT = """
import sys
from pathlib import Path
import numpy as np, pandas as pd, torch
from robustsurv import load

assert not torch.cuda.is_available()
for path in Path(sys.argv[1]).glob("*.model"):
    np.save(path.with_suffix(".npy"), load(path).predict(pd.read_parquet(path.with_suffix(".parquet"))))
"""


@pytest.mark.parametrize("gpu", [pytest.param("cuda", marks=REAL)], indirect=True)
def test_saved_models_predict_where_there_is_no_gpu(gpu, tmp_path):
    expected = {}
    for name in NETWORKS:
        X, y = cohort(name)
        with gpu():
            fitted = model(name, epochs=1, device="cuda").fit(X, y)
        fitted.save(tmp_path / f"{name}.model")
        X.to_parquet(tmp_path / f"{name}.parquet")
        expected[name] = fitted.predict(X)
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", PREDICT, tmp_path], env=hidden, check=True)
    for name in NETWORKS:
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), expected[name], rtol=1e-9, atol=1e-12)


def test_a_missing_gpu_is_an_error():
    with pytest.raises(InputError, match=r'device is "cuda:\d+", but PyTorch'):
        model("exponential", device=f"cuda:{torch.cuda.device_count()}").fit(*cohort("exponential"))


def test_the_simulated_gpu_catches_device_mistakes():
    with simulated_gpu.SimulatedGPU():
        remote = torch.ones(3).to(simulated_gpu.DEVICE)
        assert (remote * 2).cpu().tolist() == [2, 2, 2]
        with pytest.raises(RuntimeError, match="same device"):
            remote + torch.ones(3)
        with pytest.raises(RuntimeError, match="generator"):
            torch.randn(3, generator=torch.Generator(), device=simulated_gpu.DEVICE)
        with pytest.raises((TypeError, RuntimeError), match="numpy"):
            remote.numpy()
