"""A plug-in that asks for the threat gets the dataset's."""

import importlib
import sys
from pathlib import Path

import pytest
from competing_cohort import simulate

from robustsurv import Threat
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.methods.candidates import candidates, store_model, stored_model

MODULE = """
from dataclasses import dataclass

from robustsurv import Threat
from robustsurv.models import CauseSpecific, Cox, KaplanMeier


@dataclass(kw_only=True, repr=False, eq=False)
class Field(KaplanMeier):
    threat: Threat | None = None
    width: int = 1


class Argument(KaplanMeier):
    def __init__(self, threat):
        super().__init__()
        self.threat = threat


class Undefended(Cox):
    pass


def function(threat):
    return Cox(defence="omit", threat=threat)


wrapped, plain = CauseSpecific(Field()), KaplanMeier()
"""
ASKING = {name: {"model": f"threat_lab:{name}"} for name in ("Field", "Argument", "function", "wrapped")}
ASKING["tuned"] = {"model": "threat_lab:Field", "grid": {"width": [1, 2]}}
OTHERS = {name: {"model": f"threat_lab:{name}"} for name in ("Undefended", "plain")}
OTHERS["own"] = {"model": "threat_lab:Field", "options": {"threat": {"eps": 0.01}}}


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "threat_lab.py").write_text(MODULE)

    def planned(dataset, **changes):
        methods = {"methods": [*ASKING, *OTHERS], "per_method": ASKING | OTHERS, "datasets": [dataset]}
        scores = {"attacks": ["random"], "metrics": ["concordance"], "eps": [0, 0.2, 0.5], "seeds": 1}
        jobs = make_plan(
            validate(methods | scores | {"recommend": True} | changes), Path("results")
        ).benchmark
        fits = {job.spec.method: job for job in jobs if job.rule == "train"}
        return fits, next(job for job in jobs if job.rule == "recommend").spec.design.candidates

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        yield planned
        sys.modules.pop("threat_lab", None)


@pytest.mark.parametrize("dataset", ["stagec", "mgus2"])
def test_it_gets_the_threat_in_the_benchmark_and_in_an_assessment(planned, dataset):
    trained, assessed = planned(dataset, training={"eps": 0.2}, threat={"category_changes": 1})
    expected = dict.fromkeys(ASKING, Threat(eps=0.2, category_changes=1)) | {"own": Threat(eps=0.01)}
    for name, job in trained.items():
        for model in candidates(job.spec) + candidates(assessed[name]):
            assert model.competing == (dataset == "mgus2" or name == "wrapped")
            assert getattr(getattr(model, "estimator", model), "threat", None) == expected.get(name)


@pytest.mark.parametrize("change", [{"training": {"eps": 0.2}}, {"threat": {"category_changes": 1}}])
def test_another_threat_retrains_those_that_ask_for_it(planned, change):
    before, after = planned("stagec")[0], planned("stagec", **change)[0]
    assert {name for name in before if before[name].key != after[name].key} == set(ASKING)


@pytest.mark.parametrize("name", ["Field", "Argument", "function", "wrapped"])
def test_the_stored_model_keeps_it(planned, name, tmp_path):
    spec, cohort = planned("mgus2")[0][name].spec, simulate(60)
    model = candidates(spec)[0].fit(cohort.X, cohort.y)
    store_model(model, tmp_path / "model")
    opened = stored_model(
        tmp_path / "model", getattr(importlib.import_module("threat_lab"), name), spec.options
    )
    assert opened.estimator.threat == model.estimator.threat == Threat(**spec.options["threat"])
