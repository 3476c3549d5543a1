"""Editing one family of models, an attack, a metric or the file reader retrains nothing else."""

from pathlib import Path

import pytest

from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.registry import METHODS, MODELS

SCORES = {"attacks": ["fgsm", "strongest", "certified"], "metrics": ["concordance"], "eps": [0, 0.1]}
COMMON = {"base", "building", "fitted", "loading", "options", "patient_bands", "saving"}
COMMON |= {"discrete", "mixture", "network", "semiparametric"}
BUILT_ON = {"cox_clipped": ("additive", "cox")}
FOR_STORED_READINGS = {"reading", "spelling", "text", "values"}


@pytest.mark.parametrize("method", [name for name, each in METHODS.items() if not each.grid])
def test_training_is_keyed_on_its_own_family_alone(method):
    parameters = validate(SCORES | {"datasets": ["stagec"], "methods": [method], "seeds": 1})
    (job,) = (job for job in make_plan(parameters, Path("results")).benchmark if job.rule == "train")
    entry = MODELS[METHODS[method].model]

    def inside(package):
        prefix = f"robustsurv.{package}."
        return {
            name.removeprefix(prefix).split(".")[0] for name in job.code.sources if name.startswith(prefix)
        }

    assert inside("models") - COMMON == {entry.module.split(".")[2], *BUILT_ON.get(method, ())}
    assert bool(inside("training")) == entry.network
    assert inside("attacks") <= {"ascent"}  # which defences share with attacks
    assert inside("data.files") <= FOR_STORED_READINGS
    assert not inside("metrics") | inside("importers") | inside("analysis")
