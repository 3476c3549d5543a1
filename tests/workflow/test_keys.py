"""A key covers code that no import statement names."""

from pathlib import Path

import pytest
from workflow.project import TINY

from robustsurv import registry
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.running import keys


@pytest.mark.parametrize(
    ("statement", "reached"),
    [
        ("from robustsurv.analysis import treatment_effect", "analysis.effects"),
        ("from robustsurv import analysis", "analysis.phenotypes.twins"),
        ("from robustsurv import read_cohort", "data.files.cohort"),
        ("from robustsurv.models import Cox", "models.cox"),
        ("import robustsurv.models", "models.dsm"),
        ("import robustsurv", "analysis.shift"),
    ],
)
def test_names_that_load_on_first_use_are_followed(statement, reached, tmp_path, monkeypatch, request):
    (tmp_path / "workflow_scripts").mkdir()
    (tmp_path / "workflow_scripts/mine.py").write_text(statement)
    monkeypatch.setattr(keys, "WORKFLOW", tmp_path)
    request.addfinalizer(keys.forget_sources)
    assert f"robustsurv.{reached}" in keys.reachable_code(["workflow_scripts.mine"]).sources


def test_a_study_of_any_model_is_keyed_on_the_whole_registry():
    (job,) = make_plan(validate(TINY | {"studies": {"shift": {}}}), Path("results")).studies
    kinds = (registry.MODELS, registry.DEFENCES, registry.ATTACKS, registry.METRICS)
    modules = {entry.module for kind in kinds for entry in kind.values()}
    assert modules | {"robustsurv.registry", "robustsurv.data.catalogue"} <= job.code.sources.keys()
