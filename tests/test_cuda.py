"""Training on a GPU. Each test runs on a simulated one, and on CUDA where there is one."""

import os
import subprocess
import sys

import numpy as np
import pytest
import simulated_gpu
import torch

from robustsurv import Threat
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError
from robustsurv.models import network
from robustsurv.models.building import build
from robustsurv.registry import DEFENCES, ESTIMATORS, MODELS

NETWORKS = [name for name, entry in ESTIMATORS.items() if entry.network]
DEFENDED = [(name, defence) for name in MODELS if MODELS[name].network for defence in DEFENCES]
PAIRS = [*((name, None) for name in NETWORKS), *DEFENDED]
# The simulation is slow. These pairs reach every defence, and each network's loss and its bound.
COVERING = [(name, defence) for name, defence in PAIRS if name == "exponential" or defence in (None, "ibp")]
TIMES = [0.3, 0.7, 1.2]
REAL = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


@pytest.fixture
def fit_on_gpu(request, monkeypatch):
    """Fits a model with ``device="cuda"``, and checks that the device was used."""

    def real(model, X, y):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        model.set_params(device="cuda").fit(X, y)
        assert torch.cuda.max_memory_allocated() > before
        return model

    def simulated(model, X, y):
        with monkeypatch.context() as patch, simulated_gpu.SimulatedGPU() as gpu:
            patch.setattr(network, "training_device", lambda name: simulated_gpu.DEVICE)
            patch.setattr(torch, "Generator", simulated_gpu.Generator)
            model.set_params(device="cuda").fit(X, y)
        assert gpu.operations > 100
        # Waiting at every batch would leave a GPU idle: there are two reads an epoch, and the saved arrays.
        assert gpu.waits <= 2 * model.epochs + len(model.state_) + 2
        return model

    return real if request.param == "cuda" else simulated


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
    ("fit_on_gpu", "name", "defence"),
    [
        *(("simulated", *pair) for pair in COVERING),
        *(pytest.param("cuda", *pair, marks=REAL) for pair in PAIRS),
    ],
    indirect=["fit_on_gpu"],
)
def test_training_agrees_with_the_cpu(fit_on_gpu, name, defence):
    X, y = cohort(name)
    expected = model(name, defence).fit(X, y).predict_survival(X, TIMES)
    untrained = model(name, defence, learning_rate=1e-9).fit(X, y).predict_survival(X, TIMES)
    found = fit_on_gpu(model(name, defence), X, y).predict_survival(X, TIMES)
    # Rounding is small beside what the training changes. cuDNN's recurrent cells keep only ten bits.
    share = 0.02 if name not in MODELS else 0.002
    assert np.abs(found - expected).max() < share * np.abs(untrained - expected).max()


PREDICT = """
import sys
from pathlib import Path
import numpy as np, pandas as pd, torch
from robustsurv import load

assert not torch.cuda.is_available()
for path in Path(sys.argv[1]).glob("*.model"):
    np.save(path.with_suffix(".npy"), load(path).predict(pd.read_parquet(path.with_suffix(".parquet"))))
"""


@pytest.mark.parametrize("fit_on_gpu", ["simulated", pytest.param("cuda", marks=REAL)], indirect=True)
def test_saved_models_predict_where_there_is_no_gpu(fit_on_gpu, tmp_path):
    expected = {}
    for name in NETWORKS:
        X, y = cohort(name)
        fitted = fit_on_gpu(model(name, epochs=1), X, y)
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
